"""Before and after the experts: a row for each of a token's choices, and their weighted sum."""

from __future__ import annotations

import math

from aclops.codegen.dsl import Value, where
from aclops.core.dtypes import FLOAT32, FLOATS, INT8, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import integer
from aclops.kernels.quant.codes import encode
from aclops.kernels.quant.dynamic import quantise_rows
from aclops.kernels.routing.order import (
    Limits,
    bounds_of,
    flat,
    invert,
    place_slots,
    sort_slots,
    tally,
)  # fmt: skip
from aclops.kernels.routing.rows import Terms, checked, sum_terms, take_rows
from aclops.ops.checks import check_rank, check_shape, one_number, require
from aclops.ops.declare import Ints, operator
from aclops.ops.experts.arguments import INDICES, SINGLES, check_choice, refuse

TOKENS = (*FLOATS, INT8)
_OTHERS = {"expert_idx": INDICES, "row_idx": INDICES, "scale": SINGLES, "offset": SINGLES}


def choices_of(x: View, indices: View) -> int:
    """The `k` of a matrix that has a row for each token."""
    check_rank(x, 2)
    check_rank(indices, 2)
    check_shape(indices, (x.shape[0], indices.shape[1]))
    require(indices.size < 1 << 31, f"{indices.name} has {indices.size} entries: 2^31 or more")
    return indices.shape[1]


@operator(
    "MoeInitRouting(x, row_idx, expert_idx, active_num, expanded_x: Out, expanded_row_idx: Out, "
    "expanded_expert_idx: Out)",
    dtypes=TOKENS, others=_OTHERS, returns="expanded_x, expanded_row_idx, expanded_expert_idx",
)  # fmt: skip
def moe_init_routing(x: View, row_idx: View, expert_idx: View, active_num: int) -> Node:
    """Sorts the entries of `expert_idx` (tokens, k) stably, and gives each a row of x.

    `row_idx` numbers the entries, and an entry takes row `row_idx % tokens`. The results are the
    first `active_num * k` of those rows, the place of each number, and the sorted experts.
    """
    k, (tokens, width), slots = choices_of(x, expert_idx), x.shape, expert_idx.size
    check_shape(row_idx, expert_idx.shape)
    require(active_num >= 0, f"active_num is {active_num}, but must be 0 or more")
    rows = min(active_num, tokens) * k

    def lower(plan: Plan, out: View, places: View, experts: View) -> None:
        (ranked, order), numbers = sort_slots(plan, expert_idx), plan.scratch((slots,), INT64)
        take_rows(plan, numbers, flat(plan, checked(plan, row_idx, slots)), order)
        invert(plan, places, numbers)
        copy(plan, experts, ranked)
        map_elements(plan, lambda n, count: n % count, [order], [numbers, integer(tokens)])
        take_rows(plan, out, x, order.narrow(0, 0, rows))

    indices = Result((slots,), INT32), Result((slots,), expert_idx.dtype)
    return Node([Result((rows, width), x.dtype), *indices], lower, selects=True)


def _check_scales(
    x: View, scale: View | None, offset: View | None, mode: int, experts: int
) -> None:
    check_choice("quant_mode", mode, -1, 0, 1)
    refuse(" unless quant_mode is 0", offset if mode else None)
    require(mode or scale, "quant_mode is 0, so scale must be set")
    if scale and mode == -1:
        check_shape(scale, x.shape[:1])
    elif scale and mode == 1:
        check_shape(scale, (1 if scale.shape[:1] == (1,) else experts, x.shape[1]))
    elif scale:
        one_number(scale)
        one_number(offset or scale)


def _owner(expert: Value, slot: Value, first: Value) -> Value:
    return where(slot < 0, -1, expert.to(INT64) - first)


def _statically(x: Value, scale: Value, offset: Value) -> Value:
    return encode(x.to(FLOAT32) * scale + offset, INT8)


