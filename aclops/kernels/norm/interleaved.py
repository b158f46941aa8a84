"""Group and batch norm's two long passes over channels-last tensors, a row for each place.

Each takes tensors in the engine's four axes, and *vectors*: contiguous values in the compute type,
all with one for each set or all with one for each run. The general engines do the same work, but
without fetching ahead they wait for memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from aclops.codegen.dsl import (
    In, Out, Plan, Ptr, Value, View, ceil_div, constant, finish_streaming, index, lanes_of, lesser,
    loop, round_up, traced_kernel,
)  # fmt: skip
from aclops.core.sizes import apply
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.iter.strips import Piece, pieces, store_run, streams

# The rows that are summed in registers, and the fewest in a block.
_TOGETHER, _BLOCK = 4, 64
_FEWEST_ROWS, _FEWEST_COLUMNS = 16, 32

Pair = Callable[..., tuple[Value, Value]]


def _matrices(tensors: Sequence[View], vector: View) -> list[View]:
    """The tensors as (outer, rows, columns). None are given unless all are contiguous so."""
    outer, groups, runs, length = tensors[0].shape
    is_shared = vector.shape[2] == 1
    moved = [view.permute((0, 2, 3, 1) if is_shared else (0, 3, 1, 2)) for view in tensors]
    shape = (outer, runs * length, groups) if is_shared else (outer, length, groups * runs)
    return [view.reshape(shape) for view in moved] if all(v.is_contiguous for v in moved) else []


def suits(tensors: Sequence[View], vector: View) -> bool:
    shapes = [view.shape for view in _matrices(tensors, vector)]
    return bool(shapes) and shapes[0][1] >= _FEWEST_ROWS and shapes[0][2] >= _FEWEST_COLUMNS


@traced_kernel
def sum_columns(
    begin: Value, end: Value, tensors: Sequence[In], vector: In, sums: Sequence[Out],
    blocks: Value, block: Value, rows: Value, columns: Value, pitch: Value, *, terms: Pair,
) -> None:  # fmt: skip
    wide, lanes = vector.dtype, lanes_of(vector.dtype)
    for item in loop(begin, end):
        outer, first = item // blocks, item % blocks * block
        totals = [array + item * pitch for array in sums]
        for total in totals:
            for i in loop(0, pitch, lanes):
                (total + i).store(constant(0, wide, lanes))
        last = lesser(first + block, rows)
        whole = first + ((last - first) & -_TOGETHER)
        for start, stop, height in (first, whole, _TOGETHER), (whole, last, 1):
            for row in loop(start, stop, height):
                runs = [tensor + (outer * rows + row) * columns for tensor in tensors]
                for piece in pieces(index(0), columns, lanes):
                    # The next rows, in the order of memory.
                    ahead = Piece(height * (columns + piece.position), height * lanes)
                    ahead.prefetch(*runs, distance=0)
                    fixed = piece.load(vector + outer * columns)
                    found = [
                        terms(*(piece.load(run + k * columns) for run in runs), fixed)
                        for k in range(height)
                    ]
                    for total, (head, *rest) in zip(totals, zip(*found, strict=True), strict=True):
                        piece.update(total, partial(Value.__add__, sum(rest, head)))


def partial_sums(plan: Plan, terms: Pair, tensors: Sequence[View], vector: View) -> list[View]:
    """Both terms' sums over blocks of rows, shaped like `vector` with the blocks on axis 3."""
    matrices, dtype = _matrices(tensors, vector), tensors[0].dtype
    outer, rows, columns = matrices[0].shape
    block = max(_BLOCK, round_up(2 * apply(math.isqrt, rows), _TOGETHER))
    blocks, pitch = ceil_div(rows, block), round_up(columns, 16)
    sums = [plan.scratch((outer, blocks, pitch), dtype.compute) for _ in range(2)]
    plan.launch(
        sum_columns, outer * blocks,
        min(block, rows) * columns * (0.02 + len(tensors) * dtype.size * BYTE_COST),
        tensors=matrices, vector=vector, sums=sums, blocks=blocks, block=block, rows=rows,
        columns=columns, pitch=pitch, terms=terms,
    )  # fmt: skip
    return [view.split(2, *vector.shape[1:3]).permute((0, 2, 3, 1)) for view in sums]


@traced_kernel
def map_columns(
    begin: Value, end: Value, tensors: Sequence[In], vectors: Sequence[In], out: Out, rows: Value,
    columns: Value, *, expression: Callable[..., Value], stream: bool,
) -> None:  # fmt: skip
    def compute(runs: Sequence[Ptr], piece: Piece) -> Value:
        piece.prefetch(*runs[: len(tensors)])
        return expression(*map(piece.load, runs))

    for row in loop(begin, end):
        runs = [tensor + row * columns for tensor in tensors]
        runs += [vector + row // rows * columns for vector in vectors]
        store_run(out + row * columns, columns, partial(compute, runs), stream=stream)
    if stream:
        finish_streaming()


def store(
    plan: Plan, expression: Callable[..., Value], out: View, tensors: Sequence[View],
    vectors: Sequence[View], work: float,
) -> None:  # fmt: skip
    """Stores `expression(*tensors, *vectors)`, which has about `work` instructions."""
    target, *matrices = _matrices([out, *tensors], vectors[0])
    outer, rows, columns = target.shape
    cost = 2 + columns * (0.01 * work + (1 + len(tensors)) * out.dtype.size * BYTE_COST)
    plan.launch(
        map_columns, outer * rows, cost, tensors=matrices, vectors=vectors, out=target, rows=rows,
        columns=columns, expression=expression, stream=streams(out, columns, tensors),
    )  # fmt: skip
