"""Tensor formats. Most are labels for a plain strided layout, and the others are blocked."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from aclops.core.dtypes import DType


class aclFormat(IntEnum):
    """The layout label of a tensor."""

    ACL_FORMAT_UNDEFINED = -1
    ACL_FORMAT_NCHW = 0
    ACL_FORMAT_NHWC = 1
    ACL_FORMAT_ND = 2
    ACL_FORMAT_NC1HWC0 = 3
    ACL_FORMAT_FRACTAL_Z = 4
    ACL_FORMAT_NC1HWC0_C04 = 12
    ACL_FORMAT_HWCN = 16
    ACL_FORMAT_NDHWC = 27
    ACL_FORMAT_FRACTAL_NZ = 29
    ACL_FORMAT_NCDHW = 30
    ACL_FORMAT_NDC1HWC0 = 32
    ACL_FRACTAL_Z_3D = 33
    ACL_FORMAT_NC = 35
    ACL_FORMAT_NCL = 47
    ACL_FORMAT_FRACTAL_NZ_C0_16 = 50
    ACL_FORMAT_FRACTAL_NZ_C0_32 = 51
    ACL_FORMAT_FRACTAL_NZ_C0_2 = 52
    ACL_FORMAT_FRACTAL_NZ_C0_4 = 53
    ACL_FORMAT_FRACTAL_NZ_C0_8 = 54


def named(*names: str) -> frozenset[aclFormat]:
    return frozenset(aclFormat[f"ACL_FORMAT_{name}"] for name in names)


PLAIN = named("ND", "NC", "NCL", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC")
NZ = aclFormat.ACL_FORMAT_FRACTAL_NZ


class Blocked(NamedTuple):
    """The matrices that a storage in FRACTAL_NZ holds. An operator gets a view of the storage."""

    height: int
    width: int
    is_transposed: bool  # the caller's view of them is
    dtype: DType


@lru_cache(1024)
def carrier_of(blocked: Blocked) -> np.dtype[Any]:
    """The dtype of the storage's array. It takes all this into a plan's key at no cost."""
    return np.dtype([(repr(blocked), f"V{blocked.dtype.size}")], metadata={"blocked": blocked})
