"""What graphs derive from their constants, such as packed weights. One copy serves all shapes."""

from __future__ import annotations

import itertools
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.plan import ALIGNMENT, FaultNumber, Plan, round_up
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.memory import new_bytes
from aclops.executor.stream import Stream
from aclops.executor.tasks import Launch, Wait
from aclops.graph.layout import Stages, mentioned
from aclops.graph.records import FIRST_VIRTUAL


class Recipe(NamedTuple):
    """Steps that read only constants, and share no memory with other such steps."""

    stages: Stages
    size: int  # of what launches read


def _connected(stages: Stages) -> list[Stages]:
    """Groups the stages that share memory other than operands."""
    parents, firsts = list(range(len(stages))), dict[int, int]()

    def root(number: int) -> int:
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    for number, stage in enumerate(stages):
        for slot in mentioned(stage):
            if slot >= FIRST_VIRTUAL:
                parents[root(firsts.setdefault(slot, number))] = number
    groups: dict[int, Stages] = {}
    for number, stage in enumerate(stages):
        groups.setdefault(root(number), []).append(stage)
    return list(groups.values())


def _described(
    stages: Stages, faults: Sequence[str], tables: Mapping[int, Array]
) -> tuple[list[Any], list[int]]:
    """Their words, less what differs between graphs, and their slots in the order of use."""
    found, numbers = list[Any](), {frame.ZERO: 0}
    for step in itertools.chain(*stages):
        binding = step.binding
        words: list[Any] = [faults[w - 1] if type(w) is FaultNumber else w for w in binding.words]
        for place in binding.places:
            words[place] = numbers.setdefault(words[place], len(numbers))
            if not words[place] and words[place + 1] in tables:
                words[place + 1] = tables[words[place + 1]].tobytes()
        found += binding.address, step.items, words
    return found, list(numbers)[1:]


class Packed:
    """The results of one recipe, filled in stream order by the first launch that needs them."""

    def __init__(self, memory: Array) -> None:
        self.memory, self.is_ready = memory, False
        self.queued: tuple[Stream, weakref.ref[_Packing]] | None = None


class _Packing(Launch):
    fills: Collection[Packed]

    def run(self) -> None:
        has_memory = self.memory is not None
        super().run()
        for packed in self.fills:
            packed.is_ready = has_memory
        self.fills = ()


class Packings:
    """Those of one graph, for some constants. `forget` is called when one of those dies."""

    def __init__(
        self, constants: Sequence[Any], places: dict[str, int], packed: dict[str, Packed],
        forget: Callable[[Any], Any],
    ) -> None:  # fmt: skip
        self.ids, self.places = [*map(id, constants)], places  # the id in each place
        self.packed, self.is_ready = packed, False
        # They extend the frame. As operands, each launch would compare them for overlap.
        words = [(bridge().address(each.memory), 0) for each in packed.values()]
        self.words = np.array(words, np.int64).tobytes()
        self._watched = [
            weakref.ref(item, forget) if type(item).__weakrefoffset__ else item
            for item in constants
        ]


class Store:
    """Lets the graphs of a function or a model share what they pack. It keeps nothing alive."""

    def __init__(self) -> None:
        self.setups: weakref.WeakSet[Setup] = weakref.WeakSet()
        # Filling may wait for a stream, which must not stop another thread from planning.
        self.lock, self.filling = threading.RLock(), threading.RLock()

    def keep(self, is_wanted: Callable[[Packings], bool]) -> list[Packings]:
        """Gives the packings that are wanted, and has the graphs forget the others."""
        with self.lock:
            for setup in self.setups:
                if (packings := setup.packings) and not is_wanted(packings):
                    setup.forget()
            return [*filter(None, (setup.packings for setup in self.setups))]


