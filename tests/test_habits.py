"""What users of PyTorch and JAX do without thinking."""

import dataclasses
import re
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import aclops
from aclops.mindspore import ops

x = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_has_aux():
    def loss(w):
        return (w * w).sum(), {"double": 2 * w, "name": "loss"}

    gradient, aux = aclops.grad(loss, has_aux=True)(x)
    assert (gradient == 2 * x).all() and (aux["double"] == 2 * x).all() and aux["name"] == "loss"
    (value, aux), gradient = aclops.value_and_grad(loss, has_aux=True)(x)
    assert value == 55 and (gradient == aux["double"]).all()
    with pytest.raises(aclops.AclError, match="has_aux=True"):
        aclops.grad(loss)(x)
    with pytest.raises(aclops.AclError, match="needs a pair"):
        aclops.grad(lambda w: w.sum(), has_aux=True)(x)


@pytest.mark.parametrize("stop", [aclops.detach, aclops.stop_gradient, lambda w: w.detach()])
def test_a_stopped_gradient(stop):
    assert (aclops.grad(lambda w: (w * stop(w) + stop(w * w)).sum())(x) == x).all()


@pytest.mark.parametrize("settings", [{}, {"frozen": True, "slots": True}])
def test_the_gradient_of_a_dataclass(settings):
    @dataclasses.dataclass(**settings)
    class Layer:
        weights: list
        bias: None = None
        power: int = 2
        name: str = "layer"

    slope = aclops.grad(lambda layer: (layer.weights[0] ** layer.power).sum())
    for w in x, x + 1:
        found = slope(Layer([w]))
        assert type(found) is Layer and (found.weights[0] == 2 * w).all()
        assert (found.bias, found.power, found.name) == (None, 2, "layer")


def test_leaves(tmp_path):
    slope = aclops.grad(lambda p: (p["w"] ** 2).sum())
    assert slope({"w": x, "b": None})["b"] is None
    with pytest.raises(aclops.AclError, match=r"argument 0\['steps'\]\[1\].* int64"):
        slope({"w": x, "steps": [x, np.arange(2)]})
    np.savez(tmp_path / "weights.npz", w=x)
    with np.load(tmp_path / "weights.npz") as saved:
        assert (slope(saved)["w"] == 2 * x).all()


def test_an_accuracy():
    def accuracy(scores, labels):
        return (scores.argmax(-1) == labels).mean(), (aclops.argmax(scores, -1) == labels).mean()

    assert aclops.compile(accuracy)(x, np.array([2, 0])) == (0.5, 0.5)


def test_parameters_come_in_and_results_go_back():
    weight = torch.nn.Parameter(torch.tensor(x).bfloat16())
    for result in aclops.add(weight, 1), aclops.compile(lambda w: w + 1)(weight):
        assert result.dtype == ml_dtypes.bfloat16
        back = aclops.to_torch(result.T)
        assert torch.equal(back, (weight + 1).T) and back.data_ptr() == result.ctypes.data
    assert aclops.to_torch(aclops.sort(x)).indices.dtype == torch.int64
    for dtype in bool, np.complex64, np.uint16, ml_dtypes.float8_e4m3fn:
        assert str(aclops.to_torch(x.astype(dtype)).dtype) == f"torch.{np.dtype(dtype).name}"
    with pytest.raises(aclops.AclError, match="pass a copy"):
        aclops.to_torch(x[::-1])


@pytest.mark.parametrize("form", [aclops.dropout, aclops.compile(aclops.dropout), aclops.dropout1d])
def test_a_plan_draws_only_when_it_first_runs(form):
    ones = np.ones((50, 4), np.float32)
    first, second = (form(ones, generator=g) for g in [aclops.Generator(3)] * 2)
    generator = aclops.Generator(3)
    plan = aclops.plan(form, ones, generator=generator)
    assert repr(plan) and plan._repr_html_()
    assert (form(ones, generator=generator) == first).all()
    assert (plan.run() == second).all() and (plan.run() == second).all()
    assert (form(ones, generator=generator) != second).any()


def test_steps_name_their_lines_and_arguments():
    def model(x, weights):
        hidden = aclops.relu(x @ weights["in"])
        return aclops.softmax(hidden @ weights["out"], -1)

    line, given = model.__code__.co_firstlineno, (x, {"in": x.T.copy(), "out": x.copy()})
    plan = aclops.plan(aclops.compile(model), *given)
    assert [step.line for step in plan.steps] == [f"test_habits.py:{line + k}" for k in (1, 2, 2)]
    assert [step.reads for step in plan.steps[:2]] == [
        ("x", "weights['in']"),
        ("relu", "weights['out']"),
    ]
    assert re.findall(r"^  (\d)\. ", repr(plan), re.MULTILINE) == ["0", "1", "2"]
    assert plan.assembly(2) == plan.assembly(plan.steps[2])
    with aclops.profile() as profile:
        plan.run()
    assert re.search(
        rf"matmul: product .* relu weights\['out'\] +test_habits.py:{line + 2}", str(profile)
    )
    assert f"test_habits.py:{line + 1}" in plan._repr_html_()


@pytest.mark.parametrize(
    ("owner", "name", "near"),
    [
        (aclops, "sofmax", "softmax"), (aclops, "LayerNorm", "layer_norm"),
        (ops, "Matmul", "MatMul"),
        (aclops.aclnn, "aclnnRelu6", "aclnnRelu"), (aclops.acl, "aclrtMaloc", "aclrtMalloc"),
        (aclops.hccl, "HcclAllreduce", "HcclAllReduce"), (aclops.lite, "Modle", "Model"),
    ],
)  # fmt: skip
def test_an_absent_name_suggests_the_nearest(owner, name, near):
    with pytest.raises(AttributeError, match=f"Did you mean {near}"):
        getattr(owner, name)


def test_an_absent_method_suggests_the_nearest():
    with pytest.raises(aclops.AclError, match="Did you mean unsqueeze"):
        aclops.compile(lambda x: x.unsqeeze(0))(x)


def test_bench_takes_listed_names_and_patterns():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools/asv_pattern.py"))
    names = list(tool["benchmarks"]())

    assert tool["pattern"](r"^operators\.Cos\.") == r"^operators\.Cos\."
    for wanted in "cos: cos float32 2^16", "cat float32 1000x(300+701)", "conv_tbc_backward T203":
        pattern = re.compile(tool["pattern"](wanted))
        assert len(list(filter(pattern.search, names))) == 3
    with pytest.raises(SystemExit, match="Did you mean cos: cos float32 2"):
        tool["pattern"]("cos: cos float33 2^16")
