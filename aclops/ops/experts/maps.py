"""Token permutation by a routing map (tokens, experts) of flags, with its gradients."""

from __future__ import annotations

from aclops.core.dtypes import BOOL, FLOATS, INT8, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import integer, positions
from aclops.kernels.routing.maps import places_by_expert, places_by_token
from aclops.kernels.routing.order import flat, invert, scatter_terms, sort_slots, taken
from aclops.kernels.routing.rows import Terms, checked, dot_rows, sum_terms, take_rows
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Ints, operator
from aclops.ops.experts.arguments import INDICES
from aclops.ops.experts.permutation import counting
from aclops.ops.experts.routing import choices_of

_OTHERS = {"routing_map": (BOOL, INT8)} | dict.fromkeys(
    ("sorted_indices", "out_index", "permute_token_id"), INDICES
)


def _divided(plan: Plan, index: View, divisor: int, *, remainder: bool = False) -> View:
    found = plan.scratch(index.shape, INT64)
    map_elements(
        plan, lambda a, b: a % b if remainder else a // b, [found], [index, integer(divisor)]
    )
    return flat(plan, found)


def _taken(plan: Plan, values: View, index: View) -> View:
    return taken(plan, flat(plan, values), index)


def _share(rows: int, count: int, name: str) -> int:
    require(rows % count == 0 if count else not rows, f"{rows} rows do not suit {count} {name}")
    return rows // count if count else 0


def _padded_places(plan: Plan, tokens: View, experts: int) -> View:
    """In the map, of rows in which each expert has the same number."""
    shape = experts, _share(tokens.size, experts, "experts")
    found = plan.scratch(shape, INT64)
    sources = tokens.reshape(shape), positions(shape, (1, 0)), integer(experts)
    map_elements(plan, lambda token, expert, count: token * count + expert, [found], sources)
    return flat(plan, found)


def _spread(plan: Plan, out: View, values: View, picks: View, places: View) -> None:
    """A map that has the picked values at some places, and zeros at the others."""
    with dense_output(plan, out) as to:
        terms = Terms(values.unsqueeze(1), picks)
        scatter_terms(plan, to.reshape((to.size, 1)), terms, places)


@operator(
    "MoeTokenPermuteWithRoutingMap(tokens, routing_map, probs?, num_out_tokens, drop_and_pad, "
    "permuted_tokens: Out, permuted_probs: Out?, sorted_indices: Out)",
    dtypes=FLOATS, others=_OTHERS, returns="permuted_tokens, permuted_probs, sorted_indices",
)  # fmt: skip
def moe_token_permute_with_routing_map(
    tokens: View, routing_map: View, probs: View | None = None, *, num_out_tokens: int,
    drop_and_pad: bool = False,
) -> Node:  # fmt: skip
    """A copy of a token, and of its entry of `probs`, for each flag, sorted stably by expert.

    Each token must have `num_out_tokens // tokens` flags, and `sorted_indices` has their rows.
    With `drop_and_pad`, each expert has `num_out_tokens // experts` rows: its first tokens, and
    then others. `sorted_indices` then has the token of each row.
    """
    experts, count = choices_of(tokens, routing_map), tokens.shape[0]
    if probs:
        check_shape(probs, routing_map.shape)
    parts, most = (experts, count) if drop_and_pad else (count, experts)
    share = num_out_tokens // parts if parts else 0
    require(
        0 <= share <= most, f"num_out_tokens is {num_out_tokens}, but the map has {parts * most}"
    )
    rows = share * parts

    def lower(plan: Plan, out: View, weights: View | None, indices: View) -> None:
        if drop_and_pad:
            places = places_by_expert(plan, routing_map, share)
            copy(plan, indices, _divided(plan, places, experts))
        else:
            places = places_by_token(plan, routing_map, share)
            _, order = sort_slots(plan, _divided(plan, places, experts, remainder=True))
            invert(plan, indices, order)
            places = _taken(plan, places, order)
        take_rows(plan, out, tokens, places, experts)
        if weights and probs:
            take_rows(plan, weights, flat(plan, probs), places)

    first = Result((rows, tokens.shape[1]), tokens.dtype)
    results = first, Result((rows,), probs.dtype) if probs else None, Result((rows,), INT32)
    return Node(results, lower, selects=True)


