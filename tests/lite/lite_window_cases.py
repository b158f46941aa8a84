"""Further cases: windows, losses and gradients."""

import numpy as np
import torch
import torch.nn.functional as nn
from lite_cases import (
    CASES,
    CUBE,
    IMAGE,
    POSITIVE,
    TO_NCHW,
    P,
    T,
    X,
    Y,
    case,
    nhwc,
    pulled,
)
from support.lite import ints, normal

__all__ = ["CASES"]

W, GROUPED, UP = normal(6, 3, 2, 4), normal(6, 3, 2, 2), normal(4, 3, 3, 3)
SAME = {"stride": [2, 2], "pad_mode": 1, "pad_list": [9, 9, 9, 9]}
LISTED = {"stride": [1, 2], "dilation": [2, 1], "pad_list": [2, 1, 0, 1], "group": 2}


def same(x, w):
    return nn.conv2d(nn.pad(x, (0, 0, 1, 1)), w, None, 2)


def listed(x, w):
    return nn.conv2d(nn.pad(x, (0, 1, 2, 1)), w, None, (1, 2), 0, (2, 1), 2)


case("Conv2DFusion", IMAGE, W, normal(6), wanted=nhwc(same, IMAGE, W) + T(normal(6)), **SAME)
case("Conv2DFusion", IMAGE, GROUPED, wanted=nhwc(listed, IMAGE, GROUPED), **LISTED)
PADDED = nhwc(lambda x, w: nn.conv2d(x, w, padding=1), IMAGE, W)
case("Conv2DFusion", IMAGE, W, wanted=PADDED, pad_mode=2, pad_list=[1] * 4)
FULL = nhwc(lambda x, w: nn.conv_transpose2d(x, w, None, 2), IMAGE, UP)
case("Conv2dTransposeFusion", IMAGE, UP, wanted=FULL[:, :14, :12], **SAME)
case("Conv2dTransposeFusion", IMAGE, UP, wanted=FULL[:, :14], output_paddings=[0, 1], **SAME)
case("Conv2dTransposeFusion", IMAGE, UP, wanted=FULL, **SAME | {"pad_mode": 2})
case(
    "Conv2dTransposeFusion",
    IMAGE,
    UP,
    wanted=FULL[:, 1:, :-1],
    stride=[2, 2],
    pad_list=[1, 1, 0, 1],
    output_paddings=[1, 0],
)
FULL = nhwc(lambda x, w: nn.conv_transpose2d(x, w, None, 4, 0, 1, 2), IMAGE, UP)
case("Conv2dTransposeFusion", IMAGE, UP, wanted=FULL, stride=[4, 4], pad_mode=1, group=2)
for function, w, settings in ((same, W, SAME), (listed, GROUPED, LISTED)):
    dy = normal(*nhwc(function, IMAGE, w).shape)
    dx = pulled(lambda x, f=function, w=w: f(x, T(w).permute(TO_NCHW)), IMAGE, dy)
    dw = pulled(lambda w, f=function: f(T(IMAGE).permute(TO_NCHW), w), w, dy)
    settings = settings | {"stride": [1, 1, *settings["stride"]]}
    case("Conv2DBackpropInputFusion", dy, w, [2, 4, 7, 6], wanted=dx, **settings)
    case("Conv2DBackpropFilterFusion", dy, IMAGE, [6, w.shape[3], 3, 2], wanted=dw, **settings)


def means(x):
    """With "same" padding, which takes no part."""
    sums = [nn.avg_pool2d(nn.pad(v, (0, 1, 1, 1)), 3, 2) for v in (x, torch.ones_like(x))]
    return sums[0] / sums[1]


def maxima(x):
    return nn.max_pool2d(nn.pad(x, (0, 1, 1, 1), value=-np.inf), 3, 2)


WINDOW, DY = {"kernel_size": [3, 3], "strides": [2, 2]}, normal(2, 4, 3, 4)
for name, function in (("Avg", means), ("Max", maxima)):
    case(f"{name}PoolFusion", IMAGE, wanted=nhwc(function, IMAGE), pad_mode=1, **WINDOW)
    case(
        f"{name}PoolFusion",
        IMAGE,
        wanted=nhwc(function, IMAGE),
        pad=[1, 1, 0, 0],
        round_mode=1,
        **WINDOW,
    )
case("MaxPoolGrad", IMAGE, DY, DY, wanted=pulled(maxima, IMAGE, DY), pad_mode=1, **WINDOW)
SHARES = pulled(lambda x: nn.avg_pool2d(nn.pad(x, (0, 1, 1, 1)), 3, 2), IMAGE, DY)
case("AvgPoolGrad", IMAGE, DY, DY, wanted=SHARES, pad_mode=1, **WINDOW)
case("MaxPoolFusion", IMAGE, wanted=IMAGE.max((1, 2), keepdims=True), **WINDOW | {"global": True})


def resized(method, mode, size, a=-0.75):
    """In float64, from the definition."""
    matrices = []
    for n, m in zip(IMAGE.shape[1:3], size, strict=True):
        i, matrix = np.arange(m), np.zeros((m, n))
        at = (i * n / m, i * (n - 1) / (m - 1), (i + 0.5) * n / m - 0.5)[mode]
        at = np.maximum(at, 0)
        for tap in range(-2, n + 2):
            d = abs(at - tap)
            cubic = np.where(
                d < 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
            )
            shares = np.maximum(1 - d, 0), np.floor(at + 0.5 * (mode == 1)) == tap, cubic * (d < 2)
            matrix[:, np.clip(tap, 0, n - 1)] += shares[method]
        matrices.append(matrix)
    return np.einsum("nhwc,ih,jw->nijc", IMAGE, *matrices).astype(np.float32)