@operator(
    "MoeInitRoutingV3(x, expert_idx, scale?, offset?, active_num, expert_capacity, expert_num, "
    "drop_pad_mode, expert_tokens_num_type, expert_tokens_num_flag, quant_mode, "
    "active_expert_range?, row_idx_type, expanded_x: Out, expanded_row_idx: Out, "
    "expert_tokens: Out?, expanded_scale: Out?)",
    dtypes=TOKENS, others=_OTHERS,
    returns="expanded_x, expanded_row_idx, expert_tokens, expanded_scale",
)  # fmt: skip
def moe_init_routing_v3(
    x: View, expert_idx: View, scale: View | None = None, offset: View | None = None, *,
    active_num: int = -1, expert_capacity: int = -1, expert_num: int = -1, drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0, expert_tokens_num_flag: bool = False, quant_mode: int = -1,
    active_expert_range: Ints | None = None, row_idx_type: int = 0,
) -> Node:  # fmt: skip
    """A row of x for each entry of `expert_idx` (tokens, k), sorted stably by expert.

    Entries outside `active_expert_range`, by default 0 to `expert_num`, are dropped, and the rows
    that remain are zeros. A positive `active_num` limits the rows. With `drop_pad_mode` 1 they are
    (expert_num, expert_capacity, H), and an expert drops what it has no room for.

    `expanded_row_idx` has the row of each entry, in row-major order, or -1. For `row_idx_type` 1
    it has the entry of each row. `expert_tokens_num_flag` adds the tokens of the experts in the
    range. Its type is 0 for running sums, 1 for counts, and 2 for pairs of an expert and a count
    that is not 0, followed by zeros. With a capacity, types 0 and 1 give the counts before it.

    | `quant_mode` | Rows | `expanded_scale` |
    |---|---|---|
    | -1 | as they are | the token's entry of `scale`, if that is set |
    | 0 | INT8, from `x * scale + offset` for two numbers | none |
    | 1 | INT8, from x times any `scale` (1 or experts, H), as `dynamic_quant` does | theirs |
    """
    k, width, slots = choices_of(x, expert_idx), x.shape[1], expert_idx.size
    bounds = active_expert_range or (0, expert_num)
    require(
        len(bounds) == 2 and 0 <= bounds[0] < bounds[1] < 1 << 31,
        f"the experts are {list(bounds)}, but active_expert_range or expert_num must name some",
    )
    first, experts = bounds[0], bounds[1] - bounds[0]
    check_choice("drop_pad_mode", drop_pad_mode, 0, 1)
    check_choice("row_idx_type", row_idx_type, *range(2 - drop_pad_mode))
    check_choice("expert_tokens_num_type", expert_tokens_num_type, *range(3 - drop_pad_mode))
    _check_scales(x, scale, offset, quant_mode, experts)
    rows: tuple[int, ...] = (min(active_num, slots) if active_num > 0 else slots,)
    if drop_pad_mode:
        require(bounds == (0, expert_num), "drop_pad_mode is 1, so all experts must be active")
        is_countable = 0 < expert_capacity < (1 << 31) // experts
        require(is_countable, f"expert_capacity is {expert_capacity}, but must give 1 to 2^31 rows")
        rows = experts, expert_capacity
    in_pairs, count = expert_tokens_num_type == 2, math.prod(rows)
    require(not in_pairs or expert_num >= experts, f"expert_num is {expert_num}, below {experts}")
    limits = Limits(
        slots=slots, first=first, experts=experts, capacity=expert_capacity * drop_pad_mode
    )

    def move(plan: Plan, out: View, scales: View | None, picks: View) -> None:
        """A token is quantised once, unless that depends on the expert."""
        tokens, own = x, scale
        if quant_mode == 1 and scales and scale and scale.shape[0] > 1:
            tokens, owners = plan.scratch((count, width), x.dtype), plan.scratch((count,), INT32)
            take_rows(plan, owners, flat(plan, expert_idx), picks)
            map_elements(plan, _owner, [owners], [owners, picks, integer(first)])
            take_rows(plan, tokens, x, picks, k)
            with dense_output(plan, out) as to:
                quantise_rows(plan, to.reshape(tokens.shape), scales, tokens, scale, groups=owners)
            return
        if quant_mode >= 0:
            tokens, own = plan.scratch(x.shape, INT8), plan.scratch(x.shape[:1], FLOAT32)
        if quant_mode == 1 and own:
            quantise_rows(plan, tokens, own, x, scale)
        elif quant_mode == 0 and scale:
            factors = map(one_number, (scale, offset or plan.constant(0, FLOAT32)))
            map_elements(plan, _statically, [tokens], [x, *factors], name="quantise")
        take_rows(plan, out, tokens, picks, k)
        if scales and own:
            take_rows(plan, scales, own, picks, k)

    def lower(
        plan: Plan, out: View, places: View, counts: View | None, scales: View | None
    ) -> None:
        keys = expert_idx
        if row_idx_type:  # the entries that are dropped come last
            keys, last = plan.scratch(keys.shape, keys.dtype), keys.dtype.limits[1]
            sources = expert_idx, integer(first)
            map_elements(plan, lambda e, low: where(e.to(INT64) < low, last, e), [keys], sources)
        ranked, order = sort_slots(plan, keys)
        placed = place_slots(plan, ranked, order, limits)
        copy(plan, places, order if row_idx_type else placed.rows)
        if counts and (drop_pad_mode or expert_tokens_num_type == 1):
            copy(plan, counts, placed.counts)
        elif counts:
            tally(plan, counts, placed.counts, first)
        if count:
            move(plan, out, scales, placed.slots.narrow(0, 0, count))

    has_scales = quant_mode == 1 or (quant_mode == -1 and scale)
    counted = Result((expert_num, 2) if in_pairs else (experts,), INT64)
    results = [
        Result((*rows, width), x.dtype if quant_mode == -1 else INT8), Result((slots,), INT32),
        counted if expert_tokens_num_flag else None,
        Result((count,), FLOAT32) if has_scales else None,
    ]  # fmt: skip
    return Node(results, lower, selects=True)


