"""The bytes that a task reads and writes. For a launch they come from its steps, so an argument
that only lends its shape is not read, and neither is the rest of a tensor that is sliced."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from aclops.checker.regions import Region, dense, strided
from aclops.codegen.bridge import bridge
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.plan import Step
from aclops.core.view import View
from aclops.executor.memory import allocation_of
from aclops.executor.program import Program
from aclops.executor.tasks import Launch, Task, Transfer
from aclops.graph.call import GraphCall
from aclops.ops._registry import MODULES

WORKSPACE = "its workspace"
# These can leave parts of an input alone, as indices, lengths or a triangle decide.
_SELECTIVE = (
    "attention", "detection", "image", "indexing", "linalg", "loss", "quant", "rnn",
    "shape.matrices", "text",
)  # fmt: skip


class Use(NamedTuple):
    region: Region
    writes: bool
    name: str  # of the argument
    is_selective: bool = False  # it may read only some of these bytes


_plans: weakref.WeakKeyDictionary[Program, list[tuple[int, Use]]] = weakref.WeakKeyDictionary()


@cache
def _reading_all() -> frozenset[str]:
    """The operators that read every element that their steps are given."""
    listed = (names for module, names in MODULES.items() if not module.startswith(_SELECTIVE))
    return frozenset(" ".join(listed).split())


def _region(view: View) -> Region | None:
    """A reduction of nothing writes its output, along axes of length 0 and stride 0."""
    axes = [
        (n, stride * view.dtype.size) for n, stride in zip(view.shape, view.strides, strict=True)
    ]
    if any(stride and not length for length, stride in axes):
        return None
    return strided(view.offset, view.dtype.size, axes)


def _reads(step: Step, outputs: dict[int, str]) -> Iterator[View]:
    """A kernel that serves both directions may list its output among its reads too.

    An input that lies on an output has that one's slot, but keeps its own name.
    """
    for view in step.binding.reads:
        is_output = outputs.get(view.slot) == view.name
        if step.origin and view in step.binding.writes:
            is_output = all(view.slot != given.slot for given in step.origin.inputs)
        if view.size and not is_output:
            yield view


def _planned(call: Any, program: Program) -> list[tuple[int, Use]]:
    """Operands' numbers, with uses that count from their addresses, in the order of the steps."""
    tensors = {frame.slot_of(k): (k, view) for k, view in call._tensors.items() if view.size}
    is_graph = isinstance(call, GraphCall)
    readers = [(c.name, c.reads) for c in call.calls] if is_graph else [(call.name, set(tensors))]
    selective = {slot for name, slots in readers if name not in _reading_all() for slot in slots}
    inputs = call.inputs()
    outputs = {slot: view.name for slot, (k, view) in tensors.items() if k not in inputs}
    found: dict[tuple[int, Region, bool], Use] = {}
    for stage in program.stages:
        views = [(view, False) for step in stage for view in _reads(step, outputs)]
        views += [(view, True) for step in stage for view in step.binding.writes]
        for view, writes in views:
            if view.slot not in tensors:
                continue
            number, whole = tensors[view.slot]
            if region := _region(whole if writes and not is_graph else view):
                name = whole.name if writes or is_graph else view.name or whole.name
                use = Use(region, writes, name, view.slot in selective)
                found.setdefault((number, region, writes), use)
    return [(number, use) for (number, _, _), use in found.items()]


def region_of(array: Array) -> Region:
    axes = zip(array.shape, array.strides, strict=True)
    return strided(bridge().address(array), array.itemsize, axes)


def _whole(array: Array, writes: bool, name: str) -> tuple[Use, Array]:
    return Use(region_of(array), writes, name), array


def planned_uses(launch: Launch) -> list[tuple[int, Use]]:
    if (uses := _plans.get(launch.program)) is None:
        uses = _plans[launch.program] = _planned(launch.call, launch.program)
    return uses


def _of_launch(launch: Launch) -> Iterator[tuple[Use, Array]]:
    program, (operands, workspace), address = launch.program, launch.memory, bridge().address
    for number, (region, writes, name, is_selective) in planned_uses(launch):
        array = operands[number]
        yield Use(region.moved(address(array)), writes, name, is_selective), array
    if workspace is not None and program.workspace:
        yield Use(dense(launch.address, program.workspace), True, WORKSPACE), workspace


def footprint(task: Task) -> list[tuple[Use, Array]]:
    """Each use with an array that it lies in. A read comes before the writes that follow it."""
    if isinstance(task, Launch):
        return list(_of_launch(task))
    reads, writes = task.reads, task.writes
    if isinstance(task, Transfer):
        reads, writes = [] if isinstance(task.source, int) else [task.source], [task.target]
    uses = [_whole(array, False, "its source") for array in reads if array.size]
    return uses + [_whole(array, True, "its destination") for array in writes if array.size]


def lifeline(array: Any) -> Callable[[], object]:
    """Gives None once nobody can name that memory, whose address may then be used again."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    if block := allocation_of(array):
        return weakref.ref(block)
    # Of another library's memory we cannot tell when it dies, so it is kept.
    return weakref.ref(array) if array.flags.owndata else lambda: array
