"""A compiled decoder of 30 layers: on a new prompt length, and against the speed of memory."""

from aclops.bench.decoder import PROMPT, against_reading
from aclops.bench.prompts import new_lengths, prompter


class NewPromptLength:
    def setup_cache(self) -> tuple[float, float, float]:
        return new_lengths()

    def track_seconds(self, costs: tuple[float, float, float]) -> float:
        return costs[0]

    def track_added_memory(self, costs: tuple[float, float, float]) -> float:
        return costs[2]

    track_seconds.unit, track_added_memory.unit = "seconds", "bytes"


class Prompt:
    def setup(self) -> None:
        self.run = prompter()
        self.run(PROMPT)

    def time_known_length(self) -> None:
        self.run(PROMPT)


class DecodingStep:
    def track_share_of_reading_speed(self) -> float:
        _, ours, _, limit = against_reading(5)
        return limit / ours

    track_share_of_reading_speed.unit = "ratio"
