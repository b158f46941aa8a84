"""Routing and products for mixtures of experts, from sorts, gathers and matrix products."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, require


@composite(
    """npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1)
    -> (Tensor, Tensor, Tensor)"""
)
def _gating(x: Any, finished: Any, k: int) -> Any:
    """Each row's `k` greatest weights, their experts, and their places when listed by rank."""
    experts, rows = x.shape[-1], x.shape[:-1]
    require(0 < k <= experts, f"k is {k}, but must be from 1 to {experts}")
    ranked = x.softmax(-1).sort(dim=-1, descending=True, stable=True)
    weights, chosen = (each[..., :k].contiguous() for each in ranked)
    if finished is not None:
        chosen = chosen.masked_fill(finished.unsqueeze(-1), experts)
    places = torch.arange(weights.numel(), dtype=torch.int32, device=x.device).view(k, *rows)
    return weights, chosen.int(), places.movedim(0, -1).contiguous()


@composite(
    """npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None,
    bool padded_mode=False) -> (Tensor, Tensor)"""
)
def _permute(tokens: Any, indices: Any, num_out_tokens: int | None) -> Any:
    """A copy of a token for each of its experts, in their order, and the row of each copy."""
    require(
        indices.ndim in (1, 2) and indices.shape[0] == tokens.shape[0],
        f"indices {tuple(indices.shape)} must have a row for each of {tokens.shape[0]} tokens",
    )
    order = indices.flatten().argsort(stable=True)
    sources = order[: num_out_tokens or None] // (indices.shape[1] if indices.ndim == 2 else 1)
    return tokens.index_select(0, sources), order.argsort().int()


@composite(
    """npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None,
    bool padded_mode=False, int[]? restore_shape=None) -> Tensor"""
)
def _unpermute(permuted_tokens: Any, sorted_indices: Any, probs: Any) -> Any:
    """Copies that `num_out_tokens` dropped count as zeros."""
    if (dropped := sorted_indices.numel() - permuted_tokens.shape[0]) > 0:
        permuted_tokens = torch.nn.functional.pad(permuted_tokens, (0, 0, 0, dropped))
    copies = permuted_tokens.index_select(0, sorted_indices.flatten())
    if probs is None:
        return copies
    weights = probs.to(torch.promote_types(copies.dtype, torch.float32)).unsqueeze(-1)
    return (copies.unflatten(0, probs.shape) * weights).sum(1).to(copies.dtype)


def _groups(tensors: Any, ends: list[int], axis: int) -> Any:
    if len(tensors) > 1 or not ends:
        return tensors
    length, spans = tensors[0].shape[axis], list(pairwise([0, *ends]))
    require(
        all(start <= end <= length for start, end in spans),
        f"the groups end at {ends}, but must be in order and within {length}",
    )
    return [tensors[0].narrow(axis, start, end - start) for start, end in spans]


def _unstacked(tensors: Any, rank: int) -> Any:
    return tensors[0].unbind() if len(tensors) == 1 and tensors[0].ndim > rank else tensors


def _lists(names: str) -> str:
    return ", ".join(f"Tensor[]? {name}=None" for name in names.split())


_OPERANDS = "Tensor[] x, Tensor[] weight, *, " + _lists(
    "bias scale offset antiquant_scale antiquant_offset per_token_scale"
)
_SETTINGS = f"""{_lists("activation_input activation_quant_scale activation_quant_offset")},
    int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0"""


@composite(
    f"""npu_grouped_matmul.List({_OPERANDS}, int[]? group_list=None, {_SETTINGS},
    ScalarType? output_dtype=None) -> Tensor[]"""
)
@composite(
    f"""npu_grouped_matmul({_OPERANDS}, Tensor? group_list=None, {_SETTINGS},
    int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None,
    int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]"""
)
def _grouped_matmul(
    x: Any, weight: Any, bias: Any, group_list: Any, split_item: Any, group_type: Any,
    group_list_type: Any,
) -> Any:  # fmt: skip
    """One product for each group. It waits for `group_list`. Rows of no group give zeros."""
    joins = choice("split_item", split_item or 0, {0: False, 1: False, 2: True, 3: True})
    splits_k = choice("group_type", group_type, {None: False, -1: False, 0: False, 2: True})
    listed = torch.as_tensor([] if group_list is None else group_list, device="cpu")
    has_counts = choice("group_list_type", group_list_type or 0, {0: False, 1: True})
    ends = (listed.cumsum(0) if has_counts else listed).tolist()
    lefts = _groups(x, ends, 1 if splits_k else 0)
    rights = _groups(weight, ends, 0) if splits_k else _unstacked(weight, 2)
    biases = _unstacked(bias, 1) if bias else [None] * len(rights)
    require(
        len(lefts) == len(rights) == len(biases),
        f"x has {len(lefts)} groups, weight {len(rights)} and bias {len(biases)}",
    )
    products = [
        torch.nn.functional.linear(left, right.mT, None if added is None else added.to(left.dtype))
        for left, right, added in zip(lefts, rights, biases, strict=True)
    ]
    if not joins:
        return products
    if splits_k:
        return [torch.stack(products)]
    spare = x[0].shape[0] - ends[-1] if len(x) == 1 and ends else 0
    return [torch.cat([*products, products[0].new_zeros((spare, *products[0].shape[1:]))])]
