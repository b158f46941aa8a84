import torch
from support.arrays import np_dtype
from support.axes import LINES, widened
from support.spec import call, spec


def running(low, high):
    def samples(make):
        dtype = make.dtype if make.is_inexact else np_dtype("int64")
        for shape, dim in LINES:
            values = make(shape, low, high) if make.is_inexact else make(shape, 1, 3)
            yield call(values.real.astype(make.dtype), dim, dtype=dtype)
        yield call(make((9, 5), -2, 2, special=True), 1)
        yield call(make((9, 5), -2, 2), 1, dtype=make.dtype)

    return samples


def extremes(make):
    for shape, dim in LINES:
        yield call(make(shape), dim)
    for dim in (0, 1):
        yield call(make((20, 21), special=True), dim)


spec("cumsum", running(-3, 9), widened(torch.cumsum))
spec("cumprod", running(0.9, 1.1), widened(torch.cumprod))
spec("cummax", extremes, slack=0)
spec("cummin", extremes, slack=0)
