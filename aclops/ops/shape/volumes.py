"""The patches of volumes."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy
from aclops.ops.checks import check_rank, require
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import per_axis


@operator("VolumePatches(self, kernelSize, stride, out)")
def volume_patches(input: View, kernel_size: Ints, stride: Ints = (1,)) -> Node:
    """The windows of (N, C, D, H, W) volumes, as channels: place in the window * C + channel."""
    check_rank(input, 5)
    window, steps = per_axis("kernel_size", kernel_size, 3), per_axis("stride", stride, 3)
    batch, channels, *sides = input.shape
    places = [(n - k) // step + 1 for n, k, step in zip(sides, window, steps, strict=True)]
    require(min(places) > 0, f"kernel_size is {list(window)}, but must fit in {sides}")

    def lower(plan: Plan, out: View) -> None:
        target, (first, second, *inner) = out.split(1, *window, channels), input.strides
        moves = (a * b if n > 1 else 0 for a, b, n in zip(inner, steps, places, strict=True))
        copy(plan, target, input.strided(target.shape, (first, *inner, second, *moves)))

    return Node([Result((batch, math.prod(window) * channels, *places), input.dtype)], lower)


def _as_slices(input: Any, kernel_size: Ints, stride: Ints) -> Any:
    window, steps = per_axis("kernel_size", kernel_size, 3), per_axis("stride", stride, 3)
    spans = (
        [slice(start, start + n - k + 1, step) for start in range(k)]
        for n, k, step in zip(input.shape[2:], window, steps, strict=True)
    )
    return F.cat([input[:, :, *place] for place in product(*spans)], 1)


gradient(volume_patches, through=_as_slices)
