"""Sends graphs on npu from `torch.compile`'s default backend to ours. It does not load Dynamo."""

from __future__ import annotations

import gc
import os
import warnings
from types import FunctionType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from aclops.npu.fallback import is_ours

_inductor = torch._TorchCompileInductorWrapper.__call__


def _default_backend(self: Any, module: Any, inputs: Any, **options: Any) -> Any:
    values = [node.meta.get("example_value") for node in module.graph.nodes]
    if not any(map(is_ours, tree_leaves([inputs, values]))):
        return _inductor(self, module, inputs, **options)
    from aclops.npu.compiler.backend import backend

    if settings := ", ".join({**self.config, **(options.get("config_patches") or {})}):
        message = f"torch.compile's mode or options set {settings}, which only Inductor has"
        warnings.warn(f"{message}: they have no effect on npu", stacklevel=2)
    return backend(module, inputs)


def _hide_from_dynamo() -> None:
    """After a graph break, it would take our kernels and their callees for the user's code."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    ours = os.path.dirname(__path__[0]) + os.sep, "<aclops"
    for item in gc.get_objects():  # PyTorch alone holds some of the kernels
        if type(item) is FunctionType and item.__code__.co_filename.startswith(ours):
            frames.set_code_exec_strategy(item.__code__, skip)


torch._TorchCompileInductorWrapper.__call__ = _default_backend
_hide_from_dynamo()
