"""Convolutions of channels-last images with packed filters: in int8, and for inference."""

import numpy as np
import pytest
import torch
from specs.integer import int_conv2d

import aclops


def last(array):
    return array.transpose(0, 3, 1, 2)


def check_integers(rng, shape, columns, taps, groups=1, **settings):
    x = last(rng.integers(-128, 128, shape, np.int8))
    weight = last(rng.integers(-128, 128, (columns, *taps, shape[3] // groups), np.int8))
    bias = rng.integers(-9999, 9999, columns, np.int32)
    settings |= {"groups": groups, "zero_point": int(rng.integers(-128, 128))}
    want = int_conv2d(*map(torch.from_numpy, (x, weight, bias)), **settings).numpy()
    np.testing.assert_array_equal(aclops.int_conv2d(x, weight, bias, **settings), want)


@pytest.mark.parametrize(
    ("shape", "columns", "taps", "settings"),
    [
        ((2, 9, 7, 64), 48, (3, 3), {"padding": (1,)}),
        ((2, 5, 6, 16), 48, (1, 1), {"stride": (2,)}),
        ((1, 8, 9, 16), 48, (2, 3), {"dilation": (2,), "padding": (5, 0), "padding_after": (0, 9)}),
        ((1, 9, 9, 16), 32, (3, 3), {"dilation": (2,), "padding": (2,), "groups": 16}),
    ],
)
def test_integers_are_exact(shape, columns, taps, settings):
    check_integers(np.random.default_rng(0), shape, columns, taps, **settings)


def test_the_largest_sums_are_exact():
    for channels in (1792, 1856):  # Winograd's method would overflow in the second
        x, weight = (
            last(np.full(s, -128, np.int8)) for s in ((1, 10, 10, channels), (48, 3, 3, channels))
        )
        assert (aclops.int_conv2d(x, weight, zero_point=127) == 255 * 128 * 9 * channels).all()


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(60))
def test_random_integer_convolutions(seed):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    groups = int(rng.choice([1, 1, 1, 2, 19]))
    channels, columns = (
        (1, 1) if groups == 19 else rng.choice([1, 3, 7, 24, 32, 64, 67], 2).tolist()
    )
    settings = {"stride": pair(1, 1 + seed % 3), "dilation": pair(1, 1 + seed % 2)}
    settings |= {"padding": pair(0, 4), "padding_after": pair(-1, 4)}
    settings["weight_zero_point"] = (
        rng.integers(-128, 128, columns * groups).tolist() if seed % 5 == 1 else (0,)
    )
    taps = (3, 3) if seed % 6 == 0 else pair(1, 4)
    shape = int(rng.integers(1, 3)), *pair(9, 20), channels * groups
    check_integers(rng, shape, columns * groups, taps, groups, **settings)


@pytest.mark.parametrize(
    ("shape", "columns", "taps", "stride", "groups"),
    [
        ((2, 14, 17, 64), 48, 3, 1, 1),
        ((2, 7, 9, 16), 48, 1, 1, 1),
        pytest.param((1, 13, 9, 6), 70, 3, 2, 2, marks=pytest.mark.exhaustive),
    ],
)
def test_floats_with_a_constant_filter(shape, columns, taps, stride, groups):
    rng = np.random.default_rng(0)
    x = last(rng.standard_normal(shape, np.float32))
    weight = last(rng.standard_normal((columns, taps, taps, shape[3] // groups), np.float32))
    bias, settings = rng.standard_normal(columns, np.float32), ((stride,), (taps // 2,), (1,))
    want = torch.conv2d(
        *(torch.from_numpy(a).double() for a in (x, weight, bias)), *settings, groups
    )
    other = last(rng.standard_normal(want.permute(0, 2, 3, 1).shape, np.float32))

    @aclops.compile(constants=(1, 2))
    def layer(x, weight, bias, other):
        y = aclops.convolution(x, weight, bias, *settings, False, (0,), groups, cube_math_type=1)
        return aclops.relu(y + other)

    got = layer(x, weight, bias, other)
    np.testing.assert_allclose(
        got, np.maximum(want.numpy() + other, 0), atol=2e-5 * want.abs().max()
    )
    aclops.set_num_threads(1)
    np.testing.assert_array_equal(layer(x, weight, bias, other), got)
