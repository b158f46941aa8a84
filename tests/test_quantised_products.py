"""quant_matmul in each of its formats, layouts and kinds of scale, against float64."""

import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_close, np_dtype, to_numpy, to_torch
from support.images import fenced
from support.phases import assert_refused, run, status_of
from support.quantisation import packed
from test_fractal import NZ, blocked, described, fractal

import aclops

make = Maker("float32")
rarely = pytest.mark.exhaustive


def integers(bound, *shape):
    return make(shape, -bound, bound - 1, dtype="int8")


def pack(values):
    return to_numpy(packed(to_torch(values)))


def spread(scale, shape, *sizes):
    return np.kron(scale.astype(float), np.ones(sizes))[: shape[0], : shape[1]]


def check(got, want):
    assert_close(got, want.astype(np.float32), slack=4)


def in_strips(weight, transposed):
    stored = np.array(weight.T if transposed else weight, order="C")
    data = fenced(fractal(stored, 32 // stored.itemsize, 77))
    return described(stored.T if transposed else stored, NZ, data.shape, data)


def arguments(x1, x2, scale, out, rows=None):
    return x1, x2, rows, scale, *[None] * 5, False, False, 0, out


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", [pytest.param(3, marks=rarely), 40])
def test_int8_in_fractal_nz(rows, transposed):
    x1, x2, out = integers(128, rows, 75), integers(128, 75, 70), np.zeros((rows, 70), np.int8)
    scale = np.float32([2**-9])
    run("aclnnQuantMatmulWeightNz", *arguments(x1, in_strips(x2, transposed), scale, out))
    assert np.array_equal(out, np.rint(x1.astype(int) @ x2 * 2**-9).clip(-128, 127))
    status = status_of("aclnnQuantMatmulWeightNz", *arguments(x1, x2, scale, out))
    assert_refused(status, 161002, "x2", "FRACTAL_NZ")


@rarely
@pytest.mark.parametrize("transposed", [False, True])
def test_other_products_in_fractal_nz(transposed):
    x1, x2, scales = integers(8, 20, 72), integers(8, 72, 80), (make((20,)) / 99, make((80,)))
    want, out = x1.astype(float) @ x2 * np.outer(*scales), np.zeros((20, 80), np.float32)
    weight = in_strips(pack(x2.T).T if transposed else pack(x2), transposed)
    run("aclnnQuantMatmulWeightNz", *arguments(pack(x1), weight, scales[1], out, scales[0]))
    check(out, want)
    weight = in_strips(x2, transposed)
    run("aclnnFusedQuantMatmulWeightNz", x1, weight, *scales, *[None] * 6, "gelu_erf", 0, out)
    check(out, torch.nn.functional.gelu(torch.tensor(want)).numpy())

    a, b, out = make((5, 4, 37)), make((4, 37, 19)), np.zeros((5, 4, 19), np.float32)
    settings = None, None, [1, 0, 2], [0, 1, 2], [1, 0, 2], 0, 1
    run("aclnnTransposeBatchMatMulWeightNz", a, blocked(b, transposed), *settings, out)
    check(out, np.einsum("mbk,bkn->mbn", a.astype(float), b))


@pytest.mark.parametrize("rows", [2, pytest.param(19, marks=rarely)])
def test_groups_of_4_bits(rows):
    x, w, scale, tokens = integers(8, rows, 96), integers(8, 96, 24), make((3, 24)), make((rows, 1))
    zeros, weight = integers(4, 3, 24).astype(np.float16), spread(scale, w.shape, 32, 1)
    got = aclops.quant_matmul(pack(x), pack(w.T).T, scale, tokens, x2_offset=zeros, group_size=32)
    check(got, x @ ((w - spread(zeros, w.shape, 32, 1)) * weight) * tokens)

    x, correction = integers(128, rows, 96), 8 * (w * weight).sum(0).astype(np.float32)
    got = aclops.quant_matmul(x, pack(w), scale, tokens, y_offset=correction)
    check(got, x @ (w * weight) * tokens)


def test_packed_scales():
    x1, x2, scale = integers(128, 3, 40), integers(128, 40, 9), make((9,))
    words, truncated = aclops.trans_quant_param(scale), (scale.view("u4") & 0xFFFFE000).view("f4")
    check(aclops.quant_matmul(x1, x2, words), x1.astype(float) @ x2 * truncated)
    with pytest.raises(aclops.AclError, match="upper half"):
        aclops.quant_matmul(x1, x2, words | 1 << 37)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", pytest.param("int8", marks=rarely)])
def test_blocks(dtype):
    x1, x2 = (make(shape).astype(np_dtype(dtype)) for shape in [(5, 70), (70, 37)])
    first, second = make((5, 3)), make((3, 3))
    got = aclops.quant_matmul(x1, x2, second, first, group_size=1 << 32 | 16 << 16 | 32)
    a, b = spread(first, x1.shape, 1, 32), spread(second, x2.shape, 32, 16)
    check(got, (x1.astype(float) * a) @ (x2.astype(float) * b))


@pytest.mark.parametrize("dtype", ["float4_e2m1fn_x2", pytest.param("float8_e5m2", marks=rarely)])
def test_mx(dtype):
    first = aclops.dynamic_mx_quant(make((2, 5, 70)), dst_type="float8_e4m3fn")
    second = aclops.dynamic_mx_quant(make((37, 70)), dst_type=dtype)
    a, b = (aclops.anti_mx_quant(*pair).astype(float) for pair in (first, second))
    got = aclops.quant_matmul(first.y, second.y.T, second.mxscale.transpose(1, 0, 2), first.mxscale)
    check(got, a @ b.T)


def test_a_compiled_layer_with_constant_weights():
    def layer(x, weight, scale):
        codes, tokens = aclops.dynamic_quant(x, dst_type="int32")
        return aclops.relu(aclops.quant_matmul(codes, weight, scale, tokens))

    given = make((19, 64)), pack(integers(8, 64, 40)), aclops.trans_quant_param(make((40,)))
    check(aclops.compile(layer, constants=(1, 2))(*given), layer(*given))


X, W, S = integers(8, 2, 32), integers(8, 32, 8), make((8,))


@pytest.mark.parametrize(
    ("x1", "x2", "settings", "message"),
    [
        (X, W, {"x2_offset": S}, "x2_offset is set"),
        (X, W, {"y_scale": S}, "y_scale is set"),
        (X, W, {"y_offset": S}, "y_offset must be set for"),
        (X, pack(W), {}, "y_offset must be set for"),
        (X, W, {"x1_scale": S[:2], "dtype": "int32"}, "takes neither"),
        (X, W, {"group_size": 16}, "ranks of their matrices"),
        (X, W.astype(np_dtype("float8_e5m2")), {}, "cannot be multiplied by"),
        (pack(X), pack(W), {"transpose_x1": True}, "cannot be transposed"),
    ],
)
def test_refusals(x1, x2, settings, message):
    with pytest.raises(aclops.AclError, match=message):
        aclops.quant_matmul(x1, x2, S, **settings)


def test_quantised_feed_forward_layers():
    x, up, down = integers(128, 6, 40), integers(128, 2, 40, 24), integers(128, 2, 24, 9)
    first, second, experts = np.float32([[2**-9], [2**-10]]), make((9,)), [0, 0, 1, 1, 1, 1]

    def each(rows, weights):
        return np.einsum("mk,mkn->mn", rows.astype(float), weights[experts])

    hidden = np.rint((each(x, up) * first[experts]).clip(0) * 0.5 + 1).clip(-128, 127)
    factors = {"scale": np.float32([0.5]), "offset": np.float32([1]), "dtype": "float32"}
    got = aclops.ffn(x, up, down, "relu", [2, 4], deq_scale1=first, deq_scale2=second, **factors)
    check(got, each(hidden, down) * second)

    x = x.astype(np.float32)
    got = aclops.ffn(x, up, down, "relu", [2, 4], antiquant_scale1=first, antiquant_scale2=second)
    check(got, each((each(x, up) * first[experts]).clip(0), down) * second)
