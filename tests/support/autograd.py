"""Compares a gradient rule with PyTorch's autograd, on the samples of its operator's spec."""

import inspect
import re
import zlib

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import aclops
from aclops.core import tracing
from aclops.ops import catalogue
from aclops.ops.gradients import rules
from support.arrays import (
    TOLERANCES,
    Maker,
    each,
    flat,
    is_half,
    is_inexact,
    to_numpy,
    to_torch,
)
from support.spec import SPECS

OPERATORS = {operator.name: operator for operator in catalogue.operators()}
# What a rule says that it cannot serve.
REFUSALS = "no gradient rule|depends on the data|cannot become .* a size"


# PyTorch's references do not differentiate these.
CONSTANTS = {
    "binary_cross_entropy": "weight", "binary_cross_entropy_with_logits": "weight pos_weight",
    "cross_entropy": "weight", "cross_entropy_loss": "weight", "nll_loss": "weight",
    "nll_loss_forward": "weight", "soft_margin_loss": "target",
    "roi_align": "boxes", "crop_and_resize": "boxes",
}  # fmt: skip
# The results that have a gradient, where the others are only for a backward operator.
RESULTS = dict.fromkeys(
    ("ge_glu_v3", "log_sigmoid_forward", "native_batch_norm", "native_group_norm",
     "native_layer_norm", "native_rms_norm", "gemma_rms_norm", "group_norm_silu",
     "nll_loss_forward", "cross_entropy_loss", "ctc_loss_forward", "batch_norm",
     "rnnt_loss", "sparse_ctc_loss", "group_norm_swish"),
    (0,),
) | {
    "add_layer_norm": (0, 3), "add_rms_norm": (0, 2), "flash_attention_score": (2,),
    "deep_norm": (2,),
}  # fmt: skip
# At probabilities of 0 and 1, PyTorch divides by a bound that it has rounded to float32.
NO_TIES = ("binary_cross_entropy",)
# Their results, and so their gradients, are float32 whatever they are given.
IN_FLOAT32 = ("crop_and_resize",)


def backward_of(forward):
    def backward(grad_output, input, *settings):
        return torch.autograd.grad(forward(input, *settings), input, grad_output, create_graph=True)

    return backward


def topk(x, k, dim=-1, largest=True, sorted=True):
    """PyTorch's own picks any of equal elements."""
    ranked = torch.sort(x, dim=dim, descending=largest, stable=True)
    return [tensor.narrow(dim, 0, k) if x.ndim else tensor for tensor in ranked]


def kthvalue(x, k, dim=-1, keepdim=False):
    found = [t.narrow(dim, k - 1, 1) if x.ndim else t for t in topk(x, k, dim, largest=False)]
    return found if keepdim else [tensor.squeeze(dim) for tensor in found]


def linear_as(name):
    return lambda x, *args, **kwargs: x * SPECS[name].reference(torch.ones_like(x), *args, **kwargs)


# In place of references that move bits, round, or use an operator that has no derivative.
REFERENCES = {
    name: getattr(torch, name)
    for name in ("channel_shuffle", "flip", "index_select", "repeat_interleave", "tril", "triu")
} | {
    "add_relu": lambda x, y, alpha: torch.add(x, y, alpha=alpha).relu(),
    "ctc_loss_forward": torch._ctc_loss,
    "dropout": linear_as("dropout"),
    "dropout_do_mask": linear_as("dropout_do_mask"),
    "floor_divide": lambda x, y: torch.div(x, y, rounding_mode="floor"),
    "hardsigmoid": lambda x: F.relu6(x + 3) / 6,
    "index": torch.ops.aten.index,
    "kthvalue": kthvalue,
    "logit_grad": lambda x, g, eps: backward_of(torch.logit)(g, x, eps),
    "mish_backward": backward_of(F.mish),
    "noise_dropout": lambda x, *args, **state: (
        x * SPECS["noise_dropout"].reference(torch.ones_like(x), *args, **state)[0],
        torch.zeros(x.shape, dtype=torch.bool),
    ),
    "normal": lambda mean, std, **_: torch.normal(mean, std),
    "sign": torch.sign,
    "silu_backward": backward_of(F.silu),
    "topk": topk,
}


