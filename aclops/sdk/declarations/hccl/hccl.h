#include "../acl/acl.h"
#include "hccl_types.h"

HcclResult HcclGetRootInfo(HcclRootInfo *rootInfo);
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank, OUT HcclComm *comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank, const HcclCommConfig *config, OUT HcclComm *comm);
HcclResult HcclCommInitAll(uint32_t nDevices, const int32_t *devices, OUT HcclComm *comms);
HcclResult HcclCommInitClusterInfoConfig(const char *rankTable, uint32_t rank, const HcclCommConfig *config, OUT HcclComm *comm);
HcclResult HcclCreateSubCommConfig(const HcclComm *comm, uint32_t nRanks, const uint32_t *rankIds, uint64_t subId, uint32_t subRank, const HcclCommConfig *config, OUT HcclComm *subComm);
HcclResult HcclCommDestroy(HcclComm comm);
HcclResult HcclGetCommAsyncError(HcclComm comm, OUT HcclResult *error);
HcclResult HcclGetCommName(HcclComm comm, BYTES char *commName);
HcclResult HcclGetRankId(HcclComm comm, OUT uint32_t *rank);
HcclResult HcclGetRankSize(HcclComm comm, OUT uint32_t *size);

HcclResult HcclAllReduce(const void *sendBuf, void *recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(const void *sendBuf, void *recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter(const void *sendBuf, void *recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatterV(const void *sendBuf, const void *sendCounts, const void *sendDispls, void *recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void *buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGather(const void *sendBuf, void *recvBuf, uint64_t sendCount, HcclDataType dataType, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGatherV(const void *sendBuf, uint64_t sendCount, void *recvBuf, const void *recvCounts, const void *recvDispls, HcclDataType dataType, HcclComm comm, aclrtStream stream);
HcclResult HcclScatter(const void *sendBuf, void *recvBuf, uint64_t recvCount, HcclDataType dataType, uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAll(const void *sendBuf, uint64_t sendCount, HcclDataType sendType, const void *recvBuf, uint64_t recvCount, HcclDataType recvType, HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV(const void *sendBuf, const void *sendCounts, const void *sendDispls, HcclDataType sendType, const void *recvBuf, const void *recvCounts, const void *recvDispls, HcclDataType recvType, HcclComm comm, aclrtStream stream);
HcclResult HcclSend(const void *buf, uint64_t count, HcclDataType dataType, uint32_t destRank, HcclComm comm, aclrtStream stream);
HcclResult HcclRecv(void *buf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm, aclrtStream stream);
HcclResult HcclBatchSendRecv(const HcclSendRecvItem *items, uint32_t nItems, HcclComm comm, aclrtStream stream);
