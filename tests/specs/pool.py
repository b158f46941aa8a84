import math
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from support.arrays import to_numpy, to_torch
from support.images import gradient, rounded_once
from support.spec import call, spec

# Shape, kernel_size, stride, padding and ceil_mode, by rank.
WINDOWS = {
    1: [((2, 3, 70), [3], [2], [1], False), ((3, 9), [2], [2], [0], True)],
    2: [
        ((2, 5, 41, 53), [3, 3], [2, 2], [1, 1], False),
        ((3, 7, 9), [2, 2], [2, 2], [1, 0], True),
        ((0, 3, 4, 4), [2], [], [0], False),
        ((1, 2, 5, 4), [1, 1], [2, 1], [0, 0], False),
    ],
    3: [
        ((2, 3, 5, 9, 20), [2, 3, 3], [2, 1, 2], [1, 1, 0], True),
        ((2, 4, 4, 5), [2], [], [0], False),
    ],
}
# Shape and output_size.
SIZES = {
    1: [((2, 3, 50), [21]), ((3, 7), [1])],
    2: [
        ((2, 5, 41, 53), [7, 24]),
        ((3, 4, 5), [6, 5]),
        ((2, 9, 7, 7), [1, 1]),
        ((0, 2, 3, 3), [2, 2]),
    ],
    3: [((2, 3, 5, 9, 20), [2, 4, 9]), ((2, 3, 3, 3), [1, 1, 1])],
}


def torch_function(name, rank):
    return rounded_once(getattr(F, f"{name}{rank}d"))


def averages(make, rank):
    for k, (shape, *window) in enumerate(WINDOWS[rank]):
        yield call(make(shape), *window, k % 2 == 0, *[-5] * (rank > 1 and k == 0))
        yield call(make(shape), *window, k % 2 == 1)
    yield call(make((2, *[4] * rank)), [2], [1], [2])
    yield call(make((2, *[4] * rank)), [5])


def maxima(make, rank):
    for k, (shape, kernel, stride, padding, ceil_mode) in enumerate(WINDOWS[rank]):
        x = make(shape, special=k == 0)
        yield call(x, kernel, stride, padding, [1 + k % 2], ceil_mode)


def adaptive(make, rank):
    for shape, size in SIZES[rank]:
        yield call(make(shape), size)


def both_ways(samples):
    """With and without indices."""

    def extended(make):
        for given in samples(make):
            yield given
            yield call(*given.args, return_indices=True)

    return extended


def gradients(samples, forward, *, keep=True):
    """Puts a gradient before each input, and after it the indices, if `forward` has them."""

    def extended(make):
        for given in samples(make):
            x, *settings = given.args
            try:
                results = to_numpy(forward(to_torch(x), *settings))
            except RuntimeError:
                continue
            out, *indices = results if isinstance(results, tuple) else (results,)
            yield call(make(out.shape), x, *indices, *settings * keep)

    return extended


def through_indices(grad, x, indices, *settings, forward, rank):
    """Autograd's gradient, with the settings that were given or that the shape implies."""
    settings = settings or [grad.shape[-rank:]]
    return gradient(lambda *given: forward(*given, return_indices=True)[0])(grad, x, *settings)


def unpools(make, rank, *, direct=False):
    for shape, kernel, stride, padding, _ in WINDOWS[rank][:2]:
        kernel, padding = (list(np.broadcast_to(v, rank)) for v in (kernel, padding))
        window = kernel, stride or kernel, padding
        pooled = torch_function("max_pool", rank)(
            to_torch(make(shape)), *window, return_indices=True
        )
        if direct:
            yield call(*to_numpy(pooled), list(shape[-rank:]), *window[1:] * (rank == 3))
        else:
            yield call(*to_numpy(pooled), *window, list(shape[-rank:]))
    if not direct:
        shape = (2, *[3] * rank)
        yield call(make(shape), 2 * np.arange(math.prod(shape)).reshape(shape) % 3**rank, 2)
        yield call(make(shape), make.index(shape, 4), 2, output_size=[9] * rank)


def with_mask(x, kernel, *window):
    """The buffer as this library lays it out, from PyTorch's indices."""
    out, indices = torch_function("max_pool", 2)(x, kernel, *window, return_indices=True)
    count, taps = math.prod(out.shape[-2:]), kernel[0] * kernel[-1]
    words = torch.zeros((*x.shape[:-2], taps * 8 * (-(-count // 16) + 1)), dtype=torch.int32)
    if taps > 1:
        words[..., :count] = indices.flatten(-2)
    return out, words.view(torch.int8).unflatten(-1, (taps, 4 * words.shape[-1] // taps))


def without_indices(make):
    for given in maxima(make, 2):
        yield call(*given.args[:3], 0, *given.args[3:])
    yield call(make((1, 2, 6, 6)), [3, 3], [2, 2], 0, [1, 1, 1, 1], [1, 1], False)


for rank in (1, 2, 3):
    avg, top = torch_function("avg_pool", rank), torch_function("max_pool", rank)
    even, best = (
        torch_function("adaptive_avg_pool", rank),
        torch_function("adaptive_max_pool", rank),
    )
    averaged, maxed, shared = (partial(f, rank=rank) for f in (averages, maxima, adaptive))
    spec(f"avg_pool{rank}d", averaged, avg)
    spec(f"max_pool{rank}d", both_ways(maxed), top, slack=0)
    spec(f"adaptive_avg_pool{rank}d", shared, even)
    spec(f"adaptive_max_pool{rank}d", both_ways(shared), best, slack=0)
    spec(
        f"max_unpool{rank}d",
        partial(unpools, rank=rank),
        torch_function("max_unpool", rank),
        slack=0,
    )
    if rank == 1:
        continue
    top_too, best_too = partial(top, return_indices=True), partial(best, return_indices=True)
    spec(f"avg_pool{rank}d_backward", gradients(averaged, avg), gradient(avg))
    spec(f"max_pool{rank}d_with_indices", maxed, top_too, slack=0)
    spec(
        f"max_pool{rank}d_with_indices_backward",
        gradients(maxed, top_too),
        partial(through_indices, forward=top, rank=rank),
    )
    spec(
        f"adaptive_avg_pool{rank}d_backward",
        gradients(shared, even, keep=False),
        lambda grad, x, f=even, r=rank: gradient(f)(grad, x, grad.shape[-r:]),
    )
    spec(f"_adaptive_max_pool{rank}d", shared, best_too, slack=0)
    spec(
        f"adaptive_max_pool{rank}d_backward",
        gradients(shared, best_too, keep=False),
        partial(through_indices, forward=best, rank=rank),
    )
    spec(
        f"_max_unpool{rank}d",
        partial(unpools, rank=rank, direct=True),
        rounded_once(getattr(torch.ops.aten, f"max_unpool{rank}d")),
        slack=0,
    )

spec(
    "_max_pool",
    without_indices,
    lambda x, kernel, stride, _, pad, *rest: F.max_pool2d(x, kernel, stride, pad[:2], *rest),
    slack=0,
)
spec("max_pool2d_with_mask", partial(maxima, rank=2), with_mask, slack=0)
spec(
    "max_pool2d_with_mask_backward",
    gradients(partial(maxima, rank=2), with_mask),
    partial(through_indices, forward=F.max_pool2d, rank=2),
)
