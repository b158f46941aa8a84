"""The element types that kernels can read and write."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """One element type. Instances are singletons, so compare them with `is`."""

    name: str
    acl_name: str
    code: int  # the aclDataType
    kind: str  # b, u, i, f or c, as in NumPy
    size: int

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def bits(self) -> int:
        return 8 * self.size

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "f"

    @cached_property
    def is_complex(self) -> bool:
        return self.kind == "c"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def rung(self) -> int:
        """Its place on the ladder bool, integer, float, complex."""
        return {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}[self.kind]

    @cached_property
    def compute(self) -> DType:
        """The type that arithmetic is done in."""
        return FLOAT32 if self in HALVES else self

    @cached_property
    def real(self) -> DType:
        """The type of the real part."""
        return sized("f", self.size // 2) if self.is_complex else self

    @property
    def raw(self) -> DType:
        """A type of the same size that moves the bits unchanged."""
        return self if self is COMPLEX128 else sized("u", self.size)

    @property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest finite value."""
        if self.kind in "fc":
            fraction, exponent = _FLOAT_FORMATS[self.real.name]
            top = (2 - 2.0**-fraction) * 2.0**exponent
            return -top, top
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self is BOOL else (1 << self.bits) - 1

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype that users see."""
        if self in PAIRS:
            return self.carrier
        if self is BFLOAT16 or self in CODED:
            import ml_dtypes  # slow to import, so only on demand

            dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.name))
            return dtype
        return np.dtype(self.name)

    @cached_property
    def carrier(self) -> np.dtype[Any]:
        """A NumPy dtype that stands for this one inside the library, and costs no import."""
        is_foreign = self is BFLOAT16 or self in CODED
        return np.dtype([(self.name, f"u{self.size}")]) if is_foreign else self.numpy


# Fraction bits and greatest exponent.
_FLOAT_FORMATS = {
    "float16": (10, 15),
    "bfloat16": (7, 127),
    "float32": (23, 127),
    "float64": (52, 1023),
}

BOOL = DType("bool", "BOOL", 12, "b", 1)
UINT8 = DType("uint8", "UINT8", 4, "u", 1)
UINT16 = DType("uint16", "UINT16", 7, "u", 2)
UINT32 = DType("uint32", "UINT32", 8, "u", 4)
UINT64 = DType("uint64", "UINT64", 10, "u", 8)
INT8 = DType("int8", "INT8", 2, "i", 1)
INT16 = DType("int16", "INT16", 6, "i", 2)
INT32 = DType("int32", "INT32", 3, "i", 4)
INT64 = DType("int64", "INT64", 9, "i", 8)
FLOAT16 = DType("float16", "FLOAT16", 1, "f", 2)
BFLOAT16 = DType("bfloat16", "BF16", 27, "f", 2)
FLOAT32 = DType("float32", "FLOAT", 0, "f", 4)
FLOAT64 = DType("float64", "DOUBLE", 11, "f", 8)
COMPLEX64 = DType("complex64", "COMPLEX64", 16, "c", 8)
COMPLEX128 = DType("complex128", "COMPLEX128", 17, "c", 16)
# An element is a byte with two values, the first in the low bits.
INT4 = DType("int4_pair", "INT4", 29, "u", 1)
FLOAT4_E2M1 = DType("float4_e2m1fn_x2", "FLOAT4_E2M1", 40, "u", 1)
# Kernels load these as bytes too, and decode them.
FLOAT8_E5M2 = DType("float8_e5m2", "FLOAT8_E5M2", 35, "u", 1)
FLOAT8_E4M3 = DType("float8_e4m3fn", "FLOAT8_E4M3FN", 36, "u", 1)
FLOAT8_E8M0 = DType("float8_e8m0fnu", "FLOAT8_E8M0", 37, "u", 1)

DTypes = tuple[DType, ...]

HALVES: DTypes = (FLOAT16, BFLOAT16)
FLOATS: DTypes = (*HALVES, FLOAT32, FLOAT64)
COMPLEXES: DTypes = (COMPLEX64, COMPLEX128)
INEXACT: DTypes = (*FLOATS, *COMPLEXES)
INTEGERS: DTypes = (UINT8, INT8, INT16, INT32, INT64)
INTEGRAL: DTypes = (BOOL, *INTEGERS)
REALS: DTypes = (*INTEGERS, *FLOATS)
NUMBERS: DTypes = (*REALS, *COMPLEXES)
ORDERED: DTypes = (BOOL, *REALS)
STANDARD: DTypes = (BOOL, *NUMBERS)
# PyTorch moves and converts the wide unsigned types, but does little arithmetic on them.
WIDE_UNSIGNED: DTypes = (UINT16, UINT32, UINT64)
EVERY: DTypes = (*STANDARD, *WIDE_UNSIGNED)
# Only the quantising operators take these.
PAIRS: DTypes = (INT4, FLOAT4_E2M1)
FLOAT8S: DTypes = (FLOAT8_E5M2, FLOAT8_E4M3)
CODED: DTypes = (*PAIRS, *FLOAT8S, FLOAT8_E8M0)

BY_CODE = {dtype.code: dtype for dtype in EVERY}
OF_TENSORS = BY_CODE | {dtype.code: dtype for dtype in CODED}
_BY_SIZE = {(dtype.kind, dtype.size): dtype for dtype in EVERY if dtype is not BFLOAT16}
_BY_CARRIER = {dtype.carrier: dtype for dtype in (*EVERY, *CODED)}
_OF_ML_DTYPES = {dtype.name: dtype for dtype in (BFLOAT16, *FLOAT8S, FLOAT8_E8M0)}


def sized(kind: str, size: int) -> DType:
    """The type of a kind that has `size` bytes."""
    return _BY_SIZE[kind, size]


def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The element type of a NumPy dtype, or None if kernels cannot read it."""
    if (found := _OF_ML_DTYPES.get(dtype.type.__name__)) and dtype.isnative:
        return found
    return _BY_CARRIER.get(dtype)


def without(dtypes: DTypes, *excluded: DType) -> DTypes:
    """`dtypes`, less some."""
    return tuple(dtype for dtype in dtypes if dtype not in excluded)
