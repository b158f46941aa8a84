"""The kernels under products and convolutions, on random shapes and layouts."""

import itertools

import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.phases import assert_refused, phase_one, status_of
from test_operators import OPERATORS

import aclops
from aclops.calls import python_api
from aclops.kernels.gemm import contract

DTYPES = ["float32", "float32", "float16", "float32", "bfloat16", "float64"]


def seeds(quick):
    return [
        *range(quick),
        *(pytest.param(s, marks=pytest.mark.exhaustive) for s in range(quick, 60)),
    ]


def exactly(function, dtype, *arguments):
    wide = [x.astype(np.float64) if isinstance(x, np.ndarray) else x for x in arguments]
    results = to_numpy(function(*to_torch(wide)))
    return [r.astype(dtype) for r in (results if isinstance(results, tuple) else [results])]


def permuted(rng, array):
    """A copy without gaps, with its axes in a random order in memory."""
    order = rng.permutation(array.ndim)
    return array.transpose(order).copy().transpose(np.argsort(order))


def layouts(rng, number):
    guard = Guarded(number, strided=number % 3 == 2)
    if number % 3 == 1:
        return guard, lambda array: permuted(rng, array)
    return guard, guard.copy


@pytest.mark.parametrize("seed", seeds(6))
def test_random_products(seed):
    rng, make = np.random.default_rng(seed), Maker(DTYPES[seed % 6], seed)
    for number in range(12):
        m, k, n = (int(2 ** rng.uniform(0, top)) for top in rng.permutation([7, 9, 11]))
        batch = [int(rng.integers(1, 4)) for _ in range(rng.integers(3))]
        a, b = ([int(rng.choice([1, length])) for length in batch] for _ in range(2))
        a, b = make((*a, m, k), -1, 1), make((*b, k, n), -1, 1)
        (want,) = exactly(torch.matmul, make.dtype, a, b)
        guard, place = layouts(rng, number)
        got = aclops.matmul(place(a), place(b), out=place(np.full_like(want, np.nan)))
        assert_close(got, want, 2, f"{a.shape} {b.shape}")
        a, b, c = a.reshape(-1, m, k)[0], b.reshape(-1, k, n)[0], make((m, n))
        total = place(c)
        aclops.addmm(total, place(a), place(b), out=total)
        assert_close(total, exactly(torch.addmm, make.dtype, c, a, b), 2, f"{m, k, n}")
        guard.check()


def random_convolution(rng, make):
    axes, groups = int(rng.integers(1, 4)), int(rng.choice([1, 1, 1, 2, 3, 23]))
    cin, cout = (int(2 ** rng.uniform(0, 1.2 if groups > 2 else 7 - axes / 2)) for _ in range(2))
    taps = rng.choice([1, 2, 3, 3, 5, 70 if axes == 1 else 3], axes)
    stride, dilation = rng.choice([1, 1, 1, 2, 3, 9], axes), rng.choice([1, 1, 1, 2, 6], axes)
    padding, transposed = rng.integers(0, 4, axes), bool(rng.integers(3) == 0)
    size = rng.integers(1, [900, 45, 7][axes - 1], axes)
    size += 2 * padding if transposed else (taps - 1) * dilation
    extra = rng.integers(0, np.maximum(stride, dilation)) * transposed
    x = make((int(rng.integers(1, 4)), groups * cin, *size), -1, 1)
    w = make((groups * cin, cout, *taps) if transposed else (groups * cout, cin, *taps), -1, 1)
    lists = [values.tolist() for values in (stride, padding, dilation, extra)]
    return x, w, make((groups * cout,), -1, 1), [*lists[:3], transposed, lists[3], groups]


