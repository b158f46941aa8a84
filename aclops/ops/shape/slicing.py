"""TensorFlow's strided slice, and a transposition that also reshapes."""

from __future__ import annotations

import math

from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.ops.checks import axes_of, require
from aclops.ops.declare import Ints, operator
from aclops.ops.shape.copies import copied


@operator(
    "StridedSlice(self, begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, "
    "shrink_axis_mask, out)"
)
def strided_slice(
    input: View, begin: Ints, end: Ints, strides: Ints, begin_mask: int = 0, end_mask: int = 0,
    ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0,
) -> Node:  # fmt: skip
    """NumPy's basic indexing, whose entry k is `begin[k]:end[k]:strides[k]`.

    Bit k of a mask leaves out the start or the stop, or makes the entry `...`, `None`, or the
    index `begin[k]`.
    """
    count = len(strides)
    require(len(begin) == len(end) == count, "begin, end and strides differ in length")
    require(ellipsis_mask.bit_count() <= 1, f"ellipsis_mask is {ellipsis_mask}, with several bits")
    named = sum(not (ellipsis_mask | new_axis_mask) >> k & 1 for k in range(count))
    require(named <= input.ndim, f"{named} axes are sliced, but {input.name} has {input.ndim}")
    view, axis = input, 0
    for k, step in enumerate(strides):
        if ellipsis_mask >> k & 1:
            axis += input.ndim - named
        elif new_axis_mask >> k & 1:
            view, axis = view.unsqueeze(axis), axis + 1
        elif shrink_axis_mask >> k & 1:
            length = view.shape[axis]
            require(step > 0, f"strides[{k}] is {step}, but must be positive for an index")
            require(-length <= begin[k] < length, f"begin[{k}] is {begin[k]}, outside {length}")
            view = view.select(axis, begin[k] % length)
        else:
            require(step, f"strides[{k}] is 0")
            start = None if begin_mask >> k & 1 else begin[k]
            taken = range(view.shape[axis])[start : None if end_mask >> k & 1 else end[k] : step]
            first = taken.start if taken else 0
            view, axis = (
                view.narrow(axis, first, len(taken), step if len(taken) > 1 else 1),
                axis + 1,
            )
    return copied(view)


@operator("ConfusionTranspose(self, perm, shape, transpose_first, out)")
def confusion_transpose(input: View, perm: Ints, shape: Ints, transpose_first: bool) -> Node:
    """`input` reshaped and then permuted, or with `transpose_first` in the other order."""
    fits = min(shape, default=0) >= 0 and math.prod(shape) == input.size
    require(fits, f"shape is {list(shape)}, but {input.name} has {input.size} elements")
    rank = input.ndim if transpose_first else len(shape)
    require(len(perm) == rank, f"perm is {list(perm)}, but must list {rank} axes")
    axes = axes_of(perm, rank, "perm")

    def lower(plan: Plan, out: View) -> None:
        if transpose_first:
            with dense_output(plan, out) as target:
                copy(plan, target.reshape(input.permute(axes).shape), input.permute(axes))
        else:
            source = input if input.can_reshape(shape) else dense(plan, input)
            copy(plan, out, source.reshape(shape).permute(axes))

    result = shape if transpose_first else [shape[axis] for axis in axes]
    return Node([Result(tuple(result), input.dtype)], lower, selects=True)
