"""Training and export."""

import os

import numpy as np
import pytest
import torch
from support.lite import (
    BATCH,
    DATA,
    ERROR,
    MINDIR,
    NOT_SUPPORT,
    PARAM_INVALID,
    built,
    close,
    dense,
    normal,
    refused,
    regression,
    step,
    trainer,
    weight,
    weights,
)

from aclops import AclError, lite
from aclops.lite import Model
from aclops.lite.file import reader
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write

CNN = (DATA / "train_cnn_bn_momentum.ms").read_bytes()
CNN_BATCH = [np.load(DATA / "train_cnn_bn_momentum.npz")[key] for key in ("in0", "in1")]


class Reference:
    def __init__(self, kind=torch.optim.SGD, lr=0.125, **settings):
        self.weights = [
            torch.tensor(w).double().requires_grad_() for w in (normal(6, 4) / 2, normal(4, 3))
        ]
        self.optimizer = kind(self.weights, lr, **settings)

    def predict(self, x):
        return torch.tanh(torch.tensor(x).double() @ self.weights[0]) @ self.weights[1]

    def step(self, *batches):
        self.optimizer.zero_grad()
        loss = sum(((self.predict(x) - torch.tensor(y)) ** 2).mean() for x, y in batches)
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def check(self, model):
        for name, wanted in zip("uw", self.weights, strict=True):
            close(weight(model, name), wanted)


@pytest.mark.parametrize("watch", [None, lambda *_: True], ids=["fused", "node by node"])
@pytest.mark.parametrize(
    ("optimizer", "attributes", "settings"),
    [
        ("ApplyMomentum", {}, {"momentum": 0.9}),
        ("ApplyMomentum", {"use_nesterov": True}, {"momentum": 0.9, "nesterov": True}),
        ("SGD", {"dampening": 0.25}, {"momentum": 0.9, "dampening": 0.25}),
        ("SGD", {"mu": 0.0, "dampening": 0.25, "weight_decay": 0.5}, {"weight_decay": 0.5}),
        ("SGD", {"nesterov": True}, {"momentum": 0.9, "nesterov": True}),
        ("Adam", {}, {"kind": torch.optim.Adam, "betas": (0.9, 0.99)}),
    ],
)
def test_optimizers(optimizer, attributes, settings, watch):
    model, reference = trainer(regression(optimizer, **attributes), *BATCH), Reference(**settings)
    for _ in range(3):
        (loss,) = step(model, watch)
        close(loss, reference.step(BATCH))
    reference.check(model)


def test_adam_with_nesterov():
    """The first step is the rate times the gradient's sign, times 1 + beta1."""
    model = trainer(regression("Adam", use_nesterov=True), *BATCH)
    step(model)
    close(abs(weight(model, "w") - normal(4, 3)), np.full((4, 3), 0.125 * 1.9))


def test_modes():
    model, reference = (
        built(regression(), BATCH[0], config=lite.OH_AI_TrainCfgCreate()),
        Reference(),
    )
    assert not lite.OH_AI_ModelGetTrainMode(model)
    close(step(model)[0], reference.predict(BATCH[0]))
    reference.check(model)
    assert lite.OH_AI_ModelSetTrainMode(model, True) == 0 and lite.OH_AI_ModelGetTrainMode(model)
    assert list(map(lite.OH_AI_TensorGetName, lite.OH_AI_ModelGetOutputs(model))) == [
        "loss_fct/mean"
    ]
    refused(lite.OH_AI_RunStep(model), -101, "labels")
    assert lite.OH_AI_ModelPredict(model, list(BATCH))[1] == 0
    reference.step(BATCH)
    lite.OH_AI_ModelSetTrainMode(model, False)
    close(step(model)[0], reference.predict(BATCH[0]))
    for other in (built(regression()), built(dense(), config=lite.OH_AI_TrainCfgCreate())):
        assert lite.OH_AI_ModelSetTrainMode(other, True) == ERROR
        assert lite.OH_AI_ModelSetupVirtualBatch(other, 2, -1, -1) == ERROR
    assert lite.OH_AI_ModelGetLearningRate(other) == 0


def test_loss_names():
    config, graph = lite.OH_AI_TrainCfgCreate(), regression(loss="cost")
    assert lite.OH_AI_TrainCfgGetLossName(config) == ["loss_fct", "_loss_fn", "SigmoidCrossEntropy"]
    assert step(built(graph, *BATCH, config=config))[0].shape == ()
    lite.OH_AI_TrainCfgSetLossName(config, ["cost"])
    assert step(built(graph, *BATCH, config=config))[0].shape == (8, 3)
    assert Model(write(graph), loss_names="cost").predict(BATCH[0])[0].shape == (8, 3)


