"""Operations on traced values that have no Python operator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from aclops.codegen import ir
from aclops.codegen.target import target
from aclops.codegen.value import (
    Complex,
    Operand,
    Value,
    element_type,
    intrinsic,
    literal,
    suffix,
    unify,
    vector_type,
)
from aclops.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` in the lanes where `condition` holds, else `b`."""
    a, b = unify(a, b)
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(where(condition, a.real, b.real), where(condition, a.imag, b.imag))
    lanes = max(condition.lanes, a.lanes)
    a, b = a.spread(lanes), b.spread(lanes)
    return a.like(f"select {condition}, {a}, {b}")


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c` with an exact product, on every target. It is slow without the instruction."""
    a, b, c = unify(a, b, c)
    if a.dtype is FLOAT32 and not target().has_fma:
        return (a.to(FLOAT64) * b.to(FLOAT64) + c.to(FLOAT64)).to(FLOAT32)
    return intrinsic("fma", a, b, c)


def muladd(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c` in the fastest way: fused where the target can."""
    a, b, c = unify(a, b, c)
    return intrinsic("fma", a, b, c) if a.dtype.is_float and target().has_fma else a * b + c


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule. The constant term comes first."""
    total, _ = unify(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = muladd(total, x, coefficient)
    return total


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def copysign(magnitude: Operand, sign: Operand) -> Value:
    return intrinsic("copysign", magnitude, sign)


def isnan(x: Value) -> Value:
    return x != x


def lesser(a: Operand, b: Operand) -> Value:
    """The minimum in one instruction. It is `b` if either is NaN."""
    a, b = unify(a, b)
    return where(a < b, a, b)


def greater(a: Operand, b: Operand) -> Value:
    """The maximum in one instruction. It is `b` if either is NaN."""
    a, b = unify(a, b)
    return where(a > b, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    """The minimum, or NaN if either is."""
    a, b = unify(a, b)
    return where(isnan(b), b, lesser(b, a))


def maximum(a: Operand, b: Operand) -> Value:
    """The maximum, or NaN if either is."""
    a, b = unify(a, b)
    return where(isnan(b), b, greater(b, a))


def listed(numbers: Iterable[float], dtype: DType) -> Value:
    """A constant with its own number in each lane."""
    texts = [literal(number, dtype) for number in numbers]
    if len(texts) == 1:
        return Value(dtype, 1, texts[0])
    return Value(dtype, len(texts), f"<{', '.join(f'{element_type(dtype)} {t}' for t in texts)}>")


def iota(lanes: int, dtype: DType = INT64) -> Value:
    """Each lane's number."""
    return listed(range(lanes), dtype)


class Prefix(Value):
    """A mask that is known to be the first `count` lanes."""

    __slots__ = ("count",)

    def __init__(self, mask: Value, count: Value) -> None:
        super().__init__(mask.dtype, mask.lanes, mask.ref)
        self.count = count


def first_lanes(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes, for a count from 0 to `lanes`."""
    if target().has_masks and 1 < lanes < 64:
        word = ir.assign(f"trunc {(1 << count.to(INT64)) - 1} to i{lanes}")
        return Value(BOOL, lanes, ir.assign(f"bitcast i{lanes} {word} to <{lanes} x i1>"))
    mask: Value = iota(lanes, INT32) < count.to(INT32)
    has_pieces = not target().has_masks and lanes.bit_count() == 1
    return Prefix(mask, greater(count.to(INT64), 0)) if has_pieces else mask


def lane(x: Value, number: Value | int) -> Value:
    """One lane as a scalar."""
    if isinstance(x, Complex):
        return Complex(lane(x.real, number), lane(x.imag, number))
    if x.lanes == 1:
        return x
    position = number if isinstance(number, Value) else f"i32 {number}"
    return Value(x.dtype, 1, ir.assign(f"extractelement {x}, {position}"))


def shuffle(a: Value, b: Value, pattern: Iterable[int]) -> Value:
    """The lanes that `pattern` lists, counted through `a` and then `b`."""
    pattern = list(pattern)
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(shuffle(a.real, b.real, pattern), shuffle(a.imag, b.imag, pattern))
    if len(pattern) == 1:
        return lane((a, b)[pattern[0] // a.lanes], pattern[0] % a.lanes)
    x, y = str(a), str(b)
    if a.lanes == 1:
        x, y = (f"<1 x {a.type}> " + ir.assign(f"bitcast {v} to <1 x {a.type}>") for v in (a, b))
    ref = ir.assign(f"shufflevector {x}, {y}, {listed(pattern, INT32)}")
    return Value(a.dtype, len(pattern), ref)


def interleave(a: Value, b: Value, start: int = 0, count: int | None = None) -> Value:
    """The lanes of `a` and `b` in turn: `count` of each, from lane `start`."""
    numbers = range(start, start + (count or a.lanes))
    return shuffle(a, b, (k + side for k in numbers for side in (0, a.lanes)))


def cheap_order(lanes: int, dtype: DType, step: int = 2) -> list[int]:
    """The order in which one instruction picks every `step`th lane, for a step of 1 or 2.

    AVX2 shuffles cheaply only within 16 bytes. Work in this order, and end with `in_order`.
    """
    if step == 1 or lanes * dtype.size != 32 or target().has_masks:
        return list(range(lanes))
    return [k + quarter * lanes // 4 for quarter in (0, 2, 1, 3) for k in range(lanes // 4)]


def in_order(x: Value, order: Sequence[int]) -> Value:
    return shuffle(x, x, map(order.index, range(x.lanes)))


def _riffled(rows: Sequence[Value], unit: int, span: int) -> list[Value]:
    """Transposes the squares that the rows form within each `span` of lanes, `unit` at a time."""
    half, lanes = len(rows) // 2, rows[0].lanes
    low = [
        k // span * span + k % span // (2 * unit) * unit + k % unit + k // unit % 2 * lanes
        for k in range(lanes)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [shuffle(a, b, (k + up for k in low)) for a, b in pairs for up in (0, span // 2)]
    return list(rows)


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Transposes a square of vectors whose length is a power of two.

    Shuffles within 16 bytes are the cheap ones, so only the last rounds move whole such blocks.
    """
    side = len(rows)
    block = min(side, max(16 // rows[0].dtype.size, 1))
    groups = [_riffled(rows[k : k + block], 1, block) for k in range(0, side, block)]
    columns = [_riffled(column, block, side) for column in zip(*groups, strict=True)]
    return [row for group in zip(*columns, strict=True) for row in group]


def fold(x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Reduces the lanes to a scalar, halving each time."""
    while x.lanes > 1:
        half = x.lanes // 2
        x = combine(shuffle(x, x, range(half)), shuffle(x, x, range(half, 2 * half)))
    return x


def any_lane(mask: Value) -> Value:
    if mask.lanes == 1:
        return mask
    return Value(BOOL, 1, ir.call("i1", f"llvm.vector.reduce.or.{suffix(mask)}", mask.typed))


def mask_bits(mask: Value) -> Value:
    """A mask as an int64, with lane 0 in the lowest bit."""
    word = ir.assign(f"bitcast {vector_type('i1', mask.lanes)} {mask.ref} to i{mask.lanes}")
    return Value(
        INT64, 1, word if mask.lanes == 64 else ir.assign(f"zext i{mask.lanes} {word} to i64")
    )


def count_ones(x: Value) -> Value:
    return intrinsic("ctpop", x)


def trailing_zeros(x: Value) -> Value:
    return intrinsic("cttz", x, extra=("i1", "false"))
