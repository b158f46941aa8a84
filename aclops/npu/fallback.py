"""Runs on the CPU what has no kernel, and says so. It also gives refusals PyTorch's types."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from aclops.core.status import AclError, aclError
from aclops.core.view import View
from aclops.executor.device import thread
from aclops.executor.observers import observers, tell
from aclops.npu import state
from aclops.npu.arrays import DTYPES

counts: Counter[str] = Counter()  # the calls that ran on the CPU, by operator
_NUMBERS = int, float, complex
_BAD_ARGUMENTS = aclError.ACLNN_ERR_PARAM_INVALID, aclError.ACLNN_ERR_PARAM_NULLPTR


class FallbackWarning(UserWarning):
    """An operator ran on the CPU."""


class DimensionError(IndexError, RuntimeError):
    """PyTorch raises the first for an axis that is out of range, and an NPU the second."""


def _admit(op: Any, reason: str) -> None:
    name, mode = str(op), os.environ.get("ACLOPS_TORCH_FALLBACK") or "warn"
    if mode == "error":
        raise NotImplementedError(f"{name} {reason}, and ACLOPS_TORCH_FALLBACK=error")
    if mode != "warn":
        raise ValueError(f"ACLOPS_TORCH_FALLBACK is {mode!r}, but must be 'warn' or 'error'")
    counts[name] += 1
    if counts[name] == 1:
        warnings.warn(f"{name} {reason}, so it runs on the CPU", FallbackWarning, stacklevel=4)


def is_ours(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and item.device.type == "npu"


def given_arguments(op: Any, args: Any, kwargs: Any) -> list[tuple[Any, Any]]:
    """Each with its entry in the schema."""
    entries = op._schema.arguments
    return [
        *zip(entries, args, strict=False),
        *((a, kwargs[a.name]) for a in entries if a.name in kwargs),
    ]


def _as_view(item: Any) -> Any:
    if type(item) not in (torch.Tensor, torch.nn.Parameter) or item.layout != torch.strided:
        return None if isinstance(item, torch.Tensor) else item
    dtype = None if item.is_nested else DTYPES.get(item.dtype)
    return dtype and View(0, dtype, tuple(item.shape), item.stride())


def substitute(op: Any, args: Any, kwargs: Any) -> None:
    """Tells the checker of a call that is one operator on an NPU, but none here."""
    if observers:
        given = given_arguments(op, args, kwargs)
        views = {
            "input" if entry.name == "self" else entry.name: (
                tuple(map(_as_view, value)) if isinstance(value, list) else _as_view(value)
            )
            for entry, value in given
        }
        tell("substituted", op.overloadpacket.__name__.strip("_"), views)


@cache
def _tensor_parameters(op: Any) -> list[tuple[int, str]]:
    return [(k, a.name) for k, a in enumerate(op._schema.arguments) if str(a.type) == "Tensor"]


def redispatch(op: Any, args: Any, kwargs: Any) -> Any:
    """A kernel may get a number for a tensor, which from Python only another overload takes."""
    for place, name in _tensor_parameters(op):
        if isinstance(args[place] if place < len(args) else kwargs.get(name), _NUMBERS):
            return op.overloadpacket(*args, **kwargs)
    return op(*args, **kwargs)


class _OnCpu:
    """One call, on copies. Nothing on the device changes before `finish`."""

    def __init__(self, op: Any, args: Any, kwargs: Any) -> None:
        self._copies: dict[int, Any] = {}
        given = given_arguments(op, args, kwargs)
        tensors = [item for item in tree_leaves((args, kwargs)) if is_ours(item)]
        self._device = state.device_of(tensors[0].device if tensors else kwargs.get("device"))
        for entry, value in given:
            for item in tree_leaves(value) if tensors and "indices" not in entry.name else ():
                if (
                    isinstance(item, torch.Tensor)
                    and item.ndim
                    and item.device != tensors[0].device
                ):
                    raise RuntimeError(
                        f"Expected all tensors to be on the same device, but {op} got "
                        f"{tensors[0].device} and {item.device}"
                    )
        writes = [value for a, value in given if a.alias_info and a.alias_info.is_write]
        self._written = [item for item in tree_leaves(writes) if is_ours(item)]
        self._call = op, *tree_map(self._copy, (args, kwargs))
        if any(a.name == "generator" and a.kwarg_only for a in op._schema.arguments):
            self._call[2].setdefault("generator", state.generators[self._device.number])

    def _copy(self, item: Any) -> Any:
        if isinstance(item, torch.device) and item.type == "npu":
            return torch.device("cpu")
        if is_ours(item) and id(item) not in self._copies:
            self._copies[id(item)] = item.cpu()
        return self._copies.get(id(item), item)

    def run(self) -> None:
        self._results = redispatch(*self._call)

    def finish(self) -> Any:
        originals = {id(self._copies[id(tensor)]): tensor for tensor in self._written}
        for tensor in self._written:
            copy = self._copies[id(tensor)]
            if not tensor.is_nested and tensor.shape != copy.shape:
                tensor.resize_(copy.shape).as_strided_(copy.shape, copy.stride())
            tensor.copy_(copy)

        def back(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            place = torch.device("npu", self._device.number)
            return originals[id(item)] if id(item) in originals else item.to(place)

        return tree_map(back, self._results)


def on_cpu(op: Any, args: Any, kwargs: Any) -> Any:
    """For an operator without a kernel."""
    if op.is_view:
        raise NotImplementedError(f"{op} makes a view, and has no kernel for npu")
    call = _OnCpu(op, args, kwargs)
    _admit(op, "has no kernel for npu")
    call.run()
    return call.finish()


def after_refusal(op: Any, error: AclError, args: Any, kwargs: Any) -> Any:
    """If the CPU refuses the arguments too, they are bad. Otherwise it is a kernel that we lack."""
    if error.status == aclError.ACL_ERROR_RT_MEMORY_ALLOCATION:
        raise torch.OutOfMemoryError(f"NPU out of memory: {error.message}") from None
    if error.status not in _BAD_ARGUMENTS or state.current_stream(thread.device)._capture:
        raise RuntimeError(str(error)) from None
    call = _OnCpu(op, args, kwargs)
    try:
        call.run()
    except (RuntimeError, IndexError, TypeError, ValueError) as theirs:
        kind = DimensionError if type(theirs) is IndexError else type(theirs)
        raise kind(f"{error}\nOn the CPU: {theirs}") from None
    substitute(op, args, kwargs)
    _admit(op, f"has no kernel for npu with these arguments ({error.message})")
    return call.finish()
