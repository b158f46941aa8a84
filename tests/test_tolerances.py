"""No spec lets a 16-bit result or gradient pass that is 10% off."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.arrays import HALVES, Ulps, assert_close, flat, is_half, np_dtype
from support.autograd import assert_gradients, cases
from support.spec import SPECS
from test_gradient_rules import RULED
from test_operators import OPERATORS, samples

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:overflow:RuntimeWarning")

FACTORS = 0.9, 1.1


def scaled(array, factor, dtype):
    return np.array(array.astype(float) * factor).astype(dtype)


def passes(comparison, *arguments):
    try:
        comparison(*arguments)
    except AssertionError:
        return False
    return True


def passes_as_result(name, got, want):
    return passes(assert_close, got, want, SPECS[name].slack, name, SPECS[name].ulps)


def passes_as_gradient(name, got, want):
    case = SimpleNamespace(name=name, label=name, places=[0], arrays=[got])
    return passes(assert_gradients, case, [got], [want.astype(float)])


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
@pytest.mark.parametrize("accepts", [passes_as_result, passes_as_gradient])
def test_one_element_that_is_off_fails_for_every_spec(accepts, size, dtype):
    want = scaled(np.array([-2, -1, 0.5, 1, 1.5]), size, np_dtype(dtype))
    for name in SPECS:
        assert accepts(name, want, want), name
        for factor in FACTORS:
            got = scaled(want, np.array([1, 1, 1, factor, 1]), want.dtype)
            assert not accepts(name, got, want), name


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("factor", FACTORS)
def test_no_slack_and_no_ulps_admit_it(dtype, factor):
    want = np.ones(3, np_dtype(dtype))
    assert not passes(assert_close, scaled(want, factor, want.dtype), want, 1e9, "", Ulps(4, 4, 1))
    for beyond in [(5, 0, 0), (0, 5, 0), (0, 0, 2)]:
        assert not passes(Ulps, *beyond)


def in_halves(names):
    return [(n, d.name) for n in names for d in OPERATORS[n].dtypes if d.name in HALVES]


def assert_all_fail(accepts, name, wanted, dtype):
    """But for tensors of zeros and rounding noise, of which a tenth means nothing."""
    for want in wanted:
        sizes = np.abs(want.astype(float))
        if ((sizes > 1e-3) & (sizes < 5e4)).any():
            assert not any(accepts(name, scaled(want, f, dtype), want) for f in FACTORS)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "dtype"), in_halves(sorted(SPECS)))
def test_each_result_of_each_sample(name, dtype):
    for want in flat([sample.want for sample in samples(name, dtype)]):
        if is_half(want.dtype):
            assert_all_fail(passes_as_result, name, [want], want.dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "dtype"), in_halves(RULED))
def test_each_gradient_of_each_sample(name, dtype):
    for case in cases(name, dtype):
        try:
            _, _, wanted = case.reference(1)
        except (RuntimeError, IndexError, ValueError):
            continue
        assert_all_fail(passes_as_gradient, name, wanted, np_dtype(dtype))
