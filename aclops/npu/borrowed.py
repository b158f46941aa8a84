"""Lets the device use a kernel of the CPU's directly, at a fifth of the cost through Python."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from aclops.npu import vtable
from aclops.npu.binding import library, overload

_KERNEL_BYTES = 32  # of a c10::KernelFunction: its functor, and its boxed and unboxed functions
_ADDRESS, _TEXT, _KEY = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint16


class _Handle(ctypes.Structure):
    """A c10::OperatorHandle. With the padding, C too returns it in memory."""

    _fields_ = ("entry", _ADDRESS), ("rest", _ADDRESS * 3)


def _function(symbol: str, *types: Any) -> Any:
    return ctypes.CFUNCTYPE(*types)((symbol, vtable.library("libtorch_cpu.so")))


_dispatcher = _function("_ZN3c1010Dispatcher13realSingletonEv", _ADDRESS)()
_find = _function(
    "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_", _Handle, _ADDRESS, _TEXT, _TEXT
)  # fmt: skip
_kernel_for = _function(
    "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE", _ADDRESS, _ADDRESS, _KEY
)
_update_table = _function(
    "_ZN3c104impl13OperatorEntry24updateDispatchTableFull_ERKNS_10DispatcherE",
    None, _ADDRESS, _ADDRESS,
)  # fmt: skip


def borrow(name: str) -> None:
    """For an overload of aten that touches no data."""
    op, keys = overload(name), (torch.DispatchKey.PrivateUse1, torch.DispatchKey.CPU)
    if not op.has_kernel_for_dispatch_key(keys[1]):  # C++ would throw through ctypes
        raise ImportError(f"PyTorch {torch.__version__} has no kernel of {op} for the CPU")
    # The copy below counts no reference to the functor, so this one is never given up.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.library.get_kernel(op, "CPU")))
    library().impl(name, torch.library.fallthrough_kernel, "PrivateUse1")
    entry = _find(_dispatcher, op._schema.name.encode(), op._schema.overload_name.encode()).entry
    ours, theirs = (_kernel_for(entry, int(key)) for key in keys)
    ctypes.memmove(ours, theirs, _KERNEL_BYTES)
    _update_table(entry, _dispatcher)
