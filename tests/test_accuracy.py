"""The vector math keeps the bounds that docs/accuracy.md publishes."""

import mpmath
import numpy as np
import pytest
from benchmarks import math_errors
from benchmarks.math_errors import FUNCTIONS, bound, dtypes_of, evaluate, exact, max_ulps
from support.arrays import assert_same_bits, np_dtype

import aclops
from aclops.measure.ulps import ulps

CASES = [(name, dtype) for name in FUNCTIONS for dtype in dtypes_of(name)]
FULL = [(name, dtype) for name, dtype in CASES if np_dtype(dtype).itemsize > 2]


def quick_cases():
    """The 16-bit types share the code of float32, cos and sin aside, so most are opt-in."""
    for case in CASES:
        is_quick = case in FULL or case[0] in ("cos", "sin", "cosh", "exp")
        yield pytest.param(*case, marks=() if is_quick else pytest.mark.exhaustive)


@pytest.mark.parametrize(("name", "dtype"), list(quick_cases()))
def test_a_sample_keeps_the_bound(name, dtype):
    assert max_ulps(name, dtype, 1 << 14) <= bound(name, dtype) <= 4


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "dtype"), FULL)
def test_a_large_sample_keeps_the_bound(name, dtype):
    assert max_ulps(name, dtype, 1 << 21, seed=1) <= bound(name, dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["cos", "cosh"])
def test_every_float32(name):
    assert math_errors.max_ulps_of_all(name) <= 2


def test_the_list_form_of_cosh_on_every_bfloat16():
    (x,) = math_errors.sample("cosh", "bfloat16", 0)
    assert ulps(aclops.foreach_cosh([x])[0], exact("cosh", x)).max() <= 1


@pytest.mark.parametrize(("name", "dtype"), FULL)
def test_special_values(name, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 3, limits.max, np.inf, np.nan]
    values = np.array([*sizes, *np.negative(sizes)], dtype)
    arguments = [a.ravel() for a in np.meshgrid(*[values] * FUNCTIONS[name].arity)]
    got, want = evaluate(name, *arguments), exact(name, *arguments)
    assert ulps(got, want).max() <= bound(name, dtype)
    # The zeros of sinc have no agreed sign.
    signed = ~np.isnan(want) & ((want != 0) | (name != "sinc"))
    assert np.array_equal(np.signbit(got[signed]), np.signbit(want[signed]))


@pytest.mark.parametrize("name", ["cos", "sin", "tan"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_beside_the_multiples_of_half_pi(name, dtype):
    """Here the remainder cancels. The last two are the worst float32 and float64 there are."""
    turns = np.unique(np.geomspace(1, 2**45, 4000).astype(np.int64))
    with mpmath.workprec(200):
        points = [float(int(n) * mpmath.pi / 2) for n in turns[::10]]
        points += [16367173 * 2.0**72, 6381956970095103 * 2.0**797][: np.dtype(dtype).itemsize // 4]
        x = np.array(points, dtype)
        want = np.array(
            [mpmath.nstr(getattr(mpmath, name)(float(v)), 25) for v in x], np.longdouble
        )
    assert ulps(evaluate(name, x), want).max() <= bound(name, dtype)


@pytest.mark.parametrize(("dtype", "edge"), [("float32", 89.41598), ("float64", 710.4758600739439)])
def test_cosh_is_finite_as_long_as_its_value(dtype, edge):
    words = np.array(edge, dtype).view(f"i{np.dtype(dtype).itemsize}")
    x = (words + np.arange(-40, 40, dtype=words.dtype)).view(dtype)
    fits = np.array([mpmath.cosh(float(v)) <= float(np.finfo(dtype).max) for v in x])
    assert fits.any() and not fits.all()
    for side in (x, -x):
        assert np.array_equal(np.isfinite(aclops.cosh(side)), fits)


@pytest.mark.parametrize(("name", "dtype"), FULL)
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    """Rare arguments send their whole vector down another path, and short rows have their own."""
    arguments = math_errors.sample(name, dtype, 1000)
    order = np.random.default_rng(0).permutation(arguments[0].size)

    def result(chosen):
        got = evaluate(name, *(x[chosen] for x in arguments))
        return np.where(np.isnan(got), np.nan, got)

    whole = result(slice(None))
    for chosen in (order, order[:3], order[3:16]):
        assert_same_bits(result(chosen), whole[chosen])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("erf", mpmath.erf),
        ("erfc", mpmath.erfc),
        ("erfinv", mpmath.erfinv),
        ("i0e", lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x))),
        ("i1e", lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x))),
        ("sinc", mpmath.sincpi),
        ("sigmoid", mpmath.sigmoid),
    ],
)
def test_our_own_references_agree_with_mpmath(name, function):
    dtype = dtypes_of(name)[-1]
    x = np.random.default_rng(0).uniform(*FUNCTIONS[name].span, 60).astype(dtype)
    with mpmath.workprec(120):
        want = np.array([mpmath.nstr(function(float(v)), 25) for v in x], np.longdouble)
    assert np.abs(exact(name, x) / want - 1).max() < np.finfo(dtype).eps / 50


def test_the_measure_counts_units_in_the_last_place():
    got = np.array([1 + 2**-22, 2**-149, np.inf, np.nan, np.nan], np.float32)
    assert ulps(got, np.array([1, 0, 1e39, np.nan, 1])).tolist() == [2, 1, 0, 0, np.inf]


@pytest.mark.parametrize(("dtype", "low"), [("float32", -110), ("float64", -760)])
def test_the_lower_tail_of_sigmoid_is_that_of_exp(dtype, low):
    """Its shorter exponential keeps every subnormal."""
    x = np.append(np.linspace(low, -40, 20_001), [-np.inf, -1e30]).astype(dtype)
    assert (aclops.sigmoid(x) == aclops.exp(x)).all()


def test_gelu_in_its_tails():
    x = np.concatenate([np.linspace(-12.5, 9, 5000), [-13, -20, -3e38, 3e38]]).astype(np.float32)
    want = x * exact("erfc", x.astype(np.float64) * -(0.5**0.5)) / 2
    error = np.abs(aclops.gelu(x) - want)
    assert (error <= np.minimum(3e-7 * np.abs(x), 2e-3 * np.abs(want)) + 1e-36).all()
