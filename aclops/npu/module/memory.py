"""The allocator's statistics."""

from __future__ import annotations

from typing import Any

from aclops.npu import memory, state
from aclops.npu.memory import empty_cache

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
]  # fmt: skip


def _usage(device: Any) -> memory.Usage:
    memory.collect()
    return memory.usages[state.device_of(device).number]


def memory_allocated(device: Any = None) -> int:
    """The bytes of live tensors, each rounded up to 512."""
    return _usage(device).allocated


def max_memory_allocated(device: Any = None) -> int:
    return _usage(device).most_allocated


def memory_reserved(device: Any = None) -> int:
    """The bytes that the allocator holds, in use or cached."""
    return _usage(device).reserved


def max_memory_reserved(device: Any = None) -> int:
    return _usage(device).most_reserved


def reset_peak_memory_stats(device: Any = None) -> None:
    usage = _usage(device)
    usage.most_allocated, usage.most_reserved = usage.allocated, usage.reserved


def reset_accumulated_memory_stats(device: Any = None) -> None:
    usage = _usage(device)
    usage.retries = usage.failures = 0


def set_per_process_memory_fraction(fraction: float, device: Any = None) -> None:
    """Past that part of the total, the allocator raises OutOfMemoryError."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction is {fraction}, but must be from 0 to 1")
    _usage(device).limit = fraction * mem_get_info(device)[1]


memory_cached, max_memory_cached = memory_reserved, max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, Any]:
    usage = _usage(device)
    allocated = {"current": usage.allocated, "peak": usage.most_allocated}
    reserved = {"current": usage.reserved, "peak": usage.most_reserved}
    kinds = {"active_bytes": allocated, "allocated_bytes": allocated, "reserved_bytes": reserved}
    totals = {"num_alloc_retries": usage.retries, "num_ooms": usage.failures}
    return {kind: {"all": dict(counts)} for kind, counts in kinds.items()} | totals


def memory_stats(device: Any = None) -> dict[str, int]:
    """With PyTorch's keys, such as `allocated_bytes.all.peak`."""
    flat: dict[str, int] = {}
    for kind, entry in memory_stats_as_nested_dict(device).items():
        if isinstance(entry, dict):
            flat |= {f"{kind}.all.{when}": count for when, count in entry["all"].items()}
        else:
            flat[kind] = entry
    return flat


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    rows = [(key, n) for key, n in memory_stats(device).items() if not abbreviated or "peak" in key]
    return "\n".join(f"{key:28}{n:>18,}" for key, n in rows)


def memory_snapshot() -> list[dict[str, Any]]:
    """The allocator's segments, by address. It splits none, so each is one block."""
    memory.collect()
    idle = {block for home in memory._idle.values() for block in home}
    segments = []
    for address, block in sorted(memory.blocks.items()):
        size, used = block.bytes.size, 0 if block in idle else block.used
        only = {
            "address": address,
            "size": size,
            "state": "active_allocated" if used else "inactive",
        }
        sizes = {"total_size": size, "allocated_size": used, "active_size": used}
        segments.append(
            {"device": block.device.number, "address": address, **sizes, "blocks": [only]}
        )
    return segments


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The free and the total bytes. Without a chip's profile, devices share the machine's."""
    return state.device_of(device).memory_info()
