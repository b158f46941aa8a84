"""Expert parallelism: tokens go to the ranks that have their experts, and the outputs come back."""

from __future__ import annotations

from functools import wraps
from typing import Any, NamedTuple

from aclops.codegen.dsl import Value, where
from aclops.core.dtypes import BOOL, FLOAT32, FLOATS, INT8, INT32, INT64
from aclops.core.literals import literal
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.ranks import RankGroup, find_group
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense, number, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import fail_where, integer
from aclops.kernels.quant.dynamic import quantise_rows
from aclops.kernels.ranks.exchange import exchange
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.kernels.routing.order import (
    bounds_of,
    flat,
    invert,
    sort_slots,
    taken,
    tally,
    transposed_order,
)  # fmt: skip
from aclops.kernels.routing.rows import Terms, sum_terms, take_rows
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.collectives.products import blank, result_of
from aclops.ops.declare import Updated, operator
from aclops.ops.experts.arguments import INDICES, SINGLES, check_choice, refuse
from aclops.ops.experts.routing import choices_of
from aclops.ops.norm.rms import add_rms_norm
from aclops.ops.outputs import lower_converting

_OTHERS = {"x_active_mask": (BOOL,)} | dict.fromkeys(
    ("expert_ids", "expand_idx", "ep_send_counts"), INDICES
)
# Tensor parallelism within an expert, and ranks for shared experts, are refused.
_GROUPS = (
    "group_ep=group, ep_world_size, ep_rank_id, moe_expert_num, group_tp: str, tp_world_size, "
    "tp_rank_id: UnusedInt, expert_shard_type: UnusedInt, shared_expert_num: int, "
    "shared_expert_rank_num: UnusedInt"
)
_SPECIAL = "zero_expert_num: UnusedInt, copy_expert_num: UnusedInt, const_expert_num: UnusedInt"


class _Sorted(NamedTuple):
    """This rank's slots by their experts. Those that are not sent come last."""

    keys: View  # of each slot: its expert, or the number of experts
    order: View
    starts: View  # of each slot's expert in that order
    stops: View
    counts: View  # (ranks, experts of a rank)


class _Experts:
    """Each rank has an equal run of the experts."""

    def __init__(
        self, group: str, ids: View, mask: View | None, count: int, size: int, rank: int, tp: int
    ) -> None:
        self.ranks, self._ids, self.count = find_group(group), ids, count
        ranks: RankGroup = self.ranks
        check_choice("ep_world_size", size, ranks.size)
        check_choice("ep_rank_id", rank, ranks.rank)
        check_choice("tp_world_size", tp, 0, 1)
        check_rank(ids, 2)
        require(
            0 < count < 1 << 31 and count % ranks.size == 0,
            f"moe_expert_num is {count}, but must be a positive multiple of {ranks.size}",
        )
        if mask:
            check_shape(mask, ids.shape if mask.ndim == 2 else ids.shape[:1])
        self._mask = mask.unsqueeze(1) if mask and mask.ndim == 1 else mask
        self.local = count // ranks.size

    def _sources(self, plan: Plan) -> list[Any]:
        return [self._ids, self._mask or plan.constant(True, BOOL), integer(self.count)]

    def sort(self, plan: Plan) -> _Sorted:
        def key(given: Value, is_active: Value, count: Value) -> Value:
            expert = given.to(INT64)
            return where(is_active & (expert >= 0) & (expert < count), expert, count)

        keys, counts = plan.scratch(self._ids.shape, INT64), plan.scratch((self.count,), INT64)
        map_elements(plan, key, [keys], self._sources(plan))
        ranked, order = sort_slots(plan, keys)
        bounds = bounds_of(plan, ranked, self.count + 1)
        starts, stops = (bounds.narrow(0, k, self.count + 1) for k in (0, 1))
        map_elements(
            plan,
            lambda a, b: b - a,
            [counts],
            [v.narrow(0, 0, self.count) for v in (starts, stops)],
        )
        starts, stops = (taken(plan, view, keys) for view in (starts, stops))
        return _Sorted(
            flat(plan, keys), order, starts, stops, counts.split(0, self.ranks.size, self.local)
        )

    def check(self, plan: Plan) -> None:
        """After the exchanges, so that no other rank waits for this one."""

        def checked(given: Value, is_active: Value, count: Value) -> Value:
            expert = given.to(INT64)
            fail_where(is_active & ((expert < 0) | (expert >= count)), expert, count)
            return expert

        fault = f"{self._ids.name} has the entry {{0}}, but must be at least 0 and below {{1}}"
        map_elements(
            plan, checked, [plan.scratch(self._ids.shape, INT64)], self._sources(plan), fault=fault
        )


