"""The reduce engine: its accuracy, NaN, and seeded shapes, strides and aliasing."""

import math

import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.axes import random_shape, seeds
from support.phases import assert_refused, run, status_of

import aclops
from aclops.measure.ulps import ulps


@pytest.mark.parametrize("seed", seeds(3, 60))
def test_any_shape_axes_and_strides(seed):
    """The numbers are whole, so that a sum is exact in any order."""
    make = Maker("float32", seed)
    for _ in range(12):
        shape, guard = random_shape(make.rng), Guarded(seed)
        dims = tuple(axis for axis in range(len(shape)) if make.rng.random() < 0.5) or (0,)
        x = guard.copy(make(shape).round())
        if make.rng.random() < 0.2:
            x = np.broadcast_to(x[..., :1], shape)
        want = x.sum(dims)
        got = aclops.sum(x, dims, out=guard.like(np.asarray(want)))
        np.testing.assert_array_equal(got, want, f"{shape} {x.strides} {dims}")
        want = x.max(dims[0]), x.argmax(dims[0])
        got = aclops.max(x, dims[0], out=tuple(guard.like(np.asarray(a)) for a in want))
        np.testing.assert_array_equal(got, want, f"{shape} {x.strides} {dims[0]}")
        guard.check()


@pytest.mark.parametrize("dim", [0, 1])
def test_the_output_may_be_any_line_of_the_input(dim):
    for place in (0, 150, -1):
        x = Maker("float32")((300, 301)).round()
        want = x.sum(dim)
        aclops.sum(x, dim, out=np.moveaxis(x, dim, 0)[place])
        np.testing.assert_array_equal(np.take(x, place, dim), want)


@pytest.mark.parametrize("shape", [(1 << 23,), (1 << 21, 3), (1 << 17, 70)])
def test_the_error_of_a_sum_does_not_grow_with_its_length(shape):
    """Equal terms make rounding errors add up. A plain loop is wrong by 10^4 ULP or more."""
    x = np.full(shape, 0.1, np.float32)
    exact = np.full(shape[1:], shape[0] * np.float64(x.flat[0]))
    assert ulps(aclops.sum(x, 0), exact).max() <= 8
    assert ulps(aclops.mean(x, 0), exact / shape[0]).max() <= 8
    assert ulps(aclops.norm(x, 2, 0), exact / math.sqrt(shape[0])).max() <= 8


def test_16_bit_sums_round_once():
    assert aclops.sum(np.ones(40_000, np.float16)) == 40_000
    assert aclops.mean(np.full(1000, 60_000, np.float16)) == 60_000


@pytest.mark.parametrize(("dtype", "mean"), [("float32", 1e6), ("float64", 1e14)])
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("first", ["typical", "outlier"])
def test_variance_with_a_large_mean(dtype, mean, dim, first):
    x = (Maker("float64")((50_000, 3), -1, 1) + mean).astype(dtype)
    if first == "outlier":
        x[0] += 1000
    near = x.astype(np.float64) - mean  # exact
    exact = [math.fsum((line - math.fsum(line) / line.size) ** 2) / line.size for line in near.T]
    got = aclops.var(x.T.copy() if dim else x, dim, correction=0)
    assert ulps(got, np.array(exact)).max() <= (1 if dtype == "float32" else 16)


def test_equal_elements_have_no_variance():
    for dtype in ("float32", "float64"):
        assert aclops.var(np.full(10_001, 1e9 / 3, dtype)) == 0


@pytest.mark.parametrize("name", ["amax", "amin", "argmax", "argmin", "max", "min", "aminmax"])
@pytest.mark.parametrize("length", [7, 70, 40_001])
def test_nan_wins_from_any_place(name, length):
    places = sorted({*range(0, length, length // 37 + 1), length - 1})
    x = Maker("float32")((len(places), length))
    x[:, length // 3], x[:, length // 2] = np.inf, -np.inf
    x[::2, -1] = x[range(len(places)), places] = np.nan
    for values, dim in [(x, 1), (x.T.copy(), 0), (x[len(x) // 2], 0)]:
        want = to_numpy(getattr(torch, name)(to_torch(values), dim=dim))
        assert_close(getattr(aclops, name)(values, dim=dim), want, 0)


@pytest.mark.parametrize("value", [-np.inf, 0, np.inf])
def test_the_first_of_equal_extremes_wins(value):
    x = np.full((3, 5, 30_000), value, np.float32)
    for view in (x, x.T):
        assert not any(aclops.argmax(view, dim).any() for dim in (None, 0, 1, 2))
        assert not any(aclops.argmin(view, dim).any() for dim in (None, 0, 1, 2))


@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_any_and_all_stop_early_only_when_they_may(dtype):
    places = [0, 16_383, 16_384, 50_000, 399_999]
    x = np.zeros((len(places) + 1, 400_000), dtype)
    x[[0, 1, 3, 4, 5], places] = 1
    want = [True, True, False, True, True, True]
    assert aclops.any(x, 1).tolist() == [bool(aclops.any(row)) for row in x] == want
    assert (~aclops.all(x == 0, 1)).tolist() == want
    assert aclops.any(x.reshape(6, 4, -1)[:, :, :-1], (1, 2)).tolist() == [*want[:5], False]


@pytest.mark.parametrize("shape", [(300_001,), (30_001, 9), (3, 100_003)])
def test_every_thread_count_gives_the_same_bits(shape):
    x, results = Maker("float32")(shape), []
    for threads in (1, 2, 7):
        aclops.set_num_threads(threads)
        results.append([aclops.sum(x, 0), aclops.sum(x, -1), aclops.cumsum(x, 0)])
        assert_same_bits(results[-1], results[0])


def test_a_histogram_of_the_whole_float_range_counts_every_element():
    x = np.array([3e38, -3e38, 1e37, 2e38], np.float32)
    assert aclops.histc(x, 4).tolist() == [1, 0, 1, 2]


@pytest.mark.parametrize("bad", [-1, 4, 2**62])
def test_a_value_without_a_bin_is_a_fault(bad):
    guard = Guarded(0, strided=False)
    out = guard.like(np.zeros(4, np.int64))
    status = status_of("aclnnBincount", np.array([1, bad, 3]), None, 0, out)
    assert_refused(status, 507035, f"holds {bad},", "less than 4")
    guard.check()


def test_bincount_reports_the_length_needed():
    out = np.full(9, -1)
    run("aclnnBincount", np.array([1, 4, 1]), None, 2, out)
    assert aclops.acl.aclGetViewShape(out) == ([5], 0)
    assert out.tolist() == [0, 2, 0, 0, 1, 0, 0, 0, 0]
