"""A chip's rules, for programs that import mindspore."""

import linecache

import numpy as np
import pytest
from support.drop_in_mindspore import in_mode, ms, normal

import aclops


@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE])
def test_a_refused_call_has_the_line_in_its_cell(mode):
    class Net(ms.nn.Cell):
        def construct(self, x):
            return ms.ops.exp(ms.ops.cos(x))

    with (
        in_mode(mode),
        pytest.raises(aclops.HazardError) as caught,
        aclops.check(chip="Ascend910B"),
    ):
        Net()(ms.Tensor([1.0, 2.0]))
        Net()(ms.Tensor(np.ones(2)))
    (hazard,) = caught.value.hazards
    first = hazard.operations[0]
    assert hazard.rule == "float64" and "ms.ops.exp" in linecache.getline(first.file, first.line)


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE])
@pytest.mark.parametrize("optimiser", ["Adam", "Momentum", "AdamWeightDecay"])
def test_ordinary_training_is_portable(mode, optimiser):
    with in_mode(mode), aclops.check(chip="Ascend910B") as hazards:
        net = ms.nn.SequentialCell(ms.nn.Dense(4, 4), ms.nn.BatchNorm1d(4), ms.nn.Dropout(0.9))
        settings = {"momentum": 0.9} if optimiser == "Momentum" else {}
        update = getattr(ms.nn, optimiser)(net.trainable_params(), 0.1, **settings)
        step = ms.nn.TrainOneStepCell(ms.nn.WithLossCell(net, ms.nn.CrossEntropyLoss()), update)
        for _ in range(2):
            loss = step.set_train()(ms.Tensor(normal(3, 4)), ms.Tensor([0, 1, 2], ms.int32))
    assert np.isfinite(float(loss)) and not hazards
