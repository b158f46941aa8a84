"""Pooling whose padding differs at the two ends of an axis. No padded copy is made."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from aclops.core.dtypes import FLOATS, INT32
from aclops.core.node import Node, Result
from aclops.core.view import View
from aclops.kernels.pool_resize.axes import Fold, WindowAxis
from aclops.ops.checks import require, same_dtype
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import windowed, windowed_gradient
from aclops.ops.pool.extremes import INDEXED, maxima, maxima_gradient, maxima_rule
from aclops.ops.pool.geometry import sliding_axes

_WINDOW = "kernel_size, stride, padding, padding_after, ceil_mode"
_MEAN = f"{_WINDOW}, count_include_pad, divisor_override"


def _axes(
    fold: Fold, input: View, kernel_size: Ints, stride: Ints, padding: Ints, after: Ints,
    ceil_mode: bool, count_include_pad: bool = False, divisor: int = 0,
) -> list[WindowAxis]:  # fmt: skip
    rank = len(kernel_size)
    require(1 <= rank <= 3, f"kernel_size is {list(kernel_size)}, but must have 1 to 3 entries")
    axes = sliding_axes(
        fold, input, rank, kernel_size, stride, padding, (1,), ceil_mode,
        count_include_pad=count_include_pad, divisor=divisor, padding_after=after,
    )  # fmt: skip
    for ends in (padding, after) if fold is Fold.MAX else ():
        require(
            all(pad < n for pad, n in zip(ends * rank, kernel_size, strict=False)),
            f"the padding has {list(ends)}, but must be less than kernel_size, {list(kernel_size)}",
        )
    return axes


@operator(f"AsymmetricAvgPool(self, {_MEAN}, out)", dtypes=FLOATS)
def asymmetric_avg_pool(
    input: View, kernel_size: Ints, stride: Ints, padding: Ints, padding_after: Ints,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int = 0,
) -> Node:  # fmt: skip
    """`avg_pool2d` over the one to three last axes that `kernel_size` has entries for.

    `padding` comes before each axis and `padding_after` after it. They may be of any size.
    """
    window = kernel_size, stride, padding, padding_after, ceil_mode
    return windowed(input, _axes(Fold.SCALED, input, *window, count_include_pad, divisor_override))


@operator(
    f"AsymmetricAvgPoolBackward(grad_output, self=input, {_MEAN}, grad_input: Out)", dtypes=FLOATS
)
def asymmetric_avg_pool_backward(
    grad_output: View, input: View, kernel_size: Ints, stride: Ints, padding: Ints,
    padding_after: Ints, ceil_mode: bool = False, count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Node:  # fmt: skip
    """The gradient of `asymmetric_avg_pool`. The input gives only its shape and layout."""
    same_dtype(input, grad_output)
    window = kernel_size, stride, padding, padding_after, ceil_mode
    axes = _axes(Fold.SCALED, input, *window, count_include_pad, divisor_override)
    return windowed_gradient(grad_output, input.shape, axes, input)


@operator(
    f"AsymmetricMaxPool(self, {_WINDOW}, return_indices, out, indices: Out?)",
    dtypes=FLOATS,
    returns="out, indices",
)
def asymmetric_max_pool(
    input: View, kernel_size: Ints, stride: Ints, padding: Ints, padding_after: Ints,
    ceil_mode: bool = False, return_indices: bool = False,
) -> Node:  # fmt: skip
    """`max_pool2d` with the windows of `asymmetric_avg_pool`, and int32 indices.

    The padding must be less than the kernel.
    """
    axes = _axes(Fold.MAX, input, kernel_size, stride, padding, padding_after, ceil_mode)
    node = maxima(input, axes, return_indices)
    out, indices = node.results
    narrow = replace(indices, dtype=INT32) if isinstance(indices, Result) else None
    return replace(node, results=[out, narrow])


@operator(
    f"AsymmetricMaxPoolBackward(grad_output, self=input, indices, {_WINDOW}, grad_input: Out)",
    dtypes=FLOATS,
    others=INDEXED,
)
def asymmetric_max_pool_backward(
    grad_output: View, input: View, indices: View, kernel_size: Ints, stride: Ints, padding: Ints,
    padding_after: Ints, ceil_mode: bool = False,
) -> Node:  # fmt: skip
    """The gradient of `asymmetric_max_pool`. An index outside its plane fails at synchronise."""
    axes = _axes(Fold.MAX, input, kernel_size, stride, padding, padding_after, ceil_mode)
    return maxima_gradient(grad_output, input, indices, axes)


def _at_maxima(g: Any, indices: Any, kernel_size: Ints) -> Any:
    planes = g.shape[: -len(kernel_size)]
    rows = (t.reshape(*planes, math.prod(t.shape[len(planes) :])) for t in (g, indices))
    return F.take_along_dim(*rows, -1).reshape(indices.shape)


gradient(
    asymmetric_avg_pool,
    input=lambda g, input, settings: F.asymmetric_avg_pool_backward(g, input, **settings),
)
gradient(
    asymmetric_avg_pool_backward,
    grad_output=lambda g, settings: F.asymmetric_avg_pool(g, **settings),
    input=lambda: None,
)
gradient(asymmetric_max_pool_backward, grad_output=_at_maxima, input=lambda: None)
maxima_rule(asymmetric_max_pool, "asymmetric_max_pool_backward")
