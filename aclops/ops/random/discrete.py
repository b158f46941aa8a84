"""Random integers and coin tosses."""

from __future__ import annotations

from aclops.codegen.value import Complex, Value
from aclops.core.dtypes import (
    BFLOAT16,
    EVERY,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    ORDERED,
    UINT32,
    UINT64,
    DType,
)
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.iter.expression import fail_where
from aclops.kernels.random.engine import WIDE_BITS, State, happens, map_draws
from aclops.ops.checks import check_dtype, check_expands, require
from aclops.ops.declare import Integer, Operand, operator
from aclops.ops.gradients import gradient
from aclops.ops.random.state import STATE_DTYPES, drawn_like, is_probability, stored_state

_COUNTABLE = tuple(dtype for dtype in EVERY if not dtype.is_complex)
_DIGITS = {BFLOAT16: 8, FLOAT16: 11, FLOAT32: 24, FLOAT64: 53}
_LOW = 0xFFFFFFFF


def _high_product(a: Value, b: Value) -> Value:
    """The upper half of the product of two uint64."""
    low = (a >> 32) * (b & _LOW) + ((a & _LOW) * (b & _LOW) >> 32)
    middle = (a & _LOW) * (b >> 32) + (low & _LOW)
    return (a >> 32) * (b >> 32) + (low >> 32) + (middle >> 32)


def _below(bits: Value, span: Value) -> Value:
    """The whole part of `span` times the fraction that the bits spell."""
    if isinstance(bits, Complex):
        low, high = bits.real.bits("u"), bits.imag.bits("u")
        fraction = high * span
        carry = fraction + _high_product(low, span) < fraction
        return _high_product(high, span) + carry.to(UINT64)
    if bits.dtype is UINT32:
        return bits.to(UINT64) * (span & _LOW) >> 32
    return _high_product(bits, span)


def _bits_for(span: int) -> DType:
    """Enough bits that no value is more likely than another by over one part in 2^24."""
    needed = (span - 1).bit_length() + (24 if span & span - 1 else 1)
    return UINT32 if needed <= 32 else UINT64 if needed <= 64 else WIDE_BITS


def _round_down(n: int, dtype: DType) -> int:
    """The greatest value of `dtype` that is at most `n`."""
    dropped = max(0, abs(n).bit_length() - _DIGITS.get(dtype, 64))
    return n >> dropped << dropped


def _random(input: View, low: int, high: int | None, state: State) -> Node:
    dtype = input.dtype
    least, most = dtype.limits
    last = high - 1 if high is not None else 1 << _DIGITS[dtype] if dtype.is_float else most
    given = f"from is {low} and to is {last + 1}"
    require(least <= low and last <= most, f"{given}, but the values must fit {dtype.acl_name}")
    first, last = -_round_down(-low, dtype), _round_down(last, dtype)
    require(first <= last, f"{given}, but {dtype.acl_name} must have a value in that range")
    span, whole = last - first + 1, UINT64 if dtype is UINT64 else INT64
    is_full = span == 1 << 64

    def expression(bits: Value, first: Value, span: Value) -> Value:
        return first + (bits if is_full else _below(bits, span)).to(whole)

    def lower(plan: Plan, out: View) -> None:
        bounds = [number(plan, first, whole), number(plan, span % (1 << 64), UINT64)]
        drawn = UINT64 if is_full else _bits_for(span)
        map_draws(plan, expression, [out], bounds, state, drawn, "random")

    return drawn_like(input, lower)


@operator(
    "InplaceRandom(selfRef, from=from_, to, seed, offset)",
    "InplaceRandomWithoutFromTo(selfRef, seed, offset)",
    dtypes=_COUNTABLE,
)
def random(
    input: View, from_: int = 0, to: int | None = None, *, seed: Integer, offset: Integer
) -> Node:
    """Whole numbers from [from_, to), in the shape and dtype of `input`.

    Without `to` they reach the dtype's maximum, or for a float 2 to the power of its precision.
    No number is more likely than another by over one part in 2^24.
    """
    return _random(input, from_, to, State(seed, offset))


@operator(
    "InplaceRandomTensor(selfRef, from=from_, to, seed, offset, offset_increment)",
    "InplaceRandomWithoutFromToTensor(selfRef, seed, offset, offset_increment)",
    dtypes=_COUNTABLE,
    others=STATE_DTYPES,
)
def _random_tensor(
    input: View,
    from_: int = 0,
    to: int | None = None,
    *,
    seed: View,
    offset: View,
    offset_increment: Integer,
) -> Node:
    """`random`, with the state in tensors."""
    return _random(input, from_, to, stored_state(seed, offset, offset_increment))


def _checked_toss(word: Value, p: Value) -> Value:
    fail_where(~((p >= 0) & (p <= 1)))
    return happens(word, p)


@operator(
    "InplaceBernoulli(selfRef, p: Scalar, seed, offset)",
    "InplaceBernoulliTensor(selfRef, p, seed, offset)",
    dtypes=ORDERED,
    others={"p": FLOATS},
)
def bernoulli(input: View, p: Operand | None = None, *, seed: Integer, offset: Integer) -> Node:
    """Ones with probability `p`, and zeros, in the shape and dtype of `input`.

    Without `p`, `input` holds the probabilities.
    """
    chance = p or input
    if not chance.is_scalar:
        check_dtype(chance.name, chance.dtype, FLOATS)
        check_expands(chance, input.shape)

    def lower(plan: Plan, out: View) -> None:
        toss = happens if chance.is_scalar else _checked_toss
        fault = f"{chance.name} has an element that is not from 0 to 1"
        map_draws(plan, toss, [out], [chance], State(seed, offset), UINT32, "bernoulli", fault)

    return drawn_like(input, lower, [is_probability(chance)] if chance.is_scalar else [])


gradient(random, input=lambda: None)
gradient(bernoulli, input=lambda: None, p=lambda: None)