@pytest.mark.parametrize("seed", seeds(6))
def test_random_convolutions(seed):
    rng, make = np.random.default_rng(seed), Maker(DTYPES[seed % 6], seed)
    backward = torch.ops.aten.convolution_backward
    for number in range(9):
        x, w, bias, settings = random_convolution(rng, make)
        context, cube = f"{x.shape} {w.shape} {settings}", int(rng.integers(2))
        (want,) = exactly(torch.convolution, make.dtype, x, w, bias, *settings)
        if want.size > 1 << 19:
            continue
        guard, place = layouts(rng, number)
        got = place(np.full_like(want, np.nan))
        aclops.convolution(*map(place, (x, w, bias)), *settings, cube_math_type=cube, out=got)
        assert_close(got, want, 4, context)
        grad, rest = make(want.shape, -1, 1), [list(bias.shape), *settings, [True] * 3]
        got = tuple(place(np.full_like(array, np.nan)) for array in (x, w, bias))
        aclops.convolution_backward(*map(place, (grad, x, w)), *rest, cube_math_type=cube, out=got)
        assert_close(got, exactly(backward, make.dtype, grad, x, w, *rest), 8, context)
        guard.check()


@pytest.mark.parametrize("channels_last", [False, True])
def test_winograd_in_two_dimensions(channels_last):
    make = Maker("float32")
    x, w, bias = make((2, 70, 13, 9), -1, 1), make((67, 70, 3, 3), -1, 1), make((67,))
    x = np.moveaxis(np.moveaxis(x, 1, 3).copy(), 3, 1) if channels_last else x
    settings = [1], [1], [1], False, [0], 1
    executor = aclops.plan(aclops.convolution, x, w, bias, *settings, cube_math_type=1)
    assert "Winograd" in executor.steps[-1].name
    assert executor.outputs[0].flags.c_contiguous != channels_last
    assert_close(executor.run(), exactly(torch.convolution, x.dtype, x, w, bias, *settings), 8)


@pytest.mark.parametrize("shape", [(1, 2000, 300), (5, 3000, 40), (40, 9000, 30), (300, 700, 200)])
@pytest.mark.parametrize("transposed", [False, True])
def test_any_thread_count_gives_the_same_bits(shape, transposed):
    make, (m, k, n) = Maker("float32"), shape
    a, b = make((m, k)), make((n, k)).T if transposed else make((k, n))
    results = []
    for threads in (1, 2, 7):
        aclops.set_num_threads(threads)
        results.append(aclops.mm(a, b))
        assert_same_bits(results[-1], results[0])
    assert_close(results[0], exactly(torch.mm, a.dtype, a, b), 2)


def test_a_long_sum_stays_accurate():
    a, b = np.full((20, 1 << 18), 0.1, np.float32), np.ones((1 << 18, 20), np.float32)
    for rows, right in itertools.product((1, 6, 20), (b, np.asfortranarray(b))):
        assert_close(aclops.mm(a[:rows], right), np.full((rows, 20), a[0, 0] * 2**18), 2)


def test_the_workspace_holds_no_unfolded_input():
    w = np.empty((64, 64, 3, 3), np.float32)
    x, out = np.empty((2, 4, 64, 256, 256), np.float32)
    settings = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
    assert phase_one("aclnnConvolution", x, w, None, *settings, out, 0)[0] < 3 << 20
    grads = np.empty_like(x), np.empty_like(w), None
    mask = [True, True, False]
    assert (
        phase_one("aclnnConvolutionBackward", out, x, w, [], *settings, mask, 0, *grads)[0]
        < 4 << 20
    )


def test_huge_settings_need_no_huge_patch():
    x, w, big = np.ones((1, 1, 3, 3), np.float32), np.ones((1, 1, 3, 3), np.float32), 2**31 - 1
    assert aclops.conv2d(x, w, stride=big, padding=big)[0, 0].tolist() == [
        [0] * 3,
        [0, 9, 0],
        [0] * 3,
    ]
    assert (aclops.conv2d(x, w, dilation=big, padding=big) == 1).all()
    patches = np.arange(4.0 * 300 * 300).reshape(4, 1, 300, 300)
    got = aclops.conv_transpose2d(np.ones((1, 4, 2, 2)), patches, stride=300)
    assert (got[0, 0] == np.tile(patches.sum((0, 1)), (2, 2))).all()


