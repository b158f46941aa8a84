"""The losses whose targets are classes."""

import numpy as np
import torch
import torch.nn.functional as F
from support.arrays import to_numpy, to_torch
from support.exact import exact, gradients
from support.spec import call, spec

IGNORED = 1
# A shape, a reduction, whether the classes have weights, and the smoothing.
PROBLEMS = [
    ((37, 5), "mean", True, 0.0),
    ((3, 7, 2, 9), "none", True, 0.2),
    ((0, 5), "mean", False, 0.0),
    ((6,), "sum", False, 0.0),
    ((41, 333), "mean", False, 0.1),
]


def problems(make):
    for shape, reduction, weighted, smoothing in PROBLEMS:
        classes, samples = (shape[1], shape[:1] + shape[2:]) if shape[1:] else (shape[0], ())
        weight = make((classes,), 0.5, 2) if weighted else None
        grad = make(samples if reduction == "none" else (), 1, 50)
        yield grad, make(shape, -4, 4), make.index(samples, classes), weight, reduction, smoothing


def out_of_range(make):
    for label in (5, -2):
        yield call(make((3, 5)), np.array([0, label, 2]))


def nll(make):
    for _, x, target, weight, reduction, _ in problems(make):
        yield call(x, target, weight, reduction=reduction, ignore_index=IGNORED)
    yield from out_of_range(make)


def total_weight(target, weight, x):
    counted = target[target != IGNORED]
    return x.new_tensor(len(counted)) if weight is None else weight[counted].sum()


def nll_forward(x, target, weight=None, reduction="mean", **options):
    loss = F.nll_loss(x, target, weight, reduction=reduction, **options)
    return loss, total_weight(target, weight, x) * (reduction != "none")


def nll_backward(make):
    for grad, x, target, weight, reduction, _ in problems(make):
        total = to_numpy(total_weight(*to_torch([target, weight, x])))
        yield call(grad, x, target, weight, reduction, IGNORED, total)


def nll_gradient(grad, x, target, weight, reduction, ignored, total):
    how = "none" if reduction == "none" else "sum"
    (found,) = gradients(
        lambda x: nll_forward(x, target, weight, how, ignore_index=ignored)[0], [x], grad
    )
    return found / total if reduction == "mean" else found


def entropy(make):
    for _, x, target, weight, reduction, smoothing in problems(make):
        options = {"reduction": reduction, "label_smoothing": smoothing}
        yield call(x, target, weight, ignore_index=IGNORED, **options)
    yield from out_of_range(make)


def any_entropy(make):
    yield from entropy(make)
    x, target = make((3, 7, 9)), make((3, 7, 9), 0, 1)
    yield call(x, target, make((7,), 0.5, 2), label_smoothing=0.3)
    yield call(x, target, ignore_index=1)
    yield call(x, target, label_smoothing=1.5)


def log_softmax(x):
    return x.log_softmax(min(1, x.ndim - 1))


def entropy_grad(make):
    for grad, x, target, weight, reduction, smoothing in problems(make):
        log_prob = to_numpy(exact(log_softmax)(to_torch(x)))
        yield call(grad, log_prob, target, weight, None, None, reduction, IGNORED, smoothing)


def entropy_gradient(grad, log_prob, target, weight, _z, _lse, reduction, ignored, smoothing):
    """The log-probabilities are taken as given: once rounded, they are not quite normalised."""
    axis = min(1, log_prob.ndim - 1)
    options = {"reduction": reduction, "label_smoothing": smoothing, "ignore_index": ignored}

    def at(x):
        return gradients(lambda x: F.cross_entropy(x, target, weight, **options), [x], grad)[0]

    def certain(k):
        return torch.full_like(log_prob, -1e3).index_fill(axis, torch.tensor(k), 0)

    # The gradient is `probability * slope + offset`, with one slope for all classes.
    slope = (at(certain(0)) - at(certain(-1))).narrow(axis, 0, 1)
    return at(log_prob) + (log_prob.exp() - log_prob.softmax(axis)) * slope


