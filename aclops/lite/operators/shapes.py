"""Operators that only move elements. Most give views."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.lite.errors import check_size, need
from aclops.lite.operators.declare import Role, Site, axis_in, integer, integers, operator
from aclops.ops.checks import axes_of
from aclops.ops.conventions import TO_NCHW, TO_NHWC, strided_key

_MASKS = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"


@operator("Shape", shape_only=True)
def _shape(_: Site, x: Any) -> Array:
    return np.array(x.shape, np.int32)


@operator("Reshape", known=[1])
@operator("FlattenGrad", known=[1], role=Role.GRADIENT)
def _reshape(_: Site, x: Any, shape: Array) -> Any:
    lengths = enumerate(integers(shape, "the shape"))
    return x.reshape([x.shape[k] if n == 0 and k < x.ndim else n for k, n in lengths])


@operator("Flatten")
def _flatten(at: Site, x: Any) -> Any:
    need(abs(at.axis) <= max(x.ndim, 1), f"axis is {at.axis}, but the input has rank {x.ndim}")
    return x.reshape(math.prod(x.shape[: at.axis]), math.prod(x.shape[at.axis :]))


@operator("Transpose", known=[1])
def _transpose(_: Site, x: Any, order: Array) -> Any:
    axes = integers(order, "the permutation")
    # The converter moves the channels of a sequence as it does those of an image.
    return x.mT if x.ndim == 3 and axes in (TO_NCHW, TO_NHWC) else x.transpose(axes)


@operator("Unsqueeze")
def _unsqueeze(at: Site, x: Any) -> Any:
    return np.expand_dims(x, tuple(at.axis))


@operator("ExpandDims", known=[1])
def _expand_dims(_: Site, x: Any, axis: Array) -> Any:
    return np.expand_dims(x, integer(axis, "the axis"))


@operator("Squeeze", known=[1])
def _squeeze(at: Site, x: Any, axes: Array | None = None) -> Any:
    listed = tuple(at.axis) or (() if axes is None else integers(axes, "the axes"))
    return x.squeeze(listed or None)


@operator("Concat")
def _concat(at: Site, first: Any, *others: Any) -> Any:
    return F.cat([x if x.ndim else x[None] for x in (first, *others)], at.axis)


@operator("Stack")
def _stack(at: Site, first: Any, *others: Any) -> Any:
    return F.stack([first, *others], at.axis)


@operator("Split", known=[1])
def _split(at: Site, x: Any, listed: Array | None = None) -> Any:
    axis = axis_in(x, at.axis)
    length, sizes = x.shape[axis], list(at.size_splits)
    sizes = sizes if listed is None else list(integers(listed, "the sizes"))
    need(at.output_num in (0, at.results), f"output_num is {at.output_num}, not {at.results}")
    sizes = sizes or [-(-length // at.results)] * (at.results - 1) + [-1]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = length - sum(sizes) - 1
    fits = len(sizes) == at.results and min(sizes) >= 0 and sum(sizes) == length
    need(fits, f"cannot split a length of {length} into {at.results} parts of {sizes}")
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(x[(*[slice(None)] * axis, slice(*pair))] for pair in ends)


@operator("Gather", known=[2], weight=0)
def _gather(at: Site, x: Any, indices: Any, axis: Array) -> Any:
    along = axis_in(x, integer(axis, "the axis"), "the axis")
    need(indices.dtype.kind in "iu", f"the indices are {indices.dtype}, not integers")
    if (fixed := at.constant(1)) is not None and fixed.size:
        length = x.shape[along]
        need(
            -length <= int(fixed.min()) <= int(fixed.max()) < length,
            f"an index is outside a length of {length}",
        )
    return F.index(
        x, [*[None] * along, indices if indices.itemsize >= 4 else indices.astype(np.int32)]
    )


def _key(at: Site, begin: Array, end: Array, steps: Array | None) -> tuple[Any, ...]:
    starts = integers(begin, "begin")
    strides = (1,) * len(starts) if steps is None else integers(steps, "strides")
    masks = tuple(at.get(name) for name in _MASKS)
    # An open beginning counts for an axis that is dropped, too.
    starts = tuple(
        (-1 if strides[k : k + 1] < (0,) else 0) if at.begin_mask >> k & 1 else start
        for k, start in enumerate(starts)
    )
    return strided_key(masks, starts, integers(end, "end"), strides)


def _on_axes(x: Any, axes: Any, entries: Any) -> Any:
    listed = axes_of(axes, x.ndim, "the axes")
    need(len(listed) == len(entries), f"there are {len(entries)} slices for {len(listed)} axes")
    by_axis = dict(zip(listed, entries, strict=True))
    return x[tuple(by_axis.get(axis, slice(None)) for axis in range(x.ndim))]


@operator("StridedSlice", known=[1, 2, 3, 4])
def _strided_slice(
    at: Site, x: Any, begin: Array, end: Array, third: Array | None = None,
    steps: Array | None = None,
) -> Any:  # fmt: skip
    if third is None or steps is None:
        return x[_key(at, begin, end, third)]
    return _on_axes(x, integers(third, "the axes"), _key(at, begin, end, steps)[:-1])


@operator("StridedSliceGrad", known=[1, 2, 3, 4], role=Role.GRADIENT)
def _strided_slice_gradient(
    at: Site, dy: Any, shape: Array, begin: Array, end: Array, steps: Array
) -> Any:
    lengths, key = integers(shape, "the shape"), _key(at, begin, end, steps)
    check_size("the result", lengths, dy.itemsize)
    dx = current().zeros(lengths, dy.dtype)
    dx[key] = dy.reshape(dx[key].shape)
    return dx


@operator("SliceFusion", known=[1, 2])
def _slice(at: Site, x: Any, begin: Array, size: Array) -> Any:
    starts, sizes = integers(begin, "begin"), integers(size, "size")
    axes, entries = [axis_in(x, axis) for axis in at.axes or range(len(starts))], []
    need(len(axes) == len(starts) == len(sizes), "begin, size and axes must have one length")
    for axis, start, count in zip(axes, starts, sizes, strict=True):
        stop = x.shape[axis] if count == -1 else start + count
        fits = 0 <= start <= stop <= x.shape[axis]
        need(fits, f"{count} elements from {start} do not fit in a length of {x.shape[axis]}")
        entries.append(slice(start, stop))
    return _on_axes(x, axes, entries)


@operator("TileFusion", known=[1])
def _tile(at: Site, x: Any, multiples: Array) -> Any:
    counts = integers(multiples, "the multiples")
    if not at.dims:
        return F.repeat(x, counts + (1,) * (x.ndim - len(counts)))
    need(len(at.dims) == len(counts), f"dims is {list(at.dims)}, for {len(counts)} multiples")
    by_axis = dict(zip(axes_of(at.dims, x.ndim, "dims"), counts, strict=True))
    return F.repeat(x, [by_axis.get(axis, 1) for axis in range(x.ndim)])


@operator("PadFusion", known=[1, 2], ignores="paddings constant_value", padding_mode=(0, 1, 2))
def _pad(at: Site, x: Any, paddings: Array, value: Array | None = None) -> Any:
    widths = integers(paddings, "the paddings")
    need(len(widths) == 2 * x.ndim, f"there are {len(widths)} paddings for rank {x.ndim}")
    last_first = [width for k in reversed(range(x.ndim)) for width in widths[2 * k : 2 * k + 2]]
    if at.padding_mode:
        return F.mirror_pad(x, last_first, at.padding_mode == 2)
    need(value is None or value.size == 1, "the value must have one element")
    return F.constant_pad_nd(x, last_first, at.constant_value if value is None else value.item())


@operator("Fill", known=[1])
def _fill(_: Site, value: Any, shape: Array) -> Any:
    lengths = integers(shape, "the shape")
    check_size("the result", lengths, value.itemsize)
    return F.expand(value.reshape(()), lengths)


operator("FillV2", known=[0])(lambda at, shape, value: _fill(at, value, shape))


@operator("Rank", shape_only=True)
def _rank(_: Site, x: Any) -> Array:
    return np.array([x.ndim], np.int32)


@operator("Size", shape_only=True)
def _size(_: Site, x: Any) -> Array:
    return np.array(x.size, np.int32)


@operator("Depend")
def _depend(_: Site, x: Any, *_earlier: Any) -> Any:
    return x


@operator("BroadcastTo", known=[1], ignores="shape")
def _broadcast_to(at: Site, x: Any, shape: Array | None = None) -> Any:
    """As in ONNX, the input may be the longer one. A length of -1 is the input's."""
    lengths = tuple(at.shape) if shape is None else integers(shape, "the shape")
    rank = max(len(lengths), x.ndim)
    given, own = ((1,) * (rank - len(each)) + each for each in (lengths, x.shape))
    wanted = [m if n in (1, -1) else n for n, m in zip(given, own, strict=True)]
    check_size("the result", wanted, x.itemsize)
    return F.expand(x, wanted)


@operator("Unstack")
def _unstack(at: Site, x: Any) -> Any:
    axis = axis_in(x, at.axis)
    need(
        x.shape[axis] == at.results, f"it has {at.results} outputs for a length of {x.shape[axis]}"
    )
    return tuple(x[(*[slice(None)] * axis, k, ...)] for k in range(at.results))


@operator("ReverseV2", known=[1])
def _reverse(at: Site, x: Any, axes: Array | None = None) -> Any:
    return np.flip(x, tuple(at.axis) or (() if axes is None else integers(axes, "the axes")))


def _diagonal(given: Array | None) -> int:
    return 0 if given is None else integer(given, "the diagonal")


operator("Tril", known=[1])(lambda _, x, k=None: F.tril(x, _diagonal(k)))
operator("Triu", known=[1])(lambda _, x, k=None: F.triu(x, _diagonal(k)))
