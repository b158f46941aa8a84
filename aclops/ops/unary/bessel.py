"""Bessel functions."""

from __future__ import annotations

from typing import Any

from aclops.codegen.math import bessel
from aclops.core.dtypes import ORDERED
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import operator
from aclops.ops.gradients import F, wide_gradient
from aclops.ops.pointwise import floating


@operator("I0e(self, out)", dtypes=ORDERED)
def i0e(input: View) -> Node:
    """The modified Bessel function of the first kind and order 0, times `exp(-abs(input))`."""
    return floating(bessel.i0e, input, work=40)


@operator("I1e(self, out)", dtypes=ORDERED)
def i1e(input: View) -> Node:
    """The same for order 1."""
    return floating(bessel.i1e, input, work=40)


def _i1e_gradient(g: Any, input: Any, out: Any) -> Any:
    """`out / input` is 1/2 at zero."""
    ratio = F.where(input == 0, 0.5, out / F.where(input == 0, 1, input))
    return g * (F.i0e(input) - out * F.sign(input) - ratio)


wide_gradient(
    i0e, input=lambda g, input, out: g * (F.i1e(input) - out * F.sign(input)), unrounded=True
)
wide_gradient(i1e, input=_i1e_gradient, unrounded=True)
