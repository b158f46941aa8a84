"""Consecutive operations as one launch of an aclops graph, for each layout of their inputs."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from numpy import ndarray

from aclops.calls.operands import Layout
from aclops.codegen.activity import planning
from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.core.status import AclError
from aclops.core.view import Shape
from aclops.executor.device import thread
from aclops.graph.call import GraphCall
from aclops.graph.constants import Store
from aclops.graph.sandbox.effects import Template
from aclops.graph.tracer import Tracer, trace
from aclops.npu import memory, state
from aclops.npu.arrays import array_of
from aclops.npu.compiler.operations import Operation, Values
from aclops.npu.compiler.tracing import Trace, storage_key
from aclops.npu.conventions import dense_order
from aclops.npu.functions import launch

NAME, MAX_LAUNCHES = "torch.compile", 16
log = logging.getLogger("aclops.npu.compiler")
_OWNER = SimpleNamespace(__name__=NAME)
_Tensor, _reinterpret = torch.Tensor, torch._C._dynamo.guards._reinterpret_tensor


class NeedsTensors(Exception):
    """Its argument is an operation that cannot be traced. The segment has not run."""


class _Output(NamedTuple):
    node: Any
    base: int  # among the inputs and then the new tensors
    view: tuple[Shape, Shape, int] | None  # its shape, strides and offset, unless it is the base


def _covering(views: Sequence[Any]) -> Any:
    """A tensor that has each element of their storage once: one of them, if possible."""
    count = views[0].untyped_storage().nbytes() // views[0].itemsize
    for view in views:
        if view.numel() == count and dense_order(view.shape, view.stride()) is not None:
            return view
    return _reinterpret(views[0], (count,), (1,), -views[0].storage_offset())


class _Launch:
    """Its outputs share memory with each other and with the inputs as the eager ones would."""

    def __init__(self, segment: Segment, given: Sequence[Any], arrays: Sequence[Any]) -> None:
        with planning(NAME):
            self._call = trace(lambda tracer: self._traced(tracer, segment, given, arrays))

    def _traced(self, tracer: Tracer, segment: Segment, given: Any, arrays: Any) -> GraphCall:
        recording, values = Trace(tracer), {}
        with recording.active():
            for node, value, array in zip(segment.inputs, given, arrays, strict=True):
                if isinstance(value, _Tensor):
                    values[node] = recording.argument(value, array, node.name)
                else:
                    values[node] = value
                    tracer.argument(value, node.name)
            for operation in segment.operations:
                try:
                    operation.run(values)
                    for node in operation.nodes:
                        if isinstance(values[node], _Tensor):
                            recording.traced(values[node])
                except Exception as error:  # if the fault is the user's, the eager call has it too
                    raise NeedsTensors(operation) from error
        fresh = self._find_outputs(segment, values)
        results = [recording.traced(tensor) for tensor in fresh]
        self._layouts: list[Any] = [
            (tensor.nbytes, memory.WORDS[tensor.dtype], tuple(tensor.shape), tensor.stride())
            for tensor in fresh
        ]
        outs: Any = [Layout(result.shape, result.strides, result.dtype) for result in results]
        tracer.finish()
        self._has_work = bool(tracer.recorder.calls)
        outcome = Template(lambda _, arrays: arrays, results, len(results))
        return GraphCall(_OWNER, tracer, len(given), outcome, outs, Store())

    def _find_outputs(self, segment: Segment, values: Values) -> list[Any]:
        """Gives a tensor for each storage that a launch has to allocate."""
        bases = [values[node] for node in segment.inputs]
        places = {storage_key(base): k for k, base in enumerate(bases) if isinstance(base, _Tensor)}
        sharing = defaultdict(list)
        self._numbers, self._outputs = {}, []
        for node in segment.outputs:
            if isinstance(values[node], _Tensor):
                sharing[storage_key(values[node])].append(node)
            else:
                self._numbers[node] = values[node]
        for key, nodes in sharing.items():
            if (place := places.setdefault(key, len(bases))) == len(bases):
                bases.append(_covering([values[node] for node in nodes]))
            for node in nodes:
                tensor = values[node]
                view = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
                self._outputs.append(_Output(node, place, None if tensor is bases[place] else view))
        return bases[len(segment.inputs) :]

    def run(self, given: list[Any], arrays: list[Any], values: Values) -> None:
        call, stream = self._call, state.current_stream(thread.device)
        made = [memory.allocate(stream, *layout) for layout in self._layouts]
        if self._has_work:
            outs = list(map(array_of, made))
            launch(call, call.operands(arrays + call.tail, arrays, outs), stream)
        bases = given + made
        for node, base, view in self._outputs:
            values[node] = _reinterpret(bases[base], *view) if view else bases[base]
        values.update(self._numbers)


class Segment:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        self.nodes = [node for operation in operations for node in operation.nodes]
        own = set(self.nodes)
        used = dict.fromkeys(node for operation in operations for node in operation.inputs)
        self.inputs = [node for node in used if node not in own]
        self.outputs = [node for node in self.nodes if not own.issuperset(node.users)]
        self._device = state.device_of(next((o.device for o in operations if o.device), None))
        self._launches: dict[Hashable, _Launch] = {}

    def run(self, values: Values) -> None:
        given = list(map(values.__getitem__, self.inputs))
        outer, thread.device = thread.device, self._device
        try:
            arrays = list(map(array_of, given))
            layouts = bytes(bridge().layouts(*[x for x in arrays if type(x) is ndarray]))
            key = get_num_threads(), layouts, *[x for x in arrays if type(x) is not ndarray]
            if (found := self._launches.get(key)) is None:
                found = _Launch(self, given, arrays)
                self._launches = dict([*self._launches.items(), (key, found)][-MAX_LAUNCHES:])
            found.run(given, arrays, values)
        except AclError as error:  # as when an input overlaps one that is written. Nothing has run
            log.info("%d operations run eagerly: %s", len(self.operations), error)
            for operation in self.operations:
                operation.run(values)
        finally:
            thread.device = outer
