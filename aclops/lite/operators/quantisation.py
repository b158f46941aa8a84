"""The operators that enter and leave int8. `lite.int8` has what depends on tensors' scales."""

from __future__ import annotations

from typing import Any

from aclops.core.tracing import F
from aclops.lite.errors import need
from aclops.lite.file.records import FLOAT32
from aclops.lite.operators.declare import Site, axis_in, operator

_DESCRIPTIVE = "dst_type activation_channel prefer_axis transpose"
_FLAT_RANGE = 0.01  # what Lite takes for equal elements


@operator("QuantDTypeCast", ignores="src_t axis")
def _quant_cast(_: Site, x: Any) -> Any:
    """The real values stay as they are."""
    return x


@operator("DynamicQuant", ignores=_DESCRIPTIVE, dst_type=(32,))
def _dynamic_quant(at: Site, x: Any) -> Any:
    """Its further result has the scales and the zero points, which it takes from the extremes."""
    need(x.dtype.kind == "f", f"the input is {x.dtype}, not a float")
    listed = at.prefer_axes or ((at.prefer_axis,) if at.activation_channel else ())
    kept = {axis_in(x, axis, "an axis of the scales") for axis in listed}
    axes, x = tuple(k for k in range(x.ndim) if k not in kept), x.astype(FLOAT32, copy=False)
    low, high = (extreme(x, axes, True) if axes else x for extreme in (F.amin, F.amax))
    if at.symmetric:
        scale = F.maximum(-low, high) / 127
        zero = F.zeros_like(scale)
    else:
        scale = F.where(high > low, high - low, _FLAT_RANGE) / 255
        zero = F.round(-128 - low / scale)
    return F.requantize(x, F.reciprocal(scale), zero), F.stack([scale, zero], 0)
