"""The losses and CTC decoding, against PyTorch and plain loops."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from specs.layers import sparse
from support import layers
from support.arrays import Maker, assert_close, flat, to_numpy, to_torch
from support.exact import exact

import aclops
from aclops.mindspore import ops

make = Maker("float32")
X, P, Q, WEIGHT = make((3, 4), -2, 2), make((3, 4), 0.1, 0.9), make((3, 4), 0, 1), make((4,), 0, 1)
CLASSES, FRAMES = np.array([1, 0, 3], np.int32), make((7, 2, 4), -2, 2)
SEQUENCES = FRAMES, *sparse([[1, 1, 2], [0, 3]]), np.array([7, 4], np.int32)
LATTICE = make((2, 3, 3, 4), -2, 2), *map(np.int32, ([[1, 2], [0, -7]], [3, 2], [2, 1]))


def entropy(x, y, weight):
    return -(y * (x + 1e-12).log() + (1 - y) * (1 - x + 1e-12).log()) * weight


# fmt: off
CASES = [
    (ops.BCEWithLogitsLoss("sum"), (X, P, WEIGHT, Q[:, :1]),
     lambda x, y, w, p: F.binary_cross_entropy_with_logits(x, y, w, reduction="sum", pos_weight=p)),
    (ops.BinaryCrossEntropy("none"), (P, Q, X), entropy),
    (ops.BinaryCrossEntropy(), (P, Q), F.binary_cross_entropy),
    (ops.KLDivLoss("batchmean"), (X, Q - 0.3),
     lambda x, y: F.kl_div(x, y.relu(), reduction="batchmean")),
    (ops.L2Loss(), (X,), lambda x: x.square().sum() / 2),
    (ops.NLLLoss("none"), (X, CLASSES, WEIGHT),
     lambda x, y, w: (F.nll_loss(x, y.long(), w, reduction="none"), w[y].sum())),
    (ops.SigmoidCrossEntropyWithLogits(), (X, P), lambda x, y: entropy(x.sigmoid(), y, 1)),
    (ops.SmoothL1Loss(0.5, "mean"), (X, P), lambda x, y: F.smooth_l1_loss(x, y, beta=0.5)),
    (ops.SoftMarginLoss(), (X, np.sign(P - 0.5)), F.soft_margin_loss),
    (ops.SoftMarginLoss("none"), (X, P), lambda x, y: F.softplus(-x * y)),
    (ops.SoftmaxCrossEntropyWithLogits(), (X, P),
     lambda x, y: (F.cross_entropy(x, y, reduction="none"), x.softmax(1) - y)),
    (ops.SparseSoftmaxCrossEntropyWithLogits(), (X, CLASSES),
     lambda x, y: F.cross_entropy(x, y.long())),
    (ops.CTCLoss(True), SEQUENCES, lambda *inputs: layers.ctc_loss(*inputs, True)),
    (ops.CTCLoss(False, False), SEQUENCES, lambda *inputs: layers.ctc_loss(*inputs, False, False)),
    (ops.CTCLoss(False, True, True), (*SEQUENCES[:3], np.int32([2, 4])),
     lambda *inputs: layers.ctc_loss(*inputs, False, True, True)),
    (ops.RNNTLoss(3), LATTICE, lambda *inputs: layers.rnnt_loss(*inputs, 3)),
]
OTHERS = [
    (ops.BinaryCrossEntropy("none"), (np.float32([0, 1, 0]), np.float32([0, 0, 1]), P[0, :3]),
     entropy),
    (ops.SparseSoftmaxCrossEntropyWithLogits(True), (X, CLASSES),
     lambda x, y: (x.softmax(1) - F.one_hot(y.long(), 4)) / 3),
    (ops.CTCGreedyDecoder(False), SEQUENCES[::3], lambda x, n: layers.greedy_decode(x, n, False)),
]
# fmt: on


def each_of(cases):
    names = [case[0].name for case in cases]
    return pytest.mark.parametrize(("primitive", "inputs", "reference"), cases, ids=names)


@each_of(CASES + OTHERS)
def test_values(primitive, inputs, reference):
    want = to_numpy(exact(reference)(*to_torch(inputs)))
    assert_close(primitive(*inputs), want, 4)
    assert_close(aclops.compile(primitive)(*inputs), want, 4)


@each_of([case for case in CASES if not case[0].attrs.get("ignore_longer_outputs_than_inputs")])
def test_gradients(primitive, inputs, reference):
    def total(function, x, others):
        found = function(x, *others)
        return (found[0] if isinstance(found, tuple) else found).sum()

    x = to_torch(inputs[0]).requires_grad_()
    want = torch.autograd.grad(total(reference, x, to_torch(inputs[1:])), x)
    assert_close(
        aclops.grad(lambda x: total(primitive, x, inputs[1:]))(inputs[0]), to_numpy(want), 8
    )


def test_a_transducer_ignores_what_lies_past_the_lengths():
    acts = LATTICE[0].copy()
    acts[1, 2:] = acts[1, :, 2:] = np.nan
    assert_close(ops.RNNTLoss(3)(acts, *LATTICE[1:]), ops.RNNTLoss(3)(*LATTICE), 0)


def changed(inputs, place, values):
    return [np.array(values, x.dtype) if k == place else x for k, x in enumerate(flat(inputs))]


@pytest.mark.parametrize(
    ("name", "inputs", "words"),
    [
        ("CTCLoss", changed(SEQUENCES, 3, [8, 4]), r"sequence_length\[0\] is 8"),
        ("CTCLoss", changed(SEQUENCES, 3, [2, 4]), "sample 0 has 3 labels"),
        ("CTCLoss", changed(SEQUENCES, 2, [1, 3, 2, 0, 0]), "follows a blank"),
        ("CTCLoss", changed(SEQUENCES, 2, [1, 1, 2, -1, 0]), "sample 1 has the label -1"),
        ("CTCLoss", changed(SEQUENCES, 1, SEQUENCES[1][::-1]), "out of order"),
        ("CTCLoss", changed(SEQUENCES, 1, SEQUENCES[1] * 2), "has sample 2"),
        ("CTCGreedyDecoder", changed(SEQUENCES, 3, [7, -1])[::3], r"sequence_length\[1\] is -1"),
        ("RNNTLoss", changed(LATTICE, 1, [[1, 4], [0, 0]]), "the label 4"),
        ("RNNTLoss", changed(LATTICE, 2, [3, 0]), "has 0, but must be from 1 to 3"),
        ("RNNTLoss", changed(LATTICE, 3, [3, 0]), "has 3, but must be from 0 to 2"),
        ("SparseSoftmaxCrossEntropyWithLogits", (X, np.int32([0, -100, 1])), "-100"),
        ("SmoothL1Loss", (X, WEIGHT), "labels must have the shape"),
    ],
)
def test_refusals(name, inputs, words):
    with pytest.raises(ValueError, match=f"{name}.*{words}"):
        getattr(ops, name)()(*inputs)
