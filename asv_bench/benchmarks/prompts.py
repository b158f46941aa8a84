"""A compiled decoder of 30 layers on a prompt length that it has not seen."""

from aclops.bench.prompts import new_lengths


class NewPromptLength:
    def setup_cache(self) -> tuple[float, float, float]:
        return new_lengths()

    def track_seconds(self, costs: tuple[float, float, float]) -> float:
        return costs[0]

    def track_added_memory(self, costs: tuple[float, float, float]) -> float:
        return costs[2]

    track_seconds.unit, track_added_memory.unit = "seconds", "bytes"
