"""uint16, uint32 and uint64, for which the reference is NumPy: PyTorch has little arithmetic."""

import numpy as np
import pytest
from support.arrays import assert_close

import aclops
from aclops import aclnn

DTYPES = ["uint64", "uint32", pytest.param("uint16", marks=pytest.mark.exhaustive)]


def sample(dtype, seed):
    """Of every magnitude, and never zero."""
    random, top = np.random.default_rng(seed), np.iinfo(dtype)
    bits = random.integers(top.max, size=(37, 53), dtype=dtype, endpoint=True)
    x = np.maximum(bits >> random.integers(top.bits, size=bits.shape, dtype=dtype), 1)
    x[seed], x[:, seed] = top.max - np.arange(53, dtype=dtype), 1
    return x


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("sub", np.subtract),
        ("floor_divide", np.floor_divide),
        ("fmod", np.fmod),
        ("pow", np.power),
        ("le", np.less_equal),
        ("maximum", np.maximum),
    ],
)
def test_pairs(name, reference, dtype):
    x, y = sample(dtype, 0), sample(dtype, 1)
    assert_close(getattr(aclops, name)(x, y), reference(x, y))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_truncated_quotient(dtype):
    x, y = sample(dtype, 0), sample(dtype, 1)
    assert_close(aclops.div(x, y, rounding_mode="trunc"), x // y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_orders(dtype):
    x = sample(dtype, 2)
    assert_close(aclops.amin(x, 0), x.min(0))
    assert_close(aclops.argmax(x, 0), x.argmax(0))
    assert_close(aclops.topk(x, 5)[0], np.sort(x)[:, :-6:-1])


def test_a_sum_of_uint64_is_never_negative():
    assert aclops.sum(np.array([2**63, 5], np.uint64)).item() == 2**63 + 5


def test_the_c_forms_keep_their_lists():
    x = np.ones(3, np.uint32)
    assert aclnn.aclnnMaximumGetWorkspaceSize(x, x, x.copy())[-1] == 161002
