"""`aclops.to_torch`."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from aclops.calls.convert import to_tensor
from aclops.core.dtypes import from_numpy
from aclops.core.formats import PLAIN
from aclops.core.status import invalid
from aclops.executor.foreign import public


def to_torch(tensor: Any) -> Any:
    """A PyTorch tensor on the same memory, also for bfloat16 and float8, which `torch.from_numpy`
    refuses. A tuple or a list of results gives one of tensors."""
    if isinstance(tensor, tuple | list):
        return getattr(tensor, "_make", type(tensor))(map(to_torch, tensor))
    torch, array = import_module("torch"), public(to_tensor(tensor, "to_torch: tensor", PLAIN))
    dtype = from_numpy(array.dtype)
    if not (dtype and hasattr(torch, array.dtype.name)):
        raise invalid(f"to_torch: PyTorch has no dtype for {array.dtype}")
    if not array.flags.writeable or any(s < 0 or s % array.itemsize for s in array.strides):
        raise invalid(
            "to_torch: PyTorch has no read-only tensors, and no strides that are negative or part "
            "of an element: pass a copy"
        )
    raw = array if array.dtype.kind == "c" else array.view(np.dtype(f"i{array.itemsize}"))
    return torch.from_numpy(raw).view(getattr(torch, array.dtype.name))
