"""Operators that write into the tensors of a list."""

from __future__ import annotations

from aclops.codegen.control import when
from aclops.codegen.pointer import at
from aclops.codegen.value import Value
from aclops.codegen.vector import any_lane, lane
from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, active
from aclops.ops.checks import check_expands, one_number
from aclops.ops.compare import is_finite
from aclops.ops.declare import Updated, UpdatedViews, Views, operator
from aclops.ops.foreach.combinator import entries


@operator("ForeachCopy(src, self)", returns="")
def foreach_copy(input: UpdatedViews, src: Views) -> Node:
    """Broadcasts and converts each tensor of `src` into its place in `input`."""
    pairs = entries(input, src)
    for target, source in pairs:
        check_expands(source, target.shape)

    def lower(plan: Plan) -> None:
        with plan.together():
            for target, source in pairs:
                copy(plan, target, source)

    return Node([], lower)


@operator("ForeachZeroInplace(selfRef)", returns="")
def foreach_zero(input: UpdatedViews) -> Node:
    """Fills each tensor of a list with zeros."""
    rows = entries(input)

    def lower(plan: Plan) -> None:
        with plan.together():
            for (target,) in rows:
                zero(plan, target)

    return Node([], lower)


def _unscale(x: Value, scale: Value, flag: Value) -> Value:
    # Threads may race to set the flag, but all of them store the same value.
    with when(any_lane(active(~is_finite(x))), rare=True):
        at(lane(flag, 0), FLOAT32)[0] = 1
    return x * scale.to(x.dtype)


@operator(
    "ForeachNonFiniteCheckAndUnscale(selfRef, found_inf, inv_scale)",
    dtypes=FLOATS,
    others={"found_inf": (FLOAT32,), "inv_scale": (FLOAT32,)},
    returns="",
)
def foreach_non_finite_check_and_unscale(
    input: UpdatedViews, found_inf: Updated, inv_scale: View
) -> Node:
    """Multiplies each tensor by `inv_scale`. Sets `found_inf` to 1 if one held inf or NaN."""
    pairs, flag = entries(input, inv_scale), Position(one_number(found_inf))

    def lower(plan: Plan) -> None:
        with plan.together():
            for x, scale in pairs:
                map_elements(plan, _unscale, [x], [x, scale, flag], work=4, name="unscale")

    return Node([], lower)
