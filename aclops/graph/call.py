"""A finished trace, planned for the layouts of its arguments."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from operator import is_
from typing import Any

import numpy as np

from aclops.calls import aliasing
from aclops.calls.bound import BoundCall, Place
from aclops.calls.operands import check_output, number_of
from aclops.calls.python_api import allocator
from aclops.calls.results import trimmed
from aclops.codegen.threads import get_num_threads
from aclops.core import frame as layout
from aclops.core.dtypes import BFLOAT16, UINT8, Array
from aclops.core.node import Result
from aclops.core.overlap import same_layout
from aclops.core.plan import ALIGNMENT, Piece, Plan, round_up
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.foreign import public
from aclops.executor.memory import new_bytes
from aclops.executor.program import Program
from aclops.graph import tasks
from aclops.graph.arithmetic import Number
from aclops.graph.fusion import fused
from aclops.graph.layout import lifetimes, offsets, relocated
from aclops.graph.records import FIRST_VIRTUAL, Variable
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer
from aclops.graph.trees import flatten, rebuild
from aclops.kernels.copy import copy, unbroadcast
from aclops.ops.checks import require


class GraphCall(BoundCall):
    """Its operands are the arguments, those that the trace added, the outputs, and last the
    memory for what is derived from constants. Make it while the tracer is active."""

    def __init__(
        self, owner: Any, tracer: Tracer, arguments: int, returned: Any,
        outs: Sequence[Array] | None,
    ) -> None:  # fmt: skip
        self.name, given = owner.__name__, tracer.given
        self.launchers: Collection[object] = [owner]
        self._cells, self._claimed = given.cells, dict[int, int]()
        self._updated = set(given.operands.written)
        self._counted: dict[int, tuple[int, int, int]] = {}  # axis, operand and place of the count
        results: list[Any] = []
        self._structure = flatten(returned, results)
        self._first_output = len(given.values)
        self._results = self._place(tracer, results, arguments, outs)
        self.is_counted = bool(self._counted)
        self.fresh = [v for v in given.operands.views[self._first_output :] if v and outs is None]
        # Most functions return one array, and that as it is.
        (only, _), *_ = *self._results, (None, None)
        is_plain = self._structure is None and not self.is_counted
        view = given.operands.views[only] if is_plain and only is not None else None
        self._only = only if view and view.dtype is not BFLOAT16 else None
        self._allocators = [allocator(view) for view in self.fresh]
        computed = {number for number, _ in given.recipes}
        tail = enumerate(given.values[: self._first_output])
        self._tail = [None if k in computed else value for k, value in tail][arguments:]
        self._recipes = given.recipes

        self._steps = self._lowered(tracer)
        self._sizes = {slot: storage.size for slot, storage in tracer.storages.items()}
        shared = set(lifetimes(self._steps.setup)) & set(lifetimes(self._steps.stages))
        self._moves = {slot: (to, 0) for slot, to in self._claimed.items()}
        self._kept_size, slot = 0, layout.slot_of(len(given.operands.views))
        for kept in sorted(slot for slot in shared if slot >= FIRST_VIRTUAL):
            self._moves[kept] = slot, self._kept_size
            self._kept_size += round_up(self._sizes[kept], ALIGNMENT)
        given.operands.views.append(View(slot, UINT8, (self._kept_size,), (1,), name="constants"))
        self.has_kept = self._kept_size > 0
        self._constant_numbers = [
            k for k in range(arguments) if layout.slot_of(k) in tracer.constants
        ]
        self._kept: tuple[Sequence[Any] | None, Array] = None, np.empty(0, np.uint8)
        self._setup = Program(self._laid_out(self._steps.setup, {})) if self._steps.setup else None
        super().__init__(
            given.operands, tracer.recorder.checks, self._tensor_places(tracer, arguments)
        )

    def _place(
        self, tracer: Tracer, results: list[Any], arguments: int, outs: Sequence[Array] | None
    ) -> list[tuple[int | None, Any]]:
        """For each leaf of the result: its operand, or None and the leaf itself."""
        operands, given = tracer.given.operands, iter(outs or ())
        count = sum(isinstance(result, Traced) for result in results)
        require(outs is None or len(outs) == count, f"out must have {count} arrays")
        placed: list[tuple[int | None, Any]] = []
        for result in results:
            if not isinstance(result, Traced):
                placed.append(
                    (number_of(result.view), None) if isinstance(result, Number) else (None, result)
                )
                continue
            variable = tracer.variable_of(result, is_final=outs is None)
            view, storage = variable.view, variable.storage
            is_argument = storage.is_operand and number_of(view) < arguments and not storage.is_lent
            if outs is None and is_argument and operands.views[number_of(view)] == view:
                placed.append((number_of(view), None))
                continue
            wanted = Result(
                view.shape, view.dtype, view.order if storage.is_covered_by(view) else None
            )
            out = (
                operands.allocate(wanted, "out")
                if outs is None
                else operands.add(next(given), "out")
            )
            check_output(out, wanted, "out")
            placed.append((self._store(tracer, variable, out), None))
        return placed

    def _store(self, tracer: Tracer, variable: Variable, out: View) -> int:
        """Has a tensor written straight to an output if its layout allows, else copied there."""
        view, storage = variable.view, variable.storage
        tracer.given.operands.write(out)
        is_alike = same_layout(view, out) and view.dtype is out.dtype
        if is_alike and storage.is_covered_by(view) and storage.slot not in self._claimed:
            self._claimed[storage.slot] = out.slot
        else:
            tracer.store(out, variable)
        if variable.counted:
            axis, count = variable.counted
            if count.storage.slot not in self._claimed:
                whole = tracer.given.operands.allocate(
                    Result((layout.MAX_COUNTS,), count.view.dtype), "sizes"
                )
                self._claimed[count.storage.slot] = whole.slot
            holder = number_of(replace(count.view, slot=self._claimed[count.storage.slot]))
            self._counted[number_of(out)] = axis, holder, count.view.offset // 8
        return number_of(out)

    def _lowered(self, tracer: Tracer) -> tasks.GraphPlan:
        plan = tasks.GraphPlan(tracer.threads or get_num_threads(), tracer.storages)
        written = {layout.slot_of(number) for number in tracer.given.operands.written}
        calls = tasks.live_calls(tracer.recorder.calls, written | set(self._claimed))
        self.readers = [(call.name, call.reads) for call in calls]
        found = [task for call in calls for task in plan.tasks_of(call)]
        constants = set(tracer.constants)
        once, always = tasks.split_constant(found, constants, self._claimed)
        with plan.once():
            for task in fused(once, tracer.storages, set().union(*(t.reads for t in always))):
                plan.finish(task)
        plan.constant_slots = constants
        for task in fused(always, tracer.storages, self._claimed):
            plan.finish(task)
        return plan

    def _tensor_places(self, tracer: Tracer, arguments: int) -> list[Place]:
        operands, places = tracer.given.operands, []
        for number, view in operands.tensors().items():
            if number < arguments:
                roles = "inputs" + "outputs" * (number in operands.written)
                places.append((number, None if view.slot in tracer.constants else view, roles))
            elif number >= self._first_output and number in operands.written:
                places.append((-1, view, "outputs"))
        return places

    def _laid_out(self, stages: tasks.Stages, staged: dict[int, View]) -> Plan:
        """`staged` has the inputs that are read from copies, by the slots of those."""
        sizes = self._sizes | {
            slot: view.extent[1] - view.extent[0] for slot, view in staged.items()
        }
        plan = Plan(self._steps.workers)
        plan.faults, plan.constants = (
            self._steps.faults,
            [*self._steps.constants, *self._cells.values()],
        )
        with plan.together():
            for slot, view in staged.items():
                copy(
                    plan,
                    replace(unbroadcast(view), slot=slot),
                    unbroadcast(view),
                    f"stage {view.name}",
                )
        if staged:
            stages = relocated(stages, {view.slot: (slot, 0) for slot, view in staged.items()})
        stages = [*plan.stages, *stages]
        lives = lifetimes(stages)
        lives = {
            s: life for s, life in lives.items() if s >= FIRST_VIRTUAL and s not in self._moves
        }
        if sum(sizes[slot] for slot in lives) >> 62:
            raise invalid("the workspace would have more than 2^62 bytes")
        places, plan.workspace = offsets(lives, sizes)
        plan.pieces = [Piece(offset, sizes[s], lives[s][0]) for s, offset in places.items()]
        shifts = {slot: -view.extent[0] for slot, view in staged.items()}
        moves = {s: (layout.WORKSPACE, offset + shifts.get(s, 0)) for s, offset in places.items()}
        plan.stages = relocated(stages, self._moves | moves)
        return plan

    def _plan(self, twins: dict[int, int], staged: set[int]) -> Plan:
        first = FIRST_VIRTUAL + len(self._sizes)
        copies = {first + number: self._tensors[number] for number in sorted({*twins, *staged})}
        return self._laid_out(self._steps.stages, copies)

    def _for_overlap(self, frame: bytearray) -> Program:
        """Steps see what earlier ones wrote in place, which a copy made first would not show."""
        met = aliasing.meetings(self._spans(frame), self._updated) if self._updated else ()
        twins, others = aliasing.resolve(met, self._tensors, self._operands.written)
        for number in (*dict(twins), *others):
            name = self._tensors[number].name
            raise invalid(f"{name} overlaps an array that the function writes in place")
        return super()._for_overlap(frame)

    def _fixed_value(self, scalar: View) -> complex | None:
        return self._cells[scalar].item() if scalar in self._cells else super()._fixed_value(scalar)

    def operands(
        self, values: list[Any], given: Sequence[Any], outs: Sequence[Array] | None
    ) -> list[Any]:
        """All the operands, from the converted arguments. It runs the steps for new constants."""
        values += self._tail
        for number, recipe in self._recipes:
            values[number] = recipe(values)
        values += outs or ()
        for allocate, shape, dtype in self._allocators:
            values.append(allocate(shape, dtype))
        known, memory = self._kept
        if self._setup:
            constants = [given[number] for number in self._constant_numbers]
            if known is None or not all(map(is_, known, constants)):
                memory = new_bytes(self._kept_size + ALIGNMENT)
                memory = memory[-memory.ctypes.data % ALIGNMENT :][: self._kept_size]
                operands = [*values, memory]
                run_now(self._setup, self._bind(self.table, *operands), self, operands)
                self._kept = constants, memory
        values.append(memory)
        return values

    @property
    def setup_cost(self) -> tuple[int, float]:
        """The bytes and nanoseconds that it takes to derive values from the constants."""
        setup = self._setup
        return (self._kept_size + setup.workspace, setup.nanoseconds) if setup else (0, 0)

    def forget_kept(self) -> None:
        self._kept = None, np.empty(0, np.uint8)

    def results(self, operands: Sequence[Any], frame: bytearray | None) -> Any:
        if self._only is not None:
            return operands[self._only]
        if frame is None and self.is_counted:
            raise invalid("the size of the result depends on the data, so it cannot be queued")

        def leaf(number: int | None, fixed: Any) -> Any:
            value = fixed if number is None else operands[number]
            if number is None or type(value) is not np.ndarray:
                return value
            if number not in self._counted:
                return public(value)
            (axis, holder, place), shape = self._counted[number], list(value.shape)
            shape[axis] = min(shape[axis], int(operands[holder][place]))
            return trimmed(public(value), tuple(shape), is_fresh=True)

        return rebuild(self._structure, (leaf(*result) for result in self._results))

    def promise_shapes(self, arguments: Sequence[Any], frame: bytearray) -> None:
        """Results of unknown size are always the library's own arrays, which have no descriptor."""
