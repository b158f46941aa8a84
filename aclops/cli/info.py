"""`python -m aclops info`."""

from __future__ import annotations

import argparse
import platform
from importlib.metadata import version

import aclops
from aclops.codegen import cache, threads
from aclops.codegen.target import target


def run(_: argparse.Namespace) -> int:
    cpu, files = target(), cache.files()
    extras = {"FMA": cpu.has_fma, "float16 conversion": cpu.has_half, "masks": cpu.has_masks}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "llvmlite", "numpy"))
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    rows = {
        "aclops": f"{aclops.__version__} (Python {platform.python_version()}, {libraries})",
        "target": f"{cpu.cpu}, {cpu.triple}",
        "vectors": ", ".join([f"{8 * cpu.vector_bytes} bits", *(k for k in extras if extras[k])]),
        "threads": f"{threads.get_num_threads()}, {threads.driver_name()} driver",
        "cache": f"{cache.directory()} ({len(files)} kernels, {megabytes:.1f} MB)",
    }
    for name, text in rows.items():
        print(f"{name:8} {text}")
    return 0
