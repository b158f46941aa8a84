"""Packages with the names of those for Ascend, such as `torch_npu`. They are off until enabled."""

from __future__ import annotations

import os
import sys
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path

__all__ = ["enable"]
_SITE = Path(__file__).parent / "site"


def enable() -> None:
    """Makes the drop-in packages importable, here and in child processes started from now on."""
    site = str(_SITE)
    others = [entry for entry in sys.path if Path(entry).resolve() != _SITE.resolve()]
    for package in _SITE.glob("*/__init__.py"):
        name = package.parent.name
        for finder in sys.meta_path:  # an editable install may have its own
            real = finder.find_spec(name, others if finder is PathFinder else None)
            if real and real.origin and Path(real.origin).resolve() != package.resolve():
                raise ImportError(
                    f"a real {name} is installed, at {real.origin}: use an environment without it"
                )
    if len(others) == len(sys.path):
        sys.path.append(site)
        invalidate_caches()
    inherited = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*inherited, site]))
    if "torch" in sys.modules:  # too late for its entry point
        import_module("torch_npu")
