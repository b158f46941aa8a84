"""A convolution of channels-last images, and how its work is cut into items."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from aclops.codegen.dsl import INT16, View, ceil_div, lanes_of, round_up
from aclops.kernels.conv.layout import Window
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.ukernel import RegisterTile, best_tile

_MANY_ROWS = 240  # whole tiles of any height
_L1_BYTES, _L2_BYTES = 20 << 10, 256 << 10  # that one operand may take
# Cycles for a byte that comes from L2 and from beyond, for a vector of results, and for an item.
_NEAR_CYCLES, _FAR_CYCLES, _RESULT_CYCLES, _ITEM_CYCLES = 0.01, 0.05, 2, 300
_FOREIGN_CYCLES, _MANY_BLOCKS = 0.15, 4
_UNEVEN = 0.4  # threads neither start nor run evenly, which costs this part of an item


class Problem(NamedTuple):
    """`out = epilogue(bias + the sums of (x - zero_point) * weight)`. The padding adds nothing."""

    out: View
    x: View
    weight: View
    bias: View | None
    windows: tuple[Window, Window]
    groups: int
    epilogue: Epilogue
    kernel: Microkernel
    is_constant: bool  # the filter and the bias
    zero_point: int = 0

    @property
    def padding(self) -> int:
        """What stands for the zero point among the microkernel's left operands."""
        return 0 if self.kernel.left is INT16 else self.zero_point + self.kernel.zero

    def tile(self, rows: int) -> RegisterTile:
        """It is as wide for any rows, so that all shapes share one packing."""
        columns, kernel = self.weight.shape[0] // self.groups, self.kernel
        vectors = best_tile(_MANY_ROWS, columns, kernel.sums, 0, kernel).vectors
        return best_tile(rows, columns, kernel.sums, vectors, kernel)


class Work(NamedTuple):
    """Products of `lines` times `width` rows, which are cut between lines."""

    batches: int
    lines: int
    width: int
    depth: int  # in words
    columns: int
    line_bytes: int  # of the left operand, once packed
    halo: int  # the further lines that a block packs
    packing: float  # the cycles for each of those bytes


class Cut(NamedTuple):
    lines: int  # of a block
    span: int  # the columns of an item
    cycles: float


@lru_cache(1024)
def best_cut(work: Work, tile: RegisterTile, workers: int) -> Cut:
    """No cut changes the order of a sum."""
    nr, found = tile.columns, []
    panels, unit = ceil_div(work.columns, nr), tile.rows if work.width == 1 else 1
    is_near = 4 * work.depth * work.columns <= _L2_BYTES
    counts = {n << shift for n in (1, 3, 5, 7) for shift in range(work.lines.bit_length())}
    for lines in {min(round_up(ceil_div(work.lines, n), unit), work.lines) for n in counts}:
        size, rows = (lines + work.halo) * work.line_bytes, lines * work.width
        reading = 0 if size <= _L1_BYTES else _NEAR_CYCLES if size <= _L2_BYTES else _FAR_CYCLES
        panel = tile.cycles(rows, nr) * work.depth + size * reading
        panel += rows * nr / lanes_of(tile.dtype) * _RESULT_CYCLES
        panel += 4 * work.depth * nr * (_NEAR_CYCLES if is_near else _FAR_CYCLES)
        blocks = work.batches * ceil_div(work.lines, lines)
        # The layers before and after are cut by lines, so other cuts read another core's cache.
        is_foreign = blocks % workers and blocks < _MANY_BLOCKS * workers
        shared = work.lines * (work.line_bytes + 4 * work.width * work.columns) / workers
        foreign = work.batches * shared * _FOREIGN_CYCLES if is_foreign else 0
        for count in {ceil_div(panels, n * m) for n in (1, workers) for m in (1, 2, 4, 8)}:
            cycles = count * panel + size * work.packing + _ITEM_CYCLES
            turns = ceil_div(blocks * ceil_div(panels, count), workers) + _UNEVEN * (workers > 1)
            found.append((turns * cycles + foreign, Cut(lines, count * nr, cycles)))
    return min(found)[1]
