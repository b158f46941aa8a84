"""Sample sort, which lets all threads work on one long row of `sort` or `median`.

A sample gives splitters. Each chunk of the row is partitioned by them into one piece for each
bucket, and each bucket then collects its pieces and sorts them. Both happen in the cache, so the
records go to memory and back once. The splitters lie around the ranks that are wanted, and a bucket
that holds none of those is never collected.
"""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, In, Out, Plan, Ptr, Routine, Struct, ceil_div, copy_bytes, kernel, subroutine, traced,
)  # fmt: skip
from aclops.kernels.sort.quicksort import Partition
from aclops.kernels.sort.row_sort import Outputs, RowSort, deliver, first_rank, row_of

_CACHED_BYTES = 1 << 18  # the size that a chunk or a bucket should have
_FEWEST, _MOST = 16, 1024  # chunks or buckets in a row
_SAMPLES_PER_BUCKET = 16


class _Split(Struct):
    """A chunk has a tally of `buckets + 2` numbers: where each of its pieces starts, where the
    last one ends, and the count of its NaNs."""

    buckets: int
    chunks: int
    chunk_length: int
    capacity: int  # of a thread's buffers


@traced
def _prefetch(address: Ptr) -> None:
    for line in range(4):
        (address + 64 * line).prefetch()


