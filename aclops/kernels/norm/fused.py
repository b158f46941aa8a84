"""Normalises set by set, so that memory is read once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from aclops.codegen.control import Var, loop, repeat_while, vectors, when
from aclops.codegen.pointer import Ptr, finish_streaming
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import routine
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import greater, lesser, mad, sqrt, where
from aclops.core.dtypes import FLOAT64, DType
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import View
from aclops.kernels.map import BYTE_COST, STREAM_BYTES
from aclops.kernels.norm.passes import sum_gradients
from aclops.kernels.norm.problem import Backward, Forward, Problem
from aclops.kernels.spans import Sums, add_span, integers, pointers

# Fewer sets than this cannot keep the threads busy, which matters if they are large.
_MANY_SETS, _SMALL_SET = 16, 1 << 15
_SHORTEST_RUN, _STREAM_RUN_BYTES = 12, 2048
_SET_COST, _RUN_COST = 8, 2


def _steps(view: View) -> tuple[int, int] | None:
    """The strides of sets and of runs, if those describe the view."""
    outer, groups, runs, length = view.shape
    shape = outer * groups, runs, length
    if not view.can_reshape(shape):
        return None
    between, within, step = (
        s * (n > 1) for n, s in zip(shape, view.reshape(shape).strides, strict=True)
    )
    return (between, within) if step == 1 or length == 1 else None


def suits(job: Problem) -> bool:
    layouts = {_steps(view) for view in job.tensors if view}
    return (
        job.input.size > 0
        and len(layouts) == 1
        and None not in layouts
        and (job.sets >= _MANY_SETS or job.count <= _SMALL_SET)
        and (job.by_element or job.input.shape[3] >= _SHORTEST_RUN)
    )


class _Sets:
    """The geometry, as a routine sees it."""

    def __init__(self, sizes: Value, dtype: DType, by_element: bool) -> None:
        self.total, self.block, self._runs, self.length, *rest = integers(sizes, 9)
        self._stride, self._run_stride, self._groups, self._parameters, self._ahead = rest
        self._by_element, self.lanes = by_element, lanes_of(dtype)
        self.share = 1 / (self._runs * self.length).to(dtype)

    @staticmethod
    def sizes(job: Problem, block: int = 1) -> list[int]:
        steps, (_, groups, runs, length) = _steps(job.input), job.input.shape
        assert steps
        return [job.sets, block, runs, length, *steps, groups, job.weight.shape[2], steps[0]]

    def runs(self, number: Value) -> Iterator[tuple[Value, Any, Any]]:
        """For each run of a set: its first element, its parameter, and its number among all."""
        if self._by_element:
            yield number * self._stride, 0, number
            return
        first = number % self._groups * self._parameters
        for run in loop(0, self._runs):
            start = number * self._stride + run * self._run_stride
            yield start, first + lesser(run, self._parameters - 1), number * self._runs + run

    def stores(self, target: Ptr, *sources: Ptr) -> Iterator[tuple[Value, Value | None]]:
        """The vectors of a run, aligned for `target`. Meanwhile the next set is fetched."""
        head = (-target.address // target.dtype.size) & (self.lanes - 1)
        head = where(self.length >= 16 * self.lanes, head, 0)
        for i, mask in vectors(self.length, self.lanes, head):
            for source in sources:
                (source + (i + self._ahead)).prefetch(2)
            yield i, mask


def _moments(sets: _Sets, x: Ptr, number: Value, centred: bool) -> tuple[Value, Value, Value]:
    """A centre, the mean's distance from it, and the variance.

    The centre is 0 at first. Where that would cancel more than two bits of the variance, the set
    is summed again around its mean.
    """
    zero = constant(0, x.dtype)
    centre, shift, variance, rounds = Var(zero), Var(zero), Var(zero), Var(2)
    with repeat_while(lambda: rounds.value > 0):
        centre.value += shift.value
        sums = Sums(1 + centred, zero.dtype, sets.lanes)
        for start, _, _ in sets.runs(number):
            for piece in sums.pieces(sets.length):
                distance = piece.load(x + start)
                distance = distance - centre.value if centred else distance
                piece.add((distance, distance), distance)
        square, *mean = (total * sets.share for total in sums.results())
        shift.value = mean[0] if centred else zero
        variance.value = greater(0, square - shift.value * shift.value)
        is_sound = (square <= 4 * variance.value) & (square < math.inf)
        rounds.value = where(is_sound, 0, rounds.value - 1) if centred else 0
    return centre.value, shift.value, variance.value


@routine
def normalise_sets(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *,
    dtype: DType, by_element: bool, centred: bool, adds: bool, stream: bool,
    activation: Callable[[Value], Value] | None,
) -> None:  # fmt: skip
    wide, sets = dtype.compute, _Sets(sizes, dtype, by_element)
    eps, weight, bias, x, addend, summed, out, *statistics = pointers(
        addresses, FLOAT64, wide, wide, *[dtype] * 4, *[wide] * 3
    )
    lanes, epsilon, source = sets.lanes, eps[0].to(wide), summed if adds else x
    for number in loop(begin, end):
        for start, _, _ in sets.runs(number) if adds else ():
            for i, mask in sets.stores(summed + start):
                a, b = ((tensor + (start + i)).load(lanes, mask) for tensor in (x, addend))
                (summed + (start + i)).store(a + b, mask)
        centre, shift, variance = _moments(sets, source, number, centred)
        rstd = 1 / sqrt(variance + epsilon)
        for array, value in zip(statistics, (centre + shift, rstd, variance), strict=True):
            with when(array.address != 0):
                array[number] = value
        for start, k, _ in sets.runs(number):
            scale = rstd if by_element else rstd * weight[k]
            offset = -shift * scale if by_element else bias[k] - shift * scale
            for i, mask in sets.stores(out + start, x + start, *[addend + start] * adds):
                y = (source + (start + i)).load(lanes, mask)
                y = mad(y - centre, scale, offset) if centred else y * scale
                if by_element:
                    w = (weight + i).load(lanes, mask)
                    y = mad(y, w, (bias + i).load(lanes, mask)) if centred else y * w
                (out + (start + i)).store(activation(y) if activation else y, mask, stream=stream)
    if stream:
        finish_streaming()


@routine
def differentiate_sets(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *,
    dtype: DType, by_element: bool, centred: bool, collects: bool, stream: bool,
) -> None:  # fmt: skip
    """With `collects` it also stores partial gradients of the parameters.

    Those have a row for each block of sets if `by_element`, and else a value for each run.
    """
    wide, sets = dtype.compute, _Sets(sizes, dtype, by_element)
    weight, means, rstds, x, grad, out, *partial = pointers(
        addresses, *[wide] * 3, *[dtype] * 3, wide, wide
    )
    lanes, zero, partial = sets.lanes, constant(0, wide), partial[: collects * (1 + centred)]
    for block in loop(begin, end):
        rows = [p + block * ((sets.length + lanes - 1) & -lanes) for p in partial if by_element]
        for row in rows:
            for i in loop(0, sets.length, lanes):
                (row + i).store(zero.spread(lanes))
        for number in loop(block * sets.block, lesser((block + 1) * sets.block, sets.total)):
            mean, rstd = means[number] if centred else zero, rstds[number]
            totals = [Var(zero), Var(zero)]
            for start, k, run in sets.runs(number):
                sums = Sums(1 + centred, wide, lanes)
                for piece in sums.pieces(sets.length):
                    g = piece.load(grad + start)
                    g = g * piece.load(weight) if by_element else g
                    piece.add((g, piece.load(x + start) - mean), g)
                for n, part in enumerate(sums.results()):
                    part = part if n else part * rstd
                    totals[n].value += part if by_element else part * weight[k]
                    if collects and not by_element:
                        partial[n][run] = part
            slope, offset = (-total.value * sets.share for total in totals)
            for start, k, _ in sets.runs(number):
                scale = None if by_element else weight[k]
                for i, mask in sets.stores(out + start, x + start, grad + start):
                    value, g = ((tensor + (start + i)).load(lanes, mask) for tensor in (x, grad))
                    normal = (value - mean) * rstd
                    for row, term in zip(rows, (g * normal, g), strict=False):
                        (row + i).store((row + i).load(lanes, mask) + term, mask)
                    g *= (weight + i).load(lanes, mask) if scale is None else scale
                    result = mad(normal, slope, g + offset) * rstd
                    (out + (start + i)).store(result, mask, stream=stream)
    if stream:
        finish_streaming()


def _streams(job: Problem, out: View) -> bool:
    size = out.dtype.size
    is_large = out.size * size >= STREAM_BYTES and out.shape[3] * size >= _STREAM_RUN_BYTES
    return is_large and job.tensors.count(out) == 1


def _cost(job: Problem, work: float) -> float:
    """Nanoseconds for a set, given those for an element beyond its memory."""
    size = sum(view.dtype.size for view in job.tensors if view)
    return _SET_COST + _RUN_COST * job.input.shape[2] + job.count * (size * BYTE_COST + work)


def forward(plan: Plan, job: Forward) -> None:
    body = normalise_sets(
        dtype=job.input.dtype,
        by_element=job.by_element,
        centred=job.bias is not None,
        adds=job.addend is not None,
        stream=_streams(job, job.out),
        activation=job.activation,
    )
    add_span(
        plan, body, job.sets, _cost(job, 0.25 if job.activation else 0.05),
        [job.eps, job.weight, job.bias, job.input, job.addend],
        [job.summed, job.out, job.mean, job.rstd, job.variance], _Sets.sizes(job),
    )  # fmt: skip


def backward(plan: Plan, job: Backward) -> None:
    assert job.grad_input
    dtype, length = job.input.dtype, job.input.shape[3]
    collects, centred = bool(job.grad_weight or job.grad_bias), job.mean is not None
    # As many blocks as a block has sets: little to join, and no long chain of additions.
    block = math.isqrt(job.sets) if job.by_element and collects else 1
    blocks = ceil_div(job.sets, block)
    shape, width = (*job.input.shape[:3], 1), 1
    if job.by_element:
        shape, width = (1, blocks, 1, round_up(length, lanes_of(dtype))), length
    partial = [
        plan.scratch(shape, dtype.compute).narrow(3, 0, width) if is_used else None
        for is_used in (collects, collects and centred)
    ]
    body = differentiate_sets(
        dtype=dtype,
        by_element=job.by_element,
        centred=centred,
        collects=collects,
        stream=_streams(job, job.grad_input),
    )
    add_span(
        plan, body, blocks, block * _cost(job, 0.08),
        [job.weight, job.mean, job.rstd, job.input, job.grad], [job.grad_input, *partial],
        _Sets.sizes(job, block),
    )  # fmt: skip
    sum_gradients(plan, job, [view for view in partial if view])
