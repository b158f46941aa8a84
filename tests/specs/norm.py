import math

import numpy as np
import torch
import torch.nn.functional as F
from support.arrays import Ulps
from support.exact import exact, gradients
from support.spec import call, spec

EPS = 1e-3
ALL = (True, True, True)
# A shape and the number of normalised axes: with tails, several axes, no rows, and for threads.
ROWS = [((5, 67), 1), ((2, 3, 4, 5), 2), ((0, 3), 1), ((41, 333), 1)]
# A shape and the groups: runs that are long, short and single, no samples, and for threads.
IMAGES = [((3, 6, 5, 7), 2), ((7, 18), 2), ((0, 4, 13), 2), ((5, 12, 203), 4)]


def statistics(make, x, shape, axes):
    """The mean and inverse deviation that a forward pass would save."""
    wide = x.astype(np.float64).reshape(shape)
    dtype = np.promote_types(np.float32, f"f{make.dtype.itemsize}")
    mean, variance = wide.mean(axes, keepdims=True), wide.var(axes, keepdims=True)
    return mean.astype(dtype), ((variance + EPS) ** -0.5).astype(dtype)


def rows(make, count=None):
    for shape, axes in ROWS[:count]:
        yield make(shape, -2, 5), make(shape[-axes:], 0.5, 2), make(shape[-axes:], -1, 1)


def row_statistics(make, x, w):
    return statistics(make, x, x.shape, tuple(range(-w.ndim, 0)))


def layer(make):
    for x, w, b in rows(make):
        yield call(x, w.shape, w, b, EPS)
    yield call(make((5, 67)), (67,), None, None, EPS)
    yield call(make((5, 67)), (5,), None, None, EPS)
    yield call(make((2, 0)), (0,), None, None, EPS)


def layer_backward(make):
    for x, w, b in rows(make):
        yield call(make(x.shape, -1, 2), x, w.shape, *row_statistics(make, x, w), w, b, ALL)
    for x, w, b in rows(make, 1):
        given = make(x.shape), x, w.shape, *row_statistics(make, x, w)
        yield call(*given, None, None, (True, False, False))
        yield call(*given, w, b, (False, False, True))


def layer_gradients(grad, x, shape, mean, rstd, w, b, mask):
    inputs = x, x.new_ones(shape) if w is None else w, x.new_zeros(shape)
    return gradients(lambda x, w, b: F.layer_norm(x, shape, w, b, EPS), inputs, grad, mask)


def rounding_sum(function, statistics):
    """The reference gets the rounded sum of the first two arguments, and returns it last."""
    wide = exact(function, statistics)
    return lambda x1, x2, *rest: (*wide(x1 + x2, *rest), x1 + x2)


def add_layer_grad(make):
    for k, (x, w, _) in enumerate(rows(make, 2)):
        other = make(x.shape)
        mean, rstd = row_statistics(make, x + other, w)
        yield call(make(x.shape, -1, 2), x, other, rstd, mean, w, make(x.shape) if k else None)


def add_layer_gradients(grad, x1, x2, rstd, mean, w, grad_sum):
    first, *others = exact(layer_gradients)(grad, x1 + x2, w.shape, mean, rstd, w, None, ALL)
    return first if grad_sum is None else first + grad_sum, *others


spec("layer_norm", layer, exact(F.layer_norm))
spec("native_layer_norm", layer, exact(torch.native_layer_norm, (1, 2)))
spec("layer_norm_backward", layer_backward, exact(layer_gradients))
# By definition these normalise the rounded sum, which the reference for gradients does not round.
spec(
    "add_layer_norm",
    lambda make: (call(x, make(x.shape), w, b, None, EPS) for x, w, b in rows(make, 3)),
    rounding_sum(lambda x, w, b, _, eps: torch.native_layer_norm(x, w.shape, w, b, eps), (1, 2)),
    widens=False,
    gradient_ulps=Ulps(1, typical=1),
)
spec("add_layer_norm_grad", add_layer_grad, add_layer_gradients, widens=False)


def rms(make):
    for x, w, _ in rows(make):
        yield call(x, w.shape, w, EPS)
    yield call(make((5, 67), -1e-3, 1e-3), (67,))


def rms_with_default(x, shape, w=None, eps=None):
    eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps if eps is None else eps
    return exact(F.rms_norm)(x, shape, w, eps)


def native_rms(x, w, eps):
    squares = x.square().mean(tuple(range(-w.ndim, 0)), keepdim=True)
    return F.rms_norm(x, w.shape, w, eps), (squares + eps).rsqrt()


def rms_grad(make):
    for x, w, _ in rows(make):
        rstd = exact(native_rms, (1,))(*(torch.tensor(a.astype(float)) for a in (x, w)), EPS)[1]
        wide = row_statistics(make, x, w)[1].dtype
        yield call(make(x.shape, -1, 2), x, rstd.numpy().astype(wide), w)


def weighted(make):
    return (call(x, w, EPS) for x, w, _ in rows(make, 3))


def added(make):
    return (call(x, make(x.shape), w, EPS) for x, w, _ in rows(make))


