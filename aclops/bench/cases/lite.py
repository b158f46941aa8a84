"""Lite models against onnxruntime, with the same weights. Each side has its own layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import aclops
from aclops.bench.case import Case, empty, normal
from aclops.bench.networks import CLASSES, IMAGE, NETWORKS, as_lite, as_onnx


@dataclass(frozen=True)
class _Prediction(Case):
    """`operator` names the network. The arguments are the image and the output."""

    def outputs(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[1]]

    def runner(self, arguments: Sequence[Any]) -> tuple[Callable[[], None], int]:
        (image, out), model = arguments, aclops.lite.Model(as_lite(NETWORKS[self.operator]()))

        def run() -> None:
            out[...] = model.predict(image)[0]

        plan = model._plan()
        assert plan is not None
        return run, plan.launch._program.workspace


def _by_onnxruntime(name: str, torch: Any, image: Any, _: Any) -> Callable[[], Any]:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = runtime.InferenceSession(as_onnx(NETWORKS[name]()), options)
    return partial(session.run, None, {"value0": image.permute(0, 3, 1, 2).contiguous().numpy()})


CASES: list[Case] = [
    _Prediction(
        f"{name} at 224x224",
        name,
        lambda: (normal(IMAGE), empty((1, CLASSES))),
        prepared=partial(_by_onnxruntime, name),
        peer="onnxruntime",
    )
    for name in NETWORKS
]
