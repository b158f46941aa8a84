"""`python -m aclops ops [NAME]`."""

from __future__ import annotations

import argparse
import difflib
import itertools
import textwrap

from aclops.cli.describe import call_line, documentation, dtype_line, gradient_line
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


def run(options: argparse.Namespace) -> int:
    operators = catalogue.operators()
    known = {form.name.lower(): form.operator for o in operators for form in catalogue.forms(o)}
    name = (options.name or "").removesuffix("GetWorkspaceSize").lower()
    family = [operator for operator in operators if name in ("", operator.family)]
    if found := known.get(name) or known.get(f"aclnn{name}"):
        _show(found)
        print()
    if family:
        _list(family)
    elif not found:
        names = [form.name for operator in operators for form in catalogue.forms(operator)]
        near = difflib.get_close_matches(options.name, names)
        hint = f"; did you mean {' or '.join(near)}?" if near else ""
        raise bad_parameter(f"there is no operator or family called {options.name!r}{hint}")
    return 0
