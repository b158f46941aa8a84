"""Losses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, integers, normal
from aclops.core.view import Shape

_MEAN = "mean", -100, 0.0, 0.0


def _label(name: str, shape: Shape, dtype: str) -> str:
    return f"{name} {dtype} {'x'.join(map(str, shape))}"


def _logits(shape: Shape, dtype: str) -> tuple[Any, Any]:
    return normal(shape, dtype), integers((shape[0], *shape[2:]), shape[1])


def _cross_entropy(shape: Shape, dtype: str = "float32") -> Case:
    def arguments() -> tuple[Any, ...]:
        outputs = empty((), dtype), empty(shape, dtype), None, None
        return *_logits(shape, dtype), None, *_MEAN, False, *outputs

    def peer(torch: Any, x: Any, target: Any, *rest: Any) -> Any:
        log_prob = torch.log_softmax(x, 1, out=rest[-3])
        return torch.nn.functional.nll_loss(log_prob, target), log_prob

    return Case(_label("cross_entropy", shape, dtype), "aclnnCrossEntropyLoss", arguments, peer)


def _cross_entropy_backward(shape: Shape, dtype: str = "float32") -> Case:
    def arguments() -> tuple[Any, ...]:
        x, target = _logits(shape, dtype)
        log_prob = (x - np.log(shape[1])).astype(x.dtype)
        return normal((), dtype), log_prob, target, None, None, None, *_MEAN, empty(shape, dtype)

    def prepare(torch: Any, grad: Any, log_prob: Any, target: Any, *rest: Any) -> Callable[[], Any]:
        middle, count, aten = torch.empty_like(log_prob), grad.new_tensor(shape[0]), torch.ops.aten

        def run() -> Any:
            given = grad, log_prob, target, None, 1, -100, count
            aten.nll_loss_backward.grad_input(*given, grad_input=middle)
            return torch._log_softmax_backward_data(middle, log_prob, 1, grad.dtype, out=rest[-1])

        return run

    name = _label("cross_entropy_backward", shape, dtype)
    return Case(name, "aclnnCrossEntropyLossGrad", arguments, prepared=prepare)


def _ctc(steps: int, batch: int, classes: int, length: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        inputs = normal((steps, batch, classes)) - 4, 1 + integers((batch, length), classes - 1)
        outputs = empty(batch), empty((batch, steps, 2 * length + 1))
        return *inputs, (steps,) * batch, (length,) * batch, 0, False, *outputs

    return Case(
        f"ctc_loss float32 T{steps} N{batch} C{classes} S{length}", "aclnnCtcLoss", arguments,
        lambda torch, *given: torch._ctc_loss(*given[:6])[:1],
    )  # fmt: skip


CASES = [
    _cross_entropy((64, 50257)),
    _cross_entropy((1024, 1000), "bfloat16"),
    _cross_entropy((4, 21, 129, 129)),
    _cross_entropy((20000, 10)),
    _cross_entropy_backward((64, 50257)),
    _ctc(200, 16, 29, 40),
    Case(
        "mse_loss float32 1000x1001",
        "aclnnMseLoss",
        lambda: (normal((1000, 1001)), normal((1000, 1001), seed=1), 1, empty(())),
        lambda torch, x, target, *_: torch.nn.functional.mse_loss(x, target),
    ),
    Case(
        "binary_cross_entropy_with_logits float32 1000x1001",
        "aclnnBinaryCrossEntropyWithLogits",
        lambda: (
            normal((1000, 1001)),
            integers((1000, 1001), 2, "float32"),
            None,
            None,
            1,
            empty(()),
        ),
        lambda torch, x, target, *_: torch.nn.functional.binary_cross_entropy_with_logits(
            x, target
        ),
    ),
]
