"""The window engine against PyTorch: layouts, tiles, large tables, limits and bad indices."""

import itertools
import random
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.arrays import Maker, assert_close, to_numpy, to_torch
from support.images import channels_last, fenced, gradient, rounded_once
from support.phases import assert_refused, phase_one, status_of

import aclops
from aclops.kernels.pool_resize import tables, tiling
from aclops.ops.pool import average, geometry, maximum

aten = torch.ops.aten


def seeds(quick):
    slow = (pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(quick, 120))
    return [*range(quick), *slow]


@pytest.fixture
def draw(seed, monkeypatch):
    """A generator and an image. Tiny tiles and tables make small tensors take every path."""
    rng = random.Random(seed)
    monkeypatch.setattr(tiling, "_TILE_BYTES", rng.choice([64, 2048, 32768]))
    monkeypatch.setattr(tiling, "_MIN_RUN", rng.choice([3, 40]))
    monkeypatch.setattr(tiling, "_PICKED_BYTES", rng.choice([0, 8192]))
    monkeypatch.setattr(tables, "_MAX_CONSTANT_BYTES", rng.choice([0, 1 << 18]))
    # The first seeds share a dtype, and so most of their compiled code.
    dtype = rng.choice(["float32", "float64", "float16", "bfloat16"][: 1 if seed < 10 else 4])
    rank = rng.choice([1, 2, 2, 3])
    lengths = [rng.randint(1, (200, 45, 14)[rank - 1]) for _ in range(rank)]
    shape = rng.randint(1, 2), rng.choice([1, 2, 3, 6, 12, 37, 64]), *lengths
    return rng, Maker(dtype, seed), shape


def check(function, want, *arguments, slack=1):
    """In both layouts, and against a fence at either end."""
    for layout, at_end in itertools.product((np.array, channels_last), (True, False)):
        given = [fenced(layout(a), at_end) if isinstance(a, np.ndarray) else a for a in arguments]
        wanted = want if isinstance(want, tuple) else (want,)
        out = tuple(fenced(layout(np.zeros_like(to_numpy(w))), at_end) for w in wanted)
        function(*given, out=out if len(out) > 1 else out[0])
        assert_close(out, to_numpy(want), slack, function.__name__)


