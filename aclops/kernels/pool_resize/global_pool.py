"""Global average and max pooling: windows that cover whole planes are reductions."""

from __future__ import annotations

import math

from aclops.codegen.dsl import DType, Plan, Value, View, isnan, where
from aclops.core.dtypes import sized
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.iter.cursors import Values
from aclops.kernels.iter.expression import integer, positions
from aclops.kernels.pool_resize.axes import Fold
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import Reducer, greatest, select, total


def _first_maximum_or_last_nan(real: DType, whole: DType) -> Reducer:
    def merge(a: Values, b: Values) -> Values:
        by_number = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
        return select(where(isnan(b[0]), ~isnan(a[0]) | (b[1] > a[1]), by_number), b, a)

    def append(a: Values, b: Values) -> Values:
        return select((b[0] > a[0]) | isnan(b[0]), b, a)

    return Reducer((real, whole), (-math.inf, 0), merge, append)


def _mean(summed: Value, count: Value) -> Value:
    return summed / count.to(summed.dtype)


def reduce_planes(plan: Plan, out: View, x: View, fold: Fold, indices: View | None) -> None:
    """The mean or the maximum of each plane of (N, C, ...)."""
    axes, size, real = range(2, x.ndim), math.prod(x.shape[2:]), x.dtype.compute
    if fold is Fold.SCALED:
        reduce_axes(plan, total(real), [out], [x], axes, finish=_mean, extras=[integer(size)])
    elif indices is None:
        reduce_axes(plan, greatest(real), [out], [x], axes)
    else:
        flat, reducer = (
            (*x.shape[:2], size),
            _first_maximum_or_last_nan(real, sized("i", real.size)),
        )
        sources = (x if x.can_reshape(flat) else dense(plan, x)).reshape(flat), positions((size,))
        reduce_axes(plan, reducer, [v.reshape(flat[:2]) for v in (out, indices)], sources, (2,))
