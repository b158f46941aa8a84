"""Single LSTM and GRU layers in the form of Ascend's DynamicRNN and DynamicGRUV2."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from aclops.codegen.math.exponential import sigmoid
from aclops.codegen.math.hyperbolic import tanh
from aclops.codegen.value import Value
from aclops.codegen.vector import maximum, minimum, muladd, where
from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense_output, number
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.matmul import matmul, transposed
from aclops.kernels.rnn.recurrence import Recurrence, recurrences
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Real, operator
from aclops.ops.rnn.cells import Values

_LSTM_RESULTS = "out, h, c, gate_i, gate_j, gate_f, gate_o, tanh_c"
_GRU_RESULTS = "out, h, update, reset, new, hidden_new"


def _outputs(names: str) -> str:
    return ", ".join(f"{name}: Out" for name in names.split(", "))


def _sizes(input: View, state: View, cell_clip: float) -> tuple[int, int, int, int]:
    """The times, the batch, the input's width and the units."""
    check_rank(input, 3)
    check_rank(state, 2)
    check_shape(state, (input.shape[1], state.shape[1]))
    require(cell_clip == cell_clip, "cell_clip is nan, but must be a number")
    return input.shape[0], input.shape[1], input.shape[2], state.shape[1]


def _clipped(x: Value, bound: float) -> Value:
    return maximum(minimum(x, bound), -bound) if bound > 0 else x


def _run(
    plan: Plan, cell: Callable[..., Values], outputs: Sequence[View], input: View,
    weights: Sequence[View], biases: Sequence[View | None], states: Sequence[View], beats: int = 1,
) -> None:  # fmt: skip
    """Each time takes `beats` steps of the cell on the same input, and the last gives its outputs.

    The weights and biases are for the input and then for the state.
    """
    (times, batch, units), wide = outputs[0].shape, input.dtype.compute
    inputs = plan.scratch((times, beats, batch, weights[0].shape[1]), wide)
    matmul(plan, inputs.select(1, 0), input, weights[0], PLAIN.after_bias(biases[0]))
    own = [plan.scratch((batch, units), wide) for _ in states]
    with plan.together():
        copy(plan, inputs.narrow(1, 1, beats - 1), inputs.narrow(1, 0, 1))
        for state, first in zip(own, states, strict=True):
            copy(plan, state, first, "pack state")
    with ExitStack() as stack:
        targets = [
            plan.scratch((times * beats, batch, units), out.dtype)
            if beats > 1
            else stack.enter_context(dense_output(plan, out))
            for out in outputs
        ]
        inputs = inputs.reshape((times * beats, *inputs.shape[2:]))
        work = Recurrence(cell, inputs, transposed(weights[1]), biases[1], own, targets)
        recurrences(plan, [work])
    with plan.together():
        for out, target in zip(outputs, targets, strict=True) if beats > 1 else ():
            copy(plan, out, target.narrow(0, beats - 1, times, beats))


@operator(
    f"DynamicRNN(input, weight, bias, hx, cx, forget_bias, cell_clip, {_outputs(_LSTM_RESULTS)})",
    dtypes=FLOATS,
    returns=_LSTM_RESULTS,
)
def dynamic_rnn(
    input: View, weight: View, bias: View, hx: View, cx: View, forget_bias: Real = 0.0,
    cell_clip: float = -1.0,
) -> Node:  # fmt: skip
    """One LSTM layer over (time, batch, width), from the states `hx` and `cx`, (batch, units).

    The gates i, j, f and o are `cat([x, h], 1) @ weight + bias`, with `forget_bias` added to f.
    j is PyTorch's g. A positive `cell_clip` bounds the size of c. Each result is (time, batch,
    units) in the dtype of `bias`; the gates are activated, and `h` equals `out`.
    """
    times, batch, width, units = _sizes(input, hx, cell_clip)
    same_dtype(input, weight)
    check_shape(cx, hx.shape)
    check_shape(weight, (width + units, 4 * units))
    check_shape(bias, (4 * units,))

    def cell(*values: Value) -> Values:
        i, j, f, o = (values[gate] + values[4 + gate] for gate in range(4))
        c, extra = values[9:]
        i, j, f, o = sigmoid(i), tanh(j), sigmoid(f + extra), sigmoid(o)
        c = _clipped(muladd(f, c, i * j), cell_clip)
        squashed = tanh(c)
        h = o * squashed
        return h, c, extra, h, h, c, i, j, f, o, squashed

    def lower(plan: Plan, *outputs: View) -> None:
        weights = weight.narrow(0, 0, width), weight.narrow(0, width, units)
        _run(plan, cell, outputs, input, weights, [bias, None], [hx, cx, forget_bias])

    return Node([Result((times, batch, units), bias.dtype)] * 8, lower)


