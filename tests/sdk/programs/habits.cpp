// What sample programs get away with on an NPU. It has no header for printf, and frees little.
#include <memory>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_convolution_backward.h"

using Shape = std::vector<int64_t>;
using Owned = std::unique_ptr<aclTensor, aclnnStatus (*)(const aclTensor *)>;

#define OK(call) \
    if ((call) != ACL_SUCCESS) return printf("%s\n", aclGetRecentErrMsg()), __LINE__

enum { KEEP_DTYPE, ALLOW_FP32_DOWN_PRECISION };

// Floats that are labelled FLOAT16, here as pairs of ones. `count` may be more than the shape has.
static Owned ones(const Shape &shape, size_t count, void **address) {
    std::vector<uint32_t> host(count, 0x10001u * aclFloatToFloat16(1));
    Shape strides(shape.size(), 1);
    for (size_t k = shape.size() - 1; k; k--) strides[k - 1] = strides[k] * shape[k];
    aclrtMalloc(address, 4 * count, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(*address, 4 * count, host.data(), 4 * count, ACL_MEMCPY_HOST_TO_DEVICE);
    return {aclCreateTensor(shape.data(), shape.size(), aclDataType::ACL_FLOAT16, strides.data(), 0,
                            aclFormat::ACL_FORMAT_NCL, shape.data(), shape.size(), *address),
            aclDestroyTensor};
}

static void show(void *address, size_t count) {
    std::vector<aclFloat16> host(2 * count);
    aclrtMemcpy(host.data(), 4 * count, address, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST);
    for (size_t k = 0; k < count; k++) printf("%g ", aclFloat16ToFloat(host[k]));
}

int main() {
    aclrtContext context;
    aclrtStream stream;
    OK(aclInit(nullptr) || aclrtSetDevice(0) || aclrtCreateContext(&context, 0));
    OK(aclrtSetCurrentContext(context) || aclrtCreateStream(&stream));

    void *shared, *results[2], *workspace = nullptr;
    Owned x = ones({3, 1, 2}, 6, &shared), weight = ones({3, 2, 1}, 6, &shared);
    Owned bias = ones({1}, 6, &shared), out = ones({3, 1, 1}, 3, &results[0]);
    uint64_t size;
    aclOpExecutor *executor;
    OK(aclnnConvTbcGetWorkspaceSize(x.get(), weight.get(), bias.get(), 1, out.get(),
                                    ALLOW_FP32_DOWN_PRECISION, &size, &executor));
    if (size) OK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    OK(aclnnConvTbc(workspace, size, executor, stream) || aclrtSynchronizeStream(stream));
    show(results[0], 3);

    Owned gradX = ones({3, 1, 2}, 6, &results[1]), gradWeight = ones({3, 2, 1}, 6, &shared);
    Owned gradBias = ones({1}, 1, &shared);
    OK(aclnnConvTbcBackwardGetWorkspaceSize(out.get(), x.get(), weight.get(), bias.get(), 1,
                                            KEEP_DTYPE, gradX.get(), gradWeight.get(),
                                            gradBias.get(), &size, &executor));
    if (size) OK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    OK(aclnnConvTbcBackward(workspace, size, executor, stream) || aclrtSynchronizeStream(stream));
    show(results[1], 6);

    // These, and the descriptors, are released after aclFinalize.
    std::unique_ptr<void, aclError (*)(void *)> late(shared, aclrtFree);
    OK(aclrtDestroyStream(stream) || aclrtDestroyContext(context) || aclrtResetDevice(0));
    OK(aclFinalize());
}
