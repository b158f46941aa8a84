"""Seeds, and the state of each device's generator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from aclops.npu import state

__all__ = [
    "default_generators", "get_rng_state", "get_rng_state_all", "initial_seed", "manual_seed",
    "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all",
]  # fmt: skip
default_generators = tuple(state.generators)


def _generator(device: Any = None) -> Any:
    return state.generators[state.device_of(device).number]


def get_rng_state(device: Any = "npu") -> Any:
    return _generator(device).get_state()


def get_rng_state_all() -> list[Any]:
    return [generator.get_state() for generator in state.generators]


def set_rng_state(new_state: Any, device: Any = "npu") -> None:
    _generator(device).set_state(new_state.cpu())


def set_rng_state_all(new_states: Iterable[Any]) -> None:
    for number, new_state in enumerate(new_states):
        set_rng_state(new_state, number)


def manual_seed(seed: int) -> None:
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for generator in state.generators:
        generator.manual_seed(int(seed))


def seed() -> None:
    _generator().seed()


def seed_all() -> None:
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    return int(_generator().initial_seed())
