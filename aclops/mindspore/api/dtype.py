"""`mindspore.dtype`."""

from __future__ import annotations

from enum import Enum
from typing import Any

import ml_dtypes
import numpy as np

from aclops.mindspore.framework import attributes as check


class Type(Enum):
    """A dtype, a family of dtypes, or the type of a Python value."""

    Bool = np.dtype(np.bool_)
    Int8, Int16, Int32, Int64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
    UInt8, UInt16, UInt32, UInt64 = map(np.dtype, ("uint8", "uint16", "uint32", "uint64"))
    Float16, Float32, Float64 = map(np.dtype, ("float16", "float32", "float64"))
    BFloat16 = np.dtype(ml_dtypes.bfloat16)
    Complex64, Complex128 = map(np.dtype, ("complex64", "complex128"))
    Int, UInt, Float, Number = (
        (np.signedinteger,),
        (np.unsignedinteger,),
        (np.floating,),
        (np.number,),
    )
    Tensor, String, List, Tuple, NoneType = (np.ndarray,), (str,), (list,), (tuple,), (type(None),)

    def __init__(self, value: Any) -> None:
        self._numpy = value  # what the primitives on arrays take for it

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"mindspore.{self.name.lower()}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return getattr, (Type, self.name)


bool_ = Type.Bool
int8 = byte = Type.Int8
int16 = short = Type.Int16
int32 = intc = Type.Int32
int64 = intp = Type.Int64
uint8 = ubyte = Type.UInt8
uint16 = ushort = Type.UInt16
uint32 = uintc = Type.UInt32
uint64 = uintp = Type.UInt64
float16 = half = Type.Float16
float32 = single = Type.Float32
float64 = double = Type.Float64
bfloat16, complex64, complex128 = Type.BFloat16, Type.Complex64, Type.Complex128
int_, uint, float_, number = Type.Int, Type.UInt, Type.Float, Type.Number
tensor, string, list_, tuple_ = Type.Tensor, Type.String, Type.List, Type.Tuple
type_none = Type.NoneType

int_type, uint_type = (int8, int16, int32, int64), (uint8, uint16, uint32, uint64)
float_type, complex_type = (float16, float32, float64), (complex64, complex128)
number_type = (*int_type, *uint_type, *float_type, *complex_type)

_BY_NUMPY = {kind._numpy: kind for kind in Type if isinstance(kind._numpy, np.dtype)}
_BY_PYTHON = {
    bool: bool_, int: int64, float: float64, complex: complex128, str: string, list: list_,
    tuple: tuple_, type(None): type_none,
}  # fmt: skip
_MEMBERS = {
    int_: int_type, uint: uint_type, float_: (*float_type, bfloat16),
    number: (*number_type, bool_, bfloat16, int_, uint, float_),
}  # fmt: skip
_of_numpy = _BY_NUMPY.__getitem__


def dtype_to_nptype(type_: Type) -> Any:
    return check.dtype(type_, "type_").type


def dtype_to_pytype(type_: Type) -> Any:
    if not isinstance(type_._numpy, np.dtype):
        return type_._numpy
    return {"b": bool, "i": int, "u": int, "c": complex}.get(type_._numpy.kind, float)


def pytype_to_dtype(obj: Any) -> Type:
    if isinstance(obj, Type):
        return obj
    return _BY_PYTHON.get(obj) or _BY_NUMPY[check.dtype(obj, "obj")]


def get_py_obj_dtype(obj: Any) -> Type:
    return tensor if hasattr(obj, "asnumpy") else pytype_to_dtype(type(obj))


def issubclass_(type_: Any, dtype: Any) -> bool:
    return isinstance(type_, Type) and (type_ is dtype or type_ in _MEMBERS.get(dtype, ()))


__all__ = """Type bfloat16 bool_ byte complex128 complex64 complex_type double dtype_to_nptype
dtype_to_pytype float16 float32 float64 float_ float_type get_py_obj_dtype half int16 int32
int64 int8 int_ int_type intc intp issubclass_ list_ number number_type pytype_to_dtype short
single string tensor tuple_ type_none ubyte uint uint16 uint32 uint64 uint8 uint_type uintc
uintp ushort
""".split()  # noqa: SIM905
