"""Rotary position embeddings."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import choice, kernel, like, named, ops
from aclops.npu.functions import F

_MODES = {"half": 0, "interleave": 1}
_LAYOUTS = {"BSND": 1, "BSH": 1, "SBND": 2, "BNSD": 3, "TND": 4}


@kernel(
    """npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half',
    Tensor? rotate=None) -> Tensor""",
    lambda self: like(self),
    lambda grad, self, r1, r2, rotary_mode: named(
        "self r1 r2", ops.npu_rotary_mul_backward(grad, self, r1, r2, rotary_mode)
    ),
)
def _rotary_mul(self: Any, r1: Any, r2: Any, rotary_mode: str) -> Any:
    return F.rotary_position_embedding(self, r1, r2, choice("rotary_mode", rotary_mode, _MODES))


@kernel(
    """npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2,
    str rotary_mode='half') -> (Tensor, Tensor, Tensor)""",
    lambda self, r1, r2: like(self, r1, r2),
)
def _rotary_mul_backward(grad: Any, self: Any, r1: Any, r2: Any, rotary_mode: str) -> Any:
    mode = choice("rotary_mode", rotary_mode, _MODES)
    return tuple(F.rotary_position_embedding_grad(grad, r1, r2, self, mode))


@kernel(
    """npu_apply_rotary_pos_emb(Tensor(a!) query, Tensor(b!) key, Tensor cos, Tensor sin,
    str layout='BSND', str rotary_mode='half') -> (Tensor(a!), Tensor(b!))""",
    lambda query, key: (query, key),
)
def _apply_rotary_pos_emb(query: Any, key: Any, cos: Any, sin: Any, layout: str) -> Any:
    F.apply_rotary_pos_emb(query, key, cos, sin, choice("layout", layout, _LAYOUTS))
    return query, key
