"""The scan and row-wise engines, on lines of every length, layout and aliasing."""

import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, to_numpy, to_torch
from support.axes import random_shape, seeds

import aclops
from aclops.measure.ulps import ulps

# Short rows and small tiles, transposed, with a last slab; lines in pieces; the longest tiles.
EDGES = [((1001, 3), 1), ((70, 32), 1), ((3, 130, 17), 2), ((99, 20, 2), 1), ((65, 2, 3, 5), 2)]
EDGES += [((140_001,), 0), ((50_001, 3), 0), ((2, 70_001), 1), ((512, 140), 0), ((513, 9), 0)]
EDGES += [((100, 400, 2), 1), ((3, 9000), 1)]  # what softmax keeps outgrows the stack


def check(name, x, dim, seed):
    """Contiguous, strided between guards, and in place."""
    want = to_numpy(getattr(torch, name)(to_torch(x), dim))
    context = f"{name} {x.shape} {dim}"
    for strided in (False, True):
        guard = Guarded(seed, strided=strided)
        source, outputs = guard.copy(x), list(want) if name == "cummax" else [want]
        for first in (guard.like(x), source):
            out = (first, *map(guard.like, outputs[1:]))
            got = getattr(aclops, name)(source, dim, out=out if out[1:] else first)
            assert_close(got, want, name == "softmax", f"{context} {source.strides}")
        guard.check()


@pytest.mark.parametrize("name", ["cumsum", "cummax", "softmax"])
def test_each_way_through_the_engines(name):
    for seed, (shape, dim) in enumerate(EDGES):
        check(name, Maker("float32", seed)(shape).round(), dim, seed)


@pytest.mark.parametrize("name", ["cumsum", "cummax", "softmax"])
@pytest.mark.parametrize("seed", seeds(1, 30))
def test_any_shape_axis_and_strides(name, seed):
    make = Maker("float32", seed)
    for _ in range(12):
        shape = random_shape(make.rng)
        check(name, make(shape).round(), int(make.rng.integers(len(shape))), seed)


@pytest.mark.parametrize("shape", [(1 << 21,), (1 << 15, 40)])
def test_a_running_sum_is_rounded_once(shape):
    x = Maker("float32")(shape, 0, 1)
    assert ulps(aclops.cumsum(x, 0), np.cumsum(x, 0, np.float64)).max() <= 0.51


@pytest.mark.parametrize("rows", [1, 100])
def test_a_running_product_overflows_only_if_a_result_does(rows):
    x = np.tile([1e-300, 1e300, 1e300, 1e-300], (rows, 10))
    assert_close(aclops.cumprod(x, 1), np.cumprod(x, 1))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("length", [5, 100, 70_000])
def test_softmax_of_huge_masked_and_spoilt_lines(name, length):
    x = Maker("float32")((70 if length == 5 else 6, length))
    x[0] += 1e4
    x[1, ::2] = x[2] = -np.inf
    x[3, -1], x[4, 0] = np.nan, np.inf
    for values, dim in [(x, 1), (x.T.copy(), 0)]:
        want = getattr(torch, name)(to_torch(values).double(), dim).float()
        assert_close(getattr(aclops, name)(values, dim), to_numpy(want))
