"""Finds an operator by name, importing only the module that declares it."""

from __future__ import annotations

import pkgutil
from importlib import import_module
from pathlib import Path

from aclops.ops.declare import Form, Operator, declared


def operators() -> list[Operator]:
    """Every declaration."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], "aclops.ops."):
        import_module(module.name)
    return sorted(declared, key=lambda operator: (operator.family, operator.name.lstrip("_")))


def forms(operator: Operator) -> list[Form]:
    return [*filter(None, [operator.python_form]), *operator.c_forms.values()]


def find(name: str) -> Form | None:
    """The form with a Python or C name."""
    from aclops.ops._registry import MODULES

    module = next((module for module, names in MODULES.items() if name in names.split()), None)
    if module:
        import_module(f"aclops.ops.{module}")
    # The index is generated, and is behind while an operator is being written.
    nearby = [o for o in declared if o.infer.__module__ == f"aclops.ops.{module}"]
    return _among(nearby, name) or _among(operators(), name)


def _among(candidates: list[Operator], name: str) -> Form | None:
    return next((form for o in candidates for form in forms(o) if form.name == name), None)
