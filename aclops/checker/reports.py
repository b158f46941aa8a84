"""What the checker reports, and the user's lines that it quotes."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import FrameType
from typing import Any

from aclops.checker import native
from aclops.graph.lines import Site

MAX_HAZARDS = 100  # distinct ones. A last entry counts the rest.
_CALLERS = 3
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep

Line = tuple[str, int]


def place(file: str, line: int) -> str:
    """An offset into a binary has no line."""
    return f"{file}:{line}" if line else file


@dataclass(frozen=True)
class Operation:
    """A call of aclops, at the user's file and line."""

    name: str
    file: str
    line: int
    callers: tuple[Line, ...] = ()  # from the nearest
    captured: Line | None = None  # where a graph recorded it, if the line is that of a replay

    def _located(self) -> Operation:
        """With files and lines in place of a C program's addresses."""
        (file, line), *callers = native.located([(self.file, self.line), *self.callers])
        captured = self.captured and native.located([self.captured])[0]
        return Operation(self.name, file, line, tuple(callers), captured)

    def __str__(self) -> str:
        lines = [f"{self.name} at {place(self.file, self.line)}"]
        if source := linecache.getline(self.file, self.line).strip():
            lines.append(f"    {source[:200]}")
        lines += [f"  called from {place(*caller)}" for caller in self.callers]
        if self.captured:
            lines.append(f"  captured at {place(*self.captured)}")
        return "\n".join(lines)


@dataclass
class Hazard:
    """One bug. `operations` has the calls that take part, in the order that they were made."""

    kind: str
    message: str
    operations: tuple[Operation, ...]
    count: int = 1  # how often these same lines did it
    rule: str = ""  # for `unportable`: the name by which it can be accepted
    certainty: str = ""  # and "known" or "likely"

    def __str__(self) -> str:
        times = f" ({self.count} times)" if self.count > 1 else ""
        lines = [f"  {line}" for call in self.operations for line in str(call).split("\n")]
        first, *rest = self.message.split("\n")
        return "\n".join([f"{self.kind}: {first}{times}", *rest, *lines])


class HazardError(RuntimeError):
    """What `aclops.check` found. Each of `hazards` has a `kind`, a `message` and `operations`."""

    __module__ = "aclops"

    def __init__(self, hazards: Sequence[Hazard]) -> None:
        super().__init__(hazards)
        self.hazards = list(hazards)

    def __str__(self) -> str:
        count = len(self.hazards)
        return "\n\n".join([f"{count} hazard{'s' * (count != 1)}", *map(str, self.hazards)])


@dataclass(eq=False)
class Findings:
    """The settings of one check, and what it has found."""

    strict: bool
    nan: bool
    profile: Any = None  # of the chip
    announce: Callable[[Hazard], None] | None = None
    hazards: list[Hazard] = field(default_factory=list)
    _known: dict[Hashable, Hazard] = field(default_factory=dict)

    def add(
        self, kind: str, message: str, *operations: Operation, count: int = 1, rule: str = "",
        certainty: str = "",
    ) -> None:  # fmt: skip
        if native.sources:
            operations = tuple(operation._located() for operation in operations)
        known = self._known.get((kind, operations, rule))
        if not known and len(self._known) >= MAX_HAZARDS:
            kind, message, operations = "more", f"only {MAX_HAZARDS} hazards are listed", ()
            known, rule, certainty = self._known.get((kind, operations, "")), "", ""
        if known:
            known.count += count
            return
        hazard = Hazard(kind, message, operations, count, rule, certainty)
        self._known[kind, operations, rule] = hazard
        self.hazards.append(hazard)
        if self.announce:
            self.announce(hazard)

    def take(self) -> list[Hazard]:
        """Gives the hazards so far, and starts again."""
        taken, self.hazards, self._known = self.hazards, [], {}
        return taken

    def has(self, kind: str) -> bool:
        return any(hazard.kind == kind for hazard in self.hazards)


@lru_cache(1024)
def origin_of(file: str) -> str:
    torch = (os.path.join(path, "") for path in getattr(sys.modules.get("torch"), "__path__", ()))
    if file.startswith((_PACKAGE, "<aclops ", *torch)):
        return "adapter"
    if f"-packages{os.sep}" in file:
        return "library"
    return "python" if file.startswith((_STANDARD, "<frozen ")) else "user"


def here(name: str) -> Operation:
    """The call that this thread is making. Its callers matter when it lies in a helper.

    If it lies deep in a library, the last of them is the user's line that led there.
    """
    lines: list[Line] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and (len(lines) <= _CALLERS or origin_of(lines[-1][0]) != "user"):
        code = frame.f_code
        origin = origin_of(code.co_filename)
        if lines and origin in ("library", "python") and origin_of(lines[-1][0]) == "user":
            break
        if origin in ("user", "library"):
            lines.append((code.co_filename, frame.f_lineno))
            if code.co_name == "<module>":
                break
        frame = frame.f_back
    if lines[_CALLERS + 1 :]:
        lines[_CALLERS:] = [lines[-1 if origin_of(lines[-1][0]) == "user" else _CALLERS]]
    if native.sources and not lines:
        lines = native.callers(_CALLERS + 1)
    (file, line), *callers = lines or [("<unknown>", 0)]
    return Operation(name, file, line, tuple(callers))


def traced_at(name: str, site: Site) -> Operation | None:
    """A call inside a compiled function. None if only aclops's own code led to it."""
    if not (lines := [line for line in site.lines if origin_of(line[0]) in ("user", "library")]):
        return None
    name = f"{name} (in the gradient)" if site.is_backward else name
    return Operation(name, *lines[0], tuple(lines[1 : _CALLERS + 1]))
