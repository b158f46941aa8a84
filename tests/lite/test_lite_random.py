"""The nodes that draw random numbers."""

import numpy as np
import pytest
from support.lite import close, ints, normal, single, step, trainer

from aclops.lite import Model
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write

SHAPE = 100, 100


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize(
    ("operator", "operand", "attributes", "moments"),
    [
        ("RandomStandardNormal", ints(*SHAPE), {}, (0, 1)),
        ("RandomNormal", normal(*SHAPE), {"mean": 2, "scale": 0.5}, (2, 0.5)),
        ("UniformReal", ints(*SHAPE), {}, (0.5, 12**-0.5)),
    ],
)
def test_only_a_seed_repeats_the_numbers(operator, operand, attributes, moments, seed):
    model = Model(write(single(operator, operand, seed=seed, **attributes)[0]))
    first, second = (model.predict(operand)[0] for _ in range(2))
    assert first.shape == SHAPE and np.array_equal(first, second) == bool(seed)
    assert np.allclose((first.mean(), first.std()), moments, atol=0.06)


def test_dropout_draws_a_new_mask_in_each_training_step():
    graph, x = Graph(), normal(*SHAPE)
    y, mask = graph.node("Dropout", graph.input("x", SHAPE), results=2, keep_prob=0.25)
    graph.outputs = [y, graph.node("DropoutGrad", graph.inputs[0], mask, keep_prob=0.25)]
    model = trainer(graph, x)
    (y, dx), (later, _) = step(model), step(model)
    close(y, 4 * x * (y != 0))
    close(dx, y)
    assert 0.22 < (y != 0).mean() < 0.28 and not np.array_equal(y, later)
