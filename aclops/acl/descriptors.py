"""Creating and destroying descriptors, and reusing executors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aclops.acl.constants import aclDataType
from aclops.acl.convention import handle_or_none, live, member, status_only, with_status
from aclops.calls import convert
from aclops.core import dtypes
from aclops.core.formats import PLAIN, aclFormat
from aclops.core.status import bad_handle, bad_parameter
from aclops.core.view import dense_strides
from aclops.executor.descriptors import (
    MAX_DESCRIPTOR_RANK,
    BoolArray,
    Descriptor,
    FloatArray,
    IntArray,
    Scalar,
    ScalarList,
    Tensor,
    TensorList,
    promised_shape,
    usual_tensor,
)
from aclops.executor.errors import as_integer
from aclops.executor.executor import Executor
from aclops.executor.observers import observers, tell

_ints = convert.listing(convert.to_int, IntArray)


@handle_or_none
def aclCreateTensor(
    viewDims: Sequence[int],
    dataType: int,
    strides: Sequence[int] | None,
    offset: int,
    format: int,
    storageDims: Sequence[int] | None,
    data: Any,
) -> Tensor:
    """A view of the storage at `data`. Strides and offset count elements.

    Null strides mean row-major, and null storageDims the rest of the allocation.
    """
    if usual := usual_tensor(viewDims, dataType, strides, offset, format, storageDims, data):
        return usual
    shape = () if viewDims is None else _ints(viewDims, "viewDims")
    if len(shape) > MAX_DESCRIPTOR_RANK:
        raise bad_parameter(f"the rank is {len(shape)}, but the limit is {MAX_DESCRIPTOR_RANK}")
    steps = dense_strides(shape) if strides is None else _ints(strides, "strides")
    if len(steps) != len(shape):
        raise bad_parameter(f"there are {len(steps)} strides for {len(shape)} dimensions")
    storage = None if storageDims is None else _ints(storageDims, "storageDims")
    code, label = member(dataType, aclDataType, "dataType"), member(format, aclFormat, "format")
    return Tensor(shape, code, steps, as_integer(offset, "offset"), label, storage, data)


@handle_or_none
def aclCreateScalar(value: complex, dataType: int) -> Scalar:
    """The value is rounded to `dataType`, and must fit it."""
    dtype = convert.to_dtype(member(dataType, aclDataType, "dataType"), "dataType")
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    number = convert.to_scalar(value, "value")
    fits = dtype.is_complex or not isinstance(number, complex)
    if fits and dtype.rung < 2:
        fits = dtype.limits[0] <= number <= dtype.limits[1] and number == int(number)
    if not fits:
        raise bad_parameter(f"value is {number}, which does not fit {dtype.acl_name}")
    with np.errstate(over="ignore"):
        return Scalar(convert.to_scalar(dtype.numpy.type(number).item(), "value"))


@handle_or_none
def aclCreateIntArray(values: Sequence[int]) -> IntArray:
    """An array of int64."""
    return IntArray(_ints(values, "values"))


@handle_or_none
def aclCreateFloatArray(values: Sequence[float]) -> FloatArray:
    """An array of float32."""
    numbers = convert.listing(convert.to_float, FloatArray)(values, "values")
    with np.errstate(over="ignore"):
        return FloatArray(tuple(np.array(numbers, dtypes.FLOAT32.numpy).tolist()))


@handle_or_none
def aclCreateBoolArray(values: Sequence[bool]) -> BoolArray:
    """An array of bool."""
    return BoolArray(convert.listing(convert.to_bool, BoolArray)(values, "values"))


def _tensor_entry(entry: Any, name: str) -> Any:
    if type(entry) is Tensor:
        return live(entry, Tensor, name)
    convert.to_tensor(entry, name, PLAIN)
    return entry


def _scalar_entry(entry: Any, name: str) -> Any:
    convert.to_scalar(entry, name)
    return entry


@handle_or_none
def aclCreateTensorList(tensors: Sequence[Any]) -> TensorList:
    """A list that owns its descriptors."""
    return TensorList(convert.listing(_tensor_entry, TensorList)(tensors, "tensors"))


@handle_or_none
def aclCreateScalarList(scalars: Sequence[Any]) -> ScalarList:
    """A list that owns its descriptors."""
    return ScalarList(convert.listing(_scalar_entry, ScalarList)(scalars, "scalars"))


def _destroy(handle: Any, kind: type[Descriptor]) -> None:
    """Like `free`, it takes a null."""
    if handle is not None:
        value = live(handle, kind, "the descriptor")._value
        for owned in (handle, *(value if type(value) is tuple else ())):
            if isinstance(owned, Descriptor):
                owned._end()
                if observers:
                    tell("ended", owned)


@status_only
def aclDestroyTensor(tensor: Tensor | None) -> None:
    """Destroys the descriptor, not the memory."""
    if type(tensor) is Tensor and tensor._live and not observers:
        tensor._end()
    else:
        _destroy(tensor, Tensor)


@status_only
def aclDestroyScalar(scalar: Scalar | None) -> None:
    """Destroys a scalar."""
    _destroy(scalar, Scalar)


@status_only
def aclDestroyIntArray(array: IntArray | None) -> None:
    """Destroys an array."""
    _destroy(array, IntArray)


@status_only
def aclDestroyFloatArray(array: FloatArray | None) -> None:
    """Destroys an array."""
    _destroy(array, FloatArray)


@status_only
def aclDestroyBoolArray(array: BoolArray | None) -> None:
    """Destroys an array."""
    _destroy(array, BoolArray)


@status_only
def aclDestroyTensorList(tensors: TensorList | None) -> None:
    """Destroys the list and its members."""
    _destroy(tensors, TensorList)


@status_only
def aclDestroyScalarList(scalars: ScalarList | None) -> None:
    """Destroys the list and its members."""
    _destroy(scalars, ScalarList)


@with_status(None)
def aclGetViewShape(tensor: Any) -> list[int]:
    """The shape. After a run whose output size depends on the data, that output's true shape."""
    if type(tensor) is Tensor:
        shape = live(tensor, Tensor, "tensor")._shape
    else:
        shape = convert.to_tensor(tensor, "tensor", PLAIN).shape
    return list(promised_shape(tensor) or shape)


