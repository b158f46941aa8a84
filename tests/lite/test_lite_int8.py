"""Models that compute in int8, against Lite's fixed-point arithmetic, and full quantisation."""

import math

import numpy as np
import pytest
import torch
from support.lite import DATA, ERROR, MINDIR, built, close, dense, normal, step

from aclops import AclError, acl, lite
from aclops.lite import Model
from aclops.lite.file import reader
from aclops.lite.file.records import QUANT_ALL, TYPE_NUMBERS, Graph
from aclops.lite.file.schema import quant_params
from aclops.lite.file.writer import write

exhaustive = pytest.mark.exhaustive


def levels(graph, number, scales, zero_points=0, dtype="int8"):
    tensor, params = graph.tensors[number], quant_params(np.size(scales))
    params["scale"], params["zeroPoint"], params["inited"] = scales, zero_points, True
    tensor.quantisation, tensor.data_type = params, TYPE_NUMBERS[np.dtype(dtype)]
    return number


def bytes_(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-128, 128, shape, np.int8)


def run(graph, output, *arrays):
    graph.outputs = [output]
    for node in graph.nodes:
        node.quant_type = node.quant_type or QUANT_ALL
    return Model(write(graph)).predict(*arrays)[0]


def fixed_point(sums, multiplier):
    """A 31-bit fraction whose product rounds up, and a shift that rounds away from 0."""
    fraction, exponent = math.frexp(multiplier)
    high = (sums.astype(np.int64) * round(fraction * 2**31) + 2**30) >> 31
    return np.sign(high) * ((abs(high) + (1 << -exponent - 1)) >> -exponent)


def requantised(sums, multipliers, zero, low=-128, high=127):
    pairs = zip(np.moveaxis(sums, -1, 0), np.broadcast_to(multipliers, sums.shape[-1]), strict=True)
    return np.clip(np.stack([fixed_point(*pair) for pair in pairs], -1) + zero, low, high)


def nearly_equal(found, wanted):
    """float32 decides a few ties otherwise."""
    assert found.dtype == np.int8 and found.shape == wanted.shape
    assert abs(found - wanted).max() <= 1 and (found != wanted).mean() < 1e-3
    assert len(np.unique(found)) > 20


