"""Traced values. An operation on one adds an instruction to the current function."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from aclops.codegen import ir
from aclops.core.dtypes import BOOL, FLOAT32, FLOAT64, HALVES, INT32, INT64, DType, sized

Operand: TypeAlias = "Value | complex"


def element_type(dtype: DType) -> str:
    if dtype.is_float:
        return {4: "float", 8: "double"}[dtype.size]
    return "i1" if dtype is BOOL else f"i{dtype.bits}"


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


@cache
def _type_of(dtype: DType, lanes: int) -> str:
    return vector_type(element_type(dtype), lanes)


def _binary(
    floats: str, signed: str, unsigned: str, bools: str = "", *, swap: bool = False
) -> Callable[[Value, Operand], Value]:
    opcodes = {"f": floats, "i": signed, "u": unsigned, "b": bools}

    def method(self: Value, other: Operand) -> Value:
        a, b = unify(other, self) if swap else unify(self, other)
        opcode = opcodes.get(a.dtype.kind)
        if not opcode:
            raise TypeError(f"{floats or signed} is not defined for {a.dtype}")
        dtype = BOOL if "cmp" in opcode else a.dtype
        return Value(dtype, a.lanes, ir.assign(f"{opcode} {a}, {b.ref}"))

    return method


def _comparison(name: str) -> Callable[[Value, Operand], Value]:
    return _binary(f"fcmp o{name}", f"icmp s{name}", f"icmp u{name}", f"icmp u{name}")


class Value:
    """A scalar (one lane) or a vector in registers.

    A Python number takes the dtype of the value that it meets, and a scalar is spread over the
    lanes of a vector. Nothing else converts by itself. There are no 16-bit floats here: they
    become float32 on load. Integers wrap. `//` and `%` truncate and trap like the hardware, and a
    shift by the width or more is undefined, so guard them where the operand is users' data.
    """

    __slots__ = ("dtype", "lanes", "ref")

    def __init__(self, dtype: DType, lanes: int, ref: str) -> None:
        self.dtype, self.lanes, self.ref = dtype, lanes, ref

    @property
    def type(self) -> str:
        return _type_of(self.dtype, self.lanes)

    @property
    def typed(self) -> tuple[str, str]:
        return self.type, self.ref

    def __str__(self) -> str:
        return f"{_type_of(self.dtype, self.lanes)} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value: use where() or when()")

    __add__ = __radd__ = _binary("fadd", "add", "add", "or")
    __mul__ = __rmul__ = _binary("fmul", "mul", "mul", "and")
    __sub__ = _binary("fsub", "sub", "sub")
    __rsub__ = _binary("fsub", "sub", "sub", swap=True)
    __truediv__ = _binary("fdiv", "", "")
    __rtruediv__ = _binary("fdiv", "", "", swap=True)
    __floordiv__ = _binary("", "sdiv", "udiv")
    __mod__ = _binary("", "srem", "urem")
    __and__ = __rand__ = _binary("", "and", "and", "and")
    __or__ = __ror__ = _binary("", "or", "or", "or")
    __xor__ = __rxor__ = _binary("", "xor", "xor", "xor")
    __lshift__ = _binary("", "shl", "shl")
    __rlshift__ = _binary("", "shl", "shl", swap=True)
    __rshift__ = _binary("", "ashr", "lshr")
    __rrshift__ = _binary("", "ashr", "lshr", swap=True)
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    __eq__ = _binary("fcmp oeq", "icmp eq", "icmp eq", "icmp eq")  # type: ignore[assignment]
    __ne__ = _binary("fcmp une", "icmp ne", "icmp ne", "icmp ne")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return self.like(f"fneg {self}") if self.dtype.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.is_float:
            return intrinsic("fabs", self)
        if self.dtype.kind != "i":
            return self
        return intrinsic("abs", self, extra=("i1", "false"))

    def like(self, instruction: str) -> Value:
        """The value of an instruction whose type is that of this one."""
        return Value(self.dtype, self.lanes, ir.assign(instruction))

    def cast(self, opcode: str, dtype: DType) -> Value:
        target = vector_type(element_type(dtype), self.lanes)
        return Value(dtype, self.lanes, ir.assign(f"{opcode} {self} to {target}"))

    def bits(self, dtype: DType | str) -> Value:
        """The same bits as another type: a dtype, or a kind ("i", "u", "f") of the same size."""
        dtype = sized(dtype, self.dtype.size) if isinstance(dtype, str) else dtype
        lanes = self.lanes * self.dtype.size // dtype.size
        target = vector_type(element_type(dtype), lanes)
        return Value(dtype, lanes, ir.assign(f"bitcast {self} to {target}"))

    def to(self, dtype: DType) -> Value:
        """Converts as C does. For a 16-bit float it gives float32, not yet rounded."""
        source, dtype = self.dtype, dtype.compute
        if source is dtype:
            return self
        if dtype.is_complex:
            return Complex(self.to(dtype.real), constant(0, dtype.real, self.lanes))
        if dtype is BOOL:
            return self != 0
        if source.is_float and dtype.is_float:
            return self.cast("fpext" if dtype.size > source.size else "fptrunc", dtype)
        if dtype.is_float:
            return self.cast("sitofp" if source.kind == "i" else "uitofp", dtype)
        if source.is_float:
            return self._truncate(dtype)
        if source is BOOL or dtype.size > source.size:
            return self.cast("sext" if source.kind == "i" else "zext", dtype)
        return self.cast("trunc" if dtype.size < source.size else "bitcast", dtype)

    def _truncate(self, dtype: DType) -> Value:
        """Float to integer. Out of range, it gives some value, and never poison."""
        wide = INT32 if dtype.size < 4 or dtype is INT32 else INT64
        whole = self.cast("fptosi", wide)
        if dtype.kind == "u" and dtype.size == 8:
            large = self.cast("fptoui", wide)
            whole = whole.like(f"select {self < 0}, {whole}, {large}")
        return whole.like(f"freeze {whole}").to(dtype)

    def spread(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, "vectors of different lengths"
        type_ = vector_type(self.type, lanes)
        first = ir.assign(f"insertelement {type_} poison, {self}, i32 0")
        pattern = f"<{lanes} x i32> zeroinitializer"
        ref = ir.assign(f"shufflevector {type_} {first}, {type_} poison, {pattern}")
        return Value(self.dtype, lanes, ref)


class Complex(Value):
    """Complex values, held as their real and imaginary parts.

    As in C, a real factor or divisor scales each part, so an infinite part does not spread NaN.
    """

    __slots__ = ("imag", "real")

    def __init__(self, real: Operand, imag: Operand) -> None:
        self.real, self.imag = unify(real, imag)
        super().__init__(sized("c", 2 * self.real.dtype.size), self.real.lanes, "")

    def lift(self, other: Operand) -> Complex:
        """Any operand as a complex value of this precision."""
        value = other.to(self.dtype) if isinstance(other, Value) else constant(other, self.dtype)
        assert isinstance(value, Complex)
        return value

    def __add__(self, other: Operand) -> Complex:
        other = self.lift(other)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Operand) -> Complex:
        other = self.lift(other)
        return Complex(self.real - other.real, self.imag - other.imag)

    def __rsub__(self, other: Operand) -> Complex:
        return self.lift(other) - self

    def __mul__(self, other: Operand) -> Complex:
        z = self.lift(other)
        a, b, c, d = self.real, self.imag, z.real, z.imag
        return Complex(a * c, b * c) if _is_real(other) else Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Operand) -> Complex:
        """Smith's method, which forms no squares that could overflow."""
        z = self.lift(other)
        a, b, c, d = unify(self.real, self.imag, z.real, z.imag)
        if _is_real(other):
            return Complex(a / c, b / c)
        # Multiplying both by -i brings the divisor's larger part to the front.
        turn = abs(c) < abs(d)
        p, q = _select(turn, b, a), _select(turn, -a, b)
        large, small = _select(turn, d, c), _select(turn, -c, d)
        zero, ratio = z == 0, small / large
        size = _select(zero, abs(c), large + small * ratio)
        return Complex(
            _select(zero, a, p + q * ratio) / size, _select(zero, b, q - p * ratio) / size
        )

    def __rtruediv__(self, other: Operand) -> Complex:
        return self.lift(other) / self

    def __abs__(self) -> Value:
        """The modulus, as a real value. It overflows or underflows only if the result does."""
        x, y = abs(self.real), abs(self.imag)
        if x.dtype is FLOAT32:
            p, q = x.to(FLOAT64), y.to(FLOAT64)
            size = intrinsic("sqrt", p * p + q * q).to(FLOAT32)
        else:
            one, up, down = unify(1.0, 2.0**600, 2.0**-600, x)[:3]
            huge, tiny = x + y > 2.0**400, x + y < 2.0**-400
            scale = _select(huge, down, _select(tiny, up, one))
            p, q = x * scale, y * scale
            size = intrinsic("sqrt", p * p + q * q) * _select(huge, up, _select(tiny, down, one))
        return _select(x == math.inf, x, _select(y == math.inf, y, size))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __radd__(self, other: Operand) -> Complex:
        return self + other

    def __rmul__(self, other: Operand) -> Complex:
        return self * other

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        other = self.lift(other)
        return (self.real == other.real) & (self.imag == other.imag)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ~(self == other)

    def to(self, dtype: DType) -> Value:
        if dtype.is_complex:
            return Complex(self.real.to(dtype.real), self.imag.to(dtype.real))
        return self != 0 if dtype is BOOL else self.real.to(dtype)

    def spread(self, lanes: int) -> Complex:
        return Complex(self.real.spread(lanes), self.imag.spread(lanes))


