// A convolution along time, of data laid out as (time, batch, channels).
#include "aclnnop/aclnn_conv_tbc.h"
#include "device.h"

int main() {
    Device device;
    const int64_t pad = 1;
    const int8_t cubeMathType = 0;
    Tensor x({5, 2, 3}, {1, -2, 0.5, 3, 0, -1, 2});
    Tensor weight({3, 3, 2}, {0.5, -1, 2, 0.25, -0.75});  // (taps, in, out)
    Tensor bias({2}, {0.125, -3}), out({5, 2, 2});

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnConvTbcGetWorkspaceSize(x.handle, weight.handle, bias.handle, pad, out.handle,
                                       cubeMathType, &size, &executor));
    device.run(aclnnConvTbc, size, executor);

    x.print("x");
    weight.print("weight");
    bias.print("bias");
    out.print("out");
}
