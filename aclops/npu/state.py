"""Each thread's current device and streams, and each device's random generator."""

from __future__ import annotations

import os
import threading
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import torch

from aclops.core.status import AclError
from aclops.executor.context import default_stream
from aclops.executor.device import Device, devices, thread
from aclops.executor.errors import take_message
from aclops.executor.stream import Stream


class _Thread(threading.local):
    def __init__(self) -> None:
        self.streams: dict[Device, Stream] = {}
        # Autograd numbers its nodes. For a stream that is not current, the last that it had.
        self.latest_nodes: dict[Stream, int] = {}
        self.first_nodes: dict[Device, int] = {}  # the same for the first of each current stream
        self.seed: Any = None  # a tensor to draw seeds into


chosen = _Thread()
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_modes = torch._C._is_torch_function_mode_enabled
# By thread, while it compiles a graph. Its new tensors have no memory, and `F` records its calls.
traces: dict[int, Any] = {}


class Generator(torch._C.Generator):  # type: ignore[misc]
    """A generator of the CPU's kind, from which each random operator on npu draws its seed."""

    def __new__(cls, device: Any = None) -> Any:
        self = super().__new__(cls)
        self._index = device if isinstance(device, int) else torch.device(device or "npu").index
        return self

    def __reduce__(self) -> Any:
        return Generator, (self._index,), self.get_state()

    def __setstate__(self, saved: Any) -> None:
        self.set_state(saved)

    @property
    def device(self) -> Any:
        return torch.device("npu", self._index)

    def clone_state(self) -> Any:
        return Generator(self._index).set_state(self.get_state())


generators = [Generator(device.number) for device in devices]
for _generator in generators:
    _generator.seed()
# For each capture, the mark that stands for each seed, with the generator to draw it from.
captured_draws: WeakKeyDictionary[Any, dict[int, Any]] = WeakKeyDictionary()


def _refuse_in_a_trace(what: str) -> None:
    """A launch would not repeat it. The compiler then runs that operator eagerly."""
    if threading.get_ident() in traces:
        raise RuntimeError(f"{what} cannot be compiled")


def next_seed(generator: Any) -> int:
    """No mode of the user's sees the draw. Hiding it costs more than making it."""
    if chosen.seed is None or _dispatch_modes() or _has_function_modes():
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            if chosen.seed is None:
                with torch.inference_mode(False):
                    chosen.seed = torch.empty((), dtype=torch.int64, device="cpu")
            return int(chosen.seed.random_(generator=generator).item())
    seed: int = chosen.seed.random_(generator=generator).item()
    return seed


def draw_seed(generator: Any) -> int:
    """For one call. A capture gets a mark, in whose place each replay puts a seed."""
    if traces:
        _refuse_in_a_trace("drawing a seed")
    generator = generator or generators[thread.device.number]
    if (capture := current_stream(thread.device)._capture) is None:
        return next_seed(generator)
    if capture not in captured_draws:
        raise RuntimeError("only torch.npu.NPUGraph can capture a random operator")
    mark = int.from_bytes(os.urandom(7)) | 1 << 62
    captured_draws[capture][mark] = generator
    return mark


@lru_cache(256, typed=True)
def _named_device(which: Any) -> Device | None:
    if which is not None and not isinstance(which, int):
        which = torch.device(which)
        if which.type != "npu":
            raise ValueError(f"expected an npu device, but got {which}")
        which = which.index
    if which is None or which < 0:
        return None
    if which >= len(devices):
        count = len(devices)
        raise RuntimeError(f"npu:{which} does not exist: ACLOPS_DEVICES gives {count} of them")
    return devices[int(which)]


def device_of(which: Any) -> Device:
    """For an index, a string or a `torch.device`. Without an index, it is the current one."""
    return _named_device(which) or thread.device


def current_stream(device: Device) -> Stream:
    return chosen.streams.get(device) or default_stream(device)


def set_stream(stream: Stream) -> None:
    device, following = stream._device, torch.autograd._get_sequence_nr()
    if chosen.first_nodes.get(device, 0) != following:
        chosen.latest_nodes[current_stream(device)] = following - 1
    chosen.first_nodes[device], chosen.streams[device] = following, stream


def synchronize(stream: Stream, *, for_device: bool = False) -> None:
    """Raises a failure of the queued work as PyTorch would."""
    if traces:
        _refuse_in_a_trace("waiting for the stream")
    try:
        stream._settle() if for_device else stream.synchronize()
    except AclError as error:
        raise RuntimeError(str(error)) from None


def report_failure(stream: Stream) -> None:
    """The same without waiting."""
    try:
        stream._report()
    except AclError as error:
        raise RuntimeError(str(error)) from None


def succeed(*results: Any) -> Any:
    """Takes what a call of the runtime returns, and gives its value or raises."""
    if results[-1]:
        raise RuntimeError(take_message())
    return results[0]
