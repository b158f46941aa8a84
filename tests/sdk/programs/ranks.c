/* Two ranks, which pass the token through the file that the argument names. */
#include <unistd.h>

#include "expect.h"
#include "hccl/hccl.h"

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    const char *setting = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    uint32_t rank = atoi(setting), found;
    HcclRootInfo token;
    if (!rank) OK(HcclGetRootInfo(&token));
    for (size_t count = 0; !count; usleep(1000)) {
        FILE *file = fopen(argv[1], rank ? "a+" : "a");
        count = rank ? fread(&token, sizeof token, 1, file) : fwrite(&token, sizeof token, 1, file);
        fclose(file);
    }
    HcclComm comm, turned;
    OK(HcclCommInitRootInfo(2, &token, rank, &comm) || HcclGetRankSize(comm, &found));
    EXPECT(found == 2);
    OK(HcclCreateSubCommConfig(&comm, 2, (uint32_t[]){1, 0}, 1, 1 - rank, NULL, &turned));
    OK(HcclGetRankId(turned, &found));
    EXPECT(found == 1 - rank);
    char name[128] = "";
    OK(HcclGetCommName(comm, name));
    EXPECT(!strncmp(name, "group_", 6));

    float *own = uploaded((float[]){rank + 1, 10 * rank + 10}, 8),
          *got = uploaded((float[3]){0}, 12);
    OK(HcclAllReduce(own, got, 2, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, NULL) ||
       aclrtSynchronizeStream(NULL));
    EXPECT(got[0] == 3 && got[1] == 30);
    OK(HcclAllGatherV(own, rank + 1, got, (uint64_t[]){1, 2}, (uint64_t[]){2, 0},
                      HCCL_DATA_TYPE_FP32, comm, NULL));
    OK(aclrtSynchronizeStream(NULL));
    EXPECT(got[0] == 2 && got[1] == 20 && got[2] == 1);
    uint64_t ones[] = {1, 1}, places[] = {0, 1};
    OK(HcclAlltoAllV(own, ones, places, HCCL_DATA_TYPE_FP32, got, ones, places, HCCL_DATA_TYPE_FP32,
                     comm, NULL));
    OK(aclrtSynchronizeStream(NULL));
    EXPECT(got[0] == 1 + 9 * rank && got[1] == 2 + 18 * rank);
    OK(HcclReduceScatterV(own, ones, places, got, 1, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm,
                          NULL));
    OK(aclrtSynchronizeStream(NULL));
    EXPECT(got[0] == 3 + 27 * rank);
    HcclSendRecvItem items[] = {
        {HCCL_SEND, own, 2, HCCL_DATA_TYPE_FP32, 1 - rank},
        {HCCL_RECV, got, 2, HCCL_DATA_TYPE_FP32, 1 - rank},
    };
    OK(HcclBatchSendRecv(items, 2, comm, NULL) || aclrtSynchronizeStream(NULL));
    EXPECT(got[0] == 2 - rank && got[1] == 20 - 10 * rank);

    OK(HcclCommDestroy(turned) || HcclCommDestroy(comm));
    FAILS(HcclGetRankId(comm, &found), 107017, "comm");
    OK(HcclCommInitAll(1, &(int32_t){0}, &comm) || HcclGetRankSize(comm, &found) ||
       HcclCommDestroy(comm));
    EXPECT(found == 1);
}
