"""What a model runs in one mode: as one compiled graph, or node by node."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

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

_MAX_PLANS = 32  # sets of input shapes that stay planned

Layout = tuple[Shape, np.dtype[Any]]


class Plan(NamedTuple):
    launch: Launch
    layouts: dict[int, Layout]  # of the tensors that nodes make
    rounds: bool  # whether it may use Winograd's method


class Watcher(Protocol):
    def before(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None: ...
    def after(
        self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array], seconds: float
    ) -> None: ...


def _are_finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(x).all() for x in arrays if x.dtype.kind == "f")


class Job:
    """It reads the constants' arrays from the graph: make a new one when any is replaced.

    `changing` has the constants whose contents may change, and so cannot be packed.
    """

    def __init__(
        self, graph: Graph, nodes: Sequence[Node], outputs: Sequence[int], *, training: bool,
        changing: Collection[int], is_half: Callable[[Node], bool], threads: int,
    ) -> None:  # fmt: skip
        self._graph, self.nodes, self.outputs = graph, roles.updates_last(nodes), outputs
        self._training, self._threads, self._store = training, threads, Store()
        self._changing = {*changing, *(roles.written(graph, nodes) if training else ())}
        known = self._known = roles.known(nodes)
        self._is_half = lambda node: known.isdisjoint(node.outputs) and is_half(node)
        # Shapes that depend on data rule one graph out.
        self.is_planned = known.isdisjoint([*graph.inputs, *self._changing])
        used = {*outputs, *(number for node in nodes for number in node.inputs)}
        self.inputs = [number for number in graph.inputs if number in used]
        read = (k for node in nodes if not self._makes_shape(node) for k in roles.operands_of(node))
        self._constants = self._values([*read, *outputs])
        self._cast = {node.outputs[0] for node in nodes if node.type == "Cast"}
        self._arrays = list(self._constants.values())
        self._plans: dict[Hashable, Plan] = {}  # from the least to the most recently used
        self._latest: Hashable = None
        self._steps: dict[Node, tuple[object, Launch]] = {}

    def _makes_shape(self, node: Node) -> bool:
        return not OPERATORS[node.type].shape_only and not self._known.isdisjoint(node.outputs)

    def _values(self, numbers: Sequence[int]) -> dict[int, Array]:
        pairs = ((k, self._graph.tensors[k].value) for k in numbers)
        return {k: value for k, value in pairs if value is not None}

    def _launch(
        self, function: Callable[[Scope], Any], arrays: dict[int, Array], known: dict[int, Array],
        may_round: bool,
    ) -> Launch:  # fmt: skip
        def traced(operands: list[Any]) -> Any:
            values, rounds = (
                dict(zip(arrays, operands, strict=True)),
                may_round and not self._training,
            )
            return function(
                Scope(self._graph, values, known, self._training, self._is_half, rounds)
            )

        fixed = self._values(list(arrays)).keys() - self._changing
        named = {f"{self._graph.label(k)} ({k})": array for k, array in arrays.items()}
        constants = [at for at, k in enumerate(arrays) if k in fixed]
        return Launch(traced, named, constants, self._threads, self._store)

    def _output_dtype(self, number: int, found: np.dtype[Any]) -> np.dtype[Any]:
        """Floats are given as the file declares them, however they were computed."""
        if found.kind != "f" or number in self._cast:
            return found
        declared = DTYPES.get(self._graph.tensors[number].data_type, FLOAT32)
        return declared if declared.kind == "f" else FLOAT32

    def plan(self, shapes: Sequence[Shape], may_round: bool = True) -> Plan:
        """For the shapes of `inputs`. It packs the weights."""
        key = self._threads or get_num_threads(), may_round, *shapes
        if key != self._latest:
            self._plans[key] = (
                self._plans.pop(key) if key in self._plans else self._planned(shapes, may_round)
            )
            self._plans = dict(list(self._plans.items())[-_MAX_PLANS:])
            self._latest = key
        return self._plans[key]

    def _planned(self, shapes: Sequence[Shape], may_round: bool) -> Plan:
        dtypes = [DTYPES[self._graph.tensors[number].data_type] for number in self.inputs]
        for number, shape, dtype in zip(self.inputs, shapes, dtypes, strict=True):
            check_size(self._graph.label(number), shape, dtype.itemsize)
        inputs = blanks(list(zip(shapes, dtypes, strict=True)))
        layouts: dict[int, Layout] = {}
        rounds = False

        def whole(scope: Scope) -> list[Any]:
            nonlocal rounds
            first_update = next((n for n in self.nodes if roles.role(n) is Role.UPDATE), None)
            for node in self.nodes:
                if node is first_update and self._training:
                    scope.detach()
                results = (
                    self._folded(node, scope) if self._makes_shape(node) else scope.record(node)
                )
                layouts.update(
                    zip(node.outputs, ((r.shape, r.dtype) for r in results), strict=False)
                )
            rounds = scope.rounds
            found = ((number, scope.stored(number)) for number in self.outputs)
            return [x.astype(self._output_dtype(k, x.dtype), copy=False) for k, x in found]

        arrays = dict(zip(self.inputs, inputs, strict=True)) | self._constants
        launch = self._launch(whole, arrays, {}, may_round)
        return Plan(launch, layouts, rounds)

    def _folded(self, node: Node, scope: Scope) -> list[Array]:
        values = {number: scope.known(number) for number in node.inputs}
        launch, arrays = self._step(node, values)
        is_small = all(np.prod(shape, dtype=float) <= MAX_KNOWN for shape, _ in launch.layouts)
        need(is_small, f"{node} makes a shape from more than {MAX_KNOWN} elements")
        results = launch.run(arrays)
        scope.values.update(zip(node.outputs, results, strict=False))
        return results

    def _step(
        self, node: Node, values: dict[int, Array], may_round: bool = False
    ) -> tuple[Launch, list[Array]]:
        """A launch of the node alone, and its arrays."""
        arrays = {number: values[number] for number in roles.operands_of(node)}
        known = {number: values[number] for number in roles.known_of(node)}
        key = (
            self._threads or get_num_threads(),
            may_round,
            [(values[k].shape, values[k].dtype) for k in node.inputs],
            [value.flat[:MAX_KNOWN].tobytes() for value in known.values()],
        )
        if node not in self._steps or self._steps[node][0] != key:
            launch = self._launch(lambda scope: scope.record(node), arrays, known, may_round)
            self._steps[node] = key, launch
        return self._steps[node][1], list(arrays.values())

    def run(
        self,
        inputs: list[Array],
        outs: Sequence[Array] | None = None,
        watcher: Watcher | None = None,
    ) -> list[Array]:
        """The outputs: in `outs` if there is a plan and no watcher, and else in new arrays."""
        if self.is_planned and watcher is None:
            return self._run_whole(inputs, outs)
        values = dict(zip(self.inputs, inputs, strict=True))
        last_uses = {k: node for node in self.nodes for k in (*node.outputs, *node.inputs)}
        for node in self.nodes:
            self._run_node(node, values, watcher)
            for number in {*node.inputs, *node.outputs}.difference(self.outputs):
                if last_uses[number] is node:
                    values.pop(number, None)
        found = self._present(self.outputs, values)
        return [
            x.astype(self._output_dtype(k, x.dtype))
            for k, x in ((k, found[k]) for k in self.outputs)
        ]

    def _run_whole(self, inputs: list[Array], outs: Sequence[Array] | None) -> list[Array]:
        """Winograd's method would spread a NaN or an infinity to its neighbours, as NaNs."""
        shapes, arrays = [x.shape for x in inputs], inputs + self._arrays
        plan = self.plan(shapes)
        if not plan.rounds:
            return plan.launch.run(arrays, outs)
        can_repeat = not any(np.may_share_memory(x, y) for x in inputs for y in outs or ())
        if (
            can_repeat
            and _are_finite(inputs)
            and _are_finite(found := plan.launch.run(arrays, outs))
        ):
            return found
        return self.plan(shapes, may_round=False).launch.run(arrays, outs)

    def _present(self, numbers: Sequence[int], values: dict[int, Array]) -> dict[int, Array]:
        found = self._values(numbers) | {k: values[k] for k in numbers if k in values}
        for number in set(numbers) - found.keys():
            need(False, f"{self._graph.label(number)} is an output that no operator has")
        return found

    def _checked_step(self, node: Node, values: dict[int, Array]) -> tuple[Launch, list[Array]]:
        has_weight = OPERATORS[node.type].weight is not None and not self._training
        made = (x for k, x in values.items() if self._graph.tensors[k].value is None)
        return self._step(node, values, has_weight and _are_finite(made))

    def _run_node(self, node: Node, values: dict[int, Array], watcher: Watcher | None) -> None:
        given = self._present(node.inputs, values)
        launch, arrays = self._checked_step(node, given)
        inputs, outs = [given[k] for k in node.inputs], [np.zeros(*x) for x in launch.layouts]
        if watcher:
            watcher.before(node, inputs, outs)
            launch, arrays = self._checked_step(node, self._present(node.inputs, values))
        start = time.perf_counter()
        launch.run(arrays, outs)
        if watcher:
            watcher.after(node, inputs, outs, time.perf_counter() - start)
        values.update(zip(node.outputs, outs, strict=False))

    def release(self, number: int) -> None:
        """For the rest of a run node by node: a constant may change from now on."""
        self._changing.add(number)
        self._steps = {
            node: step for node, step in self._steps.items() if number not in node.inputs
        }
