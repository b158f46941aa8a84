"""aclops's stand-in for `torch_npu`."""

import sys
from importlib import import_module
from typing import Any

import aclops.npu

aclops.npu.register()
__version__ = "2.13.0"
_define = import_module("aclops.npu.custom.define")
Format = import_module("aclops.npu.custom.formats").Format
globals().update(_define.EXTRA_DTYPES)
npu = sys.modules[f"{__name__}.npu"] = sys.modules["torch.npu"]


def fallback_counts() -> dict[str, int]:
    """How often each operator has run on the CPU. Only aclops has this."""
    return dict(import_module("aclops.npu.fallback").counts)


def __getattr__(name: str) -> Any:
    if name in ("_C", "contrib", "profiler"):
        return import_module(f"{__name__}.{name}")
    return globals().setdefault(name, _define.public(name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_define.names})