def _is_real(operand: Operand) -> bool:
    return not isinstance(operand, Complex | complex)


def _select(condition: Value, a: Value, b: Value) -> Value:
    return a.like(f"select {condition}, {a}, {b}")


def literal(number: complex, dtype: DType) -> str:
    """A number as LLVM spells it. Integers wrap."""
    assert not isinstance(number, complex), f"{number} does not fit {dtype}"
    if dtype.is_float:
        with np.errstate(over="ignore"):
            rounded = float(np.float32(number)) if dtype is FLOAT32 else float(number)
        return "0x" + struct.pack(">d", rounded).hex()
    assert number == int(number), f"{number} does not fit {dtype}"
    if dtype is BOOL:
        return "true" if number else "false"
    half = 1 << dtype.bits - 1
    return str((int(number) + half) % (2 * half) - half)


def constant(number: complex, dtype: DType, lanes: int = 1) -> Value:
    """A number in every lane."""
    dtype = FLOAT32 if dtype in HALVES else dtype
    if dtype.is_complex:
        return Complex(*(constant(part, dtype.real, lanes) for part in (number.real, number.imag)))
    text = literal(number, dtype)
    return Value(dtype, lanes, text if lanes == 1 else f"splat ({element_type(dtype)} {text})")


def index(number: Value | int) -> Value:
    """An integer as int64."""
    if type(number) is int and abs(number) < 1 << 63:  # tracing is part of every warm start
        return Value(INT64, 1, str(number))
    return number.to(INT64) if isinstance(number, Value) else constant(number, INT64)


