"""Many rows of one group: both operands are packed for the GEMM microkernel, chunk by chunk."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, UINT8, DType, Fault, Fn, InAddress, OutAddress, Plan, Struct, Table, Value, View,
    address_of, at, lanes_of, loop, new, new_table, pointer, round_up, routine, subroutine, traced,
    zero_bytes,
)  # fmt: skip
from aclops.kernels.gemm.coded import SLACK, Coded
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.interleave import panel_packer
from aclops.kernels.gemm.microkernels import Microkernel, microkernel_for, widening
from aclops.kernels.gemm.pack import (
    LineList, Packer, aim, list_lines, pack, packer, panel, run_packer,
)  # fmt: skip
from aclops.kernels.gemm.ukernel import (
    IndirectA, IndirectUkernel, RegisterTile, best_tile, indirect_ukernel,
)  # fmt: skip
from aclops.kernels.grouped.schedule import RowBlock
from aclops.kernels.grouped.stacks import (
    Matrices, Results, StackedWeights, WeightMatrices, element, store, weight,
)  # fmt: skip
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.iter.tiling import Cursor
from aclops.kernels.quant.panels import coded_weights

MC, _NC, _SPAN = 144, 768, 64
_WORDS = 256  # of a chunk of the depth


class _Unblock(Fn):
    def __call__(self, to: int, pitch: int, source: int, step: int, lines: int, n: int) -> None: ...


class Packing(Struct):
    ukernels: Table[IndirectUkernel]  # for whole tiles, and for the edge
    nr: int
    kr: int
    kc: int
    span: int  # the columns that are packed at a time
    pack_a: Packer
    a: OutAddress
    a_pitch: int
    a_size: int
    rows: InAddress
    steps: InAddress
    pack_b: Packer
    b: OutAddress
    unblock: _Unblock  # copies strips to a plain matrix
    plain: OutAddress
    plain_pitch: int
    coded: Coded
    c: OutAddress
    c_pitch: int


class Tiles(NamedTuple):
    kernel: Microkernel
    tile: RegisterTile

    @property
    def unit(self) -> int:
        """Columns that are whole tiles, and whole strips of any dtype."""
        return math.lcm(self.tile.columns, 64)

    @property
    def span(self) -> int:
        return round_up(_SPAN, self.unit)

    @property
    def nc(self) -> int:
        return round_up(_NC, self.span)


def choose_tiles(x: View, weights: StackedWeights, columns: int, sums: DType) -> Tiles:
    stored = weights.data[0].dtype
    kernel = widening(sums) if weights.scales else microkernel_for(x.dtype, stored, sums)
    return Tiles(kernel, best_tile(MC, columns, sums, 0, kernel))


@routine
def _unblock(
    to: Value, pitch: Value, source: Value, step: Value, lines: Value, count: Value, *, size: int
) -> None:
    for strip in loop(0, count):
        for line in loop(0, lines):
            part = at(source + strip * step + line * size, UINT8).load(size)
            at(to + line * pitch + strip * size, UINT8).store(part)


@traced
def _list(lines: LineList, address: Value, pitch: Value, count: Value, size: Value) -> None:
    list_lines(lines, Grid(address, pitch, 1, UINT8), count, size)


@subroutine
def _list_span(
    lines: LineList, job: Packing, b: WeightMatrices, address: int, depth: int, width: int
) -> None:
    count, run = (width, depth) if b.by_columns else (depth, width)
    if job.unblock:
        _list(lines, address, b.strip_pitch, -(-run // b.strip), count * b.pitch)
    else:
        _list(lines, address, b.pitch, count, run // b.strip * b.strip_pitch)


@subroutine
def _pack_span(
    job: Packing, b: WeightMatrices, address: int, depth: int, width: int, step: int
) -> None:
    cursors, pitch = new_table(Cursor, 2), b.pitch
    if job.unblock:
        count, run = (width, depth) if b.by_columns else (depth, width)
        job.unblock(job.plain, job.plain_pitch, address, b.strip_pitch, count, -(-run // b.strip))
        address, pitch = job.plain, job.plain_pitch
    if b.by_columns:
        aim(cursors[0], address, b.row_stride, pitch)
    else:
        aim(cursors[0], address, pitch, b.column_stride)
    aim(cursors[1], job.b, 0, 0)
    run_packer(job.pack_b, cursors, 2, depth, width, step)


@subroutine
def multiply_packed(
    job: Packing, block: RowBlock, left: int, width: int, x: Matrices, b: WeightMatrices,
    factors: Table[Matrices], results: Results, lines: LineList, fault: Fault,
) -> None:  # fmt: skip
    a: Any = new(IndirectA)
    c, start, right, source, to = (
        new_table(Cursor, 1), new(Cursor), new(Cursor), new(Cursor), new(Cursor)
    )  # fmt: skip
    group, height, size, coded = block.group, block.height, results.size, job.coded
    a.address, a.rows, a.steps = job.a, pointer(job.rows, INT64), pointer(job.steps, INT64)
    a.lines = lines.lines
    if coded.decode:
        coded.data.address = element(b, group, 0, 0)
        coded.scales.address = element(factors[0], group, 0, 0)
        coded.offsets.address = element(factors[1], group, 0, 0)
    if block.first == block.stop:
        zero_bytes(pointer(job.c, UINT8), job.c_pitch)
        store(results, job.c, 0, group, block.top, left, height, width, fault)
    for k in range(block.first, block.stop, job.kc):
        depth = min(job.kc, block.stop - k)
        words = -(-depth // job.kr)
        for row in range(height if depth % job.kr else 0):  # a NaN would survive the zeros of B
            zero_bytes(pointer(job.a + row * job.a_pitch + (words - 1) * size, UINT8), size)
        aim(source, element(x, 0, block.top, k), x.row_stride, x.column_stride)
        pack(job.pack_a, source, aim(to, job.a, job.a_pitch, job.a_size), height, depth)
        for done in range(0, width, job.span):
            span, lines.count = min(job.span, width - done), 0
            if coded.decode:
                coded.decode(address_of(coded), job.b, k, left + done, depth, span)
            else:
                _pack_span(job, b, weight(b, group, k, left + done), depth, span, words * size)
            later, skip = (k, done + span) if done + span < width else (k + depth, 0)
            if later < block.stop:
                rest, coming = block.stop - later, weight(b, group, later, left + skip)
                _list_span(lines, job, b, coming, min(job.kc, rest), min(job.span, width - skip))
            a.count, whole = lines.count, span - span % job.nr
            for edge in range(0 if whole else 1, 2 if whole < span else 1):
                sums = job.c + (done + edge * whole) * size
                aim(c[0], sums, job.c_pitch, size)
                aim(start, sums * (k > block.first), job.c_pitch, size)
                aim(right, job.b + edge * whole * words * size, job.nr * size, size)
                count = span - whole if edge else whole
                job.ukernels[edge](c, start, a, right, height, count, words)
                a.count = 0
            if k + depth == block.stop:
                sums = job.c + done * size
                store(
                    results, sums, job.c_pitch, group, block.top, left + done, height, span, fault
                )


def plan_packing(plan: Plan, x: View, weights: StackedWeights, tiles: Tiles, n: int) -> Packing:
    """For `n` columns. Weights in FRACTAL_NZ have no scales."""
    (kernel, tile), first, strips = tiles, weights.first, weights.strips
    size, nr, kr, stored = kernel.sums.size, tile.columns, kernel.kr, first.data.dtype
    span, kc = tiles.span, _WORDS * kr
    a_pitch, c_pitch = _WORDS * size + 64, tiles.nc * size + 64
    plain_pitch, coded, pack_b = max(kc, span) * stored.size + 64, None, None
    if weights.scales:
        coded = coded_weights(first, kernel.sums, x.shape[1], kr, nr)
    else:
        strides = (1, 0) if weights.by_columns else (0, 1)
        pack_b = panel_packer(stored, strides, kernel.right, kr, nr, lanes_of(kernel.sums))
    return Packing(
        ukernels=tile.ukernels(
            n, indirect_ukernel, nr=nr, in_runs=True, finish=PLAIN.in_registers(kernel.sums),
            kernel=kernel, stored=kernel.right,
        ),
        nr=nr, kr=kr, kc=kc, span=span, pack_a=packer(x.dtype, x.strides, kernel.left, (0, 1)),
        a=panel(plan, MC, a_pitch), a_pitch=a_pitch, a_size=kernel.left.size,
        rows=plan.constant(list(range(0, MC * a_pitch, a_pitch)), INT64),
        steps=plan.constant(list(range(0, _WORDS * size, size)), INT64),
        pack_b=pack_b, b=panel(plan, _WORDS + SLACK, span, size), coded=coded,
        unblock=strips and _unblock(size=strips.width * stored.size), plain_pitch=plain_pitch,
        plain=strips and panel(plan, max(kc, span), plain_pitch),
        c=panel(plan, MC, c_pitch), c_pitch=c_pitch,
    )  # fmt: skip
