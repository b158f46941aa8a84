"""The types that name a dtype and a device together, such as `torch.npu.FloatTensor`."""

from __future__ import annotations

from typing import Any

import torch

_KINDS = "BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"


class _TensorType(type):
    dtype: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.pop("device", None)
        like = torch.empty(0, dtype=cls.dtype, device="npu" if device is None else device)
        return like.new(*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Tensor) and instance.type() == cls.__name__


# `Tensor.type` reads the whole name of a class.
TYPES = {
    f"{kind}Tensor": _TensorType(
        f"torch.npu.{kind}Tensor", (), {"dtype": getattr(torch, f"{kind}Tensor").dtype}
    )
    for kind in _KINDS
}
