"""A finished trace, planned for the layouts of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from aclops.calls import aliasing
from aclops.calls.bound import BoundCall, Place
from aclops.calls.operands import allocator, check_output, number_of, shaped_like
from aclops.calls.results import trimmed
from aclops.codegen.threads import get_num_threads
from aclops.core import frame as layout
from aclops.core.dtypes import BFLOAT16, Array
from aclops.core.node import Result
from aclops.core.overlap import same_layout
from aclops.core.plan import Piece, Plan
from aclops.core.status import bad_parameter, invalid
from aclops.core.view import View
from aclops.executor.foreign import public
from aclops.executor.observers import observers, tell
from aclops.executor.program import Program
from aclops.executor.stream import Stream
from aclops.graph import tasks
from aclops.graph.constants import Setup, Store
from aclops.graph.fusion import fused
from aclops.graph.layout import Stages, lifetimes, mentioned, offsets, relocated
from aclops.graph.records import FIRST_VIRTUAL, Variable, without_collections
from aclops.graph.sandbox.effects import Template
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer
from aclops.kernels.elementwise.copy import copy, unbroadcast
from aclops.ops.checks import require


class PythonStep(NamedTuple):
    name: str
    build: Callable[[Sequence[Any], Sequence[Array]], Any]
    places: Sequence[int]  # of the copies that it gets
    are_used_later: Sequence[bool]  # what those are copies of
    answers: Sequence[int]
    has_users_code: bool


class GraphCall(BoundCall):
    """Its operands are the arguments, those that the trace added, the outputs, and last the
    packings of its constants. Make it while the tracer is active."""

    def __init__(
        self, owner: Any, tracer: Tracer, arguments: int, outcome: Template,
        outs: Sequence[Array] | None, store: Store,
    ) -> None:  # fmt: skip
        self.name, given = owner.__name__, tracer.given
        self.launchers: Collection[object] = [owner]
        self._cells, self._claimed = given.cells, dict[int, int]()
        self._updated, self._locks = set(given.operands.written), tuple(tracer.locks)
        self._pins = [(k, given.sources[k].name, saved) for k, saved in tracer.pins.items()]
        self._frozen = [frozen for frozen in tracer.frozen if frozen.arrays]
        self._counted: dict[int, tuple[int, int, int]] = {}  # axis, operand and place of the count
        self._first_output, self._build = len(given.values), outcome.build
        self._effects, self._reads_values = outcome.effects, outcome.reads_values
        require(
            outs is None or len(outs) == outcome.returned,
            f"out must have {outcome.returned} arrays",
        )
        if outs is not None and tracer.requests:
            raise invalid(f"it uses {tracer.requests[0].name}, which runs in Python: give no out")
        self._sized: dict[Variable, int] = {}
        steps = [self._place(tracer, r.template.tensors, 0, ()) for r in tracer.requests]
        self._results = self._place(tracer, outcome.tensors, arguments, outs or ())
        self.is_counted = bool(self._counted)
        self._unwritten = range(self._first_output + len(outs or ()), len(given.operands.views))
        self.fresh = [view for view in given.operands.views[self._unwritten.start :] if view]
        # Most functions return one array, and that as it is.
        is_plain = outcome.is_one_tensor and not self.is_counted
        view = given.operands.views[self._results[0]] if is_plain else None
        self._only = self._results[0] if view and view.dtype is not BFLOAT16 else None
        self._allocators = [allocator(view) for view in self.fresh]
        bound = {number for number, _ in given.recipes} | set(given.sources)
        tail = enumerate(given.values[: self._first_output])
        self.tail = [None if k in bound else value for k, value in tail][arguments:]
        self._recipes = given.recipes

        self._cuts: list[int] = []  # the stages up to the end of each segment
        self._steps = self._lowered(tracer)
        self._python_steps = [
            PythonStep(
                r.name,
                r.template.build,
                places,
                self._later(tracer, k),
                r.answers,
                r.has_users_code,
            )
            for k, (r, places) in enumerate(zip(tracer.requests, steps, strict=True))
        ]
        self._sizes = {slot: storage.size for slot, storage in tracer.storages.items()}
        self._lay_out_constants(tracer, store)
        self.store = store
        self.declared: dict[int, str] = {}  # the names of the operands that `constants=` lists
        super().__init__(
            given.operands, tracer.recorder.checks, self._tensor_places(tracer, arguments)
        )
        bind = self._bind
        if self._setup:
            self._bind = lambda *operands: bind(*operands) + operands[-1].words
        self.frame_of = self._bind

    def _later(self, tracer: Tracer, step: int) -> list[bool]:
        calls = [call for call in tracer.recorder.calls if call.segment > step]
        used = set(self._claimed).union(*(call.reads for call in calls))
        return [
            source.is_operand or source.slot in used for source in tracer.requests[step].sources
        ]

    def _lay_out_constants(self, tracer: Tracer, store: Store) -> None:
        views, steps = tracer.given.operands.views, self._steps
        once, always = (mentioned([*chain(*stages)]) for stages in (steps.setup, steps.stages))
        used = once | always
        for number in tracer.given.sources.keys() - self._updated:
            is_unused = layout.slot_of(number) not in used
            if is_unused and (view := views[number]) and not view.is_scalar:
                views[number] = None  # it was only reached, and may overlap anything
        self._moves = {slot: (to, 0) for slot, to in self._claimed.items()}
        constants = [view for view in views if view and view.slot in tracer.constants]
        setup = Setup(store, steps, steps.setup, constants, self._sizes, always)
        self._setup = setup if setup.recipes else None
        views += [None] * bool(self._setup)
        for slot, (number, offset) in setup.moves.items():
            self._moves[slot] = layout.slot_of(len(views) + number), offset
        self.is_prepared = not (self._setup or self._pins or self._effects or self._frozen)

    def _place(
        self, tracer: Tracer, tensors: Sequence[Traced], arguments: int, outs: Sequence[Array]
    ) -> list[int]:
        """The operand of each tensor. The first go to `outs`."""
        operands, placed = tracer.given.operands, []
        for tensor, given in zip_longest(tensors, outs):
            variable = tracer.variable_of(tensor, is_final=given is None)
            view, storage = variable.view, variable.storage
            is_argument = storage.is_operand and number_of(view) < arguments and not storage.is_lent
            if given is None and is_argument and operands.views[number_of(view)] == view:
                placed.append(number_of(view))
                continue
            if variable not in self._sized:
                order = view.order if storage.is_covered_by(view) else None
                wanted = Result(view.shape, view.dtype, order)
                out = (
                    operands.allocate(wanted, "out")
                    if given is None
                    else operands.add(given, "out")
                )
                check_output(out := shaped_like(out, wanted), wanted, "out")
                number = self._store(tracer, variable, out)
                if variable.counted:
                    self._sized[variable] = number
            placed.append(self._sized.get(variable) or number)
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
        plan.constants += self._cells.values()
        given = tracer.given.operands.views[: self._first_output]
        plan.labels = {view.slot: view.name for view in given if view}
        written = {layout.slot_of(number) for number in tracer.given.operands.written}
        calls = tasks.live_calls(tracer.recorder.calls, written | set(self._claimed))
        # For the checker. A traced number would keep the tracer alive.
        self.calls = [call._replace(numbers=()) if call.numbers else call for call in calls]
        self.storages = tracer.storages
        segments = {task: call.segment for call in calls for task in plan.tasks_of(call)}
        constants = set(tracer.constants)
        once, always = tasks.split_constant(list(segments), constants, self._claimed)
        with plan.once():
            for task in fused(once, tracer.storages, set().union(*(t.reads for t in always))):
                plan.finish(task)
        plan.constant_slots = constants
        for segment in range(len(tracer.requests) + 1):
            later = (task.reads for task in always if segments[task] > segment)
            own = [task for task in always if segments[task] == segment]
            for task in fused(own, tracer.storages, set(self._claimed).union(*later)):
                plan.finish(task)
            self._cuts.append(len(plan.stages))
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

    def _laid_out(self, stages: Stages, staged: dict[int, View]) -> Plan:
        """`staged` has the inputs that are read from copies, by the slots of those."""
        sizes = self._sizes | {
            slot: view.extent[1] - view.extent[0] for slot, view in staged.items()
        }
        plan = Plan(self._steps.workers)
        plan.faults, plan.constants = self._steps.faults, list(self._steps.constants)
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

    def _lower(self, twins: dict[int, int], staged: set[int]) -> Program:
        with without_collections():
            return super()._lower(twins, staged)

    def _for_overlap(self, frame: bytearray) -> Program:
        """Steps see what earlier ones wrote in place, which a copy made first would not show."""
        met = aliasing.meetings(self._spans(frame), self._tensors, self._updated)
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
        """All the operands, from the converted arguments and the tail."""
        if observers and self.declared:
            tell("declared", self, values, given)
        for number, recipe in self._recipes:
            values[number] = recipe(values)
        values += outs or ()
        for allocate, shape, dtype in self._allocators:
            values.append(allocate(shape, dtype))
        if self._setup:
            values.append(self._setup.bound(given))
        return values

    def has_its_pins(self, operands: Sequence[Any]) -> bool:
        return all(operands[number].tobytes() == saved for number, _, saved in self._pins)

    def check_repeatable(self, what: str) -> None:
        """Refuses if a launch alone does not do all that the function does."""
        if self._python_steps:
            raise invalid(
                f"it uses {self._python_steps[0].name}, which runs in Python, so it {what}"
            )
        if self._effects:
            raise invalid(
                f"it changes {self._effects[0]}, which only Python can do, so it {what}: keep that "
                "state in an array, and update it in place"
            )

    def pack(self, operands: Sequence[Any], stream: Stream | None) -> None:
        if self._setup and not operands[-1].is_ready:
            self._setup.fill(self, operands[-1], operands, stream)

    def program_of(self, setup: Stages) -> Program:
        return Program(self._laid_out(setup, {}))

    def _updates(self) -> set[int]:
        return self._updated

    def prepare(self, operands: Sequence[Any], stream: Stream | None) -> None:
        is_captured = stream is not None and stream._capture is not None
        if is_captured:
            self.check_repeatable("cannot be captured")
        if stream is not None and self._reads_values:
            raise invalid("it keeps a scalar that the launch computes, so it cannot be queued")
        if is_captured and self._frozen:
            raise bad_parameter("a custom kernel reads a global array: pass that as an argument")
        if not all(frozen.has_its_arrays() for frozen in self._frozen):
            raise bad_parameter("a global array of a custom kernel has changed: plan it again")
        for number, name, saved in self._pins:
            if is_captured or operands[number].tobytes() != saved:
                raise bad_parameter(
                    f"NumPy read {name} when the function was traced, so the graph serves only "
                    "those contents: plan it again, or compute that with aclops' functions"
                )
        self.pack(operands, stream)

    @property
    def setup_cost(self) -> tuple[int, float]:
        """The bytes and nanoseconds that it takes to derive values from the constants."""
        setup = self._steps.setup
        size = sum(self._sizes[slot] for slot in lifetimes(setup) if slot >= FIRST_VIRTUAL)
        return size, sum(step.nanoseconds for step in chain(*setup)) / self._steps.workers

    def _arrays(self, places: Sequence[int], operands: Sequence[Any]) -> list[Array]:
        arrays = [public(operands[number]) for number in places]
        for k, number in enumerate(places) if self._counted else ():
            if number in self._counted:
                (axis, holder, place), shape = self._counted[number], list(arrays[k].shape)
                shape[axis] = min(shape[axis], int(operands[holder][place]))
                arrays[k] = trimmed(arrays[k], tuple(shape), is_fresh=True)
        return arrays

    def results(self, operands: Sequence[Any], frame: bytearray | None) -> Any:
        """It also makes the changes that the function makes to Python's objects."""
        if self._only is not None:
            return operands[self._only]
        return self._build(operands, self._arrays(self._results, operands))

    def promise_shapes(self, arguments: Sequence[Any], frame: bytearray) -> None:
        """Results of unknown size are always the library's own arrays, which have no descriptor."""
