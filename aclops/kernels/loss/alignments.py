"""The recursions of connectionist temporal classification, with a vector across the states.

A target of L labels has 2L + 1 states: its labels, with a blank before, between and after them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.control import Var, either, loop, vectors, when
from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.pointer import Ptr, at, gather
from aclops.codegen.system import report
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import Routine, routine
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import greater, iota, lesser, maximum, where
from aclops.core.dtypes import INT64, DType
from aclops.core.plan import Plan, round_up
from aclops.core.view import View
from aclops.kernels.spans import add_span, integers, pointers

_NEVER = -math.inf
# A row of states has this many impossible ones on each side, so that it needs no edge cases.
_EDGE = 16


class Sequences(NamedTuple):
    """The views are contiguous."""

    log_probs: View  # (frames, samples, classes), in a compute type
    targets: View  # int64
    table: View  # for each sample: its frames, its labels, and where in `targets` they start
    blank: int
    width: int  # the most states


def _log_sum(a: Value, b: Value, c: Value) -> Value:
    low, high = lesser(a, b), maximum(a, b)
    top = maximum(high, c)
    base = where(top == _NEVER, 0, top)
    return top + log(1 + exp(low - base) + exp(lesser(high, c) - base))


def _fill(row: Ptr, count: Value, value: float) -> None:
    lanes = lanes_of(row.dtype)
    for i, mask in vectors(count, lanes):
        (row + i).store(constant(value, row.dtype, lanes), mask)


class _Sample:
    """One sequence and its worker's scratch, as a routine sees them."""

    def __init__(self, tensors: Sequence[Ptr], sizes: Value, number: Value, fault: Value) -> None:
        self._log_probs, targets, table, self.labels, rows = tensors
        self.steps, self._samples, self.classes, blank, self.width, pitch = integers(sizes, 6)
        self.frames, length, start = (table[3 * number + k] for k in range(3))
        self._number, self.states, self.lanes = number, 2 * length + 1, lanes_of(rows.dtype)
        # `skips` is 0 where a state may follow the one two before it.
        self.skips, self.spare, *self._rows = (rows + (k * pitch + _EDGE) for k in range(4))
        _fill(rows, 4 * pitch, _NEVER)
        for state in loop(0, pitch):
            self.labels[state] = blank
        for k in loop(0, length):
            label = targets[start + k]
            is_class = (label >= 0) & (label < self.classes)
            with when(~is_class, rare=True):
                report(at(fault, INT64), label, self.classes)
            self.labels[2 * k + 1] = where(is_class, label, blank)
            with when(label != targets[start + greater(k - 1, 0)]):
                self.skips[2 * k + 1] = 0

    def frame(self, tensor: Ptr, step: Value) -> Ptr:
        start: Value = (step * self._samples + self._number) * self.classes
        return tensor + start

    def row(self, step: Value | int) -> Ptr:
        """Two rows take turns."""
        first, second = (row.address for row in self._rows)
        return at(first + (step & 1) * (second - first), self.skips.dtype)

    def emissions(self, step: Value) -> Iterator[tuple[Value, Value, Value]]:
        """For each vector of states: its position, its mask, and its labels' log-probabilities."""
        dtype, frame = self._log_probs.dtype, self.frame(self._log_probs, step)
        for i in loop(0, self.states, self.lanes):
            mask = iota(self.lanes) + i < self.states
            places = (self.labels + i).load(self.lanes) * dtype.size + frame.address
            yield i, mask, where(mask, gather(places, dtype), _NEVER)

    def arrivals(self, row: Ptr, i: Value, way: int) -> Value:
        """The log of the sum over the states that lead here, or with `way` 1 those that follow."""
        stay, move, jump = ((row + (i + way * k)).load(self.lanes) for k in range(3))
        return _log_sum(stay, move, jump + (self.skips + (i + 1 + way)).load(self.lanes))


