"""Forward convolution: picks a pointwise GEMM, an implicit GEMM or the depthwise kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import Plan, View
from aclops.kernels.conv import depthwise
from aclops.kernels.conv.layout import (
    Output, Window, across_groups, by_plane, channels_last, is_depthwise, is_planar,
)  # fmt: skip
from aclops.kernels.conv.planes import add_planes
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH
from aclops.kernels.gemm.contract import contract
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.kernels.gemm.matmul import matmul
from aclops.kernels.gemm.patches import Reach

# With fewer positions in an image, vectors along them would be half empty.
_POINTWISE_POSITIONS = 128


def _is_pointwise(out: View, x: View, weight: View, windows: Sequence[Window]) -> bool:
    """Whether it is a plain product that leaves channels-first images as they are."""
    if weight.shape[-3:] != (1, 1, 1) or out.shape[-3:] != x.shape[-3:]:
        return False
    if is_depthwise(weight):
        return False
    planes = [view.strided(view.shape[-3:], view.strides[-3:]) for view in (out, x)]
    is_planar = all(p.is_contiguous and p.size >= _POINTWISE_POSITIONS for p in planes)
    return is_planar and all(window == Window(dilation=window.dilation) for window in windows)


def _flat(view: View) -> View:
    return view.reshape((*view.shape[:-3], math.prod(view.shape[-3:])))


def _as_images(work: Contraction) -> tuple[View, View, View, list[Reach], Epilogue] | None:
    """The operands of `depthwise`, if it is one on at most two axes that has no batch axes."""
    lengths = work.out.shape[-4], work.x.shape[-3], work.right.shape[-4], *work.out.shape[:-5]
    if work.reaches[1].major != COLUMNS or max(lengths) > 1 or work.reaches[2].origin:
        return None

    def images(view: View) -> View:
        return view.strided(view.shape[-5:], view.strides[-5:]).select(1, 0)

    out, x, weight = images(work.out), images(channels_last(work.x)), images(work.right)
    return out, x, weight.select(0, 0), list(work.reaches[3:]), work.epilogue.viewed(images)


def correlate(
    plan: Plan, out: Output, x: View, weight: View, windows: Sequence[Window], may_round: bool
) -> None:
    """The views are by group, after any batch axes."""
    if add_planes(plan, out, x, weight, windows):
        return
    channels, majors = Reach(DEPTH), (0, 1, 2, 3)
    if is_planar(out.view, x, weight):
        out = out.viewed(lambda view: by_plane(view).unsqueeze(view.ndim - 4))
        x = x.unsqueeze(x.ndim - 5).expand((*weight.shape[:-4], *x.shape[-5:]))
        right = weight.unsqueeze(weight.ndim).expand((*weight.shape, out.view.shape[-1]))
        majors = 1, 2, 3, COLUMNS
    elif _is_pointwise(out.view, x, weight, windows) and all(
        source.can_reshape(_flat(out.view).shape) for source in out.epilogue.sources
    ):
        out, filters = out.viewed(_flat), weight.strided(weight.shape[:-3], weight.strides[:-3])
        filters = filters.unsqueeze(filters.ndim - 2)
        matmul(plan, out.view, filters, _flat(x), out.epilogue.after_bias(out.bias))
        return
    else:
        if is_depthwise(weight):
            (x, weight, out), channels = across_groups(x, weight, out), Reach(COLUMNS)
        out, right = out.viewed(channels_last), weight.move(weight.ndim - 5, weight.ndim - 1)
    positions = [window.reach(majors[1 + k], DEPTH + 1 + k) for k, window in enumerate(windows)]
    work = Contraction(out.view, x, [Reach(majors[0]), channels, *positions], right, *out[1:])
    if x.dtype.is_float and (found := _as_images(work)) and depthwise.suits(*found):
        bias = out.bias and out.bias.strided(out.bias.shape[-1:], out.bias.strides[-1:])
        depthwise.add_depthwise(plan, *found[:3], bias, *found[3:])
        return
    name = "depthwise convolution" if work.is_diagonal else "convolution"
    contract(plan, work, name, may_round=may_round)
