"""A straight run of nodes, compiled once for each set of the shapes that it gets."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from aclops.codegen.threads import get_num_threads
from aclops.core.dtypes import Array
from aclops.core.view import Shape
from aclops.graph.constants import Store
from aclops.lite import roles
from aclops.lite.errors import MAX_KNOWN, check_size, need
from aclops.lite.file.records import DTYPES, FLOAT32, Graph, Node
from aclops.lite.launch import Launch, blanks
from aclops.lite.operators import OPERATORS, Role
from aclops.lite.translation import Scope

# Sets of shapes that stay planned: of a whole model, and of a part, which a loop may run.
_MAX_WHOLE_PLANS, _MAX_PART_PLANS = 32, 256

Layout = tuple[Shape, np.dtype[Any]]


class Plan(NamedTuple):
    launch: Launch
    layouts: dict[int, Layout]  # of the tensors that nodes make
    rounds: bool  # whether it may use Winograd's method
    counted: dict[int, int]  # results to cut, and their axes. The launch gives the lengths last


def _are_finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(x).all() for x in arrays if x.dtype.kind == "f")


@dataclass(eq=False)
class Compiler:
    """What the segments of a job share. Constants in `changing` cannot be packed."""

    graph: Graph
    training: bool
    changing: set[int]
    is_half: Callable[[Node], bool]
    threads: int
    store: Store = field(default_factory=Store)
    plans_made: int = 0
    _alone: dict[Node, Segment] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._cast = {node.outputs[0] for node in self.graph.nodes if node.type == "Cast"}

    def output_dtype(self, number: int, found: np.dtype[Any]) -> np.dtype[Any]:
        """Floats are given as the file declares them, however they were computed."""
        if found.kind != "f" or number in self._cast:
            return found
        declared = DTYPES.get(self.graph.tensors[number].data_type, FLOAT32)
        return declared if declared.kind == "f" else FLOAT32

    def alone(self, node: Node) -> Segment:
        if node not in self._alone:
            self._alone[node] = Segment(self, [node], None)
        return self._alone[node]

    def release(self, number: int) -> None:
        """For the rest of a run node by node: a constant may change from now on."""
        self.changing.add(number)
        self._alone = {node: s for node, s in self._alone.items() if number not in node.inputs}


class Segment:
    """It keeps the arrays of its constants: make a new one when any is replaced.

    Without `outputs` it gives all that its one node makes. With `inputs` it is a whole job.
    """

    def __init__(
        self, compiler: Compiler, nodes: Sequence[Node], outputs: Sequence[int] | None,
        inputs: Sequence[int] | None = None,
    ) -> None:  # fmt: skip
        self._compiler, self.nodes, self._outputs = compiler, nodes, outputs
        tensors, known = compiler.graph.tensors, roles.known(nodes)
        self._folded = {
            node
            for node in nodes
            if not OPERATORS[node.type].shape_only and not known.isdisjoint(node.outputs)
        }
        made = {number for node in nodes for number in node.outputs}
        read = (k for node in nodes if node not in self._folded for k in roles.operands_of(node))
        given = {k: tensors[k].value for k in (*read, *(outputs or ())) if k not in made}
        self._constants = {k: value for k, value in given.items() if value is not None}
        self._arrays, self._is_whole = list(self._constants.values()), inputs is not None
        self.inputs = [k for k in given if k not in self._constants] if inputs is None else inputs
        # Each of their values needs a plan of its own.
        self.settings = [
            k for k in sorted(known - made) if tensors[k].value is None or k in compiler.changing
        ]
        self._plans: dict[Hashable, Plan] = {}  # from the least to the most recently used
        self._latest: Hashable = None

    def plan(
        self, layouts: Sequence[Layout], settings: Sequence[Array] = (), may_round: bool = True
    ) -> Plan:
        """For the layouts of `inputs`, and the values of `settings`. It packs the weights."""
        key: Any = self._compiler.threads or get_num_threads(), may_round, *layouts
        if settings:
            key += tuple((x.shape, x.dtype, x.flat[:MAX_KNOWN].tobytes()) for x in settings)
        if key != self._latest:
            plan = self._plans.pop(key, None) or self._planned(layouts, settings, may_round)
            self._plans[key], self._latest = plan, key
            if len(self._plans) > (_MAX_WHOLE_PLANS if self._is_whole else _MAX_PART_PLANS):
                del self._plans[next(iter(self._plans))]
        return self._plans[key]

    def _planned(self, given: Sequence[Layout], settings: Sequence[Array], may_round: bool) -> Plan:
        own, graph = self._compiler, self._compiler.graph
        own.plans_made += 1
        for number, (shape, dtype) in zip(self.inputs, given, strict=True):
            check_size(graph.label(number), shape, dtype.itemsize)
        arrays = dict(zip(self.inputs, blanks(given), strict=True)) | self._constants
        known = dict(zip(self.settings, settings, strict=True))
        layouts, counted, rounds = dict[int, Layout](), dict[int, int](), False

        def traced(operands: list[Any]) -> list[Any]:
            nonlocal rounds
            values = dict(zip(arrays, operands, strict=True))
            scope = Scope(
                graph, values, known, own.training, own.is_half, may_round and not own.training
            )
            self._record(scope, layouts)
            rounds, numbers = scope.rounds, layouts if self._outputs is None else self._outputs
            results = [scope.stored(number) for number in numbers]
            if self._is_whole:
                pairs = zip(numbers, results, strict=True)
                return [x.astype(own.output_dtype(k, x.dtype), copy=False) for k, x in pairs]
            cuts = {at: scope.counts[k] for at, k in enumerate(numbers) if k in scope.counts}
            counted.update((at, cut.axis) for at, cut in cuts.items())
            return results + [cut.count for cut in cuts.values()]

        named = {f"{graph.label(k)} ({k})": array for k, array in arrays.items()}
        fixed = self._constants.keys() - own.changing
        constants = [at for at, k in enumerate(arrays) if k in fixed]
        launch = Launch(traced, named, constants, own.threads, own.store)
        return Plan(launch, layouts, rounds, counted)

    def _record(self, scope: Scope, layouts: dict[int, Layout]) -> None:
        first_update = next((n for n in self.nodes if roles.role(n) is Role.UPDATE), None)
        for node in self.nodes:
            if node is first_update and self._compiler.training:
                scope.detach()
            results = self._fold(node, scope) if node in self._folded else scope.record(node)
            layouts.update(zip(node.outputs, ((r.shape, r.dtype) for r in results), strict=False))

    def _fold(self, node: Node, scope: Scope) -> list[Array]:
        """Runs a node that makes a shape."""
        values, alone = {k: scope.known(k) for k in node.inputs}, self._compiler.alone(node)
        shapes = (shape for shape, _ in alone.plan_for(values).launch.layouts)
        is_small = all(np.prod(shape, dtype=float) <= MAX_KNOWN for shape in shapes)
        need(is_small, f"{node} makes a shape from more than {MAX_KNOWN} elements")
        results = alone.run_on(values)
        scope.values.update(zip(node.outputs, results, strict=False))
        return results

    def _picked(self, numbers: Sequence[int], values: Mapping[int, Any]) -> list[Array]:
        found, graph = [], self._compiler.graph
        for number in numbers:
            value = values.get(number, graph.tensors[number].value)
            if type(value) is not np.ndarray:
                reader = next(node for node in self.nodes if number in node.inputs)
                kind = "an output that no operator has" if value is None else value
                need(False, f"{reader} needs a tensor, but {graph.label(number)} is {kind}")
            found.append(value)
        return found

    def plan_for(self, values: Mapping[int, Any]) -> Plan:
        layouts = [(x.shape, x.dtype) for x in self._picked(self.inputs, values)]
        return self.plan(layouts, self._picked(self.settings, values))

    def run_on(self, values: Mapping[int, Any], outs: Sequence[Array] | None = None) -> list[Array]:
        settings = self._picked(self.settings, values)
        return self.run(self._picked(self.inputs, values), settings, outs)

    def run(
        self, inputs: list[Array], settings: Sequence[Array], outs: Sequence[Array] | None
    ) -> list[Array]:
        """Winograd's method would spread a NaN or an infinity to its neighbours, as NaNs."""
        layouts, arrays = [(x.shape, x.dtype) for x in inputs], inputs + self._arrays
        plan, found = self.plan(layouts, settings), None
        if plan.rounds:
            can_repeat = not any(np.may_share_memory(x, y) for x in inputs for y in outs or ())
            found = plan.launch.run(arrays, outs) if can_repeat and _are_finite(inputs) else None
            if found is None or not _are_finite(found):
                plan, found = self.plan(layouts, settings, may_round=False), None
        found = plan.launch.run(arrays, outs) if found is None else found
        for at, axis in reversed(plan.counted.items()):
            count = found.pop().item()
            found[at] = found[at][(*[slice(None)] * axis, slice(count))].copy()
        return found
