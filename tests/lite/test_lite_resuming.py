"""Exports, copies and pickles go on as the original does, and share nothing with it."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from support.lite import (
    BATCH,
    DATA,
    ERROR,
    MINDIR,
    build,
    built,
    close,
    context,
    dense,
    normal,
    regression,
    single,
    step,
    trainer,
    weight,
    weights,
)

from aclops import AclError, lite
from aclops.lite import Model
from aclops.lite.file import reader
from aclops.lite.file.writer import write

COPIERS = [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


def exported(model):
    data, status = lite.OH_AI_ExportModelBuffer(model, MINDIR, 0, False, None)
    assert status == 0
    return data


def with_rate(kind):
    """The rate is 0.125 at first."""
    graph = regression("Adam" if kind == "plain" else "ApplyMomentum")
    rate = next(k for k, tensor in enumerate(graph.tensors) if tensor.name == "rate")
    later, graph.nodes = graph.nodes, []
    if kind == "shared":
        graph.outputs.append(graph.node("Neg", rate))
    if kind in ("computed", "assigned"):
        graph.tensors[rate].value *= 2
        halved = graph.node("MulFusion", rate, 0.5)
        graph.node("Assign", rate, halved)
        for node in later if kind == "computed" else ():
            node.inputs = [halved if number == rate else number for number in node.inputs]
    graph.nodes += later
    return graph


def assert_same_course(model, resumed):
    assert lite.OH_AI_ModelGetLearningRate(resumed) == lite.OH_AI_ModelGetLearningRate(model)
    for _ in range(4):
        assert all(map(np.array_equal, step(resumed), step(model)))
    assert np.array_equal(weight(resumed, "w"), weight(model, "w"))


@pytest.mark.parametrize("kind", ["plain", "shared", "computed", "assigned"])
def test_an_export_keeps_the_rate(kind):
    model = trainer(with_rate(kind), *BATCH)
    assert lite.OH_AI_ModelGetLearningRate(model) == 0.125
    step(model)
    lite.OH_AI_ModelSetLearningRate(model, 0.03125)
    resumed = trainer(exported(model), *BATCH)
    assert lite.OH_AI_ModelGetLearningRate(resumed) == 0.03125
    assert_same_course(model, resumed)


@pytest.mark.parametrize("is_set_again", [False, True])
@pytest.mark.parametrize(("kind", "rate"), [("plain", -1), ("plain", 0.25), ("computed", -1)])
def test_an_export_keeps_a_virtual_batch(kind, rate, is_set_again):
    model = trainer(with_rate(kind), *BATCH)
    lite.OH_AI_ModelSetupVirtualBatch(model, 3, rate, -1)
    step(model), step(model)
    resumed = built(exported(model), *BATCH, config=lite.OH_AI_TrainCfgCreate())
    for training in (False, True):
        assert lite.OH_AI_ModelSetTrainMode(resumed, training) == 0
    if is_set_again:
        lite.OH_AI_ModelSetupVirtualBatch(resumed, 3, rate, -1)
    assert weights(resumed).keys() <= weights(model).keys()
    assert_same_course(model, resumed)


def test_an_export_keeps_the_momentum_of_a_virtual_batch():
    batch = [np.load(DATA / "train_cnn_bn_momentum.npz")[key] for key in ("in0", "in1")]
    model = trainer((DATA / "train_cnn_bn_momentum.ms").read_bytes(), *batch)
    lite.OH_AI_ModelSetupVirtualBatch(model, 2, -1, 0.3)
    step(model)
    resumed = trainer(exported(model), *batch)
    step(model), step(resumed)
    assert exported(resumed) == exported(model)


@pytest.mark.parametrize("kind", ["computed", "assigned"])
def test_a_virtual_batch_divides_a_computed_rate(kind):
    model, reference = trainer(with_rate(kind), *BATCH), trainer(regression(), *BATCH)
    for each, rate in ((model, -1), (reference, 0.125 / 2 / 2)):
        lite.OH_AI_ModelSetupVirtualBatch(each, 2, rate, -1)
        step(each), step(each)
    close(weight(model, "w"), weight(reference, "w"))


def test_an_export_keeps_the_loss_names(tmp_path):
    Model(write(regression(loss="cost")), loss_names=["cost"]).export(tmp_path / "a.ms")
    assert Model(tmp_path / "a.ms").predict(BATCH[0])[0].shape == (8, 3)
    assert Model(tmp_path / "a.ms", loss_names=[]).predict(*BATCH)[0].shape == ()
    model = built((tmp_path / "a.ms").read_bytes(), *BATCH, config=lite.OH_AI_TrainCfgCreate())
    assert step(model)[0].shape == (8, 3)


def test_corrupt_training_state_is_refused():
    model = trainer(regression(), *BATCH)
    lite.OH_AI_ModelSetupVirtualBatch(model, 2, -1, 0.5)
    step(model)
    data = exported(model)
    saved = [k for k, t in enumerate(reader.read(data).tensors) if t.name.startswith("aclops.")]
    assert len(saved) == 6
    for number in saved:
        graph = reader.read(data)
        tensor = graph.tensors[number]
        tensor.value, tensor.shape = np.zeros(5, tensor.value.dtype), (5,)
        assert build(graph)[1] == ERROR


@pytest.mark.parametrize("copied", COPIERS)
def test_a_copy_of_a_model_is_independent(copied):
    model = Model(write(regression("Adam", loss="cost")), 1, 0.03, ["cost"], float16=True)
    model.train_step(*BATCH)
    other = copied(model)
    assert [model.train_step(*BATCH) for _ in "abc"] == [other.train_step(*BATCH) for _ in "abc"]
    assert np.array_equal(other.predict(BATCH[0])[0], model.predict(BATCH[0])[0])
    dynamic = Model(write(dense(-1)))
    dynamic.predict(normal(5, 6))
    assert copied(dynamic).outputs == dynamic.outputs


@pytest.mark.parametrize("copied", COPIERS)
def test_copies_of_handles_and_results(copied):
    model, infos = built(dense(), normal(2, 6)), []
    (before,) = step(model, lambda inputs, outputs, info: infos.append(info))
    for tensor in (*lite.OH_AI_ModelGetOutputs(model), weights(model)["w"]):
        other, data = copied(tensor), lite.OH_AI_TensorGetData(tensor).copy()
        assert np.array_equal(lite.OH_AI_TensorGetData(other), data)
        lite.OH_AI_TensorGetMutableData(other)[...] = 7
        lite.OH_AI_TensorDestroy(other)
        assert np.array_equal(lite.OH_AI_TensorGetData(tensor), data)
    assert np.array_equal(step(model)[0], before)
    device = lite.OH_AI_DeviceInfoCreate(lite.OH_AI_DEVICETYPE_CPU)
    descriptions = lite.OH_AI_GetAllNNRTDeviceDescs()
    for handle in (model, context(), device, lite.OH_AI_TrainCfgCreate(), *descriptions):
        with pytest.raises(TypeError, match="cannot be copied"):
            copied(handle)
    names = [getattr(lite, name) for name in lite.__all__]
    for value in (infos, Model(write(dense())).nodes, names):
        assert copied(value) == value
    with pytest.raises(AclError) as caught:
        Model(b"not a model")
    error = copied(caught.value)
    assert error.status is caught.value.status and error.message == caught.value.message


def test_a_model_keeps_nothing_of_its_callers():
    graph, _ = single("PadFusion", normal(2), [1, 1], paddings={"data": [{"data": [1, 1]}]})
    source, x = np.frombuffer(write(graph), np.uint8).copy(), normal(2)
    model, handle = Model(source), built(source)

    def callback(*_):
        return True

    (y,) = model.predict(x)
    for watch in (None, callback):
        assert lite.OH_AI_ModelPredict(handle, [x], watch)[1] == 0
    references = list(map(weakref.ref, (source, x, y, callback)))
    del source, x, y, callback, watch
    gc.collect()
    assert [reference() for reference in references] == [None] * 4
    references = weakref.ref(model._network), weakref.ref(handle._session.network)
    lite.OH_AI_ModelDestroy(handle)
    del model
    gc.collect()
    assert [reference() for reference in references] == [None] * 2


def test_a_step_that_fails_leaves_the_weights_alone():
    graph = single("Abs", normal(2, 3))[0]
    labels, w = graph.input("labels", (2,), np.int32), graph.constant(normal(2, 3), "w")
    dw = graph.node("SparseSoftmaxCrossEntropyWithLogits", w, labels, is_grad=True)
    graph.node("ApplyMomentum", w, np.zeros(6, np.float32), 0.5, dw, 0.9)
    model = trainer(graph, normal(2, 3), [0, 3])
    assert lite.OH_AI_RunStep(model) == -303
    assert np.array_equal(weight(model, "w"), normal(2, 3))
