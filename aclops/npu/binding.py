"""Registers Python functions as the device's kernels of PyTorch's operators."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import torch

from aclops.core.status import AclError
from aclops.executor.device import devices, thread
from aclops.npu import fallback, state
from aclops.npu.arrays import plain_array

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
kernels: dict[Any, Callable[..., Any]] = {}  # by overload
# Each makes `write(out, *arguments)`, which gives None if it does not serve that output.
writers: dict[Any, Callable[[], Callable[..., Any]]] = {}


@cache
def library(namespace: str = "aten") -> Any:
    """Its registrations last as long as it does."""
    return torch.library.Library(namespace, "IMPL")


def overload(name: str, namespace: str = "aten") -> Any:
    packet, _, variant = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), variant or "default")


def _places(values: Any, found: set[Any]) -> set[Any]:
    """The devices, other than the CPU. `tree_leaves` costs as much as a small operator."""
    for value in values:
        if isinstance(value, torch.Tensor):
            if not value.is_cpu:
                found.add(value.device)
        elif type(value) is list:
            _places(value, found)
    return found


def _on_their_device(op: Any, kernel: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        places = _places((*args, *kwargs.values()), set())
        if len(places) > 1:
            found = " and ".join(sorted(map(str, places)))
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op} got {found}"
            )
        outer = thread.device
        thread.device = state.device_of(places.pop() if places else kwargs.get("device"))
        try:
            return kernel(*args, **kwargs)
        finally:
            thread.device = outer

    return run


def register(op: Any, kernel: Callable[..., Any]) -> None:
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return kernel(*args, **kwargs)
        except AclError as error:
            refusal = error
        return fallback.after_refusal(op, refusal, args, kwargs)

    kernels[op] = kernel
    library(op.namespace).impl(
        op, run if len(devices) == 1 else _on_their_device(op, run), "PrivateUse1"
    )


def binds(*names: str) -> Callable[[Kernel], Kernel]:
    """Makes a function the kernel of these overloads of aten.

    It gets the schema's arguments, less trailing ones that have their default. A `Tensor` may be a
    Python number. To decline a call it raises `invalid(why)`, before it has written anything.
    """

    def decorate(kernel: Kernel) -> Kernel:
        for name in names:
            register(overload(name), kernel)
        return kernel

    return decorate


def write(target: Any, result: Any) -> Any:
    """Stores a result in an `out` argument."""
    if isinstance(target, list):
        return [write(*pair) for pair in zip(target, result, strict=True)]
    if not torch.can_cast(result.dtype, target.dtype):
        found, wanted = (
            t.type().rpartition(".")[2].removesuffix("Tensor") for t in (result, target)
        )
        raise RuntimeError(f"result type {found} can't be cast to the desired output type {wanted}")
    if not fallback.is_ours(target) or not (result.is_cpu or result.device == target.device):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but out is on {target.device}, "
            f"and others are on {result.device}"
        )
    if target.shape != result.shape:
        target.resize_(result.shape)
    return target.copy_(result)


class _Functional(NamedTuple):
    """For an `out=` form: the bound overload that has its other arguments."""

    op: Any
    outputs: list[str]
    has_dtype: bool
    writer: Callable[..., Any] | None


@cache
def _functional(op: Any) -> _Functional | None:
    def inputs(each: Any) -> list[Any]:
        return [(a.name, str(a.type)) for a in each._schema.arguments if not a.is_out]

    outputs, packet = [a.name for a in op._schema.arguments if a.is_out], op.overloadpacket
    has_dtype = any(a.name == "dtype" and a.kwarg_only for a in op._schema.arguments)
    for other in (getattr(packet, name) for name in packet.overloads()) if outputs else ():
        if other in kernels and other is not op and inputs(other) == inputs(op):
            can_write = other in writers and len(devices) == 1
            return _Functional(other, outputs, has_dtype, writers[other]() if can_write else None)
    return None


def _wrote(writer: Callable[..., Any], out: Any, args: Any, kwargs: Any) -> bool:
    """Whether the result went straight to `out`. Refusals are left to the longer way."""
    is_usual = plain_array(out) is not None and plain_array(args[0]) is not None
    try:
        return is_usual and out.is_floating_point() and writer(out, *args, **kwargs) is not None
    except AclError:
        return False


def without_kernel(op: Any, *args: Any, **kwargs: Any) -> Any:
    if not (found := _functional(op)):
        return fallback.on_cpu(op, args, kwargs)
    targets = list(map(kwargs.pop, found.outputs))
    if found.writer and _wrote(found.writer, targets[0], args, kwargs):
        return targets[0]
    if found.has_dtype:
        kwargs.setdefault("dtype", targets[0].dtype)
    results = fallback.redispatch(found.op, args, kwargs)
    written = write(targets, [results] if len(targets) == 1 else results)
    return None if not op._schema.returns else written[0] if len(targets) == 1 else tuple(written)
