"""Convolutions whose padding differs at the two ends of an axis. No padded copy is made."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.checks import require
from aclops.ops.conv.general import convolved, geometry, gradients
from aclops.ops.declare import Bools, Ints, operator
from aclops.ops.gradients import F, gradient, those, wide_gradient

_SETTINGS = "stride, padding, padding_after, dilation, transposed, groups"


@operator(f"AsymmetricConvolution(input, weight, {_SETTINGS}, out, cubeMathType)", dtypes=FLOATS)
def asymmetric_convolution(
    input: View, weight: View, stride: Ints, padding: Ints, padding_after: Ints,
    dilation: Ints = (1,), transposed: bool = False, groups: int = 1, *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`convolution` without a bias, with `padding` before each axis and `padding_after` after it.

    The latter may be negative: it then crops the input, or lengthens the output of a transpose.
    """
    settings = stride, padding, dilation, transposed, (0,), groups
    return convolved(geometry(input, weight, *settings, after=padding_after), None, cube_math_type)


@operator(
    f"AsymmetricConvolutionBackward(grad_output, input, weight, {_SETTINGS}, output_mask, "
    "cubeMathType, grad_input: Out?, grad_weight: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight",
)
def asymmetric_convolution_backward(
    grad_output: View, input: View, weight: View, stride: Ints, padding: Ints, padding_after: Ints,
    dilation: Ints = (1,), transposed: bool = False, groups: int = 1,
    output_mask: Bools = (True, True), *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """The gradients of `asymmetric_convolution` that `output_mask` asks for."""
    require(len(output_mask) == 2, f"output_mask has {len(output_mask)} values, but must have 2")
    settings = stride, padding, dilation, transposed, (0,), groups
    checked = geometry(input, weight, *settings, after=padding_after)
    node = gradients(checked, grad_output, (*output_mask, False), cube_math_type)
    return Node(
        node.results[:2], lambda plan, *outputs: node.lower(plan, *outputs, None), widens=True
    )


def _gradients(g: Any, input: Any, weight: Any, settings: Any, wanted: Any) -> Any:
    backward = F.asymmetric_convolution_backward
    return those(
        wanted, "input weight", lambda m: backward(g, input, weight, output_mask=m, **settings)
    )


def _second_gradients(
    grads: Any, grad_output: Any, input: Any, weight: Any, settings: Any, wanted: Any
) -> Any:
    """A convolution is linear in each operand, and so are its gradients."""
    shared = {name: value for name, value in settings.items() if name != "output_mask"}
    forward = partial(F.asymmetric_convolution, **shared)
    backward = partial(F.asymmetric_convolution_backward, grad_output, **shared)
    (by_input, by_weight), found = grads, dict.fromkeys(wanted)
    if "grad_output" in wanted:
        pairs = (by_input, weight), (input, by_weight)
        found["grad_output"] = reduce(
            F.add, [forward(*p) for p in pairs if all(t is not None for t in p)]
        )
    if "input" in wanted and by_weight is not None:
        found["input"] = backward(input, by_weight, output_mask=(True, False))
    if "weight" in wanted and by_input is not None:
        found["weight"] = backward(by_input, weight, output_mask=(False, True))
    return found


gradient(asymmetric_convolution, _gradients)
wide_gradient(asymmetric_convolution_backward, _second_gradients)