def unify(*operands: Operand) -> list[Value]:
    """The operands as values of one dtype and length. Python integers alone are int64."""
    if len(operands) == 2 and type(a := operands[0]) is Value:  # tracing is part of a warm start
        b = operands[1]
        if type(b) is int and a.dtype is INT64 and a.lanes == 1:
            return [a, index(b)]
        if type(b) is Value and b.dtype is a.dtype and b.lanes == a.lanes:
            return [a, b]
    dtype, lanes = None, 1
    for value in operands:
        if isinstance(value, Value):
            if dtype is not None and value.dtype is not dtype:
                raise TypeError(f"mixed dtypes {[dtype, value.dtype]}: convert with to()")
            dtype, lanes = value.dtype, max(lanes, value.lanes)
    dtype = dtype or INT64
    return [
        operand.spread(lanes) if isinstance(operand, Value) else constant(operand, dtype, lanes)
        for operand in operands
    ]


def suffix(value: Value) -> str:
    """How the name of an LLVM intrinsic spells a type."""
    element = f"f{value.dtype.bits}" if value.dtype.is_float else element_type(value.dtype)
    return element if value.lanes == 1 else f"v{value.lanes}{element}"


def intrinsic(name: str, *operands: Operand, extra: tuple[str, str] | None = None) -> Value:
    """An LLVM intrinsic whose operands and result have one type."""
    values = unify(*operands)
    first = values[0]
    arguments = [value.typed for value in values] + ([extra] if extra else [])
    ref = ir.call(first.type, f"llvm.{name}.{suffix(first)}", *arguments)
    return Value(first.dtype, first.lanes, ref)
