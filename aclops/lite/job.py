"""What a model runs in one mode: one compiled graph, or segments and the calls between them."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.view import Shape
from aclops.lite import roles, schedule
from aclops.lite.errors import ERROR, MAX_CALLS, MAX_DEPTH, MAX_NEW_PLANS, failure, need
from aclops.lite.file.records import DTYPES, FLOAT32, Graph, Node, Subgraph
from aclops.lite.int8.nodes import with_measured_levels
from aclops.lite.operators import OPERATORS
from aclops.lite.operators.control import Closure, constant_of
from aclops.lite.segment import Compiler, Plan, Segment
from aclops.lite.translation import in_python

Values = dict[int, Any]  # arrays, tensor lists and closures


class Watcher(Protocol):
    def before(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None: ...
    def after(
        self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array], seconds: float
    ) -> None: ...


class _Step(NamedTuple):
    work: Segment | Node
    results: Sequence[int]
    dead: Sequence[int]  # what no later step reads


def _shown(values: Sequence[Any]) -> list[Array]:
    """A watcher sees an empty array for what is no tensor, or has no size yet."""
    return [x if type(x) is np.ndarray else np.empty(0, FLOAT32) for x in values]


class Job:
    """It reads the constants' arrays from the graph: make a new one when any is replaced.

    `changing` has the constants whose contents may change, and so cannot be packed.
    """

    def __init__(
        self, graph: Graph, nodes: Sequence[Node], outputs: Sequence[int], *, training: bool,
        changing: Collection[int], is_half: Callable[[Node], bool], threads: int,
    ) -> None:  # fmt: skip
        nodes = with_measured_levels(graph, nodes)
        self._graph, self.nodes, self.outputs = graph, roles.updates_last(nodes), outputs
        changing = {*changing, *roles.written(graph, nodes if training else ())}
        known = roles.known(nodes)
        self._compiler = Compiler(
            graph, training, changing, lambda n: known.isdisjoint(n.outputs) and is_half(n), threads
        )
        used = {*outputs, *(number for node in nodes for number in node.inputs)}
        self.inputs = [k for k in graph.inputs if k in used or graph.subgraphs]
        self._dtypes = [DTYPES[graph.tensors[number].data_type] for number in self.inputs]
        self._subgraphs = graph.subgraphs or [Subgraph("", self.inputs, outputs)]
        self._parts: list[list[Node]] = [[] for _ in self._subgraphs]
        for node in self.nodes:
            self._parts[node.subgraph].append(node)
        schedule.check_calls(graph, self._parts)
        self.is_planned = (
            not graph.subgraphs
            and known.isdisjoint([*graph.inputs, *changing])
            and not any(
                OPERATORS[n.type].in_python or OPERATORS[n.type].is_counted(n) for n in nodes
            )
        )
        self._whole = Segment(self._compiler, self.nodes * self.is_planned, outputs, self.inputs)
        self._constants = [constant_of(tensor) for tensor in graph.tensors]
        self._programs: dict[tuple[int, bool], tuple[list[_Step], Node | None]] = {}
        self._bodies: dict[Node, Callable[..., Sequence[Any]]] = {}

    def plan(self, shapes: Sequence[Shape]) -> Plan:
        """For the shapes of `inputs`, if it `is_planned`. It packs the weights."""
        return self._whole.plan(list(zip(shapes, self._dtypes, strict=True)))

    def run(
        self,
        inputs: list[Array],
        outs: Sequence[Array] | None = None,
        watcher: Watcher | None = None,
    ) -> list[Array]:
        """The outputs: in `outs` if there is a plan and no watcher, and else in new arrays."""
        if self.is_planned and watcher is None:
            return self._whole.run(inputs, (), outs)
        return _Run(self, watcher).outputs(inputs)

    def release(self, number: int) -> None:
        self._compiler.release(number)

    def _program(self, number: int, is_fused: bool) -> tuple[list[_Step], Node | None]:
        """The steps of a subgraph, and the call that ends it."""
        if (number, is_fused) in self._programs:
            return self._programs[number, is_fused]
        nodes, outputs = self._parts[number], self._subgraphs[number].outputs
        tail = schedule.tail_call(nodes, outputs)
        nodes = [node for node in nodes if node is not tail]
        groups = [[node] for node in nodes]
        if is_fused:
            stages = schedule.stages(self._graph, nodes, self._compiler.changing)
            cut = ([[n] for n in stage] if k % 2 else [stage] for k, stage in enumerate(stages))
            groups = [group for stage in cut for group in stage if group]
        wanted, steps = {*self.outputs, *(tail.inputs if tail else outputs)}, []
        for group in reversed(groups):
            work: Any = group[0]
            made, results = [k for node in group for k in node.outputs], work.outputs
            if is_fused and not OPERATORS[work.type].in_python:
                results = [k for k in made if k in wanted]
                work = Segment(self._compiler, group, results)
            read = {k for node in group for k in node.inputs}
            steps.append(_Step(work, results, [*{*read, *results} - wanted]))
            wanted |= read
        self._programs[number, is_fused] = steps[::-1], tail
        return steps[::-1], tail


class _Run:
    """One run of a job that is not a single graph. A loop is a chain of tail calls."""

    def __init__(self, job: Job, watcher: Watcher | None) -> None:
        self._job, self._graph, self._watcher = job, job._graph, watcher
        self._calls, self._most_plans = 0, job._compiler.plans_made + len(job.nodes) + MAX_NEW_PLANS
        self._latest: Values = {}  # of the job's outputs, which any subgraph may make

    def outputs(self, inputs: list[Array]) -> list[Array]:
        numbers, found = self._job.outputs, []
        given = dict(zip(self._job.inputs, inputs, strict=True))
        main = Closure(0, self._read(self._job._subgraphs[0].inputs, given))
        results = self._call(main, 0)
        is_named = all(
            k in self._latest or self._graph.tensors[k].value is not None for k in numbers
        )
        if is_named or len(results) != len(numbers):
            results = self._read(numbers, self._latest)
        for number, x in zip(numbers, results, strict=True):
            need(type(x) is np.ndarray, f"the output {self._graph.label(number)} is not a tensor")
            found.append(x.astype(self._job._compiler.output_dtype(number, x.dtype)))
        return found

    def _read(self, numbers: Sequence[int], values: Values) -> list[Any]:
        constants, found = self._job._constants, []
        for number in numbers:
            found.append(value := values.get(number, constants[number]))
            if value is None:
                label = self._graph.label(number)
                raise failure(ERROR, f"{label} is an output that no operator has")
        return found

    def _enter(self, closure: Closure, depth: int) -> Values:
        subgraph, given = self._job._subgraphs[closure.subgraph], closure.arguments
        self._calls += 1
        if self._calls > MAX_CALLS:
            problem = f"is called without end: a run may make {MAX_CALLS} calls"
        elif self._job._compiler.plans_made > self._most_plans:
            problem = f"is called without end: a run may plan {MAX_NEW_PLANS} new shapes"
        elif depth > MAX_DEPTH:
            problem = f"calls itself without end: calls may nest {MAX_DEPTH} deep"
        elif len(given) != len(subgraph.inputs):
            problem = f"takes {len(subgraph.inputs)} inputs, but is called with {len(given)}"
        else:
            return dict(zip(subgraph.inputs, given, strict=True))
        raise failure(ERROR, f"{subgraph} {problem}")

    def _call(self, closure: Closure, depth: int) -> list[Any]:
        while True:
            values = self._enter(closure, depth)
            steps, tail = self._job._program(closure.subgraph, self._watcher is None)
            for work, numbers, dead in steps:
                if isinstance(work, Segment):
                    results: Sequence[Any] = work.run_on(values)
                else:
                    results = self._node(work, values)
                    if work.type == "Call":
                        results = self._call(results[0], depth + 1)
                        if len(results) != len(numbers):
                            counts = f"{len(numbers)} outputs, but gets {len(results)}"
                            raise failure(ERROR, f"{work} has {counts}")
                values.update(zip(numbers, results, strict=False))
                for number in dead:
                    values.pop(number, None)
            self._latest.update((k, values[k]) for k in self._job.outputs if k in values)
            if tail is None:
                return self._read(self._job._subgraphs[closure.subgraph].outputs, values)
            closure = self._node(tail, values)[0]

    def _node(self, node: Node, values: Values) -> Sequence[Any]:
        operands, bodies = self._read(node.inputs, values), self._job._bodies
        if OPERATORS[node.type].in_python:
            body = bodies.get(node) or bodies.setdefault(node, in_python(node))
            if self._watcher is None:
                return body(*operands)
            return self._watched(self._watcher, node, operands, None, partial(body, *operands))
        assert self._watcher
        alone = self._job._compiler.alone  # asked again, as the watcher may release a constant
        plan = alone(node).plan_for(values)
        outs = None if plan.counted else [np.zeros(*layout) for layout in plan.launch.layouts]
        return self._watched(
            self._watcher, node, operands, outs, lambda: alone(node).run_on(values, outs)
        )

    @staticmethod
    def _watched(
        watcher: Watcher, node: Node, operands: Sequence[Any], outs: Sequence[Array] | None,
        run: Callable[[], Sequence[Any]],
    ) -> Sequence[Any]:  # fmt: skip
        inputs = _shown(operands)
        watcher.before(node, inputs, _shown([None] * len(node.outputs)) if outs is None else outs)
        start = time.perf_counter()
        results = run()
        watcher.after(node, inputs, _shown(results), time.perf_counter() - start)
        return results
