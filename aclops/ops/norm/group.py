"""Group norm."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.math.exponential import sigmoid
from aclops.codegen.value import Value
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.activation.curves import SILU
from aclops.ops.checks import require
from aclops.ops.declare import Bools, Real, operator
from aclops.ops.gradients import F, gradient, those
from aclops.ops.norm.arrangement import Arrangement, Stage, backward, by_groups, forward
from aclops.ops.outputs import lower_converting

_SIZES = "N=N, C=C, HxW=HxW, group"
_OUTPUTS = "out, mean: Out, rstd: Out"


def _sized(input: View, sizes: tuple[int, int, int], group: int) -> Arrangement:
    how, actual = by_groups(input, group), (*input.shape[:2], math.prod(input.shape[2:]))
    require(sizes == actual, f"N, C and HxW are {sizes}, but must be those of input, {actual}")
    return how


def _silu(x: Value) -> Value:
    return x * sigmoid(x)


@operator(dtypes=FLOATS)
def group_norm(
    input: View,
    num_groups: int,
    weight: View | None = None,
    bias: View | None = None,
    eps: Real = 1e-5,
) -> Node:
    """Normalises each group of a sample's channels, then scales and shifts each channel.

    It stays accurate when the mean is large. The parameters may have any floating dtype.
    """
    how = by_groups(input, num_groups, "num_groups")
    return Node([how.result()], forward(how, weight, bias, eps), in_place=how.in_place(input))


@operator(
    f"GroupNorm(input, weight?, bias?, {_SIZES}, eps, {_OUTPUTS})",
    dtypes=FLOATS,
    returns="out, mean, rstd",
)
def native_group_norm(
    input: View, weight: View | None, bias: View | None, N: int, C: int, HxW: int, group: int,
    eps: Real,
) -> Node:  # fmt: skip
    """`group_norm`, with the mean and the inverse deviation. For 16 bits those are float32."""
    how = _sized(input, (N, C, HxW), group)
    results = [how.result(), how.statistic(), how.statistic()]
    return Node(results, forward(how, weight, bias, eps), in_place=how.in_place(input))


@operator(
    f"GroupNormSilu(input, weight?, bias?, group, eps, {_OUTPUTS})",
    dtypes=FLOATS,
    returns="out, mean, rstd",
)
def group_norm_silu(
    input: View, weight: View | None, bias: View | None, group: int, eps: Real = 1e-5
) -> Node:
    """`silu` of `group_norm`, with the mean and the inverse deviation."""
    how = by_groups(input, group)
    results = [how.result(), how.statistic(), how.statistic()]
    return Node(
        results, forward(how, weight, bias, eps, activation=_silu), in_place=how.in_place(input)
    )


@operator(
    f"GroupNormBackward(grad_out, input, mean, rstd, weight?, {_SIZES}, output_mask,"
    " grad_input: Out?, grad_weight: Out?, grad_bias: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight, grad_bias",
)
def group_norm_backward(
    grad_out: View, input: View, mean: View, rstd: View, weight: View | None,
    N: int, C: int, HxW: int, group: int, output_mask: Bools = (True, True, True),
) -> Node:  # fmt: skip
    """The gradients of `group_norm` that `output_mask` asks for."""
    how = _sized(input, (N, C, HxW), group)
    return backward(how, grad_out, mean, rstd, weight, None, output_mask)


def _check_format(data_format: str) -> None:
    require(data_format == "NCHW", f"data_format is {data_format!r}, but must be 'NCHW'")


@operator(
    "GroupNormSwish(input, weight, bias, group, data_format, eps, activate_swish, swish_scale, "
    f"{_OUTPUTS})",
    dtypes=FLOATS,
    returns="out, mean, rstd",
)
def group_norm_swish(
    input: View, weight: View, bias: View, group: int, eps: Real = 1e-5, swish_scale: float = 1.0,
    activate_swish: bool = True, data_format: str = "NCHW",
) -> Node:  # fmt: skip
    """`y * sigmoid(swish_scale * y)` of the `group_norm` y, with its mean and inverse deviation."""
    _check_format(data_format)
    how = by_groups(input, group)
    swish = (lambda y: y * sigmoid(y * swish_scale)) if activate_swish else None
    results = [how.result(), how.statistic(), how.statistic()]
    return Node(results, forward(how, weight, bias, eps, activation=swish))


@operator(
    "GroupNormSwishGrad(grad_out, mean, rstd, input, weight, bias, group, data_format, "
    "swish_scale, weight_needs_grad, bias_needs_grad, grad_input: Out, grad_weight: Out?, "
    "grad_bias: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight, grad_bias",
)
def group_norm_swish_grad(
    grad_out: View, input: View, mean: View, rstd: View, weight: View, bias: View, group: int,
    swish_scale: Real = 1.0, weight_needs_grad: bool = True, bias_needs_grad: bool = True,
    data_format: str = "NCHW",
) -> Node:  # fmt: skip
    """The gradients of `group_norm_swish`."""
    _check_format(data_format)
    how, mask = by_groups(input, group), (True, weight_needs_grad, bias_needs_grad)
    results = backward(how, grad_out, mean, rstd, weight, bias, mask).results

    def inner(
        grad: Value, x: Value, mean: Value, rstd: Value, w: Value, b: Value, s: Value
    ) -> Value:
        return grad * SILU.slope(((x - mean) * rstd * w + b) * s.to(x.dtype))

    def lower(plan: Plan, *outputs: View | None) -> None:
        x, w, b = (dense(plan, view, input.dtype.compute) for view in (input, weight, bias))
        grad, stage = plan.scratch(x.shape, x.dtype), Stage(plan, how)
        sources = [
            *map(stage.tensor, (grad_out, x)), *map(stage.statistic, (mean, rstd)),
            *map(stage.parameter, (w, b)), swish_scale,
        ]  # fmt: skip
        map_elements(plan, inner, [stage.tensor(grad)], sources, work=35, name="swish backward")
        lower_converting(plan, backward(by_groups(x, group), grad, mean, rstd, w, b, mask), outputs)

    return Node(results, lower, converts=True)


def _swish_gradients(
    g: Any, input: Any, weight: Any, bias: Any, group: int, swish_scale: float,
    activate_swish: bool, results: Any,
) -> Any:  # fmt: skip
    require(activate_swish, "without activate_swish, use group_norm")
    found = F.group_norm_swish_grad(g, input, *results[1:], weight, bias, group, swish_scale)
    return dict(zip(("input", "weight", "bias"), found, strict=True))


def _with_saved(input: Any, num_groups: int, weight: Any, bias: Any, eps: Any) -> Any:
    sizes = *input.shape[:2], math.prod(input.shape[2:])
    return F.native_group_norm(input, weight, bias, *sizes, num_groups, eps)


def _then_silu(input: Any, group: int, weight: Any, bias: Any, eps: Any) -> Any:
    """Like the operator, it does not round to 16 bits between the two."""
    x, weight, bias = (
        t.astype("float32") if t is not None and t.dtype.itemsize == 2 else t
        for t in (input, weight, bias)
    )
    results = _with_saved(x, group, weight, bias, eps)
    out = F.silu(results.out)
    return results._replace(out=out if x is input else out.astype(input.dtype))


def _gradients(
    g: Any, input: Any, weight: Any, results: Any, N: int, C: int, HxW: int, group: int, wanted: Any
) -> Any:
    if not input.size:  # its statistics are NaN
        return dict.fromkeys(wanted)
    saved = g, input, *results[1:], weight, N, C, HxW, group
    return those(wanted, "input weight bias", lambda mask: F.group_norm_backward(*saved, mask))


gradient(
    group_norm,
    through=lambda input, weight, bias, settings: (
        _with_saved(input, weight=weight, bias=bias, **settings).out
    ),
)
gradient(group_norm_silu, through=_then_silu)
gradient(group_norm_swish, _swish_gradients)
gradient(native_group_norm, _gradients)