def _padded(plan: Plan, out: View, length: int) -> View:
    """The start of a vector, whose rest gets zeros."""
    zero(plan, out.narrow(0, length, out.size - length))
    return out.narrow(0, 0, length)


_SENT = "x, expert_ids, scales?, x_active_mask?, expert_scales?"
_MODES = f"{_GROUPS}, quant_mode, global_bs, expert_token_nums_type"
_RESULTS = (
    "expand_x, dynamic_scales, expand_idx, expert_token_nums, ep_recv_counts, tp_recv_counts, "
    "expand_scales"
)
_OUTPUTS = (
    "expand_x: Out, dynamic_scales: Out?, expand_idx: Out, expert_token_nums: Out, "
    "ep_recv_counts: Out, tp_recv_counts: Out?, expand_scales: Out?"
)


@operator(
    f"MoeDistributeDispatch({_SENT}, {_MODES}, {_OUTPUTS})",
    dtypes=SINGLES, others=_OTHERS, returns=_RESULTS,
)  # fmt: skip
def moe_distribute_dispatch(
    x: View, expert_ids: View, group: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int,
    *, scales: View | None = None, x_active_mask: View | None = None,
    expert_scales: View | None = None, tp_world_size: int = 0, quant_mode: int = 0,
    global_bs: int = 0, expert_token_nums_type: int = 1, assists: bool = False,
) -> Node:  # fmt: skip
    """Sends a copy of each token to the rank of each of its experts (tokens, k).

    Each rank has an equal run of the experts. `expand_x` has what came, sorted by expert and then
    by rank, and zeros up to `global_bs * min(k, experts of a rank)` rows. By default `global_bs`
    is the ranks times this one's tokens. `x_active_mask` leaves out tokens, or single choices.
    `quant_mode` 2 applies `dynamic_quant` first, with any `scales` (experts, H) to smooth.

    `expand_idx` numbers each choice among this rank's for its expert. `expert_token_nums` counts
    the rows of each expert, or for type 0 has their running sums. `ep_recv_counts` has the running
    sums by expert and rank, and `expand_scales` each row's entry of `expert_scales`. `assists` pads
    `expand_idx` with zeros, as the later C forms need. `tp_world_size` is 0 or 1, and there are no
    `tp_recv_counts`.
    """
    k, (tokens, width), slots = choices_of(x, expert_ids), x.shape, expert_ids.size
    settings = moe_expert_num, ep_world_size, ep_rank_id, tp_world_size
    experts = _Experts(group, expert_ids, x_active_mask, *settings)
    check_choice("quant_mode", quant_mode, 0, 2)
    check_choice("expert_token_nums_type", expert_token_nums_type, 0, 1)
    refuse(" unless quant_mode is 2", None if quant_mode else scales)
    for view, shape in ((scales, (moe_expert_num, width)), (expert_scales, expert_ids.shape)):
        if view:
            check_shape(view, shape)
    require(0 <= global_bs < 1 << 31, f"global_bs is {global_bs}, but must be from 0 to 2^31 - 1")
    ranks, batch = experts.ranks, global_bs or tokens * ep_world_size
    rows = batch * min(experts.local, k)

    def outgoing(plan: Plan, own: _Sorted) -> tuple[View, View | None]:
        if not quant_mode:
            return taken(plan, x, own.order, k), None
        source, owners = x, None
        if scales:
            source, owners = taken(plan, x, own.order, k), plan.scratch((slots,), INT32)
            sources = taken(plan, own.keys, own.order), integer(moe_expert_num)
            map_elements(plan, lambda key, count: where(key < count, key, -1), [owners], sources)
        levels, factors = plan.scratch(source.shape, INT8), plan.scratch(source.shape[:1], FLOAT32)
        quantise_rows(plan, levels, factors, source, scales, groups=owners)
        if scales:
            return levels, factors
        return taken(plan, levels, own.order, k), taken(plan, factors, own.order, k)

    def lower(
        plan: Plan, out: View, factors: View | None, places: View, numbers: View, ends: View,
        _: None, weights: View | None,
    ) -> None:  # fmt: skip
        own = experts.sort(plan)
        counts = plan.scratch(own.counts.shape, INT64)
        exchange(plan, ranks, "exchange of counts", counts, own.counts)
        order = transposed_order(plan, counts, rows)
        sent = (
            *outgoing(plan, own),
            expert_scales and taken(plan, flat(plan, expert_scales), own.order),
        )
        for target, source in zip((out, factors, weights), sent, strict=True):
            if target and source:
                came = plan.scratch(target.shape, source.dtype)
                exchange(plan, ranks, "dispatch", came, source, sent=own.counts, expected=counts)
                take_rows(plan, target, came, order)
        experts.check(plan)
        invert(plan, sorted_rows := plan.scratch((slots,), INT64), own.order)
        sources = sorted_rows, own.starts, own.keys, integer(moe_expert_num)
        map_elements(plan, _place, [_padded(plan, places, slots)], sources)
        tally(plan, _padded(plan, ends, moe_expert_num), flat(plan, counts.move(0, 1)), 0)
        reduce_axes(
            plan, total(INT64), [sums := plan.scratch((experts.local,), INT64)], [counts], (0,)
        )
        copy(plan, numbers, sums) if expert_token_nums_type else tally(plan, numbers, sums, 0)

    # As clients allocate them.
    spare = 2 * batch * k * (ep_world_size // 8) if expert_scales else 0
    results = [
        Result((rows, width), INT8 if quant_mode else x.dtype),
        Result((rows,), FLOAT32) if quant_mode else None,
        Result((max(slots, 128 * rows) if assists else slots,), INT32),
        Result((experts.local,), INT64), Result((moe_expert_num + spare,), INT32), None,
        Result((rows,), FLOAT32) if expert_scales else None,
    ]  # fmt: skip
    return Node(results, lower, selects=True, communicates=True)


def _place(row: Value, start: Value, key: Value, count: Value) -> Value:
    return where(key < count, row - start, 0)


@wraps(moe_distribute_dispatch)
def _later_dispatch(**arguments: Any) -> Node:
    return moe_distribute_dispatch(**arguments)


_later_dispatch.__name__ = "_moe_distribute_dispatch_v2"
_later_dispatch.__doc__ = (
    "`moe_distribute_dispatch`, whose `expand_idx` has at least 128 entries a row."
)
_ELASTIC, _MEASURED = "elastic_info: UnusedView", "performance_info: UnusedView"
operator(
    f"MoeDistributeDispatchV2({_SENT}, {_MODES}, comm_alg: str, {_OUTPUTS})",
    f"MoeDistributeDispatchV3({_SENT}, {_ELASTIC}, {_MODES}, comm_alg: str, {_SPECIAL}, "
    f"{_OUTPUTS})",
    f"MoeDistributeDispatchV4({_SENT}, {_ELASTIC}, {_MEASURED}, {_MODES}, comm_alg: str, "
    f"{_SPECIAL}, {_OUTPUTS})",
    dtypes=SINGLES, others=_OTHERS, returns=_RESULTS, in_c={"assists": True},
)(_later_dispatch)  # fmt: skip

_CAME = "expand_x, expert_ids, expand_idx, ep_send_counts, expert_scales"
_OPTIONS = (
    "tp_send_counts: View, x_active_mask?, activation_scale: UnusedView, weight_scale: UnusedView, "
    "group_list: UnusedView, expand_scales: View"
)
_CONSTANT = (
    f"{_ELASTIC}, ori_x: UnusedView, const_expert_alpha_1: UnusedView, "
    "const_expert_alpha_2: UnusedView, const_expert_v: UnusedView"
)
_BACK = (
    f"{_GROUPS}, global_bs: int, out_dtype: UnusedInt, comm_quant_mode: UnusedInt, "
    "group_list_type: UnusedInt"
)
_SHARED = f"{_OPTIONS}, shared_expert_x?"


def _row(place: Value, start: Value, stop: Value, key: Value, count: Value) -> Value:
    place, is_sent = place.to(INT64), key < count
    fail_where(is_sent & ((place < 0) | (place >= stop - start)), place, stop - start)
    return where(is_sent, start + place, -1)


@operator(
    f"MoeDistributeCombine({_CAME}, {_OPTIONS}, {_BACK}, out)",
    f"MoeDistributeCombineV2({_CAME}, {_SHARED}, {_BACK}, comm_alg: str, out)",
    f"MoeDistributeCombineV3({_CAME}, {_SHARED}, {_CONSTANT}, {_BACK}, comm_alg: str, "
    f"{_SPECIAL}, out)",
    f"MoeDistributeCombineV4({_CAME}, {_SHARED}, {_CONSTANT}, {_MEASURED}, {_BACK}, comm_alg: str, "
    f"{_SPECIAL}, out)",
    dtypes=FLOATS, others=_OTHERS,
)  # fmt: skip
def moe_distribute_combine(
    expand_x: View, expert_ids: View, expand_idx: View, ep_send_counts: View, expert_scales: View,
    group: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int, *,
    x_active_mask: View | None = None, shared_expert_x: View | None = None, tp_world_size: int = 0,
) -> Node:  # fmt: skip
    """Returns the rows of `moe_distribute_dispatch`, and sums each token's by `expert_scales`.

    It takes that call's `expand_idx` and `ep_recv_counts`, and adds `shared_expert_x` (tokens, H).
    The C forms have no need of `tp_send_counts`, `expand_scales` and `global_bs`.
    """
    check_rank(expand_x, 2)
    settings = moe_expert_num, ep_world_size, ep_rank_id, tp_world_size
    experts = _Experts(group, expert_ids, x_active_mask, *settings)
    (rows, width), slots, shape = (
        expand_x.shape,
        expert_ids.size,
        (expert_ids.shape[0], expand_x.shape[1]),
    )
    check_shape(expert_scales, expert_ids.shape)
    for view, least in ((expand_idx, slots), (ep_send_counts, moe_expert_num)):
        require(view.size >= least, f"{view.name} has {view.size} entries, but needs {least}")
    if shared_expert_x and shared_expert_x.shape != shape:
        check_shape(shared_expert_x, (*shared_expert_x.shape[:2], width))
        require(shared_expert_x.size == shape[0] * width, f"shared_expert_x must hold {shape}")

    def lower(plan: Plan, out: View) -> None:
        own, ends = experts.sort(plan), plan.scratch((moe_expert_num + 1,), INT64)
        zero(plan, ends.narrow(0, 0, 1))
        after, counts = ends.narrow(0, 1, moe_expert_num), plan.scratch((moe_expert_num,), INT64)
        copy(plan, after, flat(plan, ep_send_counts).narrow(0, 0, moe_expert_num))
        map_elements(plan, lambda a, b: a - b, [counts], [after, ends.narrow(0, 0, moe_expert_num)])
        counts = counts.split(0, experts.local, ep_world_size)
        source = taken(plan, expand_x, transposed_order(plan, counts, rows))
        came, picks = plan.scratch((slots, width), source.dtype), plan.scratch((slots,), INT64)
        sent = dense(plan, counts.move(0, 1))
        exchange(plan, experts.ranks, "combine", came, source, sent=sent, expected=own.counts)
        experts.check(plan)
        places = flat(plan, expand_idx).narrow(0, 0, slots)
        map_elements(
            plan, _row, [picks], [places, own.starts, own.stops, own.keys, integer(moe_expert_num)],
            fault=f"{expand_idx.name} has the entry {{0}}, but its expert has {{1}} rows",
        )  # fmt: skip
        skips = [dense(plan, shared_expert_x).reshape(shape)] if shared_expert_x else []
        sum_terms(plan, out, Terms(came, picks, expert_scales), skips)

    return Node([Result(shape, expand_x.dtype)], lower, widens=True, communicates=True)


_NORMED = f"{_CAME}, residual_x, gamma, {_SHARED}"
_NORM = f"{_BACK}, comm_alg: str, float norm_eps"


@operator(
    f"MoeDistributeCombineAddRmsNorm({_NORMED}, {_NORM}, y: Out, rstd: Out, x: Out)",
    f"MoeDistributeCombineAddRmsNormV2({_NORMED}, {_CONSTANT}, {_NORM}, {_SPECIAL}, y: Out, "
    "rstd: Out, x: Out)",
    dtypes=SINGLES, others=_OTHERS, returns="y, rstd, x",
)  # fmt: skip
def moe_distribute_combine_add_rms_norm(
    expand_x: View, expert_ids: View, expand_idx: View, ep_send_counts: View, expert_scales: View,
    residual_x: View, gamma: View, group: str, ep_world_size: int, ep_rank_id: int,
    moe_expert_num: int, *, x_active_mask: View | None = None, shared_expert_x: View | None = None,
    tp_world_size: int = 0, norm_eps: float = 1e-6,
) -> Node:  # fmt: skip
    """`add_rms_norm` of `moe_distribute_combine` and of `residual_x` (tokens, 1, H)."""
    node = moe_distribute_combine(
        expand_x, expert_ids, expand_idx, ep_send_counts, expert_scales, group, ep_world_size,
        ep_rank_id, moe_expert_num, x_active_mask=x_active_mask, shared_expert_x=shared_expert_x,
        tp_world_size=tp_world_size,
    )  # fmt: skip
    tokens, width = result_of(node).shape
    same_dtype(expand_x, residual_x)
    check_shape(residual_x, (tokens, 1, width))
    check_shape(gamma, (width,))

    def lower(plan: Plan, *outputs: View) -> None:
        node.lower(plan, sums := plan.scratch((tokens, width), expand_x.dtype))
        if tokens:
            norm = add_rms_norm(
                sums.unsqueeze(1), residual_x, gamma, number(plan, norm_eps, FLOAT32)
            )
            lower_converting(plan, norm, outputs)

    shapes = add_rms_norm(blank(expand_x, tokens, 1, width), residual_x, gamma, literal(1.0))
    return Node(shapes.results, lower, communicates=True)


@operator(
    "DistributeBarrier(x_ref, group, world_size)",
    f"DistributeBarrierV2(x_ref, time_out: UnusedView, {_ELASTIC}, group, world_size)",
    returns="",
)
def distribute_barrier(x_ref: Updated, group: str, world_size: int) -> Node:
    """Ends when all the ranks have reached it. `x_ref` is left as it is."""
    ranks = find_group(group)
    check_choice("world_size", world_size, ranks.size)

    def lower(plan: Plan) -> None:
        nothing = plan.scratch((world_size, 0), INT8)
        exchange(plan, ranks, "barrier", nothing, nothing)

    return Node([], lower, communicates=True)
