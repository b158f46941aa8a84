"""The normalisation engine: accuracy, both of its paths, layouts, and what the specs cannot say."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.exact import exact, gradients
from support.phases import run, status_of

import aclops

NORMS = {
    "layer": lambda m, x, **more: m.layer_norm(x, x.shape[1:], eps=1e-12, **more),
    "group": lambda m, x, **more: m.group_norm(x, 2, eps=1e-12, **more),
    "batch": lambda m, x, **more: m.batch_norm(x, None, None, training=True, eps=1e-12, **more),
}


def channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


def reference(norm, x):
    return to_numpy(exact(lambda x: NORMS[norm](F, x))(to_torch(x)))


@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("mean", "spread"), [(3, 1), (1e4, 1), (-1e6, 1), (1e20, 1e16)])
def test_a_large_mean_costs_no_accuracy(norm, layout, mean, spread):
    x = (mean + spread * np.random.default_rng(0).standard_normal((5, 38, 201))).astype(np.float32)
    assert_close(NORMS[norm](aclops, layout(x)), reference(norm, x), 0.2)


@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize("norm", NORMS)
def test_an_outlier_at_the_start_costs_none_either(norm, layout):
    x = Maker("float32")((2, 4, 40_001), 999, 1001)
    x[0, :, 0] = 0
    got, want = NORMS[norm](aclops, layout(x)), reference(norm, x)
    np.testing.assert_allclose(got, want, rtol=5e-6, atol=1e-6)


def test_a_constant_row_gives_the_bias_and_a_bad_one_spoils_only_itself():
    x, bias = np.full((4, 100), 12345.678, np.float32), np.arange(100, dtype=np.float32)
    x[1, 99], x[2, 0] = np.nan, np.inf
    got = aclops.layer_norm(x, 100, None, bias)
    np.testing.assert_allclose(got[[0, 3]], [bias, bias], atol=1e-6)
    assert np.isnan(got[1:3]).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_length_and_alignment_in_place(dtype):
    make = Maker(dtype)
    for length in (*range(2, 70, 3), 127, 128, 129, 515, 1033):
        guard = Guarded(length, strided=False)
        x, other, w, b = make((3, length)), make((3, length)), make((length,)), make((length,))
        wanted = exact(F.layer_norm)(*to_torch([x + other, (length,), w, b]))
        first, second = guard.copy(x), guard.copy(other)
        statistics = np.empty((2, 3, 1), np.float32)
        aclops.add_layer_norm(first, second, w, b, out=(first, *statistics, second))
        assert_close(first, to_numpy(wanted), context=str(length))
        assert_same_bits(second, x + other)
        guard.check()


@pytest.mark.parametrize("shape", [(3, 38, 11, 13), (2, 6, 1, 9), (2, 4, 150, 151), (600, 2, 4, 4)])
@pytest.mark.parametrize("layout", [np.asarray, channels_last])
def test_a_training_step_agrees_with_autograd(shape, layout):
    make = Maker("float32")
    x, grad, w = layout(make(shape, 0, 9)), layout(make(shape, -1, 2)), make(shape[1:2], 1, 2)
    sizes, wide = (*shape[:2], shape[2] * shape[3], 2), make(shape[1:], 1, 2)

    def wanted(forward, w):
        return to_numpy(
            exact(lambda x, w, g: gradients(forward, (x, w, w), g))(*to_torch([x, w, grad]))
        )

    out, *saved = aclops.native_group_norm(x, w, w, *sizes, 1e-5)
    assert_close(out, to_numpy(exact(F.group_norm)(*to_torch([x, 2, w, w]))))
    got = aclops.group_norm_backward(grad, x, *saved, w, *sizes)
    assert_close(got, wanted(lambda x, w, b: F.group_norm(x, 2, w, b), w), 10)
    assert (out.strides[1] == 4) == (got[0].strides[1] == 4) == (layout is channels_last)

    saved = aclops.native_batch_norm(x, w, w, None, None, True, 0.1, 1e-5)[1:]
    got = aclops.batch_norm_backward(grad, x, w, None, None, *saved, True)
    assert_close(got, wanted(lambda x, w, b: F.batch_norm(x, None, None, w, b, True), w), 10)

    saved = aclops.native_layer_norm(x, shape[1:], wide, wide, 1e-5)[1:]
    got = aclops.layer_norm_backward(grad, x, shape[1:], *saved, wide)
    assert_close(got, wanted(lambda x, w, b: F.layer_norm(x, shape[1:], w, b), wide), 10)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("norm", ["group", "batch"])
def test_channels_last_in_place_and_on_any_threads(norm, dtype):
    x, guard = Maker(dtype)((3, 21, 23, 50), -3, 9), Guarded(0, strided=False)
    first = np.moveaxis(x, -1, 1)
    want = NORMS[norm](aclops, first)
    assert_close(want, reference(norm, first))
    aclops.set_num_threads(1)
    inside = np.moveaxis(guard.copy(x), -1, 1)
    assert_same_bits(NORMS[norm](aclops, inside, out=inside), want)
    guard.check()


def test_large_outputs_are_streamed_whole():
    row = Maker("float32")((1, 1027))
    x, guard = np.repeat(row, 4100, 0), Guarded(0, strided=False)
    out = aclops.rms_norm(x, 1027, out=guard.like(x))
    assert (out == aclops.rms_norm(row, 1027)).all()
    guard.check()


def test_a_small_output_may_lie_on_an_input():
    x, grad = Maker("float32")((2, 40_000))
    column = x[:5, None].copy()
    found = aclops.native_layer_norm(
        column, 1, None, None, 0.25, out=(*np.ones((2, 5, 1), "f"), column)
    )
    assert (found.out == 0).all() and (column == 2).all()
    given = x, x.shape, *aclops.native_layer_norm(x, x.shape, None, None, 0.25)[1:]
    want = aclops.layer_norm_backward(grad, *given)
    assert_same_bits(aclops.layer_norm_backward(grad, *given, out=(x.copy(), grad, x.copy())), want)


def test_the_statistics_of_layer_norm_may_be_null():
    x = Maker("float32")((3, 20))
    out = np.empty_like(x)
    run("aclnnLayerNorm", x, [20], None, None, 1e-5, out, None, None)
    assert_close(out, F.layer_norm(torch.tensor(x), [20]).numpy())


def test_inference_takes_read_only_statistics_in_float32_beside_16_bits():
    x, (mean, var) = Maker("float16")((2, 3, 5)), Maker("float32")((2, 3), 1, 2)
    mean.flags.writeable = var.flags.writeable = False
    assert_close(aclops.batch_norm(x, mean, var), to_numpy(F.batch_norm(*to_torch([x, mean, var]))))
    with pytest.raises(aclops.AclError, match="running_mean is read-only"):
        aclops.batch_norm(x, mean, var, training=True)


def test_refusals_name_their_cause():
    x, w = np.ones((2, 4, 3), np.float32), np.ones(3, np.float32)
    for words, attempt in {
        "add_bias must be null": lambda: aclops.add_layer_norm(x, x, w, w, w),
        "N, C and HxW": lambda: aclops.native_group_norm(x, None, None, 2, 4, 9, 2, 0.1),
        "num_groups is 0": lambda: aclops.group_norm(x, 0),
        "weight has shape": lambda: aclops.group_norm(x, 2, w),
        "normalized_shape is": lambda: aclops.layer_norm(x, (1, 2, 4, 3)),
        "output_mask has 1": lambda: aclops.layer_norm_backward(
            x, x, 3, x[..., 0], x[..., 0], output_mask=[True]
        ),
    }.items():
        with pytest.raises(aclops.AclError, match=words):
            attempt()
    given = x, None, None, None, None, True, 0.1, 0.1, x.copy()
    assert status_of("aclnnBatchNorm", *given, None, None) == 161001