@operator(
    "MoeTokenPermuteWithRoutingMapGrad(grad, probs_grad?, sorted_indices, routing_map?, "
    "experts_num, tokens_num, drop_and_pad, grad_tokens: Out, grad_probs: Out?)",
    dtypes=FLOATS, others=_OTHERS, returns="grad_tokens, grad_probs",
)  # fmt: skip
def moe_token_permute_with_routing_map_grad(
    grad: View, probs_grad: View | None, sorted_indices: View, routing_map: View | None,
    experts_num: int, tokens_num: int, drop_and_pad: bool = False,
) -> Node:  # fmt: skip
    """The gradients of `moe_token_permute_with_routing_map`."""
    check_rank(grad, 2)
    (rows, width), shape = grad.shape, (tokens_num, experts_num)
    require(min(shape) >= 0, f"tokens_num and experts_num are {shape}, but must be 0 or more")
    for view in filter(None, (sorted_indices, probs_grad)):
        check_shape(view, (rows,))
    if routing_map:
        check_shape(routing_map, shape)
    require(routing_map or drop_and_pad or not probs_grad, "probs_grad needs the routing_map")
    k = _share(rows, shape[drop_and_pad], "experts" if drop_and_pad else "tokens")

    def lower(plan: Plan, to_tokens: View, to_probs: View | None) -> None:
        picks = checked(plan, sorted_indices, tokens_num if drop_and_pad else rows)
        if drop_and_pad:
            tokens, picks = picks, counting(plan, rows)
            scatter_terms(plan, to_tokens, Terms(grad, picks), tokens)
            if to_probs and probs_grad:
                _spread(
                    plan, to_probs, probs_grad, picks, _padded_places(plan, tokens, experts_num)
                )
            return
        sum_terms(plan, to_tokens, Terms(grad, picks))
        if to_probs and probs_grad and routing_map:
            _spread(plan, to_probs, probs_grad, picks, places_by_token(plan, routing_map, k))

    results = (
        Result((tokens_num, width), grad.dtype),
        Result(shape, probs_grad.dtype) if probs_grad else None,
    )
    return Node(results, lower, widens=True)


def _check_restored(
    restore_shape: Ints, rows: int, width: int, probs: View | None, routing_map: View | None,
    drop_and_pad: bool,
) -> int:  # fmt: skip
    """Gives the number of tokens."""
    is_right = len(restore_shape) == 2 and restore_shape[0] >= 0 and restore_shape[1] == width
    require(is_right, f"restore_shape is {list(restore_shape)}, but must be [tokens, {width}]")
    tokens = restore_shape[0]
    for view in filter(None, (probs, routing_map)):
        check_rank(view, 2)
        check_shape(view, (tokens, (probs or view).shape[1]))
    require(routing_map or drop_and_pad or not probs, "probs needs the routing_map")
    if not drop_and_pad:
        _share(rows, tokens, "tokens")
    elif probs:
        _share(rows, probs.shape[1], "experts")
    return tokens