@operator(
    "DynamicGRU(input, weight_input, weight_hidden, bias_input?, bias_hidden?, hx, gate_order, "
    f"reset_after, cell_clip, {_outputs(_GRU_RESULTS)})",
    dtypes=FLOATS,
    returns=_GRU_RESULTS,
)
def dynamic_gru(
    input: View, weight_input: View, weight_hidden: View, bias_input: View | None,
    bias_hidden: View | None, hx: View, gate_order: str = "rzh", reset_after: bool = True,
    cell_clip: float = -1.0,
) -> Node:  # fmt: skip
    """One GRU layer over (time, batch, width), from the state `hx`, which is (batch, units).

    The weights are (width, 3 * units) and (units, 3 * units), with the gates in the order "rzh" or
    "zrh". `hidden_new` is the state's product and bias for the gate h. The reset gate scales that,
    or without `reset_after` the state before it. A positive `cell_clip` bounds the state's size.
    Each result is (time, batch, units) in the dtype of a bias, or else of `hx`; `h` equals `out`.
    """
    times, batch, width, units = _sizes(input, hx, cell_clip)
    require(gate_order in ("rzh", "zrh"), f"gate_order is {gate_order!r}, not 'rzh' or 'zrh'")
    same_dtype(input, weight_input, weight_hidden)
    check_shape(weight_input, (width, 3 * units))
    check_shape(weight_hidden, (units, 3 * units))
    for bias in filter(None, (bias_input, bias_hidden)):
        check_shape(bias, (3 * units,))

    def gates(values: Values) -> list[Value]:
        return [sigmoid(values[k] + values[3 + k]) for k in map(gate_order.index, "zr")]

    def finished(h: Value, z: Value, r: Value, x: Value, hidden: Value) -> Values:
        new = tanh(muladd(r, hidden, x) if reset_after else x + hidden)
        h = _clipped(muladd(z, h - new, new), cell_clip)
        return h, h, z, r, new, hidden

    def cell(*values: Value) -> Values:
        z, r = gates(values)
        found = finished(values[6], z, r, values[2], values[5])
        return found[0], *found

    def two_beats(*values: Value) -> Values:
        """The first beat finds the gates, and hands the reset state to the second's product."""
        (h, z, r, beat), (next_z, next_r) = values[7:], gates(values)
        found, is_first = finished(h, z, r, values[2], values[5]), beat == 0
        states = (where(is_first, first, found[0]) for first in (next_r * h, h))
        return *states, next_z, next_r, 1 - beat, *found

    def lower(plan: Plan, *outputs: View) -> None:
        operands = outputs, input, [weight_input, weight_hidden], [bias_input, bias_hidden]
        if reset_after:
            _run(plan, cell, *operands, [hx])
        else:
            _run(plan, two_beats, *operands, [hx, hx, *[number(plan, 0, FLOAT32)] * 3], 2)

    dtype = (bias_input or bias_hidden or hx).dtype
    return Node([Result((times, batch, units), dtype)] * 6, lower)
