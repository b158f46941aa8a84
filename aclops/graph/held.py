"""The arrays that a traced function uses without being given them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from aclops.calls.convert import to_tensor
from aclops.calls.kinds import layout
from aclops.calls.operands import view_of
from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.core.formats import PLAIN
from aclops.core.overlap import overlap
from aclops.graph.records import Variable
from aclops.graph.sandbox.guards import Guards, Source
from aclops.graph.tensor import Traced
from aclops.ops.checks import require


def bases(array: Array) -> list[Array]:
    """The array, and those that it is a view of."""
    found = [array]
    while isinstance(found[-1].base, np.ndarray):
        found.append(found[-1].base)
    return found


def _can_serve(whole: Array, view: Array) -> bool:
    is_dense = whole.flags.owndata or whole.flags.c_contiguous or whole.flags.f_contiguous
    is_alike = type(whole) is np.ndarray and whole.dtype == view.dtype and whole.flags.writeable
    return bool(is_dense and is_alike and view.size)


def view_in(whole: Variable, memory: Array, array: Array, name: str) -> Variable:
    """For an array that lies in `memory`, as which `whole` starts."""
    offset = whole.view.offset + bridge().address(array) - bridge().address(memory)
    view = replace(view_of(array, name, whole.storage.slot), offset=offset)
    return Variable(view, whole.storage, is_read_only=not array.flags.writeable)


class HeldArrays:
    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer
        self.weights: list[Variable] = []  # those that are being differentiated
        self._wholes: dict[int, tuple[Variable, Source | None]] = {}  # by id
        self._snapshots: dict[Hashable, tuple[Variable, Array]] = {}

    def stand_in(self, item: Any, source: Source, guards: Guards) -> Traced:
        """For one that each call finds at `source`. All views of an array share its operand."""
        name, array = source.name, to_tensor(item, source.name, PLAIN)
        check_plain(item, name)
        view_of(array, name)
        if array is not item:
            source = Source(name, "{}({}, {}, {})", to_tensor, source, name, PLAIN)
        guards.laid_out(source, array)
        *views, whole = bases(array)
        place = Source(name, "{}" + ".base" * len(views), source)
        if not (views and _can_serve(whole, array)):
            whole, place = array, source
        if id(whole) in self._wholes:
            guards.require("{} is {}", place, self._wholes[id(whole)][1])
        else:
            self._wholes[id(whole)] = self._tracer.given.add(whole, name, place), place
            self._wholes[id(whole)][0].storage.roots = frozenset()
            if whole is not array:
                guards.laid_out(place, whole)
        variable = view_in(self._wholes[id(whole)][0], whole, array, name)
        variable.is_held = True
        if whole is array:
            variable.is_read_only = False  # each call checks its operands
        else:
            distance = variable.view.offset
            guards.of_type(place, whole)
            guards.require("{0}({1}) - {0}({2}) == {3}", bridge().address, source, place, distance)
            guards.if_written(variable.storage, source, array)
        return Traced(self._tracer, variable)

    def live(self, array: Array, name: str) -> Traced:
        """For state of the library's own."""
        if id(array) not in self._wholes:
            self._wholes[id(array)] = self._tracer.given.add(array, name), None
        return Traced(self._tracer, self._wholes[id(array)][0])

    def snapshot(self, array: Array, name: str) -> Variable:
        """The present contents of any other array, which NumPy may go on to change."""
        view_of(array, name)
        once = array[tuple(slice(None if s else 1) for s in array.strides) or ...]
        key = bridge().address(array), layout(array)
        if key not in self._snapshots or self._snapshots[key][1].tobytes() != once.tobytes():
            copy = once.copy("K")
            variable = self._tracer.given.add(copy, f"an array that the function makes ({name})")
            variable.storage.is_snapshot, variable.storage.roots = True, frozenset()
            view = variable.view if once.shape == array.shape else variable.view.expand(array.shape)
            self._snapshots[key] = Variable(view.named(name), variable.storage), copy
        return self._snapshots[key][0]

    def for_gradient(self, variable: Variable) -> Variable:
        """Another name for a weight is that weight. Any other view of it would be missed."""
        for weight in self.weights:
            if weight.view == variable.view:
                return weight
            is_apart = weight.storage is not variable.storage or not overlap(
                weight.view, variable.view
            )
            require(
                is_apart,
                f"{variable.view.name} is a view of a weight, which its gradient would miss",
            )
        return variable


def check_plain(item: Any, name: str) -> None:
    kind = type(item)
    is_plain = not isinstance(item, np.ndarray) or kind.__mul__ is np.ndarray.__mul__
    require(is_plain, f"{name} is a {kind.__name__}, with arithmetic of its own: use np.asarray")
