"""Views a tensor as an array in native code, since asking PyTorch for each field takes ten times
as long. The fields of its C++ objects are found by the values that they have in probes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Annotated, Any

import numpy as np
import torch

from aclops.codegen import ir
from aclops.codegen.bridge import builtin
from aclops.codegen.control import Var, loop, when
from aclops.codegen.objects import WRITEABLE
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.structs import Fn, Struct, Table, kind_of
from aclops.codegen.system import c_function, struct_at
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import INT64
from aclops.npu.vtable import kept

_MAX_RANK, _INLINE_RANK, _SCALAR_TYPES = 32, 5, 256
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # in NumPy's table of C functions
_read_integer = c_function("PyLong_AsLongLong", INT64)
_new_integer = c_function("PyLong_FromLongLong", INT64)
_is_subtype, _find = c_function("PyType_IsSubtype"), c_function("PyDict_GetItem", INT64)
_attribute, _call = c_function("PyObject_GetAttr", INT64), c_function("PyObject_Vectorcall", INT64)


class _Variable(Struct):
    """A tensor's Python object, from the end of the header."""

    type: Value
    implementation: Ptr


class _Geometry(Struct):
    """A part of a c10::TensorImpl."""

    rank: Value
    sizes: Annotated[Table[int], 2 * _INLINE_RANK]  # and strides, or the address of both
    offset: Value
    elements: Value
    scalar_type: Value  # in the lowest bits


class _NewArray(Fn):
    def __call__(
        self, type: int, dtype: int, rank: int, shape: Ptr, strides: Ptr, data: int, flags: int,
        parent: int,
    ) -> Any: ...  # fmt: skip


class _SetBase(Fn):
    def __call__(self, array: int, base: int) -> Any: ...


class _Context(Struct):
    """What differs between processes and devices. Objects are given by their addresses."""

    new_array: _NewArray
    set_base: _SetBase
    array_type: int
    tensor_type: int
    keys: int  # the dispatch keys that a tensor must have
    blocks: int  # a dict, or 0 if the array keeps the tensor itself
    bytes_name: int
    dtypes: Annotated[Table[int], _SCALAR_TYPES]
    item_sizes: Annotated[Table[int], _SCALAR_TYPES]


def _words(address: int, count: int) -> list[int]:
    return list((ctypes.c_uint64 * count).from_address(address))


def _keys(name: str) -> int:
    return int(torch.DispatchKeySet(getattr(torch.DispatchKey, name)).raw_repr())


def _geometry_of(tensor: Any) -> Any:
    return kind_of(_Geometry).ctype.from_address(tensor._cdata + 8 * _GEOMETRY)


_TYPE = object.__basicsize__ - 8
_probe = torch.empty(9973, dtype=torch.int16, device="cpu").as_strided((3, 41), (211, 2), 7)
_storage = _probe.untyped_storage()
_found = _words(_probe._cdata, 24)
_STORAGE, _GEOMETRY = _found.index(_storage._cdata), _found.index(41) - 2
_KEYS = _found.index(torch._C._dispatch_keys(_probe).raw_repr())
_DATA, _BYTES = map(_words(_storage._cdata, 8).index, (_storage.data_ptr(), _storage.nbytes()))
_NOT_PLAIN = _keys("Conjugate") | _keys("Negative") | _keys("Python")
_read = _geometry_of(_probe)
if (
    kind_of(_Variable).ctype.from_address(id(_probe) + _TYPE).implementation,
    _read.rank, _read.sizes[_INLINE_RANK], _read.offset, _read.elements,
) != (_probe._cdata, 2, 211, 7, 123):  # fmt: skip
    raise ImportError(f"aclops cannot read the tensors of PyTorch {torch.__version__}")


def _or_leave(condition: Value, items: Ptr, given: Value) -> None:
    with when(~condition, rare=True):
        ir.emit(f"ret {_call(items[1], items + 2, given - 2, 0)}\n{ir.current().fresh()}:")


def _view(_: Value, items: Ptr, given: Value) -> Any:
    """`view(context, otherwise, value, *rest)`"""
    context = struct_at(_read_integer(items[0]), _Context)
    require = partial(_or_leave, items=items, given=given)
    variable = struct_at(items[2] + _TYPE, _Variable)
    require(_is_subtype(variable.type, context.tensor_type) != 0)
    fields = variable.implementation
    tensor, storage = struct_at(fields + _GEOMETRY, _Geometry), at(fields[_STORAGE], INT64)
    rank, kind = tensor.rank, tensor.scalar_type & (_SCALAR_TYPES - 1)
    dtype, item_size = context.dtypes[kind], context.item_sizes[kind]
    require((fields[_KEYS] & (context.keys | _NOT_PLAIN) == context.keys) & (storage.address != 0))
    require((dtype != 0) & (tensor.elements > 0) & (rank <= _MAX_RANK) & (storage[_DATA] != 0))

    is_inline, strides = rank <= _INLINE_RANK, local(_MAX_RANK, INT64)
    shape = at(where(is_inline, tensor.sizes.address, tensor.sizes[0]), INT64)
    steps, last, span = shape + where(is_inline, _INLINE_RANK, rank), Var(tensor.offset), Var(1)
    for count in loop(0, rank):
        axis = rank - 1 - count
        # An axis of length 1 may have any stride. With the usual one, more calls share a plan.
        step = where(shape[axis] == 1, span.value, steps[axis])
        strides[axis], span.value = step * item_size, step * shape[axis]
        last.value += span.value - step
    require((last.value + 1) * item_size <= storage[_BYTES])

    base = Var(0)
    with when(context.blocks == 0):
        ir.call("void", "Py_IncRef", items[2].typed)
        base.value = items[2]
    with when(context.blocks != 0):
        with when((address := _new_integer(storage[_DATA])) != 0):
            base.value = _find(context.blocks, address)
            ir.call("void", "Py_DecRef", address.typed)
        require(base.value != 0)
        base.value = _attribute(base.value, context.bytes_name)
    ir.call("void", "Py_IncRef", dtype.typed)  # NumPy takes this reference, and that of the base
    data = storage[_DATA] + tensor.offset * item_size
    array = context.new_array(context.array_type, dtype, rank, shape, strides, data, WRITEABLE, 0)
    with when((array != 0) & (base.value != 0)):
        context.set_base(array, base.value)
    return array


_native = builtin(_view)


def viewer(
    key: str, dtypes: Mapping[Any, np.dtype[Any]], blocks: dict[int, Any] | None
) -> Callable[..., Any]:
    """Gives `view(otherwise, value, *rest)`, for the tensors that have this dispatch key.

    `otherwise(value, *rest)` gets all but plain ones with elements, whose storage holds them and
    starts one of the `blocks`. An array keeps that block's `bytes` alive, or else the tensor.
    """
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_char_p)
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    functions, context = _words(table, _SET_BASE_OBJECT + 1), kind_of(_Context).ctype()
    context.new_array, context.set_base = functions[_NEW_FROM_DESCR], functions[_SET_BASE_OBJECT]
    context.array_type, context.tensor_type = id(np.ndarray), id(torch.Tensor)
    context.keys, context.blocks = _keys(key), 0 if blocks is None else id(blocks)
    context.objects = (name := "bytes"), blocks, dtypes
    context.bytes_name = id(name)
    for theirs, ours in dtypes.items():
        probe = torch.empty(0, dtype=theirs, device="cpu")
        kind = _geometry_of(probe).scalar_type % _SCALAR_TYPES
        context.dtypes[kind], context.item_sizes[kind] = id(ours), ours.itemsize
    return partial(_native, kept(context))
