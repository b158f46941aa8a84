"""Single nodes that index, rearrange, detect and recur, with results from NumPy or PyTorch."""

import itertools

import numpy as np
import torch
import torch.nn.functional as nn
from lite_cases import CUBE, IMAGE, OTHER, POSITIVE, WHOLE, P, T, X, Y, case, nhwc
from lite_window_cases import CASES
from support.lite import ints, normal

__all__ = ["CASES"]


def floats(values):
    return np.array(values, np.float32)


def pairs(*rows):
    return {"data": [{"data": row} for row in rows]}


case("Log1p", POSITIVE, wanted=np.log1p(POSITIVE))
case("IsFinite", floats([1, np.inf, np.nan]), wanted=np.array([True, False, False]))
case("Mod", X, Y[0], wanted=np.fmod(X, Y[0]))
case("Mod", WHOLE, OTHER, wanted=np.fmod(WHOLE, OTHER))
case("Clip", X, wanted=X.clip(-1, 2), min=-1, max=2)
case("Clip", WHOLE, ints(0), wanted=WHOLE.clip(0, 6), max=6)
case("LeakyRelu", X, wanted=nn.leaky_relu(T(X), 0.25), negative_slope=0.25)
case("Elu", X, wanted=nn.elu(T(X), 0.5), alpha=0.5)
case("GLU", IMAGE, wanted=nn.glu(T(IMAGE), 2), axis=2)
case("Select", np.array([False]), X, Y, Y, X, wanted=[Y, X], results=2)
case("All", X > -2, [1], wanted=(X > -2).all(1, keepdims=True), keep_dims=1)
case("CumSum", CUBE, [1], wanted=CUBE.cumsum(1))
case("CumSum", WHOLE[0], [-1], wanted=ints(-2, 5, -1, 0), exclusive=True, reverse=True)
case("L2NormalizeFusion", X, wanted=nn.normalize(T(X)).relu(), axis=[-1], activation_type=1)
case("L2NormalizeFusion", X / 1e5, wanted=X / 100)
LRN = {"depth_radius": 1, "bias": 2, "alpha": 0.25, "beta": 0.75}
case("LRN", IMAGE, wanted=nhwc(lambda x: nn.local_response_norm(x, 3, 0.75, 0.75, 2), IMAGE), **LRN)
SCALE, OFFSET = normal(4), normal(4, seed=1)
AFFINE = {"weight": T(SCALE), "bias": T(OFFSET), "eps": 0.125}
NORMED = nhwc(lambda x: nn.instance_norm(x, **AFFINE), IMAGE)
case("InstanceNorm", IMAGE, SCALE, OFFSET, wanted=NORMED, epsilon=0.125)
case("InstanceNorm", CUBE, SCALE, OFFSET, wanted=nn.instance_norm(T(CUBE), **AFFINE), epsilon=0.125)
NORMED = nn.group_norm(T(CUBE), 2, **AFFINE)
case("GroupNormFusion", CUBE, SCALE, OFFSET, wanted=NORMED, num_groups=2, epsilon=0.125)
PLANES = IMAGE.transpose(0, 3, 1, 2).copy()
NORMED = nn.instance_norm(T(PLANES), **AFFINE)
case("InstanceNorm", PLANES, SCALE, OFFSET, wanted=NORMED, epsilon=0.125)
case("PReLUFusion", CUBE, SCALE[:, None], wanted=nn.prelu(T(CUBE), T(SCALE)))
FILTERS = normal(3, 2, 2, 4)
WINDOWS = np.lib.stride_tricks.sliding_window_view(IMAGE, (2, 2, 4), (1, 2, 3))[:, ::2]
case(
    "AdderFusion", IMAGE, FILTERS.tolist(), [1.0, 2.0, 3.0], stride=[2, 1],
    wanted=floats([1, 2, 3]) - abs(WINDOWS - FILTERS).sum((4, 5, 6)),
)  # fmt: skip