@pytest.mark.parametrize(
    ("groups", "activation", "weight_zero"),
    [(1, 0, 0), (16, 3, 9), pytest.param(2, 1, -100, marks=exhaustive)],
)
def test_convolution(groups, activation, weight_zero):
    x, w, bias = bytes_(1, 20, 21, 16), bytes_(16, 3, 3, 16 // groups), bytes_(16) * np.int32(50)
    scales = np.float32(0.003 if weight_zero else np.linspace(0.0005, 0.001, 16))
    g = Graph()
    given = (
        levels(g, g.input("x", x.shape), 0.0625, -30),
        levels(g, g.constant(w), scales, weight_zero),
    )
    settings = {"stride": (2, 2), "pad_mode": 1, "group": groups, "activation_type": activation}
    y = levels(g, g.node("Conv2DFusion", *given, bias, **settings), 0.125, 11)
    centred = np.pad(x + 30.0, ((0, 0), (0, 1), (1, 1), (0, 0))), w - float(weight_zero)
    planes = (torch.tensor(array).permute(0, 3, 1, 2) for array in centred)
    sums = torch.conv2d(*planes, None, 2, 0, 1, groups).permute(0, 2, 3, 1).numpy() + bias
    bounds = {0: (), 1: (11,), 3: (11, 11 + 48)}[activation]
    nearly_equal(run(g, y, x), requantised(sums, scales / 2, 11, *bounds))


@pytest.mark.parametrize(
    "operator", ["FullConnection", pytest.param("MatMulFusion", marks=exhaustive)]
)
def test_products_with_zero_points_on_both_sides(operator):
    x, w, g = bytes_(3, 40, 24), bytes_(20, 24, seed=1), Graph()
    is_constant = operator == "FullConnection"
    other = levels(g, g.constant(w) if is_constant else g.input("w", w.shape), 2**-7, -5)
    settings = {"use_axis": True, "axis": 2} if is_constant else {"transpose_b": True}
    y = g.node(operator, levels(g, g.input("x", x.shape), 0.1875, 7), other, **settings)
    found = run(g, levels(g, y, 1, -3), *[w] * (not is_constant), x)
    nearly_equal(found, requantised((x - 7.0) @ (w + 5.0).T, 0.1875 * 2**-7, -3))


@pytest.mark.parametrize(
    ("operator", "attributes", "function"),
    [
        ("AddFusion", {"activation_type": 1}, lambda a, b: (a + b).relu()),
        ("Concat", {"axis": 1}, lambda a, b: torch.cat([a, b], 1)),
        pytest.param("MulFusion", {}, torch.mul, marks=exhaustive),
        pytest.param("Activation", {"activation_type": 12}, torch.nn.Hardswish(), marks=exhaustive),
        pytest.param("Softmax", {}, lambda a: a.softmax(-1), marks=exhaustive),
    ],
)
def test_other_operators_keep_their_meaning_on_real_values(operator, attributes, function):
    g, count = Graph(), 1 + (operator not in ("Activation", "Softmax"))
    given = [(bytes_(9, 37, seed=k), 0.011 + 0.007 * k, 20 * k - 5) for k in range(count)]
    inputs = [levels(g, g.input("x", x.shape), *rest) for x, *rest in given]
    y = levels(g, g.node(operator, *inputs, **attributes), 0.0173, -40)
    real = function(*(torch.tensor((x - float(zero)) * scale) for x, scale, zero in given)).numpy()
    error = run(g, y, *(x for x, *_ in given)) - np.clip(real / 0.0173 - 40, -128, 127)
    assert abs(error).max() < 0.501


def test_a_max_pool_of_bytes():
    x, g = bytes_(2, 8, 9, 5), Graph()
    window = {"kernel_size": (3, 3), "strides": (2, 2), "pad": (1, 1, 1, 1)}
    y = g.node("MaxPoolFusion", levels(g, g.input("x", x.shape), 0.1, 3), **window)
    wanted = torch.max_pool2d(torch.tensor(x).float().permute(0, 3, 1, 2), 3, 2, 1)
    assert np.array_equal(run(g, levels(g, y, 0.1, 3), x), wanted.permute(0, 2, 3, 1))


def test_an_average_pool_rounds_ties_away_from_zero():
    x, g = bytes_(1, 6, 8, 16), Graph()
    window = {"kernel_size": (3, 2), "strides": (3, 2)}
    y = g.node("AvgPoolFusion", levels(g, g.input("x", x.shape), 0.1, 3), **window)
    sums = x.reshape(1, 2, 3, 4, 2, 16).sum((2, 4))
    assert np.array_equal(run(g, levels(g, y, 0.1, 3), x), np.sign(sums) * ((abs(sums) + 3) // 6))


def test_casts_between_floats_and_both_kinds_of_bytes():
    x, g = normal(50) * 9, Graph()
    y = levels(g, g.node("QuantDTypeCast", g.input("x", x.shape), dst_t=37), 0.1, 100, "uint8")
    wanted = np.clip(np.rint(x / 0.1) + 100, 0, 255)
    assert np.array_equal(run(g, y, x), wanted)
    y = levels(g, g.node("QuantDTypeCast", y, dst_t=32), 0.1, -28)
    close(run(g, g.node("QuantDTypeCast", y, dst_t=43), x), (wanted - 100) * 0.1)


def measured(x, axes, symmetric):
    low, high = x.min(axes, keepdims=True), x.max(axes, keepdims=True)
    scale = np.maximum(-low, high) / 127 if symmetric else (high - low) / 255
    zero = 0 if symmetric else np.rint(-128 - low / scale)
    return (np.clip(np.rint(x / scale + zero), -128, 127) - zero) * scale.astype(float)


@pytest.mark.parametrize("by_row", [False, pytest.param(True, marks=exhaustive)])
def test_dynamic_quantisation_of_both_factors(by_row):
    a, b, g = normal(2, 5, 24) + 4, normal(2, 7, 24, seed=1), Graph()
    settings = {"symmetric": True, "prefer_axes": (0, -2)} if by_row else {}
    factors = [g.node("DynamicQuant", g.input("x", x.shape), **settings) for x in (a, b)]
    found = run(g, g.node("MatMulFusion", *factors, normal(7), transpose_b=True), a, b)
    left, right = (measured(x, -1 if by_row else None, by_row) for x in (a, b))
    close(found, left @ right.swapaxes(1, 2) + normal(7), 1e-5)


@pytest.mark.parametrize("name", ["dynamic", pytest.param("tfl", marks=exhaustive)])
def test_callbacks_see_bytes_and_the_runtimes_results_hold(name):
    record, seen = np.load(DATA / f"int8_{name}.npz"), set()
    model = built((DATA / f"int8_{name}.ms").read_bytes(), record["in0"])
    (found,) = step(model, None, lambda _, ys, __: seen.add(lite.OH_AI_TensorGetData(ys[0]).dtype))
    close(found, record["out0"], 1e-6)
    assert np.dtype(np.int8) in seen


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda tensors: tensors[2].quantisation["scale"].fill(0), "the scale 0"),
        (lambda tensors: tensors[3].quantisation["scale"].fill(np.nan), "the scale nan"),
        (lambda tensors: setattr(tensors[3], "quantisation", quant_params(5)), "5 scales"),
        (lambda tensors: setattr(tensors[2], "quantisation", None), "has no scale"),
    ],
)
def test_bad_scales_are_refused(change, words):
    graph = reader.read((DATA / "int8_mlp.ms").read_bytes())
    change(graph.tensors)
    with pytest.raises(AclError, match=words):
        Model(write(graph))


