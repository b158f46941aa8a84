"""PyTorch programs on `npu`. Each runs in a process of its own, which the device changes."""

from aclops.bench.pytorch import SMALL, Side, memory_of, times_of

_ROUNDS = 3


class SmallOnNpu:
    params, param_names, unit = (list(SMALL),), ("operator",), "seconds"

    def setup_cache(self) -> dict[str, float]:
        return times_of("small", [Side("npu")], _ROUNDS)[0]

    def track_seconds(self, times: dict[str, float], name: str) -> float:
        return times[f"{name} 8x8"]


class ModelOnNpu:
    params, param_names = (["generation", "training"], [False, True]), ("program", "compiled")
    unit, timeout = "seconds", 900

    def track_seconds(self, program: str, is_compiled: bool) -> float:
        (seconds,) = times_of(program, [Side("npu", is_compiled)], _ROUNDS)[0].values()
        return seconds


class MemoryOnNpu:
    params, param_names, unit, timeout = ([False, True],), ("compiled",), "bytes", 900

    def track_resident_after_1200_steps(self, is_compiled: bool) -> float:
        return memory_of(is_compiled=is_compiled)[2]
