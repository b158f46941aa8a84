"""Functions of two or three operands, over lists.

Any operand after the first may be a list of tensors, a list of scalars, one scalar, or a tensor
of one element, which is what the C forms without V2 take for a scalar.
"""

from __future__ import annotations

from aclops.core.dtypes import INEXACT, NUMBERS, ORDERED, STANDARD
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.binary.arithmetic import add, addcdiv, addcmul, lerp, mul, sub
from aclops.ops.binary.bounds import clamp_max, clamp_min
from aclops.ops.binary.functions import pow
from aclops.ops.binary.quotients import div
from aclops.ops.checks import check_shape, require
from aclops.ops.declare import Operand, Operands, Views, operator
from aclops.ops.foreach.combinator import foreach


def _scalar_forms(name: str, one: str = "scalar=other", many: str = "scalars=other") -> list[str]:
    return [
        f"Foreach{name}Scalar(self, {one}: View, out: Outs)",
        f"Foreach{name}ScalarV2(self, {one}: Scalar, out: Outs)",
        f"Foreach{name}ScalarList(self, {many}: Scalars, out: Outs)",
    ]


def _forms(name: str) -> list[str]:
    return [f"Foreach{name}List(self, other, out: Outs)", *_scalar_forms(name)]


def _forms_with_alpha(name: str) -> list[str]:
    return [
        f"Foreach{name}List(self, other, alpha, out: Outs)",
        f"Foreach{name}ListV2(self, other, alpha: Scalar, out: Outs)",
        *_scalar_forms(name),
    ]


def _forms_with_value(name: str) -> list[str]:
    return [
        f"Foreach{name}Scalar(self, tensor1, tensor2, value: View, out: Outs)",
        f"Foreach{name}ScalarV2(self, tensor1, tensor2, value: Scalar, out: Outs)",
        f"Foreach{name}ScalarList(self, tensor1, tensor2, scalars=value: View, out: Outs)",
    ]


@operator(*_forms_with_alpha("Add"), dtypes=STANDARD, returns="*out")
def foreach_add(input: Views, other: Operands, *, alpha: Operand = 1) -> Node:
    """`add` for each tensor of a list."""
    return foreach(lambda a, b, alpha: add(a, b, alpha=alpha), input, other, alpha)


@operator(*_forms_with_alpha("Sub"), dtypes=NUMBERS, returns="*out")
def foreach_sub(input: Views, other: Operands, *, alpha: Operand = 1) -> Node:
    """`sub` for each tensor of a list."""
    return foreach(lambda a, b, alpha: sub(a, b, alpha=alpha), input, other, alpha)


@operator(*_forms("Mul"), dtypes=STANDARD, returns="*out")
def foreach_mul(input: Views, other: Operands) -> Node:
    """`mul` for each tensor of a list."""
    return foreach(mul, input, other)


@operator(*_forms("Div"), dtypes=STANDARD, returns="*out")
def foreach_div(input: Views, other: Operands) -> Node:
    """`div` for each tensor of a list."""
    return foreach(div, input, other)


@operator(*_forms("Maximum"), dtypes=ORDERED, returns="*out")
def foreach_maximum(input: Views, other: Operands) -> Node:
    """`maximum` for each tensor of a list."""
    return foreach(clamp_min, input, other)


@operator(*_forms("Minimum"), dtypes=ORDERED, returns="*out")
def foreach_minimum(input: Views, other: Operands) -> Node:
    """`minimum` for each tensor of a list."""
    return foreach(clamp_max, input, other)


@operator(
    "ForeachPowList(self, exponent, out: Outs)",
    "ForeachPowScalarAndTensor(self: Scalar, exponent, out: Outs)",
    *_scalar_forms("Pow", "exponent", "exponent"),
    dtypes=STANDARD,
    returns="*out",
)
def foreach_pow(input: Operands, exponent: Operands) -> Node:
    """`pow` for each tensor of a list, which may be that of the bases or of the exponents."""
    return foreach(pow, input, exponent)


@operator(
    "ForeachLerpList(self, tensors1, weights=weight, out: Outs)",
    "ForeachLerpScalar(self, tensors1, weight: Scalar, out: Outs)",
    dtypes=INEXACT,
    returns="*out",
)
def foreach_lerp(input: Views, tensors1: Views, weight: Operands) -> Node:
    """`lerp` for each tensor of a list."""
    return foreach(lerp, input, tensors1, weight)


def _values(value: Operands, count: int) -> Operands:
    """A tensor with an element for each place stands for a list of numbers."""
    if not isinstance(value, View):
        require(not any(view.shape for view in value), "value must hold numbers, not tensors")
    elif value.size != 1:
        check_shape(value, (count,))
        return tuple(value.select(0, place) for place in range(count))
    return value


@operator(*_forms_with_value("Addcmul"), dtypes=STANDARD, returns="*out")
def foreach_addcmul(input: Views, tensor1: Views, tensor2: Views, value: Operands = 1) -> Node:
    """`addcmul` for each tensor of a list. `value` may be a vector with an element for each."""
    values = _values(value, len(input))
    return foreach(lambda x, a, b, c: addcmul(x, a, b, value=c), input, tensor1, tensor2, values)


@operator(*_forms_with_value("Addcdiv"), dtypes=STANDARD, returns="*out")
def foreach_addcdiv(input: Views, tensor1: Views, tensor2: Views, value: Operands = 1) -> Node:
    """`addcdiv` for each tensor of a list. `value` may be a vector with an element for each."""
    values = _values(value, len(input))
    return foreach(lambda x, a, b, c: addcdiv(x, a, b, value=c), input, tensor1, tensor2, values)
