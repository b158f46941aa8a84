"""Numbers written in declarations, as the scalar views that `infer` works with."""

from __future__ import annotations

import numpy as np

from aclops.core import dtypes, frame
from aclops.core.dtypes import Array
from aclops.core.view import View

SCALAR_TYPES = {
    bool: dtypes.BOOL,
    int: dtypes.INT64,
    float: dtypes.FLOAT64,
    complex: dtypes.COMPLEX128,
}

_views: dict[str, View] = {}
_cells: dict[View, Array] = {}


def literal(number: complex) -> View:
    """Its memory is never freed, so this is not for callers' numbers: see `Plan.constant`."""
    if repr(number) not in _views:
        dtype = SCALAR_TYPES[type(number)]
        cell = np.array(number, dtype.numpy)
        view = View(frame.ZERO, dtype, (), (), cell.ctypes.data, is_scalar=True, name="constant")
        _cells[view], _views[repr(number)] = cell, view
    return _views[repr(number)]


def literal_value(view: View) -> complex | None:
    """The number, if the view is a literal."""
    return _cells[view].item() if view in _cells else None