def inplace_add_rms(*arguments):
    out, rstd, summed = rounding_sum(native_rms, (1,))(*arguments)
    return rstd, out, summed


spec("rms_norm", rms, rms_with_default, widens=False)
spec("native_rms_norm", weighted, exact(native_rms, (1,)))
spec("gemma_rms_norm", weighted, exact(lambda x, w, eps: native_rms(x, 1 + w, eps), (1,)))
# The sum is rounded, as in add_layer_norm.
spec(
    "add_rms_norm",
    added,
    rounding_sum(native_rms, (1,)),
    widens=False,
    gradient_ulps=Ulps(1, typical=1),
)
spec("_inplace_add_rms_norm", added, inplace_add_rms, widens=False)
spec(
    "rms_norm_grad",
    rms_grad,
    exact(lambda g, x, _, w: gradients(lambda x, w: native_rms(x, w, EPS)[0], (x, w), g)),
)


def images(make, count=None):
    for shape, groups in IMAGES[:count]:
        yield make(shape, -2, 5), make(shape[1:2], 0.5, 2), make(shape[1:2], -1, 1), groups


def sizes(x):
    return *x.shape[:2], math.prod(x.shape[2:])


def group(make):
    for x, w, b, groups in images(make):
        yield call(x, groups, w, b, EPS)
    yield call(make((3, 6, 20)), 6)
    yield call(make((3, 6, 20)), 4)


def group_backward(make):
    for x, w, _, groups in images(make):
        shape = len(x), groups, math.prod(x.shape[1:]) // groups
        mean, rstd = (s[..., 0] for s in statistics(make, x, shape, 2))
        yield call(make(x.shape, -1, 2), x, mean, rstd, w, *sizes(x), groups, ALL)
    yield call(make(x.shape), x, mean, rstd, w, *sizes(x), groups, (False, True, False))


def group_gradients(grad, x, mean, rstd, w, n, c, area, groups, mask):
    return gradients(lambda x, w, b: F.group_norm(x, groups, w, b, EPS), (x, w, w), grad, mask)


def group_silu(x, w, b, groups, eps):
    out, *others = torch.native_group_norm(x, w, b, *sizes(x), groups, eps)
    return F.silu(out), *others


spec("group_norm", group, exact(F.group_norm))
spec(
    "native_group_norm",
    lambda make: (call(x, w, b, *sizes(x), g, EPS) for x, w, b, g in images(make, 3)),
    exact(torch.native_group_norm, (1, 2)),
)
spec(
    "group_norm_silu",
    lambda make: (call(*image, EPS) for image in images(make, 2)),
    exact(group_silu, (1, 2)),
)
spec("group_norm_backward", group_backward, exact(group_gradients), slack=3)


def running(make, x):
    return make(x.shape[1:2], -1, 1), make(x.shape[1:2], 0.5, 2)


def batch(make):
    for x, w, b, _ in images(make):
        for training in (True, False):
            yield call(x, *running(make, x), w, b, training, 0.3, EPS)
    yield call(x, None, None, training=True)
    yield call(x, None, None)
    yield call(x, None, None, training=True, eps=0.0)
    yield call(make((1, 3)), None, None, training=True)


def batch_norm(x, mean, var, *rest, **options):
    return F.batch_norm(x, mean, var, *rest, **options), mean, var


def native_batch(make):
    for x, w, b, _ in images(make, 2):
        for training in (True, False):
            yield call(x, w, b, *running(make, x), training, 0.3, EPS)


def native_batch_norm(x, w, b, mean, var, training, momentum, eps):
    out, *saved = torch.native_batch_norm(x, w, b, mean, var, training, momentum, eps)
    return out, *(saved if training else (None, None)), mean, var


def channel_statistics(make, x):
    return [s.ravel() for s in statistics(make, x, sizes(x), (0, 2))]


def batch_backward(make):
    for x, w, _, _ in images(make):
        for train in (True, False) if x.size else ():
            given = make(x.shape, -1, 2), x, w, *running(make, x), *channel_statistics(make, x)
            yield call(*given, train, EPS, ALL)
    yield call(*given, True, EPS, (True, False, False))


def batch_gradients(grad, x, w, mean, var, save_mean, save_invstd, train, eps, mask):
    def forward(x, w, b):
        return F.batch_norm(x, mean, var, w, b, train, eps=eps)

    return gradients(forward, (x, w, w), grad, mask)


spec("batch_norm", batch, exact(batch_norm))
spec("native_batch_norm", native_batch, exact(native_batch_norm, (1, 2)))
spec("batch_norm_backward", batch_backward, exact(batch_gradients), slack=3)


def renorm(make):
    for p, dim, limit in [(2, 0, 60.0), (2, -1, 17), (2.5, 1, 35.0), (0, 0, 1.0), (2, 0, -1.0)]:
        yield call(make((3, 4, 35)), p, dim, limit)
    yield call(make((0, 3)), math.inf, 0, 1.0)
    yield call(make((5,)), 2, 0, 1.0)


spec("renorm", renorm, exact(torch.renorm))
