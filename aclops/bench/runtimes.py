"""onnxruntime and OpenVINO as peers. Both would report their use over the network by default."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any


def onnxruntime(model: bytes, threads: int, inputs: Mapping[str, Any]) -> Callable[[], Any]:
    """A function that runs an ONNX model on these inputs, and gives its outputs."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return partial(runtime.InferenceSession(model, options).run, None, inputs)


def openvino(model: bytes, threads: int, inputs: Mapping[str, Any]) -> Callable[[], Any]:
    """The same. Floats stay float32, also where it would choose bfloat16."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then takes a stub
    core = import_module("openvino").Core()
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    # Pinning would move the calling thread too, which the other sides share.
    settings |= {"INFERENCE_NUM_THREADS": str(threads), "ENABLE_CPU_PINNING": "NO"}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