case("Rank", CUBE, wanted=ints(3))
case("Size", CUBE, wanted=np.int32(60))
case("Depend", X, Y, wanted=X)
case("BroadcastTo", X[:, :1], [2, 1, 4], wanted=np.broadcast_to(X[:, :1], (2, 3, 4)))
case("BroadcastTo", X, wanted=np.stack([X, X]), shape=[2, -1, 5])
case("Unstack", CUBE, wanted=list(CUBE.swapaxes(0, 1)), results=4, axis=-2)
case("Split", X, [1, 4], wanted=[X[:, :1], X[:, 1:]], results=2, output_num=2, axis=1)
case("ReverseV2", CUBE, wanted=CUBE[::-1, :, ::-1], axis=[0, 2])
case(
    "ReverseSequence",
    X[:2],
    ints(2, 5),
    wanted=np.stack([X[0, [1, 0, 2, 3, 4]], X[1, ::-1]]),
    seq_dim=1,
)
case("Tril", CUBE, [-1], wanted=np.tril(CUBE, -1))
case("Triu", CUBE, wanted=np.triu(CUBE))
case("FillV2", [2, 1], floats(3), wanted=floats([[3], [3]]))
case("ConstantOfShape", ints(2, 1), wanted=ints([7], [7]), data_type=34, value=[7])
case("Range", floats(1), [2.0], [0.3], wanted=floats([1, 1.3, 1.6, 1.9]))
case("Range", ints(5), [0], [-2], wanted=ints(5, 3, 1))
case("Range", ints(0), wanted=ints(1, 3), start=1, limit=5, delta=2)
RAGGED = [ints(0, 2, 2, 4), ints(0, 1, 5, 7)]
case("RaggedRange", ints(0, 3, 5), ints(2, 3, 8), ints(1, 1, 2), wanted=RAGGED, results=2)
case("LinSpace", floats(1), floats(2), [5], wanted=floats([1, 1.25, 1.5, 1.75, 2]))
case("Dropout", X, wanted=X)

EVEN = IMAGE[:, :6]
case("DepthToSpace", IMAGE, wanted=nhwc(lambda x: nn.pixel_shuffle(x, 2), IMAGE), block_size=2)
DEEP = np.concatenate([EVEN[:, i::2, j::2] for i, j in np.ndindex(2, 2)], 3)
case("SpaceToDepth", EVEN.copy(), wanted=DEEP, block_size=2)
case("DepthToSpace", DEEP, wanted=EVEN, block_size=2, mode="DCR")
case(
    "DepthToSpace",
    DEEP,
    wanted=nhwc(lambda x: nn.pixel_shuffle(x, 2), DEEP),
    block_size=2,
    mode="CRD",
)
PADDED, MARGINS = np.pad(IMAGE, [(0, 0), (1, 0), (1, 2), (0, 0)]), ([1, 0], [1, 2])
BATCHED = np.concatenate([PADDED[:, i::2, j::3] for i, j in np.ndindex(2, 3)])
case("SpaceToBatch", IMAGE, wanted=BATCHED, block_size=[2, 3], paddings=pairs(*MARGINS))
case("SpaceToBatchND", IMAGE, [2, 3], MARGINS, wanted=BATCHED)
case("BatchToSpace", BATCHED, wanted=IMAGE, block_size=[2, 3], crops=pairs(*MARGINS))
HALVES = np.concatenate([CUBE[:, ::2], CUBE[:, 1::2]])
case("SpaceToBatchND", CUBE, wanted=HALVES, block_shape=[2], paddings=pairs([0, 0]))
case("BatchToSpaceND", HALVES, [2], [[0, 1]], wanted=CUBE[:, :3])
case("FormatTranspose", IMAGE, wanted=IMAGE.transpose(0, 3, 1, 2), dst_format=0)
case("Crop", IMAGE, normal(2, 3, 2, 4), wanted=IMAGE[:, 1:4, 2:4], axis=1, offsets=[1, 2, 0])
case("Crop", IMAGE, normal(2, 7, 2, 2), wanted=IMAGE[:, :, 1:3, 1:3], axis=2, offsets=[1])
case(
    "SplitWithOverlap", IMAGE, wanted=[IMAGE[:, :4], IMAGE[:, 1:]], results=2, split_dim=1,
    number_split=2, ratio=[1, 2], extend_top=[0, 2], extend_bottom=[1, 0],
)  # fmt: skip
SPLICED, CONTEXT = (
    np.concatenate([CUBE[:1, :2], CUBE[:1, 2:]], 2),
    {"context": [-1, 1], "output_dim": 10},
)
case("Splice", CUBE[:1], wanted=SPLICED, forward_indexes=[0, 2, 1, 3], **CONTEXT)
case(
    "Affine", CUBE[:1], normal(3, 10).tolist(), normal(3).tolist(), transpose_b=True,
    activation_type=1, wanted=np.maximum(SPLICED @ normal(3, 10).T + normal(3), 0), **CONTEXT,
)  # fmt: skip

