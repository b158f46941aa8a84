"""The calls that train a model, and export it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aclops.core.status import AclError
from aclops.lite import arguments, export
from aclops.lite.api.convention import live, or_else, status_only, with_status
from aclops.lite.api.models import check_model_type, session_of
from aclops.lite.api.session import Callback, Session
from aclops.lite.api.storage import TensorHandle
from aclops.lite.constants import OH_AI_QuantizationType
from aclops.lite.errors import (
    INPUT_PARAM_INVALID,
    PARAM_INVALID,
    check_size,
    failure,
    need,
    unsupported,
)
from aclops.lite.file.records import FLOAT32, TYPE_NUMBERS


def _session(model: Any) -> Session:
    return session_of(model, PARAM_INVALID)


@status_only
def OH_AI_RunStep(
    model: Any, before: Callback | None = None, after: Callback | None = None
) -> None:
    """`OH_AI_ModelPredict` on what the model's inputs hold: in training mode, one step."""
    session = _session(model)
    session.run(session.inputs, before, after)


@status_only
def OH_AI_ModelSetTrainMode(model: Any, train: bool) -> None:
    """Each mode has its own outputs. Leaving training mode ends a virtual batch."""
    session, training = _session(model), arguments.flag(train, "train")
    network = session.network
    need(network.settings.trains, "the model was not built for training")
    need(network.can_train or not training, "the file has no loss, gradient or optimizer")
    is_leaving = session.training and not training
    session.prepare(training, network.shapes)
    if is_leaving:
        network.end_batch()


@or_else(False)
def OH_AI_ModelGetTrainMode(model: Any) -> bool:
    """False until set."""
    return _session(model).training


@status_only
def OH_AI_ModelSetLearningRate(model: Any, learning_rate: float) -> None:
    """For all the optimizers. A trainable export keeps it."""
    _session(model).network.set_rate(arguments.real(learning_rate, "learning_rate"))


@or_else(0.0)
def OH_AI_ModelGetLearningRate(model: Any) -> float:
    """That of the first optimizer, or 0.0."""
    return _session(model).network.rate


@or_else(list)
def OH_AI_ModelGetWeights(model: Any) -> list[TensorHandle]:
    """Every float32 constant, the optimizers' state included. They are the model's own memory."""
    return list(_session(model).weights.values())


@status_only
def OH_AI_ModelUpdateWeights(model: Any, new_weights: Sequence[Any]) -> None:
    """Copies tensors into the weights of the same names, all or none. Shapes may change."""
    session = _session(model)
    network, given = session.network, arguments.listed(new_weights, "new_weights")
    need(given, "new_weights is empty", INPUT_PARAM_INVALID)
    numbers = {network.graph.tensors[k].name: k for k in reversed(network.weights)}
    own: dict[TensorHandle, int] = {weight: k for k, weight in session.weights.items()}
    values = {}
    for entry in given:
        tensor = live(entry, TensorHandle, "a weight")
        need(tensor._name in numbers, f"the model has no weight named {tensor._name!r}")
        need(tensor._type == TYPE_NUMBERS[FLOAT32], f"{tensor} is not float32", PARAM_INVALID)
        if (data := tensor._view()) is None:
            raise failure(PARAM_INVALID, f"{tensor} has no data")
        check_size(str(tensor), data.shape, data.itemsize)
        values[own.get(tensor, numbers[tensor._name])] = data
    is_reshaped = any(network.graph.tensors[k].shape != v.shape for k, v in values.items())
    network.update(values)
    for number in values:
        session.weights[number]._refresh()
    # Other weights may have yet to follow. If they do not, the next run says so.
    with suppress(AclError):
        if is_reshaped:
            session.prepare(session.training, network.shapes)


@status_only
def OH_AI_ModelSetupVirtualBatch(
    model: Any, virtual_batch_multiplier: int, lr: float = -1, momentum: float = -1
) -> None:
    """Has the optimizers sum the gradients of so many steps for each update.

    A negative `lr` is the rate last set over the multiplier. `momentum`, unless negative, is that
    of the batch norms. A multiplier below 2 turns it off, and restores the file's rate.
    """
    _session(model).network.set_virtual_batch(
        arguments.integer(virtual_batch_multiplier, "virtual_batch_multiplier"),
        arguments.real(lr, "lr"),
        arguments.real(momentum, "momentum"),
    )


def _exported(model: Any, model_type: Any, quantization: Any, is_cut: Any, names: Any) -> bytes:
    network = _session(model).network
    check_model_type(model_type)
    kind = arguments.integer(quantization, "quantization_type")
    if kind == OH_AI_QuantizationType.OH_AI_FULL_QUANT:
        if network.can_train and not arguments.flag(is_cut, "export_inference_only"):
            raise unsupported("a trainable export with full int8 quantisation")
        names = arguments.texts(names, "output_tensor_name")
        return export.int8_bytes(network, names, [_session(model).samples()])
    return export.model_bytes(
        network, arguments.flag(is_cut, "export_inference_only"),
        kind == OH_AI_QuantizationType.OH_AI_WEIGHT_QUANT,
        arguments.texts(names, "output_tensor_name"),
    )  # fmt: skip


@status_only
def OH_AI_ExportModel(
    model: Any, model_type: int, model_file: Any, quantization_type: int,
    export_inference_only: bool, output_tensor_name: Sequence[str] | None = None,
) -> None:  # fmt: skip
    """Writes a .ms file with the present weights, atomically.

    An inference export keeps what the named tensors need, or else the evaluation outputs. Full
    quantisation takes its ranges from the data that the model's inputs hold.
    """
    options = quantization_type, export_inference_only, output_tensor_name
    data = _exported(model, model_type, *options)
    export.save(arguments.path(model_file, "model_file"), data)


@with_status(lambda: None)
def OH_AI_ExportModelBuffer(
    model: Any, model_type: int, quantization_type: int, export_inference_only: bool,
    output_tensor_name: Sequence[str] | None = None,
) -> bytes:  # fmt: skip
    """`OH_AI_ExportModel` into memory. Returns (bytes, status)."""
    return _exported(
        model, model_type, quantization_type, export_inference_only, output_tensor_name
    )


@status_only
def OH_AI_ExportWeightsCollaborateWithMicro(
    model: Any, model_type: int, weight_file: Any, is_inference: bool, enable_fp16: bool,
    changeable_weights_name: Sequence[str] | None = None,
) -> None:  # fmt: skip
    """Writes the data of the inference graph's constants, in the order of their tensors.

    A changeable one has its shape before it, as int32.
    """
    network = _session(model).network
    check_model_type(model_type)
    if not arguments.flag(is_inference, "is_inference"):
        raise unsupported("exporting the weights of a training graph for Micro")
    names = arguments.texts(changeable_weights_name, "changeable_weights_name")
    data = export.micro_bytes(network, arguments.flag(enable_fp16, "enable_fp16"), names)
    export.save(arguments.path(weight_file, "weight_file"), data)
