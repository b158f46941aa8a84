"""Times a program's stages in compiled code.

Python could read the clock only once it had the GIL back, which takes 5 ms from a busy thread.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from aclops.codegen import pool
from aclops.codegen.bridge import bridge
from aclops.codegen.control import loop, when
from aclops.codegen.pointer import at
from aclops.codegen.system import c_function
from aclops.codegen.traced import call, routine
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import INT64, Array
from aclops.core.status import AclError
from aclops.executor.program import Program

_read_clock = c_function("clock_gettime")
_STAMP_WORDS = 4  # the seconds and nanoseconds of a stage's start, then of its end


@routine
def run_timed(code: Value, state: Value) -> None:
    """After a program's header come the address of the stamps, and a program for each stage."""
    words = at(code, INT64)
    for k in loop(0, words[pool.STAGES]):
        stamps = at(words[pool.PROGRAM_WORDS], INT64) + _STAMP_WORDS * k
        stage = words[pool.PROGRAM_WORDS + 1 + k]
        with when(at(state, INT64)[frame.FAULT] == 0):
            _read_clock(time.CLOCK_MONOTONIC, stamps)
            call(at(stage, INT64)[pool.RUNNER], stage, state)
            _read_clock(time.CLOCK_MONOTONIC, stamps + 2)


class Timed(Program):
    """Stands in for a program in one launch."""

    def __init__(self, program: Program, runner: int) -> None:
        vars(self).update(vars(program))
        vars(self).pop("stage_codes", None)
        self._program, self._runner = program, runner
        self.stamps = np.zeros((len(program.stages), _STAMP_WORDS), np.int64)
        self.code = self._code(0, len(program.stages))

    def _code(self, first: int, count: int) -> Array:
        address, program = bridge().address, self._program
        head = self._runner, 0, program.code[pool.HOLDS_GIL], count
        stages = map(address, program.stage_codes[first : first + count])
        stamps = address(self.stamps) + 8 * _STAMP_WORDS * first
        return np.array([*head, stamps, *stages], np.int64)

    @cached_property
    def stage_codes(self) -> list[Array]:
        return [self._code(stage, 1) for stage in range(len(self.stages))]

    def failure(self, words: bytearray) -> AclError:
        return self._program.failure(words)


def spans(stamps: Sequence[Sequence[int]]) -> Iterator[tuple[float, float]]:
    """The start and end of each stage that ran, on the clock of `time.perf_counter`."""
    for start, start_nanoseconds, end, end_nanoseconds in stamps:
        if end or end_nanoseconds:
            yield start + start_nanoseconds / 1e9, end + end_nanoseconds / 1e9
