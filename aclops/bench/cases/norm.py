"""Normalisations. A peer is an aten operator, in its `out` form where that is a real one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array
from aclops.core.view import Shape

_EPS, _ALL = 1e-5, (True, True, True)


def _label(name: str, shape: Shape, dtype: str, last: bool = False) -> str:
    return f"{name} {dtype} {'x'.join(map(str, shape))}{' channels-last' * last}"


def _image(shape: Shape, dtype: str, last: bool, seed: int | None = None) -> Array:
    """Data, or without a seed an output."""
    stored = (shape[0], *shape[2:], shape[1]) if last else shape
    array = empty(stored, dtype) if seed is None else normal(stored, dtype, seed)
    return np.moveaxis(array, -1, 1) if last else array


def _pair(shape: int | Shape, dtype: str) -> tuple[Array, Array]:
    """A mean and an inverse deviation, or any other two parameters, near 0 and 1."""
    first, second = (normal(shape, seed=seed) / 10 for seed in (3, 4))
    like = empty(0, dtype).dtype
    return first.astype(like), (1 + second).astype(like)


def _case(name: str, operator: str, arguments: Callable[[], Any], peer: Callable[..., Any]) -> Case:
    """PyTorch rounds statistics and partial sums to 16 bits, so a float32 call is the judge."""

    def judge(torch: Any, *given: Any) -> Any:
        return peer(torch, *(a.float() if hasattr(a, "float") else a for a in given))

    return Case(name, operator, arguments, peer, judge=judge)


def _layer(shape: Shape, dtype: str = "float32") -> Case:
    def arguments() -> tuple[Any, ...]:
        bias, weight = _pair(shape[1], dtype)
        outputs = empty(shape, dtype), empty((shape[0], 1)), empty((shape[0], 1))
        return normal(shape, dtype), shape[1:], weight, bias, _EPS, *outputs

    return _case(
        _label("layer_norm", shape, dtype), "aclnnLayerNorm", arguments,
        lambda torch, *given: torch.native_layer_norm(*given[:5]),
    )  # fmt: skip


def _layer_backward(shape: Shape, dtype: str = "float32") -> Case:
    def arguments() -> tuple[Any, ...]:
        (bias, weight), tensors = _pair(shape[1], dtype), (normal(shape, dtype, k) for k in (0, 1))
        outputs = (empty(size, dtype) for size in (shape, shape[1], shape[1]))
        return *tensors, shape[1:], *_pair((shape[0], 1), dtype), weight, bias, _ALL, *outputs

    def peer(torch: Any, *given: Any) -> Any:
        return torch.ops.aten.native_layer_norm_backward.default(*given[:8])

    name = _label("layer_norm_backward", shape, dtype)
    return _case(name, "aclnnLayerNormBackward", arguments, peer)


def _rms(shape: Shape, dtype: str = "float32") -> Case:
    def arguments() -> tuple[Any, ...]:
        outputs = empty(shape, dtype), empty((shape[0], 1))
        return normal(shape, dtype), _pair(shape[1], dtype)[1], _EPS, *outputs

    return Case(
        _label("rms_norm", shape, dtype), "aclnnRmsNorm", arguments,
        lambda torch, x, weight, eps, *_: torch.rms_norm(x, shape[1:], weight, eps),
    )  # fmt: skip


def _group(shape: Shape, dtype: str = "float32", last: bool = False, back: bool = False) -> Case:
    sizes, statistic = (*shape[:2], math.prod(shape[2:]), 32), (shape[0], 32)

    def arguments() -> tuple[Any, ...]:
        x, out = _image(shape, dtype, last, 0), _image(shape, dtype, last)
        bias, weight = _pair(shape[1], dtype)
        if not back:
            return x, weight, bias, *sizes, _EPS, out, empty(statistic), empty(statistic)
        inputs = _image(shape, dtype, last, 1), x, *_pair(statistic, dtype), weight
        return *inputs, *sizes, _ALL, out, empty(shape[1], dtype), empty(shape[1], dtype)

    def peer(torch: Any, *given: Any) -> Any:
        if back:
            return torch.ops.aten.native_group_norm_backward.default(*given[:10])
        return torch.native_group_norm(*given[:8])

    name = _label("group_norm" + "_backward" * back, shape, dtype, last)
    return _case(name, "aclnnGroupNorm" + "Backward" * back, arguments, peer)


def _batch(shape: Shape, dtype: str = "float32", last: bool = False, train: bool = True) -> Case:
    def arguments() -> tuple[Any, ...]:
        (bias, weight), running = _pair(shape[1], "float32"), _pair(shape[1], "float32")
        outputs = _image(shape, dtype, last), empty(shape[1]), empty(shape[1])
        return _image(shape, dtype, last, 0), weight, bias, *running, train, 0.1, _EPS, *outputs

    def peer(torch: Any, *given: Any) -> None:
        torch.native_batch_norm(*given[:8], out=given[8:])

    return Case(
        _label(f"batch_norm {'training' if train else 'inference'}", shape, dtype, last),
        "aclnnBatchNorm", arguments, peer,
        judge=lambda torch, *given: (*given[3:5], torch.native_batch_norm(*given[:8])[0]),
    )  # fmt: skip


def _batch_backward(shape: Shape, dtype: str = "float32", last: bool = False) -> Case:
    def arguments() -> tuple[Any, ...]:
        tensors, saved = (_image(shape, dtype, last, k) for k in (0, 1)), _pair(shape[1], "float32")
        outputs = _image(shape, dtype, last), empty(shape[1]), empty(shape[1])
        return *tensors, saved[1], None, None, *saved, True, _EPS, _ALL, *outputs

    return Case(
        _label("batch_norm_backward", shape, dtype, last), "aclnnBatchNormBackward", arguments,
        lambda torch, *given: torch.ops.aten.native_batch_norm_backward.default(*given[:10]),
    )  # fmt: skip


_RESNET, _UNET = (16, 64, 56, 56), (2, 320, 64, 64)

CASES = [
    _layer((1024, 768)),
    _layer((20001, 97)),
    _layer((1024, 4096), "float16"),
    _layer_backward((1024, 768)),
    _layer_backward((1577, 1001), "bfloat16"),
    _rms((512, 4096)),
    _rms((333, 2049), "bfloat16"),
    _group(_UNET),
    _group(_UNET, last=True),
    _group((8, 256, 27, 27), "float16"),
    _group(_UNET, back=True),
    _group(_UNET, last=True, back=True),
    _batch(_RESNET),
    _batch(_RESNET, last=True),
    _batch((32, 512, 7, 7), "bfloat16"),
    _batch((1000, 1001)),
    _batch(_RESNET, train=False),
    _batch((8, 200, 29, 29), "float16", last=True, train=False),
    _batch_backward(_RESNET),
    _batch_backward(_RESNET, last=True),
]
