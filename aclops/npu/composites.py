"""Fused kernels for operators that PyTorch decomposes above autograd, for want of a rule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

from aclops.core.status import AclError
from aclops.npu.binding import library, overload, register


def decomposed(op: Any, *args: Any, **kwargs: Any) -> Any:
    return op._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def widens(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For a function that takes more than PyTorch's decomposition does, and then calls it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for key in ("PrivateUse1", "AutogradPrivateUse1"):
            library().impl(name, function, key)
        return function

    return decorate


def _is_followed(value: Any) -> bool:
    """By autograd, or by a subclass such as the compiler's."""
    if isinstance(value, list):
        return any(map(_is_followed, value))
    if not isinstance(value, torch.Tensor):
        return False
    is_plain = type(value) is torch.Tensor or type(value) is torch.nn.Parameter
    return not is_plain or (value.requires_grad and torch.is_grad_enabled())


def bind_fused(
    name: str, kernel: Callable[..., Any], differentiable: Callable[..., Any] | None = None
) -> None:
    """`kernel` serves where no gradient is needed, and `differentiable` elsewhere.

    PyTorch's decomposition is the default for the latter, and takes what `kernel` declines.
    """
    op = overload(name)
    in_parts = partial(decomposed, op)
    with_gradient = differentiable or in_parts

    def below_autograd(*args: Any, **kwargs: Any) -> Any:
        try:
            return kernel(*args, **kwargs)
        except AclError:
            pass
        return in_parts(*args, **kwargs)

    def at_autograd(*args: Any, **kwargs: Any) -> Any:
        if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            return in_parts(*args, **kwargs)
        if any(map(_is_followed, args)):
            return with_gradient(*args, **kwargs)
        with torch._C._AutoDispatchBelowAutograd():
            return op(*args, **kwargs)

    register(op, below_autograd)
    library().impl(op, at_autograd, "AutogradPrivateUse1")
