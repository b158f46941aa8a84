"""The enumerations of the collectives."""

from enum import IntEnum

from aclops.core import dtypes
from aclops.core.status import aclError

HCCL_SUCCESS = aclError.ACL_SUCCESS
HCCL_ROOT_INFO_BYTES = 4108


class HcclDataType(IntEnum):
    HCCL_DATA_TYPE_INT8 = 0
    HCCL_DATA_TYPE_INT16 = 1
    HCCL_DATA_TYPE_INT32 = 2
    HCCL_DATA_TYPE_FP16 = 3
    HCCL_DATA_TYPE_FP32 = 4
    HCCL_DATA_TYPE_INT64 = 5
    HCCL_DATA_TYPE_UINT64 = 6
    HCCL_DATA_TYPE_UINT8 = 7
    HCCL_DATA_TYPE_UINT16 = 8
    HCCL_DATA_TYPE_UINT32 = 9
    HCCL_DATA_TYPE_FP64 = 10
    HCCL_DATA_TYPE_BFP16 = 11
    HCCL_DATA_TYPE_INT128 = 12


class HcclReduceOp(IntEnum):
    HCCL_REDUCE_SUM = 0
    HCCL_REDUCE_PROD = 1
    HCCL_REDUCE_MAX = 2
    HCCL_REDUCE_MIN = 3


class HcclSendRecvType(IntEnum):
    HCCL_SEND = 0
    HCCL_RECV = 1


# By HcclDataType. INT128 comes after them: it is moved, but has no arithmetic.
DTYPES = (
    dtypes.INT8, dtypes.INT16, dtypes.INT32, dtypes.FLOAT16, dtypes.FLOAT32, dtypes.INT64,
    dtypes.UINT64, dtypes.UINT8, dtypes.UINT16, dtypes.UINT32, dtypes.FLOAT64, dtypes.BFLOAT16,
)  # fmt: skip
ITEM_BYTES = (*(dtype.size for dtype in DTYPES), 16)