def test_the_learning_rate():
    model, reference = trainer(regression(), *BATCH), Reference(momentum=0.9)
    assert lite.OH_AI_ModelGetLearningRate(model) == 0.125
    assert {lite.OH_AI_ModelSetLearningRate(model, rate) for rate in (-1, np.nan)} == {ERROR}
    for rate in (0.5, 0, 0.25):
        assert lite.OH_AI_ModelSetLearningRate(model, rate) == 0
        reference.optimizer.param_groups[0]["lr"] = lite.OH_AI_ModelGetLearningRate(model)
        step(model), reference.step(BATCH)
    reference.check(model)
    assert weight(model, "rate") == 0.125


def test_virtual_batches():
    model, reference = trainer(regression()), Reference(lr=0.0625, momentum=0.9)
    batches = [[normal(8, n, seed=k) for n in (6, 3)] for k in range(5)]
    assert lite.OH_AI_ModelSetupVirtualBatch(model, 2, -1, -1) == 0
    for k, batch in enumerate(batches):
        assert lite.OH_AI_ModelPredict(model, batch)[1] == 0
        if k % 2:
            reference.step(*batches[k - 1 : k + 1])
        reference.check(model)
    lite.OH_AI_ModelSetTrainMode(model, False)
    reference.step(batches[-1])
    reference.check(model)
    assert lite.OH_AI_ModelSetupVirtualBatch(model, 0, -1, -1) == 0
    assert lite.OH_AI_ModelGetLearningRate(model) == 0.125


def test_a_virtual_batch_keeps_the_powers_of_its_last_step():
    model = trainer(regression("Adam"), *BATCH)
    lite.OH_AI_ModelSetupVirtualBatch(model, 3, 0.5, -1)
    step(model), step(model)
    lite.OH_AI_ModelSetTrainMode(model, False)
    size = 0.5 * np.sqrt(1 - 0.99**2) / (1 - 0.9**2)
    close(abs(weight(model, "w") - normal(4, 3)), np.full((4, 3), size))


def test_running_statistics():
    graph, x = Graph(), normal(5, 2, 2, 3) + 4
    stats = [graph.constant(np.ones(3, np.float32), name) for name in ("s", "o", "mean", "var")]
    made = graph.node(
        "FusedBatchNorm", graph.input("x", x.shape), *stats, results=5, momentum=0.25, mode=1
    )
    graph.outputs = made[3:]
    model, rows = trainer(graph, x), x.reshape(-1, 3)
    for found, wanted in zip(step(model), (rows.mean(0), rows.var(0)), strict=True):
        close(found, wanted)
    close(weight(model, "var"), 0.75 + 0.25 * rows.var(0, ddof=1))
    lite.OH_AI_ModelSetupVirtualBatch(model, 2, -1, 1)
    step(model)
    close(weight(model, "mean"), rows.mean(0))


def test_frozen_statistics():
    graph, x = Graph(), normal(5, 3)
    stats = [graph.constant(np.full(3, 4, np.float32), name) for name in ("s", "o", "mean", "var")]
    made = graph.node("FusedBatchNorm", graph.input("x", x.shape), *stats, results=5, epsilon=0)
    graph.outputs = made[:1]
    model = trainer(graph, x)
    close(step(model)[0], 2 * x - 4)
    assert (weight(model, "mean") == 4).all() and (weight(model, "var") == 4).all()


def test_small_gradients_survive_float16():
    graph, exact = regression(), regression()
    for scale, each in ((1e-9, graph), (1, exact)):
        (factor,) = (node.inputs[1] for node in each.nodes if node.type == "MulFusion")
        each.tensors[factor].value *= np.float32(scale)
    models = Model(write(graph), learning_rate=1e8, float16=True), Model(write(exact), None, 0.1)
    for model in models:
        model.train_step(*BATCH)
    close(*(model.predict(BATCH[0])[0] for model in models), 5e-3)


def test_a_view_of_a_weight_keeps_its_value_from_before_the_update():
    graph = Graph()
    a, b = graph.constant([1.0, 2.0], "a"), graph.constant([3.0, 4.0], "b")
    graph.outputs = [graph.node("Reshape", a, [2]), graph.node("Reshape", b, [2])]
    graph.node("Assign", a, graph.outputs[1]), graph.node("Assign", b, graph.outputs[0])
    model = trainer(graph)
    assert np.array(step(model)).tolist() == [[1, 2], [3, 4]]
    assert np.array(step(model)).tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(("level", "norm_type"), [(lite.OH_AI_KO2, 43), (lite.OH_AI_KO3, 42)])
