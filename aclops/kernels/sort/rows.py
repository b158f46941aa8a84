"""The engine's entry, and the kernels for rows that one thread takes whole."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from aclops.codegen.dsl import FLOAT64, INT64, Plan, Ptr, View, copy_bytes
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.sort.counting import count_sort
from aclops.kernels.sort.digests import sort_by_digests
from aclops.kernels.sort.job import (
    DIGESTED, FIRST, FIXED, GROUPS, LENGTH, PACK, SORT, WANTED, WORD_SIZE, Job, candidates, deliver,
    first_rank, row_of,
)  # fmt: skip
from aclops.kernels.sort.keys import Coding, coding_for, pack, unpack
from aclops.kernels.sort.quicksort import partition, sort_words
from aclops.kernels.sort.sample_sort import sort_in_buckets
from aclops.kernels.sort.topk import groups_for, key_word, shortlist
from aclops.kernels.sort.words import WordType

# Threads share a row from this length on, unless there are enough rows to go round.
_LONG_ROW = 1 << 14
# A shortlist reads its elements twice, so it takes a long row in pieces that stay in the cache.
_PIECE = 1 << 15
_COUNTED_ROW = 1 << 11
_STREAM_BYTES = 16 << 20


class Ranks(NamedTuple):
    """Which places of each sorted row are wanted."""

    first: int
    wanted: int
    rule: int = FIXED


@kernel
def sort_whole_rows(
    begin: int, end: int, job: Ptr, x: In, values: Out, indices: Out, words: Out, spare: Out
) -> None:
    for row in range(begin, end):
        source, count, first = row_of(job, x, row), job[LENGTH], job[FIRST]
        if job[GROUPS]:
            count = candidates(job, words, spare, source, 0, count)
        else:
            first = first_rank(job, call(job[PACK], words, source, 0, count))
        last = first + job[WANTED]
        deliver(job, words, spare, count, first, last, source, values, indices, row * job[WANTED])


@kernel
def best_of_pieces(
    begin: int, end: int, job: Ptr, x: In, best: Out, pieces: int, words: Out, spare: Out
) -> None:
    kept, length = job[FIRST] + job[WANTED], job[LENGTH] // pieces
    for item in range(begin, end):
        row, piece = item // pieces, item % pieces
        start = piece * length
        count = length if piece < pieces - 1 else job[LENGTH] - start
        count = candidates(job, words, spare, row_of(job, x, row), start, count)
        call(job[SORT], words, spare, count, 0, kept)
        copy_bytes(best + item * kept * job[WORD_SIZE], words, kept * job[WORD_SIZE])


@kernel
def best_of_rows(
    begin: int, end: int, job: Ptr, x: In, values: Out, indices: Out,
    best: In, count: int, words: Out, spare: Out,
) -> None:  # fmt: skip
    first, last, size = job[FIRST], job[FIRST] + job[WANTED], count * job[WORD_SIZE]
    for row in range(begin, end):
        copy_bytes(words, best + row * size, size)
        source = row_of(job, x, row)
        deliver(job, words, spare, count, first, last, source, values, indices, row * job[WANTED])


def _select_by_pieces(plan: Plan, job: Job, rows: int, pieces: int, *tensors: View) -> None:
    count = pieces * (job.first + job.wanted)
    longest = job.length // pieces + job.length % pieces
    best = job.buffer(plan, rows * count, per_worker=False)
    buffers = [job.buffer(plan, max(longest, count)) for _ in range(2)]
    cost = job.cost(longest)
    plan.step(best_of_pieces, rows * pieces, cost, job, tensors[0], best, pieces, *buffers)
    plan.step(best_of_rows, rows, 20 + count, job, *tensors, best, count, *buffers)


def _sort_words(
    plan: Plan, values: View | None, indices: View | None, x: View, ranks: Ranks, coding: Coding
) -> None:
    length, rows = x.shape[-1], x.size // x.shape[-1]
    groups = groups_for(ranks.first + ranks.wanted, length, x.dtype) if ranks.rule == FIXED else 0
    stream = ranks.wanted >= 512 and rows * ranks.wanted * INT64.size >= _STREAM_BYTES
    digests = coding.word.limbs == 2 and ranks.wanted == length >= DIGESTED
    job = Job(
        length, *ranks, x.dtype.size, coding.word.size,
        pack(coding=coding), sort_words(word=coding.word),
        unpack(coding=coding, has_values=values is not None, stream=stream),
        groups, groups and shortlist(coding=coding), groups and sort_words(word=key_word(x.dtype)),
        digests and sort_by_digests(), digests and sort_words(word=WordType(FLOAT64)),
    )  # fmt: skip
    # An output that is not wanted is never written, so the other stands in for it.
    outputs = [view for view in (values, indices) if view]
    tensors = [view.as_bytes() for view in (x, outputs[0], outputs[-1])]
    pieces = length // max(_PIECE, 64 * groups)
    if groups and pieces > 1:
        _select_by_pieces(plan, job, rows, pieces, *tensors)
    elif length >= _LONG_ROW and rows < 4 * plan.workers and not groups:
        sort_in_buckets(plan, job, rows, partition(word=coding.word), *tensors)
    else:
        buffers = [job.buffer(plan, length) for _ in range(2)]
        plan.step(sort_whole_rows, rows, job.cost(length), job, *tensors, *buffers)


def sort_rows(
    plan: Plan,
    values: View | None,
    indices: View | None,
    x: View,
    ranks: Ranks | None = None,
    *,
    descending: bool = False,
    key_bits: int = 0,
) -> None:
    """Sorts `x` stably along its last axis, and stores the wanted ranks: by default, all.

    NaN is the greatest value. For random keys, `key_bits` lets it ignore all but so many low bits.
    """
    length = x.shape[-1]
    ranks = ranks or Ranks(0, length)
    if not x.size * ranks.wanted:
        return
    with plan.scope(), ExitStack() as staging:
        values = values and staging.enter_context(dense_output(plan, values))
        indices = indices and staging.enter_context(dense_output(plan, indices, INT64))
        x = dense(plan, x)
        if indices and x.dtype.size == 1 and ranks.wanted == length >= _COUNTED_ROW:
            count_sort(plan, values, indices, x, descending)
            return
        coding = coding_for(
            x.dtype, length, descending=descending, has_indices=bool(indices), key_bits=key_bits
        )
        _sort_words(plan, values, indices, x, ranks, coding)
