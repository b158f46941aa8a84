"""Python's operators and NumPy's ufuncs on traced values, and the traced numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.calls.convert import to_scalar
from aclops.core.dtypes import INT64
from aclops.core.literals import SCALAR_TYPES
from aclops.core.promotion import result_type
from aclops.core.tracing import F, current
from aclops.core.view import View
from aclops.executor.descriptors import Tensor
from aclops.graph import numpy_rules
from aclops.graph.numpy_rules import by_user

_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_SAME_NAMES = """add floor_divide remainder matmul bitwise_and bitwise_or bitwise_xor fmod gcd
maximum minimum logaddexp logaddexp2 logical_and logical_or logical_xor logical_not exp exp2 expm1
log log2 log10 log1p sqrt reciprocal sin cos tan sinh cosh tanh floor ceil trunc signbit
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
    "sign": lambda x, out: _sign(x, out),
    "positive": lambda x, out: F.mul(x, 1, out=out),
    "isnan": lambda x, out: F.ne(x, x, out=out),
    "isinf": lambda x, out: F.logical_or(F.isposinf(x), F.isneginf(x), out=out),
}  # fmt: skip


def is_number(value: Any) -> bool:
    return isinstance(value, Number | int | float | complex | np.generic)


def is_tensor(value: Any) -> bool:
    """Whether it is a traced tensor that NumPy does not hold."""
    return not getattr(type(value), "_is_local", True)


def _sign(x: Any, out: Any) -> Any:
    return (
        F.where(F.ne(x, x), x, F.sign(x), out=out) if x._view.dtype.is_float else F.sign(x, out=out)
    )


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


def operand(item: Any) -> Any:
    if is_number(item):
        return item
    is_list = isinstance(item, list | tuple)
    return current().array(item) if is_list else current().tensor(item, "an operand")


def apply_ufunc(ufunc: np.ufunc, inputs: Sequence[Any], out: Any, as_numpy: bool) -> Any:
    if not any(is_tensor(item) or type(item) is Number for item in (*inputs, out)):
        return current().in_numpy(ufunc, inputs, {} if out is None else {"out": out})
    given = inputs = list(map(operand, inputs))
    if all(map(is_number, inputs)):
        inputs = [current().derive(np.array, inputs[0]), *inputs[1:]]
    if as_numpy:
        inputs = numpy_rules.promoted(ufunc, inputs, out)
    if callable(known := _UFUNCS[ufunc.__name__]):
        result = known(*inputs, out)
    elif ufunc.nin == 1:
        result = getattr(F, known)(*inputs, out=out)
    else:
        result = _binary(known, inputs[0], inputs[1], out)
    if not as_numpy or out is not None:
        return result
    if not all(is_number(item) or item._view.is_contiguous for item in given):
        result = numpy_rules.laid_out_as(result, numpy_rules.model(ufunc, given, {}))
    return numpy_rules.finished(result)


def _method(python: Callable[..., Any], ufunc: np.ufunc, *, swap: bool = False) -> Any:
    def method(self: Any, other: Any) -> Any:
        a, b = (other, self) if swap else (self, other)
        if is_number(a) and is_number(b):
            return current().derive_once(python, a, b)
        is_sequence = type(self) is Number and isinstance(other, str | list | tuple)
        if is_sequence or other is None or isinstance(other, str):
            return NotImplemented
        if not (isinstance(other, _OPERANDS) or hasattr(type(other), "__dlpack__")):
            return NotImplemented
        return apply_ufunc(ufunc, (a, b), None, by_user())

    return method


def _both(python: Callable[..., Any], ufunc: np.ufunc) -> tuple[Any, Any]:
    return _method(python, ufunc), _method(python, ufunc, swap=True)


