#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_cos.h"

static inline void expect(bool holds, const char *text, int line) {
    if (holds) return;
    const char *message = aclGetRecentErrMsg();
    fprintf(stderr, "line %d: %s (%s)\n", line, text, message ? message : "no message");
    _Exit(99);
}

static inline bool said(const char *words) {
    const char *message = aclGetRecentErrMsg();
    if (message && !strstr(message, words)) fprintf(stderr, "the message is: %s\n", message);
    return message && strstr(message, words);
}

#define EXPECT(claim) expect(claim, #claim, __LINE__)
#define OK(call) EXPECT((call) == 0)
#define FAILS(call, status, words) (EXPECT((call) == (status)), EXPECT(said(words)))

static inline void *uploaded(const void *host, size_t bytes) {
    void *memory;
    OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    OK(aclrtMemcpy(memory, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    return memory;
}

static inline aclTensor *vector(void *memory, int64_t length, aclDataType type) {
    return aclCreateTensor(&length, 1, type, NULL, 0, ACL_FORMAT_ND, &length, 1, memory);
}

#define RUN(name, stream, ...)                                                     \
    do {                                                                           \
        uint64_t size_;                                                            \
        aclOpExecutor *executor_;                                                  \
        void *workspace_ = NULL;                                                   \
        OK(name##GetWorkspaceSize(__VA_ARGS__, &size_, &executor_));               \
        if (size_) OK(aclrtMalloc(&workspace_, size_, ACL_MEM_MALLOC_HUGE_FIRST)); \
        OK(name(workspace_, size_, executor_, stream));                            \
        OK(aclrtSynchronizeStream(stream));                                        \
        if (size_) OK(aclrtFree(workspace_));                                      \
    } while (0)

static inline void check_cos(aclrtStream stream) {
    float host[] = {0, 1};
    void *memory = uploaded(host, sizeof host);
    aclTensor *x = vector(memory, 2, ACL_FLOAT);
    RUN(aclnnInplaceCos, stream, x);
    OK(aclrtMemcpy(host, sizeof host, memory, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST));
    EXPECT(host[0] == 1 && fabs(host[1] - 0.5403023) < 1e-6);
    OK(aclDestroyTensor(x));
    OK(aclrtFree(memory));
}
