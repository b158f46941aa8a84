"""What PyTorch cannot do for a device that is written in Python. Importing a module applies it."""

from aclops.npu.patches import accelerator, autograd, checking, pinned, tensors

__all__ = ["accelerator", "autograd", "checking", "pinned", "tensors"]
