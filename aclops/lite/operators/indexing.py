"""Gathers, scatters and searches. An index may count from the end."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.lite.errors import check_size, need
from aclops.lite.operators.declare import (
    Counted,
    Site,
    axis_in,
    integer,
    integers,
    operator,
    scalar,
)


def as_indices(given: Any, name: str = "the indices") -> Any:
    need(given.dtype.kind in "iu", f"{name} are {given.dtype}, not integers")
    return given if given.dtype in (np.int32, np.int64) else given.astype(np.int64)


def _wrapped(indices: Any, lengths: Any) -> Any:
    indices = as_indices(indices)
    return F.where(indices < 0, indices + np.array(lengths, indices.dtype), indices)


def _coordinates(x: Any, indices: Any) -> Any:
    fits = indices.ndim and 1 <= indices.shape[-1] <= x.ndim
    need(fits, f"indices of shape {list(indices.shape)} do not suit a shape of {list(x.shape)}")
    return _wrapped(indices, x.shape[: indices.shape[-1]])


def scattered(x: Any, indices: Any, updates: Any, reduce: str = "none") -> Any:
    places = _coordinates(x, indices)
    shape = *places.shape[:-1], *x.shape[places.shape[-1] :]
    return F.scatter_nd(x, places, updates.reshape(shape), reduce)


@operator("GatherNd")
def _gather_nd(_: Site, x: Any, indices: Any) -> Any:
    return F.gather_nd(x, _coordinates(x, indices))


@operator("GatherD", known=[1])
def _gather_elements(_: Site, x: Any, axis: Array, indices: Any) -> Any:
    along = axis_in(x, integer(axis, "the axis"), "the axis")
    return F.gather(x, along, _wrapped(indices, x.shape[along]))


@operator("ScatterElements")
def _scatter_elements(at: Site, x: Any, indices: Any, updates: Any) -> Any:
    along = axis_in(x, at.axis)
    return F.scatter(x, along, _wrapped(indices, x.shape[along]), updates)


@operator("ScatterNd", known=[2])
def _scatter_nd(_: Site, indices: Any, updates: Any, shape: Array) -> Any:
    """The last update of a place stays, where TensorFlow adds them."""
    check_size("the result", lengths := integers(shape, "the shape"), updates.itemsize)
    return scattered(current().zeros(lengths, updates.dtype), indices, updates)


operator("ScatterNdUpdate")(lambda _, x, indices, updates: scattered(x, indices, updates))
operator("TensorScatterAdd")(lambda _, x, indices, updates: scattered(x, indices, updates, "sum"))


@operator("EmbeddingLookupFusion")
def _embedding_lookup(at: Site, first: Any, second: Any, *others: Any) -> Any:
    """The tables follow each other. `max_norm` becomes the sum of each row that has one."""
    tables = [first, second, *others]
    ids = tables.pop()
    table = F.cat(tables) if others else first
    need(table.ndim, "the table is a scalar")
    rows = F.index_select(table, 0, as_indices(ids).reshape(-1))
    if at.max_norm:
        sums = rows.sum(tuple(range(1, rows.ndim)), keepdims=True) if rows.ndim > 1 else rows
        rows = F.where(sums == 0, rows, rows * (at.max_norm / sums))
    return rows.reshape(*ids.shape, *table.shape[1:])


@operator("OneHot", known=[1])
def _one_hot(at: Site, indices: Any, depth: Array, first: Any, second: Any = None) -> Any:
    """ONNX gives (off, on) as one input, and only there does an index count from the end."""
    count = scalar(depth, "the depth")
    need(0 <= count < 1 << 31, f"the depth is {count}")
    indices = indices.astype(np.int32) if indices.dtype.kind == "f" else as_indices(indices)
    if second is None:
        (second, first), indices = first.reshape(2), _wrapped(indices, int(count))
    axis = axis_in(indices[None], at.axis)
    classes = F.arange(int(count), dtype=indices.dtype).reshape(-1, *[1] * (indices.ndim - axis))
    return F.where(np.expand_dims(indices, axis) == classes, first.reshape(()), second.reshape(()))


@operator("ReverseSequence")
def _reverse_sequence(at: Site, x: Any, lengths: Any) -> Any:
    return F.reverse_sequence(x, as_indices(lengths, "the lengths"), at.seq_dim, at.batch_dim)


@operator("InvertPermutation")
def _invert_permutation(_: Site, order: Any) -> Any:
    need(as_indices(order).ndim == 1, f"the input has shape {list(order.shape)}, not one axis")
    places = F.arange(len(order), dtype=order.dtype)
    return F.scatter(F.zeros_like(order), 0, as_indices(order), places)


@operator("TopKFusion", known=[1], ignores="largest")
def _top_k(at: Site, x: Any, k: Array) -> Any:
    """Converters leave `largest` at 0, and Lite never reads it. Unsorted means in their order."""
    values, places = F.topk(x, integer(k, "k"), axis := axis_in(x, at.axis))
    if not at.sorted:
        places = F.sort(places, axis)[0]
        values = F.gather(x, axis, places)
    return values, places.astype(np.int32)


@operator("Unique", counted=True)
def _unique(_: Site, x: Any) -> Any:
    values, places = F.unique_in_order(x.reshape(-1))
    return Counted(*current().padded(values)), places.astype(np.int32).reshape(x.shape)


def nonzero(x: Any) -> Counted:
    rows, count = current().padded(F.nonzero(x))
    return Counted(rows.astype(np.int32), count)


@operator("NonZero", counted=True)
def _nonzero(_: Site, x: Any) -> Counted:
    found = nonzero(x)
    return Counted(found.tensor.T, found.count, 1)


@operator("Where", counted=lambda node: len(node.inputs) == 1)
def _where(_: Site, condition: Any, a: Any = None, b: Any = None) -> Any:
    if a is None:
        return nonzero(condition)
    need(b is not None, "it has 2 inputs, but takes 1 or 3")
    return F.where(condition.astype(np.bool_, copy=False), a, b)