def _executor(executor: Any) -> Executor:
    if type(executor) is not Executor:
        raise bad_handle(f"executor is a {type(executor).__name__}, not an executor")
    executor._check()
    return executor


@status_only
def aclSetAclOpExecutorRepeatable(executor: Executor) -> None:
    """Launches no longer spend the executor."""
    _executor(executor)._repeatable = True


@status_only
def aclDestroyAclOpExecutor(executor: Executor) -> None:
    """Launches that are already queued still run."""
    _executor(executor)._end("destroyed")


def _rebind(executor: Any, place: Sequence[Any], tensor: Any, addr: Any, among: str = "") -> None:
    _executor(executor)
    if tensor is not None and not isinstance(tensor, Tensor | TensorList | list | tuple):
        convert.to_tensor(tensor, "tensor", PLAIN)
    executor._rebind([as_integer(number, "index") for number in place], among, addr)


@status_only
def aclSetTensorAddr(executor: Executor, index: int, tensor: Any, addr: Any) -> None:
    """Points the executor's tensor number `index` at the storage that starts at `addr`.

    The count includes inputs, outputs, nulls and whole lists. Descriptors do not change.
    """
    _rebind(executor, [index], tensor, addr)


@status_only
def aclSetInputTensorAddr(executor: Executor, index: int, tensor: Any, addr: Any) -> None:
    """Like aclSetTensorAddr, counting only inputs."""
    _rebind(executor, [index], tensor, addr, "inputs")


@status_only
def aclSetOutputTensorAddr(executor: Executor, index: int, tensor: Any, addr: Any) -> None:
    """Like aclSetTensorAddr, counting only outputs."""
    _rebind(executor, [index], tensor, addr, "outputs")


@status_only
def aclSetDynamicTensorAddr(
    executor: Executor, index: int, position: int, tensorList: Any, addr: Any
) -> None:
    """Like aclSetTensorAddr, for one entry of a list."""
    _rebind(executor, [index, position], tensorList, addr)
