"""Layer norm."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import check_shape, require
from aclops.ops.declare import Bools, Ints, Real, operator
from aclops.ops.gradients import F, alike, gradient, those
from aclops.ops.norm.arrangement import backward, by_rows, forward

_INPUTS = "input, normalized_shape, weight?, bias?, eps, out"


@operator(dtypes=FLOATS)
def layer_norm(
    input: View,
    normalized_shape: Ints,
    weight: View | None = None,
    bias: View | None = None,
    eps: Real = 1e-5,
) -> Node:
    """Brings the last axes to mean 0 and variance 1, then scales and shifts each element.

    It stays accurate when the mean is large. The parameters may have any floating dtype.
    """
    node = native_layer_norm(input, normalized_shape, weight, bias, eps)
    return replace(node, results=node.results[:1])


@operator(
    f"LayerNorm({_INPUTS}, mean: Out?, rstd: Out?)",
    f"FastLayerNorm({_INPUTS}, mean: Out, rstd: Out)",
    dtypes=FLOATS,
    returns="out, mean, rstd",
)
def native_layer_norm(
    input: View, normalized_shape: Ints, weight: View | None, bias: View | None, eps: Real
) -> Node:
    """`layer_norm`, with the mean and the inverse deviation. For 16 bits those are float32."""
    how = by_rows(input, normalized_shape, "normalized_shape")
    results = [how.result(), how.statistic(optional=True), how.statistic(optional=True)]
    return Node(results, forward(how, weight, bias, eps), in_place=how.in_place(input))


@operator(
    "LayerNormBackward(grad_out, input, normalized_shape, mean, rstd, weight?, bias?, output_mask,"
    " grad_input: Out?, grad_weight: Out?, grad_bias: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight, grad_bias",
)
def layer_norm_backward(
    grad_out: View,
    input: View,
    normalized_shape: Ints,
    mean: View,
    rstd: View,
    weight: View | None = None,
    bias: View | None = None,
    output_mask: Bools = (True, True, True),
) -> Node:
    """The gradients of `layer_norm` that `output_mask` asks for. `bias` gives only its dtype."""
    how = by_rows(input, normalized_shape, "normalized_shape")
    return backward(how, grad_out, mean, rstd, weight, bias, output_mask)


@operator(
    "AddLayerNorm(x1, x2, weight, bias, add_bias?, eps, additional_output,"
    " out, mean: Out, rstd: Out, sum_out: Out?)",
    dtypes=FLOATS,
    returns="out, mean, rstd, sum_out",
)
def add_layer_norm(
    x1: View,
    x2: View,
    weight: View,
    bias: View,
    add_bias: View | None = None,
    eps: Real = 1e-5,
    additional_output: bool = True,
) -> Node:
    """`native_layer_norm` of `x1 + x2` over the axes that `weight` covers, and that sum.

    The sum is rounded to its dtype first. Without `additional_output`, a C caller may pass a null
    for `sum_out`. `add_bias` has no documented meaning, and is refused.
    """
    require(add_bias is None, "add_bias must be null: its meaning is not documented")
    how = by_rows(x1, weight.shape, "the shape of weight")
    summed = replace(how.result(), optional=not additional_output)
    results = [how.result(), how.statistic(), how.statistic(), summed]
    return Node(results, forward(how, weight, bias, eps, addend=x2), in_place=how.in_place(x1, x2))


@operator(
    "AddLayerNormGrad(grad_out, x1, x2, rstd, mean, weight, grad_sum?,"
    " grad_input: Out, grad_weight: Out, grad_bias: Out)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight, grad_bias",
)
def add_layer_norm_grad(
    grad_out: View,
    x1: View,
    x2: View,
    rstd: View,
    mean: View,
    weight: View,
    grad_sum: View | None = None,
) -> Node:
    """The gradients of `add_layer_norm`. `grad_sum` is that of its last result.

    `x1` and `x2` have the same gradient, `grad_input`.
    """
    by_rows(x1, weight.shape, "the shape of weight").check_alike(x2, grad_sum)

    def of(summed: View) -> Node:
        return layer_norm_backward(grad_out, summed, weight.shape, mean, rstd, weight)

    def lower(plan: Plan, grad_input: View, *others: View) -> None:
        summed = plan.scratch(x1.shape, x1.dtype)
        map_elements(plan, lambda a, b: a + b, [summed], [x1, x2], name="add")
        of(summed).lower(plan, grad_input, *others)
        if grad_sum:
            map_elements(plan, lambda a, b: a + b, [grad_input], [grad_input, grad_sum], name="add")

    return Node(of(x1).results, lower)


@operator(
    "LayerNormMoments(input, normalized_shape, weight, bias, eps, out, mean: Out, variance: Out)",
    dtypes=FLOATS,
    returns="out, mean, variance",
)
def layer_norm_moments(
    input: View, normalized_shape: Ints, weight: View, bias: View, eps: Real = 1e-5
) -> Node:
    """`layer_norm`, with the mean and the biased variance. For 16 bits those are float32.

    The parameters may have the shape of any number of the input's last axes.
    """
    how = by_rows(input, normalized_shape, "normalized_shape")
    check_shape(weight, input.shape[max(input.ndim - weight.ndim, 0) :])
    check_shape(bias, weight.shape)

    def lower(plan: Plan, out: View, mean: View, variance: View) -> None:
        if weight.ndim <= len(normalized_shape):
            w, b = (view.expand(normalized_shape) for view in (weight, bias))
            forward(how, w, b, eps)(plan, out, mean, variance=variance)
            return
        wide = by_rows(dense(plan, input, mean.dtype), normalized_shape, "normalized_shape")
        plain = plan.scratch(input.shape, mean.dtype)
        forward(wide, None, None, eps)(plan, plain, mean, variance=variance)
        map_elements(
            plan, lambda x, w, b: x * w.to(x.dtype) + b.to(x.dtype), [out], [plain, weight, bias],
            name="rescale",
        )  # fmt: skip

    return Node([how.result(), how.statistic(), how.statistic()], lower)


def _with_moments(input: Any, normalized_shape: Ints, weight: Any, bias: Any, eps: Any) -> Any:
    wide = input.astype(np.float32) if input.dtype.itemsize == 2 else input
    if weight.shape == normalized_shape:
        out = F.layer_norm(wide, normalized_shape, alike(weight, wide), alike(bias, wide), eps)
    else:
        out = F.layer_norm(wide, normalized_shape, eps=eps) * weight + bias
    out = alike(out, input)
    axes = tuple(range(-len(normalized_shape), 0))
    return out, wide.mean(axes, keepdims=True), F.var(wide, axes, correction=0, keepdim=True)


def _gradients(
    g: Any, input: Any, normalized_shape: Ints, weight: Any, bias: Any, results: Any, wanted: Any
) -> Any:
    saved = g, input, normalized_shape, *results[1:], weight, bias
    return those(wanted, "input weight bias", lambda mask: F.layer_norm_backward(*saved, mask))


def _add_then_normalise(x1: Any, x2: Any, weight: Any, bias: Any, eps: Any) -> Any:
    summed = x1 + x2
    return *F.native_layer_norm(summed, weight.shape, weight, bias, eps), summed


gradient(
    layer_norm,
    through=lambda input, weight, bias, settings: (
        F.native_layer_norm(input, weight=weight, bias=bias, **settings).out
    ),
)
gradient(native_layer_norm, _gradients)
gradient(layer_norm_moments, through=_with_moments)
gradient(add_layer_norm, through=_add_then_normalise)