for method in range(3):
    for mode in range(3):
        settings = {"method": method, "coordinate_transform_mode": mode, "cubic_coeff": -0.75}
        case("Resize", IMAGE, [10, 4], wanted=resized(method, mode, (10, 4)), **settings)
case(
    "Resize",
    IMAGE,
    [1.0, 1.5, 2.0, 1.0],
    wanted=resized(2, 2, (11, 12), -0.5),
    method=2,
    coordinate_transform_mode=2,
    cubic_coeff=-0.5,
)
case("Resize", IMAGE, [10, 4], wanted=resized(2, 0, (10, 4), 0), method=2)
case("Resize", IMAGE, [14, 3], wanted=resized(1, 0, (14, 3)), method=1, nearest_mode=4)
case("Resize", IMAGE, [0.5, 1.3], wanted=resized(0, 0, (4, 8)))
case("Resize", IMAGE, [3], wanted=resized(0, 1, (19, 16)), coordinate_transform_mode=1)
case("Resize", IMAGE, wanted=resized(0, 0, (3, 9)), new_height=3, new_width=9)


def row(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


# Recorded from the CPU runtime of MindSpore Lite 2.0.0.
LOWEST, FIVE = np.finfo(np.float32).min, row(1, 2, 3, 4, 5)
for name, size, stride, pad, more, wanted in (
    ("Max", 2, 2, 1, {"round_mode": 1}, row(1, 3, 5, LOWEST)),
    ("Max", 2, 2, 1, {"round_mode": 1, "activation_type": 1}, row(1, 3, 5, 0)),
    ("Max", 2, 1, 2, {}, row(LOWEST, 1, 2, 3, 4, 5, 5, LOWEST)),
    ("Max", 7, 1, 0, {"pad_mode": 2}, row(5)),
    ("Avg", 9, 2, 1, {}, row(3)),
    ("Avg", 3, 1, 1, {"pad_mode": 2}, row(1.5, 2, 3, 4, 4.5)),
    ("Avg", 1, 1, 1, {"global": True}, row(2.5, 3, 3.5)),
):
    window = {"kernel_size": [1, size], "strides": [1, stride], "pad": [0, 0, pad, pad]}
    case(f"{name}PoolFusion", FIVE, wanted=wanted, **window, **more)
case("Resize", row(*range(49)), [1, 7], wanted=row(0, 6, 13, 21, 27, 35, 42), method=1)
CENTRED = {"method": 1, "coordinate_transform_mode": 2}
case("Resize", row(*range(10)), [1, 6], wanted=row(0, 2, 3, 5, 6, 8), **CENTRED)

LABELS, SOFT = ints(4, 0, 2), T(X).softmax(1).numpy()
HOT = np.eye(5, dtype=np.float32)[LABELS]
ROWS = nn.cross_entropy(T(X), T(HOT), reduction="none")
case("SoftmaxCrossEntropyWithLogits", X, HOT, wanted=[ROWS[:, None], SOFT - HOT], results=2)
case("SparseSoftmaxCrossEntropyWithLogits", X, LABELS, wanted=ROWS.mean()[None])
case("SparseSoftmaxCrossEntropyWithLogits", X, LABELS, wanted=(SOFT - HOT) / 3, is_grad=True)
for number, how in enumerate(("sum", "mean", "none")):
    p = T(P, requires_grad=True)
    loss = nn.binary_cross_entropy(p, T(HOT), T(POSITIVE), reduction=how)
    dloss = X if how == "none" else X[0, :1]
    (dp,) = torch.autograd.grad(loss, p, T(dloss).reshape(loss.shape))
    case("BinaryCrossEntropy", P, HOT, POSITIVE, wanted=torch.atleast_1d(loss), reduction=number)
    case("BinaryCrossEntropyGrad", P, HOT, dloss, POSITIVE, wanted=dp, reduction=number)
x, scale, offset = (T(v, requires_grad=True) for v in (X, Y[0], Y[1]))
y = nn.batch_norm(x, None, None, scale, offset, True, eps=0.25)
wanted = list(torch.autograd.grad(y, (x, scale, offset), T(Y)))
NORM, MEAN, VAR = {"results": 3, "epsilon": 0.25}, X.mean(0), X.var(0)
case("BatchNormGrad", Y, X, Y[0], MEAN, VAR, Y[0], wanted=wanted, is_training=True, **NORM)
y = nn.batch_norm(x, T(MEAN), T(VAR), scale, offset, False, eps=0.25)
wanted = list(torch.autograd.grad(y, (x, scale, offset), T(Y)))
case("BatchNormGrad", Y, X, Y[0], MEAN, VAR, Y[0], wanted=wanted, **NORM)
case(
    "BatchNormGrad",
    Y,
    X,
    Y[0],
    Y[1],
    MEAN,
    VAR,
    wanted=wanted,
    name="FusedBatchNormGradCPU",
    **NORM,
)
case("ActivationGrad", Y, np.maximum(X, 0), wanted=Y * (X > 0), activation_type=1)
case("ActivationGrad", Y, 2 * X, wanted=Y * ((X > 0) & (X < 3)), activation_type=3)
case("ActivationGrad", P, X, wanted=X * P * (1 - P), activation_type=2)
case("ActivationGrad", P, X, wanted=X * (1 - P * P), activation_type=10)
case("AbsGrad", X, Y, wanted=np.sign(X) * Y)
case("BiasAddGrad", CUBE, wanted=CUBE.sum((0, 1)))
SPREAD = np.zeros((4, 6, 5), np.float32)
SPREAD[2, ::-2] = X
case(
    "StridedSliceGrad",
    X,
    [4, 6, 5],
    [2, 0],
    [3, 0],
    [1, -2],
    wanted=SPREAD,
    shrink_axis_mask=1,
    begin_mask=2,
    end_mask=2,
)
