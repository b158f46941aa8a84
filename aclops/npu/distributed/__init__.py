"""The backend `hccl` of `torch.distributed`."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from aclops.npu.binding import library
from aclops.npu.distributed.group import ProcessGroupHCCL
from aclops.npu.module.absent import without_effect


def _all_gather_out(input: Any, group_size: int, group: Any, *, out: Any) -> Any:
    """PyTorch's own calls a method that a group in Python cannot override."""
    if isinstance(group, str):
        group = dist.distributed_c10d._resolve_process_group(group)
    dist.all_gather_single(out, input, group)
    return out


def _new_group(given: Any, options: Any) -> ProcessGroupHCCL:
    if options not in (None, ProcessGroupHCCL.Options()):
        without_effect("pg_options", "hccl moves data with gloo")
    return ProcessGroupHCCL(given.store, given.group_rank, given.group_size, given.timeout)


library("_c10d_functional").impl("all_gather_into_tensor_out", _all_gather_out, "PrivateUse1")
dist.Backend.register_backend("hccl", _new_group, extended_api=True, devices=["npu"])
dist.is_hccl_available = lambda: True
