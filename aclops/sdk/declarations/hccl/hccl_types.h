#include <stdint.h>

STATUS(HcclResult);
CONSTANTS(HCCL_SUCCESS);
CONSTANTS(HCCL_ROOT_INFO_BYTES);
ENUM(HcclDataType);
ENUM(HcclReduceOp);
ENUM(HcclSendRecvType);
HANDLE(HcclComm);
typedef struct HcclCommConfig HcclCommConfig;

typedef struct HcclRootInfo {
    char internal[4108];
} HcclRootInfo;

typedef struct HcclSendRecvItem {
    HcclSendRecvType sendRecvType;
    void *buf;
    uint64_t count;
    HcclDataType dataType;
    uint32_t remoteRank;
} HcclSendRecvItem;
