"""Layers of ResNet and MobileNet. Both sides get the same layout."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from aclops.bench.case import Case, has_bfloat16, normal

# Batch, channels in and out, image side, filter side, stride, groups.
_LAYERS = {
    "resnet stem": (4, 3, 64, 224, 7, 2, 1),
    "resnet 3x3": (8, 64, 64, 56, 3, 1, 1),
    "resnet 3x3 stride 2": (8, 128, 256, 28, 3, 2, 1),
    "resnet 3x3 deep": (1, 512, 512, 7, 3, 1, 1),
    "resnet 1x1": (8, 256, 64, 56, 1, 1, 1),
    "resnet 1x1 stride 2": (8, 512, 1024, 28, 1, 2, 1),
    "mobilenet depthwise": (8, 144, 144, 56, 3, 1, 144),
    "mobilenet depthwise stride 2": (4, 96, 96, 112, 3, 2, 96),
    "mobilenet depthwise 5x5": (1, 672, 672, 14, 5, 1, 672),
    "mobilenet 1x1": (8, 96, 576, 14, 1, 1, 1),
    "odd 3x3": (3, 75, 101, 29, 3, 1, 1),
}


def _case(layer: str, layout: str, dtype: str = "float32", *, back: bool = False) -> Case:
    n, cin, cout, side, k, stride, groups = _LAYERS[layer]
    small = (side - 1) // stride + 1
    shapes = [(n, cin, side, side), (cout, cin // groups, k, k), (n, cout, small, small)]
    settings = [stride] * 2, [k // 2] * 2, [1, 1], False, [0, 0], groups

    def image(shape: tuple[int, ...], seed: int) -> Any:
        if layout == "NCHW":
            return normal(shape, dtype, seed)
        return normal((shape[0], *shape[2:], shape[1]), dtype, seed).transpose(0, 3, 1, 2)

    def arguments() -> tuple[Any, ...]:
        x, w, y = (image(shape, seed) for seed, shape in enumerate(shapes))
        bias = normal(cout, dtype)
        if not back:
            return x, w, bias, *settings, y, 0
        return y, x, w, [cout], *settings, [True] * 3, 0, *map(np.zeros_like, (x, w, bias))

    def plain(torch: Any, *given: Any) -> Any:
        if back:
            return torch.ops.aten.convolution_backward(*given[:11])
        return torch.convolution(*given[:9])

    def widened(torch: Any, *given: Any) -> Any:
        return plain(torch, *(item.float() if hasattr(item, "float") else item for item in given))

    def native(torch: Any, *given: Any) -> Any:
        return partial(plain if has_bfloat16(torch) else widened, torch, *given)

    return Case(
        f"conv{' back' * back} {dtype} {layout} {layer}",
        "aclnnConvolution" + "Backward" * back,
        arguments,
        torch=plain if dtype == "float32" else widened,
        prepared=native if dtype == "bfloat16" else (),
        flops=2 * n * cout * small**2 * cin // groups * k * k * (1 + back),
    )


CASES = [
    *(
        _case(layer, layout, back=back)
        for back in (False, True)
        for layer in _LAYERS
        for layout in ("NCHW", "NHWC")
    ),
    _case("resnet 3x3", "NCHW", "float16"),
    *(_case("resnet 3x3", layout, "bfloat16") for layout in ("NCHW", "NHWC")),
    *(_case(layer, "NHWC", "bfloat16") for layer in ("resnet stem", "resnet 1x1", "odd 3x3")),
    _case("resnet 3x3 stride 2", "NCHW", "bfloat16"),
    _case("resnet 3x3", "NHWC", "bfloat16", back=True),
    _case("mobilenet depthwise", "NHWC", "float16"),
]
