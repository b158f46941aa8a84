"""Models, as thin layers on a network of `aclops.lite`."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import fields
from enum import Enum
from typing import Any

import numpy as np

from aclops.codegen.threads import get_num_threads
from aclops.core.dtypes import Array
from aclops.lite.errors import check_size, need, unsupported
from aclops.lite.file import reader, records
from aclops.lite.network import Network, Settings

from ._checks import listed, reported, sections, typed
from .context import Context
from .tensor import DataType, Format, Tensor, TensorMeta

_FOR_OTHER_DEVICES = "ascend_", "acl_", "aoe_", "ge_", "gpu_"  # how their sections' names begin
_SEQUENCES = list, tuple


class ModelType(Enum):
    MINDIR = 0
    MINDIR_LITE = 4


class ModelGroupFlag(Enum):
    SHARE_WEIGHT = 1
    SHARE_WORKSPACE = 2
    SHARE_WEIGHT_WORKSPACE = 3


def _source(model_path: str, config_path: str, configured: Iterable[str]) -> bytes:
    """The model's file, if its configuration concerns only other devices."""
    need(os.path.exists(model_path), f"model_path does not exist: {model_path}")
    names = list(configured)
    if config_path:
        need(os.path.isfile(config_path), f"config_path does not exist: {config_path}")
        with open(config_path, errors="replace") as file:
            names += re.findall(r"^\s*\[(.*)\]", file.read(), re.MULTILINE)
    for name in names:
        if not name.startswith(_FOR_OTHER_DEVICES):
            raise unsupported(f"the section {name!r} of the configuration")
    return reader.load(model_path)


def _labelled(stored: records.Tensor, shape: Sequence[int], dtype: Any = None) -> Tensor:
    number = stored.data_type if dtype is None else records.TYPE_NUMBERS[dtype]
    tensor = Tensor(None, list(shape), DataType(number if number in records.DTYPES else 0))
    tensor.name = stored.name
    tensor.format = next((f for f in Format if f.value == stored.format), Format.DEFAULT)
    return tensor


def _inputs_of(network: Network) -> list[Tensor]:
    return [_labelled(network.graph.tensors[k], shape) for k, shape in network.shapes.items()]


def _data(given: Any, own: Tensor, *, any_shape: bool) -> Array:
    """That of an input for the model's tensor `own`."""
    if isinstance(typed("inputs element", given, Tensor, np.ndarray), Tensor):
        need(given._has_data, f"the input {own.name!r} has no data")
        given = given.get_data_to_numpy()
    is_dynamic = any_shape or -1 in own.shape
    fitted = (Tensor(None, given.shape, own.dtype) if is_dynamic else own)._fitted(given)
    return np.require(fitted, records.DTYPES[own.dtype.value], ["C", "A", "E"])


def _predicted(
    network: Network, own: Sequence[Tensor], inputs: Any, outputs: Any, *, any_shape: bool = False
) -> list[Tensor]:
    numbers, graph = network.outputs(False), network.graph
    count = len(typed("inputs", inputs, *_SEQUENCES))
    need(count == len(own), f"{count} inputs were given, but the model has {len(own)}")
    targets = [] if outputs is None else listed("outputs", outputs, Tensor)
    counts = f"{len(targets)} outputs were given, but the model has {len(numbers)}"
    need(len(targets) in (0, len(numbers)), counts)
    given, needed = (
        dict(zip(graph.inputs, zip(inputs, own, strict=True), strict=True)),
        network.job(False).inputs,
    )
    results = network.run(False, [_data(*given[k], any_shape=any_shape) for k in needed])
    targets = targets or [_labelled(graph.tensors[number], ()) for number in numbers]
    for tensor, result in zip(targets, results, strict=True):
        if outputs and tensor._data.size == result.nbytes:  # arrays that share it see the result
            tensor._data[...] = result.reshape(-1).view(np.uint8)
            result = tensor._data.view(result.dtype).reshape(result.shape)
        tensor._hold(result)
    return targets


