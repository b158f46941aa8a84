"""RMS norm."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aclops.core.dtypes import FLOATS
from aclops.core.literals import literal
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.declare import Ints, Real, Updated, operator
from aclops.ops.gradients import F, alike, gradient, zeros
from aclops.ops.norm.arrangement import backward, by_rows, forward

_AXES = "the shape of weight"


def _epsilon(size: int) -> float:
    return 2.0**-52 if size == 8 else 2.0**-23


@operator(dtypes=FLOATS)
def rms_norm(
    input: View, normalized_shape: Ints, weight: View | None = None, eps: Real | None = None
) -> Node:
    """Divides the last axes by their root mean square, then scales each element.

    `eps` defaults to the machine epsilon of the compute type, which for 16 bits is float32.
    """
    how = by_rows(input, normalized_shape, "normalized_shape")
    eps = eps or literal(_epsilon(input.dtype.size))
    return Node([how.result()], forward(how, weight, None, eps, centred=False), in_place=[input])


def _with_rstd(input: View, weight: View, eps: View, addend: View | None = None) -> Node:
    how = by_rows(input, weight.shape, _AXES)
    normalise = forward(how, weight, None, eps, centred=False, addend=addend)

    def lower(plan: Plan, out: View, rstd: View, summed: View | None = None) -> None:
        normalise(plan, out, None, rstd, summed)

    tensors = [input, addend] if addend else [input]
    results = [how.result(), how.statistic(), how.result()][: 1 + len(tensors)]
    return Node(results, lower, in_place=how.in_place(*tensors))


@operator("RmsNorm(input, weight, eps, out, rstd: Out)", dtypes=FLOATS, returns="out, rstd")
def native_rms_norm(input: View, weight: View, eps: Real = 1e-6) -> Node:
    """`rms_norm` over the axes that `weight` covers, with the inverse root mean square."""
    return _with_rstd(input, weight, eps)


@operator("GemmaRmsNorm(input, weight, eps, out, rstd: Out)", dtypes=FLOATS, returns="out, rstd")
def gemma_rms_norm(input: View, weight: View, eps: Real = 1e-6) -> Node:
    """`native_rms_norm` that scales by `1 + weight`."""

    def lower(plan: Plan, out: View, rstd: View) -> None:
        scale = plan.scratch(weight.shape, input.dtype.compute)
        map_elements(plan, lambda w: w + 1, [scale], [weight], name="add one")
        _with_rstd(input, scale, eps).lower(plan, out, rstd)

    return replace(_with_rstd(input, weight, eps), lower=lower)


@operator(
    "AddRmsNorm(x1, x2, weight, eps, out, rstd: Out, sum_out: Out)",
    dtypes=FLOATS,
    returns="out, rstd, sum_out",
)
def add_rms_norm(x1: View, x2: View, weight: View, eps: Real = 1e-6) -> Node:
    """`native_rms_norm` of `x1 + x2`, and that sum. The sum is rounded to its dtype first."""
    return _with_rstd(x1, weight, eps, x2)


@operator(
    "InplaceAddRmsNorm(x1Ref=x1, x2Ref=x2, weight, eps, rstd: Out)", dtypes=FLOATS, returns="rstd"
)
def _inplace_add_rms_norm(x1: Updated, x2: Updated, weight: View, eps: Real) -> Node:
    """`add_rms_norm` that leaves the normalised result in `x1` and the sum in `x2`."""
    node = _with_rstd(x1, weight, eps, x2)
    return Node(node.results[1:2], lambda plan, rstd: node.lower(plan, x1, rstd, x2))


@operator(
    "RmsNormGrad(grad_out, input, rstd, weight, grad_input: Out, grad_weight: Out)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight",
)
def rms_norm_grad(grad_out: View, input: View, rstd: View, weight: View) -> Node:
    """The gradients of `native_rms_norm`."""
    how = by_rows(input, weight.shape, _AXES)
    return backward(how, grad_out, None, rstd, weight, None, (True, True))


def _with_saved(input: Any, normalized_shape: Ints, weight: Any, eps: Any) -> Any:
    weight = F.ones_like(zeros(normalized_shape, input.dtype)) if weight is None else weight
    return F.native_rms_norm(
        input, weight, _epsilon(input.dtype.itemsize) if eps is None else eps
    ).out


def _gradients(g: Any, input: Any, weight: Any, results: Any) -> dict[str, Any]:
    return dict(
        zip(("input", "weight"), F.rms_norm_grad(g, input, results[1], weight), strict=True)
    )


def _add_then_normalise(x1: Any, x2: Any, weight: Any, eps: Any) -> Any:
    summed = x1 + x2
    return *F.native_rms_norm(summed, weight, eps), summed


gradient(rms_norm, through=_with_saved)
gradient(native_rms_norm, _gradients)
gradient(
    gemma_rms_norm,
    lambda g, input, weight, results: _gradients(g, input, alike(weight, results[1]) + 1, results),
)
gradient(add_rms_norm, through=_add_then_normalise)
