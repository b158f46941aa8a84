"""What the specs of the losses and optimisers cannot say: faults, extremes, and late binding."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.arrays import Maker, assert_close, to_numpy, to_torch
from support.exact import exact

import aclops
from aclops import acl

make = Maker("float32")
SCORES, ONE = make((3, 5)), np.ones((), np.float32)
FAULTY = {
    "nll_loss": lambda labels: (SCORES, labels),
    "nll_loss_backward": lambda labels: (ONE, SCORES, labels, None, "sum", -100, ONE),
    "cross_entropy": lambda labels: (SCORES, labels, SCORES[0]),
    "cross_entropy_loss_grad": lambda labels: (ONE, SCORES, labels),
    "multilabel_margin_loss": lambda labels: (SCORES[0], np.r_[labels, 0, 0]),
    "ctc_loss": lambda labels: (SCORES, labels, [3], [3]),
}


@pytest.mark.parametrize("label", [5, -2, 1 << 40, -(1 << 63)])
@pytest.mark.parametrize("name", FAULTY)
def test_a_class_out_of_range_fails_at_synchronise(name, label, stream):
    getattr(aclops, name)(*FAULTY[name](np.array([1, label, 2])), stream=stream)
    assert acl.aclrtSynchronizeStream(stream) == 507035
    assert f" {label}, " in acl.aclGetRecentErrMsg()
    assert acl.aclrtSynchronizeStream(stream) == 0


@pytest.mark.parametrize("bad", [-0.1, 1.1, np.nan])
def test_a_probability_out_of_range_fails(bad):
    with pytest.raises(aclops.AclError, match="not from 0 to 1"):
        aclops.binary_cross_entropy(np.float32([0.5, bad]), np.float32([0, 1]))


@pytest.mark.parametrize("classes", [5, 64, 131])
def test_cross_entropy_of_extreme_logits(classes):
    x, target = make((6, classes)), np.array([0, 1, 2, 3, 4, -100])
    x[0] += 1e6
    x[1, 2:], x[2, 2], x[3, -1], x[4, 0], x[5] = -np.inf, -np.inf, np.nan, 3e4, np.nan
    want = exact(F.cross_entropy)(*to_torch([x, target]), reduction="none")
    assert_close(aclops.cross_entropy(x, target, reduction="none"), to_numpy(want))


def test_saturated_probabilities_and_logits():
    x, t = np.float32([0, 1, 0, 1, 1e-30]), np.float32([0, 1, 1, 0, 0.5])
    logits = np.float32([-200, 200, -200, 200, 20])
    for name, input in [
        ("binary_cross_entropy", x),
        ("binary_cross_entropy_with_logits", logits),
        ("soft_margin_loss", logits),
        ("kl_div", logits),
    ]:
        want = exact(getattr(F, name))(*to_torch([input, t]), reduction="none")
        assert_close(
            getattr(aclops, name)(input, t, reduction="none"), to_numpy(want), context=name
        )


def test_batchmean_and_broadcast_targets():
    x, t = make((4, 7)), make((7,), 0, 1)
    want = F.kl_div(*to_torch([x, t]), reduction="batchmean")
    assert_close(aclops.kl_div(x, t, reduction="batchmean"), to_numpy(want))
    assert_close(aclops.mse_loss_backward(ONE, x, t), (x - t) / 14)


def test_ctc_takes_lengths_as_tensors():
    given = to_torch(
        [make((9, 2, 4), -3, 0), 1 + make.index((2, 3), 3), *np.array([[9, 7], [3, 2]])]
    )
    assert_close(aclops.ctc_loss(*given), to_numpy(F.ctc_loss(*given)))


def test_arguments_without_a_meaning_are_refused():
    labels, state = np.arange(3), [make((1,)) for _ in range(11)]
    for words, attempt in {
        "return_zloss": lambda: aclops.cross_entropy_loss(SCORES, labels, return_zloss=True),
        "grad_zloss": lambda: aclops.cross_entropy_loss_grad(ONE, SCORES, labels, grad_zloss=ONE),
        "max_grad_norm": lambda: aclops.apply_adam_w(*state, max_grad_norm=ONE),
        "momentum is 0.9": lambda: aclops.fused_sgd(state[:1], state[1:2], momentum=0.9),
    }.items():
        with pytest.raises(aclops.AclError, match=words):
            attempt()


def test_adamw_follows_pytorch_through_a_schedule():
    param, first, second = make((1000,)), *np.zeros((2, 1000), np.float32)
    theirs = torch.tensor(param)
    optimiser = torch.optim.AdamW([theirs])
    for step in range(20):
        grad, lr = make((1000,)), 0.1 / (step + 1)
        theirs.grad, optimiser.param_groups[0]["lr"] = torch.tensor(grad), lr
        optimiser.step()
        aclops.apply_adam_w_v2(param, first, second, None, grad, np.array(step), lr)
    assert_close(param, theirs.numpy())