PLACES, COLUMNS = ints([2, 1], [0, 3]), ints([0, -1], [2, 2], [4, 1])
case("GatherNd", CUBE, PLACES, wanted=CUBE[[2, 0], [1, 3]])
case("GatherNd", X, ints([-1, -2]), wanted=X[2, 3:4])
case("GatherD", X, [1], COLUMNS, wanted=np.take_along_axis(X, COLUMNS, 1))
case("ScatterElements", X, ints([2, -3]), Y[:1, :2], wanted=T(X).scatter(0, T([[2, 0]]), T(Y)))
PUT = T(CUBE), (T([2, 0]), T([1, 3])), T(Y[:2])
case("ScatterNdUpdate", CUBE, PLACES, Y[:2], wanted=torch.index_put(*PUT))
case("TensorScatterAdd", CUBE, PLACES, Y[:2], wanted=torch.index_put(*PUT, True))
case("ScatterNd", ints([1], [1]), floats([2, 3]), [3], wanted=floats([0, 3, 0]))
case("EmbeddingLookupFusion", X, Y, PLACES, wanted=np.concatenate([X, Y])[PLACES])
case("EmbeddingLookupFusion", P, ints(2), wanted=2 * P[2:] / P[2].sum(), max_norm=2)
case("OneHot", ints(-1, 1, 5), [2], [2.0, 7.0], wanted=floats([[2, 7], [2, 7], [2, 2]]), axis=-1)
case("OneHot", ints(-1, 1, 5), [2], [2.0], [7.0], wanted=floats([[7, 7, 7], [7, 2, 7]]))
case("InvertPermutation", ints(2, 0, 1), wanted=ints(1, 2, 0))
TIED = floats([1, 5, 3, 5, 7])
case("TopKFusion", TIED, [3], wanted=[floats([7, 5, 5]), ints(4, 1, 3)], results=2)
case("TopKFusion", TIED, [3], wanted=[floats([5, 5, 7]), ints(1, 3, 4)], results=2, sorted=False)
case("Unique", TIED, wanted=[floats([1, 5, 3, 7]), ints(0, 1, 2, 1, 3)], results=2)
case("Where", CUBE > 0, wanted=np.argwhere(CUBE > 0).astype(np.int32))
case("NonZero", CUBE > 0, wanted=ints(*np.nonzero(CUBE > 0)))
case("NonZero", X > 99, wanted=np.zeros((2, 0), np.int32))

ENTRIES = ints([2, 1], [0, 1], [2, 0])
case(
    "SparseToDense",
    ENTRIES,
    [3, 2],
    [5.0, 6.0, 7.0],
    [1.0],
    wanted=floats([[1, 6], [1, 1], [7, 5]]),
)
RESHAPED = [ints([1, 2], [0, 1], [1, 1]), ints(2, 3)]
case("SparseReshape", ENTRIES, ints(3, 2), ints(-1, 3), wanted=RESHAPED, results=2)
case(
    "SparseFillEmptyRows", ENTRIES, floats([5, 6, 7]), ints(4, 2), floats(9), results=4,
    wanted=[
        ints([0, 1], [1, 0], [2, 1], [2, 0], [3, 0]), floats([6, 9, 5, 7, 9]),
        np.array([False, True, False, True]), ints(2, 0, 3),
    ],
)  # fmt: skip
case(
    "SparseSegmentSum",
    X,
    ints(2, 0, 1),
    ints(0, 0, 2),
    wanted=np.stack([X[2] + X[0], 0 * X[0], X[1]]),
)


def city_hash(seed, feature):
    def turned(n, bits):
        return (n >> bits | n << 64 - bits) % 2**64

    key = int.from_bytes(np.float32(seed).tobytes() + feature.tobytes(), "little")
    factor, a = 0x9AE16A3B2F90404F + 16, (key + 0x9AE16A3B2F90404F) % 2**64
    c, d = (turned(key, 37) * factor + a) % 2**64, (turned(a, 25) + key) * factor % 2**64
    a = (c ^ d) * factor % 2**64
    b = (d ^ a ^ a >> 47) * factor % 2**64
    return ((b ^ b >> 47) * factor + 2**63) % 2**64 - 2**63


