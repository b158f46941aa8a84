"""The limits that Linux's control groups, of version 1 or 2, put on this process."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MOUNT = Path("/sys/fs/cgroup")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _folders(controller: str) -> Iterator[Path]:
    """Those of this process's group and of all above it, since each of their limits holds."""
    groups = {"": "/", controller: "/"}  # version 2 names no controller
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, names, path = line.split(":", 2)
        groups |= {name: path for name in names.split(",") if name in groups}
    for name, path in groups.items():
        group = PurePosixPath(path.lstrip("/"))
        yield from (_MOUNT / name / level for level in (group, *group.parents))


def _numbers(folder: Path, *files: str) -> list[int]:
    """Empty where there is no limit, which is written as "max" or -1."""
    words = [word for file in files for word in _text(folder / file).split()]
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []


def cpu_limit() -> float:
    """How many cores' worth of time the process and the rest of its group get, or infinity."""
    layouts = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    found = (_numbers(folder, *files) for folder in _folders("cpu") for files in layouts)
    return min((pair[0] / pair[1] for pair in found if len(pair) == 2), default=math.inf)


def memory_limit() -> float:
    """In bytes, or infinity."""
    files = "memory.max", "memory.limit_in_bytes"
    found = (size for folder in _folders("memory") for size in _numbers(folder, *files))
    return min(found, default=math.inf)
