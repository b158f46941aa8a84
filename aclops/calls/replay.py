"""Makes new shapes cheap: records the planner once for a class of calls, and replays it.

A class has one set of ranks, dtypes and settings. Its calls differ in their numbers: lengths,
strides and the larger integer arguments. Those that have differed so far are recorded as sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.operands import Layout
from aclops.calls.planned import PlannedCall
from aclops.codegen.activity import planning
from aclops.codegen.bridge import bridge
from aclops.codegen.traced import identify
from aclops.core.nested import leaves
from aclops.core.sizes import Recording, Size, value_of
from aclops.executor.program import Program
from aclops.ops.declare import Form

_MAX_RECORDINGS, _MAX_NUMBERS = 64, 512
# Recording pays only if replays follow, so a class must earn it. The unit is a plain planning.
_CREDIT, _PRICE, _FOR_PLANNING, _FOR_REPLAY = 40, 5, 0.125, 1
# A decoder's next token comes within so many new shapes of any class, and the next prompt does not.
# A class that misses less often, or has no room left, is recorded once its plannings have cost as
# much as that would.
_SOON, _PATIENCE = 256, 12
_new_shapes = count()


def _with_numbers(value: Any, numbers: Any) -> Any:
    """A converted argument with other numbers, and without its data."""
    if numbers is None:
        return value
    if isinstance(value, np.ndarray | Layout):
        return Layout(numbers[0], numbers[1], value.dtype)
    return tuple(map(_with_numbers, value, numbers)) if type(value) is tuple else numbers


def _symbolic(value: Any, numbers: Any, path: str, size: Callable[..., Any]) -> Any:
    """`numbers`, where `size` has replaced each. A stride may be known from the other axes."""
    if type(numbers) is not tuple:
        return size(path, numbers)
    if type(value) is tuple:
        pairs = enumerate(zip(value, numbers, strict=True))
        return tuple(_symbolic(*pair, f"{path}[{k}]", size) for k, pair in pairs)
    (lengths, steps), spans = numbers, {value.dtype.itemsize: value.dtype.itemsize}
    shape, strides = [size(f"{path}[0][{k}]", n) for k, n in enumerate(lengths)], [*steps]
    for k in sorted(range(len(shape)), key=lambda k: (abs(steps[k]), -k)):
        strides[k] = size(f"{path}[1][{k}]", steps[k], spans)
        spans[lengths[k] * steps[k]] = shape[k] * strides[k]
    return tuple(shape), tuple(strides)


def _contents(program: Program) -> list[Any]:
    """Equal for programs that do the same, wherever their own arrays lie."""
    found: list[Any] = [value_of(program.workspace), program.is_small, program.is_brief]
    for array in program.arrays:
        words = array.copy()
        for k, other in enumerate(program.arrays if array.dtype == np.int64 else ()):
            offsets = array - bridge().address(other)
            words = np.where((offsets >= 0) & (offsets <= other.nbytes), offsets + (k << 48), words)
        found.append(words.tobytes())
    return found


class _Recorded(NamedTuple):
    replay: Callable[[Any], Any]
    call: PlannedCall  # as it was for the numbers of the recording
    values: Any
    twin: CallClass | None  # for the same calls in place, unless it is for those


def _replay(
    plain: PlannedCall, values: Any, given: Any, recording: Recording, in_place: bool
) -> Any:
    """From a call's numbers to its parts, or to None."""
    recording.expect(given)
    call = plain.again(_with_numbers(values, given))
    program = call.program(in_place)
    # A replay uses the checks of the plain call. Comparing them pins the sizes that they hold.
    checks = [identify([check.holds for check, _ in each.checks]) for each in (call, plain)]
    if checks[0] != checks[1] or _contents(program) != _contents(plain.program(in_place)):
        raise TypeError("the plan is not the same with sizes")
    parts = (
        call.table, call.allocators, program.arrays, program.workspace, program.nanoseconds,
        program.is_small, program.is_brief,
    )  # fmt: skip
    return recording.function(parts, bridge().address)


def _planned(*paths: str) -> list[Any]:
    return [property(attrgetter(path)) for path in paths]


class _ReplayedProgram(Program):
    """It has only its words. The steps are planned if a display or an observer asks."""

    def __init__(self, recorded: _Recorded, numbers: Any, parts: Sequence[Any]) -> None:
        _, _, self.arrays, self.workspace, self.nanoseconds, self.is_small, self.is_brief = parts
        self.code, self.locks, self._source = self.arrays[-1], (), (recorded, numbers)

    @cached_property
    def call(self) -> PlannedCall:
        (_, like, values, _), numbers = self._source
        with planning(like.name):
            return like.again(_with_numbers(values, numbers))

    _full = property(lambda self: self.call.program(not self._source[0].twin))
    stages, workers, pieces, _faults, _constants = _planned(
        "_full.stages", "_full.workers", "_full.pieces", "_full._faults", "_full._constants"
    )


