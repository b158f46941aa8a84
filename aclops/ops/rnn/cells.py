"""One step of a recurrent network, after its products."""

from __future__ import annotations

from aclops.codegen.math.exponential import sigmoid
from aclops.codegen.math.hyperbolic import tanh
from aclops.codegen.value import Value
from aclops.codegen.vector import muladd
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, same_dtype
from aclops.ops.declare import operator

Values = tuple[Value, ...]


def _lstm(c: Value, *terms: Value) -> Values:
    """h, c, the gates i, f, g and o, and tanh c. The terms are added up, four at a time."""
    i, f, g, o = (sum(terms[gate + 4 :: 4], terms[gate]) for gate in range(4))
    i, f, g, o = sigmoid(i), sigmoid(f), tanh(g), sigmoid(o)
    c = muladd(f, c, i * g)
    squashed = tanh(c)
    return o * squashed, c, i, f, g, o, squashed


def lstm_cell(*values: Value) -> tuple[Values, Values]:
    """The new states, and the intermediates in the order of the C form."""
    h, c, i, f, g, o, squashed = _lstm(values[-1], *values[:8])
    return (h, c), (i, g, f, o, h, c, squashed)


def gru_cell(*values: Value) -> tuple[Values, Values]:
    """As `lstm_cell`."""
    input_r, input_z, input_n, hidden_r, hidden_z, hidden_n, h = values
    r, z = sigmoid(input_r + hidden_r), sigmoid(input_z + hidden_z)
    n = tanh(muladd(r, hidden_n, input_n))
    h = muladd(z, h - n, n)
    return (h,), (r, z, n, hidden_n, h)


def _gates(view: View) -> list[View]:
    units = view.shape[-1] // 4
    return [view.narrow(view.ndim - 1, gate * units, units) for gate in range(4)]


def _gate_shape(cx: View, *others: View | None) -> tuple[int, int]:
    check_rank(cx, 2)
    same_dtype(cx, *filter(None, others))
    return cx.shape[0], 4 * cx.shape[1]


@operator(
    "ThnnFusedLstmCell(input_gates, hidden_gates, cx, input_bias?, hidden_bias?, hy: Out, cy: Out, "
    "workspace_gates: Out)",
    dtypes=FLOATS,
    returns="hy, cy, workspace_gates",
)
def thnn_fused_lstm_cell(
    input_gates: View, hidden_gates: View, cx: View,
    input_bias: View | None = None, hidden_bias: View | None = None,
) -> Node:  # fmt: skip
    """An LSTM's new states and its activated gates, from the two products and the cell's state.

    The gates are (batch, 4 * units), in the order i, f, g, o.
    """
    shape = _gate_shape(cx, input_gates, hidden_gates, input_bias, hidden_bias)
    terms = [input_gates, hidden_gates, *filter(None, (input_bias, hidden_bias))]
    for k, view in enumerate(terms):
        check_shape(view, shape if k < 2 else shape[1:])

    def lower(plan: Plan, hy: View, cy: View, gates: View) -> None:
        sources = [cx, *(gate for view in terms for gate in _gates(view))]
        outputs = [hy, cy, *_gates(gates)]
        map_elements(plan, lambda *v: _lstm(*v)[:6], outputs, sources, work=120, name="LSTM cell")

    return Node([Result(size, cx.dtype) for size in (cx.shape, cx.shape, shape)], lower)


def _lstm_gradients(grad_h: Value, grad_c: Value, old: Value, c: Value, *gates: Value) -> Values:
    (i, f, g, o), squashed = gates, tanh(c)
    grad_c = muladd(grad_h * o, (1 - squashed) * (1 + squashed), grad_c)
    return (
        grad_c * g * i * (1 - i),
        grad_c * old * f * (1 - f),
        grad_c * i * (1 - g) * (1 + g),
        grad_h * squashed * o * (1 - o),
        grad_c * f,
    )


@operator(
    "ThnnFusedLstmCellBackward(grad_hy?, grad_cy?, cx, cy, workspace_gates, has_bias, "
    "grad_gates: Out, grad_cx: Out, grad_bias: Out?)",
    dtypes=FLOATS,
    returns="grad_gates, grad_cx, grad_bias",
)
def thnn_fused_lstm_cell_backward(
    grad_hy: View | None, grad_cy: View | None, cx: View, cy: View, workspace_gates: View,
    has_bias: bool,
) -> Node:  # fmt: skip
    """The gradients of `thnn_fused_lstm_cell`. A null gradient is zero.

    Without `has_bias` there is none for the bias: it is neither checked nor written.
    """
    shape = _gate_shape(cx, grad_hy, grad_cy, cy, workspace_gates)
    check_shape(workspace_gates, shape)
    for view in filter(None, (grad_hy, grad_cy, cy)):
        check_shape(view, cx.shape)

    def lower(plan: Plan, grad_gates: View, grad_cx: View, grad_bias: View | None) -> None:
        given = [grad or number(plan, 0, cx.dtype.compute) for grad in (grad_hy, grad_cy)]
        map_elements(
            plan, _lstm_gradients, [*_gates(grad_gates), grad_cx],
            [*given, cx, cy, *_gates(workspace_gates)], work=50, name="LSTM cell gradient",
        )  # fmt: skip
        if grad_bias:
            reduce_axes(plan, total(cx.dtype.compute), [grad_bias], [grad_gates], (0,))

    bias = Result(shape[1:], cx.dtype) if has_bias else None
    return Node([Result(shape, cx.dtype), Result(cx.shape, cx.dtype), bias], lower)
