"""Python's operators and NumPy's ufuncs on traced values, and the traced numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from aclops.calls.convert import to_scalar
from aclops.core.dtypes import INT64
from aclops.core.literals import SCALAR_TYPES
from aclops.core.promotion import result_type
from aclops.core.status import invalid
from aclops.core.tracing import F, current
from aclops.core.view import View

_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_SAME_NAMES = """add floor_divide remainder matmul bitwise_and bitwise_or bitwise_xor fmod gcd
maximum minimum logaddexp logaddexp2 logical_and logical_or logical_xor logical_not exp exp2 expm1
log log2 log10 log1p sqrt reciprocal sin cos tan sinh cosh tanh floor ceil trunc sign signbit
isfinite"""
# For a ufunc of NumPy: its operator, or a formula.
_UFUNCS: dict[str, Any] = {
    **{name: name for name in _SAME_NAMES.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow", "negative": "neg",
    "absolute": "abs", "fabs": "abs", "rint": "round", "invert": "bitwise_not",
    "left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift",
    "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
    "equal": "eq", "not_equal": "ne",
    "square": lambda x, out: F.mul(x, x, out=out),
    "isnan": lambda x, out: F.ne(x, x, out=out),
    "isinf": lambda x, out: F.logical_or(F.isposinf(x), F.isneginf(x), out=out),
}  # fmt: skip


def is_number(value: Any) -> bool:
    return isinstance(value, Number | int | float | complex | np.generic)


def plain_number(value: Any) -> Any:
    """A Python number for one of NumPy's, as in the call of an operator."""
    return to_scalar(value, "a number") if isinstance(value, np.generic) else value


def _beside(number: Any, other: Any) -> Any:
    """A number as a 0-d tensor, of the dtype that it would be promoted to."""
    kind = SCALAR_TYPES.get(type(number.value if isinstance(number, Number) else number), INT64)
    scalar = View(0, kind, (), (), is_scalar=True)
    dtype = result_type(scalar, current().tensor(other, "an operand")._view)
    return current().derive(np.array, number, dtype.numpy)


def _binary(name: str, a: Any, b: Any, out: Any = None) -> Any:
    """An operator on two operands, of which one may be a number."""
    if is_number(a) and name in _MIRRORS:
        name, a, b = _MIRRORS[name], b, a
    if is_number(a) and not current().takes_number(name, 0):
        a = _beside(plain_number(a), b)
    if is_number(b) and not current().takes_number(name, 1):
        b = _beside(plain_number(b), a)
    return getattr(F, name)(a, b, out=out)


def _method(python: Callable[..., Any], name: str, *, swap: bool = False) -> Any:
    def method(self: Any, other: Any) -> Any:
        a, b = (other, self) if swap else (self, other)
        if is_number(a) and is_number(b):
            return current().derive(python, plain_number(a), plain_number(b))
        return NotImplemented if other is None or isinstance(other, str) else _binary(name, a, b)

    return method


def _both(python: Callable[..., Any], name: str) -> tuple[Any, Any]:
    return _method(python, name), _method(python, name, swap=True)


class Arithmetic:
    """With a tensor, an operator is the function of aclops. Numbers alone follow Python."""

    __slots__ = ()

    __add__, __radd__ = _both(operator.add, "add")
    __sub__, __rsub__ = _both(operator.sub, "sub")
    __mul__, __rmul__ = _both(operator.mul, "mul")
    __truediv__, __rtruediv__ = _both(operator.truediv, "div")
    __floordiv__, __rfloordiv__ = _both(operator.floordiv, "floor_divide")
    __mod__, __rmod__ = _both(operator.mod, "remainder")
    __pow__, __rpow__ = _both(operator.pow, "pow")
    __matmul__, __rmatmul__ = _both(operator.matmul, "matmul")
    __and__, __rand__ = _both(operator.and_, "bitwise_and")
    __or__, __ror__ = _both(operator.or_, "bitwise_or")
    __xor__, __rxor__ = _both(operator.xor, "bitwise_xor")
    __lshift__, __rlshift__ = _both(operator.lshift, "bitwise_left_shift")
    __rshift__, __rrshift__ = _both(operator.rshift, "bitwise_right_shift")
    __lt__, __le__ = _method(operator.lt, "lt"), _method(operator.le, "le")
    __gt__, __ge__ = _method(operator.gt, "gt"), _method(operator.ge, "ge")
    __eq__, __ne__ = _method(operator.eq, "eq"), _method(operator.ne, "ne")

    def __pos__(self) -> Any:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out, *_), name = options.pop("out", [None]), ufunc.__name__
        is_plain = method == "__call__" and not options
        if is_plain and out is None and ufunc.nout == 1 and all(map(is_number, inputs)):
            return current().derive(lambda *numbers: ufunc(*numbers).item(), *inputs)
        if not is_plain or name not in _UFUNCS:
            name += "" if method == "__call__" else f".{method}"
            name += f" with {', '.join(options)}" * bool(options)
            raise invalid(f"numpy.{name} cannot be traced: use aclops' functions")
        if callable(known := _UFUNCS[name]):
            return known(*inputs, out)
        return (
            getattr(F, known)(*inputs, out=out)
            if ufunc.nin == 1
            else _binary(known, inputs[0], inputs[1], out)
        )


class Number(Arithmetic):
    """A Python number that a compiled function was given, or one computed from such.

    Each call binds its value. Using it where a plain number is needed pins the graph to the value.
    """

    __slots__ = ("origin", "roots", "tracer", "value", "view")

    def __init__(self, tracer: Any, view: Any, value: Any, roots: frozenset[int]) -> None:
        self.tracer, self.view, self.value = tracer, view, value
        self.roots = roots  # the operands that it comes from
        self.origin: tuple[Number, int] = self, 0  # it is that number plus that constant

    def __repr__(self) -> str:
        return f"<traced {type(self.value).__name__}>"

    def pinned(self) -> Any:
        self.tracer.pinned |= self.roots
        return self.value

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __float__(self) -> float:
        return float(self.pinned())

    def __complex__(self) -> complex:
        return complex(self.pinned())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __format__(self, specification: str) -> str:
        return format(self.pinned(), specification)

    def __str__(self) -> str:
        return str(self.pinned())

    def __invert__(self) -> Any:
        return current().derive(operator.invert, self)

    def __round__(self, digits: int | None = None) -> Any:
        return current().derive(round, self, digits)

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __bool__(self) -> NoReturn:
        raise invalid(
            "cannot branch on a traced number, because each call binds a new value: use "
            "aclops.where, or int() or float() on it to trace again for each value"
        )

    def __neg__(self) -> Any:
        return current().derive(operator.neg, self)

    def __abs__(self) -> Any:
        return current().derive(abs, self)

    def _shifted(self, result: Any, shift: Any) -> Any:
        if type(shift) is int and isinstance(result, Number):
            result.origin = self.origin[0], self.origin[1] + shift
        return result

    def __add__(self, other: Any) -> Any:
        return self._shifted(super().__add__(other), other)

    def __radd__(self, other: Any) -> Any:
        return self._shifted(super().__radd__(other), other)

    def __sub__(self, other: Any) -> Any:
        return self._shifted(super().__sub__(other), -other if type(other) is int else None)
