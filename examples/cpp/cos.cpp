// Cos, into another tensor and then in place.
#include "aclnnop/aclnn_cos.h"
#include "device.h"

int main() {
    Device device;
    Tensor x({2, 3}, {-2, -0.5, 0, 0.25, 1, 3}), out({2, 3});
    x.print("x");

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnCosGetWorkspaceSize(x.handle, out.handle, &size, &executor));
    device.run(aclnnCos, size, executor);
    out.print("out");

    CHECK(aclnnInplaceCosGetWorkspaceSize(x.handle, &size, &executor));
    device.run(aclnnInplaceCos, size, executor);
    x.print("in place");
}
