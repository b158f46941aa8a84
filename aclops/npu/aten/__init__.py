"""The kernels of aten's operators: those of each module here, and then the declared ones.

A module's `UNLIKE` lists overloads that have a declaration's name and parameters, but not its
meaning.
"""

import pkgutil
from importlib import import_module

from aclops.npu.binding import library, without_kernel
from aclops.npu.declared import bind_the_rest

_modules = [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
bind_the_rest(frozenset(name for module in _modules for name in getattr(module, "UNLIKE", ())))
library("_").fallback(without_kernel, "PrivateUse1")
