"""Whether strided views share memory. Interleaved views of one buffer do not."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.view import View

# The exact problem is NP-complete. Past this much search, views count as overlapping.
_MAX_WORK = 100_000
_ORIGIN = 1 << 46


def _phantom(view: View, shift: int) -> Array:
    """An array with the view's layout, for NumPy's solver. It is never read."""
    interface = {
        "version": 3,
        "data": (_ORIGIN + shift + view.offset, True),
        "typestr": f"|V{view.dtype.size}",
        "shape": view.shape,
        "strides": tuple(stride * view.dtype.size for stride in view.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlap(a: View, b: View, distance: int = 0) -> bool:
    """Whether two views share a byte, if the slot of `b` is `distance` bytes after that of `a`."""
    try:
        return np.shares_memory(_phantom(a, 0), _phantom(b, distance), max_work=_MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(view: View) -> bool:
    """Whether two indices name one element."""
    if view.is_contiguous or (view := view.permute(view.order)).is_contiguous:
        return False
    while view.ndim:
        rest = view.narrow(0, 1, view.shape[0] - 1)
        view = view.select(0, 0)
        if overlap(view, rest):
            return True
    return False


def same_layout(a: View, b: View) -> bool:
    """Whether, from one address, each index names the same bytes in both views."""
    return (
        a.dtype.size == b.dtype.size
        and a.shape == b.shape
        and all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))
    )
