"""Builds and runs C programs against a kit."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/sdk/programs"
STRICT = "-Wall", "-Wextra", "-Werror"
LINKS = "-lascendcl", "-lnnopbase", "-lopapi"


def run(*command, status=0, seconds=120, **settings):
    """In an almost empty environment, which has no path to the library or to Python."""
    kept = {k: v for k, v in os.environ.items() if k.startswith(("ACLOPS_CACHE", "XDG_", "NUMBA_"))}
    environment = kept | {"PATH": os.defpath, "HOME": str(Path.home())} | settings
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True,
        errors="surrogateescape", timeout=seconds,
    )  # fmt: skip
    assert done.returncode == status, done.stdout + done.stderr
    return done


def build(kit, source, folder, *flags, links=LINKS):
    compiler = ("g++", "-std=c++17") if source.suffix == ".cpp" else ("gcc", "-std=gnu11")
    paths, program = (f"-I{kit}/include", f"-L{kit}/lib64"), folder / source.stem
    run(*compiler, *STRICT, *flags, source, *paths, *links, "-o", program, PATH=os.environ["PATH"])
    return program