def _earlier(node: Node, drop_pad_mode: int, counts: int, before_capacity: bool) -> Node:
    """The results of V3 as those of V2, which has two places for the counts."""
    check_choice("expert_tokens_count_or_cumsum_flag", counts, 0, 1, 2)
    rows, places, tokens, scales = node.results
    assert isinstance(tokens, Result)
    tokens = Result(tokens.shape, INT32)
    wanted = counts and not drop_pad_mode, before_capacity and drop_pad_mode

    def lower(plan: Plan, out: View, places: View, *others: View | None) -> None:
        node.lower(plan, out, places, others[0] or others[1], [*others, None][2])

    results = [rows, places, *(tokens if each else None for each in wanted), scales]
    return Node(results, lower, selects=True)


_V2 = (
    "active_num, expert_capacity, expert_num, drop_pad_mode, expert_tokens_count_or_cumsum_flag, "
    "expert_tokens_before_capacity_flag"
)
_V2_RESULTS = "expanded_x, expanded_row_idx, expert_tokens, expert_tokens_before_capacity"
_V2_OUTPUTS = (
    "expanded_x: Out, expanded_row_idx: Out, expert_tokens: Out?, "
    "expert_tokens_before_capacity: Out?"
)


@operator(
    f"MoeInitRoutingQuantV2(x, expert_idx, scale?, offset?, {_V2}, quant_mode, {_V2_OUTPUTS}, "
    "expanded_scale: Out?)",
    dtypes=SINGLES, others=_OTHERS, returns=f"{_V2_RESULTS}, expanded_scale",
)  # fmt: skip
def moe_init_routing_quant_v2(
    x: View, expert_idx: View, scale: View | None = None, offset: View | None = None, *,
    expert_num: int, active_num: int = 0, expert_capacity: int = 0, drop_pad_mode: int = 0,
    expert_tokens_count_or_cumsum_flag: int = 0, expert_tokens_before_capacity_flag: bool = False,
    quant_mode: int = 1,
) -> Node:  # fmt: skip
    """`moe_init_routing_v2`, with the quantisation of `moe_init_routing_v3`."""
    counts = expert_tokens_count_or_cumsum_flag
    node = moe_init_routing_v3(
        x, expert_idx, scale, offset, active_num=active_num, expert_capacity=expert_capacity,
        expert_num=expert_num, drop_pad_mode=drop_pad_mode, expert_tokens_num_type=int(counts == 2),
        expert_tokens_num_flag=True, quant_mode=quant_mode,
    )  # fmt: skip
    return _earlier(node, drop_pad_mode, counts, expert_tokens_before_capacity_flag)


@operator(
    f"MoeInitRoutingV2(x, expert_idx, {_V2}, {_V2_OUTPUTS})",
    dtypes=TOKENS, others=_OTHERS, returns=_V2_RESULTS,
)  # fmt: skip
def moe_init_routing_v2(
    x: View, expert_idx: View, *, expert_num: int, active_num: int = 0, expert_capacity: int = 0,
    drop_pad_mode: int = 0, expert_tokens_count_or_cumsum_flag: int = 0,
    expert_tokens_before_capacity_flag: bool = False,
) -> Node:  # fmt: skip
    """`moe_init_routing_v3` for all the experts, with counts in INT32.

    Without a capacity, a count flag of 1 adds their running sums, and 2 the counts. With one, the
    other flag adds the counts before it.
    """
    node = moe_init_routing_quant_v2(
        x, expert_idx, expert_num=expert_num, active_num=active_num, quant_mode=-1,
        expert_capacity=expert_capacity, drop_pad_mode=drop_pad_mode,
        expert_tokens_count_or_cumsum_flag=expert_tokens_count_or_cumsum_flag,
        expert_tokens_before_capacity_flag=expert_tokens_before_capacity_flag,
    )  # fmt: skip
    return Node(node.results[:4], node.lower, selects=True)


