"""LSTM and GRU networks, in inference."""

from __future__ import annotations

from typing import Any

from aclops.bench.case import Case, empty, normal


def _case(name: str, times: int, batch: int, units: int, layers: int = 1, sides: int = 1) -> Case:
    gates, count = 4 if name == "LSTM" else 3, layers * sides
    settings = True, layers, 0.0, False, sides == 2, False

    def arguments() -> tuple[Any, ...]:
        params = [
            normal((gates * units, *shape), seed=4 * n + k) * (0.5 / units**0.5)
            for n in range(count)
            for k, shape in enumerate([(units * (sides if n >= sides else 1),), (units,), (), ()])
        ]
        states = [normal((count, batch, units), seed=k) for k in range(gates - 2)]
        outputs = empty((times, batch, sides * units)), *(empty(s.shape) for s in states)
        x, hx = normal((times, batch, units)), states if gates == 4 else states[0]
        return x, params, hx, None, *settings, *outputs, *[None] * (2 * gates - 1)

    def peer(torch: Any, x: Any, params: Any, hx: Any, *_: Any) -> Any:
        with torch.no_grad():
            return getattr(torch, name.lower())(x, hx, params, *settings)

    return Case(
        f"{name.lower()} T{times} B{batch} H{units} L{layers}{' both ways' * (sides - 1)}",
        f"aclnn{name}", arguments, torch=peer,
    )  # fmt: skip


CASES = [
    _case("LSTM", 100, 1, 256),
    _case("LSTM", 50, 32, 256),
    _case("LSTM", 200, 8, 50, 2, 2),
    _case("GRU", 50, 16, 200),
]
