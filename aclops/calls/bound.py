"""What calls of operators and of graphs share: binding operands, and planning for their overlap."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from aclops.calls import aliasing
from aclops.calls.operands import Operands, number_of
from aclops.codegen.activity import planning
from aclops.codegen.bridge import bridge
from aclops.core import frame as layout
from aclops.core.dtypes import UINT8, Array
from aclops.core.literals import literal_value
from aclops.core.nested import leaves
from aclops.core.node import Check
from aclops.core.overlap import overlap, overlaps_itself
from aclops.core.plan import Plan
from aclops.core.status import bad_parameter, invalid, out_of_memory
from aclops.core.view import View
from aclops.executor import descriptors
from aclops.executor.foreign import public
from aclops.executor.program import Program
from aclops.ops.checks import require

_MAX_OVERLAPS = 32
_MAX_WORKSPACE = 1 << 56

# A tensor parameter: its position, its views, and "inputs", "outputs" or both.
Place = tuple[int, Any, str]


class BoundCall(ABC):
    name: str
    is_prepared = True  # else `prepare` comes before each launch of an executor
    _locks: Sequence[Any] = ()  # each launch holds them

    def __init__(self, operands: Operands, checks: Iterable[Check], places: list[Place]) -> None:
        self._operands, self._tensors, self._places = operands, operands.tensors(), places
        for number in operands.written:
            view = self._tensors[number]
            require(
                not overlaps_itself(view), f"{view.name} overlaps itself: strides {view.strides}"
            )
        self._extents = [(k, *view.extent) for k, view in self._tensors.items() if view.size]
        self.checks = [
            (check, [(number_of(view), self._fixed_value(view)) for view in check.scalars])
            for check in checks
        ]
        self.table, self._bind = operands.table(), bridge().bind
        self._by_addresses: dict[Hashable, Program] = {}
        self._by_overlap: dict[Hashable, Program] = {}
        self._address_words = np.array([layout.OPERANDS + 2 * k for k in self._tensors], np.intp)
        self._latest: tuple[bytes, Program | None] = b"", None

    @abstractmethod
    def _plan(self, twins: dict[int, int], staged: set[int]) -> Plan:
        """For inputs that are the very same memory as an output, and others that one overlaps."""

    def prepare(self, operands: Sequence[Any], stream: Any) -> None:  # noqa: B027
        """Raises AclError if the launch must not happen."""

    def _fixed_value(self, scalar: View) -> complex | None:
        return literal_value(scalar)

    def objection(self, operands: Sequence[Any]) -> str:
        """The message of the first check that the scalars fail, if any."""
        for check, sources in self.checks:
            values = [operands[number] if fixed is None else fixed for number, fixed in sources]
            if not check.holds(*values):
                return check.message.format(*values)
        return ""

    def program(self, in_place: bool = False) -> Program:
        """For operands that do not overlap, unless the first and the last have one address."""
        last = len(self._operands.views) - 1
        met = (last, 0, 0) if last in self._operands.written else (0, last, 0)
        return self._for_meetings([met] * in_place, int(in_place))

    def bind(self, operands: Sequence[Any]) -> tuple[Program, bytearray]:
        """The frame for these operands, and the program for the way that they overlap."""
        frame = self._bind(self.table, *operands)
        if self.checks and (message := self.objection(operands)):
            raise invalid(message)
        program = None if frame[0] else self._by_addresses.get(frame[1])
        return program or self._look_closer(operands, frame), frame

    def _look_closer(self, operands: Sequence[Any], frame: bytearray) -> Program:
        for number in self._operands.written if frame[2] else ():
            if not operands[number].flags.writeable:
                raise invalid(f"{self._tensors[number].name} is read-only")
        # A loop over long lists binds the same memory each time, and need not sort it again.
        addresses = np.frombuffer(frame, np.int64)[self._address_words].tobytes()
        known, program = self._latest
        if program is None or known != addresses:
            program = self._for_overlap(frame)
            self._latest = addresses, program
        return program

    def _for_overlap(self, frame: bytearray) -> Program:
        met = aliasing.meetings(self._spans(frame), self._tensors, self._operands.written)
        return self._for_meetings(met, met if frame[0] else frame[1])

    def _for_meetings(self, met: Sequence[aliasing.Meeting], key: Hashable) -> Program:
        program = self._by_addresses.get(key)
        if program is None:
            if len(self._by_addresses) > _MAX_OVERLAPS:
                self._by_addresses, self._by_overlap = {}, {}
            shared = aliasing.resolve(met, self._tensors, self._operands.written)
            program = self._by_overlap.get(shared) or self._lower(dict(shared[0]), set(shared[1]))
            self._by_addresses[key] = self._by_overlap[shared] = program
        return program

    def _spans(self, frame: bytearray) -> list[tuple[int, int, int, int]]:
        addresses = memoryview(frame).cast("q")[layout.OPERANDS :: 2]
        return [
            (addresses[k] + low, addresses[k] + high, addresses[k], k)
            for k, low, high in self._extents
        ]

    def touches(self, frame: bytearray, start: int, size: int) -> bool:
        """Whether an operand has one of these bytes."""
        return any(
            overlap(self._tensors[number], View(0, UINT8, (size,), (1,)), start - address)
            for low, high, address, number in self._spans(frame)
            if low < start + size and start < high
        )

    def _lower(self, twins: dict[int, int], staged: set[int]) -> Program:
        with planning(self.name):
            plan = self._plan(twins, staged)
            if plan.workspace > _MAX_WORKSPACE:
                raise out_of_memory(f"the workspace would have {plan.workspace} bytes")
            return Program(plan, self._locks)

    def inputs(self) -> set[int]:
        """The operands whose values can reach an output. That includes what it updates in part."""
        unwritten = set(range(len(self._operands.views))) - self._operands.written
        return unwritten | self._updates()

    def _updates(self) -> set[int]:
        given = leaves([views for _, views, roles in self._places if "inputs" in roles])
        return {number_of(view) for view in given if isinstance(view, View)}

    def outputs(self, operands: Sequence[Any]) -> tuple[Array, ...]:
        return tuple(public(operands[number]) for number in sorted(self._operands.written))

    def redirect(
        self, arguments: Sequence[Any], place: Sequence[int], among: str, data: Any
    ) -> tuple[int, Array]:
        """For a tensor parameter and perhaps an entry in it: its operand, moved to `data`."""
        places = [(position, view) for position, view, roles in self._places if among in roles]
        if not 0 <= place[0] < len(places):
            raise bad_parameter(
                f"index is {place[0]}, but there are {len(places)} {among or 'tensors'}"
            )
        position, view = places[place[0]]
        source = arguments[position] if arguments else None
        if len(place) > 1:
            if type(view) is not tuple or not 0 <= place[1] < len(view):
                raise bad_parameter(f"tensor {place[0]} is not a list with an entry {place[1]}")
            entries = getattr(source, "_value", source)
            view, source = view[place[1]], entries[place[1]] if entries else None
        if not isinstance(view, View) or view.is_scalar:
            raise bad_parameter(f"tensor {place[0]} is null or a list")
        offset = source._offset if type(source) is descriptors.Tensor else 0
        return number_of(view), descriptors.view_in(data, view, offset)
