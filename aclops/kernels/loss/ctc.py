"""The CTC forward-backward algorithm, a vector across the states: `ctc_loss`, `sparse_ctc_loss`.

A target of L labels has 2L + 1 states: its labels, with a blank before, between and after them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, DType, Fault, In, InAddress, Out, OutAddress, Plan, Ptr, Struct, Value, Var, View, at,
    constant, either, gather, greater, iota, lanes_of, lesser, loop, maximum, report, round_up,
    struct_at, traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp, exp_negative
from aclops.codegen.math.logarithm import log

_NEVER = -math.inf
# A row of states has this many impossible ones on each side, so that it needs no edge cases.
_EDGE = 16


class Sequences(NamedTuple):
    """The views are contiguous."""

    log_probs: View  # (frames, samples, classes), in a compute type
    targets: View  # int64
    table: View  # an `Extent` for each sample
    blank: int
    width: int  # the most states


class Extent(Struct):
    frames: Value
    labels: Value
    start: Value  # of the labels in `targets`


class _Batch(Struct):
    """`Sequences` and their sizes, with a worker's scratch."""

    log_probs: InAddress
    targets: InAddress
    table: InAddress
    blank: Value
    width: Value
    steps: Value
    samples: Value
    classes: Value
    labels: OutAddress  # of each state
    rows: OutAddress  # four of them
    pitch: Value


def _log_sum(a: Value, b: Value, c: Value) -> Value:
    low, high = lesser(a, b), maximum(a, b)
    top = maximum(high, c)
    base = where(top == _NEVER, 0, top)
    return top + log(1 + exp_negative(low - base) + exp_negative(lesser(high, c) - base))


def fill(row: Ptr, count: Value, value: float) -> None:
    lanes = lanes_of(row.dtype)
    for i, mask in vectors(count, lanes):
        (row + i).store(constant(value, row.dtype, lanes), mask)


class _Sample:
    """One sequence and its worker's scratch, as a kernel sees them.

    Unless it `merges` repeats, a label takes exactly one frame, and needs no blank after it.
    """

    def __init__(
        self, batch: _Batch, dtype: DType, number: Value, fault: Fault, merges: bool = True
    ) -> None:
        self._merges, self._log_probs = merges, at(batch.log_probs, dtype)
        self.steps, self._samples, self.classes = batch.steps, batch.samples, batch.classes
        self.labels, rows, pitch = at(batch.labels, INT64), at(batch.rows, dtype), batch.pitch
        extent, blank = struct_at(batch.table, Extent)[number], batch.blank
        self.frames, length = extent.frames, extent.labels
        targets = at(batch.targets, INT64) + extent.start
        self._number, self.states, self.lanes = number, 2 * length + 1, lanes_of(rows.dtype)
        # `skips` is 0 where a state may follow the one two before it.
        self.skips, self.spare, *self._rows = (rows + (k * pitch + _EDGE) for k in range(4))
        fill(rows, 4 * pitch, _NEVER)
        for state in loop(0, pitch):
            self.labels[state] = blank
        for k in loop(0, length):
            label = targets[k]
            is_class = (label >= 0) & (label < self.classes)
            with when(~is_class, rare=True):
                report(fault, label, self.classes)
            self.labels[2 * k + 1] = where(is_class, label, blank)
            with when(label != targets[greater(k - 1, 0)] if merges else k > 0):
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

    def forward(self, alpha: Ptr | None, width: Value) -> Value:
        """The loss. `alpha` gets the forward variables in rows of `width`."""
        self.row(0)[0] = 0
        for step in loop(0, self.frames):
            for i, mask, emitted in self.emissions(step):
                value = self.arrivals(self.row(step), i, -1) + emitted
                (self.row(step + 1) + i).store(value)
                if alpha:
                    (alpha + (step * width + i)).store(value, mask)
        last = self.row(self.frames) + self.states
        return -_log_sum(last[-1], last[-2], constant(_NEVER, last.dtype))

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


@traced_kernel
def _ctc_forward(
    begin: Value, end: Value, batch: _Batch, losses: Out, lattice: Out | None, fault: Fault
) -> None:
    width, size = batch.width, batch.steps * batch.width
    for number in loop(begin, end):
        sample = _Sample(batch, losses.dtype, number, fault)
        if alpha := lattice and lattice + number * size:
            fill(alpha, size, _NEVER)
        losses[number] = sample.forward(alpha, width)


@traced_kernel
def _ctc_backward(
    begin: Value, end: Value, batch: _Batch, grads: In, losses: In, lattice: In,
    zero_infinity: Value, out: Out, fault: Fault,
) -> None:  # fmt: skip
    for number in loop(begin, end):
        sample, loss = _Sample(batch, out.dtype, number, fault), losses[number]
        frames = where((loss == math.inf) & (zero_infinity != 0), 0, sample.frames)
        grad = grads[number] + (loss - loss)  # an infinite loss has no gradient: NaN
        alpha = lattice + number * batch.steps * batch.width
        sample.backward(out, alpha, batch.width, frames, loss, grad)


@traced_kernel
def _ctc_forward_backward(
    begin: Value, end: Value, batch: _Batch, losses: Out, alpha: Out, out: Out, fault: Fault, *,
    merges: bool,
) -> None:  # fmt: skip
    for number in loop(begin, end):
        sample = _Sample(batch, out.dtype, number, fault, merges)
        losses[number] = loss = sample.forward(alpha, sample.states)
        for turn in range(2):
            fill(sample.row(turn), sample.states, _NEVER)
        frames = where(loss == math.inf, 0, sample.frames)
        sample.backward(out, alpha, sample.states, frames, loss, constant(1, out.dtype))


def _launch(plan: Plan, body: Any, given: Sequences, **fields: Any) -> None:
    steps, samples, classes = given.log_probs.shape
    pitch = round_up(given.width + 3 * _EDGE, _EDGE)
    batch = _Batch(
        **given._asdict(), steps=steps, samples=samples, classes=classes, pitch=pitch,
        labels=plan.scratch([pitch], INT64, per_worker=True),
        rows=plan.scratch([4, pitch], given.log_probs.dtype, per_worker=True),
    )  # fmt: skip
    cost = 50 + steps * (30 + 2 * given.width + 0.2 * classes * (body is _ctc_backward))
    fault = "targets has the label {0}, but there are {1} classes"
    plan.launch(body, samples, cost, batch=batch, fault=fault, **fields)


def forward(plan: Plan, given: Sequences, losses: View, log_alpha: View | None) -> None:
    _launch(plan, _ctc_forward, given, losses=losses, lattice=log_alpha)


def backward(
    plan: Plan, given: Sequences, out: View, saved: Sequence[View], zero_infinity: bool
) -> None:
    """`saved` are the losses' gradients, the losses, and the forward variables."""
    fields = dict(zip(("grads", "losses", "lattice"), saved, strict=True))
    _launch(plan, _ctc_backward, given, out=out, zero_infinity=zero_infinity, **fields)


def forward_backward(
    plan: Plan, given: Sequences, losses: View, out: View, *, merges: bool
) -> None:
    """The losses and their gradients, which are zero where no alignment exists."""
    alpha = plan.scratch([given.log_probs.shape[0], given.width], out.dtype, per_worker=True)
    _launch(plan, _ctc_forward_backward, given, losses=losses, alpha=alpha, out=out, merges=merges)
