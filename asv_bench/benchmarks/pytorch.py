"""PyTorch programs on `npu`. Each runs in a process of its own, which the device changes."""

from aclops.bench.pytorch import SMALL, times_of

_ROUNDS = 3


class SmallOnNpu:
    params, param_names, unit = (list(SMALL),), ("operator",), "seconds"

    def setup_cache(self) -> dict[str, float]:
        return times_of("small", "npu", _ROUNDS)

    def track_seconds(self, times: dict[str, float], name: str) -> float:
        return times[f"{name} 8x8"]


class ModelOnNpu:
    params, param_names = (["generation", "training"], [False, True]), ("program", "compiled")
    unit, timeout = "seconds", 900

    def track_seconds(self, program: str, is_compiled: bool) -> float:
        (seconds,) = times_of(program, "npu", _ROUNDS, is_compiled=is_compiled).values()
        return seconds
