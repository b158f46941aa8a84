"""Collects the LLVM IR of the function that is being traced."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# One lock covers tracing, compiling and loading. A fork waits for it, so that the child
# never inherits LLVM in the middle of a change.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_open: list[Function] = []


class Function:
    """The text of one function, and the declarations that it needs."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.globals: dict[str, str] = {}
        self._names = 0

    def fresh(self) -> str:
        self._names += 1
        return f"t{self._names}"

    def finish(self, name: str, returns: str, parameters: Sequence[str]) -> tuple[str, str]:
        """The function's symbol and module. The symbol holds a digest of the code.

        Parameters are called %a0, %a1 and so on.
        """
        head = ", ".join(f"{type_} %a{k}" for k, type_ in enumerate(parameters))
        body = "\n".join([f"({head}) nounwind {{", *self.allocas, *self.lines, "}"])
        rest = "\n".join(self.globals.values())
        digest = hashlib.blake2b(f"{returns}{body}{rest}".encode(), digest_size=16).hexdigest()
        symbol = f"{name}_{digest}"
        return symbol, f"define {returns} @{symbol}{body}\n{rest}\n"


@contextmanager
def function() -> Iterator[Function]:
    """Traces into a new function."""
    with LOCK:
        depth = len(_open)
        try:
            _open.append(Function())
            yield _open[-1]
        finally:
            del _open[depth:]


def current() -> Function:
    return _open[-1]


def emit(instruction: str) -> None:
    """Adds an instruction that has no value, or a label."""
    _open[-1].lines.append(instruction)


def assign(instruction: str) -> str:
    """Adds an instruction and names its value."""
    name = "%" + _open[-1].fresh()
    _open[-1].lines.append(f"{name} = {instruction}")
    return name


def alloca(type_: str) -> str:
    """Stack memory that lasts for the whole call."""
    name = "%" + _open[-1].fresh()
    _open[-1].allocas.append(f"{name} = alloca {type_}, align 64")
    return name


def call(returns: str, callee: str, *arguments: tuple[str, str]) -> str:
    """Calls a symbol, or a pointer if `callee` starts with %. An argument is (type, value)."""
    if not callee.startswith("%"):
        types = ", ".join(type_ for type_, _ in arguments)
        callee = f'@"{callee}"'
        _open[-1].globals[callee] = f"declare {returns} {callee}({types})"
    text = f"call {returns} {callee}({', '.join(f'{t} {v}' for t, v in arguments)})"
    if returns == "void":
        emit(text)
        return ""
    return assign(text)