class Arithmetic:
    """With a tensor, an operator is NumPy's ufunc. Numbers alone follow Python."""

    __slots__ = ()

    __add__, __radd__ = _both(operator.add, np.add)
    __sub__, __rsub__ = _both(operator.sub, np.subtract)
    __mul__, __rmul__ = _both(operator.mul, np.multiply)
    __truediv__, __rtruediv__ = _both(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv, np.floor_divide)
    __mod__, __rmod__ = _both(operator.mod, np.remainder)
    __pow__, __rpow__ = _both(operator.pow, np.power)
    __matmul__, __rmatmul__ = _both(operator.matmul, np.matmul)
    __and__, __rand__ = _both(operator.and_, np.bitwise_and)
    __or__, __ror__ = _both(operator.or_, np.bitwise_or)
    __xor__, __rxor__ = _both(operator.xor, np.bitwise_xor)
    __lshift__, __rlshift__ = _both(operator.lshift, np.left_shift)
    __rshift__, __rrshift__ = _both(operator.rshift, np.right_shift)
    __lt__, __le__ = _method(operator.lt, np.less), _method(operator.le, np.less_equal)
    __gt__, __ge__ = _method(operator.gt, np.greater), _method(operator.ge, np.greater_equal)
    __eq__, __ne__ = _method(operator.eq, np.equal), _method(operator.ne, np.not_equal)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        if is_number(self) and is_number(other):
            return self // other, self % other
        as_numpy = by_user()
        parts = (apply_ufunc(f, (self, other), None, as_numpy) for f in (np.floor_divide, np.mod))
        return next(parts), next(parts)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name, outs = ufunc.__name__, options.get("out", (None,))
        is_plain = method == "__call__" and options.keys() <= {"out"} and ufunc.nout == 1
        if is_plain and outs[0] is None and all(map(is_number, inputs)):
            return current().derive(ufunc, *inputs)
        if is_plain and name in _UFUNCS:
            return apply_ufunc(ufunc, inputs, outs[0], by_user())
        name += "" if method == "__call__" else f".{method}"
        name += f" with {', '.join(options)}" * bool(options)
        if method == "at" and is_tensor(inputs[0]):
            current().refuse(f"numpy.{name} cannot be traced: use aclops.index_put")
        return current().in_numpy(getattr(ufunc, method), inputs, options, f"numpy.{name}")


_OPERANDS = Arithmetic, np.ndarray, np.generic, int, float, complex, list, tuple, Tensor


class Number(Arithmetic):
    """A Python number that a compiled function was given, or one computed from such.

    Each call binds its value. Using it where a plain number is needed pins the graph to the value.
    """

    __slots__ = ("formula", "kind", "origin", "roots", "tracer", "value", "view")

    def __init__(self, tracer: Any, view: Any, value: Any, roots: frozenset[int]) -> None:
        self.tracer, self.view, self.value = tracer, view, value
        self.kind: Any = type(value)  # what the plain function has, such as np.float32
        self.formula: Any = None  # gives that from a call's operands, before any is derived
        self.roots = roots  # the operands that it comes from
        self.origin: tuple[Number, int] = self, 0  # it is that number plus that constant

    def __repr__(self) -> str:
        return f"<traced {type(self.value).__name__}>"

    def pinned(self) -> Any:
        self.tracer.pinned |= self.roots
        return self.kind(self.value) if issubclass(self.kind, np.generic) else self.value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not by_user():
            raise AttributeError(f"a traced number has no attribute {name!r}")
        return getattr(self.pinned(), name)

    def __copy__(self, *_: Any) -> Number:
        return self

    __deepcopy__ = __pos__ = __copy__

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

    def __bool__(self) -> bool:
        """The graph serves the calls that take the same branch."""
        formula, outcome = self.formula, bool(self.value)
        self.tracer.conditions.append(lambda values: bool(formula(values)) is outcome)
        return outcome

    def __floor__(self) -> Any:
        return current().derive(math.floor, self)

    def __ceil__(self) -> Any:
        return current().derive(math.ceil, self)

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