def soft_entropy(x, labels):
    return F.cross_entropy(x, labels, reduction="none"), x.softmax(1) - labels


spec("nll_loss", nll, exact(F.nll_loss))
spec("nll_loss_forward", nll, exact(nll_forward))
spec("nll_loss_backward", nll_backward, exact(nll_gradient))
spec("cross_entropy", any_entropy, exact(F.cross_entropy))
spec(
    "cross_entropy_loss",
    entropy,
    exact(lambda x, *rest, **options: (F.cross_entropy(x, *rest, **options), log_softmax(x))),
)
spec("cross_entropy_loss_grad", entropy_grad, exact(entropy_gradient))
spec(
    "softmax_cross_entropy_with_logits",
    lambda make: (call(make(shape), make(shape, 0, 0.1)) for shape in [(5, 20), (7, 67), (0, 3)]),
    exact(soft_entropy),
)


def margins(make):
    for shape, reduction in [((9, 70), "none"), ((5,), "sum"), ((), "mean"), ((4, 3), "mean")]:
        target = make.index(shape, shape[-1] + 1 if shape else 2) - 1
        yield call(make(shape, -2, 2), np.asarray(target), reduction=reduction)
    yield call(make((2, 3)), np.array([[0, -1, 0], [3, 0, 0]]), reduction="sum")


def margin_forward(x, target, reduction):
    number = ("none", "mean", "sum").index(reduction)
    return torch.ops.aten.multilabel_margin_loss_forward(x, target, number)


spec("multilabel_margin_loss", margins, exact(F.multilabel_margin_loss))
spec("multilabel_margin_loss_forward", margins, exact(margin_forward))


def sequences(make):
    """Padded and joined targets, with repeated labels, an empty one and an impossible one."""
    frames, lengths = (30, 17, 0, 5, 3), (11, 4, 0, 0, 6)
    log_probs = to_numpy(to_torch(make((30, 5, 19), -2, 2)).log_softmax(2))
    yield log_probs, 1 + make.index((5, 12), 3), frames, lengths, 0
    yield log_probs, make.index((21,), 18, "int32"), frames, lengths, 18


def ctc(make):
    for given, reduction in zip(sequences(make), ("mean", "none"), strict=True):
        yield call(*given, reduction, reduction == "mean")
    yield call(given[0][:, 0], given[1][:4], (30,), (4,), 18, "none")
    yield call(*given[:2], (31, 1, 1, 1, 1), *given[3:])
    yield call(*given[:4], 19)


def ctc_forward(log_probs, targets, frames, lengths, blank):
    losses, alpha = torch._ctc_loss(log_probs, targets, frames, lengths, blank)
    for sample, steps, length in zip(alpha, frames, lengths, strict=True):
        sample[steps:] = sample[:, 2 * length + 1 :] = -torch.inf  # PyTorch does not set these
    return losses, alpha


def ctc_backward(make):
    for k, (*given, blank) in enumerate(sequences(make)):
        saved = to_numpy(exact(ctc_forward, (0, 1))(*to_torch(given), blank))
        yield call(make((5,), 1, 3), *given, *saved, blank, k == 0)


def ctc_gradient(grad, log_probs, targets, frames, lengths, _loss, _alpha, blank, zero):
    def loss(x):
        return F.ctc_loss(x, targets, frames, lengths, blank, "none", zero)

    return gradients(loss, [log_probs], grad)[0]


spec("ctc_loss", ctc, exact(F.ctc_loss))
spec(
    "ctc_loss_forward",
    lambda make: (call(*given) for given in sequences(make)),
    exact(ctc_forward, (0, 1)),
)
# A posterior is the exponential of a difference of sums near 100.
spec("ctc_loss_backward", ctc_backward, exact(ctc_gradient), slack=30)
