"""Bitonic and odd-even sorting networks in registers: the leaves of the quicksort of `sort`.

A record's rank is a number, some of whose bits pick the vector and the others the lane. Comparing
across vectors needs no shuffle, so a bitonic merge first trades the bit that it is about to use
into the vector number, and leaves it there for as long as it can.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aclops.kernels.sort.records import Records


def _odd_even_pairs(count: int) -> Iterator[tuple[int, int]]:
    """The comparators of Batcher's merge sort, for a power of two."""
    for level in range(count.bit_length() - 1):
        run = 1 << level
        for stride in (run >> k for k in range(level + 1)):
            for start in range(stride % run, count - stride, 2 * stride):
                for a in range(start, start + stride):
                    if a // (2 * run) == (a + stride) // (2 * run):
                        yield a, a + stride


def _gather_bits(number: int, bits: Sequence[int]) -> int:
    return sum((number >> bit & 1) << place for place, bit in enumerate(bits))


class _Grid:
    """Vectors, and the bits of the rank that number them (`across`) and their lanes (`within`)."""

    def __init__(self, vectors: Sequence[Records]) -> None:
        self.vectors, self.lanes = list(vectors), vectors[0].lanes
        self.across = list(range(len(vectors).bit_length() - 1))
        self.within = [len(self.across) + k for k in range(self.lanes.bit_length() - 1)]

    def pairs(self, bit: int) -> list[tuple[int, int]]:
        stride = 1 << self.across.index(bit)
        return [(a, a + stride) for a in range(len(self.vectors)) if not a & stride]

    def exchange(self, a: int, b: int) -> None:
        self.vectors[a], self.vectors[b] = self.vectors[a].exchange(self.vectors[b])

    def trade(self, vector_bit: int, lane_bit: int) -> None:
        stride, lanes = 1 << self.within.index(lane_bit), self.lanes
        low = [lanes + k - stride if k & stride else k for k in range(lanes)]
        for a, b in self.pairs(vector_bit):
            x, y = self.vectors[a], self.vectors[b]
            self.vectors[a] = x.shuffle(y, low)
            self.vectors[b] = x.shuffle(y, (k + stride for k in low))
        self.across[self.across.index(vector_bit)] = lane_bit
        self.within[self.within.index(lane_bit)] = vector_bit

    def mirror(self, bit: int) -> None:
        """Reverses every second run of `2 ** bit` ranks."""
        below, old = (1 << bit) - 1, list(self.vectors)
        lanes = [k ^ _gather_bits(below, self.within) for k in range(self.lanes)]
        for _, b in self.pairs(bit):
            source = old[b ^ _gather_bits(below, self.across)]
            self.vectors[b] = source.shuffle(source, lanes)

    def in_order(self) -> list[Records]:
        width = len(self.within)
        for bit in [bit for bit in self.across if bit < width]:
            self.trade(bit, max(self.within))
        lanes = [_gather_bits(k, self.within) for k in range(self.lanes)]
        numbers = (_gather_bits(k << width, self.across) for k in range(len(self.vectors)))
        return [self.vectors[k].shuffle(self.vectors[k], lanes) for k in numbers]


def sort_vectors(vectors: Sequence[Records]) -> list[Records]:
    """Sorts all the records of 2, 4, 8 or more vectors."""
    grid = _Grid(vectors)
    for a, b in _odd_even_pairs(len(vectors)):
        grid.exchange(a, b)
    steps = [(top, bit) for top in grid.within for bit in range(top, -1, -1)]
    for number, (top, bit) in enumerate(steps):
        if bit in grid.within:
            future = [later for _, later in steps[number:]] + sorted(grid.across, reverse=True)
            grid.trade(max(grid.across, key=future.index), bit)
        if bit == top:
            grid.mirror(bit)
        for a, b in grid.pairs(bit):
            grid.exchange(a, b)
    return grid.in_order()


def sort_lanes(records: Records) -> Records:
    """Sorts one vector."""
    half = records.lanes // 2
    low, high = sort_vectors([records.shuffle(records, range(k, k + half)) for k in (0, half)])
    return low.shuffle(high, range(records.lanes))
