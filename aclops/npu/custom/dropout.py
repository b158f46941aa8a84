"""Random draws, and dropout with a mask of one bit for each element."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import torch

from aclops.npu import state
from aclops.npu.custom.define import composite, kernel, like, ops, require
from aclops.npu.functions import F


@kernel(
    "_npu_dropout(Tensor self, float p) -> (Tensor, Tensor)",
    lambda self: (like(self), self.new_empty((self.numel() + 127) // 128 * 16, dtype=torch.uint8)),
    lambda grad, results, p: {"self": ops.npu_dropout_backward(grad, results[1], p)},
    tags=(torch.Tag.nondeterministic_seeded,),
)
def _dropout(self: Any, p: float) -> Any:
    mask = F.dropout_gen_mask(tuple(self.shape), p)
    return F.dropout_do_mask(self, mask, p), mask


@kernel(
    "npu_dropout_backward(Tensor grad_output, Tensor mask, float p) -> Tensor",
    lambda grad_output: like(grad_output),
    lambda grad, mask, p: {"grad_output": ops.npu_dropout_backward(grad, mask, p)},
)
def _dropout_backward(grad_output: Any, mask: Any, p: float) -> Any:
    return F.dropout_do_mask(grad_output, mask, p)


@lru_cache(64)
def _first_draw(seed: int) -> int:
    return state.next_seed(torch.Generator().manual_seed(seed))


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _fake_mask(self: Any, size: Any) -> Any:
    return self.new_empty((math.prod(size) + 127) // 128 * 16, dtype=torch.uint8)


@kernel(
    """_npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, *,
    bool? parallel=True, bool? sync=None) -> Tensor""",
    _fake_mask,
    differentiable=(),
)
def _mask_of_seed(self: Any, size: Any, p: float, seed: int, offset: int, **_schedule: Any) -> Any:
    """With offset 0, the mask is the one that is drawn first after `manual_seed(seed)`."""
    return F.dropout_gen_mask(tuple(size), p, generator=(_first_draw(seed) + offset) % 2**63)


@kernel(
    "_npu_dropout_draw_mask(Tensor self, SymInt[] size, float p) -> (Tensor, int, int)",
    lambda self, size: (_fake_mask(self, size), 0, 0),
    differentiable=(),
    tags=(torch.Tag.nondeterministic_seeded,),
)
def _new_mask(self: Any, size: Any, p: float) -> Any:
    """Also gives the seed and the offset that make it again. Only aclops has this."""
    seed, drawn = _signed(state.generators[self.device.index].initial_seed()), state.draw_seed(None)
    return F.dropout_gen_mask(tuple(size), p, generator=drawn), seed, drawn - _first_draw(seed)


@composite("npu_dropout_do_mask(Tensor self, Tensor mask, float p) -> (Tensor, Tensor)")
def _do_mask(self: Any, mask: Any, p: float) -> Any:
    return ops.npu_dropout_backward(self, mask, p), mask.clone()


@composite(
    """npu_dropout_gen_mask(int[] size, float p, *, ScalarType? dtype=None, Layout? layout=None,
    Device? device=None, bool? pin_memory=None) -> Tensor"""
)
def _gen_mask(size: Any, p: float, dtype: Any, device: Any) -> Any:
    """`dtype` is that of the tensor to be masked. The mask is uint8."""
    masked = torch.zeros((), dtype=dtype, device=device or "npu")
    require(not masked.is_cpu, "device is cpu, but must be npu")
    return ops._npu_dropout(masked.expand(size), p)[1]


@composite(
    """npu_dropout_with_add_softmax(Tensor self, Tensor x1, Scalar alpha, float prob, int dim)
    -> (Tensor, Tensor, Tensor)"""
)
def _with_add_softmax(self: Any, x1: Any, alpha: float, prob: float, dim: int) -> Any:
    weights = x1.add(self, alpha=alpha).softmax(dim)
    out, mask = ops._npu_dropout(weights, prob)
    return mask, weights, out


@composite("dropout_with_byte_mask(Tensor self, float p, bool train) -> Tensor")
def _with_byte_mask(self: Any, p: float, train: bool) -> Any:
    return torch.dropout(self, p, train)


@composite(
    """npu_sim_exponential_(Tensor(a!) self, float lambd=1, *, Generator? generator=None)
    -> Tensor(a!)"""
)
def _exponential(self: Any, lambd: float, generator: Any) -> Any:
    return self.exponential_(lambd, generator=generator)
