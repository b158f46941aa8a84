"""Padding of any axes with mirror images."""

from __future__ import annotations

from typing import Any

from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.checks import require
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, wide_gradient
from aclops.ops.shape.padding import padded, widths_of

_MAX_AXES = 5  # each triples the number of pieces


@operator("MirrorPad(self, pad, symmetric, out)")
def mirror_pad(input: View, pad: Ints, symmetric: bool = False) -> Node:
    """Pads up to five axes as `numpy.pad` does in the mode "reflect", or else "symmetric".

    `pad` is as in `constant_pad_nd`. A border is one mirror image at most, and does not crop.
    """
    widths, given = widths_of(input, pad), f"the padding is {list(pad)}"
    require(sum(map(any, widths)) <= _MAX_AXES, f"{given}, but may pad {_MAX_AXES} axes at most")
    for n, pair in zip(input.shape, widths, strict=True):
        most = max(n - (not symmetric), 0)
        fits = min(pair) >= 0 and max(pair) <= most
        require(fits, f"{given}, but must be from 0 to {most} for an axis of {n}")
    return padded(input, widths, "symmetric" if symmetric else "reflect")


def _folded(g: Any, input: Any, pad: Ints, symmetric: bool) -> Any:
    skip = int(not symmetric)
    for k, n in enumerate(input.shape[::-1][: len(pad) // 2]):
        (before, after), rows = pad[2 * k : 2 * k + 2], g.swapaxes(-1, -1 - k)
        total = rows[..., before : before + n]
        borders = (rows[..., :before], skip), (rows[..., before + n :], n - skip - after)
        for border, start in borders:
            if width := border.shape[-1]:
                total = total + F.constant_pad_nd(border[..., ::-1], (start, n - start - width))
        g = total.swapaxes(-1, -1 - k)
    return g


wide_gradient(mirror_pad, input=_folded)
