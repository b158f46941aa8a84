"""Losses: NLLLoss, CTCLoss, RNNTLoss, KLDivLoss, SmoothL1Loss, L2Loss, the cross entropies..."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOATS, INT32, INT64
from aclops.mindspore.framework.attributes import boolean, natural, number, one_of, tensor, within
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

SECTION = "Loss"
_REDUCTION = one_of("none", "mean", "sum")
_NO_CLASS = -(1 << 63)  # to ignore, so that every label is checked


def _same_shape(logits: Any, other: Any, name: str = "labels") -> None:
    if logits.shape != other.shape:
        raise ValueError(f"{name} must have the shape of logits")


class BCEWithLogitsLoss(Builtin):
    """The binary cross-entropy of `sigmoid(logits)`. The two weights broadcast."""

    reduction = attribute(_REDUCTION, "mean")

    def _compute(self, logits: Any, label: Any, weight: Any, pos_weight: Any) -> Any:
        return aclops.binary_cross_entropy_with_logits(
            logits, label, weight, reduction=self.reduction, pos_weight=pos_weight
        )


class BinaryCrossEntropy(Composite):
    """The cross-entropy of probabilities, with 1e-12 added under each logarithm."""

    reduction = attribute(_REDUCTION, "mean")

    def _compute(self, logits: Any, labels: Any, weight: Any = None) -> Any:
        _same_shape(tensor(logits, "logits", FLOATS), tensor(labels, "labels", FLOATS))
        x, y = (v.astype(np.float32) if v.dtype.itemsize == 2 else v for v in (logits, labels))
        terms = (y - 1) * aclops.log(1 - x + 1e-12) - y * aclops.log(x + 1e-12)
        if weight is not None:
            _same_shape(logits, tensor(weight, "weight", FLOATS), "weight")
            terms = terms * weight
        loss = terms if self.reduction == "none" else getattr(terms, self.reduction)()
        return loss if loss.dtype == logits.dtype else loss.astype(logits.dtype)


class CTCLoss(Builtin):
    """Each sample's CTC loss and its gradient, from sparse labels, as `aclops.sparse_ctc_loss`."""

    preprocess_collapse_repeated = attribute(boolean, False)
    ctc_merge_repeated = attribute(boolean, True)
    ignore_longer_outputs_than_inputs = attribute(boolean, False)

    def _compute(
        self, x: Any, labels_indices: Any, labels_values: Any, sequence_length: Any
    ) -> Any:
        found = aclops.sparse_ctc_loss(
            x, labels_indices, labels_values, sequence_length, self.preprocess_collapse_repeated,
            self.ctc_merge_repeated, self.ignore_longer_outputs_than_inputs,
        )  # fmt: skip
        return tuple(found)


class KLDivLoss(Composite):
    """`labels * (log(labels) - logits)`, which is 0 where a label is not positive."""

    reduction = attribute(one_of("none", "mean", "sum", "batchmean"), "mean")

    def _compute(self, logits: Any, labels: Any) -> Any:
        _same_shape(logits, labels)
        return aclops.kl_div(logits, aclops.relu(labels), reduction=self.reduction)


class L2Loss(Builtin):
    """Half the sum of the squares."""

    def _compute(self, input_x: Any) -> Any:
        return aclops.l2_loss(input_x)


class NLLLoss(Builtin):
    """The weighted negative log-likelihood, and the sum of the samples' weights. As in later
    versions of MindSpore, the label -100 is ignored."""

    reduction = attribute(_REDUCTION, "mean")

    def _compute(self, logits: Any, labels: Any, weight: Any) -> Any:
        logits = tensor(logits, "logits", (), 1, 2)
        loss, total = aclops.nll_loss_forward(logits, labels, weight, self.reduction)
        if self.reduction == "none":
            total = aclops.nll_loss_forward(logits, labels, weight, "sum")[1]
        return loss, total


class RNNTLoss(Builtin):
    """Each sample's transducer loss and its gradient, as `aclops.rnnt_loss`. `acts` are taken as
    logits: log-probabilities give the same loss, and the gradient includes the softmax's."""

    blank_label = attribute(natural, 0)

    def _compute(self, acts: Any, labels: Any, input_lengths: Any, label_lengths: Any) -> Any:
        return tuple(aclops.rnnt_loss(acts, labels, input_lengths, label_lengths, self.blank_label))


class SigmoidCrossEntropyWithLogits(Builtin):
    """The binary cross-entropy of each element of `sigmoid(logits)`."""

    def _compute(self, logits: Any, label: Any) -> Any:
        return aclops.binary_cross_entropy_with_logits(logits, label, reduction="none")


class SmoothL1Loss(Builtin):
    """Quadratic for a difference under `beta`, and linear beyond."""

    beta = attribute(within(number, 0, ends="()"), 1.0)
    reduction = attribute(_REDUCTION, "none")

    def _compute(self, logits: Any, labels: Any) -> Any:
        _same_shape(logits, labels)
        return aclops.smooth_l1_loss(logits, labels, reduction=self.reduction, beta=self.beta)


class SoftMarginLoss(Builtin):
    """`log(1 + exp(-labels * logits))`."""

    reduction = attribute(_REDUCTION, "mean")

    def _compute(self, logits: Any, labels: Any) -> Any:
        _same_shape(logits, labels)
        return aclops.soft_margin_loss(logits, labels, reduction=self.reduction)


class SoftmaxCrossEntropyWithLogits(Builtin):
    """Each row's cross-entropy with the probabilities `labels`, and `softmax(logits) - labels`."""

    def _compute(self, logits: Any, labels: Any) -> Any:
        return tuple(aclops.softmax_cross_entropy_with_logits(logits, labels))


class SparseSoftmaxCrossEntropyWithLogits(Builtin):
    """The mean cross-entropy with the classes `labels`, or with `is_grad` its gradient."""

    is_grad = attribute(boolean, False)

    def _compute(self, logits: Any, labels: Any) -> Any:
        logits, labels = tensor(logits, "logits", (), 2), tensor(labels, "labels", (INT32, INT64))
        if not self.is_grad:
            return aclops.cross_entropy(logits, labels, ignore_index=_NO_CLASS)
        log_prob, one = aclops.log_softmax(logits, 1), np.array(1, logits.dtype)
        return aclops.cross_entropy_loss_grad(one, log_prob, labels, ignore_index=_NO_CLASS)
