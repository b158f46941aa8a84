"""Max pooling whose indices travel in an opaque int8 buffer.

Each plane of the buffer starts with its int32 indices, and the rest is zero. The buffer of a 1 x 1
kernel is too small for them, so it stays zero, and the gradient finds them again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from aclops.core.dtypes import FLOATS, INT8, INT32
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import Shape, View, dense_strides
from aclops.kernels.elementwise.copy import dense, dense_output, zero
from aclops.kernels.pool_resize.axes import Fold, WindowAxis
from aclops.ops.checks import check_shape
from aclops.ops.declare import Ints, operator
from aclops.ops.planes import per_axis, windowed
from aclops.ops.pool.extremes import maxima_and_indices, maxima_gradient
from aclops.ops.pool.geometry import sliding_axes
from aclops.ops.pool.maximum import WINDOW


def _mask_shape(input: View, kernel_size: Ints, axes: Sequence[WindowAxis]) -> Shape:
    taps, outputs = per_axis("kernel_size", kernel_size, 2), axes[0].outputs * axes[1].outputs
    return *input.shape[:-2], math.prod(taps), 32 * (ceil_div(outputs, 16) + 1)


def _indices_in(mask: View, axes: Sequence[WindowAxis]) -> View:
    """Of a contiguous mask."""
    planes = [stride // INT32.size for stride in dense_strides(mask.shape)[:-2]]
    shape = *mask.shape[:-2], axes[0].outputs, axes[1].outputs
    return replace(mask, dtype=INT32, shape=shape, strides=(*planes, axes[1].outputs, 1))


@operator(
    f"MaxPool2dWithMask(self, {WINDOW}, out, indices: Out)", dtypes=FLOATS, returns="out, indices"
)
def max_pool2d_with_mask(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    dilation: Ints = (1,), ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """`max_pool2d` with a buffer that only `max_pool2d_with_mask_backward` can read.

    The buffer is int8, of shape (N, C, kH kW, 32 (ceil(Hout Wout / 16) + 1)).
    """
    axes = sliding_axes(Fold.MAX, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    node, shape = maxima_and_indices(input, axes), _mask_shape(input, kernel_size, axes)

    def lower(plan: Plan, out: View, mask: View) -> None:
        with dense_output(plan, mask) as staged:
            zero(plan, staged)
            if shape[-2] == 1:
                windowed(input, axes).lower(plan, out)
            else:
                node.lower(plan, out, _indices_in(staged, axes))

    return Node([node.results[0], Result(shape, INT8, accepts=(INT8,))], lower)


@operator(
    f"MaxPool2dWithMaskBackward(gradOutput, self=input, indices, {WINDOW}, gradInput: Out)",
    dtypes=FLOATS,
    others={"indices": (INT8,)},
)
def max_pool2d_with_mask_backward(
    grad_output: View, input: View, indices: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), dilation: Ints = (1,), ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """The gradient of `max_pool2d_with_mask`, from the buffer that it wrote."""
    axes = sliding_axes(Fold.MAX, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    check_shape(indices, _mask_shape(input, kernel_size, axes))
    results = maxima_gradient(grad_output, input, _indices_in(indices, axes), axes).results

    def lower(plan: Plan, out: View) -> None:
        if indices.shape[-2] == 1:
            places = plan.scratch(grad_output.shape, INT32)
            unused = plan.scratch(grad_output.shape, input.dtype)
            maxima_and_indices(input, axes).lower(plan, unused, places)
        else:
            places = _indices_in(dense(plan, indices), axes)
        maxima_gradient(grad_output, input, places.named(indices.name), axes).lower(plan, out)

    return Node(results, lower)
