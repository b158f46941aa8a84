"""A stack of recurrent layers in one direction or two: its checks and its steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from aclops.codegen.value import Value
from aclops.core.dtypes import DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import copy, dense_output
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.matmul import matmul, transposed
from aclops.kernels.rnn.recurrence import Recurrence, packed_starts, recurrences
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.rnn.cells import Values


@dataclass(frozen=True)
class Stack:
    """`cell` gives the new states and the intermediates, of which the first `kept` are results."""

    cell: Callable[..., tuple[Values, Values]]
    gates: int
    kept: int
    input: View
    states: Sequence[View]
    params: Sequence[View]
    batch_sizes: View | None
    has_biases: bool
    layers: int
    directions: int
    batch_first: bool

    def node(self) -> Node:
        """The results are the output, the last states, and a list for each intermediate."""
        self._check()
        state, dtype = self.states[0], self.input.dtype
        (count, _, units), steps = state.shape, self._by_time(self.input).shape[:-1]
        out = Result((*self.input.shape[:-1], self.directions * units), dtype)
        kept = [[Result((*steps, units), dtype)] * count] * self.kept
        return Node([out, *[Result(state.shape, dtype)] * len(self.states), *kept], self._lower)

    def _by_time(self, view: View) -> View:
        return view.move(0, 1) if self.batch_first and not self.batch_sizes else view

    def _parameters(self, number: int) -> list[View | None]:
        """The weights for the input and for the state, then their biases."""
        each = 2 + 2 * self.has_biases
        return [*self.params[number * each : (number + 1) * each], None, None][:4]

    def _check(self) -> None:
        x, state, count = self.input, self.states[0], self.layers * self.directions
        require(self.layers > 0, f"num_layers is {self.layers}, but must be 1 or more")
        same_dtype(x, *self.states, *self.params)
        check_rank(x, 2 if self.batch_sizes else 3)
        check_rank(state, 3)
        if self.batch_sizes:
            check_rank(self.batch_sizes, 1)
            require(not self.batch_first, "batch_first is set, but a packed sequence has no layout")
        times, batch = (
            (self.batch_sizes.size, state.shape[1])
            if self.batch_sizes
            else self._by_time(x).shape[:2]
        )
        require(times, f"{(self.batch_sizes or x).name} has no time steps, but needs 1 or more")
        units, wanted = state.shape[2], count * (2 + 2 * self.has_biases)
        for view in self.states:
            check_shape(view, (count, batch, units))
        require(
            len(self.params) == wanted,
            f"params has {len(self.params)} tensors, but must have {wanted}; "
            "projections are not supported",
        )
        for number in range(count):
            width = x.shape[-1] if number < self.directions else self.directions * units
            shapes: list[Shape] = [(width,), (units,), (), ()]
            for given, rest in zip(self._parameters(number), shapes, strict=True):
                if given:
                    check_shape(given, (self.gates * units, *rest))

    def _lower(self, plan: Plan, out: View, *others: View | Sequence[View] | None) -> None:
        finals = [view for view in others if isinstance(view, View)]
        kept = [views for views in others if isinstance(views, tuple)]
        x, dtype, batch = self.input, self.input.dtype.compute, self.states[0].shape[1]
        starts = self.batch_sizes and packed_starts(plan, self.batch_sizes, batch, x.shape[0])
        if not finals[0].size:
            return
        with ExitStack() as stack:

            def writable(view: View, *dtypes: DType) -> View:
                return stack.enter_context(dense_output(plan, view, *dtypes))

            out, states = writable(out), [writable(view, dtype) for view in finals]
            kept = [tuple(map(writable, views)) for views in kept]
            with plan.together():
                for state, first in zip(states, self.states, strict=True):
                    copy(plan, state, first, f"pack {first.name}")
            between = [plan.scratch(out.shape, dtype) for _ in range(min(self.layers - 1, 2))]
            for layer in range(self.layers):
                y = out if layer == self.layers - 1 else between[layer % 2]
                with plan.scope():
                    numbers = range(layer * self.directions, (layer + 1) * self.directions)
                    works = [self._direction(plan, n, x, y, states, kept, starts) for n in numbers]
                    recurrences(plan, works)
                x = y

    def _direction(
        self, plan: Plan, number: int, x: View, y: View, states: Sequence[View],
        kept: Sequence[Sequence[View]], starts: View | None,
    ) -> Recurrence:  # fmt: skip
        """Multiplies the input for all times at once."""
        weight, hidden_weight, bias, hidden_bias = self._parameters(number)
        assert weight and hidden_weight
        (_, batch, units), side = states[0].shape, number % self.directions
        inputs = plan.scratch((*x.shape[:-1], self.gates * units), x.dtype.compute)
        matmul(plan, inputs, x, transposed(weight), PLAIN.after_bias(bias))
        views = [self._by_time(v) for v in (inputs, y.narrow(y.ndim - 1, side * units, units))]
        views += [each[number] for each in kept]
        if starts:
            shape = starts.size - 1, batch
            views = [v.strided((*shape, v.shape[1]), (v.strides[0], *v.strides)) for v in views]
        cell, count = self.cell, len(kept)

        def step(*values: Value) -> Values:
            new, intermediates = cell(*values)
            return *new, new[0], *intermediates[:count]

        own = [state.select(0, number) for state in states]
        return Recurrence(
            step, views[0], hidden_weight, hidden_bias, own, views[1:], side == 1, starts
        )
