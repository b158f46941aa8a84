"""Layers and losses that MindSpore has and aclnn has not."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, integers, normal


def _local_response_norm(shape: tuple[int, ...], size: int, beta: float) -> Case:
    return Case(
        f"local_response_norm float32 {'x'.join(map(str, shape))} size {size}",
        "aclnnLocalResponseNorm",
        lambda: (normal(shape), size, 0.01, beta, 2.0, empty(shape)),
        lambda torch, *given: torch.nn.functional.local_response_norm(*given[:-1]),
    )


def _sparse_ctc(steps: int, samples: int, classes: int, length: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        shape, places = (steps, samples, classes), np.argwhere(np.ones((samples, length)))
        labels, frames = integers(len(places), classes - 1), np.full(samples, steps)
        outputs = empty(samples), empty(shape)
        return normal(shape), places, labels, frames, False, True, False, *outputs

    def peer(torch: Any, logits: Any, _: Any, labels: Any, frames: Any, *__: Any) -> Any:
        leaf = logits.detach().requires_grad_()
        losses = torch.nn.functional.ctc_loss(
            leaf.log_softmax(2), labels, frames, torch.full([samples], length), classes - 1, "none"
        )
        return losses.detach(), *torch.autograd.grad(losses.sum(), leaf)

    name = f"sparse_ctc_loss T{steps} N{samples} C{classes} L{length}"
    return Case(name, "aclnnSparseCtcLoss", arguments, peer, tolerance=1e-3)


CASES = [
    _local_response_norm((8, 96, 55, 55), 5, 0.75),
    _local_response_norm((16, 256, 13, 13), 11, 0.6),
    _sparse_ctc(200, 16, 29, 40),
    Case(
        "embedding_lookup float32 20000x64",
        "aclnnEmbeddingLookup",
        lambda: (normal((20000, 64)), integers(8191, 20000), 0, empty((8191, 64))),
        lambda torch, weight, indices, _, out: torch.index_select(weight, 0, indices, out=out),
    ),
]
