"""What a model handle is: a network, and the tensors through which callers reach it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.view import Shape
from aclops.lite.api.convention import Handle
from aclops.lite.api.storage import TensorHandle, Weight
from aclops.lite.errors import ERROR, INPUT_TENSOR_ERROR, PARAM_INVALID, check_size, failure, need
from aclops.lite.file.records import DTYPES, TYPE_NUMBERS, Node, Tensor
from aclops.lite.model import Model
from aclops.lite.network import Network
from aclops.lite.segment import Plan


class OH_AI_CallBackParam(NamedTuple):
    """The node that a callback is about."""

    node_name: str
    node_type: str


Callback = Callable[[list[Any], list[Any], OH_AI_CallBackParam], Any]


class Session:
    def __init__(self, network: Network) -> None:
        self.network, self.training, graph = network, False, network.graph
        self.inputs = {number: TensorHandle._of(graph.tensors[number]) for number in graph.inputs}
        self.weights = {number: Weight(network, number) for number in network.weights}
        self._outputs: dict[bool, list[TensorHandle]] = {}
        self.prepare(False, network.shapes)

    @property
    def outputs(self) -> list[TensorHandle]:
        return self._outputs[self.training]

    def end(self) -> None:
        for tensors in (self.inputs.values(), self.weights.values(), *self._outputs.values()):
            for tensor in tensors:
                tensor._end()

    def _label_outputs(self, plan: Plan | None) -> None:
        for k, tensor in enumerate(self.outputs):
            shape, dtype = plan.launch.layouts[k] if plan else ((-1,), None)
            tensor._resize(tensor._type if dtype is None else TYPE_NUMBERS[dtype], shape)

    def prepare(self, training: bool, shapes: dict[int, Shape]) -> None:
        """Plans a mode for these input shapes. A failure changes nothing."""
        network, tensors = self.network, self.network.graph.tensors
        plan = network.plan(training, shapes)
        if training not in self._outputs:
            numbers = network.outputs(training)
            self._outputs[training] = [TensorHandle._of(tensors[k]) for k in numbers]
        network.shapes, self.training = shapes, training
        self._label_outputs(plan)

    def resize(self, shapes: dict[int, Shape]) -> None:
        graph = self.network.graph
        for number, shape in shapes.items():
            check_size(graph.label(number), shape, DTYPES[graph.tensors[number].data_type].itemsize)
        self.prepare(self.training, self.network.shapes | shapes)
        for number, shape in shapes.items():
            self.inputs[number]._resize(graph.tensors[number].data_type, shape)

    def _data(self, number: int, tensor: TensorHandle) -> Array:
        graph, shape = self.network.graph, self.network.shapes[number]
        data_type, problem = graph.tensors[number].data_type, None
        if -1 in shape:
            problem = f"has the dynamic shape {list(shape)}: resize the model first"
        elif tensor._shape != shape or tensor._type != data_type:
            problem = f"is {DTYPES[data_type]}{list(shape)}, but was given {tensor}"
        elif (data := tensor._view()) is not None:
            return data
        raise failure(
            INPUT_TENSOR_ERROR, f"the input {graph.label(number)} {problem or 'has no data'}"
        )

    def samples(self) -> dict[Tensor, Array]:
        """The data of the inputs that have some."""
        filled = ((k, tensor) for k, tensor in self.inputs.items() if tensor._memory is not None)
        return {self.network.graph.tensors[k]: self._data(k, tensor) for k, tensor in filled}

    def run(self, inputs: dict[int, TensorHandle], before: Any, after: Any) -> None:
        network, training, outputs = self.network, self.training, self.outputs
        for callback in (before, after):
            need(callback is None or callable(callback), "a callback is no function", PARAM_INVALID)
        plan = network.plan(training, network.shapes)
        arrays = [self._data(k, inputs[k]) for k in network.job(training).inputs]
        is_watched, outs = before is not None or after is not None, None
        if plan:
            self._label_outputs(plan)
            outs = [_writable(tensor) for tensor in outputs]
        watcher = _Callbacks(self, before, after) if is_watched else None
        for k, result in enumerate(network.run(training, arrays, outs, watcher)):
            if not (outs and result is outs[k]) and outputs[k]._live:
                outputs[k]._resize(TYPE_NUMBERS[result.dtype], result.shape)
                _writable(outputs[k])[...] = result


def _writable(tensor: TensorHandle) -> Array:
    data = tensor._mutable()
    if not data.flags.writeable:
        raise failure(PARAM_INVALID, f"the data of the output {tensor._name!r} is read-only")
    return data


class _Callbacks:
    def __init__(self, session: Session, before: Callback | None, after: Callback | None) -> None:
        self._session, self._before, self._after = session, before, after

    def _handle(self, number: int, value: Array) -> TensorHandle:
        """Plans depend on the constants that are not weights, so those are read-only."""
        if number in self._session.weights:
            return self._session.weights[number]
        tensor, view = self._session.network.graph.tensors[number], value.view()
        view.flags.writeable &= tensor.value is None
        return TensorHandle._of(tensor, view)

    def _call(
        self, callback: Callback | None, when: str, node: Node, *arrays: Sequence[Array]
    ) -> None:
        if callback is None:
            return
        inputs, outputs = (
            list(map(self._handle, numbers, values))
            for numbers, values in zip((node.inputs, node.outputs), arrays, strict=True)
        )
        try:
            answer = callback(inputs, outputs, OH_AI_CallBackParam(node.name, node.type))
        except Exception as error:
            message = f"the callback {when} {node} raised {type(error).__name__}: {error}"
            raise failure(ERROR, message) from None
        need(
            answer is not False and answer is not np.False_,
            f"the callback {when} {node} stopped the run",
        )

    def before(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._call(self._before, "before", node, inputs, outputs)

    def after(
        self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array], seconds: float
    ) -> None:
        self._call(self._after, "after", node, inputs, outputs)


class ModelHandle(Handle):
    def __init__(self) -> None:
        self._session: Session | None = None
        self._context: Handle | None = None

    def _repr_html_(self) -> str:
        """Both front ends are thin layers on a network, so the Python one describes this too."""
        if self._session is None:
            state = "not built" if self._live else "destroyed"
            return str(import_module("aclops.display.markup").page("Lite model", state))
        model = Model.__new__(Model)
        model._network = self._session.network
        return model._repr_html_()

    def _end(self) -> None:
        super()._end()
        if self._session and self._context:
            self._session.end()
            self._context._end()
        self._session = self._context = None
