import numpy as np
import torch
from support.quantisation import levels, unpacked
from support.spec import call, spec

FLOAT32 = np.dtype("float32")


def tools(make):
    def int8(*shape):
        return make(shape, -128, 127, dtype="int8")

    def real(*shape):
        return make(shape, 0.001, 0.01, dtype="float32")

    return int8, real


def samples(make):
    int8, real = tools(make)
    if make.dtype == np.int32:
        yield from four_bits(make)
        return
    bias = make((83,), -999, 999, dtype="int32")
    yield call(int8(3, 70), int8(70, 83), real(83), real(3), real(83), np.dtype("float16"))
    yield call(int8(2, 19, 70), int8(70, 83), real(1), real(19), bias, FLOAT32)
    yield call(int8(70, 19), int8(83, 70), real(1), None, bias, np.dtype("int32"),
               transpose_x1=True, transpose_x2=True)  # fmt: skip
    yield call(int8(19, 70), int8(70, 83), real(83) / 4, None, None, np.dtype("int8"))
    yield call(int8(0, 4), int8(4, 3), real(3), None, None, FLOAT32)
    yield call(int8(2, 0), int8(0, 3), real(3), None, real(3), FLOAT32)
    yield call(int8(2, 5), int8(4, 3), real(3), None, None, FLOAT32)
    yield call(int8(2, 4), int8(4, 3), real(2), None, None, FLOAT32)


def four_bits(make):
    def int4(*shape):
        return make(shape, -(2**31), 2**31, dtype="int32")

    _, real = tools(make)
    for rows in (2, 19):
        for x2 in (int4(64, 3), int4(8, 24)):
            yield call(int4(rows, 8), x2, real(24), real(rows), None, FLOAT32)


def quant_matmul(
    x1, x2, x2_scale, x1_scale=None, bias=None, dtype=torch.float32, transpose_x1=False,
    transpose_x2=False,
):  # fmt: skip
    x1, x2 = unpacked(x1.mT if transpose_x1 else x1), x2.mT if transpose_x2 else x2
    sums = x1.double() @ unpacked(x2, -1 if x2.shape[-2] == x1.shape[-1] else -2).double()
    if bias is not None and bias.dtype is torch.int32:
        sums, bias = sums + bias, None
    if dtype is torch.int32:
        return sums.int()
    if dtype is torch.int8:
        return levels(sums.float() * x2_scale)
    sums = sums * x2_scale * (1 if x1_scale is None else x1_scale[..., None])
    return (sums if bias is None else sums + bias).to(dtype)


def fused_samples(make):
    int8, real = tools(make)
    for form in ("gelu_erf", "gelu_tanh"):
        yield call(int8(19, 70), int8(70, 37), real(37), real(19), real(37), FLOAT32, form)


def fused(*arguments):
    form = "tanh" if arguments[-1] == "gelu_tanh" else "none"
    sums = quant_matmul(*arguments[:5], torch.float64)
    return torch.nn.functional.gelu(sums, approximate=form).float()


def added_samples(make):
    int8, real = tools(make)
    yield call(real(19, 37), int8(19, 70), int8(70, 37), real(37), real(19))


def summed_samples(make):
    int8, real = tools(make)
    yield call(int8(3, 19, 70), int8(3, 70, 37), real(37), real(3, 19), FLOAT32)


def summed(x1, x2, x2_scale, x1_scale, dtype):
    return quant_matmul(x1, x2, x2_scale, x1_scale, None, torch.float64).sum(0).to(dtype)


WHOLE = ("int8",)  # test_quantised_products.py has the formats that PyTorch cannot hold
spec("quant_matmul", samples, quant_matmul, any_output=True, only=("int8", "int32"))
spec("fused_quant_matmul", fused_samples, fused, slack=4, only=WHOLE)
spec("quant_matmul_add_", added_samples, lambda y, *rest: y + quant_matmul(*rest), only=WHOLE)
spec("quant_matmul_reduce_sum", summed_samples, summed)
