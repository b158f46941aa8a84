"""The few internals of torch_npu that programs use."""

from typing import Any

from aclops.npu.module.absent import absent
from aclops.npu.module.settings import get_option as _npu_getOption
from aclops.npu.module.settings import set_option as _npu_setOption

from . import _distributed_c10d

__all__ = ["_distributed_c10d", "_npu_getOption", "_npu_setOption", "_weak_ref_tensor"]
__getattr__ = absent(__name__)


def _weak_ref_tensor(tensor: Any) -> Any:
    """The same memory. Unlike on an NPU, it stays allocated while the result lives."""
    return tensor.detach()
