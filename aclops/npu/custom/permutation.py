"""Token permutation for training mixtures of experts, with its gradients."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import composite, named, ops, require
from aclops.npu.custom.inferred import inferred

_PADDED = "bool padded_mode=False"
_RESTORED = f"Tensor? probs=None, {_PADDED}, int[]? restore_shape=None"
_BY_MAP = """Tensor permuted_tokens, Tensor sorted_indices, int[] restore_shape, *,
    Tensor? probs=None, Tensor? routing_map=None, bool drop_and_pad=False"""


def _choices(indices: Any) -> int:
    return 1 if indices.ndim == 1 else int(indices.shape[1])


def _pair(found: Any) -> Any:
    """Of gradients, the second of which is that of any weights."""
    return tuple(found) if isinstance(found, tuple) else (found, None)


@inferred(
    f"""npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, {_PADDED})
    -> (Tensor, Tensor)""",
    gradient=lambda grad, indices, results: {
        "tokens": ops.npu_moe_token_permute_grad_v2(
            grad, results[1], len(indices), grad.dtype, _choices(indices)
        )
    },
)
def _permute(F: Any, tokens: Any, indices: Any, num_out_tokens: int | None) -> Any:
    return tuple(F.moe_token_permute(tokens, indices, num_out_tokens or 0))


@inferred(
    f"""npu_moe_token_permute_grad_v2(Tensor grad_permuted_tokens, Tensor sorted_indices,
    int tokens_size_0, ScalarType tokens_dtype, int num_topK, {_PADDED}) -> Tensor"""
)
def _permute_grad_v2(
    F: Any, grad_permuted_tokens: Any, sorted_indices: Any, tokens_size_0: int, tokens_dtype: Any,
    num_topK: int,
) -> Any:  # fmt: skip
    found = F.moe_token_permute_grad(grad_permuted_tokens, sorted_indices, num_topK)
    require(len(found) == tokens_size_0, f"there are {len(found)} tokens, not {tokens_size_0}")
    return found.to(tokens_dtype)


@composite(
    f"""npu_moe_token_permute_grad(Tensor tokens, Tensor grad_permuted_tokens, Tensor indices,
    Tensor sorted_indices, {_PADDED}) -> Tensor"""
)
def _permute_grad(tokens: Any, grad_permuted_tokens: Any, indices: Any, sorted_indices: Any) -> Any:
    return ops.npu_moe_token_permute_grad_v2(
        grad_permuted_tokens, sorted_indices, len(tokens), tokens.dtype, _choices(indices)
    )


@inferred(
    """_npu_moe_take_tokens(Tensor permuted_tokens, Tensor sorted_indices, int rows) -> Tensor""",
    gradient=lambda grad, sorted_indices, rows: {
        "permuted_tokens": ops.npu_moe_token_unpermute_grad_v2(
            grad, sorted_indices, rows, grad.dtype
        )[0]
    },
)
def _take_tokens(F: Any, permuted_tokens: Any, sorted_indices: Any, rows: int) -> Any:
    """Its gradient does not keep the tokens, but needs their number."""
    return F.moe_token_unpermute(permuted_tokens, sorted_indices)


@inferred(
    "_npu_moe_sum_tokens(Tensor permuted_tokens, Tensor sorted_indices, Tensor probs) -> Tensor",
    gradient=lambda grad, permuted_tokens, sorted_indices, probs: named(
        "permuted_tokens probs",
        ops.npu_moe_token_unpermute_grad(permuted_tokens, grad, sorted_indices, probs),
    ),
)
def _sum_tokens(F: Any, permuted_tokens: Any, sorted_indices: Any, probs: Any) -> Any:
    return F.moe_token_unpermute(permuted_tokens, sorted_indices, probs)


@composite(
    f"npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, {_RESTORED}) -> Tensor"
)
def _unpermute(permuted_tokens: Any, sorted_indices: Any, probs: Any, restore_shape: Any) -> Any:
    """Only `padded_mode` would use `restore_shape`, which clients pass all the same."""
    indices = sorted_indices if sorted_indices.ndim == 1 else sorted_indices.flatten()
    if probs is None:
        return ops._npu_moe_take_tokens(permuted_tokens, indices, len(permuted_tokens))
    return ops._npu_moe_sum_tokens(permuted_tokens, indices, probs)


@inferred(
    f"""npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens,
    Tensor sorted_indices, {_RESTORED}) -> (Tensor, Tensor)"""
)
def _unpermute_grad(
    F: Any, permuted_tokens: Any, grad_unpermuted_tokens: Any, sorted_indices: Any, probs: Any,
    restore_shape: Any,
) -> Any:  # fmt: skip
    given = permuted_tokens, grad_unpermuted_tokens, sorted_indices, probs
    return _pair(F.moe_token_unpermute_grad(*given))


@composite(
    f"""npu_moe_token_unpermute_grad_v2(Tensor grad_unpermuted_tokens, Tensor sorted_indices,
    int permuted_tokens_size_0, ScalarType permuted_tokens_dtype, {_RESTORED},
    Tensor? permuted_tokens=None) -> (Tensor, Tensor)"""
)
def _unpermute_grad_v2(
    grad_unpermuted_tokens: Any, sorted_indices: Any, permuted_tokens_size_0: int,
    permuted_tokens_dtype: Any, probs: Any, restore_shape: Any, permuted_tokens: Any,
) -> Any:  # fmt: skip
    grad = grad_unpermuted_tokens
    if permuted_tokens is None:  # only its shape counts
        require(probs is None, "probs is set, so permuted_tokens must be set")
        permuted_tokens = grad.new_empty(()).expand(permuted_tokens_size_0, grad.shape[1])
    found = ops.npu_moe_token_unpermute_grad(permuted_tokens, grad, sorted_indices, probs)
    return found[0].to(permuted_tokens_dtype), found[1]


@inferred(
    """npu_moe_token_permute_with_routing_map(Tensor tokens, Tensor routing_map, *,
    Tensor? probs=None, int? num_out_tokens=None, bool drop_and_pad=False)
    -> (Tensor, Tensor, Tensor)""",
    gradient=lambda grads, routing_map, results, drop_and_pad: named(
        "tokens probs",
        ops.npu_moe_token_permute_with_routing_map_grad(
            *grads, results[-1], routing_map, *routing_map.shape[::-1], drop_and_pad
        ),
    ),
    differentiable=(0, 1),
)
def _permute_by_map(
    F: Any, tokens: Any, routing_map: Any, probs: Any, num_out_tokens: Any, drop_and_pad: bool
) -> Any:
    rows = len(tokens) if num_out_tokens is None else num_out_tokens
    found = F.moe_token_permute_with_routing_map(
        tokens, routing_map, probs, num_out_tokens=rows, drop_and_pad=drop_and_pad
    )
    return found[0], None if probs is None else found[1], found[-1]


@inferred(
    """npu_moe_token_permute_with_routing_map_grad(Tensor permuted_token_out_grad,
    Tensor? probs_grad, Tensor sorted_indices, Tensor routing_map, SymInt experts_num,
    SymInt tokens_num, bool drop_and_pad) -> (Tensor, Tensor)"""
)
def _permute_by_map_grad(
    F: Any, permuted_token_out_grad: Any, probs_grad: Any, sorted_indices: Any, routing_map: Any,
    experts_num: int, tokens_num: int, drop_and_pad: bool,
) -> Any:  # fmt: skip
    given = permuted_token_out_grad, probs_grad, sorted_indices, routing_map
    sizes = int(experts_num), int(tokens_num)
    return _pair(F.moe_token_permute_with_routing_map_grad(*given, *sizes, drop_and_pad))


def _to_rows_and_probs(
    grad: Any, results: Any, permuted_tokens: Any, restore_shape: Any, probs: Any, routing_map: Any,
    drop_and_pad: bool,
) -> Any:  # fmt: skip
    found = ops.npu_moe_token_unpermute_with_routing_map_grad(
        grad, *results[1:3], routing_map, permuted_tokens, probs, drop_and_pad, restore_shape
    )
    return named("permuted_tokens probs", found)


@inferred(
    f"_npu_moe_token_unpermute_with_routing_map({_BY_MAP}) -> (Tensor, Tensor, Tensor, Tensor)",
    gradient=_to_rows_and_probs,
)
def _unpermute_by_map(
    F: Any, permuted_tokens: Any, sorted_indices: Any, restore_shape: Any, probs: Any,
    routing_map: Any, drop_and_pad: bool,
) -> Any:  # fmt: skip
    found = F.moe_token_unpermute_with_routing_map(
        permuted_tokens, sorted_indices, restore_shape, routing_map, probs, drop_and_pad
    )
    return (*found, None)[:4]


@composite(f"npu_moe_token_unpermute_with_routing_map({_BY_MAP}) -> Tensor")
def _only_tokens(**arguments: Any) -> Any:
    return ops._npu_moe_token_unpermute_with_routing_map(**arguments)[0]


@inferred(
    """npu_moe_token_unpermute_with_routing_map_grad(Tensor unpermuted_tokens_grad,
    Tensor out_index, Tensor permuted_token_id, Tensor? routing_map, Tensor? permuted_tokens,
    Tensor? probs, bool drop_and_pad, int[] restore_shape) -> (Tensor, Tensor)"""
)
def _unpermute_by_map_grad(
    F: Any, unpermuted_tokens_grad: Any, out_index: Any, permuted_token_id: Any, routing_map: Any,
    permuted_tokens: Any, probs: Any, drop_and_pad: bool, restore_shape: Any,
) -> Any:  # fmt: skip
    return _pair(F.moe_token_unpermute_with_routing_map_grad(
        unpermuted_tokens_grad, out_index, permuted_token_id, restore_shape, routing_map,
        permuted_tokens, probs, drop_and_pad,
    ))  # fmt: skip
