"""The calls that build and run a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.lite import arguments
from aclops.lite.api.contexts import ContextHandle, TrainCfgHandle
from aclops.lite.api.convention import (
    destroy,
    live,
    or_else,
    or_none,
    status_only,
    with_status,
)
from aclops.lite.api.session import Callback, ModelHandle, Session
from aclops.lite.api.storage import TensorHandle
from aclops.lite.constants import OH_AI_ModelType, OH_AI_Status
from aclops.lite.errors import (
    ERROR,
    INPUT_PARAM_INVALID,
    INPUT_TENSOR_ERROR,
    NULLPTR,
    PARAM_INVALID,
    failure,
    need,
)
from aclops.lite.file import reader
from aclops.lite.file.records import TYPE_NUMBERS, Tensor
from aclops.lite.network import Network


def session_of(model: Any, null: OH_AI_Status = NULLPTR) -> Session:
    session = live(model, ModelHandle, "model", null)._session
    if session is None:
        raise failure(ERROR, "the model is not built")
    return session


def check_model_type(model_type: Any) -> None:
    is_valid = arguments.integer(model_type, "model_type") == OH_AI_ModelType.OH_AI_MODELTYPE_MINDIR
    need(is_valid, f"model_type is {model_type}, not OH_AI_MODELTYPE_MINDIR", PARAM_INVALID)


def _build(
    model: Any, source: Callable[[], Any], model_type: Any, context: Any, *train_cfg: Any
) -> None:
    model, context = live(model, ModelHandle, "model"), live(context, ContextHandle, "context")
    given = (TrainCfgHandle() if config is None else config for config in train_cfg)
    configs = [live(config, TrainCfgHandle, "train_cfg") for config in given]
    check_model_type(model_type)
    need(model._session is None, "the model is built already")
    settings = context._settings()
    for config in configs:
        settings = config._applied(settings)
    model._session = Session(Network(reader.read(source()), settings))
    model._context, context._is_owned = context, True


def _from_memory(data: Any) -> Callable[[], Any]:
    memory = arguments.memory(data, "model_data")
    return lambda: memory.data


def _from_file(path: Any) -> Callable[[], Any]:
    checked = arguments.path(path, "model_path")
    return lambda: reader.load(checked)


@or_none
def OH_AI_ModelCreate() -> ModelHandle:
    """An empty model, to be built once."""
    return ModelHandle()


@or_none
def OH_AI_ModelDestroy(model: Any) -> None:
    """Also ends its context and its tensors. Views of their data stay valid."""
    destroy(model, ModelHandle, "model")


@status_only
def OH_AI_ModelBuild(model: Any, model_data: Any, model_type: int, context: Any) -> None:
    """Loads a .ms file from a buffer, which it does not keep, and compiles it."""
    _build(model, _from_memory(model_data), model_type, context)


@status_only
def OH_AI_ModelBuildFromFile(model: Any, model_path: Any, model_type: int, context: Any) -> None:
    """Loads a .ms file, and compiles it."""
    _build(model, _from_file(model_path), model_type, context)


@status_only
def OH_AI_TrainModelBuild(
    model: Any, model_data: Any, model_type: int, context: Any, train_cfg: Any
) -> None:
    """`OH_AI_ModelBuild` for a model that may train. It starts in evaluation mode."""
    _build(model, _from_memory(model_data), model_type, context, train_cfg)


@status_only
def OH_AI_TrainModelBuildFromFile(
    model: Any, model_path: Any, model_type: int, context: Any, train_cfg: Any
) -> None:
    """`OH_AI_ModelBuildFromFile` for a model that may train. It starts in evaluation mode."""
    _build(model, _from_file(model_path), model_type, context, train_cfg)


@status_only
def OH_AI_ModelResize(
    model: Any, inputs: Sequence[Any], shape_infos: Sequence[Sequence[int]]
) -> None:
    """Gives inputs new shapes, and plans for them. A failure keeps the old ones.

    Tensors that are not the model's own stand for all its inputs, in order.
    """
    session = session_of(model)
    tensors = [live(t, TensorHandle, "an input") for t in arguments.listed(inputs, "inputs")]
    shapes = [
        arguments.integers(s, "a shape") for s in arguments.listed(shape_infos, "shape_infos")
    ]
    own = {tensor: number for number, tensor in session.inputs.items()}
    numbers = [own[t] for t in tensors] if all(t in own for t in tensors) else list(session.inputs)
    counts = f"{len(shapes)} shapes and {len(tensors)} tensors were given, for {len(own)} inputs"
    need(0 < len(shapes) == len(tensors) == len(numbers), counts, INPUT_PARAM_INVALID)
    for shape in shapes:
        need(
            min(shape, default=0) >= 0, f"{list(shape)} has a negative length", INPUT_PARAM_INVALID
        )
    session.resize(dict(zip(numbers, shapes, strict=True)))


def _input(given: Any) -> TensorHandle:
    if not isinstance(given, np.ndarray):
        return live(given, TensorHandle, "an input", INPUT_TENSOR_ERROR)
    need(given.dtype in TYPE_NUMBERS, f"an input has dtype {given.dtype}", INPUT_TENSOR_ERROR)
    return TensorHandle._of(Tensor("array"), np.require(given, None, ["C", "A", "E"]))


@with_status(list)
def OH_AI_ModelPredict(
    model: Any, inputs: Sequence[Any], before: Callback | None = None, after: Callback | None = None
) -> list[TensorHandle]:
    """Runs the model in its present mode. Returns (the model's own outputs, status).

    An input is any tensor or array of the right shape and type. A callback gets a node's inputs,
    its outputs and an `OH_AI_CallBackParam`. If it returns False or raises, the run ends in ERROR.
    """
    session, given = session_of(model), arguments.listed(inputs, "inputs")
    if len(given) != len(session.inputs):
        raise failure(
            ERROR, f"{len(given)} inputs were given, but the model has {len(session.inputs)}"
        )
    session.run(dict(zip(session.inputs, map(_input, given), strict=True)), before, after)
    return list(session.outputs)


@or_else(list)
def OH_AI_ModelGetInputs(model: Any) -> list[TensorHandle]:
    """The model's own tensors, the same in each call."""
    return list(session_of(model).inputs.values())


@or_else(list)
def OH_AI_ModelGetOutputs(model: Any) -> list[TensorHandle]:
    """The model's own tensors for its present mode, the same in each call."""
    return list(session_of(model).outputs)


def _by_name(tensors: Any, tensor_name: Any) -> TensorHandle:
    name = arguments.text(tensor_name, "tensor_name")
    names = [tensor._name for tensor in tensors]
    need(name in names, f"{name!r} is not among {names}")
    found: TensorHandle = list(tensors)[names.index(name)]
    return found


@or_none
def OH_AI_ModelGetInputByTensorName(model: Any, tensor_name: str) -> TensorHandle:
    """None if no input has that name."""
    return _by_name(session_of(model).inputs.values(), tensor_name)


@or_none
def OH_AI_ModelGetOutputByTensorName(model: Any, tensor_name: str) -> TensorHandle:
    """None if no output of the present mode has that name."""
    return _by_name(session_of(model).outputs, tensor_name)
