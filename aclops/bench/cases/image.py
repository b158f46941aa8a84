"""Resizing, grid sampling and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.bench.case import Case, normal
from aclops.bench.images import blank, image, image_case
from aclops.core.view import Shape

# Our operator and PyTorch's.
_MODES = {
    "nearest": ("Nearest2d", "upsample_nearest2d"),
    "bilinear": ("Bilinear2d", "upsample_bilinear2d"),
    "trilinear": ("Trilinear3d", "upsample_trilinear3d"),
    "bicubic": ("Bicubic2d", "upsample_bicubic2d"),
    "antialiased": ("Bilinear2dAA", "_upsample_bilinear2d_aa"),
}


def _resize(
    mode: str, shape: Shape, size: Shape, dtype: str, last: bool, back: bool = False
) -> Case:
    (operator, aten_name), other = _MODES[mode], (*shape[:2], *size)
    settings = [list(size), *[list(shape)] * back, *[False] * (mode != "nearest")]
    scales = [0.0] * len(size) * (back or mode != "nearest")

    def arguments() -> tuple[Any, ...]:
        source, target = (other, shape) if back else (shape, other)
        return image(source, dtype, last), *settings, *scales, blank(target, dtype, last)

    def peer(aten: Any, x: Any, *rest: Any) -> Any:
        if back:
            return getattr(aten, f"{aten_name}_backward").grad_input(
                x, *settings, grad_input=rest[-1]
            )
        return getattr(aten, aten_name).out(x, *settings, out=rest[-1])

    title = f"{mode}{'_backward' * back} to {'x'.join(map(str, size))}"
    operator = f"Upsample{operator}{'Backward' * back}"
    return image_case(title, operator, shape, dtype, last, arguments, peer)


def _warp(shape: Shape, dtype: str, last: bool, back: bool = False) -> Case:
    """The grid turns and shears each image a little, and leaves some of it."""

    def arguments() -> tuple[Any, ...]:
        theta = np.eye(2, 3, dtype=np.float32) + 0.2 * normal((shape[0], 2, 3))
        x, out = image(shape, dtype, last), blank(shape, dtype, last)
        given = x, aclops.affine_grid(theta, shape).astype(x.dtype), 0, 0, False
        return (x.copy("K"), *given, [True, True], out, given[1].copy()) if back else (*given, out)

    def peer(aten: Any, *given: Any) -> Any:
        return (
            aten.grid_sampler_2d_backward(*given[:7]) if back else aten.grid_sampler_2d(*given[:5])
        )

    title, operator = "grid_sample" + "_backward" * back, "GridSampler2D" + "Backward" * back
    return image_case(title, operator, shape, dtype, last, arguments, peer, grid=1 + back)


CASES = [
    _resize("nearest", (4, 128, 40, 40), (80, 80), "float32", False),
    _resize("nearest", (2, 256, 25, 38), (50, 75), "float16", True),
    _resize("bilinear", (2, 64, 64, 64), (128, 128), "float32", False),
    _resize("bilinear", (2, 21, 65, 65), (257, 257), "float32", True),
    _resize("bilinear", (4, 3, 375, 500), (224, 224), "bfloat16", False),
    _resize("bicubic", (2, 3, 250, 333), (512, 512), "float32", False),
    _resize("antialiased", (1, 3, 720, 1280), (224, 224), "float32", True),
    _resize("trilinear", (1, 32, 16, 24, 24), (32, 48, 48), "float32", False),
    _resize("nearest", (4, 128, 40, 40), (80, 80), "float32", True, back=True),
    _resize("bilinear", (2, 64, 64, 64), (128, 128), "float32", False, back=True),
    _warp((4, 3, 256, 256), "float32", False),
    _warp((2, 64, 67, 90), "float32", True),
    _warp((4, 16, 96, 96), "float32", False, back=True),
]
