"""Distances and norms: Cdist and LpNorm."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.framework.attributes import boolean, integer, number, several, within
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

SECTION = "Distance"


class Cdist(Builtin):
    """The p-norm of the difference of each row of `input_x` and each row of `input_y`."""

    p = attribute(within(number, 0), 2.0)

    def _compute(self, input_x: Any, input_y: Any) -> Any:
        return aclops.cdist(input_x, input_y, self.p, "donot_use_mm_for_euclid_dist")


class LpNorm(Composite):
    """The p-norm over `axis`, or over all axes if that is empty. It is at least `epsilon`."""

    axis = attribute(several(integer, bare=1))
    p = attribute(integer, 2)
    keep_dims = attribute(boolean, False)
    epsilon = attribute(number, 1e-12)

    def _compute(self, input: Any) -> Any:
        norm = aclops.linalg_vector_norm(input, self.p, self.axis or None, self.keep_dims)
        return aclops.clamp_min(norm, self.epsilon)
