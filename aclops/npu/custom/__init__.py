"""The operators of `torch.ops.npu`, which `torch_npu` offers as its functions."""

import pkgutil
from importlib import import_module

for _found in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_found.name}")
