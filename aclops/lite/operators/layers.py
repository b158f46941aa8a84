"""Products, norms, softmax and reductions."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F
from aclops.lite.errors import need
from aclops.lite.file.records import NCHW
from aclops.lite.operators.declare import Role, Site, axis_in, integer, integers, operator
from aclops.lite.operators.elementwise import activated, biased, per_channel, with_addend

_LEAST_SQUARES = 1e-6


@operator("MatMulFusion", weight=1)
def _matmul(at: Site, a: Any, b: Any, bias: Any = None) -> Any:
    a = a.mT if at.transpose_a and a.ndim > 1 else a
    return activated(at, with_addend(a @ (b.mT if at.transpose_b and b.ndim > 1 else b), bias))


@operator("FullConnection", weight=1, ignores="has_bias axis")
def _full_connection(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    need(weight.ndim == 2, f"the weight has shape {list(weight.shape)}, but must be a matrix")
    rows = x.shape[: axis_in(x, at.axis)] if at.use_axis else (-1,)
    return activated(at, biased(x.reshape(*rows, weight.shape[1]) @ weight.T, bias))


def channels_second(x: Any) -> Any:
    need(x.ndim >= 2, f"the input has shape {list(x.shape)}, but needs a batch and channels")
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def channels_last(x: Any) -> Any:
    return x.transpose(0, *range(2, x.ndim), 1)


def _normalised(x: Any, mean: Any, variance: Any, epsilon: float, scale: Any = None) -> Any:
    """As maps, which fold into the convolution before them."""
    factor = F.rsqrt(per_channel(x, variance, "the variance") + epsilon)
    factor = factor if scale is None else factor * per_channel(x, scale, "the scale")
    return (x - per_channel(x, mean, "the mean")) * factor


@operator("BatchNorm", role=Role.BATCH_NORM, ignores="is_training")
def _batch_norm(at: Site, x: Any, mean: Any, variance: Any) -> Any:
    return _normalised(x, mean, variance, at.epsilon)


@operator("FusedBatchNorm", updates=[3, 4], role=Role.BATCH_NORM, ignores="momentum")
def _fused_batch_norm(at: Site, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
    if at.mode and at.training:  # in mode 0 the statistics are frozen
        rank = channels_second(x).ndim
        variance, mean = F.var_mean(x, tuple(range(rank - 1)), correction=0)
        count = math.prod(x.shape[:-1])
        for position, batch in (3, mean), (4, variance * (count / max(count - 1, 1))):
            stored = per_channel(x, at.target(position), "a running statistic")
            stored += at.momentum * (batch - stored)
    y = biased(_normalised(x, mean, variance, at.epsilon, scale), offset)
    return y, scale, offset, mean, variance


@operator("LayerNormFusion", ignores="elementwise_affine")
def _layer_norm(at: Site, x: Any, gamma: Any = None, beta: Any = None) -> Any:
    normed = x.shape[axis_in(x, at.begin_norm_axis, "begin_norm_axis") :]
    spanned = x.shape[axis_in(x, at.begin_params_axis, "begin_params_axis") :]
    # Files leave `begin_params_axis` at 0 where the leading axes are of length 1, or broadcast.
    gamma, beta = (
        given.reshape(spanned) if given is not None and given.size == math.prod(spanned) else given
        for given in (gamma, beta)
    )
    if all(given is None or given.shape == normed for given in (gamma, beta)):
        y = F.layer_norm(x, normed, gamma, beta, at.epsilon)
    else:
        y = F.layer_norm(x, normed, None, None, at.epsilon) * gamma
        y = y if beta is None else y + beta
    if at.results == 1:
        return y
    variance, mean = F.var_mean(x, tuple(range(-len(normed), 0)), correction=0)
    return y, mean, variance


@operator("Softmax")
def _softmax(at: Site, x: Any) -> Any:
    need(len(at.axis) <= 1, f"axis is {list(at.axis)}, but must have one entry")
    return F.softmax(x, at.axis[0] if at.axis else -1)


@operator("LogSoftmax")
def _log_softmax(at: Site, x: Any) -> Any:
    return F.log_softmax(x, at.axis)


def _mean(x: Any, axes: Any) -> Any:
    if x.dtype.kind == "f":
        return F.mean(x, axes, True)
    count = max(math.prod(x.shape[axis] for axis in axes), 1)
    return F.div(F.sum(x, axes, True), count, rounding_mode="trunc")


_REDUCTIONS = (
    _mean,
    lambda x, axes: F.amax(x, axes, True),
    lambda x, axes: F.amin(x, axes, True),
    lambda x, axes: reduce(lambda part, axis: F.prod(part, axis, True), axes, x),
    lambda x, axes: F.sum(x, axes, True),
    lambda x, axes: F.sum(x * x, axes, True),
    lambda x, axes: F.sum(abs(x), axes, True),
    lambda x, axes: F.all(x, axes, True),
    lambda x, axes: F.linalg_vector_norm(x, 2, axes, True),
)


@operator("ReduceFusion", known=[1], ignores="coeff", mode=range(len(_REDUCTIONS)))
def _reduce(at: Site, x: Any, listed: Array | None = None) -> Any:
    rows = x if x.ndim else x[None]
    given = () if listed is None else integers(listed, "the axes")
    axes = sorted({axis_in(rows, axis, "an axis") for axis in given}) or list(range(rows.ndim))
    axes = list(range(axes[0], rows.ndim)) if at.reduce_to_end else axes
    y = _REDUCTIONS[at.mode](rows, tuple(axes))
    y = y * at.coeff if at.reduce_to_end and at.coeff not in (0, 1) else y
    y = y if y.dtype.kind == "b" else y.astype(x.dtype, copy=False)
    keeps = at.keep_dims and not at.reduce_to_end
    return y.reshape([n for k, n in enumerate(y.shape[: x.ndim]) if keeps or k not in axes])


def _extremes(at: Site, x: Any, is_largest: bool) -> Any:
    axis = axis_in(x, at.axis)
    if at.top_k > 1:
        values, places = F.topk(x, at.top_k, axis, is_largest)
    else:
        values = (F.amax if is_largest else F.amin)(x, (axis,), at.keep_dims)
        places = (F.argmax if is_largest else F.argmin)(x, axis, at.keep_dims)
    if at.results > 1:
        return places.astype(np.int32), values
    return values if at.out_max_value else places.astype(np.int32)


_EITHER = "keep_dims out_max_value"  # several extremes keep the axis, and two results have both
operator("ArgMaxFusion", ignores=_EITHER)(lambda at, x: _extremes(at, x, True))
operator("ArgMinFusion", ignores=_EITHER)(lambda at, x: _extremes(at, x, False))


@operator("UnsortedSegmentSum", known=[2])
def _segment_sum(_: Site, x: Any, ids: Any, count: Array) -> Any:
    return F.unsorted_segment_reduce(x, ids, integer(count, "the count"))


@operator("All", known=[1])
def _all(at: Site, x: Any, listed: Array) -> Any:
    return F.all(x, integers(listed, "the axes") or tuple(range(x.ndim)), bool(at.keep_dims))


@operator("CumSum", known=[1])
def _cumsum(at: Site, x: Any, axis: Array) -> Any:
    along = axis_in(x, integer(axis, "the axis"), "the axis")
    rows = np.flip(x, along) if at.reverse else x
    if at.exclusive and x.size:
        rows = F.constant_pad_nd(rows, (0, 0) * (x.ndim - 1 - along) + (1, -1))
    sums = F.cumsum(rows, along, dtype=x.dtype)
    return np.flip(sums, along) if at.reverse else sums


@operator("InstanceNorm")
def _instance_norm(at: Site, x: Any, scale: Any, offset: Any) -> Any:
    """The converter leaves the channels where they are, so this one layer needs the format."""
    fits = [x.shape[1:2] == (scale.size,), x.shape[-1:] == (scale.size,)]
    is_second = (x.ndim == 3 or at.input_format == NCHW) if all(fits) else fits[0]
    first = x if is_second else channels_second(x)
    y = F.group_norm(first, first.shape[1], scale.reshape(-1), offset.reshape(-1), at.epsilon)
    return y if is_second else channels_last(y)


@operator("GroupNormFusion", ignores="affine")
def _group_norm(at: Site, x: Any, scale: Any, offset: Any) -> Any:
    """Unlike other layers, it has its channels second."""
    return F.group_norm(x, at.num_groups, scale.reshape(-1), offset.reshape(-1), at.epsilon)


@operator("LRN", ignores="norm_region", norm_region=(None, "", "ACROSS_CHANNELS"))
def _local_response_norm(at: Site, x: Any) -> Any:
    """`alpha` scales the sum of the squares, not their mean."""
    size = 2 * at.depth_radius + 1
    y = F.local_response_norm(channels_second(x), size, at.alpha * size, at.beta, at.bias)
    return channels_last(y)


@operator("L2NormalizeFusion")
def _l2_normalize(at: Site, x: Any) -> Any:
    wide = x.astype(np.float32, copy=False)
    squares = F.sum(wide * wide, tuple(at.axis or range(x.ndim)), True)
    return activated(at, wide * F.rsqrt(F.clamp_min(squares, max(at.epsilon, _LEAST_SQUARES))))


@operator("GLU")
def _glu(at: Site, x: Any) -> Any:
    return F.glu(x, at.axis)
