"""The losses that have a term for each element."""

import warnings

import torch.nn.functional as F
from support.exact import exact, gradients
from support.spec import call, spec

NAMES = ("none", "mean", "sum")
# With tails, 0-d, empty, and past the threshold for threads.
SHAPES = [((5, 67), "none"), ((5, 67), 1), ((), 2), ((0, 3), "mean"), ((41, 333), "sum")]


def declare(name, operands, *, also=()):
    """The specs of a loss and its gradients. `operands(make, shape, k)` gives sample k's."""

    def loss(input, target, reduction, **options):
        reduction = NAMES[reduction] if isinstance(reduction, int) else reduction
        with warnings.catch_warnings(action="ignore"):  # kl_div would rather have "batchmean"
            return getattr(F, name)(input, target, reduction=reduction, **options)

    def forward(make):
        for k, (shape, reduction) in enumerate(SHAPES):
            x, target, options = operands(make, shape, k)
            yield call(x, target, reduction=reduction, **options)
        yield call(x, target, reduction="all")

    def backward(make):
        for k, (shape, reduction) in enumerate(SHAPES[:4]):
            x, target, options = operands(make, shape, k)
            grad = make(shape if reduction == "none" else (), 1, 300)
            yield call(grad, x, target, reduction=reduction, **options)

    def gradient(place):
        def reference(grad, x, target, **options):
            if place:
                return gradients(lambda t: loss(x, t, **options), [target], grad)[0]
            return gradients(lambda x: loss(x, target, **options), [x], grad)[0]

        return exact(reference)

    spec(name, forward, exact(loss))
    for place, backward_name in enumerate((f"{name}_backward", *also)):
        spec(backward_name, backward, gradient(place))


def reals(make, shape, k):
    return make(shape, -3, 3), make(shape, -3, 3), {}


def with_beta(make, shape, k):
    return *reals(make, shape, k)[:2], {"beta": 1.5 * (k != 1)}


def probabilities(make, shape, k):
    options = {"weight": make(shape[-1:], 0, 2)} if k == 0 else {}
    return make(shape, 0.01, 0.99), make(shape, 0, 1), options


def logits(make, shape, k):
    options = {"weight": make(shape, 0, 2), "pos_weight": make(shape[-1:], 0, 3)} if k == 1 else {}
    return make(shape), make(shape, 0, 1), options


def distributions(make, shape, k):
    return make(shape, -9, -1), make(shape, 0.01, 1), {"log_target": k == 1}


declare("mse_loss", reals)
declare("l1_loss", reals)
declare("smooth_l1_loss", with_beta)
declare("soft_margin_loss", reals)
declare("binary_cross_entropy", probabilities)
declare("binary_cross_entropy_with_logits", logits)
declare("kl_div", distributions, also=["kl_div_target_backward"])