def residual_block():
    g, window = Graph(), {"pad_mode": 1, "activation_type": 1}
    x = g.node(
        "Conv2DFusion", g.input("x", (1, 8, 8, 3)), normal(16, 3, 3, 3), normal(16), **window
    )
    y = g.node("Conv2DFusion", x, normal(16, 3, 3, 1) / 3, group=16, **window)
    y = g.node("Activation", g.node("AddFusion", x, y, name="sum"), activation_type=18)
    g.outputs = [g.node("FullConnection", y, normal(10, 1024), normal(10), name="logits")]
    return g


def test_export_with_full_quantisation(tmp_path):
    model, samples = Model(write(residual_block())), [normal(1, 8, 8, 3, seed=k) for k in range(4)]
    model.export(tmp_path / "int8.ms", calibration=iter(samples))
    small = Model(tmp_path / "int8.ms")
    assert (small.inputs, small.outputs) == (model.inputs, model.outputs)
    types = {node.type: node.outputs[0].dtype for node in small.nodes}
    assert types["Conv2DFusion"] == types["AddFusion"] == types["FullConnection"] == np.int8
    assert (tmp_path / "int8.ms").stat().st_size < len(write(residual_block())) / 2
    for x in samples:
        close(small.predict(x)[0], model.predict(x)[0], 0.03)
    small.export(tmp_path / "again.ms", calibration=[])
    assert np.array_equal(Model(tmp_path / "again.ms").predict(x)[0], small.predict(x)[0])


def test_full_quantisation_needs_finite_samples(tmp_path):
    model, path = Model(write(dense())), tmp_path / "int8.ms"
    for samples, words in ([], "none"), ([normal(2, 6) * np.inf], "NaN"), (normal(2, 6), "a list"):
        with pytest.raises(AclError, match=words):
            model.export(path, calibration=samples)
    assert not path.exists()
    _, status = lite.OH_AI_ExportModelBuffer(built(dense()), MINDIR, lite.OH_AI_FULL_QUANT, True)
    assert status == ERROR and "a sample of tensor 'x'" in acl.aclGetRecentErrMsg()
