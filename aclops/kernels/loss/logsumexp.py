"""The log-sum-exp of logits, for `cross_entropy` and the CTC and RNN-T losses."""

from __future__ import annotations

import math
from functools import partial

from aclops.codegen.dsl import (
    In, Out, Plan, Ptr, Value, Var, View, finish_streaming, fold, greater, lanes_of, loop,
    traced_kernel,
)  # fmt: skip
from aclops.codegen.math.coefficients import EXP
from aclops.codegen.math.exponential import reduced
from aclops.codegen.math.floats import power_of_two
from aclops.codegen.math.logarithm import log
from aclops.codegen.vector import polynomial
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.strips import Piece, Sums, store_run, streams
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import simple, total

# Shorter rows, and a few long ones, are left to the reduce engine. `_top` needs four vectors.
_SHORTEST, _FEW_ROWS, _LONG_ROW = 64, 8, 1 << 16


def _share(x: Value) -> Value:
    """e^x for x up to 0, as a term of a sum that is at least 1. So it need never underflow."""
    _, bits, r = reduced(greater(-80, x))
    return polynomial(r, (1.0, 1.0, *EXP[x.dtype])) * power_of_two(bits)


def _top(row: Ptr, length: Value) -> Value:
    """The maximum. It may miss a NaN, which still spoils the row by way of the sum."""
    lanes = 4 * lanes_of(row.dtype)
    top = Var((row + (length - lanes)).load(lanes))
    for i in loop(0, length - lanes, lanes):
        top.value = greater((row + i).load(lanes), top.value)
    return fold(top.value, greater)


def _log_share(row: Ptr, top: Value, logarithm: Value, piece: Piece) -> Value:
    return piece.load(row) - top - logarithm


@traced_kernel
def partition_rows(
    begin: Value, end: Value, x: In, length: Value, stride: Value, tops: Out, logarithms: Out,
    out: Out | None, out_stride: Value, *, stream: bool,
) -> None:  # fmt: skip
    for number in loop(begin, end):
        row, target = x + number * stride, out and out + number * out_stride
        top, sums = _top(row, length), Sums(1, tops.dtype)
        for piece in sums.pieces(length):
            # This pass is all arithmetic, so it fetches for the other two.
            piece.prefetch(row + stride, *([target] if target and not stream else []), distance=0)
            sums.add(piece, _share(piece.load(row) - top))
        logarithm = log(sums.results()[0])
        tops[number], logarithms[number] = top, logarithm
        if target:
            store_run(target, length, partial(_log_share, row, top, logarithm), stream=stream)
    if stream:
        finish_streaming()


def _row_stride(view: View) -> int | None:
    matrix = math.prod(view.shape[:-1]), view.shape[-1]
    fits = view.strides[-1] == 1 and view.can_reshape(matrix)
    return view.reshape(matrix).strides[0] if fits else None


def log_partition(plan: Plan, x: View, log_softmax: View | None) -> list[View]:
    """For each line of the last axis: its maximum, and the log of the sum of `exp(x - maximum)`."""
    (*shape, length), wide = x.shape, x.dtype.compute
    rows, strides = math.prod(shape), [_row_stride(x), _row_stride(log_softmax or x)]
    by_rows = (
        None not in strides and length >= _SHORTEST and (rows >= _FEW_ROWS or length <= _LONG_ROW)
    )
    order = None if by_rows else x.order
    top, logarithm = found = [plan.scratch((*shape, 1), wide, order=order) for _ in range(2)]
    if by_rows:
        plan.launch(
            partition_rows, rows, 25 + 0.2 * length, x=x, length=length, stride=strides[0],
            tops=top, logarithms=logarithm, out=log_softmax, out_stride=strides[1],
            stream=log_softmax is not None and streams(log_softmax, length, [x]),
        )  # fmt: skip
        return found
    reduce_axes(plan, simple(wide, -math.inf, greater), [top], [x], [x.ndim - 1], name="maximum")
    reduce_axes(
        plan, total(wide), [logarithm], [x, top], [x.ndim - 1],
        terms=lambda x, top: _share(x - top), finish=log, work=15, name="partition",
    )  # fmt: skip
    if log_softmax:
        map_elements(
            plan, lambda x, top, rest: x - top - rest, [log_softmax], [x, *found],
            name="log_softmax",
        )  # fmt: skip
    return found
