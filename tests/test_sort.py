"""The sort engine at its thresholds, on orders that trouble quicksort, and on odd values."""

import itertools

import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_same_bits, np_dtype, to_numpy, to_torch

import aclops

# One for each kind of word: 32 bits, 64 bits, and two limbs.
WORDS = ["float16", "float32", "int64"]
OTHERS = ["bfloat16", "float64", "int16", "int32", "uint8", "int8"]
DTYPES = [*WORDS, *(pytest.param(name, marks=pytest.mark.exhaustive) for name in OTHERS)]


def stable_sort(x, descending=False):
    """The values are taken from `x`, with the signs of its zeros and the bits of its NaNs."""
    indices = to_numpy(torch.sort(to_torch(x), stable=True, descending=descending).indices)
    return np.take_along_axis(x, indices, -1), indices


def patterns(length, dtype):
    make, ramp = Maker(dtype, length), np.arange(length)
    yield make((length,), -30000, 30000)
    yield make((length,), -5, 5, special=True)
    shapes = [ramp, -ramp, 0 * ramp, np.minimum(ramp, length - ramp), ramp % 64, ramp % 4096 == 0]
    for shape in shapes:
        yield (shape * 30000 // max(length, 30000)).astype(make.dtype)
    if make.is_inexact:
        for share in (0.999, 1):
            yield np.where(make.rng.random(length) < share, np.nan, ramp % 99).astype(make.dtype)


def check_ranks(x, ks):
    for largest in (False, True):
        values, indices = stable_sort(x, largest)
        assert_same_bits(aclops.sort(x, descending=largest), (values, indices))
        for k in ks:
            got = aclops.topk(x, k, largest=largest)
            assert_same_bits(got, (values[..., :k], indices[..., :k]), f"top {k}")
            if not largest:
                want = values[..., k - 1 : k], indices[..., k - 1 : k]
                assert_same_bits(aclops.kthvalue(x, k, keepdim=True), want, f"rank {k}")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_short_length(dtype):
    make = Maker(dtype)
    for length in [*range(1, 70), *range(120, 300, 7), 128, 129, 256, 257]:
        check_ranks(make((9, length), -99, 99, special=True), {1, (length + 1) // 2})


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1000, 16_384, 70_001])
def test_awkward_orders(dtype, length):
    rows = np.stack(list(patterns(length, dtype)))
    for threads in (1, 3):  # with one, each row is sorted whole; with three, they share it
        aclops.set_num_threads(threads)
        check_ranks(rows, [1, 16, 100, length // 3, length])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8"])
def test_long_rows_of_bytes(dtype):
    x = Maker(dtype)((2, 140_001), -128, 255)
    for descending in (False, True):
        want = stable_sort(x, descending)
        assert_same_bits(aclops.sort(x, descending=descending), want)
        assert_same_bits(aclops.argsort(x, descending=descending), want[1])


@pytest.mark.parametrize("length", [40, 1000, 40_000])
@pytest.mark.parametrize("spread", [3, 1000, 1 << 30])
def test_wide_keys_that_differ_only_in_their_last_bits(length, spread):
    """Their digests tie, in runs of every length and at both ends of the row."""
    make = Maker("int64", spread)
    centres = make((max(length // spread, 2),), -(2**63), 2**63 - 1 - spread)
    x = make.rng.choice(centres, (3, length)) + make((3, length), 0, spread)
    check_ranks(x, [])


def test_a_sample_that_misleads():
    """The places that choose the splitters hold the least values, so one bucket gets the rest."""
    x = Maker("float32")((1 << 16,), 1, 2)
    k = np.arange(256)
    x[k * 256 + (k * k * 0x9E3779B1 >> 8) % 256] = -k
    check_ranks(x, [x.size // 2])


def test_outputs_large_enough_to_bypass_the_cache():
    x = Maker("float32")((2_100_003,), special=True)
    values, indices = aclops.sort(x)
    assert_same_bits(values, x[indices])
    np.testing.assert_array_equal(values, np.sort(x))
    assert (np.diff(indices)[values[1:] == values[:-1]] > 0).all()
    assert (np.bincount(indices) == 1).all()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_zeros_and_nans_keep_their_bits_and_order(dtype):
    raw = np_dtype(dtype).str.replace("f", "u")
    x = np.array([np.nan, 0.0, -0.0, -np.nan, np.inf, -0.0, np.nan, -np.inf, 0.0], dtype)
    x.view(raw)[6] += 1
    for descending, order in enumerate([[7, 1, 2, 5, 8, 4, 0, 3, 6], [0, 3, 6, 4, 1, 2, 5, 8, 7]]):
        assert_same_bits(aclops.sort(x, descending=bool(descending)), (x[order], np.array(order)))


@pytest.mark.parametrize("name", ["median", "nanmedian"])
@pytest.mark.parametrize("length", [2, 301, 40_000])
def test_medians(name, length):
    rows = np.stack(list(patterns(length, "float32")))
    aclops.set_num_threads(3)
    values, indices = getattr(aclops, name)(rows, 1)
    want = to_numpy(tuple(getattr(torch, name)(to_torch(rows), 1)))
    np.testing.assert_array_equal(values, want[0])
    assert_same_bits(values, rows[np.arange(len(rows)), indices])
    has_number = ~np.isnan(rows).all(1)
    np.testing.assert_array_equal(indices[has_number], want[1][has_number])
    np.testing.assert_array_equal([getattr(aclops, name)(row) for row in rows], values)


def test_every_axis():
    x = Maker("float32")((5, 1, 130, 18))
    for dim, order in itertools.product(range(4), ("C", "F")):
        want = to_numpy(tuple(torch.sort(to_torch(x), dim=dim, stable=True)))
        assert_same_bits(aclops.sort(np.asarray(x, order=order), dim), want)


@pytest.mark.parametrize("right", [False, True])
def test_search_at_every_short_length(right):
    make = Maker("float32")
    for length in [*range(70), 255, 256, 257, 5000]:
        table, queries = np.sort(make((length,), special=True)), make((300,), special=True)
        want = torch.searchsorted(to_torch(table), to_torch(queries), right=right)
        assert_same_bits(aclops.searchsorted(table, queries, right=right), to_numpy(want))


@pytest.mark.parametrize("bad", [-1, 4, 2**62, -(2**63)])
def test_a_sorter_out_of_range_is_a_fault(bad):
    table = np.arange(4, dtype=np.float32)
    with pytest.raises(aclops.AclError, match=f"index {bad}, .* length 4") as error:
        aclops.searchsorted(table, table, sorter=np.array([0, 1, bad, 3]))
    assert error.value.status == 507035
