"""Sparse COO and nested tensors, whose parts are on the device. Most operators run on the CPU."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.binding import library, overload, without_kernel

SPARSE, NESTED = "SparsePrivateUse1", "NestedTensorPrivateUse1"
# These kernels of the CPU reach data only through other operators.
_BORROWED = {
    ("SparseCPU", SPARSE): """
        _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors empty.memory_format
        empty_like _indices _values indices values _nnz sparse_dim dense_dim _dimI _dimV
        is_coalesced _coalesced_ sparse_resize_ sparse_resize_and_clear_ resize_as_sparse_
        copy_ copy_sparse_to_sparse_ clone zero_
    """,
    ("NestedTensorCPU", NESTED): """
        _nested_tensor_size _nested_tensor_strides _nested_tensor_storage_offsets values unbind.int
        detach alias clone empty_like copy_ _to_copy to_padded_tensor linear add.Tensor relu gelu
        native_dropout
    """,
    ("CPU", "PrivateUse1"): "_nested_view_from_buffer _nested_tensor_from_mask_left_aligned",
}

for (_theirs, _ours), _names in _BORROWED.items():
    for _op in map(overload, _names.split()):
        _kernel = torch.library.get_kernel(_op, _theirs)
        library().impl(_op, _kernel.call_boxed, _ours, with_keyset=True)
for _key in (SPARSE, NESTED):
    library("_").fallback(without_kernel, _key)


def _to_dense(self: Any, dtype: Any = None, masked_grad: Any = None) -> Any:
    """`masked_grad` is for autograd."""
    if dtype is not None:
        raise RuntimeError("dtype argument is not supported by sparse_to_dense")
    values, indices = self._values(), self._indices()
    dense = values.new_zeros(self.shape)
    if not len(indices):
        return dense.copy_(values.sum(0))
    return dense.index_put_(tuple(indices), values, accumulate=True)


library().impl("_to_dense", _to_dense, SPARSE)