SIGNS = ints(*[[np.dot([city_hash(s, n) for n in WHOLE[0]], SCALE) > 0 for s in row] for row in X])
case("LshProjection", X.tolist(), WHOLE, SCALE, wanted=SIGNS.ravel(), type=2)
case(
    "LshProjection",
    X.tolist(),
    WHOLE,
    SCALE,
    wanted=SIGNS @ ints(16, 8, 4, 2, 1) + ints(0, 32, 64),
    type=1,
)


def survivors(boxes, scores, overlap, least):
    def covers(a, b):
        shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
        return shared > overlap * ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    kept = []
    for k in np.argsort(-scores, stable=True):
        if scores[k] > least and not any(covers(boxes[k], boxes[j]) for j in kept):
            kept.append(k)
    return kept


CENTRES, SIDES, SCORES = normal(2, 30, 2), 1.5 + abs(normal(2, 30, 2, seed=1)), normal(2, 3, 30)
BOXES = np.concatenate([CENTRES - SIDES / 2, CENTRES + SIDES / 2], 2)
KEPT = ints(
    *[(b, c, k) for b, c in np.ndindex(2, 3) for k in survivors(BOXES[b], SCORES[b, c], 0.3, 0.5)]
)
case("NonMaxSuppression", BOXES[..., [2, 1, 0, 3]].copy(), SCORES, [999], [0.3], [0.5], wanted=KEPT)
CENTRED = np.concatenate([CENTRES, SIDES], 2)
case("NonMaxSuppression", CENTRED, SCORES, [9], [0.3], [0.5], wanted=KEPT[:9], center_point_box=1)
case("NonMaxSuppression", BOXES[0], SCORES[0, 0], [3], [0.3], wanted=KEPT[:3, 2])


def detections(is_regular, each, most=12):
    deltas, scores = normal(1, 30, 4), SCORES[:1].mT.copy()
    centres = deltas[0, :, :2] / [10, 8] * SIDES[0] + CENTRES[0]
    sides = np.exp(deltas[0, :, 2:] / [5, 4]) * SIDES[0]
    boxes, own = np.concatenate([centres - sides / 2, centres + sides / 2], 1), scores[0, :, 1:]
    if is_regular:
        found = [(k, c) for c in (0, 1) for k in survivors(boxes, own[:, c], 0.3, 0.5)[:4]]
        found = sorted(found, key=lambda place: -own[place])[:most]
    else:
        kept = survivors(boxes, own.max(1), 0.3, 0.5)[:most]
        found = [(k, c) for k in kept for c in np.argsort(-own[k])[:each]]
    table = np.zeros((1, most * each, 6), np.float32)
    table[0, : len(found)] = [(*boxes[k], c, own[k, c]) for k, c in found]
    case(
        "DetectionPostProcess", deltas, scores, CENTRED[0].tolist(), results=4, scale=[5, 4, 8, 10],
        wanted=[table[..., :4], table[..., 4], table[..., 5], floats([len(found)])], num_classes=2,
        nms_iou_threshold=0.3, nms_score_threshold=0.5, max_detections=most, detections_per_class=4,
        max_classes_per_detection=each, use_regular_nms=is_regular,
    )  # fmt: skip


for settings in (False, 1, 3), (False, 2), (True, 1), (True, 1, 3):
    detections(*settings)

PRIORS = floats([
    [(x - w / 2) / 20, (5 - h / 2) / 10, (x + w / 2) / 20, (5 + h / 2) / 10]
    for x in (5, 15) for w, h in ((8, 8), (12, 12), (16, 4), (4, 16))
]).clip(0, 1)  # fmt: skip
case(
    "PriorBox", normal(1, 1, 2, 1), normal(1, 10, 20, 1), min_sizes=[8], max_sizes=[18], flip=True,
    aspect_ratios=[1, 4], variances=[1, 2, 3, 4], clip=True, offset=0.5,
    wanted=np.append(PRIORS, floats([1, 2, 3, 4] * 8)).reshape(1, 32, 1, 2),
)  # fmt: skip
CELLS = IMAGE[1:, 1:5, :6].reshape(1, 2, 2, 3, 2, 4).max((2, 4))
case(
    "ROIPooling", IMAGE, floats([[1, 2, 0, 8, 10]]), wanted=CELLS, pooled_h=2, pooled_w=3, scale=0.5
)
CROP = np.concatenate([np.full((1, 1, 2, 4), 9, np.float32), IMAGE[1:, :4:3, ::5]], 1)
case(
    "CropAndResize",
    IMAGE,
    floats([[-0.5, 0, 0.5, 1]]),
    ints(1),
    [3, 2],
    wanted=CROP,
    extrapolation_value=9,
)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def unrolled(step, sides, x, *firsts):
    """`step` gives an output and the new states."""
    outputs, lasts = [], []
    for side in range(sides):
        states, found = [first[side] for first in firsts], []
        for row in x[:: 1 - 2 * side]:
            y, *states = step(side, row, *states)
            found.append(y)
        outputs.append(found[:: 1 - 2 * side])
        lasts.append(states)
    return [floats(outputs).swapaxes(0, 1), *floats(lasts).swapaxes(0, 1)]


