"""One line that says what is compiling, in a terminal or a notebook, and goes when that ends."""

from __future__ import annotations

import os
import shutil
import sys
import time
from contextlib import suppress
from typing import Any

from aclops.core.status import bad_parameter

# Compiles less than this apart are counted as one wait, which shows once it has lasted so long.
_GAP_SECONDS, _PATIENCE_SECONDS = 1.0, 0.5


def _setting() -> str:
    text = os.environ.get("ACLOPS_PROGRESS", "")
    if text not in ("", "0", "1"):
        raise bad_parameter(f"ACLOPS_PROGRESS is {text!r}, not 0 or 1")
    return text


def _cell() -> int | None:
    """The number of the notebook cell that is running."""
    shell: Any = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return int(shell.execution_count) if hasattr(shell, "kernel") else None


class Line:
    def __init__(self) -> None:
        self.is_muted = False
        self._count, self._start, self._latest = 0, 0.0, -_GAP_SECONDS
        self._is_shown = False
        self._output: tuple[int | None, Any] = None, None  # a cell, and our place under it

    def advance(self, kernel: str, caller: str, is_slow: bool) -> None:
        now, setting = time.monotonic(), _setting()
        if now - self._latest > _GAP_SECONDS:
            self._count, self._start = 0, now
        self._count, seconds = self._count + 1, now - self._start
        if self.is_muted or setting == "0" or not (is_slow or seconds >= _PATIENCE_SECONDS):
            return
        purpose = kernel.strip("_") + f" for {caller}" * (caller != kernel)
        text = f"aclops: compiling kernel {self._count} ({seconds:.1f} s so far): {purpose}"
        self._is_shown = True
        self._write("".join(c if c.isprintable() else "?" for c in text), logs=setting == "1")

    def touch(self) -> None:
        self._latest = time.monotonic()

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            self._write("", logs=False)

    def _write(self, text: str, *, logs: bool) -> None:
        if (cell := _cell()) is not None:
            bundle = {"text/plain": text} if text else {"text/plain": "", "text/html": ""}
            if cell == self._output[0]:
                self._output[1].update(bundle, raw=True)
            else:
                display = sys.modules["IPython"].display.display
                self._output = cell, display(bundle, raw=True, display_id=True)
            return
        with suppress(AttributeError, OSError, ValueError):  # there is none, or it is closed
            if sys.stderr.isatty():
                width = shutil.get_terminal_size().columns - 1
                print(f"\r\x1b[K{text[:width]}", end="", file=sys.stderr, flush=True)
            elif logs:
                print(text, file=sys.stderr, flush=True)


line = Line()
