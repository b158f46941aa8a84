"""The costs of calls from a C program, which from_c.c measures."""

from __future__ import annotations

import subprocess
import time
from pathlib import Path

from aclops.sdk import kit

WORKS = {
    "descriptor": "aclCreateTensor and destroy",
    "phases": "both phases and synchronise",
    "seen": "3 tensors, both phases, destroy",
    "unseen": "the same, at new addresses",
}


class Program:
    def __init__(self, root: Path) -> None:
        """It is built in a folder that holds a kit."""
        self._path = root / "from_c"
        flags = "-O2", "-Wall", "-Werror", f"-I{root}/include", f"-L{root}/lib64"
        source, links = Path(__file__).with_suffix(".c"), ("-lascendcl", "-lopapi")
        subprocess.run([*kit.compiler(), source, *flags, *links, "-o", self._path], check=True)

    def _number(self, measure: str, count: int) -> float:
        return float(subprocess.check_output([self._path, measure, str(count)]))

    def seconds(self, work: str, rounds: int) -> float:
        return self._number(work, 10 * rounds)

    def leaked_bytes(self, calls: int = 1_000_000) -> float:
        """How much the process grows over so many operators, each with its own descriptors."""
        return self._number("leak", calls)

    def start_seconds(self) -> float:
        """From a new process to its first result."""
        start = time.perf_counter()
        subprocess.run([self._path, "start"], check=True)
        return time.perf_counter() - start


def built_in(folder: str) -> Program:
    kit.write(root := Path(folder).absolute())
    return Program(root)