GOOD = {
    "input": np.zeros((1, 4, 5, 5), "f4"), "weight": np.zeros((6, 2, 3, 3), "f4"), "bias": None,
    "stride": [1, 1], "padding": [0, 0], "dilation": [1, 1], "transposed": False,
    "output_padding": [0, 0], "groups": 2, "out": np.zeros((1, 6, 3, 3), "f4"), "cube": 0,
}  # fmt: skip


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"stride": [0, 1]}, "stride"),
        ({"stride": [1, 1, 1]}, "stride"),
        ({"stride": []}, "stride"),
        ({"padding": [-1, 0]}, "padding"),
        ({"padding": [2**62, 0]}, "padding"),
        ({"dilation": [0]}, "dilation"),
        ({"dilation": [3]}, "too small"),
        ({"groups": 0}, "groups"),
        ({"groups": 4}, "groups"),
        ({"groups": 1}, "channels"),
        ({"bias": np.zeros(5, "f4")}, "bias"),
        ({"weight": np.zeros((6, 2, 3, 3), "f8")}, "weight"),
        ({"weight": np.zeros((6, 2, 0, 3), "f4")}, "tap"),
        (
            {"weight": np.zeros((4, 3, 3, 3), "f4"), "transposed": True, "output_padding": [1]},
            "less",
        ),
        ({"cube": 5}, "cubeMathType"),
    ],
)
def test_refusals(change, word):
    assert phase_one("aclnnConvolution", *GOOD.values())[2] == 0
    assert_refused(status_of("aclnnConvolution", *(GOOD | change).values()), 161002, word)


@pytest.mark.parametrize("seed", seeds(3))
def test_random_depthwise_convolutions_with_channels_last(seed):
    rng, make = np.random.default_rng(seed), Maker(DTYPES[seed % 6], seed)
    for number in range(5):
        channels, taps = int(rng.integers(16, 50)), rng.integers(1, [8, 6])
        stride, padding = rng.integers(1, [4, 3]).tolist(), rng.integers(0, 4, 2).tolist()
        settings = stride, padding, [int(rng.integers(1, 3)), 1], False, [0, 0], channels
        x = make((2, *(2 * taps + rng.integers(0, 19, 2)), channels), -1, 1).transpose(0, 3, 1, 2)
        w, bias = make((channels, 1, *taps), -1, 1), make((channels,), -1, 1)
        (want,) = exactly(torch.convolution, make.dtype, x, w, bias, *settings)
        guard = Guarded(number, strided=False)
        got = guard.like(want.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        aclops.convolution(x, w, bias, *settings, out=got)
        assert_close(got, want, 4, f"{x.shape} {w.shape} {settings}")
        rest, grad = [[channels], *settings, [True, False, False]], np.zeros_like(x)
        aclops.convolution_backward(got, x, w, *rest, out=grad)
        wanted = to_torch([array.astype(np.float64) for array in (got, x, w)])
        want = torch.ops.aten.convolution_backward(*wanted, *rest)[0]
        assert_close(grad, to_numpy(want).astype(make.dtype), 8)
        guard.check()


def test_a_constant_has_one_panel_width_for_any_rows(monkeypatch):
    layouts, pack = set(), contract.prepacked
    monkeypatch.setattr(contract, "prepacked", lambda *a: layouts.add(a[2:]) or pack(*a))
    make = Maker("float32")
    w, compiled = make((200, 120)), aclops.compile(lambda x, w: x @ w, constants=1)
    for rows in (5, 8, 20, 66):
        x = make((rows, 200))
        assert_close(compiled(x, w), exactly(torch.mm, "float32", x, w)[0], 10)
    assert len(layouts) == 1


def test_blocked_products_replay_their_plans_for_new_rows(monkeypatch):
    planned, choose = [], contract.choose_blocks
    monkeypatch.setattr(contract, "choose_blocks", lambda *a: planned.append(1) or choose(*a))
    make = Maker("float32")
    x, w = make((300, 150)), make((150, 130))
    mm, whole = python_api.function(OPERATORS["mm"].python_form), aclops.mm(x, w)
    for rows in range(100, 300):
        assert_same_bits(mm(x[:rows], w), whole[:rows])
    assert 1 < len(planned) < 30
