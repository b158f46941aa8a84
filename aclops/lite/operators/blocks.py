"""Operators that move blocks of an image, or frames of a sequence."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F
from aclops.core.view import Shape
from aclops.lite.errors import need
from aclops.lite.file.records import NCHW, NHWC
from aclops.lite.operators.declare import Site, axis_in, integers, operator
from aclops.lite.operators.elementwise import activated, biased
from aclops.ops.conventions import TO_NCHW, TO_NHWC


def _lengths(x: Any) -> Shape:
    need(x.ndim == 4, f"the input has shape {list(x.shape)}, but must have rank 4")
    return tuple(x.shape)


def _quotient(length: int, block: int) -> int:
    need(block > 0 and length % block == 0, f"blocks of {block} do not divide a length of {length}")
    return length // block


@operator("DepthToSpace", mode=(None, "", "DCR", "CRD"))
def _depth_to_space(at: Site, x: Any) -> Any:
    (n, h, w, depth), size = _lengths(x), at.block_size
    c = _quotient(_quotient(depth, size), size)
    if at.mode == "CRD":
        blocks = x.reshape(n, h, w, c, size, size).transpose(0, 1, 4, 2, 5, 3)
    else:
        blocks = x.reshape(n, h, w, size, size, c).transpose(0, 1, 3, 2, 4, 5)
    return blocks.reshape(n, h * size, w * size, c)


@operator("SpaceToDepth")
def _space_to_depth(at: Site, x: Any) -> Any:
    (n, h, w, c), size = _lengths(x), at.block_size
    h, w = _quotient(h, size), _quotient(w, size)
    blocks = x.reshape(n, h, size, w, size, c).transpose(0, 1, 3, 2, 4, 5)
    return blocks.reshape(n, h, w, size * size * c)


def _blocking(
    at: Site, x: Any, block: Array | None, margins: Array | None, name: str
) -> tuple[Any, Shape, Shape]:
    """The input as an image, the block's two sides, and its four margins. Inputs come first."""
    sides = tuple(at.get("block_size") or at.get("block_shape", ()))
    widths = tuple(n for row in (at.get(name) or {"data": ()})["data"] for n in row["data"])
    sides = sides if block is None else integers(block, "the block")
    widths = widths if margins is None else integers(margins, name)
    fits = 1 <= len(sides) <= 2 and len(widths) in (2 * len(sides), 4)
    need(fits and min(sides) > 0 <= min(widths), f"the block is {sides}, and {name} {widths}")
    is_sequence = x.ndim == 3 and len(sides) == 1
    return x[:, :, None] if is_sequence else x, (*sides, 1)[:2], (*widths, 0, 0)[:4]


@operator("SpaceToBatch", "SpaceToBatchND", known=[1, 2])
def _space_to_batch(at: Site, x: Any, block: Array | None = None, pads: Array | None = None) -> Any:
    image, (rows, columns), widths = _blocking(at, x, block, pads, "paddings")
    _lengths(image)
    image = F.constant_pad_nd(image, (0, 0, *widths[2:], *widths[:2])) if any(widths) else image
    n, h, w, c = image.shape
    h, w = _quotient(h, rows), _quotient(w, columns)
    blocks = image.reshape(n, h, rows, w, columns, c).transpose(2, 4, 0, 1, 3, 5)
    y = blocks.reshape(rows * columns * n, h, w, c)
    return y if x.ndim == 4 else y.squeeze(2)


@operator("BatchToSpace", "BatchToSpaceND", known=[1, 2])
def _batch_to_space(at: Site, x: Any, block: Array | None = None, cuts: Array | None = None) -> Any:
    image, (rows, columns), (top, bottom, left, right) = _blocking(at, x, block, cuts, "crops")
    n, h, w, c = _lengths(image)
    n = _quotient(n, rows * columns)
    blocks = image.reshape(rows, columns, n, h, w, c).transpose(2, 3, 0, 4, 1, 5)
    h, w = h * rows, w * columns
    need(top + bottom <= h and left + right <= w, f"the crops exceed a size of {[h, w]}")
    y = blocks.reshape(n, h, w, c)[:, top : h - bottom, left : w - right]
    return y if x.ndim == 4 else y.squeeze(2)


@operator("FormatTranspose", src_format=(NHWC, NCHW), dst_format=(NHWC, NCHW))
def _format_transpose(at: Site, x: Any) -> Any:
    if at.src_format == at.dst_format or x.ndim != 4:
        return x
    return x.transpose(TO_NCHW if at.dst_format == NCHW else TO_NHWC)


@operator("Crop")
def _crop(at: Site, x: Any, like: Any) -> Any:
    """As in Caffe, one offset serves all the axes from `axis` on."""
    axis, offsets = axis_in(x, at.axis), list(at.offsets)
    offsets = offsets * (x.ndim - axis) if len(offsets) == 1 else offsets
    starts = [0] * axis + offsets + [0] * (x.ndim - axis - len(offsets))
    fits = len(starts) == like.ndim == x.ndim and all(
        0 <= start <= n - m for start, n, m in zip(starts, x.shape, like.shape, strict=True)
    )
    need(fits, f"{list(like.shape)} at {starts} does not fit in {list(x.shape)}")
    return x[tuple(slice(start, start + m) for start, m in zip(starts, like.shape, strict=True))]


@operator("SplitWithOverlap")
def _split_with_overlap(at: Site, x: Any) -> Any:
    axis, ratio = axis_in(x, at.split_dim, "split_dim"), at.ratio
    counts = {at.results, at.number_split, *map(len, (ratio, at.extend_top, at.extend_bottom))}
    need(
        len(counts) == 1 and min(ratio) > 0, f"it needs a ratio and extents for {at.results} parts"
    )
    length, total, parts = x.shape[axis], sum(ratio), []
    borders = (-(-length * share // total) for share in itertools.accumulate(ratio, initial=0))
    for k, (start, stop) in enumerate(itertools.pairwise(borders)):
        start, stop = start - at.extend_top[k], stop + at.extend_bottom[k]
        need(0 <= start <= stop <= length, f"{start} to {stop} is outside a length of {length}")
        parts.append(x[(*[slice(None)] * axis, slice(start, stop))])
    return tuple(parts)


def _spliced(at: Site, x: Any, listed: Sequence[int] = ()) -> Any:
    """For each frame, the frames of its context side by side."""
    context = at.context
    need(x.ndim == 3 and context, f"the input has shape {list(x.shape)}, and the context {context}")
    (batch, frames, width), first = x.shape, min(context)
    count, wanted = frames - (max(context) - first), width * len(context)
    need(count > 0, f"{frames} frames are too few for the context {list(context)}")
    need(at.output_dim == wanted, f"output_dim is {at.output_dim}, not {wanted}")
    if not listed:
        return F.cat([x[:, k - first : k - first + count] for k in context], 2)
    fits = len(listed) == count * len(context) and 0 <= min(listed) <= max(listed) < frames
    need(fits, f"forward_indexes does not suit {frames} frames")
    return F.index_select(x, 1, np.array(listed, np.int32)).reshape(batch, count, wanted)


@operator("Splice")
def _splice(at: Site, x: Any) -> Any:
    return _spliced(at, x, at.forward_indexes)


@operator("Affine", transpose_a=(False,))
def _affine(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    return activated(at, biased(_spliced(at, x) @ (weight.mT if at.transpose_b else weight), bias))
