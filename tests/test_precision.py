"""16-bit floats beside float32: mixed factors, wider outputs, and the steps of a gradient."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_close, to_numpy, to_torch
from support.phases import run

import aclops
from aclops.mindspore import ops

F = torch.nn.functional
SIGNAL = (2, 16, 9, 9)
PRODUCTS = {
    "mm": (torch.mm, [(5, 64), (64, 32)], [(70, 300), (300, 90)], [(1, 64), (64, 1)]),
    "matmul": (torch.matmul, [(2, 1, 5, 64), (3, 64, 32)]),
    "bmm": (torch.bmm, [(2, 5, 64), (2, 64, 32)]),
    "mv": (torch.mv, [(33, 64), (64,)]),
    "dot": (torch.dot, [(64,), (64,)]),
    "linear": (F.linear, [(3, 64), (32, 64), (32,)]),
    "addmm": (torch.addmm, [(32,), (5, 64), (64, 32)]),
    "addmv": (torch.addmv, [(33,), (33, 64), (64,)]),
    "baddbmm": (torch.baddbmm, [(32,), (2, 5, 64), (2, 64, 32)]),
    "addbmm": (torch.addbmm, [(32,), (2, 5, 64), (2, 64, 32)]),
    "conv2d": (F.conv2d, [SIGNAL, (8, 16, 3, 3), (8,)]),
    "conv_transpose2d": (F.conv_transpose2d, [SIGNAL, (16, 8, 3, 3)]),
    "scaled_dot_product_attention": (
        F.scaled_dot_product_attention,
        [(2, 1, 24), (2, 40, 24), (2, 40, 24)],
        [(2, 33, 24), (2, 40, 24), (2, 40, 24)],
    ),
}
MIXES = [
    ("float32", "float16"),
    pytest.param(("bfloat16", "float32"), marks=pytest.mark.exhaustive),
    pytest.param(("float16", "bfloat16"), marks=pytest.mark.exhaustive),
]


def exact(array):
    return to_torch(array.astype(np.float64))


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("name", PRODUCTS)
def test_mixed_factors_give_float32(name, mix):
    reference, *samples = PRODUCTS[name]
    for shapes in samples:
        given = [Maker(mix[k % 2], k)(shape, 0, 1) for k, shape in enumerate(shapes)]
        leaves = [exact(x).requires_grad_() for x in given]
        want = reference(*leaves)
        assert_close(getattr(aclops, name)(*given), want.detach().float().numpy())
    got = aclops.grad(lambda xs: getattr(aclops, name)(*xs).sum())(given)
    wanted = torch.autograd.grad(want.sum(), leaves)
    for x, found, slope in zip(given, got, to_numpy(list(wanted)), strict=True):
        assert_close(found + x.dtype.type(1), (slope + 1).astype(x.dtype), 10)


def test_mixed_factors_of_other_products():
    a, b = Maker("float16")((5, 64), 0, 1), Maker("bfloat16")((64, 32), 0, 1)
    want = a.astype(np.float32) @ b.astype(np.float32)
    assert_close(aclops.einsum("ij,jk", [a, b]), want)
    assert_close(aclops.sparse_dense_matmul(np.argwhere(a >= 0), a.ravel(), 5, b), want)
    image = Maker("float16")((2, 9, 9, 16), 0, 1).transpose(0, 3, 1, 2)
    weight = Maker("float32")((16, 1, 3, 3), 0, 1)
    want = F.conv2d(exact(image), exact(weight), groups=16).float().numpy()
    assert_close(aclops.conv2d(image, weight, groups=16), want)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_other_dtypes_do_not_mix(dtype):
    with pytest.raises(aclops.AclError, match="mat2 has dtype"):
        aclops.mm(np.ones((2, 2), np.float32), np.ones((2, 2), dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, ml_dtypes.bfloat16])
def test_a_sum_beyond_float16_reaches_an_output_that_holds_it(dtype):
    out = np.empty((1, 1), dtype)
    run("aclnnMm", np.float16([[256, 256]]), np.float16([[256], [256]]), out, 0)
    assert out == 2**17
    aclops.avg_pool2d(np.full((1, 2, 2), 2**15, "f2"), 2, divisor_override=1, out=out[None])
    assert out == 2**17


def test_a_wider_output_in_a_graph():
    def pooled(x, out):
        aclops.avg_pool1d(x, 2, out=out)

    out = np.empty((1, 1), np.float32)
    aclops.compile(pooled)(np.float16([[2048, 1]]), out)
    assert out == 1024.5


def test_a_selection_into_a_wider_output_copies_no_table():
    table, out = np.zeros((10000, 64), np.float16), np.empty((1, 64), np.float32)
    assert aclops.plan(aclops.index_select, table, 0, np.array([3]), out=out).workspace_size < 4096


MANY = 66000  # more than float16 can count
SCALED = 1024 / MANY
LABELS = np.zeros(MANY, np.int64)
RAMP = [1000, 1000.5, 1000.5, 1001.5]
GRADIENTS = {  # the function for both libraries, its argument, and the loss's scale
    "amax": (lambda m, x: m.amax(x), np.zeros(MANY), 1024),
    "scatter_amax": (
        lambda m, x: m.scatter_reduce(x[:1], 0, index(m), x, "amax"), np.zeros(MANY), 1024,
    ),
    "scatter_mean": (
        lambda m, x: m.scatter_reduce(x[:1], 0, index(m), x, "mean"), np.zeros(MANY), 1024,
    ),
    "var": (lambda m, x: m.var(x), RAMP, 1),
    "std": (lambda m, x: m.std(x), np.arange(MANY) % 2 / 64, 4096),
    "logsumexp": (lambda m, x: m.logsumexp(x, 0), RAMP, 1),
    "reciprocal": (lambda m, x: m.reciprocal(x), [0.002], 2**-8),
    "rsqrt": (lambda m, x: m.rsqrt(x), [0.0002], 2**-8),
    "div": (lambda m, x: m.div(x[0], x[1]), [1, 0.002], 2**-8),
    "pow": (lambda m, x: m.pow(x, -2), [0.01], 2**-8),
    "atan": (lambda m, x: m.atan(x), [300], 1024),
    "atan2": (lambda m, x: m.atan2(x[0], x[1]), [300, 200], 1),
    "asinh": (lambda m, x: m.asinh(x), [300], 1),
    "acosh": (lambda m, x: m.acosh(x), [300], 1),
    "log10": (lambda m, x: m.log10(x), [40000], 1024),
    "expm1": (lambda m, x: m.expm1(x), [-9], 1024),
    "erf": (lambda m, x: m.erf(x), [4.25], 2**14),
    "prod": (lambda m, x: m.prod(x), [100, 100], 64),
    "broadcast": (lambda m, x: x[:1] * (x[1:] * 1), [0.001, 300, -299], 256),
    "addmm": (
        lambda m, x: m.addmm(x[:1], x[None, :1], x[None, 1:], alpha=2**-10), [300, 300], 1024,
    ),
}  # fmt: skip


def index(module):
    return LABELS if module is aclops else torch.from_numpy(LABELS)


@pytest.mark.parametrize("name", GRADIENTS)
def test_a_gradient_that_fits_float16_is_found(name):
    function, argument, scale = GRADIENTS[name]
    x = np.float16(argument)
    leaf = exact(x).requires_grad_()
    (function(torch, leaf).sum() * scale).backward()
    got = aclops.grad(lambda x: function(aclops, x).sum() * scale)(x)
    np.testing.assert_allclose(got, leaf.grad, rtol=4e-3)


@pytest.mark.parametrize("weight", [None, np.float16([3, 1])])
def test_the_mean_of_more_labels_than_float16_can_count(weight):
    x = np.zeros((MANY, 2), np.float16)
    got = aclops.grad(lambda x: aclops.nll_loss(x, LABELS, weight) * 1024)(x)
    np.testing.assert_allclose(got[-1], [-SCALED, 0], rtol=1e-3)
    total = aclops.nll_loss_forward(x, LABELS, weight).total_weight
    got = aclops.nll_loss_backward(np.array(1024, "f2"), x, LABELS, weight, "mean", -100, total)
    np.testing.assert_allclose(got[-1], [-SCALED, 0], rtol=1e-3)


def test_a_total_weight_of_the_callers_own_is_used():
    x, one, total = np.zeros((3, 2), np.float16), np.array(1, "f2"), np.array(8, "f2")
    assert aclops.nll_loss_backward(one, x, LABELS[:3], None, "mean", -100, total)[0, 0] == -0.125


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "shapes", [((40, 70), (33, 70)), ((2, 1, 5), (1, 5)), ((300, 64), (3, 64))]
)
def test_distances_between_close_rows(shapes, dtype):
    x, y = (Maker(dtype, k)(shape, 1000, 1002) for k, shape in enumerate(shapes))
    x[..., 1::2, :] -= 1000
    y = np.asfortranarray(y)
    want = np.linalg.norm(x[..., None, :].astype(float) - y, axis=-1).astype(dtype)
    mode = {"compute_mode": "use_mm_for_euclid_dist"}
    assert_close(aclops.cdist(x, y, **mode), want)
    assert_close(aclops.compile(lambda x, y: aclops.cdist(-x, -y, **mode))(x, y), want)


def test_the_primitives_of_mindspore_still_take_one_dtype():
    a, b = np.ones((1, 1, 2, 2), np.float16), np.ones((1, 1, 2, 2), np.float32)
    for refused in (
        lambda: ops.BatchMatMul()(a, b),
        lambda: ops.Conv2D(1, 2)(a, b),
        lambda: ops.Einsum("...j,...j")((a, b)),
    ):
        with pytest.raises(TypeError, match="has dtype float32"):
            refused()