@routine
def align_forward(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *, dtype: DType
) -> None:
    *tensors, losses, lattice = pointers(addresses, dtype, *[INT64] * 3, *[dtype] * 3)
    for number in loop(begin, end):
        sample = _Sample(tensors, sizes, number, fault)
        alpha, is_kept = lattice + number * sample.steps * sample.width, lattice.address != 0
        with when(is_kept):
            _fill(alpha, sample.steps * sample.width, _NEVER)
        sample.row(0)[0] = 0
        for step in loop(0, sample.frames):
            for i, mask, emitted in sample.emissions(step):
                value = sample.arrivals(sample.row(step), i, -1) + emitted
                (sample.row(step + 1) + i).store(value)
                with when(is_kept):
                    (alpha + (step * sample.width + i)).store(value, mask)
        last = sample.row(sample.frames) + sample.states
        losses[number] = -_log_sum(last[-1], last[-2], constant(_NEVER, dtype))


@routine
def align_backward(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *, dtype: DType
) -> None:
    grads, losses, lattice, *tensors, out = pointers(
        addresses, *[dtype] * 4, *[INT64] * 3, dtype, dtype
    )
    zero_infinity, lanes = integers(sizes, 7)[6], lanes_of(dtype)
    for number in loop(begin, end):
        sample, loss = _Sample(tensors, sizes, number, fault), losses[number]
        frames = where((loss == math.inf) & (zero_infinity != 0), 0, sample.frames)
        grad = grads[number] + (loss - loss)  # an infinite loss has no gradient: NaN
        sample.row(0)[sample.states - 1] = 0
        for turn in loop(0, sample.steps):
            step = sample.steps - 1 - turn
            source, target = sample.frame(tensors[0], step), sample.frame(out, step)
            for is_used in either(step < frames):
                if not is_used:
                    _fill(target, sample.classes, 0)
                    continue
                alpha, done = (
                    lattice + (number * sample.steps + step) * sample.width,
                    frames - 1 - step,
                )
                for i, mask, emitted in sample.emissions(step):
                    beta = sample.arrivals(sample.row(done), i, 1)
                    (sample.row(done + 1) + i).store(beta + emitted)
                    (sample.spare + i).store(
                        exp((alpha + i).load(lanes, mask) + beta + loss) * grad
                    )
                for i, part in vectors(sample.classes, lanes):
                    (target + i).store(exp((source + i).load(lanes, part)) * grad, part)
                blanks = Var(sample.spare[0])
                for state in loop(1, sample.states, 2):
                    target[sample.labels[state]] -= sample.spare[state]
                    blanks.value += sample.spare[state + 1]
                target[sample.labels[0]] -= blanks.value


def _step(
    plan: Plan, body: Routine, given: Sequences, reads: Sequence[View],
    writes: Sequence[View | None], *settings: int,
) -> None:  # fmt: skip
    (steps, samples, classes), pitch = (
        given.log_probs.shape,
        round_up(given.width + 3 * _EDGE, _EDGE),
    )
    labels = plan.scratch([pitch], INT64, per_worker=True)
    rows = plan.scratch([4, pitch], given.log_probs.dtype, per_worker=True)
    add_span(
        plan, body, samples, 50 + steps * (30 + 2 * given.width + 0.2 * classes * bool(reads)),
        [*reads, *given[:3]], [labels, rows, *writes],
        [steps, samples, classes, given.blank, given.width, pitch, *settings],
        fault="targets has the label {0}, but there are {1} classes",
    )  # fmt: skip


def forward(plan: Plan, given: Sequences, losses: View, log_alpha: View | None) -> None:
    _step(plan, align_forward(dtype=losses.dtype), given, [], [losses, log_alpha])


def backward(
    plan: Plan, given: Sequences, out: View, saved: Sequence[View], zero_infinity: bool
) -> None:
    """`saved` are the losses' gradients, the losses, and the forward variables."""
    _step(plan, align_backward(dtype=out.dtype), given, saved, [out], zero_infinity)
