"""Counting sort, for `sort` and `argsort` of long rows of one-byte elements."""

from __future__ import annotations

from aclops.codegen.dsl import (
    BOOL, INT64, UINT8, In, Out, Plan, View, ceil_div, kernel, stack, subroutine,
)  # fmt: skip

_BINS = 256
_CHUNK = 1 << 16


@subroutine
def _extent(item: int, length: int) -> tuple[int, int, int]:
    """Where a chunk's row starts, and the chunk's own bounds within the row."""
    chunks = (length + _CHUNK - 1) // _CHUNK
    start = item % chunks * _CHUNK
    return item // chunks * length, start, min(start + _CHUNK, length)


@kernel
def count_bytes(begin: int, end: int, x: In, length: int, most: int, counts: Out) -> None:
    for item in range(begin, end):
        row, start, stop = _extent(item, length)
        bins = counts + item * _BINS
        for byte in range(_BINS):
            bins[byte] = 0
        for i in range(row + start, row + stop):
            bins[min(x[i] + 0, most)] += 1


@kernel
def place_bytes(
    begin: int, end: int, counts: Out, length: int, flip: int, values: Out | None
) -> None:
    """Turns the counts into the first place of each byte of each chunk. `flip` gives the order."""
    chunks = (length + _CHUNK - 1) // _CHUNK
    for row in range(begin, end):
        place = row * length
        for rank in range(_BINS):
            first, column = place, counts + (row * chunks * _BINS + (rank ^ flip))
            for chunk in range(chunks):
                column[chunk * _BINS], place = place, place + column[chunk * _BINS]
            if values is not None:
                for k in range(first, place):
                    values[k] = rank ^ flip


@kernel
def scatter_indices(
    begin: int, end: int, x: In, length: int, most: int, counts: In, indices: Out
) -> None:
    places = stack(_BINS, INT64)
    for item in range(begin, end):
        row, start, stop = _extent(item, length)
        for byte in range(_BINS):
            places[byte] = counts[item * _BINS + byte]
        for i in range(start, stop):
            byte = min(x[row + i] + 0, most)
            place = places[byte]
            places[byte], indices[place] = place + 1, i


def counting_sort(
    plan: Plan, values: View | None, indices: View, x: View, descending: bool
) -> None:
    """All the views are contiguous."""
    length = x.shape[-1]
    rows, chunks = x.size // length, ceil_div(length, _CHUNK)
    most = 1 if x.dtype is BOOL else _BINS - 1
    flip = (0x80 if x.dtype.kind == "i" else 0) ^ (0xFF if descending else 0)
    counts, source = plan.scratch([rows, chunks, _BINS], INT64), x.reinterpret(UINT8)
    items, size = rows * chunks, length / chunks
    plan.launch(count_bytes, items, 0.4 * size, x=source, length=length, most=most, counts=counts)
    plan.launch(
        place_bytes, rows, _BINS * chunks + 0.05 * length,
        counts=counts, length=length, flip=flip, values=values and values.as_bytes(),
    )  # fmt: skip
    plan.launch(
        scatter_indices, items, size,
        x=source, length=length, most=most, counts=counts, indices=indices,
    )  # fmt: skip
