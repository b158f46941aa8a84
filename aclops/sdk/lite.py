"""MindSpore Lite's library, and those of its calls whose C form needs more than their types say.

A null becomes None, for the Python call to refuse in its own order.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, finalize

import numpy as np

from aclops import lite
from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.executor.errors import failed
from aclops.lite.api.convention import Handle, live
from aclops.lite.api.storage import TensorHandle, Weight
from aclops.lite.errors import (
    ERROR,
    INPUT_PARAM_INVALID,
    MAX_TENSORS,
    NULLPTR,
    PARAM_INVALID,
    need,
    translated,
)
from aclops.sdk.handles import number_of, object_of, objects, released
from aclops.sdk.library import Library
from aclops.sdk.pointers import array_at, encoded, free, malloced, value_at

_MAX_RANK = lite.OH_AI_MAX_SHAPE_NUM


def _status_of(error: AclError | MemoryError, call: str) -> int:
    """The kit itself refuses a handle that is not live, and a null out-pointer."""
    return failed(translated(error, NULLPTR), call)


LIBRARY = Library(
    __name__, lite, ("mindspore_lite_ndk",),
    [
        f"mindspore/{name}.h"
        for name in ("status", "types", "data_type", "format", "context", "tensor", "model")
    ],
    status_of=_status_of, unavailable=ERROR,
)  # fmt: skip

# What the caller gives


def _bytes(address: int, size: int) -> Array | None:
    need(size < 1 << 47, f"there cannot be {size} bytes", PARAM_INVALID)
    return array_at(address, np.uint8, size, "") if address else None


def _listed(address: int | None, dtype: Any, count: int) -> Any:
    need(
        count <= MAX_TENSORS, f"a list has {count} entries, of {MAX_TENSORS} at most", PARAM_INVALID
    )
    return array_at(address or 0, dtype, count, "").tolist() if address or not count else None


def _texts(address: int, count: int) -> list[str | None]:
    entries = _listed(address, np.uintp, count)
    need(entries is not None, "the list of names is null", NULLPTR)
    return [os.fsdecode(ctypes.string_at(entry)) if entry else None for entry in entries]


def _tensors(array: Any) -> Any:
    numbers = _listed(array.handle_list, np.uintp, array.handle_num)
    return numbers and [object_of(number, "a tensor") for number in numbers]


def _with_names(function: Any) -> Callable[..., Any]:
    return lambda *given: function(*given[:-2], _texts(*given[-2:]))


def _with_data(build: Any) -> Callable[..., Any]:
    return lambda model, data, size, *rest: build(model, _bytes(data, size), *rest)


def _destroyer(destroy: Callable[[Any], None]) -> Callable[[int], None]:
    def call(address: int) -> None:
        """Nulls the handle. One that belongs to a model or a context ends with that."""
        handle = value_at(address, ctypes.c_uint64, "the handle's address")
        number, handle.value = handle.value, 0
        if item := objects.get(number):
            destroy(item)
            released(number)

    return call


# What the caller is given

_kept: WeakKeyDictionary[Handle, dict[Any, Any]] = WeakKeyDictionary()


def _held(owner: Handle, key: Any, data: bytes, room: int = 0) -> int:
    """The address of a copy, which lasts as long as its owner, and moves only to grow."""
    kept = _kept.setdefault(owner, {})
    if key not in kept or len(kept[key]) < len(data):
        kept[key] = ctypes.create_string_buffer(max(len(data), room))
    kept[key].raw = data
    return ctypes.addressof(kept[key])


def _text_of(getter: Any) -> Callable[[Any], int]:
    def call(owner: Any) -> int:
        """The text lasts until it is set again, or its owner is destroyed."""
        return 0 if (text := getter(owner)) is None else _held(owner, getter, encoded(text) + b"\0")

    return call


def _numbers(tensors: Sequence[Any]) -> Array:
    return np.array([number_of(tensor) for tensor in tensors], np.uintp)


def _array(model: Any, tensors: Sequence[Any]) -> tuple[int, int]:
    """One for the inputs, and one for the outputs of each mode."""
    numbers = _numbers(tensors).tobytes()
    return len(tensors), _held(model, numbers, numbers) if tensors else 0


def _address(tensor: Any, view: Array | None) -> int:
    if view is None:
        return 0
    if not tensor._is_lent:  # the caller may set other data, and then this again
        _kept.setdefault(tensor, {})["data"] = view
    return int(view.ctypes.data)


def _callback(function: Any) -> Any:
    def call(inputs: list[Any], outputs: list[Any], node: Any) -> Any:
        lists, names = [_numbers(inputs), _numbers(outputs)], [encoded(text) for text in node]
        array, _, info = function.argtypes
        texts = [ctypes.create_string_buffer(name) for name in names]
        answer = function(
            *(array(len(each), each.ctypes.data) for each in lists),
            info(*map(ctypes.addressof, texts)),
        )
        for tensor in inputs + outputs:
            if not isinstance(tensor, Weight):  # it was made for this call
                tensor._end()
        released(*np.concatenate(lists).tolist())
        return answer

    return function and call


# Contexts and devices

OH_AI_ContextDestroy = _destroyer(lite.OH_AI_ContextDestroy)
OH_AI_DeviceInfoDestroy = _destroyer(lite.OH_AI_DeviceInfoDestroy)
OH_AI_DestroyAllNNRTDeviceDescs = _destroyer(lambda d: lite.OH_AI_DestroyAllNNRTDeviceDescs([d]))
OH_AI_DeviceInfoGetProvider = _text_of(lite.OH_AI_DeviceInfoGetProvider)
OH_AI_DeviceInfoGetProviderDevice = _text_of(lite.OH_AI_DeviceInfoGetProviderDevice)
OH_AI_GetNameFromNNRTDeviceDesc = _text_of(lite.OH_AI_GetNameFromNNRTDeviceDesc)


def OH_AI_ContextSetThreadAffinityCoreList(context: Any, cores: int, count: int) -> None:
    lite.OH_AI_ContextSetThreadAffinityCoreList(context, _listed(cores, np.int32, count))


def OH_AI_ContextGetThreadAffinityCoreList(context: Any) -> tuple[int, int]:
    """Null until set. The context owns the list."""
    cores = np.array(lite.OH_AI_ContextGetThreadAffinityCoreList(context) or [], np.int32)
    return cores.size, cores.size and _held(context, "cores", cores.tobytes())


def OH_AI_DeviceInfoAddExtension(device: Any, name: str, value: int, size: int) -> int:
    return lite.OH_AI_DeviceInfoAddExtension(device, name, _bytes(value, size))


def OH_AI_GetAllNNRTDeviceDescs() -> tuple[int, Any]:
    devices: Any = lite.OH_AI_GetAllNNRTDeviceDescs()
    return 1, devices[0]  # there is one, and an array is a pointer to its first entry


def OH_AI_GetElementOfNNRTDeviceDescs(first: Any, index: int) -> Any:
    return lite.OH_AI_GetElementOfNNRTDeviceDescs([first], index)


# Tensors

OH_AI_TensorDestroy = _destroyer(lite.OH_AI_TensorDestroy)
OH_AI_TensorGetName = _text_of(lite.OH_AI_TensorGetName)


def OH_AI_TensorCreate(name: str, kind: int, shape: int, rank: int, data: int, size: int) -> Any:
    need(data or not size, f"data is null, but data_len is {size}", NULLPTR)
    return lite.OH_AI_TensorCreate(name, kind, _listed(shape, np.int64, rank), _bytes(data, size))


def OH_AI_TensorSetShape(tensor: Any, shape: int, rank: int) -> None:
    lite.OH_AI_TensorSetShape(tensor, _listed(shape, np.int64, rank))


def OH_AI_TensorGetShape(tensor: Any) -> tuple[int, int]:
    """The tensor owns the array, and each call renews it. A length of -1 is dynamic."""
    if (shape := lite.OH_AI_TensorGetShape(tensor)) is None:
        return 0, 0
    return len(shape), _held(tensor, "shape", np.array(shape, np.int64).tobytes(), 8 * _MAX_RANK)


def OH_AI_TensorGetData(tensor: Any) -> int:
    """Null if it has no data. The pointer lasts until the tensor changes its size, or ends."""
    return _address(tensor, lite.OH_AI_TensorGetData(tensor))


def OH_AI_TensorGetMutableData(tensor: Any) -> int:
    """The same, of new memory if it had no data."""
    if not live(tensor, TensorHandle, "tensor")._is_owned and tensor._view() is None:
        # Programs free this before they set other data, since Lite would leak it.
        tensor._check_layout()
        address = malloced(np.zeros(tensor._size, np.uint8))
        memory = array_at(address, np.uint8, tensor._size, "")
        tensor._adopt(memory, is_lent=False)
        freeing = _kept.setdefault(tensor, {})["freeing"] = finalize(memory, free, address)
        freeing.atexit = False
    return _address(tensor, lite.OH_AI_TensorGetMutableData(tensor))


def OH_AI_TensorSetData(tensor: Any, data: int) -> None:
    """There is no copy. The memory is never freed, since programs also pass their stack's."""
    OH_AI_TensorSetUserData(tensor, data, live(tensor, TensorHandle, "tensor")._size)


