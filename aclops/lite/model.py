"""The Python front end."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from aclops.codegen.pool import MAX_THREADS
from aclops.core.dtypes import Array
from aclops.core.view import Shape
from aclops.executor.foreign import as_array, public
from aclops.lite import arguments, export, roles
from aclops.lite.errors import ERROR, INPUT_TENSOR_ERROR, PARAM_INVALID, failure, need
from aclops.lite.file import reader
from aclops.lite.file.records import DTYPES, FLOAT32, Graph, Tensor
from aclops.lite.job import Watcher
from aclops.lite.network import Network, Settings
from aclops.lite.operators import Role
from aclops.lite.segment import Plan

_DENSE = 0x101  # NumPy's flags for C-contiguous and aligned


class TensorInfo(NamedTuple):
    """A length of -1 is dynamic, and the shape (-1,) of a result is one that is not known yet."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]


class NodeInfo(NamedTuple):
    """One operator of the file."""

    name: str
    type: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


def _converted(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """Numbers may change their type, but a float does not become an integer."""
    try:
        array = public(as_array(value)) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (TypeError, ValueError) as error:
        raise failure(INPUT_TENSOR_ERROR, f"{name} is not an array: {error}") from None
    kinds = "biuf" if dtype.kind == "f" else "b" if dtype.kind == "b" else "biu"
    fits = array.dtype.kind in kinds or (dtype.kind == "f" and array.dtype.name == "bfloat16")
    need(fits, f"{name} has dtype {array.dtype}, but the model takes {dtype}", INPUT_TENSOR_ERROR)
    converted = np.require(array, dtype, ["C", "A"])
    is_exact = dtype.kind == "f" or array.dtype == dtype or (converted == array).all()
    need(is_exact, f"{name} has values that do not fit in {dtype}", INPUT_TENSOR_ERROR)
    return converted


class Model:
    """A .ms model, from a path or from its bytes. A failure raises `AclError`.

    `threads` is by default that of `aclops.get_num_threads`, and `learning_rate` that of the file.
    A node is part of the loss if its name contains one of `loss_names`. With `float16`, nodes
    other than losses, gradients and optimizers round their operands and results to that.
    """

    def __init__(
        self, path_or_bytes: Any, threads: int | None = None, learning_rate: float | None = None,
        loss_names: Sequence[str] | None = None, *, float16: bool = False,
    ) -> None:  # fmt: skip
        count = 0 if threads is None else arguments.integer(threads, "threads")
        need(
            0 <= count <= MAX_THREADS, f"threads is {count}, not 0 to {MAX_THREADS}", PARAM_INVALID
        )
        names = None if loss_names is None else arguments.texts(loss_names, "loss_names")
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        data = reader.load(path_or_bytes) if is_path else path_or_bytes
        graph = reader.read(arguments.memory(data, "the model").data)
        roles.check_operators(graph)
        trains = any(roles.role(node) is Role.UPDATE for node in graph.nodes)
        self._build(graph, Settings(count, frozenset(), bool(float16), not trains, names, trains))
        if learning_rate is not None:
            self.learning_rate = learning_rate

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle is a trainable export, with the settings and the latest shapes."""
        network = self._network
        with network.exclusive():
            data = export.model_bytes(network, False, False, ())
            state = (
                data,
                asdict(network.settings),
                [network.shapes[k] for k in network.graph.inputs],
            )
        return {name: x for name, x in vars(self).items() if name != "_dtypes"} | {
            "_network": state
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        data, settings, shapes = state["_network"]
        vars(self).update(state)
        self._build(reader.read(data), Settings(**settings))
        self._network.shapes = dict(zip(self._network.graph.inputs, shapes, strict=True))

    def _build(self, graph: Graph, settings: Settings) -> None:
        self._network = Network(graph, settings)
        self._dtypes = {k: DTYPES[graph.tensors[k].data_type] for k in graph.inputs}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{t.name} {t.dtype}{list(t.shape)}" for t in ends)
            for ends in (self.inputs, self.outputs)
        )
        return (
            f"<aclops.lite.Model of {len(self._network.graph.nodes)} nodes: {inputs} -> {outputs}>"
        )

    def _repr_html_(self) -> str:
        return str(import_module("aclops.display.model").html(self))

    def _plan(self) -> Plan | None:
        return self._network.plan(False, self._network.shapes)

    def _info(self, number: int, plan: Plan | None) -> TensorInfo:
        tensor = self._network.graph.tensors[number]
        if plan and number in plan.layouts:
            return TensorInfo(tensor.name, *plan.layouts[number])
        shapes, tensors = self._network.shapes, self._network.graph.tensors
        is_declared = tensor.shape and all(tensors[k].shape == shapes[k] for k in shapes)
        shape = shapes.get(
            number, tensor.shape if is_declared or tensor.value is not None else (-1,)
        )
        return TensorInfo(tensor.name, shape, DTYPES.get(tensor.data_type, FLOAT32))

    @property
    def inputs(self) -> list[TensorInfo]:
        """With the shapes of the latest call, or at first those of the file."""
        return [self._info(number, None) for number in self._network.graph.inputs]

    @property
    def outputs(self) -> list[TensorInfo]:
        """What `predict` gives for inputs of those shapes."""
        plan = self._plan()
        found = [self._info(number, None) for number in self._network.outputs(False)]
        layouts = plan.launch.layouts if plan else [((-1,), info.dtype) for info in found]
        return [TensorInfo(info.name, *pair) for info, pair in zip(found, layouts, strict=True)]

    @property
    def nodes(self) -> list[NodeInfo]:
        """All of them, in the file's order. Those that `predict` skips have the file's shapes."""
        plan = self._plan()
        return [
            NodeInfo(
                node.name, node.type, tuple(self._info(k, plan) for k in node.inputs),
                tuple(self._info(k, plan) for k in node.outputs),
            )
            for node in self._network.graph.nodes
        ]  # fmt: skip

    @property
    def learning_rate(self) -> float:
        """That of the first optimizer, or 0.0. Setting it changes all the optimizers."""
        return self._network.rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._network.set_rate(arguments.real(rate, "the learning rate"))

    def _arrays(self, needed: Sequence[int], arrays: Sequence[Any]) -> list[Array]:
        """Those of the `needed` inputs. The caller may give all."""
        graph = self._network.graph
        if len(arrays) not in (len(graph.inputs), len(needed)):
            names = ", ".join(graph.tensors[number].name for number in graph.inputs)
            count = len(graph.inputs)
            raise failure(ERROR, f"{len(arrays)} arrays were given for {count} inputs: {names}")
        given = dict(
            zip(needed if len(arrays) == len(needed) else graph.inputs, arrays, strict=True)
        )
        inputs = []
        for number in needed:
            x, dtype = given[number], self._dtypes[number]
            is_ready = type(x) is np.ndarray and x.dtype == dtype and x.flags.num & _DENSE == _DENSE
            inputs.append(x if is_ready else _converted(x, dtype, graph.label(number)))
        return inputs

    def _run(
        self, training: bool, arrays: Sequence[Any], watcher: Watcher | None = None
    ) -> list[Array]:
        network = self._network
        inputs = self._arrays(needed := network.job(training).inputs, arrays)
        results = network.run(training, inputs, None, watcher)
        for number, x in zip(needed, inputs, strict=True):
            network.shapes[number] = x.shape
        return results

    def predict(self, *arrays: Any) -> list[Array]:
        """The outputs, as new arrays. New shapes are planned on first use.

        A training model gives what enters its loss, and its labels may be left out.
        """
        return self._run(False, arrays)

    def train_step(self, *arrays: Any) -> float:
        """Updates the weights once, and gives the loss from before the update."""
        network = self._network
        need(network.can_train, "the model cannot train: it has no optimizer")
        need(network.job(True).outputs, "the model has no output that could be its loss")
        loss = self._run(True, arrays)[0]
        return float(loss.item() if loss.size == 1 else loss.mean())

    def _samples(self, given: Any) -> Iterator[dict[Tensor, Array]]:
        is_series = isinstance(given, Iterable) and not hasattr(given, "shape")
        need(is_series, "calibration must be a list or an iterator of inputs", PARAM_INVALID)
        tensors, needed = self._network.graph.tensors, self._network.job(False).inputs
        for sample in given:
            arrays = self._arrays(needed, sample if isinstance(sample, tuple | list) else [sample])
            yield {tensors[number]: x for number, x in zip(needed, arrays, strict=True)}

    def export(
        self, path: Any, *, inference_only: bool = False, quantize: bool = False,
        outputs: Sequence[str] | None = None, calibration: Iterable[Any] | None = None,
    ) -> None:  # fmt: skip
        """Writes a .ms file with the present weights and training state, atomically.

        `inference_only` keeps what `predict` runs, and `outputs` what the named tensors need.
        `quantize` stores the weights of products, convolutions and lookups as int8.
        `calibration` makes an inference model that computes in int8. It has typical inputs: each
        is an array, or a tuple of what `predict` takes.
        """
        path, names = arguments.path(path, "path"), arguments.texts(outputs, "outputs")
        if calibration is not None:
            export.save(path, export.int8_bytes(self._network, names, self._samples(calibration)))
            return
        is_flag = not isinstance(quantize, str)
        need(is_flag, "quantize is a flag: give calibration for full quantisation", PARAM_INVALID)
        is_cut = bool(inference_only or names)
        export.save(path, export.model_bytes(self._network, is_cut, bool(quantize), names))
