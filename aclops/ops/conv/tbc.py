"""The convolution over (time, batch, channel)."""

from __future__ import annotations

from typing import Any

from aclops.core import formats
from aclops.core.dtypes import FLOAT16, FLOAT32
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.conv.engine import add_convolution, filter_gradient
from aclops.kernels.conv.layout import Window
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, may_round, require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient

_TBC_TYPES = (FLOAT32, FLOAT16)
_TBC_FORMATS = formats.named("ND", "NCL")


def _image(view: View) -> View:
    """As one image, whose rows are the times and whose columns are the batch."""
    return view.permute((2, 0, 1)).unsqueeze(0)


def _filter(weight: View) -> View:
    return weight.permute((2, 1, 0)).unsqueeze(3)


def _tbc_shape(input: View, weight: View, bias: View, pad: int) -> Shape:
    """Checks the forward call, and gives its output's shape."""
    check_rank(input, 3)
    check_rank(weight, 3)
    same_dtype(input, weight)
    (times, batch, channels), (taps, expected, columns) = input.shape, weight.shape
    require(
        channels == expected, f"{input.name} has {channels} channels, but weight takes {expected}"
    )
    check_shape(bias, (columns,))
    require(pad >= 0, f"pad is {pad}, but must not be negative")
    padded = times + 2 * pad
    require(taps <= padded, f"weight has {taps} taps, but the padded input has only {padded} steps")
    return padded - taps + 1, batch, columns


def _like(view: View, shape: Shape | None = None) -> Result:
    return Result(view.shape if shape is None else shape, view.dtype, accepts=(view.dtype,))


@operator(
    "ConvTbc(self, weight, bias, pad, output: Out, cubeMathType)",
    dtypes=_TBC_TYPES,
    formats=_TBC_FORMATS,
)
def conv_tbc(
    input: View, weight: View, bias: View, pad: int = 0, *, cube_math_type: int = 0
) -> Node:
    """Cross-correlation over time, with `pad` zeros at both ends.

    input is (T, B, Cin), weight (K, Cin, Cout), bias (Cout) and the output (T + 2 pad - K + 1, B,
    Cout). The bias may have either dtype; the others agree. Formats: ND and NCL.

    cubeMathType 0 keeps full accuracy. 1 to 4 allow Winograd's method for K = 3: its error is
    below 1e-3 of the outputs' size, and a NaN or an infinity can reach neighbouring outputs.
    """
    shape, rounds = _tbc_shape(input, weight, bias, pad), may_round(cube_math_type)
    windows = Window(pad=pad), Window()

    def lower(plan: Plan, out: View) -> None:
        operands = _image(out), _image(input), _filter(weight), bias
        add_convolution(plan, *operands, windows, 1, False, rounds)

    return Node([_like(input, shape)], lower)


@operator(
    "ConvTbcBackward(self, input, weight, bias, pad, cubeMathType, "
    "gradInput: Out, gradWeight: Out, gradBias: Out)",
    dtypes=_TBC_TYPES,
    formats=_TBC_FORMATS,
    returns="grad_input, grad_weight, grad_bias",
)
def conv_tbc_backward(
    grad_output: View,
    input: View,
    weight: View,
    bias: View,
    pad: int = 0,
    *,
    cube_math_type: int = 0,
) -> Node:
    """The gradients of `conv_tbc`, each with the shape and dtype of its tensor."""
    check_shape(grad_output, _tbc_shape(input, weight, bias, pad))
    same_dtype(input, grad_output)
    rounds, windows = may_round(cube_math_type), (Window(pad=pad), Window())

    def lower(plan: Plan, grad_input: View, grad_weight: View, grad_bias: View) -> None:
        grad, image = _image(grad_output), _image(grad_input)
        add_convolution(plan, image, grad, _filter(weight), None, windows, 1, True, rounds)
        filter_gradient(plan, _filter(grad_weight), _image(input), grad, windows)
        reduce_axes(plan, total(FLOAT32), [grad_bias], [grad_output], (0, 1), name="bias gradient")

    return Node([_like(input), _like(weight), _like(bias)], lower)


def _tbc_gradients(g: Any, input: Any, weight: Any, bias: Any, settings: Any) -> dict[str, Any]:
    found = F.conv_tbc_backward(g, input, weight, bias, **settings)
    return dict(zip(("input", "weight", "bias"), found, strict=True))


gradient(conv_tbc, _tbc_gradients)
