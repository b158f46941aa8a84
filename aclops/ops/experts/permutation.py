"""Token permutation for training mixtures of experts, by lists of experts, with its gradients."""

from __future__ import annotations

from typing import Any

from aclops.core.dtypes import FLOATS, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.iter.expression import positions
from aclops.kernels.routing.order import invert, scatter_terms, sort_slots
from aclops.kernels.routing.rows import Terms, checked, dot_rows, sum_terms, take_rows
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Ints, operator
from aclops.ops.experts.arguments import INDICES, check_choice
from aclops.ops.experts.routing import TOKENS, choices_of
from aclops.ops.gradients import F, gradient

_OTHERS = {"indices": INDICES, "sorted_indices": INDICES}


def counting(plan: Plan, count: int) -> View:
    """The index that has each number in its place."""
    found = plan.scratch((count,), INT64)
    map_elements(plan, identity, [found], [positions((count,))], name="number rows")
    return found


def _rows_of(plan: Plan, sorted_indices: View, rows: int) -> View:
    """Those that `num_out_tokens` dropped count as zeros."""
    return checked(plan, sorted_indices, max(rows, sorted_indices.size), low=-1, kept=rows)


@operator(
    "MoeTokenPermute(tokens, indices, num_out_tokens, padded_mode, permuted_tokens: Out, "
    "sorted_indices: Out)",
    dtypes=TOKENS, others=_OTHERS, returns="permuted_tokens, sorted_indices",
)  # fmt: skip
def moe_token_permute(
    tokens: View, indices: View, num_out_tokens: int = 0, padded_mode: bool = False
) -> Node:
    """A copy of a token for each of its experts, sorted stably by expert, and each copy's row.

    `indices` is (tokens,) or (tokens, k). A positive `num_out_tokens` keeps so many rows, and a
    negative one drops so many. `padded_mode` is refused.
    """
    check_choice("padded_mode", padded_mode, False)
    k, slots = (
        choices_of(tokens, indices.unsqueeze(1) if indices.ndim == 1 else indices),
        indices.size,
    )
    rows = min(num_out_tokens, slots) if num_out_tokens > 0 else max(slots + num_out_tokens, 0)

    def lower(plan: Plan, out: View, places: View) -> None:
        _, order = sort_slots(plan, indices)
        invert(plan, places, order)
        take_rows(plan, out, tokens, order.narrow(0, 0, rows), k)

    results = Result((rows, tokens.shape[1]), tokens.dtype), Result((slots,), INT32)
    return Node(results, lower, selects=True)


def _summing(rows: View, sorted_indices: View, probs: View | None, k: int) -> Node:
    check_rank(rows, 2)
    check_rank(sorted_indices, 1)
    tokens = probs.shape[0] if probs else sorted_indices.size // max(k, 1)
    check_shape(sorted_indices, (tokens * k,))

    def lower(plan: Plan, out: View) -> None:
        sum_terms(plan, out, Terms(rows, _rows_of(plan, sorted_indices, rows.shape[0]), probs))

    return Node([Result((tokens, rows.shape[1]), rows.dtype)], lower, widens=True)


@operator(
    "MoeTokenPermuteGrad(grad, sorted_indices, num_topk, padded_mode, out)",
    dtypes=FLOATS, others=_OTHERS,
)  # fmt: skip
def moe_token_permute_grad(
    grad: View, sorted_indices: View, num_topk: int, padded_mode: bool = False
) -> Node:
    """The gradient of `moe_token_permute`: the sum of each token's rows."""
    check_choice("padded_mode", padded_mode, False)
    require(num_topk > 0, f"num_topk is {num_topk}, but must be 1 or more")
    return _summing(grad, sorted_indices, None, num_topk)


def _choices(probs: View | None, padded_mode: bool) -> int:
    check_choice("padded_mode", padded_mode, False)
    if probs:
        check_rank(probs, 2)
    return probs.shape[1] if probs else 1


@operator(
    "MoeTokenUnpermute(permuted_tokens, sorted_indices, probs?, padded_mode, restore_shape?, out)",
    dtypes=FLOATS, others=_OTHERS,
)  # fmt: skip
def moe_token_unpermute(
    permuted_tokens: View, sorted_indices: View, probs: View | None = None,
    padded_mode: bool = False, restore_shape: Ints | None = None,
) -> Node:  # fmt: skip
    """The rows that `sorted_indices` lists. With `probs` (tokens, k), their sums by those weights.

    An entry of -1, or of a row that `num_out_tokens` dropped, stands for zeros. `padded_mode` is
    refused, and only it would use `restore_shape`.
    """
    return _summing(permuted_tokens, sorted_indices, probs, _choices(probs, padded_mode))


@operator(
    "MoeTokenUnpermuteGrad(permuted_tokens?, grad, sorted_indices, probs?, padded_mode, "
    "restore_shape?, grad_permuted_tokens: Out, grad_probs: Out?)",
    dtypes=FLOATS, others=_OTHERS, returns="grad_permuted_tokens, grad_probs",
)  # fmt: skip
def moe_token_unpermute_grad(
    permuted_tokens: View | None, grad: View, sorted_indices: View, probs: View | None = None,
    padded_mode: bool = False, restore_shape: Ints | None = None,
) -> Node:  # fmt: skip
    """The gradients of `moe_token_unpermute`.

    Without `probs`, `permuted_tokens` may be null if it has a row for each index.
    """
    k, slots = _choices(probs, padded_mode), sorted_indices.size
    check_rank(grad, 2)
    tokens, width = grad.shape
    check_shape(sorted_indices, (tokens * k,))
    rows = permuted_tokens.shape[0] if permuted_tokens and permuted_tokens.ndim else slots
    if permuted_tokens:
        check_shape(permuted_tokens, (rows, width))
    if probs:
        check_shape(probs, (tokens, k))
        require(permuted_tokens, "probs is set, so permuted_tokens must be set")

    def lower(plan: Plan, to_rows: View, to_probs: View | None) -> None:
        picks = _rows_of(plan, sorted_indices, rows)
        scatter_terms(plan, to_rows, Terms(grad, counting(plan, slots), probs, k), picks)
        if to_probs and permuted_tokens:
            dot_rows(plan, to_probs, permuted_tokens, picks, grad, k)

    results = Result((rows, width), grad.dtype), Result(probs.shape, probs.dtype) if probs else None
    return Node(results, lower, widens=True)


def _unpermute_gradients(g: Any, permuted_tokens: Any, sorted_indices: Any, probs: Any) -> Any:
    found = F.moe_token_unpermute_grad(permuted_tokens, g, sorted_indices, probs)
    if probs is None:
        return {"permuted_tokens": found}
    return {"permuted_tokens": found[0], "probs": found[1]}


gradient(
    moe_token_permute,
    tokens=lambda g, results, indices: F.moe_token_permute_grad(
        g, results[1], indices.shape[1] if len(indices.shape) == 2 else 1
    ),
)
gradient(moe_token_unpermute, _unpermute_gradients)
