// The gradients of ConvTbc, for its input, its weight and its bias.
#include "aclnnop/aclnn_convolution_backward.h"
#include "device.h"

int main() {
    Device device;
    const int64_t pad = 1;
    const int8_t cubeMathType = 0;
    Tensor x({5, 2, 3}, {1, -2, 0.5, 3, 0, -1, 2});
    Tensor weight({3, 3, 2}, {0.5, -1, 2, 0.25, -0.75}), bias({2}, {0.125, -3});
    Tensor gradOut({5, 2, 2}, {1, 0.5, -2});
    Tensor gradX({5, 2, 3}), gradWeight({3, 3, 2}), gradBias({2});

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnConvTbcBackwardGetWorkspaceSize(
        gradOut.handle, x.handle, weight.handle, bias.handle, pad, cubeMathType, gradX.handle,
        gradWeight.handle, gradBias.handle, &size, &executor));
    device.run(aclnnConvTbcBackward, size, executor);

    x.print("x");
    weight.print("weight");
    gradOut.print("grad out");
    gradX.print("grad x");
    gradWeight.print("grad weight");
    gradBias.print("grad bias");
}
