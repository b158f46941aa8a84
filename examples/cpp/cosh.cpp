// Cosh, into another tensor and then in place.
#include "aclnnop/aclnn_cosh.h"
#include "device.h"

int main() {
    Device device;
    Tensor x({2, 3}, {-2, -0.5, 0, 0.25, 1, 3}), out({2, 3});
    x.print("x");

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnCoshGetWorkspaceSize(x.handle, out.handle, &size, &executor));
    device.run(aclnnCosh, size, executor);
    out.print("out");

    CHECK(aclnnInplaceCoshGetWorkspaceSize(x.handle, &size, &executor));
    device.run(aclnnInplaceCosh, size, executor);
    x.print("in place");
}
