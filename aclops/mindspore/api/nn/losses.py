"""The losses."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.dtype import float32
from aclops.mindspore.api.functions import neural
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.primitives import fresh, primitive
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CosineEmbeddingLoss", "CrossEntropyLoss", "DiceLoss",
    "HuberLoss", "L1Loss", "LossBase", "MAELoss", "MSELoss", "NLLLoss", "RMSELoss", "SmoothL1Loss",
    "SoftMarginLoss", "SoftmaxCrossEntropyWithLogits",
]  # fmt: skip

_NO_CLASS = -(1 << 63)  # to ignore, so that every label is checked


class LossBase(Cell):
    """A subclass gives the losses of the elements to `get_loss`."""

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        with naming(self.cls_name):
            self.reduction = check.one_of("mean", "sum", "none")(reduction or "none", "reduction")

    def get_axis(self, x: Any) -> tuple[int, ...]:
        return tuple(range(x.ndim))

    def get_loss(self, x: Any, weights: Any = 1.0) -> Any:
        """The weighted and reduced losses, computed in float32 at least."""
        wide = x if x.itemsize > 2 else x.astype(float32)
        wide = wide if isinstance(weights, float) and weights == 1 else wide * weights
        if self.reduction != "none":
            wide = (F.reduce_mean if self.reduction == "mean" else F.reduce_sum)(wide)
        return wide.astype(x.dtype, copy=False)


class L1Loss(LossBase):
    def construct(self, logits: Any, labels: Any) -> Any:
        return self.get_loss(F.abs(logits - labels))


class MAELoss(L1Loss):
    pass


class MSELoss(LossBase):
    def construct(self, logits: Any, labels: Any) -> Any:
        return self.get_loss(F.square(logits - labels))


class RMSELoss(LossBase):
    def __init__(self) -> None:
        super().__init__()

    def construct(self, logits: Any, label: Any) -> Any:
        return F.sqrt(self.get_loss(F.square(logits - label)))


class SmoothL1Loss(LossBase):
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.loss = fresh("SmoothL1Loss", beta, self.reduction)

    def construct(self, logits: Any, labels: Any) -> Any:
        return self.loss(logits, labels)


class HuberLoss(LossBase):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.loss, self.delta = fresh("SmoothL1Loss", delta, self.reduction), delta

    def construct(self, logits: Any, labels: Any) -> Any:
        difference = logits - labels  # they may broadcast
        return self.loss(difference, F.zeros_like(difference)) * self.delta


class SoftMarginLoss(LossBase):
    def construct(self, logits: Any, labels: Any) -> Any:
        return primitive("SoftMarginLoss", self.reduction)(logits, labels)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """The labels are probabilities, or with `sparse` classes."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = check.boolean(sparse, "sparse")

    def construct(self, logits: Any, labels: Any) -> Any:
        if self.sparse:
            return neural.cross_entropy(logits, labels, None, _NO_CLASS, self.reduction)
        return self.get_loss(primitive("SoftmaxCrossEntropyWithLogits")(logits, labels)[0])


class CrossEntropyLoss(LossBase):
    def __init__(
        self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(reduction)
        self.weight, self.ignore_index, self.label_smoothing = weight, ignore_index, label_smoothing

    def construct(self, logits: Any, labels: Any) -> Any:
        settings = self.weight, self.ignore_index, self.reduction, self.label_smoothing
        return neural.cross_entropy(logits, labels, *settings)


class NLLLoss(LossBase):
    def __init__(
        self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = weight, ignore_index

    def construct(self, logits: Any, labels: Any) -> Any:
        return neural.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class BCELoss(LossBase):
    def __init__(self, weight: Any = None, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.weight = weight

    def construct(self, logits: Any, labels: Any) -> Any:
        weight = None if self.weight is None else self.weight.expand_as(logits)
        return F.binary_cross_entropy(logits, labels, weight, self.reduction)


class BCEWithLogitsLoss(LossBase):
    def __init__(self, reduction: str = "mean", weight: Any = None, pos_weight: Any = None) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = weight, pos_weight

    def construct(self, logits: Any, labels: Any) -> Any:
        settings = self.weight, self.pos_weight, self.reduction
        return F.binary_cross_entropy_with_logits(logits, labels, *settings)


class CosineEmbeddingLoss(LossBase):
    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = check.within(check.number, -1, 1)(margin, "margin")

    def construct(self, logits_x1: Any, logits_x2: Any, labels: Any) -> Any:
        sizes = F.sqrt(F.square(logits_x1).sum(1)) * F.sqrt(F.square(logits_x2).sum(1))
        cosine = (logits_x1 * logits_x2).sum(1) / sizes
        apart = F.relu(cosine - self.margin).select(labels == -1, 0)
        return self.get_loss((1 - cosine).select(labels == 1, apart))


class DiceLoss(LossBase):
    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = check.within(check.number, 0, ends="()")(smooth, "smooth")

    def construct(self, logits: Any, label: Any) -> Any:
        union = F.square(logits).sum() + F.square(label).sum()
        return 1 - 2 * (logits * label).sum() / (union + self.smooth)
