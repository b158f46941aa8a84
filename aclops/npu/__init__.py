"""The PyTorch device `npu`. Its tensors are plain ones in device memory, and aclops runs them."""

from __future__ import annotations

import sys
from importlib import import_module

# Much of the device rests on private names and on a C++ vtable, so only tested releases will do.
TORCH_RELEASES = ("2.13", "2.14")
# Importing each of these adds its part to PyTorch.
_PARTS = ("guard", "aten", "autocast", "custom", "patches", "distributed", "compiler")


def register() -> None:
    """Adds the device to PyTorch, once."""
    import torch  # which calls this function too, if the drop-in packages are on the path

    if "torch.npu" in sys.modules:
        return
    if ".".join(torch.__version__.split(".")[:2]) not in TORCH_RELEASES:
        releases = " and ".join(TORCH_RELEASES)
        raise ImportError(f"aclops supports PyTorch {releases}, but {torch.__version__} is here")
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise ImportError(f"PyTorch has room for one added device, and {taken!r} has taken it")
    module = import_module("aclops.npu.module")
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("npu", module)
    for part in _PARTS:
        import_module(f"aclops.npu.{part}")
