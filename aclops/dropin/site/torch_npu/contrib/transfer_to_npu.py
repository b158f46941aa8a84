"""Importing this sends a program's CUDA devices, `torch.cuda` calls and NCCL to npu and HCCL.

A `torch.device("cuda")` stays what it is, and is translated where it is used.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.jit._builtins import _find_builtin, _register_builtin
from torch.utils._device import DeviceContext, _device_constructors

_KEYWORDS = ("device", "device_type", "device_id", "output_device", "map_location", "backend")
_MORE_FACTORIES = (
    "empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "randint_like",
    "normal",
)  # fmt: skip
_METHODS = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_NAMES = {"cuda": "npu", "nccl": "hccl"}


def _translated(value: Any) -> Any:
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("npu", value.index)
    if isinstance(value, str):
        return re.sub(r"\b(cuda|nccl)\b", lambda found: _NAMES[found[0]], value)
    if type(value) is dict:  # a map_location
        return {**value, **{_translated(key): _translated(to) for key, to in value.items()}}
    return value


def _translating(function: Callable[..., Any], first: int | None = 0) -> Callable[..., Any]:
    """Of the positional arguments, those from `first` on may name a device."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if first is not None:
            args = (*args[:first], *map(_translated, args[first:]))
        kwargs |= {name: _translated(kwargs[name]) for name in _KEYWORDS if name in kwargs}
        return function(*args, **kwargs)

    if builtin := _find_builtin(function):  # so that TorchScript still knows it
        _register_builtin(call, builtin)
    return call


def _translate(owner: Any, *names: str, first: int | None = 0) -> None:
    for name in names:
        setattr(owner, name, _translating(getattr(owner, name), first))


def _replace_cuda() -> None:
    for name, ours in vars(torch.npu).items():
        if name.startswith("_") or not (callable(ours) and hasattr(torch.cuda, name)):
            continue
        if name == "Stream":
            ours.__new__ = staticmethod(_translating(ours.__new__))
        elif name == "device":
            _translate(ours, "__init__")
        setattr(torch.cuda, name, ours if isinstance(ours, type) else _translating(ours))
    torch.cuda.CUDAGraph = torch.npu.NPUGraph
    torch.cuda.default_generators = torch.npu.default_generators
    for name in ("autocast", "GradScaler", "custom_fwd", "custom_bwd"):
        setattr(torch.cuda.amp, name, getattr(torch.npu.amp, name))
    for name in (*torch.npu.random.__all__, *torch.npu.memory.__all__):
        for part in (torch.cuda.random, torch.cuda.memory):
            if hasattr(part, name):
                setattr(part, name, getattr(torch.cuda, name))


_factories = [f.__name__ for f in _device_constructors() if f == vars(torch).get(f.__name__)]
_translate(torch, *_factories, *_MORE_FACTORIES, first=None)
_translate(torch, "load", first=1)
_translate(torch, "set_default_device", "get_device_module")
_translate(torch, "is_autocast_enabled", "get_autocast_dtype")
_translate(torch.Tensor, "to", *_METHODS)
_translate(torch.nn.Module, "to", "to_empty")
_translate(torch.distributed, "init_process_group", "new_group", first=0)
for _class in (DeviceContext, torch.amp.autocast, torch.amp.GradScaler):
    _translate(_class, "__init__")
for _class in (torch.Generator, torch.Stream, torch.Event):
    _translate(type(_class), "__call__")
_translate(torch.nn.parallel.DistributedDataParallel, "__init__", first=None)
torch.Tensor.cuda, torch.Tensor.is_cuda = _translating(torch.Tensor.npu), torch.Tensor.is_npu
torch.nn.parameter.UninitializedTensorMixin._allowed_methods += torch.Tensor.to, torch.Tensor.cuda
torch.nn.Module.cuda = _translating(torch.nn.Module.npu)
_replace_cuda()
