import math

import numpy as np
import torch
from support.arrays import Ulps, np_dtype
from support.axes import LINES, widened
from support.spec import call, spec

ONE_AXIS = [(shape, dim, k % 2 == 0) for k, (shape, dim) in enumerate(LINES)]
AXES = [(shape, [dim], keepdim) for shape, dim, keepdim in ONE_AXIS]
AXES += [((3, 4, 35), [-1, 0], True), ((211, 333), [0, 1], False), ((2, 3), [1, -1], False)]


def summed_dtype(make):
    return make.dtype if make.is_inexact else np_dtype("int64")


def sums(make):
    for shape, dim, keepdim in AXES:
        yield call(make(shape, -3, 9), dim, keepdim, dtype=summed_dtype(make))
    yield call(make((9, 5), special=True), [1])
    yield call(make((9, 5), 0, 9), [], dtype=make.dtype)
    yield call(make((9, 5), 0, 9))


def means(make):
    dtype = make.dtype if make.is_inexact else np_dtype("float32")
    for shape, dim, keepdim in AXES:
        yield call(make(shape, -3, 9), dim, keepdim, dtype=dtype)
    yield call(make((9, 5), 0, 9))


def products(make):
    low, high = (0.9, 1.1) if make.is_inexact else (1, 3)
    for shape, dim, keepdim in ONE_AXIS:
        yield call(make(shape, low, high).real.astype(make.dtype), dim, keepdim, dtype=make.dtype)
    yield call(make((3, 5), -2, 2), dtype=summed_dtype(make))
    yield call(make((3, 5), -2, 2), 1)


def truths(usual):
    def samples(make):
        for shape, dim, keepdim in [*AXES, ((4, 3), [], False), ((4, 3), None, False)]:
            is_odd = make.rng.random(shape) < 0.005 + 0.1 * (math.prod(shape) < 1000)
            values = make(shape, 1, 9, special=True)
            yield call(np.where(is_odd != usual, values, np.zeros_like(values)), dim, keepdim)

    return samples


def extremes(cases):
    def samples(make):
        for shape, dim, keepdim in cases:
            yield call(make(shape), dim=dim, keepdim=keepdim)
        yield call(make((40, 5), special=True), dim=cases[3][1], keepdim=False)
        yield call(make((9, 5)))
        yield call(make((0,)))

    return samples


def spreads(make):
    for shape, dim, keepdim in AXES:
        yield call(make(shape, -3, 9), dim, correction=len(shape) % 2, keepdim=keepdim)
    yield call(make((9, 5)), [1], correction=7)
    yield call(make((9, 5)))


def norms(make):
    for shape, dim, keepdim in AXES:
        yield call(make(shape), 2, dim, keepdim)
    for order in (0, 1, math.inf, -math.inf, 2.5, -1):
        yield call(make((40, 5), special=True), order, [1])
        yield call(make((0, 5)), order, [0])
    yield call(make((9, 5)), 2, [1], False, dtype=make.dtype)


def exponentials(make):
    for shape, dim, keepdim in AXES:
        yield call(make(shape, -1, 1), dim, keepdim)
    if make.dtype.kind != "c":
        yield call(make((40, 3), -120, 120, special=make.is_inexact), [1])


def counts(make):
    for size in (0, 1, 37, 70_001):
        yield call(make((size,), 0, 99))
        yield call(make((size,), 0, 9), make((size,), 0, 9, dtype="float64"), 12)
    yield call(make((37,), 0, 9), make((37,), dtype="float32"))
    yield call(make((37,), 0, 9), make((36,), dtype="float64"))
    yield call(make((2, 3), 0, 9))
    yield call(make((3,), 0, 9), None, -1)


def histograms(make):
    for shape in [(), (0, 3), (37,), (3, 4, 35), (211, 333)]:
        yield call(make(shape), 64)
        yield call(make(shape, special=True), 7, -3, 4.5)
    yield call(make((5,)), 0)
    yield call(make((5,)), 3, 2, 1)
    yield call(make((5,)), 3, 0, math.inf)


def vector_norm(input, ord=2, dim=None, keepdim=False, **options):
    return torch.linalg.vector_norm(input, ord, dim, keepdim, **options)


spec("sum", sums, widened(torch.sum))
spec("nansum", sums, widened(torch.nansum))
spec("mean", means)
spec("prod", products, widened(torch.prod))
spec("all", truths(True))
spec("any", truths(False))
for name in ("amax", "amin"):
    spec(name, extremes(AXES), slack=0)
for name in ("aminmax", "argmax", "argmin", "max", "min"):
    spec(name, extremes(ONE_AXIS), slack=0)
for name in ("var", "std", "var_mean"):
    spec(name, spreads)
# One part of the gradient is divided by the rounded deviation, and the mean's part can cancel it.
spec("std_mean", spreads, gradient_ulps=Ulps(1, typical=1))
spec("linalg_vector_norm", norms, vector_norm)
spec("norm", norms, vector_norm)
spec("logsumexp", exponentials, widened(torch.logsumexp))
spec("bincount", counts)
spec("histc", histograms, widened(torch.histc), slack=0)
