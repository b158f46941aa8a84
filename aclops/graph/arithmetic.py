"""Python's operators on traced values, and the traced numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from aclops.core.status import invalid
from aclops.core.tracing import F, current


def _is_number(value: Any) -> bool:
    return isinstance(value, Number | int | float | complex)


def _tensor(value: Any) -> Any:
    return current().derive(np.array, value) if _is_number(value) else value


def _method(python: Callable[..., Any], name: str, *, swap: bool = False) -> Any:
    def method(self: Any, other: Any) -> Any:
        a, b = (other, self) if swap else (self, other)
        if _is_number(a) and _is_number(b):
            return current().derive(python, a, b)
        if other is None or isinstance(other, str):
            return NotImplemented
        return getattr(F, name)(a if current().takes_number(name) else _tensor(a), b)

    return method


def _both(python: Callable[..., Any], name: str) -> tuple[Any, Any]:
    return _method(python, name), _method(python, name, swap=True)


class Arithmetic:
    """With a tensor, an operator is the function of aclops. Numbers alone follow Python."""

    __slots__ = ()
    __array_ufunc__ = None  # so that an array on the left leaves the operator to us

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
