"""The kernels of depthwise convolution, forward and backward, in both layouts."""

import random

import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.images import channels_last, fenced

import aclops
from aclops.kernels.conv import planes

LAYOUTS = [np.array, channels_last]


def convolve(x, w, bias, grad, settings, layout, at_end=True):
    """The output, and the gradients of the input and the filter, all beside a fence."""
    x, grad, y, grad_x = (fenced(layout(a), at_end) for a in (x, grad, grad, x))
    grad_w, wanted = fenced(w, at_end), [True, True, False]
    aclops.convolution(x, w, bias, *settings, out=y)
    aclops.convolution_backward(grad, x, w, [len(w)], *settings, wanted, out=(grad_x, grad_w))
    return y, grad_x, grad_w


def problem(make, shape, taps, stride, padding):
    x, w, bias = make(shape, -1, 1), make((shape[1], 1, *taps), -1, 1), make(shape[1:2], -1, 1)
    axes = zip(shape[2:], taps, stride, padding, strict=True)
    grad = make((*shape[:2], *((n + 2 * p - k) // s + 1 for n, k, s, p in axes)), -1, 1)
    return x, w, bias, grad, (stride, padding, [1, 1], False, [0, 0], shape[1])


def reference(x, w, bias, grad, settings):
    wide, w, bias, grad = to_torch([array.astype(np.float64) for array in (x, w, bias, grad)])
    y = torch.convolution(wide.requires_grad_(), w.requires_grad_(), bias, *settings)
    results = y.detach(), *torch.autograd.grad(y, (wide, w), grad)
    return tuple(to_numpy(result).astype(x.dtype) for result in results)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stride_of_two_with_any_thread_count(layout):
    given = problem(Maker("float32"), (2, 19, 45, 38), (3, 3), [2, 2], [1, 1])
    got = convolve(*given, layout)
    assert_close(got, reference(*given), 20)
    aclops.set_num_threads(1)
    assert_same_bits(convolve(*given, layout, at_end=False), got)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_infinite_input_reaches_only_the_taps_that_read_it(layout):
    x, *rest = problem(Maker("float32"), (2, 19, 45, 38), (3, 3), [2, 2], [1, 1])
    x[0, 3, 8, -1] = np.inf
    grad_w = convolve(x, *rest, layout)[2]
    assert np.argwhere(~np.isfinite(grad_w)).tolist() == [[3, 0, 1, 2]]


def test_a_graph_finishes_the_planes_in_registers():
    make = Maker("float32")
    x, w, bias, skip, settings = problem(make, (2, 3, 21, 19), (3, 3), [1, 1], [1, 1])
    scale = make((3, 1, 1))

    def block(x, w, bias, scale, skip):
        return aclops.relu(aclops.convolution(x, w, bias, *settings) * scale + skip)

    executor = aclops.plan(aclops.compile(block), x, w, bias, scale, skip)
    assert len(executor.steps) == 1
    assert_close(
        executor.run(), np.maximum(reference(x, w, bias, skip, settings)[0] * scale + skip, 0), 20
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(60))
def test_random_shapes(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(planes, "_PATCH_BYTES", rng.choice([1, 16 << 10]))
    make = Maker(rng.choice(["float32", "float64", "float16", "bfloat16"]), seed)
    taps = [rng.randint(1, rng.choice([3, 7])) for _ in range(2)]
    stride, padding = ([rng.choice(c) for _ in taps] for c in ([1, 2], [0, 1, 2, 3, 20]))
    shape = rng.randint(1, 3), rng.choice([2, 16, 21, 70]), *(k + rng.randint(0, 40) for k in taps)
    given = problem(make, shape, taps, stride, padding)
    for layout in LAYOUTS:
        got = convolve(*given, layout, at_end=seed % 2)
        assert_close(got, reference(*given), 40, f"{shape} {taps} {stride} {padding}")
