"""The loss scale of mixed-precision training."""

from __future__ import annotations

import math

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOAT64, FLOATS, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import one_number
from aclops.ops.declare import Integer, Real, operator


@operator(
    "AmpUpdateScale(self, growth_tracker, found_inf, scale_growth_factor, scale_backoff_factor,"
    " growth_interval, updated_scale: Out, updated_growth_tracker: Out)",
    dtypes=FLOATS,
    others={"growth_tracker": (INT32, INT64)},
    returns="updated_scale, updated_growth_tracker",
)
def amp_update_scale(
    input: View, growth_tracker: View, found_inf: View, scale_growth_factor: Real = 2.0,
    scale_backoff_factor: Real = 0.5, growth_interval: Integer = 2000,
) -> Node:  # fmt: skip
    """The next state of `torch.amp.GradScaler`, whose scale is `input`.

    The scale backs off if `found_inf` is not 0. It grows after `growth_interval` steps without
    that, unless it would overflow.
    """
    tensors, dtype = (input, growth_tracker, found_inf), input.dtype
    sources = [
        *map(one_number, tensors),
        scale_growth_factor,
        scale_backoff_factor,
        growth_interval,
    ]

    def update(
        scale: Value, steps: Value, found: Value, growth: Value, backoff: Value, interval: Value
    ) -> tuple[Value, Value]:
        scale, steps, failed = scale.to(FLOAT64), steps.to(INT64) + 1, found != 0
        grown, is_due = scale * growth, steps == interval
        grows = is_due & (abs(rounded(grown, dtype)) < math.inf)
        scale = where(failed, scale * backoff, where(grows, grown, scale))
        return scale, where(failed | is_due, 0, steps)

    def lower(plan: Plan, *outputs: View) -> None:
        map_elements(plan, update, list(map(one_number, outputs)), sources, name="update scale")

    results = [Result(view.shape, view.dtype) for view in tensors[:2]]
    return Node(results, lower, in_place=tensors)
