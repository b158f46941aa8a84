# Generated from the declarations by tools/generate.py.

from aclops.core.status import aclError
from aclops.hccl.constants import HcclDataType as HcclDataType
from aclops.hccl.constants import HcclReduceOp as HcclReduceOp
from aclops.hccl.constants import HcclSendRecvType as HcclSendRecvType
from aclops.hccl.fused import HcclGetCommName as HcclGetCommName
from aclops.hccl.groups import HcclCommDestroy as HcclCommDestroy
from aclops.hccl.groups import HcclCommInitAll as HcclCommInitAll
from aclops.hccl.groups import HcclCommInitClusterInfoConfig as HcclCommInitClusterInfoConfig
from aclops.hccl.groups import HcclCommInitRootInfo as HcclCommInitRootInfo
from aclops.hccl.groups import HcclCommInitRootInfoConfig as HcclCommInitRootInfoConfig
from aclops.hccl.groups import HcclCreateSubCommConfig as HcclCreateSubCommConfig
from aclops.hccl.groups import HcclGetCommAsyncError as HcclGetCommAsyncError
from aclops.hccl.groups import HcclGetRankId as HcclGetRankId
from aclops.hccl.groups import HcclGetRankSize as HcclGetRankSize
from aclops.hccl.groups import HcclGetRootInfo as HcclGetRootInfo
from aclops.hccl.groups import world as world
from aclops.hccl.moves import HcclAllGather as HcclAllGather
from aclops.hccl.moves import HcclAllGatherV as HcclAllGatherV
from aclops.hccl.moves import HcclAlltoAll as HcclAlltoAll
from aclops.hccl.moves import HcclAlltoAllV as HcclAlltoAllV
from aclops.hccl.moves import HcclBroadcast as HcclBroadcast
from aclops.hccl.moves import HcclScatter as HcclScatter
from aclops.hccl.pairs import HcclBatchSendRecv as HcclBatchSendRecv
from aclops.hccl.pairs import HcclRecv as HcclRecv
from aclops.hccl.pairs import HcclSend as HcclSend
from aclops.hccl.reductions import HcclAllReduce as HcclAllReduce
from aclops.hccl.reductions import HcclReduce as HcclReduce
from aclops.hccl.reductions import HcclReduceScatter as HcclReduceScatter
from aclops.hccl.reductions import HcclReduceScatterV as HcclReduceScatterV

HCCL_DATA_TYPE_BFP16: HcclDataType
HCCL_DATA_TYPE_FP16: HcclDataType
HCCL_DATA_TYPE_FP32: HcclDataType
HCCL_DATA_TYPE_FP64: HcclDataType
HCCL_DATA_TYPE_INT128: HcclDataType
HCCL_DATA_TYPE_INT16: HcclDataType
HCCL_DATA_TYPE_INT32: HcclDataType
HCCL_DATA_TYPE_INT64: HcclDataType
HCCL_DATA_TYPE_INT8: HcclDataType
HCCL_DATA_TYPE_UINT16: HcclDataType
HCCL_DATA_TYPE_UINT32: HcclDataType
HCCL_DATA_TYPE_UINT64: HcclDataType
HCCL_DATA_TYPE_UINT8: HcclDataType
HCCL_RECV: HcclSendRecvType
HCCL_REDUCE_MAX: HcclReduceOp
HCCL_REDUCE_MIN: HcclReduceOp
HCCL_REDUCE_PROD: HcclReduceOp
HCCL_REDUCE_SUM: HcclReduceOp
HCCL_ROOT_INFO_BYTES: int
HCCL_SEND: HcclSendRecvType
HCCL_SUCCESS: aclError
