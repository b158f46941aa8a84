"""Operators on embedding tables, and one-hot encoding."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aclops.core.dtypes import FLOATS, INT64, STANDARD, Array
from aclops.core.literals import literal
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import promote
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, zero
from aclops.kernels.indexing import embeddings, gather_scatter, reductions
from aclops.kernels.indexing.lookup import Lookup, elements, out_of_range, reshaped, slices
from aclops.ops.checks import axis_of, check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Real, Updated, operator
from aclops.ops.indexing.arguments import INDEX, axis_fault, check_reachable

_INDEXED = {"indices": INDEX, "offsets": INDEX}
_BAG_RESULTS = "out, offset2bag, bag_size, max_indices"


@operator(dtypes=FLOATS, others=_INDEXED, returns=_BAG_RESULTS)
def embedding_bag(
    weight: View,
    indices: View,
    offsets: View,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: View | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Node:
    """The sum (`mode` 0), mean (1) or maximum (2) of each bag of rows, as `torch.embedding_bag`.

    All four results are filled in every mode, and `max_indices` repeats `bag_size` except in
    mode 2. `scale_grad_by_freq` and `sparse` concern only the gradient.
    """
    check_rank(weight, 2)
    check_rank(indices, 1)
    check_rank(offsets, 1)
    (rows, columns), bags = weight.shape, offsets.size - include_last_offset
    require(0 <= mode <= embeddings.MAX, f"mode is {mode}, but must be 0, 1 or 2")
    require(bags >= 0, "offsets is empty, but include_last_offset needs one")
    if per_sample_weights:
        require(mode == embeddings.SUM, f"mode is {mode}, but must be 0 with per_sample_weights")
        same_dtype(weight, per_sample_weights)
        check_shape(per_sample_weights, indices.shape)
    padding = -1
    if padding_idx is not None:
        message = f"padding_idx is {padding_idx}, but must be from {-rows} to {rows - 1}"
        require(-rows <= padding_idx < rows, message)
        padding = padding_idx % rows

    def lower(plan: Plan, *outputs: View) -> None:
        results = embeddings.Bags(*outputs)
        embeddings.reduce_bags(
            plan, results, weight, indices, offsets, mode, per_sample_weights, padding
        )

    shapes = indices.shape, (bags,), (bags, columns) if mode == embeddings.MAX else (bags,)
    numbers = [Result(shape, promote(indices.dtype, offsets.dtype)) for shape in shapes]
    return Node([Result((bags, columns), weight.dtype), *numbers], lower)


@operator(
    "EmbeddingBag(weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights?, "
    "include_last_offset, padding_idx, out, offset2bag: Out, bag_size: Out, max_indices: Out)",
    dtypes=FLOATS,
    others=_INDEXED,
    returns=_BAG_RESULTS,
)
def _embedding_bag(
    weight: View,
    indices: View,
    offsets: View,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: View | None,
    include_last_offset: bool,
    padding_idx: int,
) -> Node:
    """`embedding_bag`, where a negative `padding_idx` means none. `offset2bag` may be empty."""
    options = scale_grad_by_freq, mode, sparse, per_sample_weights, include_last_offset
    node = embedding_bag(
        weight, indices, offsets, *options, None if padding_idx < 0 else padding_idx
    )

    def lower(plan: Plan, out: View, offset2bag: View, *others: View) -> None:
        if offset2bag.size:
            check_shape(offset2bag, indices.shape)
        copy(plan, plan.count(), plan.constant(offset2bag.size, INT64))
        node.lower(plan, out, offset2bag, *others)

    out, offset2bag, *others = node.results
    assert isinstance(offset2bag, Result)
    return Node([out, replace(offset2bag, counted=(0, 0)), *others], lower)


@operator(
    "EmbeddingDenseBackward(grad_output, indices, num_weights, padding_idx, scale_grad_by_freq, "
    "grad_weight: Out)",
    dtypes=FLOATS,
    others=_INDEXED,
)
def embedding_dense_backward(
    grad_output: View,
    indices: View,
    num_weights: int,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
) -> Node:
    """The gradient of `embedding` for its weight. An index out of range is an error."""
    require(num_weights >= 0, f"num_weights is {num_weights}, but must not be negative")
    columns = grad_output.shape[-1] if grad_output.ndim else 1
    check_shape(grad_output, (*indices.shape, columns))
    check_reachable(indices, num_weights, "the weight")
    fault = out_of_range(indices, "the rows of the weight")

    def lower(plan: Plan, out: View) -> None:
        index = reshaped(plan, indices, (indices.size,))
        source = reshaped(plan, grad_output, (indices.size, columns))

        def locate(table: View) -> Lookup:
            return slices(table, 0, index, fault)

        zero(plan, out)
        reduction = "mean" if scale_grad_by_freq else "sum"
        reductions.scatter_reduce(plan, out, locate, source, reduction, not scale_grad_by_freq)
        if 0 <= padding_idx < num_weights:
            zero(plan, out.select(0, padding_idx))

    return Node([Result((num_weights, columns), grad_output.dtype)], lower)


@operator(
    "EmbeddingRenorm(selfRef, indices, max_norm, norm_type)",
    dtypes=FLOATS,
    others=_INDEXED,
    returns="",
)
def embedding_renorm_(input: Updated, indices: View, max_norm: Real, norm_type: float) -> Node:
    """Scales the rows that `indices` names, in place, so that their norm is at most `max_norm`."""
    check_rank(input, 2)
    fault = axis_fault(indices, input, 0, wraps=True)

    def lower(plan: Plan) -> None:
        lookup = slices(input, 0, reshaped(plan, indices, (indices.size,)), fault, wraps=True)
        embeddings.renormalise(plan, lookup, max_norm, norm_type)

    return Node([], lower)


@operator(
    "OneHot(self, num_classes, on_value, off_value, axis, out)",
    dtypes=INDEX,
    others={"on_value": STANDARD, "off_value": STANDARD},
)
def _one_hot(input: View, num_classes: int, on_value: View, off_value: View, axis: int) -> Node:
    """`one_hot` with any two values, and the classes on any axis."""
    axis = axis_of(axis, input.ndim + 1, "axis")
    require(num_classes >= 0, f"num_classes is {num_classes}, but must not be negative")
    check_reachable(input, num_classes, "the axis of the classes")
    same_dtype(on_value, off_value)
    for value in (on_value, off_value):
        require(value.size == 1, f"{value.name} has shape {value.shape}, but must have one element")

    def lower(plan: Plan, out: View) -> None:
        copy(plan, out, off_value.reshape(()), "fill")
        lookup = elements(out, axis, input.unsqueeze(axis), out_of_range(input, "the classes"))
        gather_scatter.scatter(plan, lookup, on_value.reshape(()))

    shape = (*input.shape[:axis], num_classes, *input.shape[axis:])
    return Node([Result(shape, on_value.dtype)], lower)


def _count_classes(aclops: Any, tensor: Array, num_classes: int) -> dict[str, int]:
    if num_classes != -1 or not tensor.size or tensor.dtype.kind != "i":
        return {}
    return {"num_classes": max(int(aclops.amax(tensor)), 0) + 1}


@operator(dtypes=INDEX, measure=_count_classes)
def one_hot(tensor: View, num_classes: int = -1) -> Node:
    """A last axis that is 1 at each class and 0 elsewhere. By default the largest class ends it."""
    return _one_hot(tensor, num_classes, literal(1), literal(0), -1)
