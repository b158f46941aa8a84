"""What training needs to go on, beyond the nodes and their constants.

An export keeps it in constants that no node reads, so other runtimes pass over them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.lite.errors import need
from aclops.lite.file.records import FLOAT32, Graph

_PREFIX = "aclops."
_NAMES, _STEPS, _MOMENTUM = "loss_names", "virtual_batch", "norm_momentum"


@dataclass
class Progress:
    loss_names: Sequence[str] | None = None
    multiplier: int = 1  # the steps of a virtual batch
    pending: int = 0  # those since the last update
    divisor: int = 1  # of rates that nodes compute
    momentum: float | None = None  # of batch norms
    # By the optimizer's place among the optimizers, and the operand's among its inputs.
    operands: dict[str, Array] = field(default_factory=dict)

    def add_to(self, graph: Graph) -> None:
        values = dict(self.operands)
        if self.loss_names is not None:
            text = "".join(f"{name}\0" for name in self.loss_names).encode(errors="replace")
            values[_NAMES] = np.frombuffer(text, np.uint8)
        if self.multiplier > 1:
            values[_STEPS] = np.array([self.multiplier, self.pending, self.divisor], np.uint64)
        if self.momentum is not None:
            values[_MOMENTUM] = np.array([self.momentum], np.float64)
        for name, value in values.items():
            graph.constant(value, _PREFIX + name)


def _checked(values: dict[str, Array], name: str, dtype: Any, size: int | None = None) -> Any:
    value = values.pop(name)
    fits = value.dtype == dtype and size in (None, value.size)
    need(
        fits, f"tensor {_PREFIX + name[:200]!r} is corrupt: it is {value.dtype}{list(value.shape)}"
    )
    return value


def taken_from(graph: Graph) -> Progress:
    """Its tensors are left without data, so that they do not count as weights."""
    used = {*graph.outputs, *(number for node in graph.nodes for number in node.inputs)}
    values, found = {}, Progress()
    for number, tensor in enumerate(graph.tensors):
        if tensor.name.startswith(_PREFIX) and tensor.value is not None and number not in used:
            values[tensor.name.removeprefix(_PREFIX)], tensor.value = tensor.value, None
    if _NAMES in values:
        text = _checked(values, _NAMES, np.uint8).tobytes().decode(errors="replace")
        found.loss_names = tuple(text.split("\0")[:-1])
    if _STEPS in values:
        steps = _checked(values, _STEPS, np.uint64, 3).ravel().tolist()
        found.multiplier, found.pending, found.divisor = steps
        need(found.pending < found.multiplier and found.divisor, "the virtual batch is corrupt")
    if _MOMENTUM in values:
        found.momentum = _checked(values, _MOMENTUM, np.float64, 1).item()
        need(0 <= found.momentum <= 1, "the momentum of the virtual batch is corrupt")
    found.operands = {name: _checked(values, name, FLOAT32) for name in list(values)}
    return found
