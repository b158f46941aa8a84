"""The nodes of resizing, and `interpolate`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node
from aclops.core.view import Shape, View
from aclops.kernels.pool_resize.axes import WindowAxis, resizing
from aclops.ops.checks import check_rank, require
from aclops.ops.declare import Floats, Ints, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import check_lengths, per_axis, spatial_shape, windowed, windowed_gradient
from aclops.ops.pool.average import adaptive_means

# The modes of `interpolate` that blend samples: their kind, and their number of spatial axes.
_BLENDING = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
}
_MODES = ("nearest", "nearest-exact", "area", *_BLENDING)


def _axes(
    mode: str, view: View, lengths: Shape, output_size: Ints, scales: Sequence[float | None],
    aligned: bool, *, backward: bool = False,
) -> list[WindowAxis]:  # fmt: skip
    require(
        len(output_size) == len(scales),
        f"output_size is {list(output_size)}, but must have {len(scales)} entries",
    )
    check_lengths("output_size", output_size)
    # PyTorch has two ways to find the nearest input. That of its gradients and of most images has
    # a float32 scale, and in the plain mode ignores one given for an axis that stays or doubles.
    is_coarse = mode.startswith("nearest") and (backward or len(scales) == 2)
    axes = []
    for length, n, scale in zip(lengths, output_size, scales, strict=True):
        ignores = is_coarse and mode == "nearest" and n in (length, 2 * length)
        dtype = FLOAT32 if is_coarse else view.dtype
        axes.append(resizing(mode, length, n, dtype, 0 if ignores else scale or 0, aligned))
    return axes


def resize(
    mode: str, input: View, output_size: Ints, *scales: float | None, aligned: bool = False
) -> Node:
    """There is one of `scales` for each spatial axis."""
    lengths = spatial_shape(input, len(scales), needs_batch=True)
    return windowed(input, _axes(mode, input, lengths, output_size, scales, aligned))


def resize_gradient(
    mode: str, grad_output: View, output_size: Ints, input_size: Ints, *scales: float | None,
    aligned: bool = False,
) -> Node:  # fmt: skip
    require(
        len(input_size) == len(scales) + 2,
        f"input_size is {list(input_size)}, but must have {len(scales) + 2} entries",
    )
    check_lengths("the spatial part of input_size", input_size[2:])
    axes = _axes(mode, grad_output, input_size[2:], output_size, scales, aligned, backward=True)
    return windowed_gradient(grad_output, input_size, axes)


def _scaled(lengths: Shape, factors: Floats) -> Shape:
    require(
        len(factors) == len(lengths) and all(0 < factor < 2.0**32 for factor in factors),
        f"scale_factor is {list(factors)}, but must be 1 or {len(lengths)} numbers in (0, 2^32)",
    )
    return tuple(math.floor(n * factor) for n, factor in zip(lengths, factors, strict=True))


def _target(
    lengths: Shape, size: Ints | None, factors: Floats | None, recomputes: bool | None
) -> tuple[Shape, Sequence[float | None]]:
    """The output's lengths, and the scales that place its samples."""
    rank = len(lengths)
    if factors is None:
        require(not recomputes, "recompute_scale_factor is set, but size is given")
        return per_axis("size", size or (), rank), [None] * rank
    factors = factors * rank if len(factors) == 1 else factors
    return _scaled(lengths, factors), [None] * rank if recomputes else factors


@operator(dtypes=FLOATS)
def interpolate(
    input: View, size: Ints | None = None, scale_factor: Floats | None = None,
    mode: str = "nearest", align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None, antialias: bool = False,
) -> Node:  # fmt: skip
    """Resizes the one to three spatial axes of (N, C, ...), to `size` or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, trilinear and bicubic. Bilinear
    and bicubic can antialias. Lengths must be below 2^31. Integer images are refused.
    Where a position rounds to the border of two inputs, PyTorch's nearest modes choose differently
    for different layouts and sizes; here the choice depends on neither.
    """
    check_rank(input, 3, 4, 5)
    rank = input.ndim - 2
    require(mode in _MODES, f"mode is {mode!r}, but must be one of {', '.join(_MODES)}")
    kind, suits = _BLENDING.get(mode, (mode, rank))
    require(suits == rank, f"mode {mode} needs rank {suits + 2}, but input has shape {input.shape}")
    require(
        align_corners is None or mode in _BLENDING,
        f"align_corners is set, but mode {mode} has no use for it",
    )
    require(
        not antialias or mode in ("bilinear", "bicubic"),
        f"antialias is set, but needs mode bilinear or bicubic, not {mode}",
    )
    require((size is None) != (scale_factor is None), "give exactly one of size and scale_factor")
    size, scales = _target(input.shape[2:], size, scale_factor, recompute_scale_factor)
    if mode == "area":
        return adaptive_means(input, rank, size)
    kind += "-antialiased" * antialias
    return resize(kind, input, size, *scales, aligned=bool(align_corners))


def resize_rules(*declarations: Any) -> None:
    """Each has a backward operator that takes the same settings."""

    def formula(name: str) -> Any:
        backward = getattr(F, f"{name}_backward")
        return lambda g, input, settings: backward(g, input_size=input.shape, **settings)

    for infer in declarations:
        gradient(infer, input=formula(infer.__name__))


def _by_mode(
    input: Any, size: Ints | None, scale_factor: Floats | None, mode: str,
    align_corners: bool | None, recompute_scale_factor: bool | None, antialias: bool,
) -> Any:  # fmt: skip
    size, scales = _target(input.shape[2:], size, scale_factor, recompute_scale_factor)
    if mode == "area":
        return getattr(F, f"adaptive_avg_pool{len(size)}d")(input, size)
    upsample = getattr(F, f"upsample_{mode.replace('-', '_')}{len(size)}d" + "_aa" * antialias)
    return upsample(input, size, *[bool(align_corners)] * (mode in _BLENDING), *scales)


gradient(interpolate, through=_by_mode)
