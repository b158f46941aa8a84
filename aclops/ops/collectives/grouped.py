"""An all-to-all of tokens, fused with the grouped product of the experts that receive them."""

from __future__ import annotations

from aclops.core.dtypes import FLOATS, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.ranks import find_group
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.grouped.schedule import Groups
from aclops.kernels.ranks.exchange import exchange
from aclops.kernels.routing.order import taken, transposed_order
from aclops.ops.checks import check_rank, require
from aclops.ops.collectives.products import blank, local_product, lower_into, result_of
from aclops.ops.declare import Ints, operator
from aclops.ops.experts.arguments import check_choice
from aclops.ops.experts.product import Factors, Product

_FORM = (
    "(gmm_x, gmm_weight, send_counts_tensor: UnusedView, recv_counts_tensor: UnusedView, mm_x?, "
    "mm_weight?, group, {}ep_world_size, send_counts, recv_counts, trans_gmm_weight, "
    "trans_mm_weight, permute_out_flag, gmm_y: Out, mm_y: Out?, permute_out: Out?)"
)


@operator(
    f"AlltoAllvGroupedMatMul{_FORM.format('')}",
    f"AlltoAllvGroupedMatMulV2{_FORM.format('comm_mode: str, ')}",
    dtypes=FLOATS, returns="gmm_y, mm_y, permute_out",
)  # fmt: skip
def all_to_all_grouped_matmul(
    gmm_x: View, gmm_weight: View, group: str, ep_world_size: int, send_counts: Ints,
    recv_counts: Ints, *, mm_x: View | None = None, mm_weight: View | None = None,
    trans_gmm_weight: bool = False, trans_mm_weight: bool = False, permute_out_flag: bool = False,
) -> Node:  # fmt: skip
    """Exchanges the rows of `gmm_x`, sorts what came by expert, and multiplies it by their weights.

    Both lists count rows for each rank, and within that for each of the receiver's experts. A new
    list replans. `mm_y` is `mm_x @ mm_weight`, and `permute_out_flag` returns the sorted rows.
    """
    check_rank(gmm_x, 2)
    check_rank(gmm_weight, 3)
    ranks, experts = find_group(group), gmm_weight.shape[0]
    check_choice("ep_world_size", ep_world_size, ranks.size)
    for name, counts in (("send_counts", send_counts), ("recv_counts", recv_counts)):
        require(
            len(counts) == ranks.size * experts > 0 and min(counts) >= 0 and sum(counts) < 1 << 31,
            f"{name} is {list(counts)}, but must be {ranks.size} times {experts} counts of rows",
        )
    require(sum(send_counts) <= gmm_x.shape[0], f"send_counts has more rows than {gmm_x.name}")
    require(bool(mm_x) == bool(mm_weight), "mm_x and mm_weight must both be set, or neither")
    shape, shared = (sum(recv_counts), gmm_x.shape[1]), None
    if mm_x and mm_weight:
        check_rank(mm_weight, 2)
        shared = local_product(mm_x, mm_weight.move(0, 1) if trans_mm_weight else mm_weight)

    def product(rows: View, sizes: View) -> Product:
        groups = Groups(sizes, has_counts=True)
        return Product(rows, [gmm_weight], groups, Factors(), transposed=trans_gmm_weight)

    def lower(plan: Plan, out: View, other: View | None, kept: View | None) -> None:
        sent, expected = (
            plan.constant(counts, INT64).split(0, ranks.size, experts)
            for counts in (send_counts, recv_counts)
        )
        came = plan.scratch(shape, gmm_x.dtype)
        exchange(plan, ranks, "all-to-all", came, gmm_x, sent=sent, expected=expected)
        rows = taken(plan, came, transposed_order(plan, expected, shape[0]))
        sizes = plan.constant([sum(recv_counts[k::experts]) for k in range(experts)], INT64)
        product(rows, sizes).lower(plan, out)
        if shared and other:
            lower_into(plan, shared, other)
        if kept:
            copy(plan, kept, rows)

    columns = product(blank(gmm_x, *shape), View(0, INT64, (experts,), (1,))).columns
    results = [
        Result((shape[0], columns), gmm_x.dtype), result_of(shared) if shared else None,
        Result(shape, gmm_x.dtype) if permute_out_flag else None,
    ]  # fmt: skip
    return Node(results, lower, widens=True, communicates=True)