class Case:
    """A sample as a function of the tensors that PyTorch differentiates."""

    def __init__(self, name, given, change=np.copy):
        self.name, parameters = name, OPERATORS[name].parameters
        self.given = args, kwargs = each(change, (given.args, given.kwargs))
        bound = inspect.signature(OPERATORS[name].infer).bind_partial(*args, **kwargs).arguments
        self.label = f"{name}({each(lambda a: f'{a.dtype}{a.shape}', bound)})"
        constants = [key for key in bound if "Updated" in parameters[key].kind]
        constants += CONSTANTS.get(name, "").split()
        fixed = [id(array) for array in flat([bound.get(key) for key in constants])]
        self.arrays = flat(self.given)
        self.places = [
            k for k, a in enumerate(self.arrays) if is_inexact(a.dtype) and id(a) not in fixed
        ]

    def results(self, function, tensors, convert):
        chosen = dict(zip(self.places, tensors, strict=True))
        values = iter([chosen[k] if k in chosen else convert(a) for k, a in enumerate(self.arrays)])
        args, kwargs = each(lambda _: next(values), self.given)
        found = function(args, kwargs)
        found = [r for r in found if r is not None] if isinstance(found, tuple | list) else [found]
        return [found[k] for k in RESULTS.get(self.name, range(len(found)))]

    def reference(self, order):
        """Random weights for the results of each order, the weighted sum and its gradients.

        It works in float64 whatever the dtypes are.
        """
        function, make = REFERENCES.get(self.name, SPECS[self.name].reference), Maker("float64")
        inputs = [widened(self.arrays[k]).requires_grad_() for k in self.places]
        copies, weights = [tensor.clone() for tensor in inputs], []
        own = self.arrays[self.places[0]].dtype

        def run(*given):
            args, kwargs = to_torch(
                each(lambda d: np.dtype(float) if d == own else d, given, np.dtype)
            )
            return function(*args, **kwargs)

        found = self.results(run, copies, widened)
        if not found[0].is_floating_point() or not any(found[0].isfinite().ravel().tolist() or [1]):
            raise ValueError("there is nothing to differentiate")
        for _ in range(order):
            weights.append([make(r.shape, -2, 2) if r.is_floating_point() else None for r in found])
            weights[-1] = each(lambda w: w.astype(own).astype(float), weights[-1])
            total = weighted_sum(found, to_torch(weights[-1])) + 0 * inputs[0].sum()
            found = torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)
        return weights, total.item(), to_numpy(list(found))

    def gradients(self, weights, differentiate):
        # Only the tracer's own functions take a seed.
        operator = getattr(tracing.F if "seed" in self.given[1] else aclops, self.name)

        def function(tensors):
            return self.results(lambda a, k: operator(*a, **k), tensors, np.copy)

        for factors in weights:
            function = differentiate(lambda x, f=function, w=factors: weighted_sum(f(x), w))
        return function([self.arrays[k] for k in self.places])


def widened(array):
    return to_torch(array.astype(np.float64) if is_inexact(array.dtype) else array)


def weighted_sum(results, weights):
    terms = [(r * w).sum() for r, w in zip(results, weights, strict=True) if w is not None]
    return sum(terms[1:], terms[0])


def with_ties(array):
    """Whole numbers and halves, which meet each other and the kinks."""
    return np.array(np.round(array * 2) / 2, array.dtype) if is_inexact(array.dtype) else array


def cases(name, dtype="float64", *, ties=False):
    make = Maker(dtype, zlib.crc32(f"{name} {dtype}".encode()))
    for given in SPECS[name].samples(make):
        if name == "rms_norm" and dtype != "float64" and len(given.args) < 4:
            given.kwargs.setdefault("eps", 2.0**-23)  # the reference would take float64's
        case = Case(name, given, with_ties if ties and name not in NO_TIES else np.copy)
        inexact = [array for array in case.arrays if is_inexact(array.dtype)]
        if case.places and all(a.dtype.kind != "c" and np.isfinite(a).all() for a in inexact):
            yield case


def check(case, order=1):
    """Whether both PyTorch and the rule serve the case."""
    try:
        weights, total, want = case.reference(order)
        case.results(lambda a, k: SPECS[case.name].reference(*to_torch(a), **to_torch(k)),
                     [case.arrays[k] for k in case.places], np.copy)  # fmt: skip
    except (RuntimeError, IndexError, ValueError):
        return False
    try:
        if rules[OPERATORS[case.name].infer].through and order == 1:  # others give its value
            value, got = case.gradients(weights, aclops.value_and_grad)
            if all(a.dtype == np.float64 for a in got) and np.isfinite(total):
                assert value == pytest.approx(total, 1e-8, 1e-8), case.label
        else:
            got = case.gradients(weights, aclops.grad)
    except aclops.AclError as error:
        assert re.search(REFUSALS, str(error)), f"{case.label}: {error}"
        return False
    assert_gradients(case, got, want)
    return True


def assert_gradients(case, got, want):
    """`want` is in float64. The coarsest dtype among the gradients sets the tolerance."""
    spec, slack = SPECS[case.name], max(SPECS[case.name].slack, 1)
    dtypes = [array.dtype for array in got] + [np.dtype("float32")] * (case.name in IN_FLOAT32)
    coarsest = max(dtypes, key=lambda dtype: float(ml_dtypes.finfo(dtype).eps))
    for k, a, b in zip(case.places, got, want, strict=True):
        assert (a.shape, a.dtype) == (case.arrays[k].shape, case.arrays[k].dtype), case.label
        # At poles and outside the domain, equal formulas give different non-numbers.
        known = np.abs(b) < float(ml_dtypes.finfo(a.dtype).max)
        a, b = a[known].astype(float), b[known]
        size = np.mean(np.abs(b[b != 0])) if b.any() else 1
        if is_half(coarsest):
            rtol, atol = spec.gradient_ulps.tolerances(coarsest, b, 4 * slack)
            atol += 1e-6 * slack  # float32's error, where terms of about 1 cancel
        elif coarsest == np.float32:
            rtol = 4 * TOLERANCES["float32"] * slack
            atol = rtol * max(size, 1)  # a rounded result may be all that the rule has
        else:
            rtol = 1e-10 * slack
            atol = rtol * size
        np.testing.assert_allclose(a, b, rtol, atol, err_msg=case.label)
