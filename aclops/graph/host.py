"""Python steps: functions that a traced function wants called on real arrays.

Each cuts the graph in two. The parts share one workspace, and each runs once.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from types import CellType
from typing import Any

import numpy as np

from aclops.core.status import invalid
from aclops.core.tracing import current
from aclops.core.view import Shape
from aclops.executor.executor import run_now
from aclops.executor.memory import new_bytes
from aclops.executor.program import Program
from aclops.graph.call import GraphCall
from aclops.graph.sandbox.containers import entries_of
from aclops.graph.sandbox.functions import content
from aclops.graph.tensor import Traced

Blank = tuple[Shape, np.dtype[Any]]


def on_host(
    name: str, function: Callable[..., Any], values: Sequence[Any], blanks: Sequence[Blank] = ()
) -> list[Traced]:
    """Has each call run `function(*values)`, with arrays and numbers for the traced values.

    It gives an array for each of the blanks.
    """
    answers: list[Traced] = current().step(name, function, values, blanks)
    return answers


def _state(made: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    entries = ([content(item)] if type(item) is CellType else entries_of(item) for item in made)
    return [*(list(map(id, each)) for each in entries), *(array.tobytes() for array in arrays)]


class HostedCall(GraphCall):
    """A graph with Python steps."""

    @cached_property
    def _segments(self) -> list[Program]:
        whole, found = self._plan({}, set()), []
        for start, stop in itertools.pairwise([0, *self._cuts]):
            part = copy.copy(whole)
            part.stages = whole.stages[start:stop]
            found.append(Program(part, self._locks))
        return found

    def served(self, operands: Sequence[Any], still_holds: Callable[[], bool]) -> Any:
        """`still_holds` says whether what the trace read is as it was when the call began."""
        program, frame = self.bind(operands)
        workspace = new_bytes(program.workspace)
        for number in self._unwritten:  # so that a scan for NaNs between steps finds none
            operands[number][...] = 0
        for segment, step in itertools.zip_longest(self._segments, self._python_steps):
            if segment.stages:
                run_now(segment, frame[:], self, operands, workspace)
            if step is None:
                break
            arrays = self._arrays(step.places, operands)
            function, values, made = step.build(operands, arrays)
            watched = list(itertools.compress(arrays, step.are_used_later))
            before = _state(made, watched)
            answer = function(*values)
            if _state(made, watched) != before or (step.has_users_code and not still_holds()):
                raise invalid(
                    f"{step.name} runs in Python and changed a value that the graph around it "
                    "uses: have it return the new value"
                )
            for place, array in zip(step.answers, answer if step.answers else (), strict=True):
                np.copyto(operands[place], array)
        return self.results(operands, frame)
