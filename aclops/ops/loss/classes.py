"""Targets that are class indices: what the likelihood and cross-entropy losses share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aclops.codegen.pointer import gather
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import INT32, INT64, UINT8, DTypes
from aclops.core.node import Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, active, fail_where, integer, positions
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import together, total
from aclops.ops.checks import check_dtype, check_shape, require
from aclops.ops.loss.reduction import MEAN, NONE

LABELS: DTypes = (UINT8, INT32, INT64)
OUT_OF_RANGE = "target has the class {0}, but there are {1} classes"


def classes_last(view: View) -> View:
    """The classes are on axis 1, or on the only one."""
    require(view.ndim > 0, f"{view.name} has rank 0, but must have an axis of classes")
    return view.move(min(1, view.ndim - 1), view.ndim - 1)


def like(view: View) -> Result:
    return Result(view.shape, view.dtype, view.order if all(view.strides) else None)


class Sample(NamedTuple):
    """What an expression knows of a sample."""

    label: Value
    counts: Value  # it is not ignored
    weight: Value  # its class's, or 0


class Labels:
    def __init__(self, input: View, target: View, weight: View | None, ignore_index: View) -> None:
        self.scores = classes_last(input)
        self.shape, self.classes = self.scores.shape[:-1], self.scores.shape[-1]
        self.wide, self.weight, self._ignored = input.dtype.compute, weight, ignore_index
        check_dtype(target.name, target.dtype, LABELS)
        self._target = target.strided((), ()) if (input.ndim, target.shape) == (1, (1,)) else target
        check_shape(self._target, self.shape)
        if weight:
            check_shape(weight, (self.classes,))

    def result(self, reduction: str) -> Result:
        return Result(self.shape if reduction == NONE else (), self.scores.dtype)

    def sources(self, plan: Plan) -> list[View | Position]:
        """The first four sources of an expression that uses `reader`."""
        table = dense(plan, self.weight, self.wide) if self.weight else None
        weights = Position(table.strided((), ()), table) if table else integer(0)
        return [self._target, self._ignored, integer(self.classes), weights]

    def reader(self) -> Callable[..., Sample]:
        """Traces the look-up of a sample, and the check of its label."""
        wide, is_weighted = self.wide, self.weight is not None

        def read(label: Value, ignored: Value, classes: Value, weights: Value) -> Sample:
            label = label.to(INT64)
            is_class = (label >= 0) & (label < classes)
            fail_where(~is_class & (label != ignored), label, classes)
            counts = active(is_class & (label != ignored))
            if is_weighted:
                return Sample(label, counts, gather(weights + label * wide.size, wide, counts))
            return Sample(label, counts, counts.to(wide))

        return read

    def store_loss(
        self, plan: Plan, out: View, total_weight: View | None, reduction: str,
        term: Callable[..., Value], others: Sequence[View] = (),
    ) -> None:  # fmt: skip
        """Reduces `term(weight, score, *others)`, given the score of each sample's class."""
        scores, dtype, read = self.scores, self.scores.dtype, self.reader()
        first = Position(scores.strided(self.shape, scores.strides[:-1]), scores)
        sources = [*self.sources(plan), first, integer(scores.strides[-1] * dtype.size), *others]
        is_mean, count = reduction == MEAN, 2 if total_weight and reduction != NONE else 1

        def terms(*values: Value) -> tuple[Value, Value]:
            sample, (first, stride, *others) = read(*values[:4]), values[4:]
            score = gather(first + sample.label * stride, dtype, sample.counts)
            return where(sample.counts, term(sample.weight, score, *others), 0), sample.weight

        if reduction == NONE:
            map_elements(
                plan, lambda *values: terms(*values)[0], [out], sources, work=60,
                fault=OUT_OF_RANGE, name="loss",
            )  # fmt: skip
            if total_weight:
                zero(plan, total_weight)
            return
        reduce_axes(
            plan, together(total(dtype), total(dtype)), [out, total_weight or out][:count], sources,
            range(len(self.shape)), terms=terms,
            finish=lambda summed, weight: (summed / weight if is_mean else summed, weight)[:count],
            work=60, fault=OUT_OF_RANGE, name="loss",
        )  # fmt: skip

    def sum_weights(self, plan: Plan) -> View:
        found, read = plan.scratch((), self.wide), self.reader()
        reduce_axes(
            plan, total(self.wide), [found], self.sources(plan), range(len(self.shape)),
            terms=lambda *values: read(*values).weight, work=30, fault=OUT_OF_RANGE, name="weights",
        )  # fmt: skip
        return found

    def shares(self, plan: Plan, grad: View, total_weight: View | None) -> list[View | Position]:
        """Sources over the scores: the class, the label, and the sample's part of `grad`.

        That part comes twice, the second time weighted. Both are 0 for a sample that is ignored.
        """
        read, wide = self.reader(), self.wide

        def expression(*values: Value) -> tuple[Value, ...]:
            sample, (grad, *divisor) = read(*values[:4]), (v.to(wide) for v in values[4:])
            share = where(sample.counts, grad / divisor[0] if divisor else grad, 0)
            return sample.label, share, share * sample.weight

        order = [axis for axis in self.scores.order if axis < len(self.shape)]
        found = [plan.scratch(self.shape, dtype, order=order) for dtype in (INT64, wide, wide)]
        sources = [*self.sources(plan), grad, *filter(None, [total_weight])]
        map_elements(plan, expression, found, sources, work=40, fault=OUT_OF_RANGE, name="shares")
        return [positions([self.classes]), *(view.unsqueeze(view.ndim) for view in found)]
