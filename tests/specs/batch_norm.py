"""The parts of a synchronised batch norm. PyTorch has them on GPUs only, so the references are
what it gives for the whole batch."""

import numpy as np
import torch
import torch.nn.functional as F
from support.exact import exact, gradients
from support.spec import call, spec

from specs.norm import EPS, channel_statistics, images, running


def others(x):
    return (0, *range(2, x.ndim))


def column(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def stats(x, eps):
    return x.mean(others(x)), (x.var(others(x), correction=0) + eps).rsqrt()


def elemt(make):
    for x, w, b, _ in images(make, 2):
        yield call(x, w, b, *channel_statistics(make, x), EPS)
    yield call(x, None, None, *channel_statistics(make, x), EPS)


def gather(make):
    x = make((9, 5, 4), -2, 5)
    parts = [channel_statistics(make, part) for part in np.split(x, [2, 6])]
    parts.append([np.full_like(parts[0][0], np.nan)] * 2)
    mean, invstd = (np.stack(each) for each in zip(*parts, strict=True))
    counts = np.array([8, 16, 12, 0], np.float32)
    yield call(x, mean, invstd, *running(make, x), 0.3, EPS, counts)
    yield call(x, mean, invstd, None, None, 0.3, EPS, counts.astype(np.int32))


def gathered(x, _mean, _invstd, mean, var, momentum, eps, counts):
    return *torch.native_batch_norm(x, None, None, mean, var, True, momentum, eps)[1:], mean, var


def reduce(make):
    for x, w, _, _ in images(make, 2):
        given = make(x.shape, -1, 2), x, *channel_statistics(make, x)
        yield call(*given, w, True, True, True)
    yield call(*given, None, False, True, False)


def whole_gradients(grad, x, w, mask=None):
    def forward(x, w, b):
        return F.batch_norm(x, None, None, w, b, True, eps=EPS)

    w = x.new_ones(x.shape[1]) if w is None else w
    return gradients(forward, (x, w, w), grad, mask)


def sums(grad, x, mean):
    return grad.sum(others(x)), (grad * (x - column(mean, x))).sum(others(x))


def reduced(grad, x, mean, invstd, w, *mask):
    first = sums(grad, x, mean) if mask[0] else (None, None)
    return *first, *whole_gradients(grad, x, w, mask)[1:]


def elemt_backward(make):
    for x, w, _, _ in images(make, 2):
        grad, (mean, invstd) = make(x.shape, -1, 2), channel_statistics(make, x)
        found = sums(*(torch.tensor(a.astype(float)) for a in (grad, x, mean)))
        count = np.array([3, x.size // len(w) - 3], np.int32)
        yield call(grad, x, mean, invstd, w, *(s.numpy().astype(mean.dtype) for s in found), count)


spec(
    "batch_norm_stats",
    lambda make: (call(x, EPS) for x, *_ in images(make, 2)),
    exact(stats, (0, 1)),
)
spec(
    "batch_norm_elemt",
    elemt,
    exact(lambda x, w, b, _m, _i, eps: F.batch_norm(x, None, None, w, b, True, eps=eps)),
)
spec("batch_norm_gather_stats_with_counts", gather, exact(gathered, (0, 1)))
spec("batch_norm_backward_reduce", reduce, exact(reduced, (0, 1)), slack=3)
spec(
    "batch_norm_backward_elemt",
    elemt_backward,
    exact(lambda grad, x, mean, invstd, w, *_: whole_gradients(grad, x, w)[0]),
)
