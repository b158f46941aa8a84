"""Functions of one tensor, over lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.codegen.choice import choose
from aclops.codegen.math import hyperbolic, rounding
from aclops.codegen.value import Value, constant
from aclops.core.dtypes import BOOL, INEXACT, ORDERED, REALS, STANDARD, DTypes
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.iter.expression import fail_where
from aclops.ops.activation.smooth import sigmoid
from aclops.ops.checks import check_dtype
from aclops.ops.declare import Number, Operand, Views, declared, operator
from aclops.ops.foreach.combinator import entries, foreach
from aclops.ops.pointwise import floating, mapped
from aclops.ops.reduce.norms import linalg_vector_norm
from aclops.ops.unary import arithmetic, functions


def _declare(
    single: Callable[[View], Node], *, has_c_form: bool = True, dtypes: DTypes | None = None
) -> None:
    """Declares `foreach_<name>`, by default for the dtypes that the single operator takes."""
    name = single.__name__.lstrip("_")

    def infer(input: Views) -> Node:
        return foreach(single, input)

    infer.__name__, infer.__doc__ = f"foreach_{name}", f"`{name}` for each tensor of a list."
    forms = [f"Foreach{name.capitalize()}(self, out: Outs)"] if has_c_form else []
    dtypes = dtypes or next(known.dtypes for known in declared if known.infer is single)
    operator(*forms, dtypes=dtypes, returns="*out")(infer)


def _cosh(input: View) -> Node:
    """Unlike that of `cosh`, its output may be bfloat16 for any input."""
    return floating(hyperbolic.cosh, input)


for _single in (
    arithmetic.abs, arithmetic.neg, arithmetic.reciprocal, functions.sqrt,
    functions.exp, functions.expm1, functions.log, functions.log2, functions.log10, functions.log1p,
    functions.sin, functions.cos, functions.tan, functions.asin, functions.acos, functions.atan,
    functions.sinh, functions.tanh, functions.erf, functions.erfc, sigmoid,
):  # fmt: skip
    _declare(_single)
_declare(arithmetic.sign, dtypes=ORDERED)
_declare(_cosh, dtypes=STANDARD)
for _single in (
    arithmetic.round, arithmetic.floor, arithmetic.ceil, arithmetic.trunc, arithmetic.frac
):  # fmt: skip
    _declare(_single, has_c_form=False)

_FRAC = 7
_ROUNDINGS = (
    (1, rounding.rint),
    (2, rounding.floor),
    (3, rounding.ceil),
    (5, rounding.trunc),
    (_FRAC, lambda x: x - rounding.trunc(x)),
)
_BAD_MODE = (
    "round_mode is {0}, but must be 1 (round), 2 (floor), 3 (ceil), 5 (trunc) or 7 (frac of floats)"
)


def _round_by_mode(x: Value, mode: Value) -> Value:
    def refuse(x: Value) -> Value:
        fail_where(constant(True, BOOL, x.lanes), mode)
        return x

    cases = _ROUNDINGS if x.dtype.is_float else [(n, lambda x: x) for n in _modes(False)]
    return choose(mode, cases, refuse, x)


def _modes(is_float: bool) -> list[int]:
    return [number for number, _ in _ROUNDINGS if is_float or number != _FRAC]


# By whether the tensor holds floats. They are shared, so that a list needs only one check.
_IS_MODE = {is_float: _modes(is_float).__contains__ for is_float in (False, True)}


def _round_off(input: View, mode: View) -> Node:
    checks = [Check((mode,), _IS_MODE[input.dtype.is_float], _BAD_MODE)] if mode.is_scalar else []
    return mapped(_round_by_mode, (input, mode), input.dtype, fault=_BAD_MODE, checks=checks)


@operator(
    "ForeachRoundOffNumber(self, round_mode, out: Outs)",
    "ForeachRoundOffNumberV2(self, round_mode: Scalar, out: Outs)",
    dtypes=REALS,
    returns="*out",
)
def _foreach_round_off(input: Views, round_mode: Operand) -> Node:
    """Rounds each tensor of a list: mode 1 is round, 2 floor, 3 ceil, 5 trunc and 7 frac.

    Another mode is refused if it is a scalar, and a fault if it is in a tensor.
    """
    check_dtype(round_mode.name, round_mode.dtype, REALS)
    return foreach(_round_off, input, round_mode)


@operator("ForeachNorm(self, ord, out: Outs)", dtypes=INEXACT, returns="*out")
def foreach_norm(input: Views, ord: Number = 2) -> Node:
    """The vector norm of each tensor of a list, as a 0-d tensor."""
    nodes = [linalg_vector_norm(x, ord) for (x,) in entries(input)]

    def lower(plan: Plan, outputs: Sequence[View]) -> None:
        for node, out in zip(nodes, outputs, strict=True):
            node.lower(plan, out)

    results = [result for node in nodes for result in node.results if isinstance(result, Result)]
    return Node([results], lower, converts=True)