class ReplayedCall:
    """It stands for a `PlannedCall`, and makes one only for overlaps, errors and observers."""

    __slots__ = ("_in_place", "_like", "_program", "_twin", "allocators", "launchers", "table")
    is_counted, is_prepared = False, True

    def __init__(self, recorded: _Recorded, numbers: Any, parts: Sequence[Any]) -> None:
        self._like, self._program = recorded.call, _ReplayedProgram(recorded, numbers, parts)
        self.table, self.allocators, self.launchers = parts[0], parts[1], self._like.launchers
        self._in_place = recorded.twin is None
        self._twin: Any = None

    def bind(self, operands: Sequence[Any]) -> tuple[Program, bytearray]:
        like = self._like
        frame = like._bind(self.table, *operands)
        if frame[0] or (like.checks and like.objection(operands)):
            return self._program.call.bind(operands)
        if frame[1] == self._in_place:
            return self._program, frame
        if self._twin is None:
            recorded, numbers = self._program._source
            assert recorded.twin
            self._twin = recorded.twin.call(numbers, recorded.values, like._workers)
        return self._twin.bind(operands)  # type: ignore[no-any-return]

    name, results, outputs, _outputs, _counted = _planned(
        "_like.name", "_like.results", "_like.outputs", "_like._outputs", "_like._counted"
    )
    inputs, _plain = _planned("_like.inputs", "_program.call")
    touches, redirect, fresh, _places, _operands, _tensors, _spans = _planned(
        *map("_program.call.{}".format, (
            "touches", "redirect", "fresh", "_places", "_operands", "_tensors", "_spans",
        ))
    )  # fmt: skip


class CallClass:
    def __init__(self, form: Form, *, in_place: bool = False) -> None:
        self._form, self._credit = form, float(_CREDIT)
        self._twin = None if in_place else CallClass(form, in_place=True)
        self._recordings: list[_Recorded] = []  # the latest first
        self._constant: dict[str, int | None] = {}  # each number, until it has differed
        self._misses, self._latest_miss = 0, -_SOON  # since the last recording; among new shapes

    def call(self, numbers: Any, values: tuple[Any, ...], workers: int = 0) -> Any:
        """`values` are the converted arguments, and then `out`."""
        now = next(_new_shapes)
        for recorded in self._recordings:
            if parts := recorded.replay(numbers):
                self._credit += _FOR_REPLAY
                return ReplayedCall(recorded, numbers, parts)
        has_room = len(self._recordings) < _MAX_RECORDINGS
        is_due = self._misses >= _PATIENCE or (has_room and now - self._latest_miss < _SOON)
        self._misses, self._latest_miss = self._misses + 1, now
        with planning(self._form.name):
            values = values if self._twin else _with_numbers(values, numbers)
            plain = PlannedCall(self._form, values, workers)
            self._credit += _FOR_PLANNING
            is_few = len([*islice(leaves(numbers), _MAX_NUMBERS)]) < _MAX_NUMBERS
            if self._credit >= _PRICE and is_few and not plain.is_counted:
                # Whatever cannot work with sizes is planned plainly, and fails there if it must.
                with suppress(Exception):
                    self._record(plain, numbers, values, is_due=is_due)
        return plain

    def _record(self, plain: PlannedCall, numbers: Any, values: Any, *, is_due: bool) -> None:
        """Unless it is due, this only notes which numbers have differed."""
        recording, variables = Recording(), dict[int, Size]()

        def size(path: str, number: int | None, known: Mapping[int, Any] = {}) -> Any:
            if number is None or self._constant.setdefault(path, number) == number:
                return number
            self._constant[path] = None
            if number in (0, 1):
                return number
            if number not in known and number not in variables:
                variables[number] = Size(recording.atom(path, (), number))
            return known[number] if number in known else variables[number]

        with recording.opened():
            given = _symbolic(values, numbers, "numbers", size)
        if variables and is_due:
            self._credit, self._misses = self._credit - _PRICE, 0
            plain.program(not self._twin)  # first: it compiles, and no cache comes to hold a size
            with recording.opened():
                replay = _replay(plain, values, given, recording, not self._twin)
            recorded = _Recorded(replay, plain, _with_numbers(values, numbers), self._twin)
            self._recordings = [recorded, *self._recordings[: _MAX_RECORDINGS - 1]]
