"""Sizes of the element types, and float16 on the host."""

from __future__ import annotations

import numpy as np

from aclops.acl.constants import aclDataType
from aclops.acl.convention import member, value_or
from aclops.calls import convert
from aclops.core.dtypes import BY_CODE
from aclops.core.status import bad_parameter
from aclops.executor.errors import as_size

# Of the types that no kernel takes.
_SIZES = {"COMPLEX32": 4, "HIFLOAT8": 1, "FLOAT8_E5M2": 1, "FLOAT8_E4M3FN": 1, "FLOAT8_E8M0": 1}


@value_or(0)
def aclDataTypeSize(dataType: int) -> int:
    """The bytes of an element, or 0 if that is no whole number. In C the result is a `size_t`."""
    code = member(dataType, aclDataType, "dataType")
    return BY_CODE[code].size if code in BY_CODE else _SIZES.get(code.name.removeprefix("ACL_"), 0)


@value_or(0)
def aclFloatToFloat16(value: float) -> int:
    """The bits of the float16 nearest to a `float`. In C, `aclFloat16` is a `uint16_t`."""
    with np.errstate(all="ignore"):
        return int(np.float32(convert.to_float(value, "value")).astype(np.float16).view(np.uint16))


@value_or(0.0)
def aclFloat16ToFloat(value: int) -> float:
    """The `float` that those 16 bits stand for."""
    if (bits := as_size(value, "value")) >> 16:
        raise bad_parameter(f"value is {bits}, which does not fit in 16 bits")
    return float(np.uint16(bits).view(np.float16))
