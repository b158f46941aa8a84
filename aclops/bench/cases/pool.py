"""Pooling and its gradients."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.bench.case import Case
from aclops.bench.images import blank, image, image_case
from aclops.core.view import Shape


def _pooled(shape: Shape, k: int, s: int, p: int) -> Shape:
    return *shape[:2], *((n + 2 * p - k) // s + 1 for n in shape[2:])


def _max(shape: Shape, k: int, s: int, p: int, dtype: str, last: bool, form: str = "") -> Case:
    rank, small = len(shape) - 2, _pooled(shape, k, s, p)
    window = [k] * rank, [s] * rank, [p] * rank, [1] * rank, False
    aten_name = f"max_pool{rank}d_with_indices"

    def arguments() -> tuple[Any, ...]:
        x, out = image(shape, dtype, last), blank(small, dtype, last)
        if form == "_backward":
            indices = getattr(aclops, aten_name)(x, *window)[1]
            return image(small, dtype, last), x, indices, *window, blank(shape, dtype, last)
        if form:
            return x, *window, out, blank(small, "int64", last)
        return x, *window[:2], 0, *window[2:], out

    def peer(aten: Any, *given: Any) -> Any:
        if form == "_backward":
            backward = getattr(aten, aten_name + form).grad_input
            return backward(*given[:2], *window, given[2], grad_input=given[-1])
        if form:
            return getattr(aten, aten_name).out(given[0], *window, out=given[-2], indices=given[-1])
        return aten.max_pool2d(given[0], *window)

    indexed = "MaxPool2dWithIndices" if rank == 2 else "MaxPool3dWithArgmax"
    operator = indexed + "Backward" * (form == "_backward") if form else "MaxPool"
    return image_case(f"max_pool{form} k{k} s{s}", operator, shape, dtype, last, arguments, peer)


def _average(
    shape: Shape, k: int, s: int, p: int, dtype: str, last: bool, back: bool = False
) -> Case:
    small, window = _pooled(shape, k, s, p), ([k, k], [s, s], [p, p], False, True)

    def arguments() -> tuple[Any, ...]:
        inputs = [image(size, dtype, last) for size in [small] * back + [shape]]
        return *inputs, *window, 0, 0, blank(shape if back else small, dtype, last)

    def peer(aten: Any, *given: Any) -> Any:
        if back:
            return aten.avg_pool2d_backward.grad_input(*given[:7], None, grad_input=given[-1])
        return aten.avg_pool2d.out(*given[:6], out=given[-1])

    title, operator = f"avg_pool{'_backward' * back} k{k} s{s}", "AvgPool2d" + "Backward" * back
    return image_case(title, operator, shape, dtype, last, arguments, peer)


def _adaptive(shape: Shape, size: int, dtype: str, last: bool) -> Case:
    def arguments() -> tuple[Any, ...]:
        return image(shape, dtype, last), [size] * 2, blank((*shape[:2], size, size), dtype, last)

    def peer(aten: Any, x: Any, sizes: Any, out: Any) -> Any:
        if size == 1:
            return aten.mean.out(x, (2, 3), True, out=out)
        return aten.adaptive_avg_pool2d.out(x, sizes, out=out)

    title = f"adaptive_avg_pool to {size}"
    return image_case(title, "AdaptiveAvgPool2d", shape, dtype, last, arguments, peer)


CASES = [
    _max((4, 64, 112, 112), 3, 2, 1, "float32", False),
    _max((4, 64, 112, 112), 3, 2, 1, "float32", True),
    _max((8, 96, 55, 55), 3, 2, 0, "bfloat16", True),
    _max((8, 128, 28, 28), 2, 2, 0, "float32", False, "_with_indices"),
    _max((2, 24, 17, 45, 45), 3, 2, 1, "float16", True, "_with_indices"),
    _max((4, 64, 112, 112), 3, 2, 1, "float32", False, "_backward"),
    _max((8, 96, 55, 55), 3, 2, 0, "float32", True, "_backward"),
    _average((8, 128, 56, 56), 2, 2, 0, "float32", False),
    _average((4, 288, 35, 35), 3, 1, 1, "float32", True),
    _average((8, 768, 17, 17), 3, 1, 1, "float16", False),
    _average((8, 128, 56, 56), 2, 2, 0, "float32", True, back=True),
    _adaptive((16, 2048, 7, 7), 1, "float32", False),
    _adaptive((4, 250, 61, 45), 7, "float32", True),
]
