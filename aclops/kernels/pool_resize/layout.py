"""NCHW or NHWC: the layout that pooling, resizing and grid_sample work in."""

from __future__ import annotations

from aclops.codegen.dsl import View


def channels_last(view: View) -> View:
    return view.move(1, view.ndim - 1)


def prefers_channels_last(*views: View) -> bool:
    """Whether that layout leaves fewer bytes to copy. Where both suit, it has the longer runs."""
    first = sum(v.size * v.dtype.size for v in views if not v.is_contiguous)
    last = sum(v.size * v.dtype.size for v in views if not channels_last(v).is_contiguous)
    if first == last and first:
        return abs(views[0].strides[1]) < abs(views[0].strides[-1])
    return last <= first
