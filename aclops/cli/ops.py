"""`python -m aclops ops [NAME]`."""

from __future__ import annotations

import argparse
import itertools
import textwrap

from aclops.cli.describe import call_line, documentation, dtype_line, gradient_line
from aclops.core.names import suggestion
from aclops.core.status import bad_parameter
from aclops.ops import catalogue
from aclops.ops.declare import Operator


def _list(operators: list[Operator]) -> None:
    for family, members in itertools.groupby(operators, lambda operator: operator.family):
        print(f"{family}:")
        for operator in members:
            name = operator.name if operator.python_form else ""
            lines = textwrap.wrap(" ".join(operator.c_forms), 66) or [""]
            print(f"  {name:30} " + f"\n{'':33}".join(lines))


def _show(operator: Operator) -> None:
    print(*map(call_line, catalogue.forms(operator)), sep="\n")
    print(f"\n{documentation(operator)}\n\ndtypes: {dtype_line(operator)}")
    print(f"gradient: {gradient_line(operator) or 'no rule'}")


def named(given: str, operators: list[Operator]) -> tuple[Operator | None, list[Operator]]:
    """The operator and the family that have this name. One of them exists."""
    known = {form.name.lower(): form.operator for o in operators for form in catalogue.forms(o)}
    name = given.removesuffix("GetWorkspaceSize").lower()
    family = [operator for operator in operators if name in ("", operator.family)]
    found = known.get(name) or known.get(f"aclnn{name}")
    if not (found or family):
        names = [form.name for operator in operators for form in catalogue.forms(operator)]
        hint = suggestion(given, names)
        raise bad_parameter(f"there is no operator or family called {given!r}{hint}")
    return found, family


def run(options: argparse.Namespace) -> int:
    found, family = named(options.name or "", catalogue.operators())
    if found:
        _show(found)
        print()
    _list(family)
    return 0
