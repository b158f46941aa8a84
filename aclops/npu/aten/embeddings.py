"""Embedding tables, and bags of their rows."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.binding import binds
from aclops.npu.functions import F

_MEAN, _MAX = 1, 2


@binds("embedding")
def _embedding(weight: Any, indices: Any, *for_the_gradient: Any) -> Any:
    return F.embedding(weight, indices)


@binds("embedding_renorm_")
def _renorm(self: Any, *args: Any) -> Any:
    F.embedding_renorm_(self, *args)
    return self


@binds("_embedding_bag", "_embedding_bag_forward_only")
def _bag(*args: Any) -> Any:
    """A negative padding_idx, the ninth argument, means none."""
    return F.embedding_bag(*(args if len(args) == 9 and args[8] >= 0 else args[:8]))


@binds("_embedding_bag_dense_backward")
def _bag_dense_backward(
    grad: Any, indices: Any, offset2bag: Any, bag_size: Any, max_indices: Any, rows: int,
    by_frequency: bool, mode: int, weights: Any, padding_idx: int = -1,
) -> Any:  # fmt: skip
    if mode == _MAX:
        is_empty = (bag_size == 0)[:, None]
        places, terms = max_indices.masked_fill(is_empty, 0).long(), grad.masked_fill(is_empty, 0)
        return F.scatter_add(grad.new_zeros(rows, grad.shape[1]), 0, places, terms)
    if mode == _MEAN:
        grad = grad / bag_size.clamp(min=1)[:, None]
    terms = F.index_select(grad, 0, offset2bag)
    terms = terms if weights is None else terms * weights[:, None]
    return F.embedding_dense_backward(terms, indices, rows, padding_idx, by_frequency)


@binds("_embedding_bag_backward")
def _bag_backward(grad: Any, indices: Any, offsets: Any, *args: Any) -> Any:
    if args[6]:
        raise invalid("sparse is set, but sparse gradients are not supported")
    return _bag_dense_backward(grad, indices, *args[:6], *args[7:])


@binds("_embedding_bag_per_sample_weights_backward")
def _bag_weights_backward(
    grad: Any, weight: Any, indices: Any, offsets: Any, offset2bag: Any, mode: int,
    padding_idx: int = -1,
) -> Any:  # fmt: skip
    terms = F.index_select(grad, 0, offset2bag) * F.embedding(weight, indices)
    return torch.where(indices == padding_idx, 0, terms.sum(1))
