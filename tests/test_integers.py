"""Integer arithmetic at the ends of each type, against Python's unbounded integers."""

import math

import numpy as np
import pytest
from support.arrays import assert_same_bits

import aclops

DTYPES = ["uint8", "int8", "int16", "int32", "int64"]


def edges(dtype):
    limits = np.iinfo(dtype)
    near = [limits.min, limits.max - 1, -2, 0, 2, limits.bits - 1, -limits.bits]
    values = sorted({n + k for n in near for k in (0, 1) if limits.min <= n + k <= limits.max})
    return np.array(values, dtype)


def wrapped(function, *arrays):
    """`function` of Python integers, cut to the first array's type."""
    dtype = arrays[0].dtype
    exact = np.frompyfunc(function, len(arrays), 1)(*(a.astype(object) for a in arrays))
    return (exact % (1 << 8 * dtype.itemsize)).astype(f"u{dtype.itemsize}").view(dtype)


def power(base, exponent):
    if exponent < 0:
        return base ** (exponent % 2) if abs(base) == 1 else 0
    return pow(base, exponent, 1 << 64)


BINARY = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "pow": power,
    "maximum": max,
    "gcd": math.gcd,
    "bitwise_left_shift": lambda a, b: a << b if 0 <= b < 64 else 0,
    "bitwise_right_shift": lambda a, b: a >> (b if 0 <= b < 64 else 64),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BINARY)
def test_two_operands_wrap(name, dtype):
    a, b = (x.ravel() for x in np.meshgrid(edges(dtype), edges(dtype)))
    assert_same_bits(getattr(aclops, name)(a, b), wrapped(BINARY[name], a, b))


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_operand_wraps(dtype):
    x = edges(dtype)
    assert_same_bits(aclops.abs(x), wrapped(abs, x))
    assert_same_bits(aclops.neg(x), wrapped(lambda n: -n, x))
    assert_same_bits(aclops.sign(x), wrapped(lambda n: (n > 0) - (n < 0), x))


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_the_least_value_over_minus_one(dtype):
    least = np.full(37, np.iinfo(dtype).min, dtype)
    assert_same_bits(aclops.floor_divide(least, -1), least)
    assert_same_bits(aclops.remainder(least, -1), least * 0)


def test_int64_keeps_the_bits_that_float64_lacks():
    x = np.array([2**53, 2**53 + 1, 2**63 - 1])
    assert aclops.eq(x, 2**53 + 1).tolist() == [False, True, False]
    assert aclops.clamp(x, 2**53 + 1, 2**63 - 2).tolist() == [2**53 + 1, 2**53 + 1, 2**63 - 2]
    assert aclops.fill(x, 2**63 - 1).tolist() == [2**63 - 1] * 3
    assert aclops.arange(2**63 - 3, 2**63 - 1).tolist() == [2**63 - 3, 2**63 - 2]


@pytest.mark.parametrize("dtype", DTYPES)
def test_floats_out_of_range_spare_their_neighbours(dtype):
    x = np.tile(np.array([1.9, np.nan, 100.5, np.inf, -0.9, -1e30], np.float32), 20)
    assert aclops.cast(x, dtype)[::2].tolist() == [1, 100, 0] * 20


def test_a_scalar_that_does_not_fit_is_refused():
    x = np.zeros(3, np.int8)
    for function in (aclops.fill, aclops.clamp_min):
        with pytest.raises(aclops.AclError, match="is 128, which does not fit INT8"):
            function(x, 128)
    with pytest.raises(aclops.AclError, match="exponent is -1"):
        aclops.pow(x, -1)