class Setup:
    """The steps of a graph that read only its constants, as recipes.

    A recipe's key has its steps and the places of its constants. A place is a position among the
    constants with a layout, and holds one array at a time in all graphs of the store.
    """

    def __init__(
        self, store: Store, plan: Plan, stages: Stages, constants: Sequence[View],
        sizes: Mapping[int, int], used: Collection[int],
    ) -> None:  # fmt: skip
        """`used` has the slots that the other steps mention."""
        self._store, self.recipes = store, dict[str, Recipe]()
        self.packings: Packings | None = None
        self.moves: dict[int, tuple[int, int]] = {}  # a slot's recipe, and its offset there
        tables = {a.ctypes.data: a for a in plan.constants if isinstance(a, np.ndarray)}
        counts, numbers, sources = Counter[str](), dict[str, int](), dict[str, int]()
        places = {}
        for view in constants:
            counts[view.name] += 1
            place = view.name, counts[view.name], view.dtype, view.shape, view.strides
            places[view.slot] = repr(place)
        for group in _connected(stages):
            words, slots = _described(group, plan.faults, tables)
            if not (kept := [slot for slot in slots if slot >= FIRST_VIRTUAL and slot in used]):
                continue
            roles = [places.get(slot) or (sizes[slot], slot in used) for slot in slots]
            key = sys.intern(repr((roles, words)))
            number, size = numbers.setdefault(key, len(numbers)), 0
            for slot in kept:
                self.moves[slot] = number, size
                size += round_up(sizes[slot], ALIGNMENT)
            self.recipes.setdefault(key, Recipe(group, size))
            sources |= {places[s]: (s - frame.OPERANDS) // 2 for s in slots if s in places}
        self._places, picked = list(sources), list[Any](sources.values())
        self._pick = itemgetter(*picked + (picked[:1] or [slice(0)]))  # two or more give a tuple

    def forget(self) -> None:
        self.packings = None

    def bound(self, given: Sequence[Any]) -> Packings:
        """For the leaves of a call's arguments."""
        packings = self.packings
        if packings is None or packings.ids != [*map(id, self._pick(given))]:
            with self._store.lock:
                self.packings = packings = self._found(self._pick(given))
                self._store.setups.add(self)
        return packings

    def _found(self, items: Sequence[Any]) -> Packings:
        ids, known = dict(zip(self._places, map(id, items), strict=False)), dict[str, Packed]()

        def agrees(other: Packings) -> bool:
            return all(ids.get(place, item) == item for place, item in other.places.items())

        for other in self._store.keep(agrees):
            known |= other.packed
        sizes = {key: recipe.size for key, recipe in self.recipes.items() if key not in known}
        # In one block, since only a large one gets huge pages.
        memory = new_bytes(sum(sizes.values()) + ALIGNMENT)
        start = -bridge().address(memory) % ALIGNMENT
        for key, size in sizes.items():
            known[key], start = Packed(memory[start : start + size]), start + size
        forget = weakref.WeakMethod(self.forget)
        packed = {key: known[key] for key in self.recipes}
        return Packings(items, ids, packed, lambda _: (f := forget()) and f())

    def fill(
        self, call: Any, packings: Packings, operands: Sequence[Any], stream: Stream | None
    ) -> None:
        """Runs or queues the recipes that no launch has."""
        is_captured, awaited = stream is not None and stream._capture is not None, set[Packed]()
        with self._store.filling:
            queued = (each.queued for each in packings.packed.values() if each.queued)
            for task, other in {reference(): other for other, reference in queued}.items():
                if task is None or task.done:
                    continue
                if stream is None or is_captured:
                    other._drain(last=task)
                else:
                    awaited.update(task.fills)
                    stream._submit(Wait(task))
            missing = {k: p for k, p in packings.packed.items() if not (p.is_ready or p in awaited)}
            if not missing:
                packings.is_ready = not awaited
                return
            stages = [stage for key in missing for stage in self.recipes[key].stages]
            program, words = call.program_of(stages), call.frame_of(call.table, *operands)
            if stream is None:
                run_now(program, words, call, operands)
                for packed in missing.values():
                    packed.is_ready = True
                return
            workspace = new_bytes(program.workspace)
            place = call, program, words, bridge().address(workspace), (operands, workspace)
            if is_captured:  # each replay packs, so the memory must be its own
                self._store.keep(lambda p: {*missing.values()}.isdisjoint(p.packed.values()))
                stream._submit(Launch(*place))
                return
            packing = _Packing(*place)
            packing.fills = list(missing.values())
            for packed in packing.fills:
                packed.queued = stream, weakref.ref(packing)
            stream._submit(packing, is_small=program.is_small)
