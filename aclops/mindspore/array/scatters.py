"""Writes and reductions at indices: TensorScatter*, ScatterNd, UnsortedSegment*, Inplace*..."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import axis_within, blank, lengths
from aclops.mindspore.framework.primitive import Builtin, attribute, define

SECTION = "Array"


def _into_copy(reduce: str) -> Callable[..., Any]:
    return lambda input_x, indices, updates: aclops.scatter_nd(input_x, indices, updates, reduce)


def _by_segment(reduce: str) -> Callable[..., Any]:
    def run(input_x: Any, segment_ids: Any, num_segments: Any) -> Any:
        given = num_segments.item() if type(num_segments) is np.ndarray else num_segments
        count = check.integer(given, "num_segments")
        return aclops.unsorted_segment_reduce(input_x, segment_ids, count, reduce)

    return run


TensorScatterUpdate = define(
    "TensorScatterUpdate",
    lambda input_x, indices, update: aclops.scatter_nd(input_x, indices, update),
    "A copy with `update` at the coordinates on the last axis of `indices`. The last of equal "
    "coordinates wins, and one out of range is an error.",
)
_LIKE = "`TensorScatterUpdate`, but it {} in order."
TensorScatterAdd = define("TensorScatterAdd", _into_copy("sum"), _LIKE.format("adds"))
TensorScatterSub = define("TensorScatterSub", _into_copy("sub"), _LIKE.format("subtracts"))
TensorScatterMul = define("TensorScatterMul", _into_copy("prod"), _LIKE.format("multiplies"))
TensorScatterDiv = define("TensorScatterDiv", _into_copy("div"), _LIKE.format("divides"))
TensorScatterMax = define("TensorScatterMax", _into_copy("amax"), _LIKE.format("takes maxima"))
TensorScatterMin = define("TensorScatterMin", _into_copy("amin"), _LIKE.format("takes minima"))

_OF = "The {} of the slices with each id. Negative ids are skipped, and an empty segment gives {}."
UnsortedSegmentSum = define("UnsortedSegmentSum", _by_segment("sum"), _OF.format("sum", 0))
UnsortedSegmentProd = define("UnsortedSegmentProd", _by_segment("prod"), _OF.format("product", 1))
UnsortedSegmentMax = define(
    "UnsortedSegmentMax", _by_segment("amax"), _OF.format("maximum", "the least finite value")
)
UnsortedSegmentMin = define(
    "UnsortedSegmentMin", _by_segment("amin"), _OF.format("minimum", "the greatest finite value")
)


class ScatterNd(Builtin):
    """Zeros of `shape`, with `updates` added at the coordinates on the last axis of `indices`."""

    def _compute(self, indices: Any, updates: Any, shape: Any) -> Any:
        if updates.dtype == np.bool_:
            counts = self._compute(indices, aclops.cast(updates, np.int64), shape)
            return aclops.cast(counts, np.bool_)
        return aclops.scatter_nd(blank(lengths(shape), updates.dtype), indices, updates, "sum")


class _Rows(Builtin):
    indices = attribute(check.several(check.natural, bare=1))

    def _prepare(self) -> None:
        self._rows = np.array(self.indices, np.int64).reshape(-1, 1)


class InplaceUpdate(_Rows):
    """A copy of `x` with `v` in the rows `indices`. Despite the name, `x` is unchanged."""

    def _compute(self, x: Any, v: Any) -> Any:
        return aclops.scatter_nd(x, self._rows, v)


class InplaceAdd(_Rows):
    """A copy of `x` with `input_v` added to the rows `indices`."""

    def _compute(self, x: Any, input_v: Any) -> Any:
        return aclops.scatter_nd(x, self._rows, input_v, "sum")


class InplaceSub(_Rows):
    """A copy of `x` with `input_v` subtracted from the rows `indices`."""

    def _compute(self, x: Any, input_v: Any) -> Any:
        return aclops.scatter_nd(x, self._rows, input_v, "sub")


class IndexAdd(Builtin):
    """Adds `y` to slices of `x` itself, in order whatever `use_lock` says. An index out of range
    is an error, or is skipped without `check_index_bound`."""

    axis = attribute(check.integer)
    use_lock = attribute(check.boolean, True)
    check_index_bound = attribute(check.boolean, True)

    def _compute(self, x: Any, indices: Any, y: Any) -> Any:
        if not self.check_index_bound:
            axis = axis_within(self.axis, x.ndim)
            inside = aclops.clamp(check.tensor(indices, "indices", (), 1), 0, x.shape[axis] - 1)
            if y.ndim == x.ndim and y.shape[axis] == indices.size:
                is_used = aclops.eq(inside, indices).reshape(-1, *[1] * (x.ndim - 1 - axis))
                indices, y = inside, aclops.where(is_used, y, 0)
        return aclops.index_add(x, self.axis, indices, y, out=x)
