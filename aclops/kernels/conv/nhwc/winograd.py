"""Winograd's method on both axes, for 3x3 filters: F(4, 3) in float32, and F(2, 3) in int16.

The second is exact. It serves int8 on CPUs that multiply it as int16 in any case.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aclops.codegen.dsl import (
    INT8, INT16, INT64, DType, Fn, In, InAddress, Out, OutAddress, Plan, Struct, Table, Value, Var,
    at, ceil_div, either, lanes_of, lesser, local, loop, muladd, new, new_table, round_up, routine,
    traced_kernel, when, where,
)  # fmt: skip
from aclops.codegen.structs import as_word, loaded
from aclops.kernels.conv.layout import are_repeated, operand
from aclops.kernels.conv.nhwc.filters import packed_filter, packing
from aclops.kernels.conv.nhwc.problem import Problem, Work, best_cut
from aclops.kernels.conv.nhwc.ukernel import Multiply, Offsets, microkernels
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm import winograd
from aclops.kernels.gemm.boxes import Region, region_of
from aclops.kernels.gemm.epilogue import PLAIN, Finish
from aclops.kernels.gemm.pack import aim, panel
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS
from aclops.kernels.iter.cursors import CACHE_LINE
from aclops.kernels.iter.tiling import Cursor

Matrix = Sequence[Sequence[float]]
_TAPS = 3
# Below these the transforms cost more than they save, or the larger filter does.
_MIN_CHANNELS, _MIN_TILES = 32, 16
_MAX_CHANNELS = 1800  # four times a sum of int8 products must fit in int32
_TRANSFORM_CYCLES = 0.07  # for a byte


class _Method(NamedTuple):
    inputs: Matrix
    taps: Matrix
    outputs: Matrix
    shift: int = 0  # the results are larger by so many bits

    @property
    def side(self) -> int:
        return len(self.inputs)


_ROUNDING = _Method(winograd.INPUT, winograd.FILTER, winograd.OUTPUT)
_EXACT = _Method(
    ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),
    ((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
    ((1, 1, 1, 0), (0, 1, -1, -1)),
    shift=2,
)


def _times(matrix: Matrix, values: Sequence[Value]) -> list[Value]:
    results = []
    for row in matrix:
        terms = sorted(zip(row, values, strict=True), key=lambda term: term[0] != 1)
        (first, total), *others = (term for term in terms if term[0])
        total = total if first == 1 else total * first
        for factor, x in others:
            total = (
                total + x
                if factor == 1
                else total - x
                if factor == -1
                else muladd(x, factor, total)
            )
        results.append(total)
    return results


def _on_both_sides(matrix: Matrix, square: Sequence[Sequence[Value]]) -> list[Value]:
    """The product with the matrix and its transpose, row by row."""
    columns = [_times(matrix, column) for column in zip(*square, strict=True)]
    return [x for row in zip(*columns, strict=True) for x in _times(matrix, row)]


@traced_kernel
def _transform_filter(
    begin: Value, end: Value, weight: In, u: Out, channels: Value, *, matrix: Matrix
) -> None:
    """An item is an output channel."""
    lanes = lanes_of(u.dtype)
    for item in loop(begin, end):
        for c in loop(0, channels, lanes):
            source, to = (
                p + (item * n**2 * channels + c) for p, n in ((weight, _TAPS), (u, len(matrix)))
            )
            taps = [(source + k * channels).load(lanes).to(u.dtype) for k in range(_TAPS**2)]
            square = [taps[k : k + _TAPS] for k in range(0, len(taps), _TAPS)]
            for k, x in enumerate(_on_both_sides(matrix, square)):
                (to + k * channels).store(x)


class _Tiles(Struct):
    """They are numbered through all the images. V and M have a plane for each product."""

    across: int
    down: int
    height: int  # of the output
    width: int
    x_height: Value
    x_width: Value
    top: int
    left: int
    channels: int
    zero_point: Value
    outside: InAddress  # a pixel of padding
    v: OutAddress
    v_plane: int
    m: OutAddress
    m_plane: int
    nr: int

    def place(self, number: Value, step: int) -> tuple[Value, Value, Value]:
        line = number // self.across
        return line // self.down, line % self.down * step, number % self.across * step


class _FromM(Fn):
    def __call__(
        self, tiles: _Tiles, operands: Table[Region], first: Any, count: Any, column: Any,
        width: Any, starts: Any,
    ) -> None: ...  # fmt: skip


@routine
def _transform_input(
    tiles: _Tiles, operands: Table[Region], first: Value, count: Value, *, method: _Method,
    dtype: DType, left: DType,
) -> None:  # fmt: skip
    tiles, x, side, lanes = loaded(tiles), operands[0], method.side, lanes_of(left)
    pixels, gains = local(side * side, INT64), [sum(row) for row in method.inputs]
    for number in loop(0, count):
        image, top, start = tiles.place(first + number, len(method.outputs))
        for i in loop(0, side):
            row = top + i + tiles.top
            line = x.address + image * x.strides[0] + row * x.strides[1]
            for j in range(side):
                column = start + j + tiles.left
                is_inside = (row.bits("u") < tiles.x_height.bits("u")) & (
                    column.bits("u") < tiles.x_width.bits("u")
                )
                pixels[i * side + j] = where(is_inside, line + column * x.strides[2], tiles.outside)
        for c in loop(0, tiles.channels, lanes):
            square = [
                [(at(pixels[i * side + j], dtype) + c).load(lanes).to(left) for j in range(side)]
                for i in range(side)
            ]
            to = tiles.v + (number * tiles.channels + c) * left.size
            for k, value in enumerate(_on_both_sides(method.inputs, square)):
                if not left.is_float and (gain := gains[k // side] * gains[k % side]):
                    value -= tiles.zero_point.to(left) * gain
                at(to, left).store(value)
                to += tiles.v_plane


@routine
def _transform_output(
    tiles: _Tiles, operands: Table[Region], first: Value, count: Value, left: Value, width: Value,
    starts: Value, *, method: _Method, sums: DType, finish: Finish, repeated: Sequence[bool],
) -> None:  # fmt: skip
    tiles, side, step, lanes = loaded(tiles), method.side, len(method.outputs), lanes_of(sums)
    halfway, cursor = local(step * side * lanes, sums), new(Cursor)
    for number in loop(0, count):
        image, top, start = tiles.place(first + number, step)
        places = [lesser(start + j, tiles.width - 1) for j in range(step)]
        for c in loop(0, width, lanes):
            source = tiles.m + (number * tiles.nr + c) * sums.size
            for j in range(side):
                planes = (source + (i * side + j) * tiles.m_plane for i in range(side))
                column = [at(plane, sums).load(lanes) for plane in planes]
                for n, value in enumerate(_times(method.outputs, column)):
                    (halfway + (n * side + j) * lanes).store(value)
            bias = (at(starts, sums) + c).load(lanes)
            for i in loop(0, lesser(tiles.height - top, step)):
                row, cursors = (
                    [(halfway + (i * side + j) * lanes).load(lanes) for j in range(side)],
                    [],
                )
                for k, pair in enumerate(zip(finish.accesses, repeated, strict=True), 1):
                    base, strides = as_word(operands[k].address), operands[k].strides
                    base += 0 if pair[1] else image * strides[0] + (top + i) * strides[1]
                    cursors.append(operand(aim(cursor, base, strides[2], 0), *pair))
                results = (
                    x >> method.shift if method.shift else x for x in _times(method.outputs, row)
                )
                parts = [
                    (j, left + c, x + bias, None) for j, x in zip(places, results, strict=True)
                ]
                finish.store(
                    cursors, parts[::-1]
                )  # a row's true last place goes over those past it


class _ToV(Fn):
    def __call__(self, tiles: _Tiles, operands: Table[Region], first: Any, count: Any) -> None: ...


class _Job(Struct):
    parts: int
    block: int
    count: int  # of all the tiles
    span: int
    columns: int
    products: int
    to_v: _ToV
    whole: Multiply
    edge: Multiply
    from_m: _FromM
    panels: InAddress
    starts: InAddress
    zeros: InAddress


@traced_kernel
def _winograd(
    begin: Value, end: Value, tiles: _Tiles, job: _Job, offsets: Offsets, operands: Table[Region]
) -> None:
    """The operands are the input, the epilogue's sources and the output."""
    job, nr, transformed, cursors = loaded(job), tiles.nr, Var(-1), new_table(Cursor, 1)
    for item in loop(begin, end):
        first, part = item // job.parts * job.block, item % job.parts
        count = lesser(job.count - first, job.block)
        with when(transformed.value != first):
            job.to_v(tiles, operands, first, count)
            transformed.value = first
        for left in loop(part * job.span, lesser((part + 1) * job.span, job.columns), nr):
            width = lesser(job.columns - left, nr)
            for p in loop(0, job.products):
                aim(cursors[0], tiles.m + p * tiles.m_plane, 4 * nr, 0)
                right = job.panels + 4 * offsets.words * (left * job.products + p * nr)
                for is_whole in either(width == nr):
                    multiply = job.whole if is_whole else job.edge
                    multiply(
                        cursors,
                        tiles.v + p * tiles.v_plane,
                        offsets,
                        right,
                        job.zeros,
                        count,
                        width,
                    )
            job.from_m(tiles, operands, first, count, left, width, job.starts + 4 * left)


