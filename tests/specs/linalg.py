import math

import numpy as np
import torch
from support.arrays import Ulps
from support.spec import call, spec

from specs.matmul import precisely

# Empty, in lanes with a partial group, and in panels alone and in a batch.
SQUARES = [(0, 0), (0, 3, 3), (1, 1), (2, 11, 3, 3), (9, 19, 19), (45, 45), (3, 21, 21)]
OBLONGS = [(0, 3), (2, 3, 0), (1, 1), (11, 5, 3), (2, 2, 4, 7), (3, 40, 21), (19, 33)]
ORDERS = [2.0, 1.0, 0.0, math.inf, 0.5, 3.0]


def regular(make, shape):
    """Well conditioned, but with rows that need pivoting."""
    a = make(shape, -1, 1, dtype="float64") + 2 * math.sqrt(shape[-1]) * np.eye(shape[-1])
    return a[..., make.rng.permutation(shape[-1]), :].astype(make.dtype)


def squares(make):
    yield from (call(regular(make, shape)) for shape in SQUARES)
    yield from (call(make(shape)) for shape in [(3,), (2, 3)])


def determinants(make):
    yield from squares(make)
    for n in (4, 30):
        a = regular(make, (2, n, n))
        a[1, :, 2] = 0
        yield call(a)


def definite(make):
    for shape in SQUARES:
        for upper in (False, True):  # not symmetric: only one triangle is read
            a = make(shape, -1, 1, dtype="float64") + (shape[-1] + 1) * np.eye(shape[-1])
            yield call(a.astype(make.dtype), upper)
    yield call(-np.eye(3, dtype=make.dtype))


def systems(make):
    shapes = [
        ((), (), 0, 2),
        ((), (), 3, 0),
        ((2, 1), (9,), 5, 3),
        ((2,), (), 30, 1),
        ((), (), 23, 40),
    ]
    for number, (left, right, n, k) in enumerate(shapes):
        for flags in range(8) if number > 1 else [0]:
            a = make((*left, n, n), -0.3, 0.3, dtype="float64") + 2 * np.eye(n)
            yield call(
                make((*right, n, k)),
                a.astype(make.dtype),
                *(bool(flags >> b & 1) for b in range(3)),
            )
    yield call(make((3, 2)), make((4, 4)))


def oblongs(*options):
    return lambda make: (call(make(shape), *rest) for shape in OBLONGS for rest in options)


def linalg_qr(a, mode):
    q, r = torch.linalg.qr(a, ["reduced", "complete", "r"][mode])
    return None if mode == 2 else q, r


def singular_values(a, full_matrices, compute_uv):
    """The vectors are not unique, so they have tests of their own."""
    return torch.linalg.svdvals(a), None, None


def pairs(make):
    shapes = [((0, 3), (2, 3)), ((2, 0), (3, 0)), ((2, 1, 3, 5), (3, 7, 5)), ((2, 37, 6), (21, 6))]
    for left, right in shapes:
        for p in ORDERS if make.dtype == np.float32 else ORDERS[:1]:
            x1, x2 = make(left, -3, 3), make(right, -3, 3)
            x2[..., :1, :2] = x1.reshape(-1)[:2] if x1.size else 0
            yield x1, x2, p


def cdists(make):
    yield from (call(*given) for given in pairs(make))
    yield call(make((40, 300)), make((270, 300)), compute_mode="donot_use_mm_for_euclid_dist")
    yield call(make((30, 70)), make((2, 27, 70)))
    yield call(make((3, 2)), make((3, 2)), -1.0)
    yield call(make((3, 2)), make((3, 4)))
    yield call(make((3, 2)), make((3, 2)), compute_mode="always")


def c_cdists(make):
    yield from (call(make((6, 3)), make((7, 3)), 2.0, mode) for mode in range(4))


def pdists(make):
    for shape in [(0, 2), (1, 2), (4, 0), (5, 3), (290, 7)]:
        for p in ORDERS if make.dtype == np.float32 else ORDERS[:1]:
            yield call(make(shape), p)


def cdist_gradients(make):
    for x1, x2, p in pairs(make):
        wide = [torch.from_numpy(x.astype(np.float64)) for x in (x1, x2)]
        distances = torch.cdist(*wide, p).numpy().astype(make.dtype)
        yield call(make(distances.shape), x1, x2, distances, p)


def cdist_gradient(grad, x1, x2, _, p):
    x1 = x1.expand(*grad.shape[:-1], -1).clone().requires_grad_()
    distances = torch.cdist(x1, x2, p, "donot_use_mm_for_euclid_dist")
    return torch.autograd.grad(distances, x1, grad)[0]


def crosses(make):
    shapes = [
        ((3,), (3,), 0),
        ((0, 3), (1, 3), -1),
        ((5, 3, 9), (1, 3, 9), 1),
        ((1030, 3), (1030, 3), 1),
    ]
    yield from (call(make(a), make(b), dim) for a, b, dim in shapes)
    yield call(make((2, 3, 3)), make((2, 3, 3)))
    yield call(make((2, 3)), make((2, 3)), 0)
    yield call(make((2, 3)), make((3,)), -1)


def in_float32(function):
    """For 16-bit floats. PyTorch rounds their every step, or lacks them."""

    def reference(*args):
        is_half = args[0].dtype in (torch.float16, torch.bfloat16)
        return (precisely(function) if is_half else function)(*args)

    return reference


def traces(make):
    yield from (call(make(shape, 0, 9)) for shape in [(0, 3), (1, 1), (70, 45), (3,)])


spec("inverse", squares, precisely(torch.inverse), slack=3)
spec("slogdet", determinants, precisely(torch.slogdet))
spec("cholesky", definite, precisely(lambda a, upper=False: torch.linalg.cholesky(a, upper=upper)))
spec("triangular_solve", systems, precisely(torch.triangular_solve), slack=3)
spec("qr", oblongs([True], [False]), precisely(lambda a, some: linalg_qr(a, 1 - some)), slack=10)
spec("_linalg_qr", oblongs([0], [1], [2]), precisely(linalg_qr), slack=10)
spec("svd", oblongs([True, False]), precisely(torch.svd))
spec("_linalg_svd", oblongs([False, False]), precisely(singular_values))
spec("cdist", cdists, precisely(torch.cdist))
spec("_cdist", c_cdists, precisely(torch.ops.aten._cdist_forward), slack=3)
spec("pdist", pdists, precisely(torch.pdist))
# It is given rounded distances, and the reference computes its own.
spec("cdist_backward", cdist_gradients, precisely(cdist_gradient), slack=3, ulps=Ulps(1, typical=1))
spec("cross", crosses, in_float32(torch.cross))
spec("trace", traces, in_float32(torch.trace))
