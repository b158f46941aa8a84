"""Each operator of a .ms file, against NumPy or PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as nn
from lite_cases import IMAGE, TO_NCHW, T, X, nhwc
from lite_more_cases import CASES
from support.lite import NOT_SUPPORT, built, close, ints, normal, single, step

import aclops
from aclops.lite import Model
from aclops.lite.file.records import Graph
from aclops.lite.file.schema import TABLES
from aclops.lite.file.writer import write
from aclops.lite.operators import OPERATORS


@pytest.mark.parametrize(("operator", "operands", "attributes", "wanted"), CASES)
def test_operator(operator, operands, attributes, wanted):
    graph, arrays = single(operator, *operands, **attributes)
    results = Model(write(graph)).predict(*arrays)
    for found, expected in zip(results, wanted if type(wanted) is list else [wanted], strict=True):
        expected = np.asarray(expected.detach() if torch.is_tensor(expected) else expected)
        assert found.dtype == expected.dtype and found.flags.c_contiguous
        is_lowest = expected == np.finfo(np.float32).min  # it would swamp the tolerance
        assert np.array_equal(found == np.finfo(np.float32).min, is_lowest)
        close(found * ~is_lowest, expected * ~is_lowest)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("operator", "operands", "attributes", "wanted"), CASES)
def test_odd_operands_run_or_are_refused(operator, operands, attributes, wanted):
    @np.errstate(invalid="ignore")
    def odd(x):
        x = np.asarray(x)
        forms = x.ravel()[:1].sum(), x.ravel()[:0], x[None][..., :0], x[None], x.ravel()
        return [
            *map(np.asarray, forms),
            *(x.astype(kind) for kind in ("?", "u2", "i4", "u8", "f8")),
        ]

    changes = [{k: form} for k, x in enumerate(operands) for form in odd(x)]
    changes += [dict(enumerate(forms)) for forms in zip(*map(odd, operands), strict=True)]
    for change in changes:
        given = [change.get(k, x) for k, x in enumerate(operands)]
        graph, arrays = single(operator, *given, **attributes)
        try:
            assert Model(write(graph)).predict(*arrays)
        except aclops.AclError as error:
            assert error.status < 0


@pytest.mark.parametrize(
    ("operator", "attributes", "words"),
    [
        ("Activation", {"activation_type": 1, "beta": 0.5}, "beta 0.5"),
        ("Activation", {"activation_type": 13, "alpha": 0.2}, "alpha 0.2"),
        ("Resize", {"new_height": 2, "new_width": 2, "preserve_aspect_ratio": True}, "preserve_"),
    ],
)
def test_an_attribute_that_nothing_reads_is_refused(operator, attributes, words):
    with pytest.raises(aclops.AclError, match=words) as caught:
        Model(write(single(operator, IMAGE, **attributes)[0]))
    assert caught.value.status == NOT_SUPPORT


@pytest.mark.parametrize(("table", "slot"), [("Abs", 0), ("Softmax", 1), ("Tensor", 13)])
def test_a_field_of_a_later_schema_is_refused(table, slot, monkeypatch):
    graph, _ = single("Abs" if table == "Tensor" else table, X)
    fields = graph.tensors[0].stored if table == "Tensor" else graph.nodes[0].attributes
    fields["later"] = 1.0
    with monkeypatch.context() as patch:
        patch.setitem(TABLES, table, [*TABLES[table], TABLES["SGD"][1]._replace(name="later")])
        data = write(graph)
    with pytest.raises(aclops.AclError, match=f"unknown field {slot} is not supported"):
        Model(data)


@pytest.mark.parametrize(("format", "axes"), [(0, (2, 3)), (1, (1, 2))])
def test_an_instance_norm_follows_the_format_where_sizes_do_not_tell(format, axes):
    x = normal(2, 3, 3, 3)
    graph, _ = single("InstanceNorm", x, [1.0] * 3, [0.0] * 3)
    graph.tensors[0].format = format
    wanted = (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)
    close(Model(write(graph)).predict(x)[0], wanted)


def test_a_mean_of_nothing_is_refused():
    window = {"kernel_size": [2, 2], "strides": [2, 2], "pad": [1] * 4, "round_mode": 1}
    with pytest.raises(aclops.AclError, match="outside the input"):
        Model(write(single("AvgPoolFusion", IMAGE, **window)[0]))


@pytest.mark.parametrize("value", [np.inf, np.nan, -1], ids=["infinite", "nan", "made inside"])
@pytest.mark.parametrize("watch", [None, lambda *_: True], ids=["fused", "node by node"])
def test_what_is_not_finite_stays_in_its_windows(value, watch):
    graph, w, x = Graph(), normal(64, 3, 3, 64), abs(normal(1, 12, 12, 64))
    x[0, 5, 6, 0] = value
    roots = graph.node("Sqrt", graph.input("x", x.shape))
    graph.outputs = [graph.node("Conv2DFusion", roots, w, pad_mode=1)]
    (y,) = step(built(graph, x), watch)
    wanted = nhwc(lambda x, w: nn.conv2d(x.double().sqrt(), w.double(), padding=1), x, w).numpy()
    assert np.isfinite(y).sum() == (144 - 9) * 64
    assert np.allclose(y, wanted, atol=1e-3, equal_nan=True)


def test_a_scalar_has_no_axis():
    for operator, *more in (("Split",), ("Gather", [0], [0]), ("SliceFusion", [0], [1])):
        with pytest.raises(aclops.AclError, match="axis is 0"):
            Model(write(single(operator, np.array(1, np.float32), *more)[0]))


def test_no_operator_lacks_a_case():
    compiled = {name for name, operator in OPERATORS.items() if not operator.in_python}
    trained = {"Accumulate", "Adam", "AdamWeightDecay", "ApplyMomentum", "Assign", "SGD"}
    trained |= {"LSTMGrad", "LSTMGradData", "LSTMGradWeight"}
    random = {"RandomNormal", "RandomStandardNormal", "UniformReal"}
    quantising = {"DynamicQuant", "QuantDTypeCast"}  # test_lite_int8.py has them
    assert {entry.values[0] for entry in CASES} >= compiled - trained - random - quantising


def test_a_residual_block_is_one_step_for_each_convolution():
    graph, w, x = Graph(), normal(16, 3, 3, 16) / 12, normal(1, 9, 9, 16)
    given = graph.input("x", x.shape)
    y = graph.node("Conv2DFusion", given, w, normal(16), pad_mode=1, activation_type=1)
    y = graph.node("Conv2DFusion", y, w, normal(16), pad_mode=1)
    graph.outputs = [graph.node("AddFusion", y, given, activation_type=1)]
    model = Model(write(graph))

    def layer(x):
        return nn.conv2d(x, T(w).permute(TO_NCHW), T(normal(16)), padding=1)

    close(model.predict(x)[0], nhwc(lambda x: (layer(layer(x).relu()) + x).relu(), x))
    assert len(model._plan().launch._program.stages) == 2


def test_sizes_that_the_graph_computes_follow_the_input():
    graph = Graph()
    x = graph.input("x", (1, -1, -1, 4))
    lengths = graph.node("StridedSlice", graph.node("Shape", x), [1], [3], [1])
    scaled = graph.node("MulFusion", graph.node("Cast", lengths, [43]), 1.5)
    size = graph.node("Cast", graph.node("Floor", scaled), [34])
    graph.outputs = [graph.node("Resize", x, size, coordinate_transform_mode=2), size]
    model = Model(write(graph))
    assert [info.shape for info in model.outputs] == [(-1,), (-1,)]
    for image, wanted in ((IMAGE[:1], [10, 9]), (IMAGE[:1, :2, :3], [3, 4])):
        y, size = model.predict(image)
        assert size.tolist() == wanted and model.outputs[0].shape == y.shape
        close(y, nhwc(lambda x, s=wanted: nn.interpolate(x, s, mode="bilinear"), image))


def test_a_shape_may_be_an_input():
    model = Model(write(single("Reshape", X, ints(5, 3))[0]))
    for shape in ((5, 3), (1, 15), (5, 3)):
        close(model.predict(X, ints(*shape))[0], X.reshape(shape), 0)
    with pytest.raises(aclops.AclError, match="cannot reshape"):
        model.predict(X, ints(4, 4))


def test_an_index_out_of_range_is_reported():
    model = Model(write(single("Gather", X, ints(0), [0])[0]))
    with pytest.raises(aclops.AclError, match="3") as caught:
        model.predict(X, ints(3))
    assert caught.value.status == -303
    close(model.predict(X, ints(2))[0], X[2:], 0)
