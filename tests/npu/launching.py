"""Runs Python in a process for which nothing has enabled the drop-in packages."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments, path=(ROOT,), cwd=None, **settings):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))} | settings
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=600
    )


def printed(*arguments, **settings):
    result = python(*arguments, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
