"""The backward pass runs on the thread that asks for it, and on that thread's current streams."""

from __future__ import annotations

from typing import Any

import torch

from aclops.acl import streams as acl
from aclops.executor.stream import Stream
from aclops.npu import state


def _first_node(roots: Any) -> int:
    """The number of the earliest node of a graph."""
    nodes = [root.grad_fn if isinstance(root, torch.Tensor) else root.node for root in roots]
    seen = set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
    return min((node._sequence_nr() for node in seen), default=1 << 64)


def _forward_streams(roots: Any) -> list[tuple[Stream, Stream]]:
    """Each other stream that may have run part of the forward pass, with the current one."""
    latest = state.chosen.latest_nodes
    pairs = [(other, state.current_stream(other._device)) for other in latest]
    pairs = [(a, b) for a, b in pairs if a is not b and a._capture is b._capture and a._live]
    first = _first_node(roots) if pairs else 0
    return [pair for pair in pairs if latest[pair[0]] >= first]


def _order(earlier: Stream, later: Stream) -> None:
    event = acl.Event()
    state.succeed(acl.aclrtRecordEvent(event, earlier))
    state.succeed(acl.aclrtStreamWaitEvent(later, event))


class _EngineOfTheCaller:
    """PyTorch would run each node on its forward stream. Waits on both sides stand in for that."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        pairs = _forward_streams(tensors)
        for forward, current in pairs:
            _order(forward, current)
        try:
            with torch.autograd.set_multithreading_enabled(False):
                return self._engine.run_backward(tensors, *args, **kwargs)
        finally:
            for forward, current in pairs:  # it will reuse the memory of the saved tensors
                _order(current, forward)


_variable = torch.autograd.Variable
_variable._execution_engine = _EngineOfTheCaller(_variable._execution_engine)
