"""Optimisers, beside PyTorch's fused ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal

_LAYERS = [768 * 256, 768, 1001 * 97, 1001] * 6


def _adam(size: int, dtype: str) -> Case:
    def arguments() -> tuple[Any, ...]:
        state = normal(size, dtype), *(empty(size, dtype) for _ in range(3))
        settings = 1e-3, 0.9, 0.999, 0.01, 1e-8, False, False
        return *state, normal(size, dtype, 1), np.full(1, 9, np.float32), *settings

    def prepare(torch: Any, *given: Any) -> Callable[[], Any]:
        param, first, second, _, grad, step, *settings = given
        names = "lr", "beta1", "beta2", "weight_decay", "eps", "amsgrad", "maximize"
        lists: Any = [param], [grad], [first], [second], [], [step + 1]
        options = dict(zip(names, settings, strict=True))
        return lambda: torch._fused_adamw_(*lists, **options)

    return Case(f"adamw {dtype} {size}", "aclnnApplyAdamWV2", arguments, prepared=prepare)


def _plain_adam(size: int) -> Case:
    """What `mindspore.ops.Adam` runs. Its epsilon comes before the bias correction."""
    lr, beta1, beta2, eps, step = 1e-3, 0.9, 0.999, 1e-8, 10

    def arguments() -> tuple[Any, ...]:
        tensors = normal(size), empty(size), empty(size), normal(size, seed=1)
        settings = beta1**step, beta2**step, lr, beta1, beta2, eps, 0.0
        return *tensors, *map(np.array, settings), False

    def prepare(torch: Any, *given: Any) -> Callable[[], Any]:
        param, first, second, grad = given[:4]
        lists: Any = [param], [grad], [first], [second], [], [torch.tensor(float(step))]
        return lambda: torch._fused_adam_(
            *lists, lr=lr, beta1=beta1, beta2=beta2, eps=eps / (1 - beta2**step) ** 0.5,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip

    return Case(f"adam float32 {size}", "aclnnApplyAdam", arguments, prepared=prepare)


def _sgd_arguments() -> tuple[Any, ...]:
    lists = ([normal(size, seed=seed) for size in _LAYERS] for seed in range(3))
    return *lists, None, 0.01, 0.9, 1e-3, 0.0, False, False, False


def _sgd(torch: Any, *given: Any) -> None:
    names = "weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize", "is_first_step"
    torch._fused_sgd_(*given[:3], **dict(zip(names, given[4:], strict=True)))


CASES = [
    _plain_adam(1 << 22),
    _plain_adam(4_000_003),
    _adam(1_000_003, "float32"),
    _adam(768 * 768, "bfloat16"),
    Case("sgd float32 24 layers", "aclnnFusedSgd", _sgd_arguments, _sgd),
]
