"""Load balancing: from logical experts to their replicas."""

from __future__ import annotations

from aclops.codegen.dsl import Value, greater, where
from aclops.core.dtypes import BOOL, FLOAT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import fail_where, integer, positions
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.kernels.routing.order import flat
from aclops.kernels.routing.rows import checked, take_rows
from aclops.ops.checks import check_expands, check_rank, check_shape, require
from aclops.ops.declare import operator
from aclops.ops.experts.arguments import INDICES, SINGLES, check_choice


@operator(
    "MoeUpdateExpert(expert_ids, eplb_table, expert_scales?, pruning_threshold?, active_mask?, "
    "local_rank_id, world_size, balance_mode, balanced_expert_ids: Out, balanced_active_mask: Out)",
    dtypes=INDICES,
    others={"expert_scales": SINGLES, "pruning_threshold": SINGLES, "active_mask": (BOOL,)},
    returns="balanced_expert_ids, balanced_active_mask",
)  # fmt: skip
def moe_update_expert(
    expert_ids: View, eplb_table: View, expert_scales: View | None = None,
    pruning_threshold: View | None = None, active_mask: View | None = None,
    local_rank_id: int = -1, world_size: int = -1, balance_mode: int = 0,
) -> Node:  # fmt: skip
    """Replaces each entry of `expert_ids` (tokens, k) by one of that expert's replicas.

    An expert's row of the table has their number, and then lists them. The ranks share them in
    runs of `ceil(world_size / number)`; or for `balance_mode` 1 the tokens take them in turn. The
    mask keeps the choices of active tokens, unless their scale is below `pruning_threshold` (k,)
    times the sum of the token's scales.
    """
    check_rank(expert_ids, 2)
    check_rank(eplb_table, 2)
    check_choice("balance_mode", balance_mode, 0, 1)
    shape, (experts, width) = expert_ids.shape, eplb_table.shape
    require(width > 1, f"{eplb_table.name} has shape {eplb_table.shape}, so it lists no replica")
    require(
        balance_mode or 0 <= local_rank_id < world_size < 1 << 31,
        f"local_rank_id is {local_rank_id}, but must be a rank of {world_size}",
    )
    require(bool(expert_scales) == bool(pruning_threshold), "pruning needs scales and a threshold")
    if expert_scales and pruning_threshold:
        check_shape(expert_scales, shape)
        check_expands(pruning_threshold, (1, shape[1]))
    if active_mask:
        check_shape(active_mask, shape[:1])

    def place(
        row: Value, given: Value, token: Value, size: Value, rank: Value, ranks: Value
    ) -> Value:
        count = given.to(INT64)
        fail_where((count < 1) | (count >= size), row, count)
        count = where(count < size, greater(count, 1), 1)
        run = greater((ranks + count - 1) // count, 1)
        return row * size + 1 + (token % count if balance_mode else rank // run)

    def lower(plan: Plan, out: View, mask: View) -> None:
        rows, counts = checked(plan, expert_ids, experts), plan.scratch(shape, eplb_table.dtype)
        take_rows(plan, counts, eplb_table.select(1, 0), rows)
        numbers = map(integer, (width, local_rank_id, world_size))
        map_elements(
            plan, place, [rows], [rows, counts, positions(shape, (1, 0)), *numbers],
            fault=f"{eplb_table.name} gives expert {{0}} {{1}} replicas, which its row cannot list",
        )  # fmt: skip
        take_rows(plan, out, flat(plan, eplb_table), rows)
        active = active_mask.unsqueeze(1) if active_mask else plan.constant(True, BOOL)
        if not (expert_scales and pruning_threshold):
            copy(plan, mask, active)
            return
        sums = plan.scratch(shape[:1], FLOAT32)
        reduce_axes(plan, total(FLOAT32), [sums], [expert_scales], (1,))
        sources = active, expert_scales, pruning_threshold, sums.unsqueeze(1)
        map_elements(plan, lambda on, s, least, all_: on & ~(s < least * all_), [mask], sources)

    return Node([Result(shape, expert_ids.dtype), Result(shape, BOOL)], lower)
