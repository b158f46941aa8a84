import torch
from support.spec import call, spec


def int_conv2d(
    input, weight, bias=None, stride=(1,), padding=(0,), padding_after=None, dilation=(1,),
    groups=1, zero_point=0, weight_zero_point=(0,),
):  # fmt: skip
    before, after = ((tuple(pads) * 2)[:2] for pads in (padding, padding_after or padding))
    x = torch.nn.functional.pad(
        input.double() - zero_point, (before[1], after[1], before[0], after[0])
    )
    weight = weight.double() - torch.tensor(weight_zero_point).reshape(-1, 1, 1, 1)
    bias = None if bias is None else bias.double()
    return torch.conv2d(x, weight, bias, stride, 0, dilation, groups).int()


def convolutions(make):
    def full(*shape):
        return make(shape, -128, 127)

    bias = make((20,), -9999, 9999, dtype="int32")
    yield call(full(2, 3, 9, 11), full(20, 3, 3, 3), bias, (2,), (1,), (0, 1), zero_point=-7)
    yield call(full(1, 20, 6, 7), full(20, 1, 3, 3), bias, padding=(1,), groups=20, zero_point=127)
    yield call(full(1, 6, 5, 5), full(20, 3, 1, 1), groups=2, weight_zero_point=(-128,))
    yield call(full(1, 6, 5, 5), full(20, 4, 1, 1))


def batches(make):
    for a, b in ((2, 1, 5, 33), (3, 33, 18)), ((2, 3), (4, 2)):
        yield call(make(a, -128, 127), make(b, -128, 127))


def levels(make):
    """Eighths are exact, so that ties are too."""
    scale, offset = (make((37,), -24, 24, dtype="int32").astype("float32") / 8 for _ in range(2))
    for dtype in ("int32", "int8"):
        yield make((5, 37), -99, 99, dtype=dtype), scale, offset


def requantize(input, scale, offset, nudge=None, low=-128, high=127):
    y = input * scale + offset + (0 if nudge is None else torch.copysign(nudge, input.float()))
    return y.round().clamp(low, high).to(torch.int8)


def requantisations(make):
    for x, scale, offset in levels(make):
        yield call(x, scale, offset)
    yield call(x, scale, offset, offset / 4, -100, 90)


spec("int_conv2d", convolutions, int_conv2d)
spec("int_matmul", batches, lambda a, b: (a.long() @ b.long()).int())
spec("requantize", requantisations, requantize, slack=0)
spec("rescale", lambda make: (call(*given) for given in levels(make)), lambda x, s, z: (x - z) * s)