@operator(
    "MoeTokenUnpermuteWithRoutingMap(permuted_tokens, sorted_indices, routing_map?, probs?, "
    "drop_and_pad, restore_shape, unpermuted_tokens: Out, out_index: Out, permute_token_id: Out, "
    "permute_probs: Out?)",
    dtypes=FLOATS, others=_OTHERS,
    returns="unpermuted_tokens, out_index, permute_token_id, permute_probs",
)  # fmt: skip
def moe_token_unpermute_with_routing_map(
    permuted_tokens: View, sorted_indices: View, restore_shape: Ints,
    routing_map: View | None = None, probs: View | None = None, drop_and_pad: bool = False,
) -> Node:  # fmt: skip
    """The sum of each token's rows, by any weights in `probs` (tokens, experts).

    It undoes `moe_token_permute_with_routing_map`. `out_index` lists the rows in the order of their
    tokens, and `permute_token_id` those tokens. `permute_probs` has the weights, in the order of
    `sorted_indices`.
    """
    check_rank(permuted_tokens, 2)
    rows, width = permuted_tokens.shape
    check_shape(sorted_indices, (rows,))
    tokens = _check_restored(restore_shape, rows, width, probs, routing_map, drop_and_pad)

    def lower(plan: Plan, out: View, listed: View, owners: View, kept: View | None) -> None:
        index, weights = checked(plan, sorted_indices, tokens if drop_and_pad else rows), None
        if drop_and_pad:
            ranked, order = sort_slots(plan, index)
            weights = probs and _taken(plan, probs, _padded_places(plan, index, probs.shape[1]))
            scatter_terms(plan, out, Terms(permuted_tokens, counting(plan, rows), weights), index)
        else:
            k = _share(rows, tokens, "tokens")
            ranked, order = _divided(plan, counting(plan, rows), k), index
            if probs and routing_map:
                weights = _taken(plan, probs, places_by_token(plan, routing_map, k))
            sum_terms(plan, out, Terms(permuted_tokens, index, weights))
        for target, source in ((listed, order), (owners, ranked), (kept, weights)):
            if target and source:
                copy(plan, target, source)

    first, index = Result((tokens, width), permuted_tokens.dtype), Result((rows,), INT32)
    return Node(
        [first, index, index, Result((rows,), probs.dtype) if probs else None], lower, widens=True
    )


@operator(
    "MoeTokenUnpermuteWithRoutingMapGrad(grad, out_index, permute_token_id, routing_map?, "
    "permuted_tokens?, probs?, drop_and_pad, restore_shape, grad_permuted_tokens: Out, "
    "grad_probs: Out?)",
    dtypes=FLOATS, others=_OTHERS, returns="grad_permuted_tokens, grad_probs",
)  # fmt: skip
def moe_token_unpermute_with_routing_map_grad(
    grad: View, out_index: View, permute_token_id: View, restore_shape: Ints,
    routing_map: View | None = None, permuted_tokens: View | None = None, probs: View | None = None,
    drop_and_pad: bool = False,
) -> Node:  # fmt: skip
    """The gradients of `moe_token_unpermute_with_routing_map`.

    Only `drop_and_pad` needs the values of `permute_token_id`.
    """
    check_rank(grad, 2)
    rows, width = out_index.size, grad.shape[1]
    tokens = _check_restored(restore_shape, rows, width, probs, routing_map, drop_and_pad)
    check_shape(grad, (tokens, width))
    for view in (out_index, permute_token_id):
        check_shape(view, (rows,))
    require(permuted_tokens or not probs, "probs is set, so permuted_tokens must be set")
    if permuted_tokens:
        check_shape(permuted_tokens, (rows, width))

    def lower(plan: Plan, to_rows: View, to_probs: View | None) -> None:
        listed, numbers, places = checked(plan, out_index, rows), counting(plan, rows), None
        if drop_and_pad:
            owners = checked(plan, permute_token_id, tokens)
            if probs:
                experts = probs.shape[1]
                places, capacity = plan.scratch((rows,), INT64), _share(rows, experts, "experts")
                sources = owners, listed, integer(experts), integer(capacity)
                map_elements(plan, lambda t, row, e, c: t * e + row // c, [places], sources)
        else:
            k = _share(rows, tokens, "tokens")
            owners = _divided(plan, numbers, k)
            places = probs and routing_map and places_by_token(plan, routing_map, k)
        weights = probs and places and _taken(plan, probs, places)
        scatter_terms(plan, to_rows, Terms(grad, owners, weights), listed)
        if to_probs and permuted_tokens and places:
            dots = plan.scratch((rows,), grad.dtype.compute)
            dot_rows(plan, dots, permuted_tokens, listed, grad, owners)
            _spread(plan, to_probs, dots, numbers, places)

    results = Result((rows, width), grad.dtype), Result(probs.shape, probs.dtype) if probs else None
    return Node(results, lower, widens=True)
