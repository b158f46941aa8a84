import numpy as np
import torch
from support.precise import precisely
from support.spec import SHAPES, call, one_tensor, spec

for name in ("neg", "bitwise_not", "signbit", "floor", "ceil", "trunc", "frac"):
    spec(name, one_tensor(), slack=0)
for name in (
    "abs", "angle", "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10",
    "log1p", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "erf", "erfc",
):  # fmt: skip
    spec(name, one_tensor())
for name in ("asin", "acos", "atanh", "erfinv"):
    spec(name, one_tensor(-1.1, 1.1))
spec("sign", one_tensor(), torch.sgn)
spec("sinc", one_tensor(-3, 3), slack=4)  # PyTorch rounds pi * x first


def round_samples(make):
    yield from one_tensor()(make)
    yield call((np.arange(-9, 9) / 2).astype(make.dtype) if make.is_inexact else make(4))
    for decimals in (1, 3, -1, 400, -400):
        yield call(make((5, 67), -90, 90), decimals=decimals)


spec("round", round_samples, slack=0)


def nan_to_num_samples(make):
    yield from one_tensor()(make)
    x = make((70,), special=True)
    if make.dtype.kind == "c":
        x.real, x.imag = (make((70,), dtype="float32", special=True) for _ in range(2))
    yield call(x, 1.5, 7.0, -0.3)
    yield call(x, None, 2.0)


spec("nan_to_num", nan_to_num_samples, slack=0)


def logit_samples(make):
    for shape in SHAPES:
        yield call(make(shape, -0.1, 1.1), 0.125)
    # No tail: there PyTorch treats NaN differently.
    for eps in (None, -1.0, 0.0, 0.25):
        yield call(make((128,), -0.1, 1.1, special=make.is_inexact), eps)


def logit_grad_samples(make):
    for sample in logit_samples(make):
        x, eps = sample.args
        yield call(x, make(x.shape), eps)


def logit_grad(input, grad_output, eps):
    return torch.ops.aten.logit_backward(grad_output, input + 0.0, eps)  # without -0.0


def logit(input, eps):
    return (precisely(torch.logit) if input.is_floating_point() else torch.logit)(input, eps)


spec("logit", logit_samples, logit)
spec("logit_grad", logit_grad_samples, precisely(logit_grad))
