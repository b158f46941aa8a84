"""The margin loss of samples with several labels."""

from __future__ import annotations

from dataclasses import replace

from aclops.core.dtypes import FLOATS, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import identity
from aclops.kernels.loss.multilabel_margin import sum_margins
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Choice, operator
from aclops.ops.loss.reduction import NONE, named, store_loss

_TARGET = {"target": (INT32, INT64)}


@operator(dtypes=FLOATS, others=_TARGET)
def multilabel_margin_loss(input: View, target: View, *, reduction: Choice = "mean") -> Node:
    """The hinge loss of each labelled class against each other one, over the number of classes.

    A row of `target` lists classes up to its first -1. Any other entry that is not a class fails
    at synchronise.
    """
    node = multilabel_margin_loss_forward(input, target, reduction)
    return replace(node, results=node.results[:1])


@operator(
    "MultilabelMarginLoss(self, target, reduction, out, is_target: Out)",
    dtypes=FLOATS,
    others=_TARGET,
    returns="out, is_target",
)
def multilabel_margin_loss_forward(input: View, target: View, reduction: Choice = "mean") -> Node:
    """`multilabel_margin_loss`, and a tensor that is 1 at each labelled class and otherwise 0."""
    check_rank(input, 0, 1, 2)
    check_shape(target, input.shape)
    how, samples, wide = named(reduction), input.shape[:-1], input.dtype.compute
    matrix = (1, 1, *input.shape)[-2:]
    require(matrix[1], f"{input.name} has shape {input.shape}, but must have classes")

    def lower(plan: Plan, out: View, is_target: View | None = None) -> None:
        losses = plan.scratch(samples, wide)
        x, labels = dense(plan, input, wide).reshape(matrix), dense(plan, target, INT64)
        with dense_output(plan, is_target or plan.scratch(matrix, wide), wide) as marks:
            sum_margins(plan, losses, marks, x, labels)
        store_loss(plan, out, identity, [losses], samples, how, wide)

    results = [
        Result(samples if how == NONE else (), input.dtype),
        Result(input.shape, input.dtype),
    ]
    return Node(results, lower, converts=True)
