"""Functions."""

from aclops.npu.module.absent import absent

from .npu_functional import dropout_with_byte_mask

__all__ = ["dropout_with_byte_mask"]
__getattr__ = absent(__name__)
