"""Fused layer, RMS, group and batch norm: set by set, so that memory is read once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from aclops.codegen.dsl import (
    In, Out, OutAddress, Plan, Ptr, Table, Value, Var, at, ceil_div, constant, finish_streaming,
    greater, lanes_of, lesser, loop, muladd, round_up, sqrt, traced_kernel, when,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.core.sizes import apply
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.iter.strips import Piece, Sums, store_run, streams
from aclops.kernels.norm.passes import sum_gradients
from aclops.kernels.norm.problem import Backward, Forward, Problem
from aclops.kernels.norm.sets import ELEMENT, Sets, scope_of, sets_of

# Rough nanoseconds to start each.
_SET_COST, _RUN_COST = 20, 5


def _moments(sets: Sets, x: Ptr, number: Value, scope: str, centred: bool) -> tuple[Value, ...]:
    """A centre, the mean's distance from it, and the variance.

    The centre is 0 at first. Where that would cancel more than two bits of the variance, the set
    is summed again around its mean.
    """
    zero, share = constant(0, x.dtype), sets.share(x.dtype)

    def around(centre: Value | None) -> tuple[Value, Value]:
        sums = Sums(1 + centred, zero.dtype)
        for start in sets.runs(number, scope):
            for piece in sums.pieces(sets.length):
                piece.prefetch(x + start)
                distance = piece.load(x + start) - (0 if centre is None else centre)
                sums.add(piece, (distance, distance), distance)
        square, *mean = (total * share for total in sums.results())
        return (mean[0], greater(0, square - mean[0] * mean[0])) if centred else (zero, square)

    centre, shift, variance = map(Var, (zero, *around(None)))
    if centred:
        is_sound = (shift.value * shift.value <= 3 * variance.value) & (variance.value < math.inf)
        with when(~is_sound):
            centre.value = shift.value
            shift.value, variance.value = around(centre.value)
    return centre.value, shift.value, variance.value


@traced_kernel
def norm_forward(
    begin: Value, end: Value, sets: Sets, eps: In, weight: In, bias: In | None, x: In,
    addend: In | None, summed: Out | None, out: Out, statistics: Table[OutAddress], *,
    scope: str, stream: bool, activation: Callable[[Value], Value] | None,
) -> None:  # fmt: skip
    """The statistics are the mean, the inverse deviation and the variance. Each may be absent."""
    sets, epsilon, source = loaded(sets), eps[0].to(weight.dtype), summed or x
    arrays = [at(statistics[k], weight.dtype) for k in range(3)]

    def add(other: Ptr, start: Value, piece: Piece) -> Value:
        return piece.load(x + start) + piece.load(other + start)

    def output(start: Value, centre: Value, scale: Value, offset: Value, piece: Piece) -> Value:
        y = piece.load(source + start)
        y = muladd(y - centre, scale, offset) if bias else y * scale
        if scope == ELEMENT:
            y = muladd(y, piece.load(weight), piece.load(bias)) if bias else y * piece.load(weight)
        return activation(y) if activation else y

    for number in loop(begin, end):
        if addend:
            for start in sets.runs(number, scope):
                store_run(source + start, sets.length, partial(add, addend, start))
        centre, shift, variance = _moments(sets, source, number, scope, bias is not None)
        rstd = 1 / sqrt(variance + epsilon)
        for array, value in zip(arrays, (centre + shift, rstd, variance), strict=True):
            with when(array.address != 0):
                array[number] = value
        for runs, k, _ in sets.segments(number, scope):
            scale = rstd if scope == ELEMENT else rstd * weight[k]
            offset = bias[k] - shift * scale if bias and scope != ELEMENT else -shift * scale
            for start in runs:
                compute = partial(output, start, centre, scale, offset)
                store_run(out + start, sets.length, compute, stream=stream)
    if stream:
        finish_streaming()


@traced_kernel
def norm_backward(
    begin: Value, end: Value, sets: Sets, block_sets: Value, weight: In, means: In | None,
    rstds: In, x: In, grad: In, out: Out, terms: Sequence[Out], *, scope: str, stream: bool,
) -> None:  # fmt: skip
    """It stores any `terms` of the parameters' gradients.

    Those are a row for each block of sets, or else a value for each segment of a set.
    """
    sets, wide = loaded(sets), weight.dtype
    lanes, zero = lanes_of(wide), constant(0, wide)

    def output(start: Value, w: Value, line: Sequence[Value], piece: Piece) -> Value:
        (mean, rstd, slope, offset), g = line, piece.load(grad + start)
        g *= piece.load(weight) if scope == ELEMENT else w
        return muladd(piece.load(x + start) - mean, slope, g + offset) * rstd

    for block in loop(begin, end):
        pitch = (sets.length + lanes - 1) & -lanes
        rows = [array + block * pitch for array in terms if scope == ELEMENT]
        for row in rows:
            for i in loop(0, pitch, lanes):
                (row + i).store(zero.spread(lanes))
        for number in loop(block * block_sets, lesser((block + 1) * block_sets, sets.total)):
            mean, rstd = means[number] if means else zero, rstds[number]
            totals = [Var(zero), Var(zero)]
            for runs, k, segment in sets.segments(number, scope):
                sums = Sums(2 if means else 1, wide)
                for start in runs:
                    for piece in sums.pieces(sets.length):
                        g, distance = piece.load(grad + start), piece.load(x + start) - mean
                        piece.prefetch(x + start, grad + start)
                        changes = partial(muladd, g, distance * rstd), partial(Value.__add__, g)
                        for row, change in zip(rows, changes, strict=False):
                            piece.update(row, change)
                        g = g * piece.load(weight) if scope == ELEMENT else g
                        sums.add(piece, (g, distance), g)
                for n, found in enumerate(sums.results()):
                    found = found if n else found * rstd
                    totals[n].value += found if scope == ELEMENT else found * weight[k]
                    if terms and scope != ELEMENT:
                        terms[n][segment] = found
            slope, offset = (-total.value * sets.share(x.dtype) for total in totals)
            for runs, k, _ in sets.segments(number, scope):
                line = mean, rstd, slope * rstd, offset
                w = zero if scope == ELEMENT else weight[k]
                for start in runs:
                    compute = partial(output, start, w, line)
                    store_run(out + start, sets.length, compute, stream=stream)
    if stream:
        finish_streaming()


def _streams(norm: Problem) -> bool:
    """The main output is the last of the tensors."""
    *others, out = filter(None, norm.tensors)
    return streams(out, out.shape[3], others)


def _cost(norm: Problem, work: float) -> float:
    """Nanoseconds for a set, given those for an element beyond its memory."""
    size = sum(view.dtype.size for view in norm.tensors if view)
    return _SET_COST + _RUN_COST * norm.input.shape[2] + norm.count * (size * BYTE_COST + work)


def forward(plan: Plan, norm: Forward) -> None:
    plan.launch(
        norm_forward, norm.sets, _cost(norm, 0.25 if norm.activation else 0.05), sets=sets_of(norm),
        eps=norm.eps, weight=norm.weight, bias=norm.bias, x=norm.input, addend=norm.addend,
        summed=norm.summed, out=norm.out, statistics=[norm.mean, norm.rstd, norm.variance],
        scope=scope_of(norm), stream=_streams(norm), activation=norm.activation,
    )  # fmt: skip


def backward(plan: Plan, norm: Backward) -> None:
    dtype, length = norm.input.dtype, norm.input.shape[3]
    collects, centred = bool(norm.grad_weight or norm.grad_bias), norm.mean is not None
    # As many blocks as a block has sets: little to join, and no long chain of additions.
    block = apply(math.isqrt, norm.sets) if norm.by_element and collects else 1
    blocks = ceil_div(norm.sets, block)
    shape, width = (*norm.input.shape[:2], norm.weight.shape[2], 1), 1
    if norm.by_element:
        shape, width = (1, blocks, 1, round_up(length, lanes_of(dtype))), length
    count = collects * (1 + centred)
    terms = [plan.scratch(shape, dtype.compute).narrow(3, 0, width) for _ in range(count)]
    plan.launch(
        norm_backward, blocks, block * _cost(norm, 0.08), sets=sets_of(norm), block_sets=block,
        weight=norm.weight, means=norm.mean, rstds=norm.rstd, x=norm.input, grad=norm.grad,
        out=norm.grad_input, terms=terms, scope=scope_of(norm), stream=_streams(norm),
    )  # fmt: skip
    sum_gradients(plan, norm, terms)
