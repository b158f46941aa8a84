"""Lite models against onnxruntime and OpenVINO, with the same weights and the same precision.

Each side has its own layout. Without VNNI the peers' int8 sums may saturate, and ours do not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import aclops
from aclops.bench import runtimes
from aclops.bench.case import Case, empty, normal
from aclops.bench.networks import (
    CLASSES,
    IMAGE,
    NETWORKS,
    OnnxGraph,
    as_lite,
    as_onnx,
    in_int8,
    in_pytorch,
)  # fmt: skip
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write

_PEERS = runtimes.onnxruntime, runtimes.openvino
_PEER_NAMES = "onnxruntime, OpenVINO"
_INT8_TOLERANCE = 0.05  # from the float32 network


@dataclass(frozen=True)
class _Prediction(Case):
    """The arguments are the input and the output. `model` gives the file, from that input."""

    model: Callable[[Any], bytes] = bytes

    def outputs(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[1]]

    def runner(self, arguments: Sequence[Any]) -> tuple[Callable[[], None], int]:
        (x, out), model = arguments, aclops.lite.Model(self.model(arguments[0]))
        out[...] = model.predict(x)[0]

        def run() -> None:
            model.predict(x)  # as the peers do, it keeps its result where that is made

        plan = model._plan()
        assert plan is not None
        return run, plan.launch._program.workspace


def _classifier(name: str, is_int8: bool) -> Case:
    def model(image: Any) -> bytes:
        floats = as_lite(NETWORKS[name]())
        return in_int8(floats, image) if is_int8 else floats

    def prepared(peer: Any, torch: Any, image: Any, _: Any) -> Any:
        layers, x = NETWORKS[name](), image.permute(0, 3, 1, 2).contiguous().numpy()
        samples = in_pytorch(torch, layers, image) if is_int8 else ()
        return peer(as_onnx(layers, samples), torch.get_num_threads(), {"x": x})

    return _Prediction(
        f"{name} {'int8' if is_int8 else 'float32'} at 224x224", name,
        lambda: (normal(IMAGE), empty((1, CLASSES))), model=model,
        prepared=tuple(partial(prepared, peer) for peer in _PEERS), peer=_PEER_NAMES,
        judge=lambda torch, image, _: in_pytorch(torch, NETWORKS[name](), image)[-1],
        tolerance=_INT8_TOLERANCE if is_int8 else None,
    )  # fmt: skip


def _lstm(times: int, batch: int, units: int) -> Case:
    """One layer, from zero states, with its gates in ONNX's order."""
    state, shape = empty((1, batch, units)), (times, batch, units)

    def weights() -> list[Any]:
        shapes = (1, 4 * units, units), (1, 4 * units, units), (1, 8 * units)
        return [normal(s, seed=k) * (0.5 / units**0.5) for k, s in enumerate(shapes)]

    def model(_: Any) -> bytes:
        graph = Graph()
        operands = graph.input("x", shape), *weights(), state, state
        graph.outputs = graph.node("LSTM", *operands, results=3)[:1]
        return write(graph)

    def prepared(peer: Any, torch: Any, x: Any, _: Any) -> Any:
        graph = OnnxGraph()
        y = graph.node("LSTM", "x", *weights(), hidden_size=units)
        return peer(graph.serialised(shape, y), torch.get_num_threads(), {"x": x.numpy()})

    return _Prediction(
        f"LSTM float32 T{times} B{batch} H{units}", "LSTM",
        lambda: (normal(shape), empty((times, 1, batch, units))), model=model,
        prepared=tuple(partial(prepared, peer) for peer in _PEERS), peer=_PEER_NAMES,
    )  # fmt: skip


CASES: list[Case] = [
    *(_classifier(name, is_int8) for is_int8 in (False, True) for name in NETWORKS),
    _lstm(100, 1, 256),
    _lstm(50, 32, 256),
]
