"""The leaky rectifier whose slopes are a tensor."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.activation.piecewise import leak
from aclops.ops.checks import check_shape, require, same_dtype
from aclops.ops.declare import Updated, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.pointwise import pointwise


def _aligned_shape(weight: View, input: View) -> Shape:
    if weight.ndim <= 1 and (weight.size == 1 or input.ndim > 1):
        return tuple(weight.size if axis == 1 else 1 for axis in range(input.ndim))
    return weight.shape


def _aligned(weight: View, input: View) -> View:
    """The weight, or its gradient, with the axes of the input."""
    same_dtype(input, weight)
    shape = _aligned_shape(weight, input)
    require(
        len(shape) == input.ndim
        and all(n in (1, length) for n, length in zip(shape, input.shape, strict=True)),
        f"{weight.name} has shape {weight.shape}, but must have one element, one for each channel "
        f"(axis 1), or the rank of {input.name} and broadcast to its shape {input.shape}",
    )
    return weight.reshape(shape)


@operator("Prelu(self, weight, out)", dtypes=FLOATS)
def prelu(input: View, weight: View) -> Node:
    """`input` above zero, else `weight * input`.

    `weight` has one element, one for each channel (axis 1), or the rank of `input`, to which it
    then broadcasts.
    """
    return pointwise(lambda x, slope: leak(x, x, slope), input, _aligned(weight, input), work=3)


def _weight_term(grad: Value, x: Value) -> Value:
    return where(x > 0, 0, grad * x)


@operator(dtypes=FLOATS, returns="grad_input, grad_weight")
def prelu_backward(grad_output: View, input: View, weight: View) -> Node:
    """The gradients of `prelu`. That of the weight has the weight's shape."""
    same_dtype(input, grad_output)
    check_shape(grad_output, input.shape)
    slopes = _aligned(weight, input)

    def lower(plan: Plan, grad_input: View, grad_weight: View) -> None:
        pair = [grad_output, input]
        if grad_weight.shape == input.shape:
            map_elements(plan, _weight_term, [grad_weight], pair, work=3, name="prelu weight")
        else:
            axes = [axis for axis, length in enumerate(slopes.shape) if length == 1]
            sums = [grad_weight.reshape(slopes.shape)]
            reduce_axes(plan, total(input.dtype), sums, pair, axes, terms=_weight_term, work=3)
        map_elements(plan, leak, [grad_input], [*pair, slopes], work=3, name="prelu input")

    results = Result(input.shape, input.dtype, input.order), Result(weight.shape, weight.dtype)
    return Node(results, lower, converts=True)


@operator(
    "PreluBackward(grad_output, self=input, weight, grad_input: Out, grad_weight)", dtypes=FLOATS
)
def _prelu_backward(grad_output: View, input: View, weight: View, grad_weight: Updated) -> Node:
    """`prelu_backward`, where the caller chooses how far `grad_weight` is summed.

    With the shape of `weight` it gets the sums. With that of `self` it gets their terms, as from
    aten's `_prelu_kernel_backward`.
    """
    node = prelu_backward(grad_output, input, weight)
    same_dtype(input, grad_weight)
    require(
        grad_weight.shape in (weight.shape, input.shape),
        f"grad_weight has shape {grad_weight.shape}, but must have the shape of weight, "
        f"{weight.shape}, or that of self, {input.shape}",
    )
    return Node(
        node.results[:1], lambda plan, out: node.lower(plan, out, grad_weight), converts=True
    )


gradient(
    prelu,
    through=lambda input, weight: F.where(
        input > 0, input, input * weight.reshape(_aligned_shape(weight, input))
    ),
)
