"""The patches of an image as columns, and back."""

from __future__ import annotations

from aclops.core.dtypes import BOOL, INEXACT
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.conv.im2col import Sliding, fold_patches, unfold_patches
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, gradient

# It keeps every product of two settings within 64 bits.
_MOST = (1 << 31) - 1
_DTYPES = (BOOL, *INEXACT)


def _pair(name: str, values: Ints, least: int = 1) -> Ints:
    require(
        len(values) in (1, 2) and least <= min(values) <= max(values) <= _MOST,
        f"{name} is {list(values)}, but must be one or two numbers from {least} to {_MOST}",
    )
    return values[0], values[-1]


def _axes(size: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> list[Sliding]:
    settings = (
        _pair("kernel_size", kernel),
        _pair("dilation", dilation),
        _pair("padding", padding, 0),
        _pair("stride", stride),
    )
    axes = [Sliding(*numbers) for numbers in zip(size, *settings, strict=True)]
    require(
        all(axis.places > 0 for axis in axes),
        f"kernel_size is {list(kernel)} with dilation {list(dilation)}, "
        f"but must fit an image of {list(size)} with padding {list(padding)}",
    )
    return axes


def _check_batch(input: View, rank: int) -> None:
    check_rank(input, rank, rank + 1)
    message = f"{input.name} has shape {input.shape}, but only its batch may be empty"
    require(all(input.shape[-rank:]), message)


@operator("Im2col(self, kernel_size, dilation, padding, stride, out)", dtypes=_DTYPES)
def unfold(
    input: View, kernel_size: Ints, dilation: Ints = (1,), padding: Ints = (0,), stride: Ints = (1,)
) -> Node:
    """A column for each window of an image, as from `torch.nn.functional.unfold`.

    Each setting is one number or a pair, below 2^31.
    """
    _check_batch(input, 3)
    down, across = axes = _axes(input.shape[-2:], kernel_size, dilation, padding, stride)
    *batch, channels = input.shape[:-2]
    shape = (*batch, channels * down.taps * across.taps, down.places * across.places)
    return Node(
        [Result(shape, input.dtype)], lambda plan, out: unfold_patches(plan, out, input, axes)
    )


@operator(
    "Im2colBackward(self, output_size, kernel_size, dilation, padding, stride, out)", dtypes=_DTYPES
)
def fold(
    input: View,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = (1,),
    padding: Ints = (0,),
    stride: Ints = (1,),
) -> Node:
    """Sums columns into the image that `unfold` takes them from. It is the gradient of `unfold`.

    Unlike PyTorch, it sums the 16-bit types in float32. `output_size` must be positive.
    """
    _check_batch(input, 2)
    size = _pair("output_size", output_size)
    down, across = axes = _axes(size, kernel_size, dilation, padding, stride)
    batch, taps = input.shape[:-2], down.taps * across.taps
    channels, rest = divmod(input.shape[-2], taps)
    require(not rest, f"{input.name} has {input.shape[-2]} rows, but needs a multiple of {taps}")
    check_shape(input, (*batch, channels * taps, down.places * across.places))

    def lower(plan: Plan, out: View) -> None:
        fold_patches(plan, out, input, axes)

    return Node([Result((*batch, channels, *size), input.dtype)], lower)


gradient(
    unfold,
    input=lambda g, input, kernel_size, dilation, padding, stride: F.fold(
        g, input.shape[-2:], kernel_size, dilation, padding, stride
    ),
)
gradient(
    fold,
    input=lambda g, kernel_size, dilation, padding, stride: F.unfold(
        g, kernel_size, dilation, padding, stride
    ),
)
