"""The recursions of connectionist temporal classification, with a vector across the states.

A target of L labels has 2L + 1 states: its labels, with a blank before, between and after them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, DType, Plan, Ptr, Routine, Value, Var, View, at, constant, either, gather, greater, iota,
    lanes_of, lesser, loop, maximum, report, round_up, routine, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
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


def fill(row: Ptr, count: Value, value: float) -> None:
    lanes = lanes_of(row.dtype)
    for i, mask in vectors(count, lanes):
        (row + i).store(constant(value, row.dtype, lanes), mask)


class _Sample:
    """One sequence and its worker's scratch, as a routine sees them.

    Unless it `merges` repeats, a label takes exactly one frame, and needs no blank after it.
    """

    def __init__(
        self, tensors: Sequence[Ptr], sizes: Value, number: Value, fault: Value, merges: bool = True
    ) -> None:
        self._merges = merges
        self._log_probs, targets, table, self.labels, rows = tensors
        self.steps, self._samples, self.classes, blank, self.width, pitch = integers(sizes, 6)
        self.frames, length, start = (table[3 * number + k] for k in range(3))
        self._number, self.states, self.lanes = number, 2 * length + 1, lanes_of(rows.dtype)
        # `skips` is 0 where a state may follow the one two before it.
        self.skips, self.spare, *self._rows = (rows + (k * pitch + _EDGE) for k in range(4))
        fill(rows, 4 * pitch, _NEVER)
        for state in loop(0, pitch):
            self.labels[state] = blank
        for k in loop(0, length):
            label = targets[start + k]
            is_class = (label >= 0) & (label < self.classes)
            with when(~is_class, rare=True):
                report(at(fault, INT64), label, self.classes)
            self.labels[2 * k + 1] = where(is_class, label, blank)
            with when(label != targets[start + greater(k - 1, 0)] if merges else k > 0):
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
        stay = stay if self._merges else where(iota(self.lanes) & 1 == 0, stay, _NEVER)
        return _log_sum(stay, move, jump + (self.skips + (i + 1 + way)).load(self.lanes))

    def forward(self, alpha: Ptr, width: Value) -> Value:
        """The loss. Unless `alpha` is null, it gets the forward variables in rows of `width`."""
        self.row(0)[0] = 0
        for step in loop(0, self.frames):
            for i, mask, emitted in self.emissions(step):
                value = self.arrivals(self.row(step), i, -1) + emitted
                (self.row(step + 1) + i).store(value)
                with when(alpha.address != 0):
                    (alpha + (step * width + i)).store(value, mask)
        last = self.row(self.frames) + self.states
        return -_log_sum(last[-1], last[-2], constant(_NEVER, alpha.dtype))

    def backward(
        self, out: Ptr, lattice: Ptr, width: Value, frames: Value, loss: Value, grad: Value
    ) -> None:
        """Stores the gradient, which is zero after `frames`. Both rows start out impossible."""
        self.row(0)[self.states - 1] = 0
        for turn in loop(0, self.steps):
            step = self.steps - 1 - turn
            source, target = self.frame(self._log_probs, step), self.frame(out, step)
            for is_used in either(step < frames):
                if not is_used:
                    fill(target, self.classes, 0)
                    continue
                alpha, done = lattice + step * width, frames - 1 - step
                for i, mask, emitted in self.emissions(step):
                    beta = self.arrivals(self.row(done), i, 1)
                    (self.row(done + 1) + i).store(beta + emitted)
                    share = exp((alpha + i).load(self.lanes, mask) + beta + loss)
                    (self.spare + i).store(share * grad)
                for i, part in vectors(self.classes, self.lanes):
                    (target + i).store(exp((source + i).load(self.lanes, part)) * grad, part)
                blanks = Var(self.spare[0])
                for state in loop(1, self.states, 2):
                    target[self.labels[state]] -= self.spare[state]
                    blanks.value += self.spare[state + 1]
                target[self.labels[0]] -= blanks.value


@routine
def align_forward(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *, dtype: DType
) -> None:
    *tensors, losses, lattice = pointers(addresses, dtype, *[INT64] * 3, *[dtype] * 3)
    for number in loop(begin, end):
        sample, is_kept = _Sample(tensors, sizes, number, fault), lattice.address != 0
        alpha = lattice + where(is_kept, number * sample.steps * sample.width, 0)
        with when(is_kept):
            fill(alpha, sample.steps * sample.width, _NEVER)
        losses[number] = sample.forward(alpha, sample.width)


@routine
def align_backward(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *, dtype: DType
) -> None:
    grads, losses, lattice, *tensors, out = pointers(
        addresses, *[dtype] * 4, *[INT64] * 3, dtype, dtype
    )
    zero_infinity = integers(sizes, 7)[6]
    for number in loop(begin, end):
        sample, loss = _Sample(tensors, sizes, number, fault), losses[number]
        frames = where((loss == math.inf) & (zero_infinity != 0), 0, sample.frames)
        grad = grads[number] + (loss - loss)  # an infinite loss has no gradient: NaN
        alpha = lattice + number * sample.steps * sample.width
        sample.backward(out, alpha, sample.width, frames, loss, grad)


@routine
def align_both_ways(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *,
    dtype: DType, merges: bool,
) -> None:  # fmt: skip
    *tensors, losses, alpha, out = pointers(addresses, dtype, *[INT64] * 3, *[dtype] * 4)
    for number in loop(begin, end):
        sample = _Sample(tensors, sizes, number, fault, merges)
        losses[number] = loss = sample.forward(alpha, sample.states)
        for turn in range(2):
            fill(sample.row(turn), sample.states, _NEVER)
        frames = where(loss == math.inf, 0, sample.frames)
        sample.backward(out, alpha, sample.states, frames, loss, constant(1, dtype))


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


def both_ways(plan: Plan, given: Sequences, losses: View, out: View, *, merges: bool) -> None:
    """The losses and their gradients, which are zero where no alignment exists."""
    alpha = plan.scratch([given.log_probs.shape[0], given.width], out.dtype, per_worker=True)
    _step(plan, align_both_ways(dtype=out.dtype, merges=merges), given, [], [losses, alpha, out])
