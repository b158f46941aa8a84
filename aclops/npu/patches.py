"""What PyTorch cannot do for a device that is written in Python."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.binding import library


class _EngineOfTheCaller:
    """Runs a backward pass on the thread that asks for it, which has the current streams."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return self._engine.run_backward(*args, **kwargs)


def _can_share_a_parameter(self: Any, other: Any) -> bool:
    """So `module.to` keeps each parameter, and weights that are tied stay tied."""
    return all(t.layout == torch.strided and t.device.type in ("cpu", "npu") for t in (self, other))


_variable = torch.autograd.Variable
_variable._execution_engine = _EngineOfTheCaller(_variable._execution_engine)
for _key in ("PrivateUse1", "AutogradPrivateUse1"):
    library().impl("_has_compatible_shallow_copy_type", _can_share_a_parameter, _key)
