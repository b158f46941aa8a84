"""Convolutions, pooling, norms and the other layers, against PyTorch and NumPy."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import layers
from support.arrays import Maker, assert_close, assert_same_bits, flat, to_numpy, to_torch
from support.exact import exact

import aclops
from aclops.mindspore import ops

make = Maker("float32")
IMAGES, VOLUMES = make((2, 4, 7, 8), -1, 1), make((1, 2, 5, 6, 7), -1, 1)
FILTERS, CUBES = make((4, 2, 2, 3), -1, 1), make((2, 2, 1, 2, 3), -1, 1)
SAME, HALVED = {"pad_mode": "same"}, {"pad_mode": "SAME", "strides": 2}
PLANE = {"out_channel": 4, "kernel_size": (2, 3), "group": 2}
CUBE = {"out_channel": 2, "kernel_size": (1, 2, 3), "stride": 2}


def conv(*settings):
    return lambda x, w, *_: layers.convolution(x, w, *settings)


def mean(*window):
    return lambda x: layers.avg_pool(x, *window)


def top(*window):
    return lambda x: layers.max_pool(x, *window)[0]


# fmt: off
CASES = [
    (ops.Conv2D(**PLANE, **SAME, stride=2), (IMAGES, FILTERS),
     conv(2, (0, 0), (1, 1), 1, False, 2)),
    (ops.Conv2D(**PLANE, pad_mode="pad", pad=(1, 0, 2, 3), dilation=(1, 1, 1, 2)),
     (IMAGES, FILTERS), conv(1, (1, 2), (0, 3), (1, 2), False, 2)),
    (ops.Conv2DTranspose(**PLANE, **SAME, stride=2), (IMAGES, FILTERS, (2, 4, 13, 15)),
     conv(2, (0, 1), (1, 1), 1, True, 2)),
    (ops.Conv2DTranspose(**PLANE, pad_list=(1, 0, 0, 2), stride=2),
     (IMAGES, FILTERS, [2, 4, 14, 16]), conv(2, (1, 0), (-1, 1), 1, True, 2)),
    (ops.Conv3D(**CUBE, **SAME), (VOLUMES, CUBES), conv(2, (0, 0, 1), (0, 0, 1))),
    (ops.Conv3DTranspose(2, **CUBE), (VOLUMES, CUBES), conv(2, (0, 0, 0), (-1, 0, 0), 1, True)),
    (ops.Conv3DTranspose(2, **CUBE, **SAME), (VOLUMES, CUBES),
     conv(2, (0, 0, 0), (-1, 0, 1), 1, True)),
    (ops.Conv3DTranspose(2, **CUBE, pad_mode="pad", pad=(0, 0, 1, 0, 0, 2), output_padding=1),
     (VOLUMES, CUBES), conv(2, (0, 1, 0), (-1, -1, 1), 1, True)),
    (ops.AvgPool((2, 3), **HALVED), (IMAGES,), mean((2, 3), (2, 2), (0, 0), (1, 1), False, False)),
    (ops.MaxPool((2, 3), **HALVED), (IMAGES,), top((2, 3), (2, 2), (0, 0), (1, 1))),
    (ops.AvgPool3D((1, 2, 3), **HALVED), (VOLUMES,),
     mean((1, 2, 3), (2, 2, 2), (0, 0, 1), (0, 0, 1))),
    (ops.AvgPool3D((1, 2, 3), 2, "pad", (0, 0, 1, 0, 2, 0), True, False), (VOLUMES,),
     mean((1, 2, 3), (2, 2, 2), (0, 1, 2), (0, 0, 0), True, False)),
    (ops.AvgPool3D((1, 2, 3), 2, divisor_override=5), (VOLUMES,),
     lambda x: F.avg_pool3d(x, (1, 2, 3), 2, divisor_override=5)),
    (ops.MaxPool3D((1, 2, 3), 2, "pad", (0, 1, 1), True), (VOLUMES,),
     lambda x: F.max_pool3d(x, (1, 2, 3), 2, (0, 1, 1), ceil_mode=True)),
    (ops.AdaptiveAvgPool2D((None, 3)), (IMAGES,), lambda x: F.adaptive_avg_pool2d(x, (7, 3))),
    (ops.ResizeNearestNeighbor((13, 5), True), (IMAGES,),
     lambda x: layers.resize(x, (13, 5), "nearest", True)),
    (ops.ResizeBilinear((9, 5), True), (IMAGES,),
     lambda x: F.interpolate(x, (9, 5), mode="bilinear", align_corners=True)),
    (ops.ResizeBilinear((9, 5), half_pixel_centers=True), (IMAGES,),
     lambda x: F.interpolate(x, (9, 5), mode="bilinear")),
    (ops.LRN(1, 2.0, 0.3), (IMAGES,), lambda x: F.local_response_norm(x, 3, 0.9, 0.5, 2.0)),
    (ops.LayerNorm(-2, -1, 0.1), (IMAGES, make((8,)), make((8,))),
     lambda x, w, b: layers.layer_norm(x, (7, 8), w, b, 0.1)),
    (ops.MirrorPad("SYMMETRIC"), (IMAGES, [[2, 0], [0, 0], [1, 3], [0, 8]]),
     lambda x, _: layers.mirror_pad(x, (0, 8, 1, 3, 0, 0, 2, 0), True)),
    (ops.Pad(((0, 1), (2, 0))), (IMAGES[0, 0],), lambda x: F.pad(x, (2, 0, 0, 1))),
    (ops.Padding(3), (IMAGES[..., :1],), lambda x: F.pad(x, (0, 2))),
    (ops.Flatten(), (IMAGES[:, ::2],), lambda x: x.flatten(1)),
    (ops.EmbeddingLookup(), (IMAGES[0], np.array([[1, 5], [6, 2]]), 2), layers.embedding_lookup),
    (ops.Cdist(1.0), (IMAGES[0, :2], IMAGES[1, :2, :3]), lambda x, y: torch.cdist(x, y, 1.0)),
    (ops.LpNorm([0, -1], 2, True, 2.3), (IMAGES,),
     lambda x: torch.linalg.vector_norm(x, 2, (0, 3), True).clamp_min(2.3)),
]
# fmt: on
cases = pytest.mark.parametrize(
    ("primitive", "inputs", "reference"), CASES, ids=[case[0].name for case in CASES]
)


@cases
def test_values(primitive, inputs, reference):
    got = primitive(*inputs)
    assert_close(got, to_numpy(exact(reference)(*to_torch(inputs))), 2)
    assert not any(np.shares_memory(a, b) for a in flat(got) for b in flat(inputs))


def check_gradient(primitive, inputs, reference):
    def first(results):
        return results[0] if isinstance(results, tuple) else results

    x, *rest = to_torch(inputs)
    out = first(reference(x.requires_grad_(), *rest))
    factors = make(tuple(out.shape), -1, 1)
    got = aclops.grad(lambda x: (first(primitive(x, *inputs[1:])) * factors).sum())(inputs[0])
    assert_close(got, to_numpy(torch.autograd.grad(out, x, to_torch(factors))), 10)


@pytest.mark.exhaustive
@cases
def test_gradients(primitive, inputs, reference):
    check_gradient(primitive, inputs, reference)


def test_a_gradient_through_a_transpose():
    check_gradient(*CASES[2])


def last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("number", [0, 2, 8, 9])
def test_channels_last(number):
    primitive, inputs, _ = CASES[number]
    moved = [last(x) if isinstance(x, np.ndarray) else (x[0], *x[2:], x[1]) for x in inputs]
    other = type(primitive)(**primitive.attrs | {"data_format": "NHWC"})
    assert_close(other(*moved), last(primitive(*inputs)))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_an_argmax_counts_through_its_sample(layout):
    change = last if layout == "NHWC" else np.asarray
    values, indices = ops.MaxPoolWithArgmax((2, 3), **HALVED, data_format=layout)(change(IMAGES))
    assert_same_bits(values, change(to_numpy(CASES[9][2](to_torch(IMAGES)))))
    named = np.take_along_axis(change(IMAGES).reshape(2, -1), indices.reshape(2, -1), 1)
    assert indices.dtype == np.int32 and np.array_equal(named.ravel(), values.ravel())


def test_batch_norm_trains_channels_last():
    scale, bias, *running = (make((4,), 1, 2) for _ in range(4))
    expected = to_torch(running)
    want = F.batch_norm(to_torch(IMAGES), *expected, *to_torch((scale, bias)), True, 0.3, 0.01)
    got = ops.BatchNorm(True, 0.01, 0.3, "NHWC")(last(IMAGES), scale, bias, *running)
    assert len(got) == 5
    assert_close([got[0], running], [last(to_numpy(want)), to_numpy(expected)])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("Dropout", (40, 50)), ("Dropout2D", (40, 50, 3, 2)), ("Dropout3D", (40, 50, 3, 1, 2))],
)
def test_dropout(name, shape):
    x = make(shape, 1, 2)
    out, mask = getattr(ops, name)(0.8)(x)
    assert mask.dtype == bool and abs(mask.mean() - 0.8) < 0.06
    assert (mask.reshape(2000, -1) == mask.reshape(2000, -1)[:, :1]).all()
    assert_close(out, x * mask / np.float32(0.8))


def test_seeds_fix_the_sequence_of_masks():
    first, same, other = (ops.Dropout(0.5, 1, seed) for seed in (2, 2, 3))
    masks = [primitive(IMAGES)[1].tobytes() for primitive in (first, same, first, other)]
    assert masks[0] == masks[1] and len(set(masks)) == 3


def test_nearest_resizing_keeps_the_bits_of_integers():
    x = Maker("int32")((1, 2, 3, 4), special=True)
    x[0, 0, 0, 0] = 0x7F800001  # a signalling NaN, if it were a float
    assert_same_bits(ops.ResizeNearestNeighbor((6, 8))(x), x.repeat(2, 2).repeat(2, 3))


UNLIKE_STATES = (3, 2, 5), (2, 2, 7), (2, 7), (9, 1, 1)


def flat_lstm(layers):
    """A PyTorch network in both directions, and its parameters as MindSpore lays them out."""
    network = torch.nn.LSTM(5, 7, layers, bidirectional=True).requires_grad_(False)
    for weights in network.all_weights:
        weights[3].zero_()
    w = torch.cat([weights[k].ravel() for k in range(3) for weights in network.all_weights])
    return network, make((3, 2, 5)), *(make((2 * layers, 2, 7), -1, 1) for _ in "hc"), w.numpy()


def test_lstm_layers():
    network, x, h, c, w = flat_lstm(2)
    want = to_numpy(network(to_torch(x), to_torch((h, c))))
    for weights in (w, np.pad(w, (0, 4 * 28), constant_values=9)[:, None, None]):
        assert_close(ops.LSTM(5, 7, 2, True, True, 0.0)(x, h, c, weights)[:3], want, 4)


def test_lstm_drops_between_layers():
    network, x, h, c, w = flat_lstm(2)
    network.dropout = 1.0
    want = to_numpy(network(to_torch(x), to_torch((h, c))))
    assert_close(ops.LSTM(5, 7, 2, True, True, 1.0)(x, h, c, w)[:3], want, 4)


def test_dynamic_rnn():
    x, w, b, h, c = (make(s, -1, 1) for s in [(3, 2, 5), (12, 28), (28,), (1, 2, 7), (1, 2, 7)])
    want = to_numpy(exact(layers.lstm)(*to_torch((x, w, b, h[0], c[0])), 1.0, 0.6))
    assert_close(ops.DynamicRNN(cell_clip=0.6, forget_bias=1.0)(x, w, b, None, h, c), want)
    by_batch = ops.DynamicRNN(cell_clip=0.6, forget_bias=1.0, time_major=False)
    assert_close(by_batch(x.swapaxes(0, 1), w, b, None, h, c), [y.swapaxes(0, 1) for y in want])


def test_dynamic_gru():
    *inputs, h = (make(s, -1, 1) for s in [(3, 2, 5), (5, 21), (7, 21), (21,), (21,), (2, 7)])
    want = to_numpy(exact(layers.gru)(*to_torch((*inputs, h))))
    assert_close(ops.DynamicGRUV2()(*inputs, None, h), want)
    want = to_numpy(exact(layers.gru)(*to_torch((*inputs, h)), "zrh", False, 0.4))
    other = ops.DynamicGRUV2(cell_clip=0.4, gate_order="zrh", reset_after=False)
    assert_close(other(*inputs, None, h), want)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("Conv2D.*pad is", lambda: ops.Conv2D(4, 3, pad=1)),
        ("Conv2D.*stride is", lambda: ops.Conv2D(4, 3, stride=(2, 1, 1, 1))),
        ("Conv2D.*kernel_size is", lambda: ops.Conv2D(4, 3, group=2)(IMAGES, FILTERS)),
        ("Conv2D.*out_channel is", lambda: ops.Conv2D(3, (2, 3), group=2)(IMAGES, FILTERS)),
        ("input_size must", lambda: ops.Conv2DTranspose(**PLANE)(IMAGES, FILTERS, (2, 4, 9, 10))),
        ("output_padding is", lambda: ops.Conv3DTranspose(2, **CUBE, output_padding=1)),
        ("MaxPool.*kernel_size", lambda: ops.MaxPool(9)(IMAGES)),
        ("MaxPool3D.*ceil_mode is", lambda: ops.MaxPool3D(ceil_mode=True)),
        ("AvgPool.*x has shape", lambda: ops.AvgPool()(VOLUMES)),
        ("LayerNorm.*gamma must", lambda: ops.LayerNorm()(IMAGES, IMAGES, IMAGES)),
        ("MirrorPad.*from 0 to 1", lambda: ops.MirrorPad()(make((2,)), np.array([[2, 0]]))),
        ("Pad.*paddings is", lambda: ops.Pad(((1, 1),))(IMAGES)),
        ("LSTM.*h and c", lambda: ops.LSTM(5, 7, 1, True, True, 0.0)(*map(np.ones, UNLIKE_STATES))),
        ("LSTM.*w must", lambda: ops.LSTM(5, 7, 1, False, True, 0.0)(*flat_lstm(1)[1:])),
        ("DynamicRNN.*use_peephole is", lambda: ops.DynamicRNN(use_peephole=True)),
        ("half_pixel_centers is", lambda: ops.ResizeBilinear((2, 2), True, True)),
    ],
)
def test_refusals(words, call):
    with pytest.raises(ValueError, match=words):
        call()
