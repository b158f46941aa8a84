"""Layers."""

from aclops.npu.module.absent import absent

from .npu_modules import DropoutWithByteMask, NpuDropPath

__all__ = ["DropoutWithByteMask", "NpuDropPath"]
__getattr__ = absent(__name__)
