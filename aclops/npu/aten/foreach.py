"""Operators on lists of tensors. Each call is one launch."""

from __future__ import annotations

from typing import Any

from torch.autograd.graph import increment_version

from aclops.npu.binding import binds, kernels, overload
from aclops.npu.declared import bind_as
from aclops.npu.functions import F


def _both(name: str, *variants: str) -> list[str]:
    return [f"_foreach_{name}{end}.{variant}" for end in ("", "_") for variant in variants]


_SAME = {name: name for name in ("add", "sub", "mul", "div", "maximum", "minimum")}
for _theirs, _ours in (_SAME | {"clamp_min": "maximum", "clamp_max": "minimum"}).items():
    _names = _both(_theirs, "Scalar", "ScalarList", "List")
    bind_as(f"foreach_{_ours}", *_names, scalar="other", scalars="other")
for _name in ("addcmul", "addcdiv"):
    bind_as(f"foreach_{_name}", *_both(_name, "ScalarList"), scalars="value")
bind_as("foreach_lerp", *_both("lerp", "List"), weights="weight")


def _with_values_in_a_tensor(name: str) -> None:
    """The tensor is on the CPU."""
    for listed, stored in zip(_both(name, "ScalarList"), _both(name, "Tensor"), strict=True):
        kernel = kernels[overload(listed)]
        binds(stored)(lambda x, a, b, values, kernel=kernel: kernel(x, a, b, values.tolist()))


_with_values_in_a_tensor("addcmul")
_with_values_in_a_tensor("addcdiv")


@binds("_foreach_norm.Scalar")
def _norm(self: Any, ord: Any = 2, dtype: Any = None) -> Any:
    if dtype is None:
        return F.foreach_norm(self, ord)
    return [F.linalg_vector_norm(tensor, ord, dtype=dtype) for tensor in self]


@binds("_foreach_copy_")
def _copy_(self: Any, src: Any, non_blocking: bool = False) -> None:
    if len({tensor.device for tensor in (*self, *src)}) == 1 or len(self) != len(src):
        F.foreach_copy(self, src)
    else:
        for target, source in zip(self, src, strict=True):
            target.copy_(source, non_blocking)
    increment_version(self)
