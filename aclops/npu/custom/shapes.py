"""Casts, copies in another shape, selections and scatters."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, dtype_of, kernel, like, ops, out_form, require
from aclops.npu.custom.inferred import inferred
from aclops.npu.functions import F


def _copy(view: Any) -> Any:
    return view.clone(memory_format=torch.contiguous_format)


@composite("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor")
def _dtype_cast(self: Any, dtype: int) -> Any:
    return self.to(dtype_of(dtype), copy=True)


@composite("npu_transpose(Tensor self, int[] perm, bool require_contiguous=True) -> Tensor")
def _transpose(self: Any, perm: Any, require_contiguous: bool) -> Any:
    """`require_contiguous` is about how an NPU reads the input. The result is the same."""
    return _copy(self.permute(perm))


@composite(
    """npu_confusion_transpose(Tensor self, int[] perm, int[] shape, bool transpose_first)
    -> Tensor"""
)
def _confusion_transpose(self: Any, perm: Any, shape: Any, transpose_first: bool) -> Any:
    if transpose_first:
        return _copy(self.permute(perm)).view(shape)
    return _copy(self.reshape(shape).permute(perm))


@composite("npu_slice(Tensor self, int[] offsets, int[] size) -> Tensor")
def _slice(self: Any, offsets: Any, size: Any) -> Any:
    require(len(offsets) == len(size) == self.ndim, "offsets and size need an entry for each axis")
    for axis, (start, length) in enumerate(zip(offsets, size, strict=True)):
        self = self.narrow(axis, start, self.shape[axis] - start if length == -1 else length)
    return _copy(self)


@composite(
    """npu_indexing(Tensor self, int[] begin, int[] end, int[] strides, int begin_mask=0,
    int end_mask=0, int ellipsis_mask=0, int new_axis_mask=0, int shrink_axis_mask=0) -> Tensor"""
)
def _indexing(self: Any, begin: Any, end: Any, strides: Any, **masks: int) -> Any:
    """Slices have a gradient. The masks and negative strides go to the operator."""
    if any(masks.values()) or min(strides, default=1) < 0:
        return ops._npu_strided_slice(self, begin, end, strides, list(masks.values()))
    require(len(begin) == len(end) == len(strides), "begin, end and strides differ in length")
    return _copy(self[tuple(map(slice, begin, end, strides))])


@inferred(
    "_npu_strided_slice(Tensor self, int[] begin, int[] end, int[] strides, int[] masks) -> Tensor"
)
def _strided_slice(f: Any, self: Any, begin: Any, end: Any, strides: Any, masks: Any) -> Any:
    return f.strided_slice(self, begin, end, strides, *masks)


@composite("npu_pad(Tensor input, int[] paddings) -> Tensor")
def _pad(input: Any, paddings: Any) -> Any:
    """The pairs start from the first axis."""
    require(len(paddings) <= 2 * input.ndim, f"paddings {paddings} has more than two for each axis")
    sides = [*paddings, *[0] * (2 * input.ndim - len(paddings))]
    pairs = [sides[2 * axis : 2 * axis + 2] for axis in reversed(range(input.ndim))]
    return torch.constant_pad_nd(input, [side for pair in pairs for side in pair])


@composite(
    """npu_one_hot(Tensor self, int num_classes=-1, int depth=1, Scalar on_value=1,
    Scalar off_value=0) -> Tensor"""
)
def _one_hot(self: Any, depth: int, on_value: float, off_value: float) -> Any:
    is_on = self.unsqueeze(-1) == torch.arange(depth, device=self.device)
    return self.new_full(is_on.shape, off_value, dtype=torch.float32).masked_fill(is_on, on_value)


@composite("npu_sort_v2(Tensor self, int dim=-1, bool descending=False) -> Tensor")
def _sort(self: Any, dim: int, descending: bool) -> Any:
    return self.sort(dim, descending).values


@composite(
    """npu_masked_fill_range(Tensor self, Tensor start, Tensor end, Tensor value, int axis=-1)
    -> Tensor"""
)
def _fill_ranges(self: Any, start: Any, end: Any, value: Any, axis: int) -> Any:
    """Each row of `start` and `end` has a value, and a range for each entry of the first axis."""
    lengths = [-1 if k == axis % self.ndim else 1 for k in range(self.ndim)]
    places = torch.arange(self.shape[axis], device=self.device).view(lengths)
    bounds = (each.view(*each.shape, *[1] * (self.ndim - 1)) for each in (start, end))
    filled = self.clone()
    for low, high, number in zip(*bounds, value, strict=True):
        filled = torch.where((low <= places) & (places < high), number, filled)
    return filled


@composite(
    """npu_stride_add(Tensor self, Tensor other, Scalar offset1, Scalar offset2, Scalar c1_len)
    -> Tensor"""
)
def _stride_add(self: Any, other: Any, offset1: int, offset2: int, c1_len: int) -> Any:
    """The offsets and the length count blocks of 16 channels. Zeros complete the last block."""
    first, second = (
        _pad(x, [0, 0, 0, -x.shape[1] % 16]).narrow(1, 16 * offset, 16 * c1_len)
        for x, offset in ((self, offset1), (other, offset2))
    )
    return first + second


@composite("copy_memory_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)")
def _copy_memory(self: Any, src: Any, non_blocking: bool) -> Any:
    require(self.dtype is src.dtype, f"the dtypes differ: {self.dtype} and {src.dtype}")
    return self.copy_(src.view(self.shape), non_blocking)


def _define_extreme(name: str) -> None:
    @composite(f"npu_{name}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)")
    def extreme(self: Any, dim: int, keepdim: bool) -> Any:
        values, indices = getattr(self, name)(dim, keepdim)
        return values, indices.int()


@kernel(
    "npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor",
    lambda self: like(self),
)
def _scatter_nd_update(self: Any, indices: Any, updates: Any) -> Any:
    return F.scatter_nd(self, indices, updates)


@kernel(
    "npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!)",
    lambda self: self,
)
def _scatter_nd_update_in_place(self: Any, indices: Any, updates: Any) -> Any:
    F.scatter_nd(self, indices, updates, out=self)
    return self


@composite(
    "npu_gather_sparse_index_backward(Tensor grad, SymInt[] self_sizes, Tensor index) -> Tensor"
)
def _gather_backward(grad: Any, self_sizes: Any, index: Any) -> Any:
    return torch.ops.aten.embedding_dense_backward(grad, index, self_sizes[0], -1, False)


composite("npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor")(
    lambda input, index: torch.embedding(input, index)
)
composite("npu_dtype_cast_(Tensor(a!) self, Tensor src) -> Tensor(a!)")(
    lambda self, src: self.copy_(src)
)
composite("npu_broadcast(Tensor self, int[] size) -> Tensor")(
    lambda self, size: _copy(self.expand(size))
)
composite("npu_reshape(Tensor self, int[] shape, bool can_refresh=False) -> Tensor")(
    lambda self, shape: _copy(self).view(shape)
)
composite("reverse(Tensor self, int[] axis) -> Tensor")(lambda self, axis: self.flip(axis))
composite("one_(Tensor(a!) self) -> Tensor(a!)")(lambda self: self.fill_(1))
_define_extreme("max")
_define_extreme("min")
for _name in ("transpose", "slice", "indexing", "sort_v2", "broadcast", "reshape"):
    out_form(f"npu_{_name}")