def sliding(rng, lengths, dilated):
    kernel = [rng.randint(1, min(n, rng.choice([3, 11]))) for n in lengths]
    dilation = [
        rng.randint(1, min(20, (n - 1) // (k - 1))) if dilated and k > 1 else 1
        for n, k in zip(lengths, kernel, strict=True)
    ]
    stride = [rng.choice([1, 1, 2, 2, 3, 19]) for _ in lengths]
    padding = [rng.randint(0, k // 2) for k in kernel]
    return kernel, stride, padding, *[dilation] * dilated, rng.random() < 0.5


@pytest.mark.parametrize("seed", seeds(6))
def test_max_pooling(draw):
    rng, make, shape = draw
    x, window = np.round(make(shape, special=True)), sliding(rng, shape[2:], True)
    name = f"max_pool{len(shape) - 2}d"
    out, indices = rounded_once(getattr(F, name))(to_torch(x), *window, True)
    check(getattr(aclops, name), out, x, *window, slack=0)
    check(getattr(aclops, name), (out, indices), x, *window, True, slack=0)
    if len(shape) > 3:
        grad, forward = make(out.shape), lambda x: getattr(F, name)(x, *window)
        backward = getattr(aclops, f"{name}_with_indices_backward")
        want = gradient(forward)(to_torch(grad), to_torch(x))
        check(backward, want, grad, x, to_numpy(indices), *window)


@pytest.mark.parametrize("seed", seeds(6))
def test_average_pooling(draw):
    rng, make, shape = draw
    x, name = make(shape), f"avg_pool{len(shape) - 2}d"
    settings = kept = *sliding(rng, shape[2:], False), rng.random() < 0.5
    if rng.random() < 0.4:
        name, settings, kept = f"adaptive_{name}", [[rng.randint(1, n + 5) for n in shape[2:]]], ()
    want = rounded_once(getattr(F, name))(to_torch(x), *settings)
    check(getattr(aclops, name), want, x, *settings)
    if len(shape) > 3:
        grad = make(want.shape)
        want = gradient(getattr(F, name))(to_torch(grad), to_torch(x), *settings)
        check(getattr(aclops, f"{name}_backward"), want, grad, x, *kept)


@pytest.mark.parametrize("seed", seeds(10))
def test_resizing(draw):
    rng, make, shape = draw
    rank, x = len(shape) - 2, make(shape)
    blending = [["linear1d"], ["bilinear2d", "bicubic2d"] * 2, ["trilinear3d"]][rank - 1]
    blending += ["bilinear2d_aa", "bicubic2d_aa"] * (rank == 2)
    mode = rng.choice([f"nearest{rank}d", f"nearest_exact{rank}d", *blending])
    scales = [rng.choice([0.1, 0.5, 1, 2, rng.uniform(0.2, 3)]) for _ in range(rank)]
    # PyTorch antialiases wrongly to a width of 1.
    size = [
        max(1 + ("aa" in mode), int(n * scale)) for n, scale in zip(shape[2:], scales, strict=True)
    ]
    settings = [rng.random() < 0.3] * (mode in blending) + scales * (rng.random() < 0.5)
    if "aa" in mode and any(a == b for a, b in zip(size, shape[2:], strict=True)):
        settings = settings[:1]  # with a scale there, PyTorch's backward is not its adjoint
    peer = getattr(aten, "_" * ("aa" in mode or "exact" in mode) + f"upsample_{mode}").default
    want = rounded_once(peer)(to_torch(x), size, *settings)
    ours = getattr(aclops, f"upsample_{mode}")
    check(ours, want, x, size, *settings, slack=5 * (mode in blending))
    grad = make(want.shape)
    want = gradient(peer)(to_torch(grad), to_torch(x), size, *settings)
    backward = getattr(aclops, f"upsample_{mode}_backward")
    check(backward, want, grad, size, shape, *settings, slack=10)


@pytest.mark.parametrize("seed", seeds(1))
def test_small_windows_on_a_regular_pattern(draw):
    """These run row by row, where rows at the ends of a tensor take another path."""
    rng, make, _ = draw
    x = np.round(make((1, 2, rng.randint(4, 30), rng.randint(4, 70)), special=True))
    kernel, stride = ([rng.randint(1, most) for _ in range(2)] for most in (4, 2))
    window = kernel, stride, [rng.randint(0, k // 2) for k in kernel]
    settings = *window, [1, 1], rng.random() < 0.5
    out, indices = rounded_once(F.max_pool2d)(to_torch(x), *settings, True)
    check(aclops.max_pool2d, out, x, *settings, slack=0)
    check(aclops.max_pool2d, (out, indices), x, *settings, True, slack=0)
    settings = *window, rng.random() < 0.5, rng.random() < 0.5
    check(aclops.avg_pool2d, rounded_once(F.avg_pool2d)(to_torch(x), *settings), x, *settings)
    size = [rng.randint(n, 3 * n) for n in x.shape[2:]]
    want = rounded_once(aten.upsample_nearest2d)(to_torch(x), size)
    check(aclops.upsample_nearest2d, want, x, size, slack=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("layout", [np.array, channels_last])
@pytest.mark.parametrize("bad", [-1, 16, 1 << 40, -(1 << 63)])
def test_an_index_outside_its_plane_is_a_fault(dtype, layout, bad):
    make = Maker(dtype)
    values, out = layout(make((2, 3, 2, 2))), fenced(layout(make((2, 3, 4, 4))))
    indices = layout(make.index((2, 3, 2, 2), 16))
    indices[1, 2, 1, 0] = bad
    status = status_of("aclnnMaxUnpool2d", values, indices, [4, 4], out)
    assert_refused(status, 507035, f"indices holds {bad}", "16 elements")
    status = status_of("aclnnAdaptiveMaxPool2dBackward", values, out.copy("K"), indices, out)
    assert_refused(status, 507035, f"indices holds {bad}")


@pytest.mark.parametrize("size", [(1, 1), (2, 1)])
@pytest.mark.parametrize("special", [False, True])
def test_large_windows_keep_the_first_maximum_and_the_last_nan(size, special):
    x = np.round(Maker("float32")((2, 19, 23, 70), special=special))
    x[0, 0] = -np.inf
    want = F.adaptive_max_pool2d(to_torch(x), size, True)
    check(aclops.adaptive_max_pool2d, want, x, size, True, slack=0)


@pytest.mark.parametrize("mode", ["nearest2d", "nearest_exact2d"])
@pytest.mark.parametrize(
    ("length", "size", "scale"), [(10, 10, 1.05), (10, 20, 2.07), (14, 46, 0.0), (26, 44, 0.0)]
)
def test_nearest_rounds_like_pytorch(mode, length, size, scale):
    make, settings = Maker("float64"), ([size] * 2, scale, scale)
    x, grad = make((1, 1, length, length)), make((1, 1, size, size))
    peer = getattr(aten, "_" * ("exact" in mode) + f"upsample_{mode}").default
    want = peer(to_torch(x), *settings), gradient(peer)(*to_torch([grad, x]), *settings)
    out = getattr(aclops, f"upsample_{mode}")(x, *settings)
    back = getattr(aclops, f"upsample_{mode}_backward")(grad, settings[0], x.shape, scale, scale)
    assert_close([out, back], to_numpy(want))


def test_of_equal_indices_the_last_stays_and_gradients_add():
    values, indices = np.float32([[[1, 2, 4]]]), np.int32([[[3, 0, 3]]])
    assert aclops.max_unpool2d(values, indices, (1, 2)).tolist() == [[[2, 0, 0, 4, 0, 0]]]
    x = np.zeros((1, 1, 4), np.float32)
    assert aclops.adaptive_max_pool2d_backward(values, x, indices).tolist() == [[[2, 0, 0, 5]]]


def test_results_take_the_layout_of_the_input():
    x = Maker("float32")((2, 3, 8, 8))
    for function in (
        lambda x: aclops.max_pool2d(x, 2, return_indices=True).indices,
        lambda x: aclops.adaptive_avg_pool2d(x, (None, 3)),
        lambda x: aclops.interpolate(x, scale_factor=2),
        lambda x: aclops.grid_sample(x, np.zeros((2, 4, 4, 2), np.float32)),
    ):
        assert function(x).flags.c_contiguous
        assert function(channels_last(x)).transpose(0, 2, 3, 1).flags.c_contiguous
    assert aclops.adaptive_avg_pool2d(x, (None, 3)).shape == (2, 3, 8, 3)


def test_padding_may_differ_between_the_ends(monkeypatch):
    def uneven(*arguments, **keywords):
        return geometry.sliding_axes(*arguments, **keywords, padding_after=(3, 0))

    for module in (average, maximum):
        monkeypatch.setattr(module, "sliding_axes", uneven)
    x, ends = Maker("float32")((1, 3, 10, 23)), (4, 0, 0, 3)
    want = F.avg_pool2d(F.pad(to_torch(x), ends), 3, 2)
    assert_close(aclops.avg_pool2d(x, 3, 2, (0, 4)), to_numpy(want))
    want = F.max_pool2d(F.pad(to_torch(x), ends, value=-np.inf), 3, 2)
    assert_close(aclops.max_pool2d(x, 3, 2, (0, 4)), to_numpy(want), 0)


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 0.01, 50.0, 1e300, np.inf, np.nan])
@pytest.mark.parametrize("mode", ["nearest2d", "bilinear2d", "bicubic2d", "bilinear2d_aa"])
def test_with_any_scale_the_gradient_is_the_transpose(mode, scale, monkeypatch):
    monkeypatch.setattr(tiling, "_TILE_BYTES", 64)
    monkeypatch.setattr(tiling, "_MIN_RUN", 3)
    make, settings = Maker("float64"), [False] * (mode != "nearest2d") + [scale, scale]
    x, grad = fenced(make((1, 1, 30, 41))), fenced(make((1, 1, 50, 33)))
    out = getattr(aclops, f"upsample_{mode}")(x, (50, 33), *settings)
    back = getattr(aclops, f"upsample_{mode}_backward")(grad, (50, 33), x.shape, *settings)
    assert np.vdot(out, grad) == pytest.approx(np.vdot(x, back))


def test_huge_windows_cost_no_more_than_the_input():
    x, most = Maker("float32")((1, 2, 5, 6)), 2**31 - 1
    assert_close(aclops.max_pool2d(x, most, most, most // 2), x.max((2, 3), keepdims=True), 0)
    mean = aclops.avg_pool2d(x, most, most, most // 2, count_include_pad=False)
    assert_close(mean, x.mean((2, 3), keepdims=True))


def test_huge_tables_go_in_the_workspace():
    """Nothing is launched, so the outputs' memory need not exist."""
    x, length = np.zeros((1, 1, 4), np.float32), 2**31 - 1
    out = np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (1, 1, length), (0, 0, 4))
    size, _, status = phase_one("aclnnUpsampleLinear1d", x, [length], False, 0.0, out)
    assert status == 0 and size > 8 * length


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("max_pool2d", (0,), "kernel_size is [0]"),
        ("max_pool2d", (2**31,), "2147483647"),
        ("max_pool2d", ((2, 2, 2),), "1 or 2 entries"),
        ("max_pool2d", (2, -1), "stride is [-1]"),
        ("max_pool2d", (2, 1, 2), "half of kernel_size"),
        ("max_pool2d", (2, 1, 0, 9), "spans 10"),
        ("adaptive_avg_pool2d", ((-1, 2),), "output_size is [-1, 2]"),
        ("interpolate", (2**40,), "size is"),
        ("interpolate", (None, np.nan), "scale_factor is [nan, nan]"),
        ("upsample_nearest2d_backward", ((4, 4), (1, 2, 0, 3)), "input_size"),
    ],
)
def test_bad_settings_are_named(name, arguments, words):
    with pytest.raises(aclops.AclError, match=re.escape(words)):
        getattr(aclops, name)(np.zeros((1, 2, 4, 4), np.float32), *arguments)


@pytest.mark.parametrize(("auto_pad", "padding"), [(1, [0, 0]), (0, [1, 0, 1, 0])])
def test_max_pool_refuses_what_has_no_known_meaning(auto_pad, padding):
    x = np.zeros((1, 1, 4, 4), np.float32)
    status = status_of(
        "aclnnMaxPool", x, [2, 2], [2, 2], auto_pad, padding, [1, 1], False, x.copy()
    )
    assert_refused(status, 161002, "not known")