def OH_AI_TensorSetUserData(tensor: Any, data: int, size: int) -> int:
    """Uses the caller's memory, of exactly the tensor's size, without a copy."""
    lite.OH_AI_TensorSetUserData.__wrapped__(tensor, _bytes(data, size))  # type: ignore[attr-defined]
    if freeing := _kept.get(tensor, {}).pop("freeing", None):
        freeing.detach()
    return 0


# Models


def _end_model(model: Any) -> None:
    lite.OH_AI_ModelDestroy(model)
    released(*objects)  # so that its tensors' data goes now


OH_AI_ModelDestroy = _destroyer(_end_model)
OH_AI_ModelBuild = _with_data(lite.OH_AI_ModelBuild)


def OH_AI_ModelResize(model: Any, inputs: Any, first: Any, count: int) -> int:
    rows = first and _listed(ctypes.addressof(first), np.dtype((np.int64, 1 + _MAX_RANK)), count)
    for rank, *_ in rows or ():
        message = f"a shape_num is {rank}; the limit is {_MAX_RANK}"
        need(0 <= rank <= _MAX_RANK, message, INPUT_PARAM_INVALID)
    shapes = rows and [lengths[:rank] for rank, *lengths in rows]
    return lite.OH_AI_ModelResize(model, _tensors(inputs), shapes)