def test_optimisation_levels(level, norm_type):
    config, types = lite.OH_AI_TrainCfgCreate(), {}
    lite.OH_AI_TrainCfgSetOptimizationLevel(config, level)
    model = trainer(CNN, *CNN_BATCH, config=config)

    def note(inputs, outputs, info):
        types[info.node_type] = lite.OH_AI_TensorGetDataType(outputs[0])

    losses = [step(model, note), *(step(model) for _ in range(4))]
    close(np.ravel(losses), np.load(DATA / "train_cnn_bn_momentum.npz")["losses"], 5e-3)
    wanted = {"Conv2DFusion": 42, "FusedBatchNorm": norm_type, "SoftmaxCrossEntropyWithLogits": 43}
    assert wanted.items() <= types.items()


def exported(model, quantization=0, inference_only=False, names=None):
    data, status = lite.OH_AI_ExportModelBuffer(model, MINDIR, quantization, inference_only, names)
    assert status == 0
    return data


def test_an_export_trains_on_as_the_model_does():
    model = trainer(regression("Adam"), *BATCH)
    step(model)
    copy = trainer(exported(model, names=["ignored"]), *BATCH)
    assert weights(copy).keys() == weights(model).keys()
    assert [step(copy) for _ in range(2)] == [step(model) for _ in range(2)]


def test_exports_for_inference():
    model = trainer(regression(), *BATCH)
    step(model)
    hidden = np.tanh(BATCH[0] @ weight(model, "u"))
    plain, small = (Model(exported(model, kind, True)) for kind in (0, 1))
    assert [info.name for info in plain.inputs] == ["x"] and len(plain.nodes) == 3
    close(plain.predict(BATCH[0])[0], hidden @ weight(model, "w"))
    close(small.predict(BATCH[0])[0], hidden @ weight(model, "w"), 0.02)
    close(Model(exported(model, 0, True, ["hidden"])).predict(BATCH[0])[0], hidden)
    export = lite.OH_AI_ExportModelBuffer
    refused(export(model, MINDIR, 0, True, ["none"])[1], ERROR, "'none'")
    refused(export(model, MINDIR, lite.OH_AI_FULL_QUANT, False, None)[1], NOT_SUPPORT, "trainable")
    full = Model(exported(model, lite.OH_AI_FULL_QUANT, True))
    close(full.predict(BATCH[0])[0], hidden @ weight(model, "w"), 0.03)
    assert export(model, lite.OH_AI_MODELTYPE_INVALID, 0, True, None) == (None, PARAM_INVALID)


def test_quantised_weights_are_within_half_a_step():
    model = built((DATA / "encoder_dynamic.ms").read_bytes())
    plain, small = exported(model), exported(model, lite.OH_AI_WEIGHT_QUANT)
    assert len(small) < len(plain)
    for a, b in zip(reader.read(plain).tensors, reader.read(small).tensors, strict=True):
        if a.value is not None:
            half_step = abs(a.value).max(0) / 253.9 if a.value.ndim == 2 else 0
            assert (abs(a.value - b.value) <= half_step).all()
    assert Model(exported(trainer(CNN), lite.OH_AI_WEIGHT_QUANT)).train_step(*CNN_BATCH) > 0


def test_an_export_is_atomic(tmp_path, monkeypatch):
    model, path = built(dense()), tmp_path / "a.ms"
    path.write_bytes(b"old")
    path.chmod(0o600)

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        refused(lite.OH_AI_ExportModel(model, MINDIR, path, 0, False, None), ERROR, "No space")
    assert path.read_bytes() == b"old" and os.listdir(tmp_path) == ["a.ms"]
    assert lite.OH_AI_ExportModel(model, MINDIR, path, 0, False, None) == 0
    assert path.read_bytes() == exported(model) and path.stat().st_mode & 0o777 == 0o600
    for bad in (tmp_path, tmp_path / "none/a.ms"):
        with pytest.raises(AclError):
            Model(path).export(bad)


def test_weights_for_micro(tmp_path):
    model, path, export = (
        trainer(regression()),
        tmp_path / "w",
        lite.OH_AI_ExportWeightsCollaborateWithMicro,
    )
    assert export(model, MINDIR, path, True, True, ["w"]) == 0
    u, w = (weight(model, name).astype(np.float16).tobytes() for name in "uw")
    assert path.read_bytes() == u + np.int32([4, 3]).tobytes() + w
    assert export(model, MINDIR, path, False, False, None) == NOT_SUPPORT
    assert export(model, MINDIR, path, True, False, ["m.w"]) == ERROR
