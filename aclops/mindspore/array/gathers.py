"""Gather and its kin, Select, MaskedFill, Sort, Unique, CumSum, CumProd, HistogramFixedWidth..."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import BOOL, FLOATS, INT32, INT64
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import axis_within, integers, reshaped
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute, define

SECTION = "Array"

_INDEX_TYPES = np.dtype(np.int32), np.dtype(np.int64)

GatherNd = define(
    "GatherNd",
    lambda input_x, indices: aclops.gather_nd(input_x, indices),
    "The slices at the coordinates on the last axis of `indices`. One out of range is an error.",
)
MaskedFill = define(
    "MaskedFill",
    lambda input, mask, value: aclops.masked_fill(input, mask, value),
    "A number or a 0-d tensor where `mask` holds. `input` and `mask` broadcast.",
)
MaskedSelect = define(
    "MaskedSelect",
    lambda x, mask: aclops.masked_select(x, mask),
    "The elements where `mask` holds. Their number depends on the data, so it cannot be compiled.",
)
PopulationCount = define(
    "PopulationCount",
    lambda input_x: aclops.population_count(input_x),
    "The number of bits that are set in each integer, as uint8.",
)


def _take(x: Any, indices: Any, axis: int, batch_dims: int) -> Any:
    if indices.dtype not in _INDEX_TYPES:
        raise TypeError(f"input_indices has dtype {indices.dtype}, but must have int32 or int64")
    if not batch_dims:
        return aclops.index(x, [*[None] * axis, indices])
    shape, own = x.shape, indices.shape
    batch = batch_dims + len(own) if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, len(own)) or shape[:batch] != own[:batch]:
        wanted = "at most axis, and count leading axes that input_params and input_indices share"
        raise check.wrong_value("batch_dims", batch_dims, wanted)
    parts = shape[:batch], shape[batch:axis], own[batch:], shape[axis + 1 :]
    first, middle, count, last = map(math.prod, parts)
    table = reshaped(x, first, middle, shape[axis], last)
    found = aclops.take_along_dim(table, reshaped(indices, first, 1, count, 1), 2)
    return found.reshape((*shape[:axis], *own[batch:], *shape[axis + 1 :]))


class GatherD(Builtin):
    """The elements that `index` names along `dim`. Negative ones count from the end."""

    def _compute(self, x: Any, dim: Any, index: Any) -> Any:
        axis, shape, own = axis_within(dim, x.ndim, "dim"), x.shape, index.shape
        if shape[:axis] != own[:axis] or shape[axis + 1 :] != own[axis + 1 :]:
            if len(own) != x.ndim or any(own[k] > n for k, n in enumerate(shape) if k != axis):
                raise ValueError("index must have the rank of x, and be longer only along dim")
            x = x[tuple(slice(None if k == axis else n) for k, n in enumerate(own))]
        return aclops.take_along_dim(x, index, axis)


class Gather(Builtin):
    """The slices that indices of any shape name along `axis`. Negative ones count from the end,
    and one out of range is an error."""

    batch_dims = attribute(check.integer, 0)

    def _compute(self, input_params: Any, input_indices: Any, axis: Any) -> Any:
        axis = axis_within(axis, input_params.ndim)
        return _take(input_params, input_indices, axis, self.batch_dims)


class SparseGatherV2(Builtin):
    """`Gather`. Its gradient is a dense tensor here."""

    def _compute(self, input_params: Any, input_indices: Any, axis: Any) -> Any:
        return _take(input_params, input_indices, axis_within(axis, input_params.ndim), 0)


class Select(Builtin):
    """`x` where `condition` holds, else `y`. All three broadcast."""

    def _compute(self, condition: Any, x: Any, y: Any) -> Any:
        if hasattr(x, "ndim") and hasattr(y, "ndim") and x.dtype != y.dtype:
            raise TypeError(f"y has dtype {y.dtype}, but must match x, which has {x.dtype}")
        return aclops.where(check.tensor(condition, "condition", (BOOL,)), x, y)


class ReverseSequence(Builtin):
    """Reverses the first `seq_lengths[i]` elements along `seq_dim`, for each `i` of the batch."""

    seq_dim = attribute(check.integer)
    batch_dim = attribute(check.integer, 0)

    def _compute(self, x: Any, seq_lengths: Any) -> Any:
        return aclops.reverse_sequence(x, seq_lengths, self.seq_dim, self.batch_dim)


class DataFormatDimMap(Builtin):
    """Maps each axis from -4 to 3 to `src_format.index(dst_format[axis])`."""

    src_format = attribute(check.one_of("NHWC", "NCHW"), "NHWC")
    dst_format = attribute(check.one_of("NHWC", "NCHW"), "NCHW")

    def _prepare(self) -> None:
        places = [self.src_format.index(letter) for letter in self.dst_format]
        self._tables = {dtype: np.array(places, dtype) for dtype in _INDEX_TYPES}

    def _compute(self, input_x: Any) -> Any:
        x = check.tensor(input_x, "input_x", (INT32, INT64))
        return aclops.take(self._tables[x.dtype], x)


class InvertPermutation(Builtin):
    """The inverse of a permutation, from and to a tuple of ints."""

    def _compute(self, input_x: Any) -> Any:
        if hasattr(input_x, "ndim"):
            raise TypeError("input_x is a tensor, but must be a tuple or list")
        given = integers(input_x, "input_x")
        if sorted(given) != list(range(len(given))):
            raise ValueError(f"input_x must have each number below {len(given)} once")
        return tuple(sorted(given, key=given.__getitem__))


class Sort(Composite):
    """The sorted values and their int32 indices. It is stable, and NaN is the greatest value."""

    axis = attribute(check.integer, -1)
    descending = attribute(check.boolean, False)

    def _compute(self, x: Any) -> Any:
        values, indices = aclops.sort(x, self.axis, self.descending)
        return values, aclops.cast(indices, np.int32)


def _distinct(x: Any, pad: Any = None) -> Any:
    values, indices = aclops.unique_in_order(x, pad)
    return values, indices if x.dtype == np.int64 else aclops.cast(indices, np.int32)


class Unique(Builtin):
    """The distinct elements of a vector as they first appear, and indices that rebuild it: int32,
    or int64 for int64. The size depends on the data, so it cannot be compiled."""

    def _compute(self, input_x: Any) -> Any:
        return _distinct(input_x)


class UniqueWithPad(Composite):
    """`Unique`, with the values filled up to the length of `x` by `pad_num`."""

    def _compute(self, x: Any, pad_num: Any) -> Any:
        if pad_num is None:
            raise check.wrong_type("pad_num", None, "a number")
        return _distinct(x, pad_num)


class _Running(Builtin):
    exclusive = attribute(check.boolean, False)
    reverse = attribute(check.boolean, False)

    def _scan(self, operator: Any, x: Any, axis: Any, start: int) -> Any:
        rank = x.ndim or 1
        axis = axis_within(axis, rank)
        if self.exclusive and not x.ndim:
            return aclops.fill(x, start)
        if self.reverse and x.ndim:
            x = x[(*[slice(None)] * axis, slice(None, None, -1))]
        if self.exclusive and x.size:
            x = aclops.constant_pad_nd(x, (*(0, 0) * (rank - 1 - axis), 1, -1), start)
        totals = operator(x, axis) if x.dtype.kind == "f" else operator(x, axis, dtype=x.dtype)
        return aclops.flip(totals, axis) if self.reverse else totals


class CumSum(_Running):
    """The running sum, in the dtype of the input. `exclusive` leaves out each element itself."""

    def _compute(self, input: Any, axis: Any) -> Any:
        return self._scan(aclops.cumsum, input, axis, 0)


class CumProd(_Running):
    """The running product, with the attributes of `CumSum`."""

    def _compute(self, x: Any, axis: Any) -> Any:
        return self._scan(aclops.cumprod, x, axis, 1)


class FloatStatus(Composite):
    """A float32 of shape (1,): 1 if any element is NaN or infinite, else 0."""

    def _compute(self, x: Any) -> Any:
        is_finite = aclops.all(aclops.isfinite(check.tensor(x, "x", FLOATS)))
        return aclops.cast(aclops.logical_not(is_finite), np.float32).reshape(1)


def _only_int32(value: Any, name: str) -> Any:
    if check.dtype(value, name) != np.int32:
        raise check.wrong_value(name, value, "'int32'")
    return value


class HistogramFixedWidth(Builtin):
    """The counts in `nbins` equal bins over `range`. The end bins also count what lies outside."""

    nbins = attribute(check.positive)
    dtype = attribute(_only_int32, "int32")

    def _compute(self, x: Any, range: Any) -> Any:
        return aclops.histogram_fixed_width(x, range, self.nbins)
