"""Finds the values of a traced tensor that depends only on what the function holds.

The graph is then pinned to the contents of those arrays, and is traced again when they change.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.calls.operands import number_of
from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.memory import new_bytes
from aclops.executor.program import Program
from aclops.graph.layout import lifetimes, relocated
from aclops.graph.records import FIRST_VIRTUAL, Variable
from aclops.graph.tasks import GraphPlan, live_calls


class _Memory:
    """Shows NumPy a view in the memory of an array, read-only."""

    def __init__(self, owner: Array, view: View) -> None:
        self._owner, size = owner, view.dtype.size
        self.__array_interface__ = {
            "version": 3, "data": (bridge().address(owner) + view.offset, True),
            "typestr": f"|V{size}", "shape": view.shape,
            "strides": tuple(stride * size for stride in view.strides),
        }  # fmt: skip


def array_in(owner: Array, view: View) -> Array:
    return np.asarray(_Memory(owner, view)).view(view.dtype.numpy)


def values_of(tracer: Any, variable: Variable) -> Array | None:
    """A read-only array with its strides, or None if the values are not known."""
    slot, values = variable.storage.slot, list(tracer.given.values)
    calls = live_calls(tracer.recorder.calls, {slot})
    slots = {slot}.union(*(call.reads | call.writes for call in calls))
    operands = [tracer.storages[each] for each in slots if each < FIRST_VIRTUAL]
    roots = [storage.roots for storage in operands]
    roots += [number.roots or None for call in calls for number in call.numbers]
    is_exposed = any(request.has_users_code for request in tracer.requests)
    if None in roots or is_exposed or tracer.tape.follows([variable]):
        return None
    tracer.pinned = tracer.pinned.union(*roots)
    for storage in operands:
        number = (storage.slot - frame.OPERANDS) // 2
        array = values[number]
        if number in tracer.given.sources and number not in tracer.pins:
            tracer.pins[number] = array.tobytes()
        if any(storage.slot in call.writes for call in calls):
            values[number] = array.copy("K")
            if values[number].strides != array.strides:
                return None

    plan = GraphPlan(get_num_threads(), tracer.storages)
    for task in [task for call in calls for task in plan.tasks_of(call)]:
        plan.finish(task)
    virtual = (each for each in {slot, *lifetimes(plan.stages)} if each >= FIRST_VIRTUAL)
    memory = {each: new_bytes(tracer.storages[each].size + 64) for each in virtual}
    memory = {each: block[-bridge().address(block) % 64 :] for each, block in memory.items()}
    moves = {each: (frame.ZERO, bridge().address(block)) for each, block in memory.items()}
    plan.stages = relocated(plan.stages, moves)
    run_now(Program(plan), bridge().bind(tracer.given.operands.table(), *values))
    owner = memory[slot] if slot in memory else values[number_of(variable.view)]
    return array_in(owner, variable.view)
