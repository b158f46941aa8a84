"""Vector norms, and the logarithm of a sum of exponentials."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.math.power import pow
from aclops.codegen.math.trigonometric import sincos
from aclops.codegen.value import Complex, Value
from aclops.codegen.vector import sqrt, where
from aclops.core.dtypes import FLOAT64, INEXACT, INT64, STANDARD, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import inexact, promote
from aclops.core.view import View
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import greatest, least, total
from aclops.ops.checks import require
from aclops.ops.declare import Ints, Number, operator
from aclops.ops.gradients import F, gradient, wide_gradient, widened
from aclops.ops.reduce.axes import Reduction, kept, over, shared
from aclops.ops.reduce.moments import squared


def _power_norm(reduction: Reduction, ord: float, dtype: DType) -> Node:
    def raised(x: Value, power: Value) -> Value:
        return pow(abs(x.to(dtype)), power.to(dtype.real))

    def lower(plan: Plan, out: View) -> None:
        power, root = plan.constant(ord, FLOAT64), plan.constant(1 / ord, FLOAT64)
        reduce_axes(
            plan, total(dtype.real), [out], [reduction.input, power], reduction.axes,
            terms=raised, finish=raised, extras=[root], work=50,
        )  # fmt: skip

    return Node([Result(reduction.shape, dtype.real)], lower, converts=True)


@operator("LinalgVectorNorm(self, ord, dim, keepdim, dtype, out)", dtypes=INEXACT)
def linalg_vector_norm(
    input: View,
    ord: Number = 2,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Node:
    """The vector norm, as `torch.linalg.vector_norm`. `dtype` may widen the input."""
    require(not isinstance(ord, complex), f"the order is {ord}, but must be real")
    wide = dtype or input.dtype
    require(
        wide.kind == input.dtype.kind and promote(wide, input.dtype) is wide,
        f"dtype is {wide.acl_name}, but must be {input.dtype.acl_name} or a wider type of its kind",
    )
    reduction, real = over(input, dim, keepdim), wide.real
    if ord < 0 or ord == math.inf:
        reduction.require_elements()
    if ord == 0:
        return reduction.node(total(INT64), real, terms=lambda x: x != 0, work=3)
    if ord in (1, math.inf, -math.inf) or reduction.count == 1:
        reducer = {math.inf: greatest, -math.inf: least}.get(ord, total)(real)
        return reduction.node(reducer, real, terms=lambda x: abs(x.to(wide)), work=3)
    if ord == 2:
        return reduction.node(total(real), real, terms=lambda x: squared(x.to(wide)), finish=sqrt)
    return _power_norm(reduction, ord, wide)


@operator("Norm(self, p, dim, keepdim, out)", dtypes=INEXACT)
def norm(
    input: View,
    p: Number = 2,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Node:
    """The vector norm of order `p`, which is a number: 2 stands for PyTorch's "fro"."""
    return linalg_vector_norm(input, p, dim, keepdim, dtype=dtype)


def _shifted_exp(x: Value, top: Value) -> Value:
    if not isinstance(x, Complex):
        return exp(x.to(top.dtype) - top)
    sine, cosine = sincos(x.imag)
    return Complex(cosine, sine) * exp(x.real - top)


@operator("LogSumExp(self, dim, keepdim, out)", dtypes=STANDARD)
def logsumexp(input: View, dim: Ints, keepdim: bool = False) -> Node:
    """The logarithm of the sum of the exponentials, without overflow."""
    reduction, dtype = over(input, dim, keepdim), inexact(input.dtype)
    real = dtype.compute.real

    def lower(plan: Plan, out: View) -> None:
        top = plan.scratch(reduction.kept, real, order=input.order)
        reduce_axes(
            plan, greatest(real), [top], [input], reduction.axes,
            finish=lambda top: where(abs(top) == math.inf, 0, top),
        )  # fmt: skip
        reduce_axes(
            plan, total(dtype), [out.reshape(top.shape)], [input, top], reduction.axes,
            terms=_shifted_exp, finish=lambda summed, top: log(summed) + top, extras=[top], work=15,
        )  # fmt: skip

    return Node([Result(reduction.shape, dtype)], lower, converts=True)


def _logsumexp_gradient(g: Any, out: Any, input: Any, dim: Ints | None) -> Any:
    """The exponential would magnify the rounding of a 16-bit result, so that is found again."""
    x = widened(input)
    logarithm = kept(out, input, dim) if x is input else F.logsumexp(x, dim, True)
    return kept(widened(g), input, dim) * F.exp(x - logarithm)


def _norm_gradient(g: Any, out: Any, input: Any, ord: float, dim: Ints | None) -> Any:
    if abs(ord) == math.inf:
        return shared(g, out, abs(input), dim) * F.sign(input)
    g, size = kept(g, input, dim), kept(out, input, dim)
    if ord in (0, 1):
        return g * F.sign(input) if ord else None
    if ord == 2:
        return F.where(size == 0, 0, g * (input / size))
    ratio = F.where(input == 0, 1, abs(input) / size)
    return g * F.sign(input) * ratio ** (ord - 1)


wide_gradient(linalg_vector_norm, input=_norm_gradient)
wide_gradient(norm, input=lambda g, out, input, p, dim: _norm_gradient(g, out, input, p, dim))
gradient(logsumexp, input=_logsumexp_gradient)
