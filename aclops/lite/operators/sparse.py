"""Sparse tensors, which are lists of coordinates with their values, and hashed features."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.core.view import Shape
from aclops.lite.errors import check_size, need
from aclops.lite.operators.declare import Counted, Site, integers, operator
from aclops.lite.operators.indexing import as_indices, scattered

_SPARSE, _DENSE = 1, 2
_CITY_K2 = 0x9AE16A3B2F90404F - (1 << 64)


def _rows(indices: Any, rank: int) -> Any:
    fits = indices.ndim == 2 and indices.shape[1] == rank > 0
    need(fits, f"the indices have shape {list(indices.shape)}, but the rank is {rank}")
    return as_indices(indices)


@operator("SparseToDense", known=[1])
def _to_dense(_: Site, indices: Any, shape: Array, values: Any, default: Any) -> Any:
    check_size("the result", lengths := integers(shape, "the shape"), values.itemsize)
    rows = _rows(indices.reshape(-1, 1) if indices.ndim < 2 else indices, len(lengths))
    dense = F.expand(default.reshape(()), lengths)
    return scattered(dense, rows, F.expand(values.reshape(-1), [len(rows)]))


def _strides(lengths: Shape) -> Array:
    return np.array([max(math.prod(lengths[k + 1 :]), 1) for k in range(len(lengths))], np.int64)


@operator("SparseReshape", known=[1, 2])
def _reshape(_: Site, indices: Any, shape: Array, wanted: Array) -> Any:
    old, new = integers(shape, "the shape"), integers(wanted, "the new shape")
    size, rest = math.prod(old), -math.prod(new)
    new = tuple(size // rest if n == -1 and rest > 0 and new.count(-1) == 1 else n for n in new)
    fits = new and min(old + new) > 0 and math.prod(new) == size < 1 << 62
    need(fits and max(new) <= np.iinfo(wanted.dtype).max, f"cannot reshape {old} to {new}")
    flat = (_rows(indices, len(old)) * _strides(old)).sum(1, keepdims=True)
    found = F.remainder(F.floor_divide(flat, _strides(new)), np.array(new, np.int64))
    return found.astype(indices.dtype), current().tensor(np.array(new, wanted.dtype), "the shape")


@operator("SparseFillEmptyRows", known=[2], counted=True)
def _fill_empty_rows(_: Site, indices: Any, values: Any, shape: Array, default: Any) -> Any:
    """Each row gets an entry, and a stable sort moves those that are not needed to the end."""
    lengths = integers(shape, "the shape")
    indices = _rows(indices, len(lengths))
    check_size("the dense shape", (count := lengths[0], len(lengths)), indices.itemsize)
    rows, numbers = indices[:, 0], F.arange(count, dtype=indices.dtype)
    is_empty = F.scatter(F.zeros_like(numbers), 0, rows, F.ones_like(rows)) == 0
    order = F.argsort(F.cat([rows, F.where(is_empty, numbers, count)]), 0, stable=True)
    extra = F.constant_pad_nd(numbers[:, None], (0, len(lengths) - 1))
    fillers = F.expand(default.reshape(()), [count])
    both = F.cat([indices, extra]), F.cat([values.reshape(len(rows)), fillers])
    filled = (Counted(F.index_select(x, 0, order), is_empty.sum() + len(rows)) for x in both)
    return *filled, is_empty, F.argsort(order, 0)[: len(rows)].astype(indices.dtype)


@operator("SparseSegmentSum", in_python=True)
def _segment_sum(_: Site, x: Any, indices: Any, ids: Any) -> Any:
    """No shape bounds its rows, so it calls the kernels once the last id is known."""
    fits = all(type(given) is np.ndarray and given.ndim for given in (x, indices, ids))
    need(fits and ids.ndim == 1 and ids.dtype.kind == "i", "it takes a tensor and two lists")
    shape = int(ids[-1]) + 1 if ids.size else 0, *x.shape[1:]
    check_size("the result", shape, x.itemsize)
    check_size("the rows", (indices.size, *x.shape[1:]), x.itemsize)
    return aclops.index_add(np.zeros(shape, x.dtype), 0, ids, aclops.index_select(x, 0, indices))


def _shifted(x: Any, bits: int) -> Any:
    return (x >> bits) & (1 << 64 - bits) - 1


def _city_hash(key: Any) -> Any:
    """CityHash64 of 8 bytes, in integers that wrap."""
    factor, a = _CITY_K2 + 16, key + _CITY_K2
    u = (_shifted(key, 37) | key << 27) * factor + a
    v = ((_shifted(a, 25) | a << 39) + key) * factor
    for other in v, v:
        u = (u ^ other) * factor
        u = u ^ _shifted(u, 47)
    return u * factor


@operator("LshProjection", type=(_SPARSE, _DENSE))
def _lsh_projection(at: Site, seeds: Any, features: Any, weights: Any = None) -> Any:
    """Each seed gives a bit: the sign of the weighted sum of its hashes with the features."""
    bits = at.constant(0)
    fits = bits is not None and bits.dtype == np.float32 and bits.ndim == 2 and bits.shape[1] < 32
    need(fits, "the seeds must be a constant matrix of floats, with up to 31 columns")
    low = np.asarray(bits).view(np.uint32).astype(np.int64)[..., None]
    keys = as_indices(features, "the features").reshape(-1).astype(np.int64) << 32 | low
    scores = _city_hash(keys).astype(np.float64)
    scores = scores if weights is None else scores * weights.reshape(-1)
    signs, (count, width) = (scores.sum(2) > 0).astype(np.int32), seeds.shape
    if at.type == _DENSE:
        return signs.reshape(-1)
    words = (signs << np.arange(width, dtype=np.int32)[::-1].copy()).sum(1)
    return (words + (np.arange(count) << width)).astype(np.int32)