def recurrent(sides, zoneout):
    x, h, c = normal(4, 2, 3), normal(sides, 2, 5), normal(sides, 2, 5, seed=1)
    w, r, b = normal(sides, 20, 3), normal(sides, 20, 5) / 2, normal(sides, 2, 20)

    def lstm(k, x, h, c):
        i, o, f, g = np.split(x @ w[k].T + h @ r[k].T + b[k].sum(0), 4, 1)
        cell = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        y = sigmoid(o) * np.tanh(cell)
        return y, y + zoneout * (h - y), cell + 2 * zoneout * (c - cell)

    def gru(k, x, h):
        inputs = x @ w[k, :15].T + b[k, :, :15].sum(0)
        z, reset = np.split(sigmoid(inputs[:, :10] + h @ r[k, :10].T), 2, 1)
        return [z * h + (1 - z) * np.tanh(inputs[:, 10:] + (reset * h) @ r[k, 10:15].T)] * 2

    both = {"bidirectional": sides == 2}
    case(
        "LSTM", x, w.tolist(), r.tolist(), b.reshape(sides, -1).tolist(), h, c, results=3, **both,
        wanted=unrolled(lstm, sides, x, h, c), zoneout_hidden=zoneout, zoneout_cell=2 * zoneout,
    )  # fmt: skip
    if sides == 1:
        b *= 0
        case("LSTM", x, w.tolist(), r.tolist(), h, c, wanted=unrolled(lstm, 1, x, h, c), results=3)
    weights = [m.tolist() for m in (w[:, :15], r[:, :15], b[..., :15].reshape(sides, -1))]
    y, last = unrolled(gru, sides, x[: 3 if zoneout else 4], h)
    y = np.pad(y, [(0, 4 - len(y))] + [(0, 0)] * 3)
    case("GRU", x, *weights, h, *[[3, 3]] * (zoneout > 0), wanted=[y, last], results=2, **both)


for settings in (1, 0), (2, 0), (2, 0.25):
    recurrent(*settings)


def flattened(layer, biases):
    """The weights of a PyTorch LSTM, or their gradients, in the order of MindIR."""
    own = [[layer[f"{name}_l0{end}"] for end in ("", "_reverse")] for name in NAMES[: 2 + biases]]
    groups = [*zip(*own[:2], strict=True), *zip(*own[2:], strict=True)] if biases == 2 else own
    return torch.cat([p.detach().ravel() for p in itertools.chain(*groups)]).numpy()[:, None, None]


NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
for biases, projected in (0, 0), (1, 0), (2, 0), (0, 4):
    torch.manual_seed(0)
    layer = torch.nn.LSTM(3, 5, bias=biases > 0, bidirectional=True, proj_size=projected)
    weights = {name: p.data for name, p in layer.named_parameters()}
    for name in weights:
        weights[name] *= biases != 1 or "bias_hh" not in name
    flat = np.append(flattened(weights, biases), [p for n, p in weights.items() if "_hr" in n])
    given = normal(4, 2, 3), normal(2, 2, projected or 5), normal(2, 2, 5, seed=1)
    y, states = layer.double()(T(given[0]).double(), [T(x).double() for x in given[1:]])
    case(
        "LSTM", *given, flat[:, None, None].tolist(), wanted=[x.float() for x in (y, *states)],
        results=3, bidirectional=True, has_bias=biases > 0, proj_size=projected, hidden_size=5,
        input_size=3,
    )  # fmt: skip


