import torch
import torch.nn.functional as F
from support.spec import call, spec

from specs.matmul import precisely

# Input, weight, stride, padding, dilation, groups.
PLAIN = [
    ((2, 3, 9), (4, 3, 3), [2], [1], [1], 1),
    ((0, 3, 9), (4, 3, 3), [1], [0], [2], 1),
    ((2, 4, 7, 6), (6, 2, 3, 2), [2, 1], [1, 3], [1, 2], 2),
    ((2, 20, 13, 11), (20, 1, 3, 3), [1, 1], [1, 1], [1, 1], 20),
    ((1, 3, 9, 8), (6, 1, 2, 3), [2, 2], [0, 1], [1, 1], 3),
    ((2, 19, 12, 13), (37, 19, 1, 1), [1, 1], [0, 0], [1, 1], 1),
    ((2, 40, 17, 16), (21, 40, 3, 3), [1, 1], [1, 1], [1, 1], 1),
    ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), [1, 2, 3], [1, 0, 1], [2, 1, 1], 1),
    ((1, 3, 4, 4), (4, 3, 5, 5), [1, 1], [0, 0], [1, 1], 1),  # too small, unless transposed
    ((1, 3, 4, 4), (4, 2, 1, 1), [1, 1], [0, 0], [1, 1], 1),  # the wrong channels
]


def forward(make):
    for number, (x, w, stride, padding, dilation, groups) in enumerate(PLAIN):
        for transposed in (False, True):
            shape = (x[0], w[0], *x[2:]) if transposed else x
            bias = make((w[1] * groups if transposed else w[0],)) if number % 3 else None
            extra = [(s - 1) * transposed for s in stride]
            settings = stride, padding, dilation, transposed, extra, groups
            yield call(make(shape, -1, 1), make(w, -1, 1), bias, *settings)


def backward(make):
    for number, given in enumerate(forward(make)):
        x, w, _, *settings = given.args
        try:
            shape = torch.convolution(
                torch.empty(x.shape), torch.empty(w.shape), None, *settings
            ).shape
        except RuntimeError:
            continue
        mask = [number % 7 != k for k in (2, 3, 4)]
        yield call(make(tuple(shape), -1, 1), x, w, [shape[1]], *settings, mask)


def gradients(*args):
    grads = torch.ops.aten.convolution_backward(*args)
    return tuple(g if wanted else None for g, wanted in zip(grads, args[-1], strict=True))


def depthwise(make):
    for x, w, stride, padding, dilation, _ in PLAIN[3:5]:
        yield call(make(x), make(w), list(w[2:]), make(w[:1]), stride, padding, dilation)


def functional(axes, transposed):
    def samples(make):
        x, w = make((2, 4, *[6] * axes), -1, 1), make((4, 4, *[2, 3, 4][:axes]), -1, 1)
        yield call(x, w)
        yield call(x[0], w, make((4,)), 2, 1)
        yield call(x, w, None, 2, 1, 1) if transposed else call(x, w, padding="same")
        yield call(x, w[:, :2], groups=2, dilation=2 if transposed else 1)

    return samples


spec("convolution", forward, precisely(torch.convolution), slack=2)
spec("convolution_backward", backward, precisely(gradients), slack=4)
spec(
    "_conv_depthwise2d",
    depthwise,
    precisely(lambda x, w, _, *rest: F.conv2d(x, w, *rest, x.shape[1])),
)
for axes in (1, 2, 3):
    for name in (f"conv{axes}d", f"conv_transpose{axes}d"):
        spec(name, functional(axes, "transpose" in name), precisely(getattr(F, name)))
