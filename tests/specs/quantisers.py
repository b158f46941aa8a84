"""The references repeat each step in float32, so that they round to the same levels."""

import numpy as np
import torch
from support.quantisation import gelu, levels, of_rows, symmetric, unpacked
from support.spec import call, spec

INT8, INT32 = np.dtype("int8"), np.dtype("int32")


def ints(*values):
    return np.array(values, np.int32)


def dynamic_samples(make):
    for shape in [(0, 3), (1,), (5, 67), (3, 4, 35)]:
        yield call(make(shape))
    yield call(make((211, 333)), make((333,)), None, INT8)
    yield call(make((2, 3, 40)), make((3, 40)), ints(2, 2, 5), INT32)
    for mode, smooth in [("pertoken", 24), ("perchannel", 7), ("pertensor", 24)]:
        yield call(make((2, 7, 24)), make((smooth,)), None, np.dtype("int8"), False, mode)
        yield call(make((2, 7, 24)), None, None, INT32, True, mode)
    yield call(make((2, 7)), make((6,)))


def dynamic_quant(x, smooth=None, ends=None, dtype=None, is_symmetrical=True, mode="pertoken"):
    x, high = x.float(), 7 if dtype is torch.int32 else 127
    if smooth is not None:
        smooth = of_rows(smooth, ends, x) if ends is not None else smooth
        x = x * (smooth[:, None] if mode == "perchannel" else smooth)
    axes = {"pertoken": -1, "perchannel": -2, "pertensor": tuple(range(x.ndim))}[mode]
    shape = (1,) if mode == "pertensor" else x.sum(axes).shape
    if is_symmetrical:
        y, scale = symmetric(x, dtype, axes)
        return y, scale.reshape(shape)
    scale = (x.amax(axes, True) - x.amin(axes, True)) / (2 * high + 1)
    offset = high - x.amax(axes, True) / scale
    return levels(x / scale + offset, dtype), scale.reshape(shape), offset.reshape(shape)


def dynamic_v2_samples(make):
    yield call(make((5, 40)), make((40,)), None, np.dtype("int8"))


def swiglu(x, left):
    a, b = x.float().chunk(2, -1)
    return torch.nn.functional.silu(a if left else b) * (b if left else a)


def clipped(x, counts=None, dim=-1, alpha=1.702, limit=7.0, bias=1.0, interleaved=True):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    a, b = (wide[..., ::2], wide[..., 1::2]) if interleaved else wide.chunk(2, dim)
    a = a.clamp(max=limit)
    y = a * torch.sigmoid(alpha * a) * (b.clamp(-limit, limit) + bias)
    if counts is not None:
        y[int(counts.sum()) :] = 0
    return y.to(x.dtype)


def clipped_samples(make):
    yield call(make((5, 70)))
    yield call(make((2, 6, 19)), None, 1, 0.7, 2.0, 0.5, False)
    yield call(make((6, 38)), ints(1, 0, 3), -1, 1.0, 3.0, 0.0, False)


def dequant_samples(make):
    def sums(*shape):
        return make(shape, -999, 999, dtype="int32")

    dynamic, clipping = {"quant_mode": "dynamic"}, {"swiglu_mode": 1, "dst_type": INT8}
    yield call(make((3, 70)), **dynamic)
    yield call(make((2, 2, 38)), quant_scale=make((19,), 0.2, 1), quant_offset=make((1,)))
    factors = make((3, 38), 0, 0.01), make((6,), 0.5, 1), sums(3, 38), make((3, 19)), None
    yield call(sums(6, 38), *factors, ints(2, 0, 3), True, **dynamic)
    yield call(sums(4, 38), make((38,), 0, 0.01), None, make((38,)), **dynamic, **clipping)


