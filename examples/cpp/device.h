// What the examples share: a device with a stream, tensors on it, and the two phases of a call.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"

#define CHECK(call) check((call), #call)

inline void check(int status, const char *call) {
    if (status == ACL_SUCCESS) return;
    const char *reason = aclGetRecentErrMsg();
    std::fprintf(stderr, "%s gave %d: %s\n", call, status, reason ? reason : "");
    std::exit(1);
}

struct Device {
    aclrtContext context;
    aclrtStream stream;

    Device() {
        CHECK(aclInit(nullptr));
        CHECK(aclrtSetDevice(0));
        CHECK(aclrtCreateContext(&context, 0));
        CHECK(aclrtSetCurrentContext(context));
        CHECK(aclrtCreateStream(&stream));
    }
    Device(const Device &) = delete;
    ~Device() {
        CHECK(aclrtDestroyStream(stream));
        CHECK(aclrtDestroyContext(context));
        CHECK(aclrtResetDevice(0));
        CHECK(aclFinalize());
    }

    // Phase two, with the workspace that phase one asked for.
    template <typename Launch>
    void run(Launch launch, uint64_t size, aclOpExecutor *executor) {
        void *workspace = nullptr;
        if (size) CHECK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
        CHECK(launch(workspace, size, executor, stream));
        CHECK(aclrtSynchronizeStream(stream));
        if (workspace) CHECK(aclrtFree(workspace));
    }
};

// Row-major float32. The values repeat to fill it.
struct Tensor {
    size_t count = 1;
    void *data;
    aclTensor *handle;

    explicit Tensor(const std::vector<int64_t> &shape, const std::vector<float> &values = {0}) {
        std::vector<int64_t> strides(shape.size());
        for (size_t axis = shape.size(); axis--; count *= shape[axis]) strides[axis] = count;
        std::vector<float> host(count);
        for (size_t k = 0; k < count; k++) host[k] = values[k % values.size()];
        CHECK(aclrtMalloc(&data, 4 * count, ACL_MEM_MALLOC_HUGE_FIRST));
        CHECK(aclrtMemcpy(data, 4 * count, host.data(), 4 * count, ACL_MEMCPY_HOST_TO_DEVICE));
        handle = aclCreateTensor(shape.data(), shape.size(), ACL_FLOAT, strides.data(), 0,
                                 ACL_FORMAT_ND, shape.data(), shape.size(), data);
    }
    Tensor(const Tensor &) = delete;
    ~Tensor() {
        CHECK(aclDestroyTensor(handle));
        CHECK(aclrtFree(data));
    }

    void print(const char *name) const {
        std::vector<float> host(count);
        CHECK(aclrtMemcpy(host.data(), 4 * count, data, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST));
        std::printf("%s:", name);
        for (float value : host) std::printf(" %.7g", value);
        std::printf("\n");
    }
};
