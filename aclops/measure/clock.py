"""Times a program's stages in compiled code.

Python could read the clock only once it had the GIL back, which takes 5 ms from a busy thread.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.codegen.control import loop, when
from aclops.codegen.pointer import Ptr
from aclops.codegen.pool import Code
from aclops.codegen.structs import Pointer, Struct, Table, kind_of
from aclops.codegen.system import c_function, struct_at
from aclops.codegen.traced import routine
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.executor.program import Program

_read_clock = c_function("clock_gettime")


class _Stamp(Struct):
    """Each has seconds and nanoseconds."""

    start: Annotated[Table[int], 2]
    end: Annotated[Table[int], 2]


class _TimedStage(Struct):
    program: Pointer[Code]  # of this stage alone
    stamp: Pointer[_Stamp]


@routine
def run_timed(code: Code, state: Ptr) -> None:
    for k in loop(0, code.stage_count):
        stage = struct_at(code.stages, _TimedStage)[k]
        with when(state[frame.FAULT] == 0):
            _read_clock(time.CLOCK_MONOTONIC, stage.stamp.start)
            stage.program.runner(stage.program, state)
            _read_clock(time.CLOCK_MONOTONIC, stage.stamp.end)


_STAMP_WORDS, (_HOLDS_GIL, _) = kind_of(_Stamp).words, kind_of(Code).fields["holds_gil"]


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
        words = [self._runner, 0, program.code[_HOLDS_GIL], count]
        for k in range(first, first + count):
            words += address(program.stage_codes[k]), address(self.stamps) + 8 * _STAMP_WORDS * k
        return np.array(words, np.int64)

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
