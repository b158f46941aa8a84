"""Gating: each token's best experts, and their weights."""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any

from aclops.core.dtypes import BOOL, FLOAT32, INT32
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.iter.expression import positions
from aclops.kernels.routing.gating import Gate, Settings, gate_rows, gating_gradient
from aclops.kernels.routing.rows import checked
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import operator
from aclops.ops.experts.arguments import INDICES, SINGLES, check_choice
from aclops.ops.gradients import F, gradient, last_order

_SCORES = ("softmax", "sigmoid")


def _settings(x: View, k: int, **others: Any) -> Settings:
    require(x.ndim, f"{x.name} has rank 0, but must have an axis of experts")
    experts = x.shape[-1]
    require(experts < 1 << 31, f"{x.name} has {experts} experts, but the limit is 2^31 - 1")
    require(0 <= k <= experts, f"k is {k}, but must be from 0 to {experts}")
    usual = {"groups": 1, "kept_groups": 1, "scale": 1, "eps": 0}
    return Settings(experts=experts, k=k, **usual | others)


def _gating(
    x: View, gate: Gate, settings: Settings, *, keeps_scores: bool, bias: View | None = None,
    finished: View | None = None,
) -> Node:  # fmt: skip
    rows = x.shape[:-1]
    if finished:
        check_shape(finished, rows)

    def lower(plan: Plan, weights: View, chosen: View, scores: View | None = None) -> None:
        given = {"x": x, "bias": bias, "finished": finished}
        views = {name: view and dense(plan, view) for name, view in given.items()}
        with ExitStack() as staging:
            for name, view in {"weights": weights, "chosen": chosen, "all_scores": scores}.items():
                views[name] = view and staging.enter_context(dense_output(plan, view))
            gate_rows(plan, gate, settings, math.prod(rows), **views)

    results = [Result((*rows, settings.k), dtype) for dtype in (x.dtype, INT32)]
    return Node([*results, Result(x.shape, FLOAT32) if keeps_scores else None], lower, widens=True)


@operator(
    "MoeGatingTopKSoftmaxV2(x, finished?, k, renorm, output_softmax, y: Out, expert_idx: Out, "
    "softmax: Out?)",
    dtypes=SINGLES, others={"finished": (BOOL,)}, returns="y, expert_idx, softmax",
)  # fmt: skip
def moe_gating_top_k_softmax_v2(
    x: View, finished: View | None = None, k: int = 1, renorm: int = 0, output_softmax: bool = False
) -> Node:
    """The `k` greatest entries of each row's softmax, and their experts. The first wins a tie.

    With `renorm` 1, the softmax is that of the `k` greatest entries. Otherwise `output_softmax`
    adds all of it, in float32. In a row that is `finished`, each expert is the number of experts.
    """
    check_choice("renorm", renorm, 0, 1)
    require(not (renorm and output_softmax), "renorm is 1, so output_softmax must be false")
    gate = Gate("logits" if renorm else "softmax")
    return _gating(x, gate, _settings(x, k), keeps_scores=output_softmax, finished=finished)


@operator(
    "MoeGatingTopKSoftmax(x, finished?, k, y: Out, expert_idx: Out, row_idx: Out)",
    dtypes=SINGLES, others={"finished": (BOOL,)}, returns="y, expert_idx, row_idx",
)  # fmt: skip
def moe_gating_top_k_softmax(x: View, finished: View | None = None, k: int = 1) -> Node:
    """`moe_gating_top_k_softmax_v2`, with the `row_idx` that `moe_init_routing` takes.

    That is `j * tokens + token` for a token's jth expert.
    """
    node, tokens = moe_gating_top_k_softmax_v2(x, finished, k), math.prod(x.shape[:-1])

    def lower(plan: Plan, y: View, chosen: View, places: View) -> None:
        node.lower(plan, y, chosen)
        with dense_output(plan, places) as to:
            numbers = positions((tokens, k), (1, tokens))
            map_elements(plan, identity, [to.reshape((tokens, k))], [numbers], name="number rows")

    return Node([*node.results[:2], node.results[1]], lower, widens=True)


