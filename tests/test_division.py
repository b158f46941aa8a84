"""Quotients, remainders and gcd are exact over the whole range, and never trap."""

import numpy as np
import pytest
from support.arrays import assert_same_bits
from support.phases import assert_refused, run, status_of

import aclops


def integers(dtype, count=300):
    """Every 8-bit value; or the neighbours of each power of two, and values of every length."""
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    if limits.bits == 8:
        return np.arange(limits.min, limits.max + 1).astype(dtype)
    edges = {s * 2**k + d for k in range(limits.bits) for s in (1, -1) for d in (-1, 0, 1)}
    edges = np.array([n for n in sorted(edges) if limits.min <= n <= limits.max], dtype)
    drawn = rng.integers(limits.min, limits.max, count, dtype)
    return np.concatenate([edges, drawn >> rng.integers(0, limits.bits, count, dtype)])


def check_integer_division(a, b):
    with np.errstate(over="ignore"):
        floor, rest = np.floor_divide(a, b), np.fmod(a, b)
        wanted = [floor, np.floor_divide(a - rest, b), rest, np.remainder(a, b)]
    trunc = aclops.div(a, b, rounding_mode="trunc")
    got = [aclops.floor_divide(a, b), trunc, aclops.fmod(a, b), aclops.remainder(a, b)]
    assert_same_bits(got, wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64"])
def test_integer_division_is_exact(dtype):
    values = integers(dtype)
    divisors = values[values != 0]
    check_integer_division(values[:, None], divisors)
    # Estimates go wrong first beside a multiple of the divisor.
    multiples = values[:, None] // divisors[divisors > 0] * divisors[divisors > 0]
    for beside in (multiples - 1, multiples, multiples + 1):
        check_integer_division(beside.T.copy().T, divisors[divisors > 0])


@pytest.mark.exhaustive
def test_every_int16_quotient():
    values = np.arange(-(1 << 15), 1 << 15).astype(np.int16)
    for divisors in np.array_split(values[values != 0], 512):
        with np.errstate(over="ignore"):
            want = values // divisors[:, None]
        assert np.array_equal(aclops.floor_divide(values, divisors[:, None]), want)


@pytest.mark.parametrize("name", ["FloorDivide", "FmodTensor", "RemainderTensorTensor"])
def test_zero_divisor_is_one_fault(name):
    a, b, out = np.arange(37, dtype=np.int32), np.ones(37, np.int32), np.empty(37, np.int32)
    run(f"aclnn{name}", a, b, out)
    b[-1] = 0
    assert_refused(status_of(f"aclnn{name}", a, b, out), 507035, "division by zero")
    run(f"aclnn{name}", a[:-1], b[:-1], out[:-1])


def test_scalar_divisor_may_wrap_to_zero():
    with pytest.raises(aclops.AclError, match="division by zero"):
        aclops.floor_divide(np.ones(3, np.int8), 256)
    assert aclops.floor_divide(np.ones(0, np.int8), 0).size == 0


def floats(dtype, count=300):
    limits, rng = np.finfo(dtype), np.random.default_rng(1)
    edges = [0, 0.1, 1, 3, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    anywhere = np.frombuffer(rng.bytes(count * limits.bits // 8), dtype)
    near = rng.standard_normal(count) * 2.0 ** rng.integers(-30, 30, count)
    sizes = np.concatenate([np.array(edges, dtype), anywhere, near.astype(dtype)])
    return np.concatenate([sizes, -sizes[: len(edges)]])


def without_payloads(x):
    return np.where(np.isnan(x), np.nan, x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_remainders_are_exact(dtype):
    b = floats(dtype)
    a = b[:, None]
    with np.errstate(all="ignore"):
        assert_same_bits(without_payloads(aclops.fmod(a, b)), without_payloads(np.fmod(a, b)))
        np.testing.assert_array_equal(aclops.remainder(a, b), np.remainder(a, b))
        assert_same_bits(without_payloads(aclops.floor_divide(a, b)), without_payloads(a // b))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_gcd(dtype):
    values = integers(dtype, 50)
    assert_same_bits(aclops.gcd(values[:, None], values), np.gcd(values[:, None], values))


@pytest.mark.parametrize(("dtype", "scale"), [("complex64", 1e30), ("complex128", 1e300)])
def test_complex_division_has_the_full_range(dtype, scale):
    a, b = np.array([3 + 4j, 1 - 2j, 1j], dtype), np.array([1 + 2j, 5 + 1j, -2j], dtype)
    for factor in (1, scale, 1 / scale):
        np.testing.assert_allclose(aclops.div(a * factor, b * factor), a / b, 1e-6)
    assert aclops.div(a, np.zeros_like(a))[1] == complex(np.inf, -np.inf)
