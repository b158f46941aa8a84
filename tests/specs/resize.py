from functools import partial

import torch
import torch.nn.functional as F
from support.images import gradient, rounded_once
from support.spec import call, spec

# Shape, output_size and scales, by rank.
SIZES = {
    1: [((2, 3, 21), [50], [None]), ((2, 3, 40), [27], [0.69]), ((1, 2, 1), [3], [None])],
    2: [
        ((2, 5, 23, 31), [46, 50], [None, None]),
        ((1, 3, 30, 20), [11, 27], [0.37, 1.39]),
        ((0, 2, 3, 3), [1, 4], [None, None]),
    ],
    3: [((2, 3, 4, 9, 10), [7, 4, 20], [None] * 3), ((1, 2, 5, 3, 6), [2, 5, 9], [0.5, 1.7, 1.6])],
}
# Our name, PyTorch's, the rank, and whether it takes align_corners.
KINDS = [
    *((f"upsample_nearest{r}d", "", r, False) for r in (1, 2, 3)),
    *((f"upsample_nearest_exact{r}d", "_", r, False) for r in (1, 2, 3)),
    ("upsample_linear1d", "", 1, True),
    ("upsample_bilinear2d", "", 2, True),
    ("upsample_trilinear3d", "", 3, True),
    ("upsample_bicubic2d", "", 2, True),
    ("upsample_bilinear2d_aa", "_", 2, True),
    ("upsample_bicubic2d_aa", "_", 2, True),
]


def forward(make, rank, blends):
    for shape, size, scales in SIZES[rank]:
        for align in ([False], [True]) if blends else [[]]:
            yield call(make(shape), size, *align, *(scale or 0.0 for scale in scales))
    shape, size, _ = SIZES[rank][0]
    yield call(make(shape), size, *[False] * blends)
    yield call(make(shape), [0] * rank, *[False] * blends)


def backward(make, rank, blends):
    for given in forward(make, rank, blends):
        x, size, *rest = given.args
        yield call(make((*x.shape[:2], *size)), size, list(x.shape), *rest)


def from_sizes(grad, output_size, input_size, *rest, function):
    return gradient(function)(grad, grad.new_zeros(input_size), output_size, *rest)


def interpolations(make):
    yield call(make((2, 3, 9, 11)), scale_factor=2)
    yield call(make((2, 3, 9, 11)), 14, mode="nearest-exact")
    yield call(make((2, 3, 9, 11)), (4, 5), mode="area")
    yield call(make((2, 3, 9, 11)), None, (1.7, 0.6), "bilinear")
    yield call(make((2, 3, 9, 11)), None, 1.7, "bicubic", None, True)
    yield call(make((2, 3, 9, 11)), (5, 7), mode="bilinear", antialias=True)
    yield call(make((2, 3, 9)), 20, mode="linear", align_corners=True)
    yield call(make((1, 2, 3, 4, 5)), scale_factor=1.5, mode="trilinear")
    x = make((2, 3, 4, 5))
    yield call(x)
    yield call(x, 3, 2.0)
    yield call(x, (3, 4, 5))
    yield call(x, scale_factor=0.1)
    yield call(x, scale_factor=-1.0)
    yield call(x, 3, mode="linear")
    yield call(x, 3, mode="cubic")
    yield call(x, 3, align_corners=False)
    yield call(x, 3, antialias=True)
    yield call(x, 3, recompute_scale_factor=True)


spec("interpolate", interpolations, rounded_once(F.interpolate))
for name, prefix, rank, blends in KINDS:
    function = rounded_once(getattr(torch.ops.aten, prefix + name).default)
    spec(name, partial(forward, rank=rank, blends=blends), function, slack=3 * blends)
    spec(
        f"{name}_backward",
        partial(backward, rank=rank, blends=blends),
        partial(from_sizes, function=function),
        slack=3,  # PyTorch's cubic weights lose a few bits
    )
