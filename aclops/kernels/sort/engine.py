"""Picks the method for `sort`, `topk`, `kthvalue` and `median`, and sorts short rows."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from aclops.codegen.dsl import FLOAT64, INT64, In, Out, Plan, View, copy_bytes, kernel
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.sort.counting import counting_sort
from aclops.kernels.sort.digests import sort_by_digests
from aclops.kernels.sort.keys import Coding, coding_for, pack, unpack
from aclops.kernels.sort.quicksort import partition, quicksort
from aclops.kernels.sort.records import RecordType
from aclops.kernels.sort.row_sort import (
    DIGESTED, FIXED, Outputs, RowSort, candidates, deliver, first_rank, row_of,
)  # fmt: skip
from aclops.kernels.sort.sample_sort import sample_sort
from aclops.kernels.sort.topk import groups_for, shortlist, winner_type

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
    begin: int, end: int, sort: RowSort, out: Outputs, records: Out, spare: Out
) -> None:
    for row in range(begin, end):
        count, first = sort.length, sort.first
        if sort.groups:
            count = candidates(sort, records, spare, row, 0, count)
        else:
            first = first_rank(sort, sort.pack(records, row_of(sort, row), 0, count))
        deliver(sort, out, row, records, spare, count, first, first + sort.wanted, 0)


@kernel
def best_of_pieces(
    begin: int, end: int, sort: RowSort, best: Out, pieces: int, records: Out, spare: Out
) -> None:
    kept, length = sort.first + sort.wanted, sort.length // pieces
    for item in range(begin, end):
        row, piece = item // pieces, item % pieces
        start = piece * length
        count = length if piece < pieces - 1 else sort.length - start
        count = candidates(sort, records, spare, row, start, count)
        sort.quicksort(records, spare, count, 0, kept)
        copy_bytes(best + item * kept * sort.record_size, records, kept * sort.record_size)


@kernel
def best_of_rows(
    begin: int, end: int, sort: RowSort, out: Outputs, best: In, count: int,
    records: Out, spare: Out,
) -> None:  # fmt: skip
    size = count * sort.record_size
    for row in range(begin, end):
        copy_bytes(records, best + row * size, size)
        deliver(sort, out, row, records, spare, count, sort.first, sort.first + sort.wanted, 0)


def _select_by_pieces(plan: Plan, sort: RowSort, out: Outputs, rows: int, pieces: int) -> None:
    count = pieces * (sort.first + sort.wanted)
    longest = sort.length // pieces + sort.length % pieces
    best = sort.buffer(plan, rows * count, per_worker=False)
    shared = dict(sort=sort, best=best, **sort.buffers(plan, max(longest, count)))
    plan.launch(best_of_pieces, rows * pieces, sort.cost(longest), pieces=pieces, **shared)
    plan.launch(best_of_rows, rows, 20 + count, out=out, count=count, **shared)


def _sort_records(plan: Plan, out: Outputs, x: View, ranks: Ranks, coding: Coding) -> None:
    length, rows = x.shape[-1], x.size // x.shape[-1]
    groups = groups_for(ranks.first + ranks.wanted, length, x.dtype) if ranks.rule == FIXED else 0
    stream = ranks.wanted >= 512 and rows * ranks.wanted * INT64.size >= _STREAM_BYTES
    digests = coding.record.limbs == 2 and ranks.wanted == length >= DIGESTED
    sort = RowSort(
        x=x, length=length, **ranks._asdict(), item_size=x.dtype.size, groups=groups,
        record_size=coding.record.size, pack=pack(coding=coding),
        quicksort=quicksort(record=coding.record),
        unpack=unpack(coding=coding, has_values=out.values is not None, stream=stream),
        shortlist=shortlist(coding=coding) if groups else None,
        sort_keys=quicksort(record=winner_type(x.dtype)) if groups else None,
        by_digests=sort_by_digests() if digests else None,
        sort_digests=quicksort(record=RecordType(FLOAT64)) if digests else None,
    )  # fmt: skip
    if groups and (pieces := length // max(_PIECE, 64 * groups)) > 1:
        _select_by_pieces(plan, sort, out, rows, pieces)
    elif length >= _LONG_ROW and rows < 4 * plan.workers and not groups:
        sample_sort(plan, sort, out, rows, partition(record=coding.record))
    else:
        buffers = sort.buffers(plan, length)
        plan.launch(sort_whole_rows, rows, sort.cost(length), sort=sort, out=out, **buffers)


def sort_rows(
    plan: Plan, values: View | None, indices: View | None, x: View, ranks: Ranks | None = None, *,
    descending: bool = False, key_bits: int = 0,
) -> None:  # fmt: skip
    """Sorts `x` stably along its last axis, and stores the wanted ranks: by default, all.

    NaN is the greatest value. For random keys, `key_bits` lets it ignore all but so many low bits.
    """
    length = x.shape[-1]
    ranks = ranks or Ranks(0, length)
    if x.size == 0 or ranks.wanted == 0:
        return
    with plan.scope(), ExitStack() as staging:
        values = values and staging.enter_context(dense_output(plan, values))
        indices = indices and staging.enter_context(dense_output(plan, indices, INT64))
        x = dense(plan, x)
        if indices and x.dtype.size == 1 and ranks.wanted == length >= _COUNTED_ROW:
            counting_sort(plan, values, indices, x, descending)
            return
        coding = coding_for(
            x.dtype, length, descending=descending, has_indices=bool(indices), key_bits=key_bits
        )
        _sort_records(plan, Outputs(values=values, indices=indices), x, ranks, coding)
