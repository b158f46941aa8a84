"""Small calls on lengths that have not been seen before, as a client that decodes makes them."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import aclops
from aclops.bench.case import integers, normal

# More than the plans that are kept, so each is new in every round.
LENGTHS = range(17, 317)
_ATTENTION = "scaled_dot_product_attention"

# The function, which has one name here and in PyTorch, and its arguments for a length.
CALLS: dict[str, tuple[str, Callable[[int], list[Any]]]] = {
    "add": ("add", lambda n: [normal((n, 16)), normal((n, 16))]),
    "gelu": ("gelu", lambda n: [normal((1, n, 16))]),
    "sum": ("sum", lambda n: [normal((n, 16)), 1]),
    "argmax": ("argmax", lambda n: [normal((4, n)), 1]),
    "softmax": ("softmax", lambda n: [normal((4, n)), -1]),
    "layer norm": ("layer_norm", lambda n: [normal((n, 32)), [32], normal(32), normal(32)]),
    "mm": ("mm", lambda n: [normal((n, 32)), normal((32, 32))]),
    "bmm": ("bmm", lambda n: [normal((4, 1, n)), normal((4, n, 16))]),
    "cat": ("cat", lambda n: [(normal((4, n, 16)), normal((4, 1, 16))), 1]),
    "index_select": ("index_select", lambda n: [normal((500, 16)), 0, integers(n, 500)]),
    "attention, decoding": (_ATTENTION, lambda n: [normal((1, 4, k, 16)) for k in (1, n, n)]),
    "attention, prompt": (_ATTENTION, lambda n: [normal((1, 1, n, 16))] * 3),
    "conv1d": ("conv1d", lambda n: [normal((1, 8, n)), normal((8, 8, 3))]),
    "conv2d": ("conv2d", lambda n: [normal((1, 4, 4, n)), normal((4, 4, 3, 3))]),
}


def median_seconds(function: Callable[..., Any], calls: list[list[Any]]) -> float:
    times = []
    for arguments in calls:
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def our_side(name: str) -> tuple[Callable[..., Any], list[list[Any]]]:
    operator, make = CALLS[name]
    return getattr(aclops, operator), [make(n) for n in LENGTHS]


def rows(torch: Any, rounds: int) -> Iterator[tuple[str, float, str, float]]:
    def converted(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [*map(converted, item)]
        return torch.from_numpy(item) if isinstance(item, np.ndarray) else item

    for name, (operator, _) in CALLS.items():
        function, calls = our_side(name)
        peer = getattr(
            torch.nn.functional if operator in ("gelu", "layer_norm", _ATTENTION) else torch,
            operator,
        )
        sides = (function, calls), (peer, converted(calls))
        times = [[median_seconds(*side) for side in sides] for _ in range(rounds)]
        ours, theirs = map(min, zip(*times, strict=True))
        yield f"new length: {name}", ours, "torch", theirs