@operator(
    "MoeGatingTopK(x, bias?, k, k_group, group_count, group_select_mode, renorm: UnusedInt, "
    "norm_type, out_flag, routed_scaling_factor, eps, y: Out, expert_idx: Out, scores: Out?)",
    dtypes=SINGLES, returns="y, expert_idx, scores",
)  # fmt: skip
def moe_gating_top_k(
    x: View, k: int, bias: View | None = None, k_group: int = 1, group_count: int = 1,
    group_select_mode: int = 0, norm_type: int = 0, out_flag: bool = False,
    routed_scaling_factor: float = 1.0, eps: float = 1e-20,
) -> Node:  # fmt: skip
    """Each row's `k` best experts within its `k_group` best groups, and their weights.

    The scores are the softmax of x, or for `norm_type` 1 its sigmoid; `out_flag` returns them too.
    Experts rank by score plus `bias`, and the first wins a tie. A group ranks by its best expert,
    or for `group_select_mode` 1 by the sum of its best two. The weights are the chosen scores times
    `routed_scaling_factor`. Those of a sigmoid are first divided by their sum plus `eps`.
    """
    check_rank(x, 2)
    check_choice("norm_type", norm_type, 0, 1)
    check_choice("group_select_mode", group_select_mode, 0, 1)
    experts, terms = x.shape[1], (1 + group_select_mode) * (group_count > 1)
    if bias:
        check_shape(bias, (experts,))
    require(
        group_count > 0 and experts % group_count == 0 and experts >= terms * group_count,
        f"group_count is {group_count}, but must cut {experts} experts into groups of one size, "
        f"at least {terms}",
    )
    require(0 < k_group <= group_count, f"k_group is {k_group}, not from 1 to {group_count}")
    kept = experts // group_count * k_group
    require(k <= kept, f"k is {k}, but the groups that are kept have {kept} experts")
    settings = _settings(
        x, k, groups=group_count, kept_groups=k_group, scale=routed_scaling_factor, eps=eps
    )
    return _gating(x, Gate(_SCORES[norm_type], terms), settings, keeps_scores=out_flag, bias=bias)


@operator(
    "MoeGatingTopKBackward(x_norm, grad_y, expert_idx, renorm: UnusedInt, norm_type, "
    "routed_scaling_factor, eps, out)",
    dtypes=SINGLES, others={"expert_idx": INDICES},
)  # fmt: skip
def moe_gating_top_k_backward(
    x_norm: View, grad_y: View, expert_idx: View, norm_type: int = 0,
    routed_scaling_factor: float = 1.0, eps: float = 1e-20,
) -> Node:  # fmt: skip
    """The gradient of `moe_gating_top_k` for x, from its scores. It has the dtype of `grad_y`."""
    check_rank(x_norm, 2)
    check_rank(grad_y, 2)
    check_choice("norm_type", norm_type, 0, 1)
    (rows, experts), k = x_norm.shape, grad_y.shape[1]
    for view in (grad_y, expert_idx):
        check_shape(view, (rows, k))
    settings = _settings(x_norm, k, scale=routed_scaling_factor, eps=eps)

    def lower(plan: Plan, out: View) -> None:
        with dense_output(plan, out) as to:
            plan.launch(
                gating_gradient, rows, 0.3 * experts + 4 * k, out=to, scores=dense(plan, x_norm),
                grad=dense(plan, grad_y), chosen=checked(plan, expert_idx, experts),
                scratch=plan.scratch((experts,), FLOAT32, per_worker=True), settings=settings,
                is_sigmoid=bool(norm_type),
            )  # fmt: skip

    return Node([Result(x_norm.shape, grad_y.dtype)], lower, widens=True)


def _to_logits(
    x: Any, grads: Any, results: Any, norm_type: int, routed_scaling_factor: float, eps: float
) -> Any:
    require(len(grads) < 3 or grads[2] is None, "the scores of moe_gating_top_k have no gradient")
    wide = F.cast(last_order(x, "moe_gating_top_k"), "float32")
    scores = F.sigmoid(wide) if norm_type else F.softmax(wide, -1)
    settings = norm_type, routed_scaling_factor, eps
    return F.moe_gating_top_k_backward(scores, grads[0], results[1], *settings)


gradient(moe_gating_top_k, x=_to_logits, bias=lambda: None)
