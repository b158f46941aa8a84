"""Affine quantisation: an integer `q` stands for `(q - zero_point) * scale`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.lite.errors import need
from aclops.lite.file.records import FLOAT32, INT8, UINT8, Graph


class Levels(NamedTuple):
    """They have one entry for a tensor, or one for each channel."""

    scales: Array
    zero_points: Array

    @property
    def is_plain(self) -> bool:
        """Whether it has one scale, and a zero point that an int8 can equal."""
        return self.scales.size == 1 and -128 <= self.zero_points.item() <= 127

    def equals(self, other: Levels) -> bool:
        return all(map(np.array_equal, self, other))

    def along(self, x: Any, axis: int) -> Levels:
        """Shaped to broadcast to a tensor."""
        if (count := self.scales.size) == 1:
            return Levels(self.scales.reshape(()), self.zero_points.reshape(()))
        fits = -x.ndim <= axis < x.ndim and x.shape[axis] == count
        need(fits, f"{count} scales do not suit axis {axis} of the shape {list(x.shape)}")
        shape = -1, *[1] * (x.ndim - 1 - axis % x.ndim)
        return Levels(self.scales.reshape(shape), self.zero_points.reshape(shape))


def levels_of(graph: Graph, number: int) -> Levels:
    tensor = graph.tensors[number]
    need(tensor.quantisation is not None, f"{graph.label(number)} has no scale")
    params: Any = tensor.quantisation
    scales = params["scale"].astype(FLOAT32)
    # A constant's channel may be all zeros.
    is_right = np.isfinite(scales) & ((scales > 0) if tensor.value is None else (scales >= 0))
    if not is_right.all():
        need(False, f"{graph.label(number)} has the scale {params['scale'][~is_right][0]}")
    return Levels(scales, params["zeroPoint"].astype(np.int64))


def table(*rows: Any) -> list[Any]:
    """Traced float32 tensors of one shape, which are one operand of the launch."""
    values = np.empty((len(rows), *np.broadcast(*rows).shape), FLOAT32)
    for k, row in enumerate(rows):
        values[k] = row
    stacked = current().tensor(values, "the scales")
    return [stacked[k, ...] for k in range(len(rows))]


def dequantised(x: Any, levels: Levels) -> Any:
    return F.rescale(x, *table(*levels))


def quantised(x: Any, levels: Levels, dtype: np.dtype[Any] = INT8) -> Any:
    """From floats, as int8 or uint8."""
    zero_points = levels.zero_points - 128 * (dtype == UINT8)
    y = F.requantize(x.astype(FLOAT32, copy=False), *table(1 / levels.scales, zero_points))
    return with_sign_changed(y) if dtype == UINT8 else y


def with_sign_changed(x: Any) -> Any:
    """int8 as uint8, with 128 added, or the reverse."""
    return (x.astype(UINT8) ^ 128) if x.dtype == INT8 else (x ^ 128).astype(INT8)
