"""Average pooling, with fixed and with adaptive windows."""

from __future__ import annotations

import math

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.pool_resize.axes import Fold, WindowAxis
from aclops.ops.checks import check_rank, require, same_dtype
from aclops.ops.declare import Ints, OptionalInts, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import check_lengths, windowed, windowed_gradient
from aclops.ops.pool.geometry import adaptive_axes, as_planes, sliding_axes

_WINDOW = "kernelSize, stride, padding, ceilMode, countIncludePad, divisorOverride"


def _axes(
    input: View, rank: int, kernel_size: Ints, stride: Ints | None, padding: Ints, ceil_mode: bool,
    count_include_pad: bool, divisor_override: int | None = None, cube_math_type: int = 0,
) -> list[WindowAxis]:  # fmt: skip
    require(0 <= cube_math_type <= 4, f"cubeMathType is {cube_math_type}, but must be from 0 to 4")
    return sliding_axes(
        Fold.SCALED, input, rank, kernel_size, stride, padding, (1,), ceil_mode,
        count_include_pad=count_include_pad, divisor=divisor_override or 0,
    )  # fmt: skip


def _gradient(grad_output: View, input: View, axes: list[WindowAxis]) -> Node:
    same_dtype(input, grad_output)
    return windowed_gradient(grad_output, input.shape, axes, input)


@operator(dtypes=FLOATS)
def avg_pool1d(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    ceil_mode: bool = False, count_include_pad: bool = True,
) -> Node:  # fmt: skip
    """The mean of each window over the last axis of (N, C, L) or (C, L)."""
    window = kernel_size, stride, padding, ceil_mode, count_include_pad
    return windowed(input, _axes(input, 1, *window))


@operator(f"AvgPool2d(self, {_WINDOW}, cubeMathType, out)", dtypes=FLOATS)
def avg_pool2d(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
    *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """The mean of each window over the last two axes of (N, C, H, W) or (C, H, W).

    An empty stride is the kernel's size, and a divisor_override of 0 is none. Every cubeMathType,
    from 0 to 4, keeps full accuracy. Lengths and window settings must be below 2^31.
    """
    window = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return windowed(input, _axes(input, 2, *window, cube_math_type))


@operator(f"AvgPool3d(self, {_WINDOW}, out)", dtypes=FLOATS)
def avg_pool3d(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Node:  # fmt: skip
    """`avg_pool2d` over three axes. Unlike in PyTorch, padding may make room for the kernel."""
    window = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return windowed(input, _axes(input, 3, *window))


@operator(
    f"AvgPool2dBackward(gradOutput, self=input, {_WINDOW}, cubeMathType, gradInput: Out)",
    dtypes=FLOATS,
)
def avg_pool2d_backward(
    grad_output: View, input: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), ceil_mode: bool = False, count_include_pad: bool = True,
    divisor_override: int | None = None, *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """The gradient of `avg_pool2d`. The input gives only its shape and layout."""
    window = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return _gradient(grad_output, input, _axes(input, 2, *window, cube_math_type))


@operator(f"AvgPool3dBackward(gradOutput, self=input, {_WINDOW}, gradInput: Out)", dtypes=FLOATS)
def avg_pool3d_backward(
    grad_output: View, input: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), ceil_mode: bool = False, count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:  # fmt: skip
    """The gradient of `avg_pool3d`. The input gives only its shape and layout."""
    window = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return _gradient(grad_output, input, _axes(input, 3, *window))


def adaptive_means(input: View, rank: int, output_size: OptionalInts) -> Node:
    return windowed(input, adaptive_axes(Fold.SCALED, input, rank, output_size))


def _adaptive_gradient(grad_output: View, input: View, rank: int) -> Node:
    check_rank(grad_output, input.ndim)
    axes = adaptive_axes(Fold.SCALED, input, rank, grad_output.shape[-rank:])
    check_lengths(f"the spatial size of {grad_output.name}", grad_output.shape[-rank:])
    node = _gradient(grad_output, input, axes)
    if any(axis.outputs != 1 for axis in axes):
        return node

    def lower(plan: Plan, out: View) -> None:
        share = number(plan, 1 / math.prod(input.shape[-rank:]), input.dtype.compute)
        map_elements(plan, lambda g, s: g * s, [out], [grad_output, share], name="spread")

    return Node(node.results, lower)


@operator(dtypes=FLOATS)
def adaptive_avg_pool1d(input: View, output_size: OptionalInts) -> Node:
    """The means of `output_size` windows that cover the last axis of (N, C, L) or (C, L)."""
    return adaptive_means(input, 1, output_size)


@operator("AdaptiveAvgPool2d(self, outputSize: Ints, out)", dtypes=FLOATS)
def adaptive_avg_pool2d(input: View, output_size: OptionalInts) -> Node:
    """The means of windows that cover the last two axes. A size of None keeps the input's."""
    return adaptive_means(input, 2, output_size)


@operator("AdaptiveAvgPool2dBackward(gradOutput, self=input, gradInput: Out)", dtypes=FLOATS)
def adaptive_avg_pool2d_backward(grad_output: View, input: View) -> Node:
    """The gradient of `adaptive_avg_pool2d`. The input gives only its shape and layout."""
    return _adaptive_gradient(grad_output, input, 2)


@operator("AdaptiveAvgPool3d(self, outputSize: Ints, out)", dtypes=FLOATS)
def adaptive_avg_pool3d(input: View, output_size: OptionalInts) -> Node:
    """The means of windows that cover the last three axes. A size of None keeps the input's."""
    return adaptive_means(input, 3, output_size)


@operator("AdaptiveAvgPool3dBackward(gradOutput, self=input, gradInput: Out)", dtypes=FLOATS)
def adaptive_avg_pool3d_backward(grad_output: View, input: View) -> Node:
    """The gradient of `adaptive_avg_pool3d`. The input gives only its shape and layout."""
    return _adaptive_gradient(grad_output, input, 3)


gradient(
    avg_pool1d,
    input=lambda g, input, settings: as_planes("avg_pool2d_backward", g, input, **settings),
)
gradient(avg_pool2d, input=lambda g, input, settings: F.avg_pool2d_backward(g, input, **settings))
gradient(avg_pool3d, input=lambda g, input, settings: F.avg_pool3d_backward(g, input, **settings))
gradient(
    adaptive_avg_pool1d, input=lambda g, input: as_planes("adaptive_avg_pool2d_backward", g, input)
)
gradient(adaptive_avg_pool2d, input=lambda g, input: F.adaptive_avg_pool2d_backward(g, input))
gradient(adaptive_avg_pool3d, input=lambda g, input: F.adaptive_avg_pool3d_backward(g, input))