def gradients(function, dy, *inputs):
    tensors = [T(x).requires_grad_() for x in inputs]
    return list(torch.autograd.grad(function(*tensors), tensors, T(dy)))


ROW, COLUMN = Y[:1] + 3, X[:, :1].copy()
for name, function in {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
}.items():
    case(f"{name}Grad", X, COLUMN, ROW[0], wanted=gradients(function, X, COLUMN, ROW[0]), results=2)
for name in ("Maximum", "Minimum"):
    wanted = gradients(getattr(torch, name.lower()), Y, X, ROW)
    case(f"{name}Grad", X, ROW, Y, wanted=wanted, results=2, grad_x=True)
case("NegGrad", X, wanted=-X)
case("LogGrad", Y, P, wanted=gradients(torch.log, Y, P))
case("SqrtGrad", np.sqrt(P), Y, wanted=gradients(torch.sqrt, Y, P))
case("RsqrtGrad", P**-0.5, Y, wanted=gradients(torch.rsqrt, Y, P))
case(
    "PowerGrad",
    Y,
    P,
    wanted=gradients(lambda x: (2 * x + 1) ** 1.5, Y, P),
    power=1.5,
    scale=2,
    shift=1,
)
case("DropoutGrad", Y, floats(X > 0), wanted=4 * Y * (X > 0), keep_prob=0.25)
for kind, function in {
    5: lambda x: nn.leaky_relu(x, 0.25),
    12: nn.hardswish,
    13: nn.hardsigmoid,
    19: nn.gelu,
}.items():
    case("ActivationGrad", Y, X, wanted=gradients(function, Y, X), activation_type=kind, alpha=0.25)
for name, function, settings in [
    ("SigmoidCrossEntropyWithLogits", nn.binary_cross_entropy_with_logits, {}),
    ("SmoothL1Loss", nn.smooth_l1_loss, {"beta": 2}),
]:

    def losses(x, function=function, settings=settings):
        return function(x, T(P), reduction="none", **settings)

    case(name, X, P, wanted=losses(T(X)), **settings)
    case(f"{name}Grad", X, P, Y, wanted=gradients(losses, Y, X), **settings)
LABELS = ints(4, 0, 4)
for number, reduction in enumerate(("sum", "mean", "none")):

    def picked(x, reduction=reduction):
        return nn.nll_loss(x, T(LABELS).long(), T(P[0]), reduction=reduction)

    total, dy = floats(P[0, LABELS].sum()), Y[:, 0].copy() if number == 2 else floats(3)
    case("NLLLoss", X, LABELS, P[0], wanted=[picked(T(X)), total], results=2, reduction=number)
    case(
        "NLLLossGrad", X, dy, LABELS, P[0], total, wanted=gradients(picked, dy, X), reduction=number
    )
MOMENTS = [X.mean(1), X.var(1)]
AXES = {"begin_norm_axis": -1, "begin_params_axis": -1, "results": 3}
case(
    "LayerNormFusion", X, Y[0], Y[1], wanted=[nn.layer_norm(T(X), [5], *T(Y[:2])), *MOMENTS], **AXES
)
wanted = gradients(lambda x, *more: nn.layer_norm(x, [5], *more, eps=0), P, X, Y[0], Y[1])
case("LayerNormGrad", X, P, *MOMENTS[::-1], Y[0], wanted=wanted, **AXES)
SMALL = normal(2, 3, 2, 4)
for method, settings, second in (
    (0, {"mode": "bilinear", "align_corners": True}, SMALL),
    (1, {}, [3, 2]),
):
    wanted = gradients(
        lambda x, s=settings: nn.interpolate(x.movedim(3, 1), (7, 6), **s).movedim(1, 3),
        IMAGE,
        SMALL,
    )
    case("ResizeGrad", IMAGE, second, wanted=wanted, method=method, align_corners=not method)
(wanted,) = gradients(
    lambda w: nn.conv_transpose2d(T(SMALL).movedim(3, 1), w, None, 2, groups=2).movedim(1, 3),
    IMAGE, normal(4, 2, 3, 4),
)  # fmt: skip
case(
    "DeConv2DGradFilter",
    IMAGE,
    SMALL,
    wanted=wanted.permute(1, 2, 3, 0),
    kernel_size=[3, 4],
    stride=[2, 2],
    group=2,
)
