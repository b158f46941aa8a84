"""A sample sort, which lets all threads work on one long row.

A sample gives splitters. Each chunk of the row is partitioned by them into one piece for each
bucket, and each bucket then collects its pieces and sorts them. Both happen in the cache, so the
words go to memory and back once. The splitters lie around the ranks that are wanted, and a bucket
that holds none of those is never collected.
"""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, Plan, Ptr, Routine, View, ceil_div, copy_bytes, subroutine, traced,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.sort.job import (
    LENGTH, PACK, SORT, WANTED, WORD_SIZE, Job, deliver, first_rank, row_of,
)  # fmt: skip

_CACHED_BYTES = 1 << 18  # the size that a chunk or a bucket should have
_FEWEST, _MOST = 16, 1024  # chunks or buckets in a row
_SAMPLES_PER_BUCKET = 16
# The sizes that the kernels get as an array. A chunk has a record of `BUCKETS + 2` numbers: where
# each of its pieces starts, where the last one ends, and the count of its NaNs.
BUCKETS, CHUNKS, CHUNK_LENGTH, SAMPLES, MARGIN, CAPACITY = range(6)


@traced
def _prefetch(address: Ptr) -> None:
    for line in range(4):
        (address + 64 * line).prefetch()


@kernel
def choose_splitters(
    begin: int, end: int, job: Ptr, sizes: Ptr, x: In, splitters: Out, words: Out, spare: Out
) -> None:
    samples, buckets, size = sizes[SAMPLES], sizes[BUCKETS], job[WORD_SIZE]
    gap = job[LENGTH] // samples
    for row in range(begin, end):
        nans = 0
        for k in range(samples):
            place = k * gap + (k * k * 0x9E3779B1 >> 8) % gap  # uneven, for periodic data
            nans += call(job[PACK], words + k * size, row_of(job, x, row), place, 1)
        first = first_rank(job, nans * gap)
        high = min((first + job[WANTED]) * samples // job[LENGTH] + sizes[MARGIN], samples - 1)
        low = min(max(first * samples // job[LENGTH] - sizes[MARGIN], 0), high)
        call(job[SORT], words, spare, samples, low, high + 1)
        for k in range(1, buckets):
            rank = low + (high - low) * (k - 1) // (buckets - 2)
            copy_bytes(splitters + (row * buckets + k) * size, words + rank * size, size)


@kernel
def split_chunks(
    begin: int, end: int, job: Ptr, sizes: Ptr, x: In, splitters: In, partition: int,
    pieces: Out, records: Out, words: Out, spare: Out,
) -> None:  # fmt: skip
    buckets, size = sizes[BUCKETS], job[WORD_SIZE]
    for item in range(begin, end):
        row, start = item // sizes[CHUNKS], item % sizes[CHUNKS] * sizes[CHUNK_LENGTH]
        count, record = (
            min(sizes[CHUNK_LENGTH], job[LENGTH] - start),
            records + item * (buckets + 2),
        )
        record[0], record[buckets] = 0, count
        record[buckets + 1] = call(job[PACK], words, row_of(job, x, row), start, count)
        # The tree of splitters, depth first. Its levels alternate between the two buffers.
        for bucket in range(0, buckets, 2):
            span, source, to = buckets, words, spare
            while span > 1:
                if span == 2:
                    to = pieces + (row * job[LENGTH] + start) * size
                if bucket & (span - 1) == 0:
                    low, middle = record[bucket], bucket + span // 2
                    record[middle] = low + call(
                        partition, to + low * size, source + low * size,
                        record[bucket + span] - low, splitters + (row * buckets + middle) * size,
                    )  # fmt: skip
                span, source, to = span // 2, to, source


@kernel
def add_records(begin: int, end: int, sizes: Ptr, records: In, totals: Out) -> None:
    width = sizes[BUCKETS] + 2
    for row in range(begin, end):
        total = totals + row * width
        for k in range(width):
            total[k] = 0
        for chunk in range(row * sizes[CHUNKS], (row + 1) * sizes[CHUNKS]):
            for k in range(width):
                total[k] += records[chunk * width + k]


@subroutine
def _collect(to: Out, pieces: In, records: In, sizes: Ptr, size: int) -> None:
    """`records` points at the bucket's entry for the first chunk."""
    width, pitch = sizes[BUCKETS] + 2, sizes[CHUNK_LENGTH] * size
    for chunk in range(sizes[CHUNKS]):
        ahead = min(chunk + 4, sizes[CHUNKS] - 1)
        _prefetch(pieces + ahead * pitch + records[ahead * width] * size)
        low, high = records[chunk * width] * size, records[chunk * width + 1] * size
        copy_bytes(to, pieces + chunk * pitch + low, high - low)
        to += high - low


@kernel
def sort_buckets(
    begin: int, end: int, job: Ptr, sizes: Ptr, x: In, values: Out, indices: Out, pieces: Out,
    records: In, totals: In, overflow: Out, words: Out, spare: Out, is_second_round: bool,
) -> None:  # fmt: skip
    """A bucket too large for a thread's buffers is collected in `overflow`. It is sorted in a
    second round, when `pieces` is free to be its spare."""
    buckets, size = sizes[BUCKETS], job[WORD_SIZE]
    for item in range(begin, end):
        row, bucket = item // buckets, item % buckets
        total = totals + row * (buckets + 2)
        start, count = total[bucket], total[bucket + 1] - total[bucket]
        skipped = first_rank(job, total[buckets + 1]) - start
        first, last = max(skipped, 0), min(skipped + job[WANTED], count)
        if first >= last:
            continue
        fits, home = count <= sizes[CAPACITY], (row * job[LENGTH] + start) * size
        here, other = (words, spare) if fits else (overflow + home, pieces + home)
        if not is_second_round:
            record = records + (row * sizes[CHUNKS] * (buckets + 2) + bucket)
            _collect(here, pieces + row * job[LENGTH] * size, record, sizes, size)
        if fits != is_second_round:
            source, place = row_of(job, x, row), row * job[WANTED] + first - skipped
            deliver(job, here, other, count, first, last, source, values, indices, place)


def _parts(words: int, word_size: int) -> int:
    """A power of two."""
    return min(max(1 << (words * word_size // _CACHED_BYTES).bit_length() >> 1, _FEWEST), _MOST)


def sort_in_buckets(
    plan: Plan, job: Job, rows: int, partition: Routine, x: View, values: View, indices: View
) -> None:
    length, size = job.length, job.word_size
    buckets = _parts(job.wanted, size) if job.wanted > 1 else 4
    chunk_length = ceil_div(length, _parts(length, size))
    chunks = ceil_div(length, chunk_length)
    samples = max(_SAMPLES_PER_BUCKET * buckets, min(length >> 8, 4096))
    margin = 2 * math.isqrt(samples)  # four standard deviations of the median's place
    capacity = max(3 * job.wanted // buckets, chunk_length, samples)
    sizes = buckets, chunks, chunk_length, samples, margin, capacity

    splitters = job.buffer(plan, rows * buckets, per_worker=False)
    pieces, overflow = (job.buffer(plan, rows * length, per_worker=False) for _ in range(2))
    records = plan.scratch([rows, chunks, buckets + 2], INT64)
    totals = plan.scratch([rows, buckets + 2], INT64)
    buffers = [job.buffer(plan, capacity) for _ in range(2)]
    plan.step(choose_splitters, rows, 10 * samples, job, sizes, x, splitters, *buffers)
    plan.step(
        split_chunks, rows * chunks, 0.025 * size * chunk_length * buckets.bit_length(),
        job, sizes, x, splitters, partition, pieces, records, *buffers,
    )  # fmt: skip
    plan.step(add_records, rows, 0.3 * chunks * buckets, sizes, records, totals)
    costs = job.cost(length) / buckets / 2, 0.01 * length / buckets
    for is_second_round, cost in enumerate(costs):
        plan.step(
            sort_buckets, rows * buckets, cost, job, sizes, x, values, indices,
            pieces, records, totals, overflow, *buffers, is_second_round,
        )  # fmt: skip
