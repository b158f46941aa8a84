"""Grid sampling against PyTorch in every mode and layout, and on grids that point nowhere."""

import itertools

import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_same_bits, to_numpy, to_torch
from support.images import channels_last, fenced

import aclops

# The rank, the mode and the padding.
SAMPLINGS = [s for s in itertools.product((2, 3), range(3), range(3)) if s[:2] != (3, 2)]
QUICK = [(2, 0, 0), (2, 0, 2), (2, 1, 1), (2, 2, 1), (3, 0, 1)]
each_sampling = pytest.mark.parametrize(
    ("rank", "mode", "padding"),
    [pytest.param(*s, marks=() if s in QUICK else pytest.mark.exhaustive) for s in SAMPLINGS],
)


def both_ways(grad, x, grid, *settings):
    name = f"grid_sampler_{x.ndim - 2}d"
    gradients = getattr(aclops, f"{name}_backward")(grad, x, grid, *settings)
    return [getattr(aclops, name)(x, grid, *settings), *gradients]


@each_sampling
def test_values_and_gradients(rank, mode, padding):
    make = Maker("float64", mode + padding)
    for channels, aligned in ((1, True), (3, False), (21, False), (16, True)):
        x, grid = (
            make((2, channels, *(7, 1, 6)[-rank:])),
            make((2, *(2, 9, 31)[-rank:], rank), -3, 3),
        )
        grad, settings = make((2, channels, *grid.shape[1:-1])), (mode, padding, aligned)
        inputs = [tensor.requires_grad_() for tensor in to_torch([x, grid])]
        out = torch.grid_sampler(*inputs, *settings)
        want = to_numpy([out, *torch.autograd.grad(out, inputs, to_torch(grad))])
        got = both_ways(fenced(grad), fenced(x), fenced(grid), *settings)
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_allclose(ours, theirs, 0, 1e-10)
        last = both_ways(fenced(channels_last(grad)), fenced(channels_last(x)), grid, *settings)
        assert_same_bits(last, got)


@each_sampling
def test_wild_points_stay_inside(rank, mode, padding):
    wild = np.array([np.nan, np.inf, -np.inf, 1e308, -1e308, 2.0**31, -(2.0**32), 2.0**63])
    grid = np.zeros((1, *[1] * (rank - 2), rank, len(wild), rank))
    for axis in range(rank):
        grid[..., axis, :, axis] = wild
    for layout, at_end in itertools.product((np.array, channels_last), (False, True)):
        x = fenced(layout(np.full((1, 3, *[4] * rank), 5.0)), at_end)
        grad = np.ones((1, 3, *grid.shape[1:-1]))
        out, grad_x, _ = both_ways(grad, x, fenced(grid), mode, padding, False)
        if padding == 0:
            assert not out.any() and not grad_x.any()
        elif mode == 2:
            assert np.isnan(out[..., :3]).all() and np.allclose(out[..., 5:], 5)
        else:
            assert (out == 5).all() and grad_x.sum() == grad.size
