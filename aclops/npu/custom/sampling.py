"""Picks the next token."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import choice, kernel, like
from aclops.npu.functions import F


@kernel(
    "npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor",
    lambda logits: like(logits),
)
def _top_k_top_p(logits: Any, p: Any, k: Any) -> Any:
    return F.apply_top_k_top_p(logits, p, k)


def _fake_sample(logits: Any) -> Any:
    return logits.new_empty(logits.shape[:1], dtype=torch.int64), like(logits.float())


@kernel(
    """npu_top_k_top_p_sample(Tensor logits, Tensor top_k, Tensor top_p, Tensor? q=None,
    float? eps=1e-8, bool? is_need_logits=False, int? top_k_guess=32, Tensor? min_ps=None,
    int? ks_max=1024, bool? input_is_logits=True, str? post_sample='qSample',
    Generator? generator=None) -> (Tensor, Tensor)""",
    _fake_sample,
    differentiable=(),
    tags=(torch.Tag.nondeterministic_seeded,),
)
def _sample(logits: Any, q: Any, post_sample: Any, generator: Any, **settings: Any) -> Any:
    methods = {"qSample": (q, False), "None": (None, False), "multiNomial": (None, True)}
    q, draws = choice("post_sample", post_sample or "qSample", methods)
    given = {name: value for name, value in settings.items() if value is not None}
    found = F.top_k_top_p_sample(logits, q=q, is_need_sample_result=draws, **given)
    token, *rest = found if isinstance(found, tuple) else [found]
    if draws:
        drawn = torch.multinomial(found.probabilities, 1, True, generator=generator)
        token = found.listed.gather(1, drawn).view(-1)
    unwanted = not settings["is_need_logits"]
    return token, logits.new_empty(logits.shape, dtype=torch.float32) if unwanted else rest[0]
