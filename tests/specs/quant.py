import numpy as np
import torch
from support.spec import call, spec

aten = torch.ops.aten


def unpacked(weight, depth):
    """The values of INT8 weights, or of 4-bit ones in INT32."""
    if weight.dtype is torch.int8:
        return weight
    values = torch.stack([weight << 28 - 4 * k >> 28 for k in range(8)], -1)
    return values.flatten(1) if len(weight) == depth else values.transpose(1, 2).flatten(0, 1)


def quantised_product(x, weight, scale, offset=None, *, bias=None, antiquant_group_size=0):
    def spread(factor):
        size = antiquant_group_size
        return (factor.repeat_interleave(size, 0)[: x.shape[-1]] if size else factor).double()

    values = unpacked(weight, x.shape[-1]) + (0 if offset is None else spread(offset))
    return (x.double() @ (values * spread(scale)) + (0 if bias is None else bias)).to(x.dtype)


def products(make):
    def int8(*shape):
        return make(shape, -128, 127, dtype="int8")

    def int4(*shape):
        return make(shape, -(2**31), 2**31, dtype="int32")

    yield call(make((0, 4)), int8(4, 3), make((1,)))
    yield call(make((2, 0)), int8(0, 3), make((3,)), bias=make((3,)))
    yield call(make((70,), -1, 1), int8(70, 83), make((), 0, 1))
    yield call(make((2, 9, 70), -1, 1), int8(70, 83), make((83,), 0, 1), bias=make((1, 83)))
    for weight in (int4(80, 3), int4(10, 24)):
        factors = make((3, 24), 0, 1), make((3, 24))
        yield call(make((2, 80), -1, 1), weight, *factors, antiquant_group_size=32)
    yield call(make((2, 5)), int8(4, 3), make((3,)))
    yield call(make((2, 4)), int8(4, 3), make((2,)))


def values(make, shape):
    """With ties, which round to even."""
    return np.array(np.round(make(shape, -40, 40, dtype="float32") * 4) / 4, make.dtype)


def per_tensor(*enabled):
    def samples(make):
        for shape in [(), (0, 3), (5, 67)]:
            for flag in enabled or [None]:
                factors = np.array([0.5 if shape else 0.3], np.float32), np.array([3], np.int32)
                yield call(values(make, shape), *factors, *[flag] * bool(enabled), -20, 50)
        if not enabled:
            yield call(values(make, (99,)), 0.1, 7, 0, 255)
            yield call(values(make, (9,)), 0.1, -7, 0, 255)
            yield call(values(make, (9,)), 0.1, 7, 9, 2)

    return samples


def per_channel(make):
    for shape, axis, kind in [
        ((3, 70), 0, "int32"),
        ((2, 37, 3), 1, "float32"),
        ((4, 19), 1, "int32"),
    ]:
        size = shape[axis : axis + 1]
        factors = make(size, 0.1, 1, dtype="float32"), make(size, -9, 9, dtype=kind)
        yield call(values(make, shape), *factors, axis, -20, 50)
    yield call(values(make, (4, 19)), *factors, 0, -20, 50)
    yield call(values(make, (4, 19)), *factors, 1, 20, 50)


def per_tensor_with_mask(x, scale, zero_point, enabled, low, high):
    function = aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams
    return function(x, scale, zero_point, torch.tensor([int(enabled)]), low, high)


def levels(make):
    for dtype in map(np.dtype, ("int8", "uint8", "int32")):
        for count in (1, 37):
            scales = make((count,), 0.1, 0.5, dtype="float32")
            zero_points = make((count,), 0, 9, dtype="int32") if count > 1 else None
            yield call(values(make, (2, 37, 3)), scales, zero_points, dtype, 1)


def quantize(x, scales, zero_points, dtype, axis):
    dtype = {torch.int8: torch.qint8, torch.uint8: torch.quint8, torch.int32: torch.qint32}[dtype]
    if zero_points is None:
        return torch.quantize_per_tensor(x.float(), scales.item(), 0, dtype).int_repr()
    return torch.quantize_per_channel(x.float(), scales, zero_points, axis, dtype).int_repr()


spec("weight_quant_batch_matmul_v2", products, quantised_product)
spec("fake_quantize_per_tensor_affine", per_tensor(), slack=0.1)
spec("fake_quantize_per_channel_affine", per_channel, slack=0.1, widens=False)
spec(
    "fake_quant_per_tensor_affine_cachemask", per_tensor(1.0, 0.0), per_tensor_with_mask, slack=0.1
)
spec(
    "fake_quant_per_channel_affine_cachemask",
    per_channel,
    aten.fake_quantize_per_channel_affine_cachemask,
    slack=0.1,
    widens=False,
)
spec("quantize", levels, quantize)