@kernel
def choose_splitters(
    begin: int, end: int, sort: RowSort, buckets: int, samples: int, margin: int, splitters: Out,
    records: Out, spare: Out,
) -> None:  # fmt: skip
    size, spacing = sort.record_size, sort.length // samples
    for row in range(begin, end):
        nans = 0
        for k in range(samples):
            place = k * spacing + (k * k * 0x9E3779B1 >> 8) % spacing  # uneven, for periodic data
            nans += sort.pack(records + k * size, row_of(sort, row), place, 1)
        first = first_rank(sort, nans * spacing)
        high = min((first + sort.wanted) * samples // sort.length + margin, samples - 1)
        low = min(max(first * samples // sort.length - margin, 0), high)
        sort.quicksort(records, spare, samples, low, high + 1)
        for k in range(1, buckets):
            rank = low + (high - low) * (k - 1) // (buckets - 2)
            copy_bytes(splitters + (row * buckets + k) * size, records + rank * size, size)


@kernel
def split_chunks(
    begin: int, end: int, sort: RowSort, split: _Split, splitters: In, partition: Partition,
    pieces: Out, tallies: Out, records: Out, spare: Out,
) -> None:  # fmt: skip
    buckets, size = split.buckets, sort.record_size
    for item in range(begin, end):
        row, start = item // split.chunks, item % split.chunks * split.chunk_length
        count, tally = min(split.chunk_length, sort.length - start), tallies + item * (buckets + 2)
        tally[0], tally[buckets] = 0, count
        tally[buckets + 1] = sort.pack(records, row_of(sort, row), start, count)
        # The tree of splitters, depth first. Its levels alternate between the two buffers.
        for bucket in range(0, buckets, 2):
            span, source, to = buckets, records, spare
            while span > 1:
                if span == 2:
                    to = pieces + (row * sort.length + start) * size
                if bucket & (span - 1) == 0:
                    low, middle = tally[bucket], bucket + span // 2
                    tally[middle] = low + partition(
                        to + low * size, source + low * size, tally[bucket + span] - low,
                        splitters + (row * buckets + middle) * size,
                    )  # fmt: skip
                span, source, to = span // 2, to, source


@kernel
def add_tallies(begin: int, end: int, split: _Split, tallies: In, totals: Out) -> None:
    width = split.buckets + 2
    for row in range(begin, end):
        total = totals + row * width
        for k in range(width):
            total[k] = 0
        for chunk in range(row * split.chunks, (row + 1) * split.chunks):
            for k in range(width):
                total[k] += tallies[chunk * width + k]


@subroutine
def _collect(to: Ptr, pieces: Ptr, tallies: Ptr, split: _Split, size: int) -> None:
    """`tallies` points at the bucket's entry for the first chunk."""
    chunks, width, pitch = split.chunks, split.buckets + 2, split.chunk_length * size
    for chunk in range(chunks):
        ahead = min(chunk + 4, chunks - 1)
        _prefetch(pieces + ahead * pitch + tallies[ahead * width] * size)
        low, high = tallies[chunk * width] * size, tallies[chunk * width + 1] * size
        copy_bytes(to, pieces + chunk * pitch + low, high - low)
        to += high - low


@kernel
def sort_buckets(
    begin: int, end: int, sort: RowSort, split: _Split, out: Outputs, pieces: Out,
    tallies: In, totals: In, overflow: Out, records: Out, spare: Out, is_second_round: bool,
) -> None:  # fmt: skip
    """A bucket too large for a thread's buffers is collected in `overflow`. It is sorted in a
    second round, when `pieces` is free to be its spare."""
    buckets, size = split.buckets, sort.record_size
    for item in range(begin, end):
        row, bucket = item // buckets, item % buckets
        total = totals + row * (buckets + 2)
        start, count = total[bucket], total[bucket + 1] - total[bucket]
        skipped = first_rank(sort, total[buckets + 1]) - start
        first, last = max(skipped, 0), min(skipped + sort.wanted, count)
        if first >= last:
            continue
        fits, home = count <= split.capacity, (row * sort.length + start) * size
        here, other = (records, spare) if fits else (overflow + home, pieces + home)
        if not is_second_round:
            tally = tallies + (row * split.chunks * (buckets + 2) + bucket)
            _collect(here, pieces + row * sort.length * size, tally, split, size)
        if fits != is_second_round:
            deliver(sort, out, row, here, other, count, first, last, first - skipped)


def _fan_out(size: int) -> int:
    """The chunks or buckets for so many bytes: a power of two."""
    return min(max(1 << (size // _CACHED_BYTES).bit_length() >> 1, _FEWEST), _MOST)


def sample_sort(plan: Plan, sort: RowSort, out: Outputs, rows: int, partition: Routine) -> None:
    length, size = sort.length, sort.record_size
    buckets = _fan_out(sort.wanted * size) if sort.wanted > 1 else 4
    chunk_length = ceil_div(length, _fan_out(length * size))
    chunks = ceil_div(length, chunk_length)
    samples = max(_SAMPLES_PER_BUCKET * buckets, min(length // 256, 4096))
    margin = 2 * math.isqrt(samples)  # four standard deviations of the median's place
    capacity = max(3 * sort.wanted // buckets, chunk_length, samples)
    split = _Split(buckets=buckets, chunks=chunks, chunk_length=chunk_length, capacity=capacity)

    splitters = sort.buffer(plan, rows * buckets, per_worker=False)
    pieces, overflow = (sort.buffer(plan, rows * length, per_worker=False) for _ in range(2))
    tallies = plan.scratch([rows, chunks, buckets + 2], INT64)
    totals = plan.scratch([rows, buckets + 2], INT64)
    shared = dict(sort=sort, **sort.buffers(plan, capacity))
    plan.launch(
        choose_splitters, rows, 10 * samples,
        buckets=buckets, samples=samples, margin=margin, splitters=splitters, **shared,
    )  # fmt: skip
    shared.update(split=split, pieces=pieces, tallies=tallies)
    cost = 0.025 * size * chunk_length * buckets.bit_length()
    plan.launch(
        split_chunks, rows * chunks, cost, splitters=splitters, partition=partition, **shared
    )
    cost = 0.3 * chunks * buckets
    plan.launch(add_tallies, rows, cost, split=split, tallies=tallies, totals=totals)
    shared.update(out=out, totals=totals, overflow=overflow)
    for is_second, cost in enumerate((sort.cost(length) / buckets / 2, 0.01 * length / buckets)):
        plan.launch(sort_buckets, rows * buckets, cost, is_second_round=is_second, **shared)
