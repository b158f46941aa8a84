"""The callers in a C program. They are kept as addresses, and looked up only for a report."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

FILE = "<native>"  # in place of a file's name, when the line is a return address
_LINK_MAP = 2  # RTLD_DL_LINKMAP
_SECONDS = 30

# One for each C library that has connected. It fills an array for this thread, and gives the count.
sources: dict[int, Callable[[Any, int], int]] = {}


def callers(most: int) -> list[tuple[str, int]]:
    """From the nearest. There are none outside a call from C."""
    addresses = (ctypes.c_uint64 * most)()
    for fill in tuple(sources.values()):
        if count := fill(addresses, most):
            return [(FILE, address) for address in addresses[:count]]
    return []


class _LinkMap(ctypes.Structure):
    _fields_ = (("bias", ctypes.c_uint64), ("name", ctypes.c_char_p))


@lru_cache(4096)
def _look_up(address: int) -> tuple[str, int, str]:
    """A file, a line and a function. Without debug information, a binary with an offset, and 0."""
    info, loaded = (ctypes.c_void_p * 4)(), ctypes.POINTER(_LinkMap)()
    if not ctypes.CDLL(None).dladdr1(
        ctypes.c_void_p(address), info, ctypes.byref(loaded), _LINK_MAP
    ):
        return hex(address), 0, ""
    binary = os.fsdecode(loaded[0].name) or os.path.realpath("/proc/self/exe")
    offset = hex(address - 1 - loaded[0].bias)  # inside the call, which may end its line
    try:
        command = ["addr2line", "-f", "-e", binary, offset]
        shown = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
        function, _, place = os.fsdecode(shown.stdout).partition("\n")
    except (OSError, subprocess.TimeoutExpired):
        function = place = ""
    if match := re.match(r"(.*):([1-9]\d*)( \(discriminator \d+\))?$", place):
        return match[1], int(match[2]), function
    return f"{binary}+{offset}", 0, function


def located(lines: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    """The first is always kept. Its callers end at `main`, or where the debug information does."""
    found: list[tuple[str, int]] = []
    for file, line in lines:
        function = ""
        if file == FILE:
            file, line, function = _look_up(line)
        if found and not line:
            break
        found.append((file, line))
        if function == "main":
            break
    return found