def OH_AI_ModelPredict(model: Any, inputs: Any, outputs: Any, before: Any, after: Any) -> int:
    """Runs the model in its present mode. `outputs` is not read, and takes the model's own."""
    need(outputs is not None, "outputs is null", NULLPTR)
    callbacks = _callback(before), _callback(after)
    results, status = lite.OH_AI_ModelPredict(model, _tensors(inputs), *callbacks)
    if not status:
        outputs.handle_num, outputs.handle_list = _array(model, results)
    return status


def OH_AI_ModelGetInputs(model: Any) -> tuple[int, int]:
    return _array(model, lite.OH_AI_ModelGetInputs(model))


def OH_AI_ModelGetOutputs(model: Any) -> tuple[int, int]:
    return _array(model, lite.OH_AI_ModelGetOutputs(model))


# Training

OH_AI_TrainCfgDestroy = _destroyer(lite.OH_AI_TrainCfgDestroy)
OH_AI_TrainCfgSetLossName = _with_names(lite.OH_AI_TrainCfgSetLossName)
OH_AI_TrainModelBuild = _with_data(lite.OH_AI_TrainModelBuild)
OH_AI_ExportModel = _with_names(lite.OH_AI_ExportModel)
OH_AI_ExportWeightsCollaborateWithMicro = _with_names(lite.OH_AI_ExportWeightsCollaborateWithMicro)


def OH_AI_TrainCfgGetLossName(config: Any) -> tuple[int, int]:
    """The caller frees each name, and the array."""
    if (names := lite.OH_AI_TrainCfgGetLossName(config)) is None:
        return 0, 0
    copies = [malloced(np.frombuffer(encoded(name) + b"\0", np.uint8)) for name in names]
    return len(names), malloced(np.array(copies, np.uintp))


def OH_AI_RunStep(model: Any, before: Any, after: Any) -> int:
    return lite.OH_AI_RunStep(model, _callback(before), _callback(after))


def OH_AI_ModelGetWeights(model: Any) -> tuple[int, int]:
    """Every float32 constant, in the model's own memory. The caller frees `handle_list`."""
    weights = lite.OH_AI_ModelGetWeights(model)
    return len(weights), malloced(_numbers(weights)) if weights else 0


def OH_AI_ModelUpdateWeights(model: Any, weights: Any) -> int:
    return lite.OH_AI_ModelUpdateWeights(model, _tensors(weights))


def OH_AI_ExportModelBuffer(*given: Any) -> tuple[int, int, int]:
    """`OH_AI_ExportModel` into memory, which the caller frees."""
    data, status = _with_names(lite.OH_AI_ExportModelBuffer)(*given)
    return (0, 0, status) if status else (malloced(np.frombuffer(data, np.uint8)), len(data), 0)
