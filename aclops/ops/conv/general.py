"""Convolutions over one to three axes: strided, dilated, grouped and transposed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aclops.core.dtypes import FLOATS, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.conv.engine import add_convolution, filter_gradient
from aclops.kernels.conv.layout import Window
from aclops.kernels.conv.transposed import phases
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, may_round, product_type, require
from aclops.ops.declare import Bools, Ints, IntsOrStr, operator
from aclops.ops.gradients import F, gradient, those

_MAX_SETTING = (1 << 31) - 1
_MAX_PHASES = 1024  # each is a step


def _per_axis(name: str, values: Sequence[int], axes: int, least: int) -> Shape:
    require(len(values) in (1, axes), f"{name} is {list(values)}, but must have 1 or {axes} values")
    fits = all(least <= value <= _MAX_SETTING for value in values)
    require(fits, f"{name} is {list(values)}, but must be from {least} to 2^31 - 1")
    return tuple(values) * (axes // len(values))


def _layout(shape: Shape, dtype: DType, *operands: View) -> Result:
    """As in PyTorch, channels-last if an operand is."""
    is_last = any(v.shape[1] > 1 and v.strides[1] == 1 and not v.is_contiguous for v in operands)
    return Result(shape, dtype, (0, *range(2, len(shape)), 1) if is_last else None)


@dataclass(frozen=True)
class Geometry:
    """A checked convolution."""

    input: View
    weight: View
    windows: list[Window]
    groups: int
    transposed: bool
    shape: Shape  # of the output

    def check_phases(self, shape: Shape) -> None:
        """For a transposed convolution into this shape."""
        axes = zip(shape[2:], self.weight.shape[2:], self.windows, strict=True)
        counts = (len(list(itertools.islice(phases(*a), _MAX_PHASES + 1))) for a in axes)
        message = f"stride and dilation cut the filter into more than {_MAX_PHASES} phases"
        require(math.prod(counts) <= _MAX_PHASES, message)


def geometry(
    input: View, weight: View, stride: Ints, padding: IntsOrStr, dilation: Ints,
    transposed: bool, output_padding: Ints, groups: int, *, after: Ints | None = None,
) -> Geometry:  # fmt: skip
    """`after` is the padding at the far ends, where it differs. It may be negative."""
    check_rank(weight, 3, 4, 5)
    check_rank(input, weight.ndim)
    product_type(input, weight)
    axes, taps = weight.ndim - 2, weight.shape[2:]
    strides, gaps = _per_axis("stride", stride, axes, 1), _per_axis("dilation", dilation, axes, 1)
    spans = [(k - 1) * gap + 1 for k, gap in zip(taps, gaps, strict=True)]
    require(all(taps), f"weight has shape {weight.shape}, but must have at least one tap")
    require(max(spans) <= 1 << 44, f"the dilated filter spans {spans}; the limit is 2^44")
    if isinstance(padding, str):
        require(padding in ("same", "valid"), f"padding is {padding!r}, not 'same' or 'valid'")
        require(padding == "valid" or set(strides) == {1}, "padding 'same' needs a stride of 1")
        both = [(span - 1) * (padding == "same") for span in spans]
        before = tuple(pads // 2 for pads in both)
    else:
        before = _per_axis("padding", padding, axes, 0)
        ends = before if after is None else _per_axis("padding_after", after, axes, -_MAX_SETTING)
        both = [near + far for near, far in zip(before, ends, strict=True)]
    require(groups > 0, f"groups is {groups}, but must be positive")
    require(
        weight.shape[0] % groups == 0 and weight.shape[0] > 0,
        f"weight has shape {weight.shape}, whose first axis must be a positive multiple of "
        f"groups ({groups})",
    )
    expected, channels = weight.shape[1] * groups, weight.shape[0]
    if transposed:
        expected, channels = channels, expected
    require(
        input.shape[1] == expected,
        f"{input.name} has {input.shape[1]} channels, but weight takes {expected}",
    )
    sizes = list(zip(input.shape[2:], spans, both, strides, strict=True))
    if transposed:
        extras = _per_axis("output_padding", output_padding, axes, 0)
        require(
            all(extra < max(s, d) for extra, s, d in zip(extras, strides, gaps, strict=True)),
            f"output_padding is {list(extras)}, but must be less than the stride or the dilation",
        )
        lengths = [(n - 1) * s - pads + span for n, span, pads, s in sizes]
        lengths = [length + extra for length, extra in zip(lengths, extras, strict=True)]
    else:
        lengths = [(n + pads - span) // s + 1 for n, span, pads, s in sizes]
    require(
        min(lengths) > 0,
        f"{input.name} has shape {input.shape}, too small for a filter that spans {spans} with "
        f"padding {padding}",
    )
    windows = [Window(*axis) for axis in zip(strides, before, gaps, strict=True)]
    return Geometry(
        input, weight, windows, groups, transposed, (input.shape[0], channels, *lengths)
    )


def convolved(g: Geometry, bias: View | None, cube_math_type: int) -> Node:
    rounds = may_round(cube_math_type)
    if bias:
        check_shape(bias, g.shape[1:2])
    if g.transposed:
        g.check_phases(g.shape)

    def lower(plan: Plan, out: View) -> None:
        settings = g.windows, g.groups, g.transposed, rounds
        add_convolution(plan, out, g.input, g.weight, bias, *settings)

    return Node(
        [_layout(g.shape, product_type(g.input, g.weight), g.input, g.weight)], lower, widens=True
    )


@operator(
    "Convolution(input, weight, bias?, stride, padding, dilation, transposed, output_padding, "
    "groups, out, cubeMathType)",
    dtypes=FLOATS,
)
def convolution(
    input: View, weight: View, bias: View | None, stride: Ints, padding: Ints, dilation: Ints,
    transposed: bool, output_padding: Ints, groups: int, *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """Cross-correlation of (N, C, ...) over one to three axes, or its transpose.

    The input and the weight have one dtype, or mix 16 and 32-bit floats and give float32. The bias
    has any float dtype. `output_padding` has a meaning only for the transpose. Strides, padding and
    dilation are below 2^31, and may cut the filter of a transpose into 1024 phases at most, which
    only a dilated one can reach.

    cubeMathType 0 keeps full accuracy. 1 to 4 allow Winograd's method along axes with 3 taps:
    its error is below 1e-3 of the outputs' size, and a NaN or an infinity can reach neighbours.
    """
    g = geometry(input, weight, stride, padding, dilation, transposed, output_padding, groups)
    return convolved(g, bias, cube_math_type)


@operator(
    "ConvDepthwise2d(self, weight, kernel_size, bias?, stride, padding, dilation, out, "
    "cubeMathType)",
    dtypes=FLOATS,
)
def _conv_depthwise2d(
    input: View, weight: View, kernel_size: Ints, bias: View | None, stride: Ints, padding: Ints,
    dilation: Ints, *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """A convolution with a group for each channel of the input."""
    check_rank(input, 4)
    check_rank(weight, 4)
    check_shape(weight, (weight.shape[0], 1, *_per_axis("kernel_size", kernel_size, 2, 1)))
    g = geometry(input, weight, stride, padding, dilation, False, (0,), input.shape[1])
    return convolved(g, bias, cube_math_type)


@operator(
    "ConvolutionBackward(grad_output, input, weight, bias_sizes?, stride, padding, dilation, "
    "transposed, output_padding, groups, output_mask, cubeMathType, "
    "grad_input: Out?, grad_weight: Out?, grad_bias: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight, grad_bias",
)
def convolution_backward(
    grad_output: View, input: View, weight: View, bias_sizes: Ints | None, stride: Ints,
    padding: Ints, dilation: Ints, transposed: bool, output_padding: Ints, groups: int,
    output_mask: Bools = (True, True, True), *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """The gradients of `convolution` that `output_mask` asks for. The others are not written."""
    g = geometry(input, weight, stride, padding, dilation, transposed, output_padding, groups)
    require(len(output_mask) == 3, f"output_mask has {len(output_mask)} values, but must have 3")
    require(
        not output_mask[2] or bias_sizes in (None, (), (0,), g.shape[1:2]),
        f"bias_sizes is {bias_sizes}, but the output has {g.shape[1]} channels",
    )
    return gradients(g, grad_output, output_mask, cube_math_type)


def gradients(g: Geometry, grad: View, wanted: Sequence[bool], cube_math_type: int) -> Node:
    input, weight, rounds = g.input, g.weight, may_round(cube_math_type)
    check_shape(grad, g.shape)
    product_type(input, grad)
    if wanted[0] and not g.transposed:
        g.check_phases(input.shape)

    def lower(
        plan: Plan, of_input: View | None, of_weight: View | None, of_bias: View | None
    ) -> None:
        if of_input:
            settings = g.windows, g.groups, not g.transposed, rounds
            add_convolution(plan, of_input, grad, weight, None, *settings)
        if of_weight:
            x, other = (grad, input) if g.transposed else (input, grad)
            filter_gradient(plan, of_weight, x, other, g.windows, g.groups)
        if of_bias:
            axes, reducer = (0, *range(2, grad.ndim)), total(grad.dtype.compute)
            reduce_axes(plan, reducer, [of_bias], [grad], axes, name="bias gradient")

    results = [_layout(v.shape, v.dtype, input, weight) for v in (input, weight)]
    results.append(Result(g.shape[1:2], product_type(weight, grad)))
    chosen = [r if flag else None for r, flag in zip(results, wanted, strict=True)]
    return Node(chosen, lower, widens=True)


def _convolution_gradients(g: Any, input: Any, weight: Any, settings: Any, wanted: Any) -> Any:
    return those(
        wanted,
        "input weight bias",
        lambda mask: F.convolution_backward(g, input, weight, None, output_mask=mask, **settings),
    )


gradient(convolution, _convolution_gradients)
