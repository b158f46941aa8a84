"""Gating and routing for mixtures of experts."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import ops
from aclops.npu.custom.inferred import inferred


def _softmax_gradient(grad: Any, x: Any, k: int, renorm: int | None = 0) -> Any:
    """Finished rows hide their experts, so those are found again."""
    logits, grad = x.flatten(0, -2), grad.flatten(0, -2)
    weights, chosen, scores = ops.npu_moe_gating_top_k_softmax_v2(
        logits, k=k, renorm=renorm, output_softmax=True
    )
    if renorm:
        scores = torch.zeros_like(logits).scatter_(1, chosen.long(), weights)
    return {"x": ops.npu_moe_gating_top_k_backward(scores, grad, chosen).view(x.shape)}


@inferred(
    """npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1)
    -> (Tensor, Tensor, Tensor)""",
    gradient=lambda grad, x, k: _softmax_gradient(grad, x, k),
)
def _softmax_gating(F: Any, x: Any, finished: Any, k: int) -> Any:
    return tuple(F.moe_gating_top_k_softmax(x, finished, k))


@inferred(
    """npu_moe_gating_top_k_softmax_v2(Tensor x, *, int k=1, Tensor? finished=None, int? renorm=0,
    bool? output_softmax=False) -> (Tensor, Tensor, Tensor)""",
    gradient=_softmax_gradient,
)
def _softmax_gating_v2(
    F: Any, x: Any, k: int, finished: Any, renorm: Any, output_softmax: Any
) -> Any:
    found = F.moe_gating_top_k_softmax_v2(
        x, finished, k, renorm or 0, bool(output_softmax and not renorm)
    )
    return tuple(found) if len(found) == 3 else (*found, x.new_empty(0, dtype=torch.float32))


_GATE = "int renorm=0, int norm_type=0, {}float routed_scaling_factor=1.0, float eps=1e-20"


@inferred(
    f"""npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None,
    Tensor? tid2eid=None, int k_group=1, int group_count=1, int group_select_mode=0,
    {_GATE.format("bool out_flag=False, ")}) -> (Tensor, Tensor, Tensor)""",
    gradient=lambda grad, results, norm_type, routed_scaling_factor, eps: {
        "bias": None,
        "x": ops.npu_moe_gating_top_k_backward(
            results[2], grad, results[1], norm_type=norm_type,
            routed_scaling_factor=routed_scaling_factor, eps=eps,
        ),
    },
)  # fmt: skip
def _gating(
    F: Any, x: Any, k: int, bias: Any, k_group: int, group_count: int, group_select_mode: int,
    norm_type: int, out_flag: bool, routed_scaling_factor: float, eps: float,
) -> Any:  # fmt: skip
    """The gradient needs the scores, so they are there whatever `out_flag` says."""
    groups = k_group, group_count, group_select_mode
    return tuple(
        F.moe_gating_top_k(x, k, bias, *groups, norm_type, True, routed_scaling_factor, eps)
    )


@inferred(
    f"""npu_moe_gating_top_k_backward(Tensor x_norm, Tensor grad_y, Tensor expertIdx, *,
    {_GATE.format("")}) -> Tensor"""
)
def _gating_backward(
    F: Any, x_norm: Any, grad_y: Any, expertIdx: Any, norm_type: int, routed_scaling_factor: float,
    eps: float,
) -> Any:  # fmt: skip
    return F.moe_gating_top_k_backward(
        x_norm, grad_y, expertIdx, norm_type, routed_scaling_factor, eps
    )


@inferred(
    """npu_moe_init_routing(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num)
    -> (Tensor, Tensor, Tensor)"""
)
def _init_routing(F: Any, x: Any, row_idx: Any, expert_idx: Any, active_num: int) -> Any:
    return tuple(F.moe_init_routing(x, row_idx, expert_idx, active_num))


_ROUTED = "Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None"


@inferred(
    f"""npu_moe_init_routing_v2({_ROUTED}, int active_num=-1, int expert_capacity=-1,
    int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0,
    bool expert_tokens_num_flag=False, int quant_mode=-1, int[2] active_expert_range=[],
    int row_idx_type=0, int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)"""
)
def _init_routing_v2(
    F: Any, *, x: Any, expert_idx: Any, scale: Any, offset: Any, active_num: int,
    expert_capacity: int, expert_num: int, drop_pad_mode: int, expert_tokens_num_type: int,
    expert_tokens_num_flag: bool, quant_mode: int, active_expert_range: Any, row_idx_type: int,
) -> Any:  # fmt: skip
    """Clients read the counts without setting the flag. Scales that no mode gives are not set."""
    is_idle = quant_mode == 1 and not len(x)  # torch_npu then looks at no scale
    found = F.moe_init_routing_v3(
        x, expert_idx, None if is_idle else scale, offset, active_num=active_num,
        expert_capacity=expert_capacity, expert_num=expert_num, drop_pad_mode=drop_pad_mode,
        expert_tokens_num_type=expert_tokens_num_type, expert_tokens_num_flag=True,
        quant_mode=quant_mode, active_expert_range=active_expert_range, row_idx_type=row_idx_type,
    )  # fmt: skip
    if len(found) == 4:
        return tuple(found)
    return *found, x.new_empty(found[0].shape[:-1].numel(), dtype=torch.float32)


@inferred(
    f"""npu_moe_init_routing_quant({_ROUTED}, int active_num=1024, int expert_capacity=0,
    int expert_num=256, int drop_pad_mode=0, int expert_tokens_num_mode=0,
    bool expert_tokens_before_capacity_flag=False, int quant_mode=1)
    -> (Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _init_routing_quant(
    F: Any, *, x: Any, expert_idx: Any, scale: Any, offset: Any, active_num: int,
    expert_capacity: int, expert_num: int, drop_pad_mode: int, expert_tokens_num_mode: int,
    expert_tokens_before_capacity_flag: bool, quant_mode: int,
) -> Any:  # fmt: skip
    found = F.moe_init_routing_quant_v2(
        x, expert_idx, scale, offset, expert_num=expert_num, active_num=active_num,
        expert_capacity=expert_capacity, drop_pad_mode=drop_pad_mode, quant_mode=quant_mode,
        expert_tokens_count_or_cumsum_flag=expert_tokens_num_mode,
        expert_tokens_before_capacity_flag=expert_tokens_before_capacity_flag,
    )  # fmt: skip
    rest = iter(found[2:])
    counts = expert_tokens_num_mode and not drop_pad_mode
    given = counts, expert_tokens_before_capacity_flag and drop_pad_mode, quant_mode == 1
    return *found[:2], *(next(rest) if is_given else None for is_given in given)


@inferred(
    "npu_moe_compute_expert_tokens(Tensor sorted_expert_for_source_row, int num_expert) -> Tensor"
)
def _expert_tokens(F: Any, sorted_expert_for_source_row: Any, num_expert: int) -> Any:
    return F.moe_compute_expert_tokens(sorted_expert_for_source_row, num_expert)


@inferred(
    """npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2,
    Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row, Tensor? export_for_source_row,
    int? drop_pad_mode=0, int? k=1) -> Tensor"""
)
def _finalize_routing(
    F: Any, expanded_permuted_rows: Any, skip1: Any, skip2: Any, bias: Any, scales: Any,
    expanded_src_to_dst_row: Any, export_for_source_row: Any, drop_pad_mode: Any, k: Any,
) -> Any:  # fmt: skip
    return F.moe_finalize_routing(
        expanded_permuted_rows, expanded_src_to_dst_row, skip1, skip2, bias, scales,
        export_for_source_row, drop_pad_mode or 0, k or 1,
    )  # fmt: skip


@inferred(
    """npu_moe_update_expert(Tensor expert_ids, Tensor eplb_table, *, Tensor? expert_scales=None,
    Tensor? pruning_threshold=None, Tensor? active_mask=None, int local_rank_id=-1,
    int world_size=-1, int balance_mode=0) -> (Tensor, Tensor)"""
)
def _update_expert(
    F: Any, expert_ids: Any, eplb_table: Any, expert_scales: Any, pruning_threshold: Any,
    active_mask: Any, local_rank_id: int, world_size: int, balance_mode: int,
) -> Any:  # fmt: skip
    given = expert_ids, eplb_table, expert_scales, pruning_threshold, active_mask
    return tuple(F.moe_update_expert(*given, local_rank_id, world_size, balance_mode))
