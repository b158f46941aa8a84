"""The aclnn operator API of Ascend NPUs, on any CPU.

`aclops.acl`, `aclops.aclnn` and `aclops.hccl` have the C API, and `aclops.lite` runs MindSpore Lite
models. This module has a function for each operation, which takes and returns NumPy arrays. Other
modules of the package are internal.
"""

from importlib import import_module as _import
from os import environ as _environ

__version__ = "0.1.0"

# Everything loads on first use, so that importing costs the same for any number of operators.
_HOMES = {
    "AclError": "core.status",
    "Executor": "executor.executor",
    "Generator": "calls.generator",
    "HazardError": "checker.reports",
    "Stream": "executor.stream",
    "check": "checker.session",
    "compare": "measure.comparison",
    "compile": "graph.compiled",
    "custom_elementwise": "graph.custom",
    "custom_kernel": "graph.custom",
    "get_num_threads": "codegen.threads",
    "grad": "graph.grad",
    "infer": "calls.inference",
    "manual_seed": "calls.generator",
    "plan": "calls.python_api",
    "profile": "measure.profiler",
    "set_num_threads": "codegen.threads",
    "static": "graph.sandbox.trust",
    "to_torch": "calls.to_torch",
    "value_and_grad": "graph.grad",
}
_MODULES = ("acl", "aclnn", "dropin", "hccl", "lite")


def _load(name: str) -> object:
    if name == "__all__":
        index = _import("aclops.ops._registry")
        names = " ".join([*index.MODULES.values(), index.COMPOSITES]).split()
        return sorted([*_HOMES, *_MODULES, *(n for n in names if not n.startswith("aclnn"))])
    if name in _MODULES:
        return _import(f"aclops.{name}")
    if name in _HOMES:
        return getattr(_import(f"aclops.{_HOMES[name]}"), name)
    if name.startswith("_"):
        raise AttributeError(f"module 'aclops' has no attribute {name!r}")
    if name in _import("aclops.ops._registry").COMPOSITES.split():
        first = _import("aclops.composite.catalogue").ALIASES.get(name)
        return __getattr__(first) if first else _import("aclops.graph.composites").function(name)
    if not name.startswith("aclnn") and (form := _import("aclops.ops.catalogue").find(name)):
        return _import("aclops.calls.python_api").function(form)
    raise _import("aclops.core.names").absent(__name__, name, __dir__)


def __getattr__(name: str) -> object:
    return globals().setdefault(name, _load(name))


def __dir__() -> object:
    return _load("__all__")


if _environ.get("ACLOPS_PROFILE"):
    _import("aclops.measure.program").profile_program(_environ["ACLOPS_PROFILE"])
if _environ.get("ACLOPS_CHECK", "") not in ("", "0") or _environ.get("ACLOPS_CHIP"):
    _import("aclops.checker.session").check_program()
