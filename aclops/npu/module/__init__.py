"""`torch.npu`."""

from __future__ import annotations

from typing import Any

from aclops.executor.device import devices, thread
from aclops.executor.stream import live_streams
from aclops.npu import state

_initialized = True


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return len(devices)


def current_device() -> int:
    return thread.device.number


def synchronize(device: Any = None) -> None:
    for stream in live_streams([state.device_of(device)]):
        state.synchronize(stream)


def manual_seed_all(seed: int) -> None:
    for generator in state.generators:
        generator.manual_seed(seed)
