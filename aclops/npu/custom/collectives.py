"""Fused collectives. Each takes the name that a process group's `get_hccl_comm_name` gave."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.ranks import find_group
from aclops.npu.custom.define import composite, kernel, ops, require
from aclops.npu.custom.inferred import code_of, inferred
from aclops.npu.functions import F as DEVICE

# Those that name `comm_mode` or `comm_alg` have no use for it: it picks one of an NPU's engines.
_ENGINE = "str? comm_mode=None"
_SCALES = "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None"
_CODES = """int? x1_dtype=None, int? x2_dtype=None, int? x1_scale_dtype=None,
    int? x2_scale_dtype=None"""


def _group(hcom: str, world_size: int) -> str:
    size = find_group(hcom).size
    require(size == world_size, f"world_size is {world_size}, but the group has {size} ranks")
    return hcom


def _dequantised(x2_scale: Any, output_dtype: Any) -> Any:
    if x2_scale is None:
        return None
    return torch.float16 if x2_scale.dtype is torch.int64 else output_dtype or torch.bfloat16


@inferred(
    f"""npu_mm_all_reduce_base(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum',
    Tensor? bias=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? x3=None,
    Tensor? dequant_scale=None, Tensor? pertoken_scale=None, Tensor? comm_quant_scale_1=None,
    Tensor? comm_quant_scale_2=None, int antiquant_group_size=0, int comm_turn=0,
    int[]? group_sizes=None, int? y_dtype=None, int? x1_dtype=None, int? x2_dtype=None,
    int? dequant_scale_dtype=None, int? pertoken_scale_dtype=None, int comm_quant_mode=0,
    {_ENGINE}) -> Tensor"""
)
def _all_reduce(
    F: Any, *, x1: Any, x2: Any, hcom: str, reduce_op: str, bias: Any, antiquant_scale: Any,
    antiquant_offset: Any, x3: Any, dequant_scale: Any, pertoken_scale: Any,
    antiquant_group_size: int, comm_mode: Any,
) -> Any:  # fmt: skip
    scales_sums = dequant_scale is not None or pertoken_scale is not None
    scales_weights = antiquant_scale is not None or antiquant_offset is not None
    require(
        not (scales_sums and scales_weights), "dequant_scale and antiquant_scale exclude each other"
    )
    if scales_weights or antiquant_group_size:
        given = antiquant_offset, bias, x3, antiquant_group_size, reduce_op
        return F.weight_quant_matmul_all_reduce(x1, x2, antiquant_scale, hcom, *given)
    if not scales_sums:
        return F.matmul_all_reduce(x1, x2, hcom, bias, x3, reduce_op)
    is_brain = dequant_scale is not None and dequant_scale.dtype is torch.bfloat16
    settings = pertoken_scale, bias, x3, reduce_op, torch.bfloat16 if is_brain else torch.float16
    return F.quant_matmul_all_reduce(x1, x2, dequant_scale, hcom, *settings)


@inferred(
    f"""npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *,
    str reduce_op='sum', {_SCALES}, int comm_turn=0, ScalarType? output_dtype=None, {_ENGINE})
    -> Tensor"""
)
def _reduce_scatter(
    F: Any, self: Any, x2: Any, hcom: str, world_size: int, reduce_op: str, bias: Any,
    x1_scale: Any, x2_scale: Any, output_dtype: Any, comm_mode: Any,
) -> Any:  # fmt: skip
    given = bias, x1_scale, x2_scale, reduce_op, _dequantised(x2_scale, output_dtype)
    return F.matmul_reduce_scatter(self, x2, _group(hcom, world_size), *given)


@inferred(
    f"""npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, {_SCALES},
    int gather_index=0, bool gather_output=True, int comm_turn=0, ScalarType? output_dtype=None,
    {_ENGINE}) -> (Tensor, Tensor)"""
)
def _all_gather(
    F: Any, self: Any, x2: Any, hcom: str, world_size: int, bias: Any, x1_scale: Any, x2_scale: Any,
    gather_output: bool, output_dtype: Any, comm_mode: Any,
) -> Any:  # fmt: skip
    given = bias, x1_scale, x2_scale, _dequantised(x2_scale, output_dtype)
    out, rows = F.all_gather_matmul(self, x2, _group(hcom, world_size), *given)
    return out, rows if gather_output else self.new_empty(0)


_PAIR = "Tensor x1, Tensor x2, str hcom, int world_size"


@inferred(
    f"""npu_all_to_all_matmul({_PAIR}, Tensor? bias=None, int[]? all2all_axes=None,
    bool all2all_out_flag=True, {_ENGINE}) -> (Tensor, Tensor)"""
)
def _exchange_first(
    F: Any, x1: Any, x2: Any, hcom: str, world_size: int, bias: Any, all2all_axes: Any,
    all2all_out_flag: bool, comm_mode: Any,
) -> Any:  # fmt: skip
    group = _group(hcom, world_size)
    out, rows = F.all_to_all_matmul(x1, x2, group, bias, all2all_axes=all2all_axes)
    return out, rows if all2all_out_flag else None


@inferred(
    f"""npu_matmul_all_to_all({_PAIR}, Tensor? bias=None, int[]? all2all_axes=None, {_ENGINE})
    -> Tensor"""
)
def _exchange_last(
    F: Any,
    x1: Any,
    x2: Any,
    hcom: str,
    world_size: int,
    bias: Any,
    all2all_axes: Any,
    comm_mode: Any,
) -> Any:
    return F.matmul_all_to_all(x1, x2, _group(hcom, world_size), bias, all2all_axes=all2all_axes)


@inferred(
    f"""npu_quant_matmul_all_to_all({_PAIR}, {_SCALES}, Tensor? common_scale=None,
    Tensor? x1_offset=None, Tensor? x2_offset=None, int? x1_quant_mode=None,
    int? x2_quant_mode=None, int? common_quant_mode=None, int[]? group_sizes=None,
    int[]? all2all_axes=None, int? comm_quant_dtype=None, {_CODES}, int? output_scale_dtype=None,
    int? comm_scale_dtype=None, int? y_dtype=None, {_ENGINE}) -> Tensor"""
)
def _quantised_exchange(
    F: Any, *, x1: Any, x2: Any, hcom: str, world_size: int, x1_scale: Any, x2_scale: Any,
    x1_quant_mode: Any, x2_quant_mode: Any, common_quant_mode: Any, group_sizes: Any,
    all2all_axes: Any, comm_quant_dtype: Any, y_dtype: Any, comm_mode: Any,
) -> Any:  # fmt: skip
    """Only a `common_quant_mode` would use `comm_quant_dtype`."""
    require(not common_quant_mode, f"common_quant_mode is {common_quant_mode}, but must be 0")
    require(not any(group_sizes or ()), f"group_sizes is {group_sizes}, but must be zeros")
    dtype = code_of(None if y_dtype == -1 else y_dtype, torch.float32)
    modes = {"x1_quant_mode": x1_quant_mode, "x2_quant_mode": x2_quant_mode}
    return F.quant_matmul_all_to_all(
        x1, x2, x1_scale, x2_scale, _group(hcom, world_size), dtype, all2all_axes=all2all_axes,
        **{name: mode for name, mode in modes.items() if mode is not None},
    )  # fmt: skip


def _in_places(found: Any, *are_given: Any) -> list[Any]:
    """A result for each flag that is set, and None for the others."""
    rest = iter(found if isinstance(found, tuple) else [found])
    return [next(rest) if is_given else None for is_given in are_given]


@inferred(
    f"""npu_alltoallv_gmm(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size,
    int[] send_counts, int[] recv_counts, *, Tensor? send_counts_tensor=None,
    Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None,
    bool trans_gmm_weight=False, bool trans_mm_weight=False, bool permute_out_flag=False,
    {_ENGINE}) -> (Tensor, Tensor, Tensor)"""
)
def _grouped(
    F: Any, *, gmm_x: Any, gmm_weight: Any, hcom: str, ep_world_size: int, send_counts: Any,
    recv_counts: Any, mm_x: Any, mm_weight: Any, trans_gmm_weight: bool, trans_mm_weight: bool,
    permute_out_flag: bool, comm_mode: Any,
) -> Any:  # fmt: skip
    found = F.all_to_all_grouped_matmul(
        gmm_x, gmm_weight, hcom, ep_world_size, send_counts, recv_counts, mm_x=mm_x,
        mm_weight=mm_weight, trans_gmm_weight=trans_gmm_weight, trans_mm_weight=trans_mm_weight,
        permute_out_flag=permute_out_flag,
    )  # fmt: skip
    return tuple(_in_places(found, True, mm_x is not None, permute_out_flag))


_EXPERTS = "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num, *"
_SHARDS = """str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0,
    int shared_expert_num=1, int shared_expert_rank_num=0"""
_SPECIAL = "int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0"
_SENT = f"""Tensor x, Tensor expert_ids, {_EXPERTS}, Tensor? scales=None,
    Tensor? x_active_mask=None, Tensor? expert_scales=None"""
_MODES = f"{_SHARDS}, int quant_mode=0, int global_bs=0, int expert_token_nums_type=1"
_SEVEN = "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"


@inferred(
    f"""npu_moe_distribute_dispatch_v2({_SENT}, Tensor? elastic_info=None,
    Tensor? performance_info=None, {_MODES}, str comm_alg="", {_SPECIAL}, int? y_dtype=None,
    int? x_dtype=None, int? scales_dtype=None) -> {_SEVEN}"""
)
def _dispatch_v2(
    F: Any, *, x: Any, expert_ids: Any, group_ep: str, ep_world_size: int, ep_rank_id: int,
    moe_expert_num: int, scales: Any, x_active_mask: Any, expert_scales: Any, group_tp: str,
    tp_world_size: int, shared_expert_num: int, quant_mode: int, global_bs: int,
    expert_token_nums_type: int, comm_alg: str,
) -> Any:  # fmt: skip
    """Shared experts have no ranks here, and a tensor-parallel group no second rank.

    The results that no option asks for are not set.
    """
    found = F.moe_distribute_dispatch(
        x, expert_ids, group_ep, ep_world_size, ep_rank_id, moe_expert_num, scales=scales,
        x_active_mask=x_active_mask, expert_scales=expert_scales, tp_world_size=tp_world_size,
        quant_mode=quant_mode, global_bs=global_bs, expert_token_nums_type=expert_token_nums_type,
        assists=True,
    )  # fmt: skip
    results = _in_places(
        found, True, quant_mode, True, True, True, False, expert_scales is not None
    )
    results[5] = x.new_empty(tp_world_size, dtype=torch.int32)
    rows = len(results[0])
    return tuple(x.new_empty(rows, dtype=torch.float32) if r is None else r for r in results)


@composite(f"npu_moe_distribute_dispatch({_SENT}, {_MODES}) -> {_SEVEN}")
def _dispatch(expert_ids: Any, **others: Any) -> Any:
    found = ops.npu_moe_distribute_dispatch_v2(expert_ids=expert_ids, **others)
    return *found[:2], found[2][: expert_ids.numel()], *found[3:]


_CAME = "Tensor expand_x, Tensor expert_ids, Tensor {}, Tensor ep_send_counts, Tensor expert_scales"
_MASKED = "Tensor? tp_send_counts=None, Tensor? x_active_mask=None"
_UNUSED = "Tensor? activation_scale=None, Tensor? weight_scale=None, Tensor? group_list=None"
_SHARED = "Tensor? expand_scales=None, Tensor? shared_expert_x=None"
_CONSTANT = """Tensor? elastic_info=None, Tensor? ori_x=None, Tensor? const_expert_alpha_1=None,
    Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None"""
_BACK = f"{_SHARDS}, int global_bs=0, int out_dtype=0, int comm_quant_mode=0, int group_list_type=0"


@inferred(
    f"""npu_moe_distribute_combine({_CAME.format("expand_idx")}, {_EXPERTS}, {_MASKED}, {_UNUSED},
    {_SHARED}, {_BACK}) -> Tensor"""
)
def _combine(
    F: Any, *, expand_x: Any, expert_ids: Any, expand_idx: Any, ep_send_counts: Any,
    expert_scales: Any, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int,
    tp_send_counts: Any, x_active_mask: Any, expand_scales: Any, shared_expert_x: Any,
    group_tp: str, tp_world_size: int, shared_expert_num: int, global_bs: int,
) -> Any:  # fmt: skip
    """Clients hand back all the results of the dispatch, of which some say nothing new."""
    return F.moe_distribute_combine(
        expand_x, expert_ids, expand_idx, ep_send_counts, expert_scales, group_ep, ep_world_size,
        ep_rank_id, moe_expert_num, x_active_mask=x_active_mask, shared_expert_x=shared_expert_x,
        tp_world_size=tp_world_size,
    )  # fmt: skip


@composite(
    f"""npu_moe_distribute_combine_v2({_CAME.format("assist_info_for_combine")}, {_EXPERTS},
    {_MASKED}, {_SHARED}, {_CONSTANT}, Tensor? performance_info=None, {_SHARDS}, int global_bs=0,
    int comm_quant_mode=0, str comm_alg="", {_SPECIAL}) -> Tensor"""
)
def _combine_v2(
    *, expand_x: Any, expert_ids: Any, assist_info_for_combine: Any, ep_send_counts: Any,
    expert_scales: Any, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int,
    tp_send_counts: Any, x_active_mask: Any, expand_scales: Any, shared_expert_x: Any,
    group_tp: str, tp_world_size: int, shared_expert_num: int, global_bs: int, comm_alg: str,
) -> Any:  # fmt: skip
    return ops.npu_moe_distribute_combine(
        expand_x, expert_ids, assist_info_for_combine, ep_send_counts, expert_scales, group_ep,
        ep_world_size, ep_rank_id, moe_expert_num, x_active_mask=x_active_mask,
        shared_expert_x=shared_expert_x, tp_world_size=tp_world_size,
    )  # fmt: skip


@inferred(
    f"""npu_moe_distribute_combine_add_rms_norm({_CAME.format("expand_idx")}, Tensor residual_x,
    Tensor gamma, {_EXPERTS}, {_MASKED}, {_UNUSED}, {_SHARED}, {_CONSTANT}, {_BACK},
    str comm_alg="", float norm_eps=1e-06, {_SPECIAL}) -> (Tensor, Tensor, Tensor)"""
)
def _combine_and_normalise(
    F: Any, *, expand_x: Any, expert_ids: Any, expand_idx: Any, ep_send_counts: Any,
    expert_scales: Any, residual_x: Any, gamma: Any, group_ep: str, ep_world_size: int,
    ep_rank_id: int, moe_expert_num: int, tp_send_counts: Any, x_active_mask: Any,
    expand_scales: Any, shared_expert_x: Any, group_tp: str, tp_world_size: int,
    shared_expert_num: int, global_bs: int, comm_alg: str, norm_eps: float,
) -> Any:  # fmt: skip
    return tuple(F.moe_distribute_combine_add_rms_norm(
        expand_x, expert_ids, expand_idx, ep_send_counts, expert_scales, residual_x, gamma,
        group_ep, ep_world_size, ep_rank_id, moe_expert_num, x_active_mask=x_active_mask,
        shared_expert_x=shared_expert_x, tp_world_size=tp_world_size, norm_eps=norm_eps,
    ))  # fmt: skip


@kernel(
    """_npu_distribute_barrier(Tensor x_ref, str group, int world_size, *, Tensor? time_out=None,
    Tensor? elastic_info=None) -> Tensor""",
    lambda x_ref: x_ref.new_empty(x_ref.shape),
)
def _barrier(x_ref: Any, group: str, world_size: int) -> Any:
    DEVICE.distribute_barrier(x_ref, group, world_size)
    return x_ref.clone()
