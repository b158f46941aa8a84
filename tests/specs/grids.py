from functools import partial

import torch
import torch.nn.functional as F
from support.images import rounded_once
from support.spec import call, spec

# The image, the grid's points, the mode, the padding and align_corners, by rank.
SAMPLINGS = {
    2: [
        ((2, 3, 9, 11), (40, 50), 0, 0, False),
        ((2, 19, 5, 4), (3, 7), 2, 2, True),
        ((1, 1, 6, 7), (5, 9), 1, 1, False),
        ((2, 3, 4, 4), (0, 2), 0, 0, True),
        ((0, 3, 4, 4), (2, 2), 0, 0, True),
    ],
    3: [((2, 3, 4, 5, 6), (3, 4, 7), 0, 2, False), ((1, 2, 3, 1, 4), (2, 3, 2), 1, 0, True)],
}


def forward(make, rank):
    for shape, points, *settings in SAMPLINGS[rank]:
        yield call(make(shape), make((shape[0], *points, rank), -1.4, 1.4), *settings)


def backward(make, rank):
    for k, given in enumerate(forward(make, rank)):
        x, grid, *_ = given.args
        grad = make((*x.shape[:2], *grid.shape[1:-1]))
        for mask in [[True, True], [True, False], [False, True]][: 1 if k else 3]:
            yield call(grad, *given.args, mask)


def gradients(grad, x, grid, *settings):
    inputs = [t.to(torch.promote_types(t.dtype, torch.float32)).requires_grad_() for t in (x, grid)]
    out = torch.grid_sampler(*inputs, *settings[:3])
    found = torch.autograd.grad(out, inputs, grad.to(out.dtype))
    return tuple(
        g.to(x.dtype) if flag else None for g, flag in zip(found, settings[3], strict=True)
    )


def by_name(make):
    x, grid = make((2, 3, 9, 11)), make((2, 4, 5, 2), -1.4, 1.4)
    yield call(x, grid, align_corners=False)
    yield call(x, grid, "bicubic", "reflection", True)
    yield call(x, grid, "linear", "zeros", True)
    yield call(x, grid, "nearest", "wrap", True)
    yield call(x, grid[:1], align_corners=True)
    x, grid = make((1, 2, 3, 4, 5)), make((1, 2, 2, 3, 3), -1, 1)
    yield call(x, grid, "nearest", align_corners=True)
    yield call(x, grid, "bicubic", align_corners=True)


def affine(make):
    for aligned in (False, True):
        yield call(make((2, 2, 3)), [2, 3, 70, 81], aligned)
        yield call(make((3, 3, 4)), [3, 1, 4, 2, 13], aligned)
    yield call(make((1, 2, 3)), [1, 1, 1, 1], False)
    yield call(make((1, 2, 3)), [1, 1, 2, 2, 2], False)


spec("grid_sample", by_name, rounded_once(F.grid_sample), slack=3)
spec("affine_grid", affine, rounded_once(F.affine_grid))
for rank in (2, 3):
    spec(
        f"grid_sampler_{rank}d",
        partial(forward, rank=rank),
        rounded_once(torch.grid_sampler),
        slack=3,
    )
    spec(f"grid_sampler_{rank}d_backward", partial(backward, rank=rank), gradients, slack=10)
