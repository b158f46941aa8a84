"""Compiled functions. Each is written once, for the functions of aclops or of PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import aclops
from aclops.bench.case import Case, CompiledCase, empty, normal

_WIDTHS = (64, 128, 256, 512)


def _chain(library: Any, x: Any, y: Any) -> Any:
    """Eight operators."""
    return library.tanh(library.abs(x * y + 0.5) - x) * y / 3 + x


def _by_numexpr(torch: Any, x: Any, y: Any, out: Any) -> Callable[[], Any]:
    numexpr = import_module("numexpr")
    numexpr.set_num_threads(torch.get_num_threads())
    names = {"x": x.numpy(), "y": y.numpy(), "half": np.float32(0.5), "three": np.float32(3)}
    text, target = "tanh(abs(x * y + half) - x) * y / three + x", out.numpy()
    return lambda: numexpr.evaluate(text, names, out=target)


def _by_torch_compile(torch: Any, x: Any, y: Any, _: Any) -> Callable[[], Any]:
    return partial(torch.compile(partial(_chain, torch)), x, y)


def _chain_case(peer: str, prepared: Any) -> Case:
    return CompiledCase(
        f"chain of 8 on 4M floats, against {peer}",
        "compile",
        lambda: (normal(1 << 22), normal(1 << 22, seed=1), empty(1 << 22)),
        prepared=prepared,
        peer=peer,
        judge=lambda torch, x, y, _: _chain(torch, x, y),
        function=partial(_chain, aclops),
    )


def _resnet_weights() -> dict[str, Any]:
    shapes = {"stem": (64, 3, 7, 7)}
    for stage, (narrow, wide) in enumerate(zip((64, *_WIDTHS), _WIDTHS, strict=False)):
        shapes |= {f"{stage}.{k}": (wide, wide if k else narrow, 3, 3) for k in range(4)}
        shapes |= {f"{stage}.skip": (wide, narrow, 1, 1)} if stage else {}
    weights: dict[str, Any] = {"head": [normal((1000, 512)), normal(1000)]}
    for name, shape in shapes.items():
        mean, spread, scale, shift = normal((4, shape[0])) / 8
        filters = normal(shape) / np.float32(np.prod(shape[1:]) ** 0.5)
        weights[name] = [filters, mean, 1 + abs(spread), 1 + scale, shift]
    return weights


def _resnet(library: Any, x: Any, weights: dict[str, Any]) -> Any:
    def layer(x: Any, name: str, stride: int = 1) -> Any:
        filters, *norm = weights[name]
        x = library.conv2d(x, filters, None, stride, filters.shape[2] // 2)
        return library.batch_norm(x, *norm)

    x = library.max_pool2d(library.relu(layer(x, "stem", 2)), 3, 2, 1)
    for stage in range(len(_WIDTHS)):
        for k in (0, 2):
            stride = 2 if stage and not k else 1
            y = layer(library.relu(layer(x, f"{stage}.{k}", stride)), f"{stage}.{k + 1}")
            x = library.relu(y + (layer(x, f"{stage}.skip", 2) if stride > 1 else x))
    return library.linear(x.mean((2, 3)), *weights["head"])


def _eager_resnet(channels_last: bool) -> Callable[..., Callable[[], Any]]:
    def prepare(torch: Any, x: Any, weights: dict[str, Any], _: Any) -> Callable[[], Any]:
        order = torch.channels_last if channels_last else torch.contiguous_format

        def laid_out(tensor: Any) -> Any:
            return tensor.contiguous(memory_format=order) if tensor.ndim == 4 else tensor

        weights = {name: list(map(laid_out, tensors)) for name, tensors in weights.items()}
        run = torch.inference_mode()(_resnet)
        return partial(run, torch.nn.functional, laid_out(x), weights)

    return prepare


CASES = [
    _chain_case("eager", lambda torch, x, y, _: partial(_chain, torch, x, y)),
    _chain_case("numexpr", _by_numexpr),
    _chain_case("torch.compile", _by_torch_compile),
    CompiledCase(
        "ResNet-18 batch 1",
        "compile",
        lambda: (normal((1, 3, 224, 224)), _resnet_weights(), empty((1, 1000))),
        prepared=(_eager_resnet(False), _eager_resnet(True)),
        flops=3.63e9,
        function=partial(_resnet, aclops),
        constants=(1,),
    ),
]
