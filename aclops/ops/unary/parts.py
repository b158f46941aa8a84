"""The parts of complex numbers. Unlike in PyTorch, the results are copies."""

from __future__ import annotations

from aclops.codegen.value import Complex, Value, constant
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import operator
from aclops.ops.gradients import gradient
from aclops.ops.pointwise import pointwise


def _real(x: Value) -> Value:
    return x.real if isinstance(x, Complex) else x


def _imag(x: Value) -> Value:
    return x.imag if isinstance(x, Complex) else constant(0, x.dtype, x.lanes)


def _conj(x: Value) -> Value:
    return x.conjugate() if isinstance(x, Complex) else x


@operator("Real(self, out)")
def real(input: View) -> Node:
    """The real part, as a copy."""
    return pointwise(_real, input, result=input.dtype.real)


@operator("Imag(self, out)")
def imag(input: View) -> Node:
    """The imaginary part, as a copy. Unlike PyTorch, it takes a real input, and gives zeros."""
    return pointwise(_imag, input, result=input.dtype.real)


@operator("Conj(self, out)")
def conj(input: View) -> Node:
    """The complex conjugate, as a copy."""
    return pointwise(_conj, input)


gradient(real, input=lambda g: g)
gradient(imag, input=lambda: None)
gradient(conj, input=lambda g: g)
