"""Max pooling with fixed windows."""

from __future__ import annotations

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.kernels.pool_resize.axes import Fold
from aclops.ops.checks import require
from aclops.ops.declare import Ints, operator
from aclops.ops.planes import windowed
from aclops.ops.pool.extremes import (
    INDEXED,
    maxima,
    maxima_and_indices,
    maxima_gradient,
    maxima_rule,
)
from aclops.ops.pool.geometry import sliding_axes

WINDOW = "kernelSize, stride, padding, dilation, ceilMode"


@operator(dtypes=FLOATS, returns="out, indices")
def max_pool1d(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    dilation: Ints = (1,), ceil_mode: bool = False, return_indices: bool = False,
) -> Node:  # fmt: skip
    """`max_pool2d` over the last axis of (N, C, L) or (C, L)."""
    axes = sliding_axes(Fold.MAX, input, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(input, axes, return_indices)


@operator(dtypes=FLOATS, returns="out, indices")
def max_pool2d(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    dilation: Ints = (1,), ceil_mode: bool = False, return_indices: bool = False,
) -> Node:  # fmt: skip
    """The maximum of each window over the last two axes of (N, C, H, W) or (C, H, W).

    An index counts row by row within a plane, and names a window's first maximum or its last NaN.
    An empty stride is the kernel's size. Lengths and window settings must be below 2^31, and with
    indices the size of a plane too.
    """
    axes = sliding_axes(Fold.MAX, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(input, axes, return_indices)


@operator(dtypes=FLOATS, returns="out, indices")
def max_pool3d(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    dilation: Ints = (1,), ceil_mode: bool = False, return_indices: bool = False,
) -> Node:  # fmt: skip
    """`max_pool2d` over the last three axes of (N, C, D, H, W) or (C, D, H, W)."""
    axes = sliding_axes(Fold.MAX, input, 3, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(input, axes, return_indices)


@operator(
    "MaxPool(self, kernelSize, stride, autoPad, padding, dilation, ceilMode, out)", dtypes=FLOATS
)
def _max_pool(
    input: View, kernel_size: Ints, stride: Ints, auto_pad: int, padding: Ints, dilation: Ints,
    ceil_mode: bool,
) -> Node:  # fmt: skip
    """`max_pool2d` without indices.

    The meaning of an autoPad other than 0 is not known, nor the order of four paddings, so it must
    be 0 and they must be equal.
    """
    require(auto_pad == 0, f"autoPad is {auto_pad}, but the meaning of any but 0 is not known")
    if len(padding) == 4:
        require(
            len(set(padding)) == 1,
            f"padding is {list(padding)}, but the order of four is not known: they must be equal",
        )
        padding = padding[:1]
    axes = sliding_axes(Fold.MAX, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return windowed(input, axes)


@operator(
    f"MaxPool2dWithIndices(self, {WINDOW}, out, indices: Out)",
    dtypes=FLOATS,
    returns="out, indices",
)
def max_pool2d_with_indices(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    dilation: Ints = (1,), ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """`max_pool2d` with its indices, which may be int32 or int64."""
    axes = sliding_axes(Fold.MAX, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima_and_indices(input, axes)


@operator(
    f"MaxPool2dWithIndicesBackward(gradOutput, self=input, indices, {WINDOW}, gradInput: Out)",
    dtypes=FLOATS,
    others=INDEXED,
)
def max_pool2d_with_indices_backward(
    grad_output: View, input: View, indices: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), dilation: Ints = (1,), ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """The gradient of `max_pool2d`. An index outside its plane is an error at synchronise."""
    axes = sliding_axes(Fold.MAX, input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima_gradient(grad_output, input, indices, axes)


@operator(
    f"MaxPool3dWithArgmax(self, {WINDOW}, out, indices: Out)", dtypes=FLOATS, returns="out, indices"
)
def max_pool3d_with_indices(
    input: View, kernel_size: Ints, stride: Ints | None = None, padding: Ints = (0,),
    dilation: Ints = (1,), ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """`max_pool3d` with its indices, which may be int32 or int64."""
    axes = sliding_axes(Fold.MAX, input, 3, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima_and_indices(input, axes)


@operator(
    f"MaxPool3dWithArgmaxBackward(gradOutput, self=input, indices, {WINDOW}, gradInput: Out)",
    dtypes=FLOATS,
    others=INDEXED,
)
def max_pool3d_with_indices_backward(
    grad_output: View, input: View, indices: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), dilation: Ints = (1,), ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """The gradient of `max_pool3d`. An index outside its plane is an error at synchronise."""
    axes = sliding_axes(Fold.MAX, input, 3, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima_gradient(grad_output, input, indices, axes)


for _infer in (max_pool1d, max_pool2d, max_pool2d_with_indices):
    maxima_rule(_infer, "max_pool2d_with_indices_backward", is_1d=_infer is max_pool1d)
for _volumes in (max_pool3d, max_pool3d_with_indices):
    maxima_rule(_volumes, "max_pool3d_with_indices_backward")
