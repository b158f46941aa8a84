"""DeepNorm: the layer norm of a residual that is scaled."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aclops.codegen.value import Value
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.declare import Real, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.norm.arrangement import Arrangement, backward, by_rows, forward
from aclops.ops.outputs import lower_converting


def _rows(x: View, gamma: View) -> Arrangement:
    return by_rows(x, gamma.shape, "the shape of gamma")


def _residual(plan: Plan, x: View, gx: View, alpha: View) -> View:
    summed = plan.scratch(x.shape, x.dtype.compute)
    map_elements(
        plan, lambda x, gx, a: x * a.to(x.dtype) + gx, [summed], [x, gx, alpha], name="add"
    )
    return summed


@operator(
    "DeepNorm(x, gx, beta, gamma, alpha, epsilon, mean: Out, rstd: Out, y: Out)",
    dtypes=FLOATS,
    returns="mean, rstd, y",
)
def deep_norm(
    x: View, gx: View, beta: View, gamma: View, alpha: Real = 0.3, epsilon: Real = 1e-6
) -> Node:
    """`layer_norm` of `alpha * x + gx`, which is not rounded, over the axes of `gamma`."""
    how = _rows(x, gamma)
    how.check_alike(gx)
    how.check_parameters(beta)

    def lower(plan: Plan, mean: View, rstd: View, y: View) -> None:
        wide = _rows(_residual(plan, x, gx, alpha), gamma)
        results = [wide.result(), wide.statistic(), wide.statistic()]
        lower_converting(plan, Node(results, forward(wide, gamma, beta, epsilon)), [y, mean, rstd])

    return Node([how.statistic(), how.statistic(), how.result()], lower, converts=True)


@operator(
    "DeepNormGrad(dy, x, gx, gamma, mean, rstd, alpha, dx: Out, dgx: Out, dbeta: Out, dgamma: Out)",
    dtypes=FLOATS,
    returns="dx, dgx, dbeta, dgamma",
)
def deep_norm_grad(
    dy: View, x: View, gx: View, gamma: View, mean: View, rstd: View, alpha: Real = 0.3
) -> Node:
    """The gradients of `deep_norm`. For 16 bits, those of its parameters are float32."""
    how = _rows(x, gamma)
    how.check_alike(dy, gx)
    how.check_statistics(mean, rstd)

    def both(grad: Value, alpha: Value) -> tuple[Value, Value]:
        return grad * alpha.to(grad.dtype), grad

    def lower(plan: Plan, dx: View, dgx: View, dbeta: View, dgamma: View) -> None:
        summed = _residual(plan, x, gx, alpha)
        grad = dense(plan, dy, summed.dtype)
        node = backward(_rows(summed, gamma), grad, mean, rstd, gamma, None, (True,) * 3)
        node.lower(plan, found := plan.scratch(x.shape, summed.dtype), dgamma, dbeta)
        map_elements(plan, both, [dx, dgx], [found, alpha], name="scale")

    parameter = replace(how.gradient(gamma), dtype=x.dtype.compute)
    return Node([how.result(), how.result(), parameter, parameter], lower, converts=True)


def _gradients(grads: Any, x: Any, gx: Any, gamma: Any, alpha: Any, results: Any) -> Any:
    if grads[2] is None:
        return dict.fromkeys(("x", "gx", "beta", "gamma"))
    found = F.deep_norm_grad(grads[2], x, gx, gamma, *results[:2], alpha)
    return dict(zip(("x", "gx", "beta", "gamma"), found, strict=True))


gradient(deep_norm, _gradients)
