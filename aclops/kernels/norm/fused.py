"""Normalises set by set, so that memory is read once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from aclops.codegen.dsl import (
    FLOAT64, DType, Plan, Ptr, Value, Var, ceil_div, constant, finish_streaming, greater, lanes_of,
    lesser, loop, muladd, round_up, routine, sqrt, when,
)  # fmt: skip
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.iter.strips import Piece, Sums, store_run, streams
from aclops.kernels.norm.passes import sum_gradients
from aclops.kernels.norm.problem import Backward, Forward, Problem
from aclops.kernels.norm.sets import ELEMENT, Sets, scope_of
from aclops.kernels.spans import add_span, pointers

# Rough nanoseconds to start each.
_SET_COST, _RUN_COST = 20, 5


def _moments(sets: Sets, x: Ptr, number: Value, centred: bool) -> tuple[Value, Value, Value]:
    """A centre, the mean's distance from it, and the variance.

    The centre is 0 at first. Where that would cancel more than two bits of the variance, the set
    is summed again around its mean.
    """
    zero = constant(0, x.dtype)

    def around(centre: Value | None) -> tuple[Value, Value]:
        sums = Sums(1 + centred, zero.dtype)
        for start in sets.runs(number):
            for piece in sums.pieces(sets.length):
                piece.prefetch(x + start)
                distance = piece.load(x + start) - (0 if centre is None else centre)
                sums.add(piece, (distance, distance), distance)
        square, *mean = (total * sets.share for total in sums.results())
        return (mean[0], greater(0, square - mean[0] * mean[0])) if centred else (zero, square)

    centre, shift, variance = map(Var, (zero, *around(None)))
    if centred:
        is_sound = (shift.value * shift.value <= 3 * variance.value) & (variance.value < math.inf)
        with when(~is_sound):
            centre.value = shift.value
            shift.value, variance.value = around(centre.value)
    return centre.value, shift.value, variance.value


@routine
def normalise_sets(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *,
    dtype: DType, scope: str, centred: bool, adds: bool, stream: bool,
    activation: Callable[[Value], Value] | None,
) -> None:  # fmt: skip
    wide, sets = dtype.compute, Sets(sizes, dtype, scope)
    eps, weight, bias, x, addend, summed, out, *statistics = pointers(
        addresses, FLOAT64, wide, wide, *[dtype] * 4, *[wide] * 3
    )
    epsilon, source = eps[0].to(wide), summed if adds else x

    def add(start: Value, piece: Piece) -> Value:
        return piece.load(x + start) + piece.load(addend + start)

    def output(start: Value, centre: Value, scale: Value, offset: Value, piece: Piece) -> Value:
        y = piece.load(source + start)
        y = muladd(y - centre, scale, offset) if centred else y * scale
        if scope == ELEMENT:
            y = (
                muladd(y, piece.load(weight), piece.load(bias))
                if centred
                else y * piece.load(weight)
            )
        return activation(y) if activation else y

    for number in loop(begin, end):
        for start in sets.runs(number) if adds else ():
            store_run(summed + start, sets.length, partial(add, start))
        centre, shift, variance = _moments(sets, source, number, centred)
        rstd = 1 / sqrt(variance + epsilon)
        for array, value in zip(statistics, (centre + shift, rstd, variance), strict=True):
            with when(array.address != 0):
                array[number] = value
        for runs, k, _ in sets.parts(number):
            scale = rstd if scope == ELEMENT else rstd * weight[k]
            offset = -shift * scale if scope == ELEMENT else bias[k] - shift * scale
            for start in runs:
                compute = partial(output, start, centre, scale, offset)
                store_run(out + start, sets.length, compute, stream=stream)
    if stream:
        finish_streaming()


@routine
def differentiate_sets(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *,
    dtype: DType, scope: str, centred: bool, collects: bool, stream: bool,
) -> None:  # fmt: skip
    """With `collects` it also stores terms of the parameters' gradients.

    Those are a row for each block of sets, or else a value for each part of a set.
    """
    wide, sets = dtype.compute, Sets(sizes, dtype, scope)
    weight, means, rstds, x, grad, out, *terms = pointers(
        addresses, *[wide] * 3, *[dtype] * 3, wide, wide
    )
    lanes, zero, terms = lanes_of(wide), constant(0, wide), terms[: collects * (1 + centred)]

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
        for number in loop(block * sets.block, lesser((block + 1) * sets.block, sets.total)):
            mean, rstd = means[number] if centred else zero, rstds[number]
            totals = [Var(zero), Var(zero)]
            for runs, k, part in sets.parts(number):
                sums = Sums(1 + centred, wide)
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
                    if collects and scope != ELEMENT:
                        terms[n][part] = found
            slope, offset = (-total.value * sets.share for total in totals)
            for runs, k, _ in sets.parts(number):
                line = mean, rstd, slope * rstd, offset
                w = zero if scope == ELEMENT else weight[k]
                for start in runs:
                    compute = partial(output, start, w, line)
                    store_run(out + start, sets.length, compute, stream=stream)
    if stream:
        finish_streaming()


def _streams(job: Problem) -> bool:
    """The main output is the last of the tensors."""
    *others, out = filter(None, job.tensors)
    return streams(out, out.shape[3], others)


def _cost(job: Problem, work: float) -> float:
    """Nanoseconds for a set, given those for an element beyond its memory."""
    size = sum(view.dtype.size for view in job.tensors if view)
    return _SET_COST + _RUN_COST * job.input.shape[2] + job.count * (size * BYTE_COST + work)


def forward(plan: Plan, job: Forward) -> None:
    body = normalise_sets(
        dtype=job.input.dtype,
        scope=scope_of(job),
        centred=job.bias is not None,
        adds=job.addend is not None,
        stream=_streams(job),
        activation=job.activation,
    )
    add_span(
        plan, body, job.sets, _cost(job, 0.25 if job.activation else 0.05),
        [job.eps, job.weight, job.bias, job.input, job.addend],
        [job.summed, job.out, job.mean, job.rstd, job.variance], Sets.sizes(job),
    )  # fmt: skip


def backward(plan: Plan, job: Backward) -> None:
    assert job.grad_input
    dtype, length = job.input.dtype, job.input.shape[3]
    collects, centred = bool(job.grad_weight or job.grad_bias), job.mean is not None
    # As many blocks as a block has sets: little to join, and no long chain of additions.
    block = math.isqrt(job.sets) if job.by_element and collects else 1
    blocks = ceil_div(job.sets, block)
    shape, width = (*job.input.shape[:2], job.weight.shape[2], 1), 1
    if job.by_element:
        shape, width = (1, blocks, 1, round_up(length, lanes_of(dtype))), length
    terms = [
        plan.scratch(shape, dtype.compute).narrow(3, 0, width) if is_used else None
        for is_used in (collects, collects and centred)
    ]
    body = differentiate_sets(
        dtype=dtype,
        scope=scope_of(job),
        centred=centred,
        collects=collects,
        stream=_streams(job),
    )
    add_span(
        plan, body, blocks, block * _cost(job, 0.08),
        [job.weight, job.mean, job.rstd, job.input, job.grad], [job.grad_input, *terms],
        Sets.sizes(job, block),
    )  # fmt: skip
    sum_gradients(plan, job, [view for view in terms if view])