def dequant_swiglu_quant(
    x, weight=None, activation=None, bias=None, quant_scale=None, quant_offset=None, counts=None,
    left=False, quant_mode="static", swiglu_mode=0, dst_type=None,
):  # fmt: skip
    if counts is not None:
        weight, bias, quant_scale = (
            of_rows(table, counts.cumsum(0), x) for table in (weight, bias, quant_scale)
        )
    if weight is not None:
        x = (x + bias if bias.dtype is torch.int32 else x).float() * weight
        x = x if activation is None else x * activation[:, None]
        x = x if bias.dtype is torch.int32 else x + bias
    value = clipped(x) if swiglu_mode else swiglu(x, left)
    if quant_mode == "static":
        return levels(value / quant_scale + quant_offset), value.new_zeros(x.shape[:-1])
    y, scale = symmetric(value if quant_scale is None else value * quant_scale)
    return y, scale[..., 0]


def swiglu_samples(make):
    yield call(make((5, 70)), make((2, 35)), make((2, 35)), ints(2, 5))
    yield call(make((5, 70)), make((2, 35)), None, ints(2, 3), True, "dynamic", 1, INT8)


def swi_glu_quant(x, smooth, offsets, groups, left=False, mode="static", are_counts=0, _=None):
    ends = groups.cumsum(0) if are_counts else groups
    value = swiglu(x, left) * of_rows(smooth, ends, x)
    if mode == "static":
        return levels(value + of_rows(offsets, ends, x)), torch.zeros(len(x))
    y, scale = symmetric(value)
    return y, 1 / scale[..., 0]


def gelu_samples(make):
    yield call(make((5, 37)), make((37,)))
    yield call(make((2, 3, 19)), make((1,)), make((19,)), "tanh", "static", "rint", INT8)


def gelu_quant(x, scale, offset=None, approximate="none", mode="dynamic", *_):
    value = gelu(x, approximate) * scale
    if mode == "static":
        return levels(value + offset)
    y, scale = symmetric(value)
    return y, scale[..., 0]


def static_samples(make):
    yield call(make((5, 37), -99, 99), make((37,), 0, 2), make((37,)), False, "round", INT8)
    yield call(make((2, 3, 16)), make((3,), 0, 1), None, False, "floor", INT32, -2)
    yield call(make((5, 37)), make((5,)))


def ascend_quant(x, scale, offset=None, _=False, mode="round", dtype=None, axis=-1):
    scaled = x.float() * scale.view(-1, *[1] * (-1 - axis)) + (0 if offset is None else offset)
    return levels(getattr(torch, mode)(scaled), dtype)


def anti_samples(make):
    yield call(make((5, 37), -128, 127, dtype="int8"), make((37,)), make((1,)), make.dtype)
    yield call(make((5, 3), -(2**31), 2**31, dtype="int32"), make((24,)), None, make.dtype)


def anti_quant(x, scale, offset, dtype):
    return ((unpacked(x).double() + (0 if offset is None else offset)) * scale).to(dtype)


def group_samples(make):
    yield call(make((6, 37)), make((3, 37)), ints(1, 1, 6), make((1,)), INT8)


def bias_samples(make):
    for bias in (make((37,)), make((37,), dtype="int32")):
        sums = make((5, 37), -999, 999, dtype="int32")
        yield call(sums, make((37,), 0, 1), make((5,), 0, 1), bias, make.dtype)


def dequant_bias(x, weight, activation, bias, dtype):
    early, late = (bias, 0) if bias.dtype is torch.int32 else (0, bias)
    return ((x + early).double() * weight * activation[:, None] + late).to(dtype)


def words(scale):
    return scale.view(torch.int32).long() & 0xFFFFE000 | 1 << 46


spec("dynamic_quant", dynamic_samples, dynamic_quant, widens=False)
spec("_dynamic_quant_v2", dynamic_v2_samples, dynamic_quant, widens=False)
spec("clipped_swiglu", clipped_samples, clipped)
spec("dequant_swiglu_quant", dequant_samples, dequant_swiglu_quant)
spec("swi_glu_quant", swiglu_samples, swi_glu_quant)
spec("gelu_quant", gelu_samples, gelu_quant)
spec("ascend_quant", static_samples, ascend_quant)
spec("ascend_anti_quant", anti_samples, anti_quant)
spec(
    "group_quant",
    group_samples,
    lambda x, scale, ends, offset, _: levels(x.float() * of_rows(scale, ends, x) + offset),
)
spec("dequant_bias", bias_samples, dequant_bias)
spec("trans_quant_param", lambda make: [call(make((37,))), call(make((1, 5)))], words)
