"""Indexing by tensors, and scatters."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.binding import binds
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

bind_as("scatter", "scatter.value", "scatter_.value", value="src")
bind_as("scatter", "scatter.value_reduce", "scatter_.value_reduce", value="src")


def _beside(self: Any, indices: Any) -> list[Any]:
    """Indices may be on the CPU."""
    if self.is_cpu:
        raise RuntimeError("indices should be either on cpu or on the device of the indexed tensor")
    return [i.to(self.device) if i is not None and i.is_cpu else i for i in indices]


@binds("index.Tensor", "_unsafe_index.Tensor")
def _index(self: Any, indices: Any) -> Any:
    return F.index(self, _beside(self, indices))


@binds("index_put", "_unsafe_index_put")
def _index_put(self: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    return _index_put_(self.clone(), indices, values, accumulate)


@binds("index_put_", "_index_put_impl_")
def _index_put_(
    self: Any, indices: Any, values: Any, accumulate: bool = False, unsafe: bool = False
) -> Any:
    """The indices are checked even if `unsafe` allows not to."""
    F.index_put(self, _beside(self, indices), values, accumulate, out=self)
    return self


@binds("nonzero_static")
def _nonzero_static(self: Any, *, size: int, fill_value: int = -1) -> Any:
    result, found = self.new_full((size, self.ndim), fill_value, dtype=torch.int64), F.nonzero(self)
    result[: len(found)] = found[:size]
    return result
