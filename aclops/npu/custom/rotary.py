"""Rotary position embeddings."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import choice, kernel, like, named, ops, require
from aclops.npu.functions import F

_MODES = {"half": 0, "interleave": 1}
_LAYOUTS = {"BSND": 1, "BSH": 1, "SBND": 2, "BNSD": 3, "TND": 4}


def _gradients(grad: Any, self: Any, r1: Any, r2: Any, rotary_mode: str, rotate: Any) -> Any:
    if rotate is None:
        return named("self r1 r2", ops.npu_rotary_mul_backward(grad, self, r1, r2, rotary_mode))
    by_angle = (grad * self).sum_to_size(r1.shape), (grad * (self @ rotate)).sum_to_size(r2.shape)
    return named("self r1 r2", (grad * r1 + grad * r2 @ rotate.T, *by_angle))


@kernel(
    """npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half',
    Tensor? rotate=None) -> Tensor""",
    lambda self: like(self),
    _gradients,
)
def _rotary_mul(self: Any, r1: Any, r2: Any, rotary_mode: str, rotate: Any) -> Any:
    require(
        rotary_mode in _MODES,
        f"The rotary_mode of npu_rotary_mul should be half or interleave, but got {rotary_mode}",
    )
    return F.rotary_position_embedding(self, r1, r2, _MODES[rotary_mode], rotate=rotate)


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
def _apply_rotary_pos_emb(
    query: Any, key: Any, cos: Any, sin: Any, layout: str, rotary_mode: str
) -> Any:
    F.apply_rotary_pos_emb(query, key, cos, sin, choice("layout", layout, _LAYOUTS), rotary_mode)
    return query, key


@kernel("npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor", lambda x: like(x))
def _interleave_rope(x: Any, cos: Any, sin: Any) -> Any:
    return F.interleave_rope(x, cos, sin)


@kernel(
    """npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *,
    int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default')
    -> (Tensor, Tensor)""",
    lambda query, key: like(query, key),
)
def _mrope(rotary_mode: Any, cache_mode: Any, **given: Any) -> Any:
    mode, takes_turns = (
        choice("rotary_mode", rotary_mode or "half", _MODES),
        cache_mode == "interleave",
    )
    require(
        takes_turns or cache_mode in (None, "default"),
        f"cache_mode only support default or interleave, but got {cache_mode}",
    )
    return tuple(
        F.rope_with_sin_cos_cache(**given, is_neox_style=not mode, cache_mode=int(takes_turns))
    )
