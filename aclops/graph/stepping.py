"""Runs the calls of a graph one at a time and unfused, for the checker to look between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.plan import ALIGNMENT
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.memory import new_bytes
from aclops.executor.program import Program
from aclops.graph.call import GraphCall
from aclops.graph.evaluation import array_in
from aclops.graph.layout import lifetimes, relocated
from aclops.graph.records import FIRST_VIRTUAL, Call, Storages
from aclops.graph.tasks import GraphPlan


def private_copy(array: Array, view: View) -> Array:
    """With the same strides."""
    low, high = view.extent
    made = np.ndarray(array.shape, array.dtype, new_bytes(high - low), -low, array.strides)
    made[...] = array
    return made


class Stepper:
    """It writes none of the operands. `before` has copies of those that a launch has changed."""

    def __init__(
        self, graph: GraphCall, operands: Sequence[Any], before: Mapping[int, Array]
    ) -> None:
        self._graph, self._storages = graph, Storages(graph.storages)
        self._operands, self._memory = list(operands), dict[int, Array]()
        for number, view in graph._tensors.items():
            if view.size and (number in before or number in graph._operands.written):
                self._operands[number] = private_copy(before.get(number, operands[number]), view)

    def _block(self, slot: int) -> Array:
        if slot < FIRST_VIRTUAL:
            operand: Array = self._operands[(slot - frame.OPERANDS) // 2]
            return operand
        if slot not in self._memory:
            block = new_bytes(self._storages[slot].size + ALIGNMENT)
            block[:] = 0
            self._memory[slot] = block[-bridge().address(block) % ALIGNMENT :]
        return self._memory[slot]

    def array(self, view: View) -> Array:
        """The present values of a tensor of the graph."""
        return array_in(self._block(view.slot), view)

    def _run(self, call: Call) -> None:
        plan = GraphPlan(get_num_threads(), self._storages)
        for task in plan.tasks_of(call):
            plan.finish(task)
        virtual = (slot for slot in lifetimes(plan.stages) if slot >= FIRST_VIRTUAL)
        moves = {slot: (frame.ZERO, bridge().address(self._block(slot))) for slot in virtual}
        plan.stages = relocated(plan.stages, moves)
        run_now(Program(plan), bridge().bind(self._graph.table, *self._operands))

    def __iter__(self) -> Iterator[tuple[Call, Callable[[], None]]]:
        """Each call, and what runs it."""
        calls = self._graph.calls
        last = {slot: k for k, call in enumerate(calls) for slot in call.reads | call.writes}
        for k, call in enumerate(calls):
            yield call, partial(self._run, call)
            self._memory = {s: block for s, block in self._memory.items() if last.get(s, k) > k}
