"""Checks the windows of pooling operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aclops.core.view import View
from aclops.kernels.pool_resize.axes import Fold, WindowAxis, adaptive, sliding
from aclops.ops.checks import require
from aclops.ops.declare import Ints, OptionalInts
from aclops.ops.gradients import F
from aclops.ops.planes import check_lengths, per_axis, spatial_shape


def pooled_length(
    length: int, span: int, stride: int, padding: tuple[int, int], ceil_mode: bool
) -> int:
    """How many windows fit. In ceil mode the last may overhang, but not start in the padding."""
    count = (length + sum(padding) - span + (stride - 1) * ceil_mode) // stride + 1
    return count - (ceil_mode and (count - 1) * stride >= length + padding[0])


def sliding_axes(
    fold: Fold, input: View, rank: int, kernel_size: Ints, stride: Ints | None, padding: Ints,
    dilation: Ints, ceil_mode: bool, *, count_include_pad: bool = False, divisor: int = 0,
    padding_after: Ints | None = None,
) -> list[WindowAxis]:  # fmt: skip
    """The axes of a pooling. With `padding_after`, padding may be of any size."""
    lengths, kernels = spatial_shape(input, rank), per_axis("kernel_size", kernel_size, rank)
    strides = per_axis("stride", stride or kernel_size, rank)
    dilations, before = per_axis("dilation", dilation, rank), per_axis("padding", padding, rank, 0)
    after = before if padding_after is None else per_axis("padding", padding_after, rank, 0)
    require(
        padding_after is not None or all(2 * p <= k for p, k in zip(before, kernels, strict=True)),
        f"padding is {list(before)}, but must be at most half of kernel_size, {list(kernels)}",
    )
    axes = []
    for a, (length, kernel) in enumerate(zip(lengths, kernels, strict=True)):
        span, ends = (kernel - 1) * dilations[a] + 1, (before[a], after[a])
        outputs = pooled_length(length, span, strides[a], ends, ceil_mode)
        require(
            outputs > 0,
            f"kernel_size {list(kernels)} spans {span} on spatial axis {a}, but {input.name} "
            f"has only {length + sum(ends)} there, with its padding",
        )
        own = divisor if a == rank - 1 or not divisor else 1
        axes.append(
            sliding(
                fold, length, outputs, kernel, strides[a], ends, dilations[a],
                counts_padding=count_include_pad, divisor=own,
            )
        )  # fmt: skip
    check_lengths("the output's spatial size", [axis.outputs for axis in axes])
    return axes


def adaptive_axes(
    fold: Fold, input: View, rank: int, output_size: OptionalInts
) -> list[WindowAxis]:
    """None stands for the input's length."""
    lengths = spatial_shape(input, rank)
    given: Sequence[int | None] = output_size * rank if len(output_size) == 1 else output_size
    require(len(given) == rank, f"output_size is {list(given)}, but must have {rank} entries")
    sizes = [length if n is None else n for n, length in zip(given, lengths, strict=True)]
    check_lengths("output_size", sizes, 0)
    return [adaptive(fold, length, n) for length, n in zip(lengths, sizes, strict=True)]


def as_planes(backward: str, *tensors: Any, **settings: Any) -> Any:
    """The gradient of a pooling along one axis, from the operator for planes of one row."""
    for name, first in (("kernel_size", 1), ("stride", 1), ("padding", 0), ("dilation", 1)):
        if settings.get(name):
            settings[name] = first, *settings[name]
    return getattr(F, backward)(*(tensor[..., None, :] for tensor in tensors), **settings)[
        ..., 0, :
    ]