@operator("MoeComputeExpertTokens(sorted_experts, num_experts, out)", dtypes=INDICES)
def moe_compute_expert_tokens(sorted_experts: View, num_experts: int) -> Node:
    """For each expert, how many entries of a sorted vector are that one or less."""
    check_rank(sorted_experts, 1)
    require(num_experts >= 0, f"num_experts is {num_experts}, but must be 0 or more")

    def lower(plan: Plan, out: View) -> None:
        bounds = bounds_of(plan, flat(plan, sorted_experts), num_experts)
        copy(plan, out, bounds.narrow(0, 1, num_experts))

    return Node([Result((num_experts,), sorted_experts.dtype)], lower)


_FINAL = "expanded_x, expanded_row_idx, x1?, x2?, bias?, scales?, expert_idx?"


@operator(
    "MoeFinalizeRouting(expanded_x, x1, x2?, bias?, scales?, expanded_row_idx, expert_idx?, out)",
    f"MoeFinalizeRoutingV2({_FINAL}, drop_pad_mode, out)",
    f"MoeFinalizeRoutingV4({_FINAL}, x: UnusedView, alpha1: UnusedView, alpha2: UnusedView, "
    "v: UnusedView, drop_pad_mode, zero_expert_range: UnusedInts, copy_expert_range: UnusedInts, "
    "constant_expert_range: UnusedInts, k, out)",
    dtypes=FLOATS, others={"expanded_row_idx": INDICES, "expert_idx": INDICES},
)  # fmt: skip
def moe_finalize_routing(
    expanded_x: View, expanded_row_idx: View, x1: View | None = None, x2: View | None = None,
    bias: View | None = None, scales: View | None = None, expert_idx: View | None = None,
    drop_pad_mode: int = 0, k: int = 1,
) -> Node:  # fmt: skip
    """For each token, `x1 + x2 + sum(scales * (row + bias[expert_idx]))` over its k choices.

    `scales` and `expert_idx` are (tokens, k), and the first decides k. `expanded_row_idx` has the
    row of `expanded_x` for each choice, or -1 for zeros. With a `drop_pad_mode` of 0 or 1 it is
    (k, tokens), flattened, as `moe_init_routing` gives it. With 2 or 3 it is (tokens, k), as the
    later versions give it. In modes 1 and 3, `expanded_x` is (experts, capacity, H).
    """
    check_choice("drop_pad_mode", drop_pad_mode, 0, 1, 2, 3)
    check_rank(expanded_x, 2 + drop_pad_mode % 2)
    check_rank(expanded_row_idx, 1)
    rows, width, slots = (
        math.prod(expanded_x.shape[:-1]),
        expanded_x.shape[-1],
        expanded_row_idx.size,
    )
    if scales:
        check_rank(scales, 2)
    tokens, k = scales.shape if scales else (slots // max(k, 1), k)
    require(k >= 0 and tokens * k == slots, f"{expanded_row_idx.name} must have {k} rows a token")
    for view in filter(None, (x1, x2)):
        check_shape(view, (tokens, width))
    if bias:
        check_shape(bias, (*bias.shape[:1], width))
        require(expert_idx, "bias is set, so expert_idx must be set")
    if bias and expert_idx:
        check_shape(expert_idx, (tokens, k))

    def lower(plan: Plan, out: View) -> None:
        is_by_token, index = drop_pad_mode >= 2, expanded_row_idx
        index = index.split(0, tokens, k) if is_by_token else index.split(0, k, tokens).move(0, 1)
        terms = Terms(
            dense(plan, expanded_x).reshape((rows, width)), checked(plan, index, rows, low=-1),
            scales, 1, bias, bias and expert_idx and checked(plan, expert_idx, bias.shape[0]),
        )  # fmt: skip
        sum_terms(plan, out, terms, [view for view in (x1, x2) if view])

    return Node([Result((tokens, width), expanded_x.dtype)], lower, widens=True)