def _method(problem: Problem) -> _Method:
    return _ROUNDING if problem.kernel.sums.is_float else _EXACT


def _counts(problem: Problem) -> list[int]:
    """Of the images, and of their tiles on each axis."""
    images, *sides = map(int, problem.out.shape[:3])
    return [images, *(ceil_div(side, len(_method(problem).outputs)) for side in sides)]


def suits(problem: Problem, may_round: bool) -> bool:
    (columns, *taps, channels), kernel = problem.weight.shape, problem.kernel
    is_exact = kernel.left is INT16 and problem.weight.dtype is INT8 and channels <= _MAX_CHANNELS
    return bool(
        (may_round if kernel.sums.is_float else is_exact)
        and taps == [_TAPS, _TAPS] and problem.groups == 1
        and all(window.stride == window.dilation == 1 for window in problem.windows)
        and min(columns, channels) >= _MIN_CHANNELS and np.prod(_counts(problem)) >= _MIN_TILES
        and channels % lanes_of(kernel.left) == columns % lanes_of(kernel.sums) == 0
    )  # fmt: skip


def _plane(size: int) -> int:
    """An odd number of cache lines, so that the planes share no sets."""
    return round_up(size, CACHE_LINE) | CACHE_LINE


def add_winograd(plan: Plan, problem: Problem, name: str) -> None:
    """For what `suits` accepts. The input's channels are neighbours."""
    out, x, kernel, epilogue = problem.out, problem.x, problem.kernel, problem.epilogue
    method, (images, down, across) = _method(problem), _counts(problem)
    columns, _, _, channels = map(int, problem.weight.shape)
    count, products, words = images * down * across, method.side**2, channels // kernel.kr
    tile, line = problem.tile(count), 4 * words
    work = Work(1, count, 1, products * words, columns, products * line, 0, _TRANSFORM_CYCLES)
    cut, nr = best_cut(work, tile, plan.workers), tile.columns
    with plan.scope():
        with packing(plan, problem):
            u = plan.scratch((columns, products, channels), kernel.right).named(problem.weight.name)
            plan.launch(
                _transform_filter, columns, products * channels / 2, u=u, channels=channels,
                weight=dense(plan, problem.weight), matrix=method.taps,
            )  # fmt: skip
            panels, starts = packed_filter(plan, problem, u, products, nr)
        v_plane, m_plane = _plane(cut.lines * line), _plane(cut.lines * nr * 4)
        tiles = _Tiles(
            across=across, down=down, height=out.shape[1], width=out.shape[2], x_height=x.shape[1],
            x_width=x.shape[2], top=-problem.windows[0].pad, left=-problem.windows[1].pad,
            channels=channels, zero_point=problem.zero_point, nr=nr,
            outside=plan.constant(np.full(channels, int(problem.zero_point)), x.dtype),
            v=panel(plan, products, v_plane), v_plane=v_plane,
            m=panel(plan, products, m_plane), m_plane=m_plane,
        )  # fmt: skip
        whole, edge = microkernels(tile, columns, words, kernel, PLAIN, starts)
        zeros = plan.constant(np.zeros(nr), INT64)
        job = _Job(
            parts=ceil_div(columns, cut.span), block=cut.lines, count=count, span=cut.span,
            columns=columns, products=products, whole=whole, edge=edge, panels=panels,
            starts=starts, zeros=zeros,
            to_v=_transform_input(method=method, dtype=x.dtype, left=kernel.left),
            from_m=_transform_output(
                method=method, sums=kernel.sums, finish=epilogue.in_registers(out.dtype),
                repeated=are_repeated(epilogue),
            ),
        )  # fmt: skip
        rows = plan.constant(np.arange(cut.lines) * line, INT64)
        plan.launch(
            _winograd, ceil_div(count, cut.lines) * job.parts, cut.cycles * CYCLE_NANOSECONDS,
            tiles=tiles, job=job, offsets=Offsets(rows=rows, runs=zeros, run_count=1, words=words),
            operands=[*map(region_of, (x, *epilogue.sources)), region_of(out, is_written=True)],
            name=f"Winograd {name}", flops=2 * out.size * _TAPS**2 * channels,
        )  # fmt: skip
