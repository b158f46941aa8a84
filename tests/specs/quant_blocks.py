"""Blocks, the MX formats, and the norms that quantise."""

import numpy as np
import torch
from support.arrays import np_dtype, to_numpy, to_torch
from support.quantisation import from_mx, levels, mx, small_floats, symmetric
from support.spec import call, spec

INT8, INT32 = np.dtype("int8"), np.dtype("int32")
E4M3, E5M2 = np_dtype("float8_e4m3fn"), np_dtype("float8_e5m2")


def block_samples(make):
    yield call(make((3, 150)), 0.0, "rint", INT8)
    yield call(make((2, 7, 19)), 0.0, "rint", E4M3, 3, 8)


def block_quant(x, _, __, dtype, height=1, width=128):
    rows, columns = x.shape[-2:]
    padded = torch.nn.functional.pad(x.float(), (0, -columns % width, 0, -rows % height))
    blocks = padded.unflatten(-1, (-1, width)).unflatten(-3, (-1, height))
    scale = blocks.abs().amax((-3, -1), True) / (127 if dtype is torch.int8 else 448)
    values = (blocks / scale).view(padded.shape)[..., :rows, :columns]
    return levels(values) if dtype is torch.int8 else small_floats(values, dtype), scale[
        ..., 0, :, 0
    ]


def mx_samples(make):
    yield call(make((3, 70)), -1, "rint", E4M3)
    yield call(make((2, 130, 5), -999, 999), 1, "rint", E5M2, 64, 1)
    yield call(make((0, 32)), -1, "rint", E4M3)


def encoded(make, dtype, *shape, axis=-1):
    return to_numpy(mx(to_torch(make(shape, dtype="float32")), to_torch(dtype), axis))


def anti_samples(make):
    for axis in (-1, 0):
        yield call(*encoded(make, make.dtype, 70, 37, axis=axis), axis, np.dtype("float32"))


def swiglu_mx(x, dtype):
    other, gate = x.float().chunk(2, -1)
    return mx(torch.nn.functional.silu(gate) * other, dtype)


def flat_samples(make):
    """Sums of whole numbers are exact."""
    factors = [
        make(shape, -3, 3, dtype="int8").astype(make.dtype)
        for shape in [(3, 5, 16), (5, 5), (16, 16)]
    ]
    yield call(*factors, 0.9)


def flat_quant(x, left, right, ratio):
    y = left.float() @ x.float() @ right.float()
    scale = y.abs().amax((1, 2)) / (7 * ratio)
    return levels(y / scale[:, None, None], torch.int32), scale


def rms(x, gamma, beta=None):
    axes = tuple(range(-gamma.squeeze().ndim, 0))
    rstd = (x.double().square().mean(axes, True) + 1e-6).rsqrt().float()
    return x.float() * rstd * gamma + (0 if beta is None else beta), rstd


def static_samples(make):
    x, scale, offset = make((2, 3, 40)), make((1,), 0.1, 1), make((1,), dtype="int8")
    yield call(x, make((1, 40)), scale, offset, make((40,)))
    yield call(x, make((40,)), make((40,), 0, 1), None, None, 1e-6, False, True, INT32)
    yield call(x, make((3, 40)), make((3, 40), 0.1, 1), offset, None, 1e-6, True, True, INT8)


def rms_norm_quant(x, gamma, scale, offset, beta, _=0, divides=True, has_rstd=False, dtype=None):
    y, rstd = rms(x, gamma, beta)
    y = levels((y / scale if divides else y * scale) + (0 if offset is None else offset), dtype)
    return (y, rstd) if has_rstd else y


def added(make):
    return make((5, 37)), make((5, 37)), make((37,))


def added_samples(make):
    for beta in (None, make((37,))):
        factors = make((37,), 0.1, 1), make((37,), dtype="int32"), beta, make((37,), 0.1, 1)
        yield call(*added(make), *factors)


def add_rms_norm_quant(x1, x2, gamma, scale, zero, beta, second):
    y = rms(x1.float() + x2, gamma, beta)[0]
    return levels(y / scale + zero), levels(y / second), x1 + x2


def add_rms_norm_dynamic_quant(x1, x2, gamma, smooth1, smooth2, beta):
    y = rms(x1.float() + x2, gamma, beta)[0]
    (y1, scale1), (y2, scale2) = symmetric(y * smooth1), symmetric(y * smooth2)
    return y1, y2, x1 + x2, scale1[:, 0], scale2[:, 0]


def add_rms_norm_cast(x1, x2, gamma):
    y, rstd = rms(x1.float() + x2, gamma)
    return y, y.to(x1.dtype), rstd, x1 + x2


def rms_mx(x, gamma, beta, *settings):
    y, rstd = rms(x, gamma, beta)
    return *mx(y, settings[3]), rstd


def add_rms_mx(x1, x2, *rest):
    y, scale, rstd = rms_mx(x1.float() + x2, *rest)
    return y, x1 + x2, scale, rstd


def transposed_samples(make):
    (x1, scale1), (x2, scale2) = (
        encoded(make, make.dtype, 5, 3, 70),
        encoded(make, make.dtype, 3, 70, 19, axis=1),
    )
    yield call(x1, x2, scale1, scale2, np.dtype("float32"))
    yield call(x1, x2, *(make((n,), dtype="float32") for n in (5, 19)), np.dtype("float32"))


def transposed_product(x1, x2, scale1, scale2, dtype):
    if scale1.ndim == 1:
        a, b = x1.double() * scale1[:, None, None], x2.double() * scale2
    else:
        a, b = from_mx(x1, scale1), from_mx(x2, scale2, 1)
    return torch.einsum("mbk,bkn->mbn", a, b).to(dtype)


MX, FLOAT8S = (1e-6, 0, "rint", E4M3, True), (E5M2.name, E4M3.name)
spec("dynamic_block_quant", block_samples, block_quant)
spec("dynamic_mx_quant", mx_samples, lambda x, axis, _, dtype, *rest: mx(x, dtype, axis, *rest))
spec(
    "dynamic_mx_quant_with_dual_axis",
    lambda make: [call(make((2, 33, 70)), "rint", E4M3)],
    lambda x, _, dtype: (*mx(x, dtype), *mx(x, dtype, -2)),
)
spec("anti_mx_quant", anti_samples, lambda *a: from_mx(*a[:3]).to(a[3]), only=FLOAT8S)
spec(
    "swiglu_mx_quant",
    lambda make: [call(make((3, 140)), dst_type=E4M3)],
    lambda x, dst_type: swiglu_mx(x, dst_type),
)
spec("flat_quant", flat_samples, flat_quant)
spec("rms_norm_quant", static_samples, rms_norm_quant)
spec("add_rms_norm_quant", added_samples, add_rms_norm_quant, widens=False)
spec(
    "add_rms_norm_dynamic_quant",
    lambda make: [call(*added(make), make((37,)), make((37,)), make((37,)))],
    add_rms_norm_dynamic_quant,
    widens=False,
)
spec("add_rms_norm_cast", lambda make: [call(*added(make))], add_rms_norm_cast, widens=False)
spec("rms_norm_dynamic_mx_quant", lambda make: [call(*added(make)[1:], None, *MX)], rms_mx)
spec(
    "add_rms_norm_dynamic_mx_quant",
    lambda make: [call(*added(make), make((37,)), *MX)],
    add_rms_mx,
    widens=False,
)
spec("transpose_quant_batch_matmul", transposed_samples, transposed_product, slack=4, only=FLOAT8S)