class Model:
    """A .ms model."""

    def __init__(self) -> None:
        self.model_path_, self._inputs = "", list[Tensor]()
        self._network: Network | None = None

    def __str__(self) -> str:
        return f"model_path: {self.model_path_}."

    def _built(self) -> Network:
        need(self._network is not None, "the model is not built")
        assert self._network
        return self._network

    def build_from_file(
        self, model_path: str, model_type: ModelType, context: Context | None = None,
        config_path: str = "", config_dict: Any = None, dec_key: bytes | None = None,
        dec_mode: str = "AES-GCM", dec_num_parallel: int = 0,
    ) -> None:  # fmt: skip
        """Loads and compiles it. `dec_mode` and `dec_num_parallel` only qualify a key."""
        typed("model_path", model_path, str)
        typed("model_type", model_type, ModelType)
        context = Context() if context is None else typed("context", context, Context)
        configured = sections("config_dict", config_dict or {})
        with reported("build_from_file"):
            data = _source(model_path, typed("config_path", config_path, str), configured)
            if dec_key:
                raise unsupported("dec_key, for an encrypted model,")
            need(self._network is None, "the model is built already")
            self._network = Network(reader.read(data), context._settings())
        self.model_path_, self._inputs = model_path, _inputs_of(self._network)

    def get_inputs(self) -> list[Tensor]:
        """The model's own tensors, the same in each call."""
        return list(self._inputs)

    def get_outputs(self) -> tuple[TensorMeta, ...]:
        """A shape of [-1] is known only after a run."""
        if (network := self._network) is None:
            return ()
        with reported("get_outputs"):
            plan, numbers = network.plan(False, network.shapes), network.outputs(False)
        layouts: Any = plan.launch.layouts if plan else [((-1,), None)] * len(numbers)
        pairs = zip(numbers, layouts, strict=True)
        tensors = (_labelled(network.graph.tensors[k], *layout) for k, layout in pairs)
        return tuple(TensorMeta(*(getattr(t, f.name) for f in fields(TensorMeta))) for t in tensors)

    def get_model_info(self, key: str) -> str:
        """Only MindIR files have any."""
        typed("key", key, str)
        return ""

    def predict(self, inputs: Sequence[Any], outputs: list[Tensor] | None = None) -> list[Tensor]:
        """An input is a tensor or an array. It gives new tensors, or fills `outputs`."""
        typed("inputs", inputs, *_SEQUENCES)
        with reported("predict"):
            return _predicted(self._built(), self._inputs, inputs, outputs)

    def resize(self, inputs: Sequence[Tensor], dims: Sequence[Sequence[int]]) -> None:
        """Tensors that are not the model's own stand for all its inputs. Both get the shapes."""
        tensors = listed("inputs", inputs, Tensor, _SEQUENCES)
        shapes = [
            listed("dims element's", s, int, _SEQUENCES) for s in typed("dims", dims, *_SEQUENCES)
        ]
        if len(tensors) != len(shapes):
            raise ValueError(f"{len(tensors)} inputs were given, with {len(shapes)} dims")
        with reported("resize"):
            network, own = self._built(), self._inputs
            chosen = tensors if all(tensor in own for tensor in tensors) else own
            need(
                len(chosen) == len(shapes), f"{len(shapes)} dims were given, for {len(own)} inputs"
            )
            numbers, new = network.graph.inputs, dict(network.shapes)
            for tensor, shape in zip(chosen, shapes, strict=True):
                check_size(f"the input {tensor.name!r}", shape, 1)
                new[numbers[own.index(tensor)]] = tuple(shape)
            network.plan(False, new)
            network.shapes = new
        for tensor, shape in zip([*chosen, *tensors], shapes * 2, strict=True):
            tensor.shape = shape

    def update_weights(self, weights: list[list[Tensor]]) -> None:
        """Copies tensors into the float32 weights of the same names and sizes, all or none."""
        given = [
            t for part in listed("weights", weights, list) for t in listed("weights", part, Tensor)
        ]
        with reported("update_weights"):
            network, values = self._built(), {}
            stored = {network.graph.tensors[k].name: k for k in reversed(network.weights)}
            for tensor in given:
                need(tensor.name in stored, f"the model has no weight named {tensor.name!r}")
                old = network.graph.tensors[stored[tensor.name]]
                values[stored[old.name]] = _data(tensor, _labelled(old, old.shape), any_shape=False)
            network.update(values)


class ModelParallelRunner:
    """Serves several threads at once, each with a copy of the model, for any input shapes."""

    def __init__(self) -> None:
        self.model_path_, self._data, self._settings = "", b"", Settings()
        self._first: Network | None = None
        self._idle, self._turns = list[Network](), threading.Semaphore()

    def __str__(self) -> str:
        return f"model_path: {self.model_path_}."

    def build_from_file(self, model_path: str, context: Context | None = None) -> None:
        typed("model_path", model_path, str)
        context = Context() if context is None else typed("context", context, Context)
        with reported("build_from_file"):
            data = _source(model_path, context.parallel.config_path, context.parallel._sections)
            need(self._first is None, "the runner is built already")
            self._data, self._settings = data, context._settings()
            self._first = Network(reader.read(data), self._settings)
        workers = context.parallel.workers_num or get_num_threads()
        self.model_path_, self._turns = model_path, threading.Semaphore(workers)
        self._idle.append(self._first)

    def get_inputs(self) -> list[Tensor]:
        """New tensors in each call."""
        return _inputs_of(self._first) if self._first else []

    def predict(self, inputs: Sequence[Any], outputs: list[Tensor] | None = None) -> list[Tensor]:
        typed("inputs", inputs, *_SEQUENCES)
        with reported("predict"), self._turns:
            need(self._first is not None, "the runner is not built")
            try:
                network = self._idle.pop()
            except IndexError:
                network = Network(reader.read(self._data), self._settings)
            try:
                return _predicted(network, self.get_inputs(), inputs, outputs, any_shape=True)
            finally:
                self._idle.append(network)


class ModelGroup:
    """It would save a device's memory. Here models share nothing, and give the same results."""

    def __init__(self, flags: ModelGroupFlag = ModelGroupFlag.SHARE_WORKSPACE) -> None:
        if not isinstance(flags, ModelGroupFlag):
            raise RuntimeError(f"flags must be a ModelGroupFlag, but got {flags!r}")

    def add_model(self, models: Sequence[Any]) -> None:
        if not typed("models", models, *_SEQUENCES):
            raise RuntimeError("models cannot be empty")
        listed("models", models, str if isinstance(models[0], str) else Model, _SEQUENCES)

    def cal_max_size_of_workspace(self, model_type: ModelType, context: Context) -> None:
        typed("context", context, Context)
        typed("model_type", model_type, ModelType)
