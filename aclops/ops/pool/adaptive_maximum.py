"""Max pooling with adaptive windows."""

from __future__ import annotations

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.kernels.pool_resize.axes import Fold
from aclops.ops.checks import check_rank
from aclops.ops.declare import Ints, OptionalInts, operator
from aclops.ops.pool.extremes import (
    INDEXED,
    maxima,
    maxima_and_indices,
    maxima_gradient,
    maxima_rule,
)
from aclops.ops.pool.geometry import adaptive_axes


def _gradient(grad_output: View, input: View, indices: View, rank: int) -> Node:
    check_rank(grad_output, input.ndim)
    axes = adaptive_axes(Fold.MAX, input, rank, grad_output.shape[-rank:])
    return maxima_gradient(grad_output, input, indices, axes)


@operator(dtypes=FLOATS, returns="out, indices")
def adaptive_max_pool1d(
    input: View, output_size: OptionalInts, return_indices: bool = False
) -> Node:
    """The maxima of windows that cover the last axis. Indices are as in `max_pool2d`."""
    return maxima(input, adaptive_axes(Fold.MAX, input, 1, output_size), return_indices)


@operator(dtypes=FLOATS, returns="out, indices")
def adaptive_max_pool2d(
    input: View, output_size: OptionalInts, return_indices: bool = False
) -> Node:
    """The maxima of windows that cover the last two axes. Indices are as in `max_pool2d`."""
    return maxima(input, adaptive_axes(Fold.MAX, input, 2, output_size), return_indices)


@operator(dtypes=FLOATS, returns="out, indices")
def adaptive_max_pool3d(
    input: View, output_size: OptionalInts, return_indices: bool = False
) -> Node:
    """The maxima of windows that cover the last three axes. Indices are as in `max_pool2d`."""
    return maxima(input, adaptive_axes(Fold.MAX, input, 3, output_size), return_indices)


@operator(
    "AdaptiveMaxPool2d(self, outputSize, out, indices: Out)", dtypes=FLOATS, returns="out, indices"
)
def _adaptive_max_pool2d(input: View, output_size: Ints) -> Node:
    """`adaptive_max_pool2d` with its indices, which may be int32 or int64."""
    return maxima_and_indices(input, adaptive_axes(Fold.MAX, input, 2, output_size))


@operator(
    "AdaptiveMaxPool2dBackward(gradOutput, self=input, indices, gradInput: Out)",
    dtypes=FLOATS,
    others=INDEXED,
)
def adaptive_max_pool2d_backward(grad_output: View, input: View, indices: View) -> Node:
    """The gradient of `adaptive_max_pool2d`. A bad index is an error at synchronise."""
    return _gradient(grad_output, input, indices, 2)


@operator(
    "AdaptiveMaxPool3d(self, outputSize, out, indices: Out)", dtypes=FLOATS, returns="out, indices"
)
def _adaptive_max_pool3d(input: View, output_size: Ints) -> Node:
    """`adaptive_max_pool3d` with its indices, which may be int32 or int64."""
    return maxima_and_indices(input, adaptive_axes(Fold.MAX, input, 3, output_size))


@operator(
    "AdaptiveMaxPool3dBackward(gradOutput, self=input, indices, gradInput: Out)",
    dtypes=FLOATS,
    others=INDEXED,
)
def adaptive_max_pool3d_backward(grad_output: View, input: View, indices: View) -> Node:
    """The gradient of `adaptive_max_pool3d`. A bad index is an error at synchronise."""
    return _gradient(grad_output, input, indices, 3)


maxima_rule(adaptive_max_pool1d, "adaptive_max_pool2d_backward", is_1d=True)
maxima_rule(adaptive_max_pool2d, "adaptive_max_pool2d_backward")
maxima_rule(adaptive_max_pool3d, "adaptive_max_pool3d_backward")
