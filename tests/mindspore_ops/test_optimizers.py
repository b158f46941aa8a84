"""The optimisers, against their formulas in float64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import optimisers as formulas
from support.arrays import Maker, assert_close, assert_same_bits, each, flat, to_numpy, to_torch
from support.exact import exact

import aclops
from aclops.mindspore import ops

make = Maker("float32")
X, M, V, G = (make((5, 67), *ends) for ends in [(-2, 2), (-1, 1), (1.5, 3), (-2, 2)])
OTHER, ROWS = make((5, 67), 0, 1).round(), np.int32([3, 1, 3, 0, 3])
sparse_ftrl = formulas.by_rows(formulas.ftrl, 3)

# The primitive and its inputs; a formula and its arguments, which start with the state that it
# gives; and how many of those the primitive returns.
# fmt: off
CASES = [
    (ops.Adam(True, True), (X, M, V, 0.5, 0.7, 0.2, 0.8, 0.9, 0.1, G),
     formulas.adam, (X, M, V, G, 0.5, 0.7, 0.2, 0.8, 0.9, 0.1, 0, True), 3),
    (ops.AdamWeightDecay(), (X, M, V, np.array(0.25, np.float32), 0.8, 0.9, 0.1, 0.3, G),
     formulas.adam, (X, M, V, G, 0, 0, 0.25, 0.8, 0.9, 0.1, 0.3), 3),
    (ops.ApplyAdadelta(), (X, V, OTHER, 0.2, 0.8, 0.1, G),
     formulas.adadelta, (X, V, OTHER, G, 0.2, 0.8, 0.1), 3),
    (ops.ApplyAdagrad(False), (X, V, 0.2, G), formulas.adagrad, (X, V, G, 0.2, 0, 0, 0, False), 2),
    (ops.ApplyAdagradV2(0.1), (X, V, 0.2, G), formulas.adagrad, (X, V, G, 0.2, 0.1), 2),
    (ops.ApplyAdagradDA(), (X, M, V, G, 0.2, 0.1, 0.3, np.array(4, np.int32)),
     formulas.adagrad_da, (X, M, V, G, 0.2, 0.1, 0.3, 4), 1),
    (ops.ApplyAdaMax(), (X, M, V, 0.5, 0.2, 0.8, 0.9, 0.1, G),
     formulas.adamax, (X, M, V, G, 0.5, 0.2, 0.8, 0.9, 0.1), 3),
    (ops.ApplyAddSign(), (X, M, 0.2, 1.5, 0.5, 0.8, G),
     formulas.add_sign, (X, M, G, 0.2, 1.5, 0.5, 0.8), 2),
    (ops.ApplyPowerSign(), (X, M, 0.2, 1.5, 0.5, 0.8, G),
     formulas.power_sign, (X, M, G, 0.2, 1.5, 0.5, 0.8), 2),
    (ops.ApplyRMSProp(), (X, V, M, 0.2, G, 0.8, 0.5, 0.1),
     formulas.rms_prop, (X, V, M, None, G, 0.2, 0.8, 0.5, 0.1), 1),
    (ops.ApplyCenteredRMSProp(), (X, M, V, OTHER, G, 0.2, 0.8, 0.5, 0.1),
     formulas.rms_prop, (X, V, OTHER, M, G, 0.2, 0.8, 0.5, 0.1), 1),
    (ops.ApplyFtrl(), (X, V, M, G, 0.2, 0.5, 0.1, -0.7),
     formulas.ftrl, (X, V, M, G, 0.2, 0.5, 0.1, -0.7), 1),
    (ops.ApplyGradientDescent(), (X, 0.2, G), formulas.gradient_descent, (X, G, 0.2), 1),
    (ops.ApplyProximalGradientDescent(), (X, 0.2, -2.0, 0.3, G),
     formulas.gradient_descent, (X, G, 0.2, 0, 0.3), 1),
    (ops.ApplyProximalAdagrad(), (X, V, 0.2, 2.0, 0.3, G),
     formulas.adagrad, (X, V, G, 0.2, 0, 2.0, 0.3), 2),
    (ops.ApplyMomentum(True, gradient_scale=0.5), (X, M, 0.2, G, 0.9),
     formulas.momentum, (X, M, G, 0.2, 0.9, 0.5, True), 1),
    (ops.SGD(0.3, 0.1), (X, G, 0.2, M, 0.9, OTHER),
     formulas.sgd, (X, M, OTHER, G, 0.2, 0.9, 0.3, 0.1), 1),
    (ops.SGD(nesterov=True), (X, G, 0.2, M, 0.9, OTHER),
     formulas.sgd, (X, M, OTHER, G, 0.2, 0.9, 0, 0, True), 1),
    (ops.SparseApplyAdagrad(0.2), (X, V, G, ROWS),
     formulas.sparse_adagrad, (X, V, G, 0.2, 0, 0, 0, True, ROWS, True), 2),
    (ops.SparseApplyAdagradV2(0.2, 0.1, True, False), (X, V, G, ROWS),
     formulas.sparse_adagrad, (X, V, G, 0.2, 0.1, 0, 0, False, ROWS, False), 2),
    (ops.SparseApplyProximalAdagrad(), (X, V, 0.2, 2.0, 0.3, G, ROWS),
     formulas.sparse_adagrad, (X, V, G, 0.2, 0, 2.0, 0.3, True, ROWS, False), 2),
    (ops.SparseApplyFtrl(0.2, 0.5, 0.1, -0.5), (X, V, M, G, ROWS),
     sparse_ftrl, (X, V, M, G, 0.2, 0.5, 0.1, -0.5, ROWS), 3),
    (ops.SparseApplyFtrlV2(0.2, 0.5, 0.1, 0.3, -0.7), (X, V, M, G, ROWS),
     sparse_ftrl, (X, V, M, G, 0.2, 0.5, 0.1, -0.7, 0.3, ROWS), 3),
]
# fmt: on


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].name)
def test_a_step(case, is_compiled):
    primitive, inputs, formula, arguments, returned = case
    state = flat(to_numpy(exact(formula)(*to_torch(arguments))))
    updated = {id(old): new for old, new in zip(arguments, state, strict=False)}
    given = each(np.copy, inputs)
    results = (aclops.compile(primitive) if is_compiled else primitive)(*given)
    assert_close(given, each(lambda old: updated.get(id(old), old), inputs), 4)
    assert isinstance(results, tuple) == (returned > 1)
    assert list(map(id, flat(results))) == list(map(id, given[:returned]))


@pytest.mark.parametrize("clip", [False, True])
def test_lars(clip):
    for lr in (0.1, 5.0):
        inputs = X, G, np.array(9, np.float32), np.float32([4]), 0.25, lr
        want = to_numpy(exact(formulas.lars)(*to_torch(inputs), 0.5, 0.125, clip))
        assert_close(ops.LARSUpdate(0.125, 0.5, clip)(*inputs), want)
        assert_close(aclops.compile(ops.LARSUpdate(0.125, 0.5, clip))(*inputs), want)


@pytest.mark.parametrize(
    ("primitive", "inputs", "kind", "words"),
    [
        (ops.ApplyAdagrad(), (X, V[0], 0.1, G), ValueError, "square_sum is accum here"),
        (ops.ApplyAdagrad(), (X, V, "fast", G), TypeError, "lr is a str"),
        (ops.ApplyAdagrad(), (X, V, G[0], G), ValueError, "lr has"),
        (ops.ApplyGradientDescent(), (ROWS, 0.1, ROWS), TypeError, "param is var here"),
        (ops.SparseApplyAdagrad(0.1), (X, V, G, ROWS + 2), ValueError, "indices has the value 5"),
        (ops.SparseApplyAdagrad(0.1), (X, V, G, ROWS[:2]), ValueError, "grad has shape"),
        (ops.SparseApplyAdagrad(0.1), (X, V, G, None), TypeError, "indices is a NoneType"),
    ],
)
def test_a_refusal_updates_nothing(primitive, inputs, kind, words):
    given = each(np.copy, inputs)
    with pytest.raises(kind, match=f"For '{primitive.name}': .*{words}"):
        primitive(*given)
    assert_same_bits(given, inputs)


def test_locked_steps_from_several_threads_lose_no_update():
    var, velocity, ones = np.repeat(np.float32([[0], [0], [1]]), 1 << 18, 1)
    step = ops.ApplyMomentum(use_locking=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: step(var, velocity, -1.0, ones, 1.0), range(200)))
    assert (var == sum(range(201))).all()


def test_bad_attributes():
    with pytest.raises(ValueError, match="For 'SGD': dampening"):
        ops.SGD(0.5, nesterov=True)
    with pytest.raises(ValueError, match="For 'SparseApplyFtrl': lr_power"):
        ops.SparseApplyFtrl(0.1, 0.0, 0.0, 0.5)
