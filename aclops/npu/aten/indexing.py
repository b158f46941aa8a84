"""Indexing by tensors, and scatters."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from aclops.npu.adapters import waited_for
from aclops.npu.binding import binds, overload, write
from aclops.npu.composites import decomposed, widens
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
    """The indices are checked even if `unsafe` allows not to. An NPU's may index the CPU."""
    if self.is_cpu and values.is_cpu:
        return self.index_put_([i if i is None else i.cpu() for i in indices], values, accumulate)
    F.index_put(self, _beside(self, indices), values, accumulate, out=self)
    return self


@binds("gather")
def _gather(self: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    """`sparse_grad` is for autograd."""
    return F.gather(self, dim, index)


@binds("nonzero_static")
def _nonzero_static(self: Any, *, size: int, fill_value: int = -1) -> Any:
    result, found = self.new_full((size, self.ndim), fill_value, dtype=torch.int64), F.nonzero(self)
    result[: len(found)] = found[:size]
    return result


@binds("searchsorted.Tensor", "searchsorted.Scalar")
def _searchsorted(sequence: Any, values: Any, **options: Any) -> Any:
    """As on CUDA, the indices of a sorter are checked at the call."""
    search = partial(F.searchsorted, sequence, values, **options)
    return (search() if options.get("sorter") is None else waited_for(search)).contiguous()


@binds("searchsorted.Tensor_out", "searchsorted.Scalar_out")
def _searchsorted_out(sequence: Any, values: Any, *, out: Any, **options: Any) -> Any:
    if out.dtype is not (dtype := torch.int32 if options.get("out_int32") else torch.int64):
        raise RuntimeError(f"the output tensor's dtype is wrong: it is {out.dtype}, not {dtype}")
    return write(out, _searchsorted(sequence, values, **options))


@widens("one_hot")
def _one_hot(self: Any, num_classes: int = -1) -> Any:
    """An NPU also takes int32, and gives it back."""
    wide = self.long() if self.dtype is torch.int32 else self
    return decomposed(overload("one_hot"), wide, num_classes).to(self.dtype)
