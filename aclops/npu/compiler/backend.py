"""Runs the graphs of AOTAutograd: as launches, with what cannot be traced eagerly in between."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx.node import map_arg

from aclops.npu.compiler.operations import Operation, Values, is_pick
from aclops.npu.compiler.rewrites import rewrite
from aclops.npu.compiler.segments import MAX_LAUNCHES, NeedsTensors, Segment, log

# Planning an operation costs about as much as this many eager calls of it.
CALLS_BEFORE_SPECIALISING = 64
_MAX_COUNTED = 4096


class _Step(NamedTuple):
    work: Operation | Segment
    last_uses: Sequence[Any]  # the nodes whose values no later step needs


class _Schedule:
    """A graph's steps. A segment is cut when its trace meets an operation that needs tensors."""

    def __init__(
        self, operations: Sequence[Operation], is_traced: Callable[[Operation], bool]
    ) -> None:
        self._positions = {node: k for k, each in enumerate(operations) for node in each.nodes}
        self._steps = self._grouped(operations, is_traced)

    def _step(self, work: Operation | Segment) -> _Step:
        positions, end = self._positions, self._positions[work.nodes[-1]]

        def is_over(node: Any) -> bool:
            return all(positions.get(user, end + 1) <= end for user in node.users)

        return _Step(work, list(filter(is_over, (*work.inputs, *work.nodes))))

    def _grouped(
        self, operations: Sequence[Operation], is_traced: Callable[[Operation], bool]
    ) -> list[_Step]:
        groups: list[Operation | list[Operation]] = []
        device = None
        for each in operations:
            if not is_traced(each):
                groups.append(each)
            elif groups and isinstance(groups[-1], list) and each.device in (None, device):
                groups[-1].append(each)
            else:
                groups.append([each])
                device = each.device
        return [self._step(Segment(g) if isinstance(g, list) else g) for g in groups]

    def _cut(self, step: _Step, eager: Operation) -> list[_Step]:
        assert isinstance(step.work, Segment)
        parts = self._grouped(step.work.operations, lambda each: each is not eager)
        self._steps = [new for old in self._steps for new in (parts if old is step else [old])]
        return parts

    def run(self, values: Values) -> None:
        pending = self._steps[::-1]
        while pending:
            step = pending.pop()
            try:
                step.work.run(values)
            except NeedsTensors as obstacle:
                log.info("%s runs eagerly: %s", obstacle.args[0].node.target, obstacle.__cause__)
                pending += self._cut(step, obstacle.args[0])[::-1]
                continue
            for node in step.last_uses:
                values.pop(node, None)


class CompiledGraph:
    """A forward or backward graph.

    A decoder brings new sizes with each call. So what depends on symbolic sizes runs eagerly, until
    the same ones have come often enough to pay for a plan.
    """

    def __init__(self, module: Any, _: Any) -> None:
        self._boxed_call = True  # it gets a list, and empties it to free saved tensors early
        rewrite(module.graph)
        nodes = list(module.graph.nodes)
        self._inputs = [node for node in nodes if node.op == "placeholder"]
        self._held = {n: attrgetter(n.target)(module) for n in nodes if n.op == "get_attr"}
        self._results = nodes[-1].args[0]
        self._sizes = [n for n in self._inputs if isinstance(n.meta.get("val"), torch.SymInt)]
        operations = [Operation(n) for n in nodes if n.op == "call_function" and not is_pick(n)]
        self._general = _Schedule(operations, lambda each: each.can_trace and not each.is_dynamic)
        self._special = _Schedule(operations, lambda each: each.can_trace)
        self._calls, self._common = Counter[Any](), list[Any]()  # by the sizes; those with plans

    def _schedule(self, sizes: Any) -> _Schedule:
        if sizes not in self._common:
            if len(self._calls) > _MAX_COUNTED:
                self._calls.clear()
            self._calls[sizes] += 1
            if self._calls[sizes] <= CALLS_BEFORE_SPECIALISING:
                return self._general
            del self._calls[sizes]
            self._common = [*self._common, sizes][-MAX_LAUNCHES:]
        return self._special

    def __call__(self, arguments: list[Any]) -> Any:
        values = dict(zip(self._inputs, arguments, strict=True))
        values.update(self._held)
        arguments.clear()
        sizes = tuple([values[node] for node in self._sizes])
        (self._schedule(sizes) if sizes else self._general).run(values)
        return map_arg(self._results, values.__getitem__)


def backend(module: Any, inputs: Any) -> Any:
    compiler = aot_autograd(fw_compiler=CompiledGraph, keep_inference_input_mutations=True)
    return compiler(module, inputs)
