"""The generated files of `aclops.mindspore`: the lazy table, the stub and the list of entries."""

from __future__ import annotations

import inspect
import pkgutil
import re
import textwrap
from importlib import import_module
from typing import Any, NamedTuple

import aclops.mindspore
from aclops.mindspore.framework.primitive import Builtin, Primitive

NOTE = "Generated from the classes by tools/generate.py."
HEAD = f"""\
<!-- {NOTE} -->
# The entries of `aclops.mindspore.ops`

Each row gives the constructor's arguments, then the inputs, and says what is known to differ from
MindSpore. [The primitives on arrays](mindspore-primitives.md) has the rules that they share."""


class Entry(NamedTuple):
    section: str
    name: str
    module: str
    item: Any


def entries() -> list[Entry]:
    found: dict[str, Entry] = {}
    prefix = "aclops.mindspore."
    for _, path, _ in pkgutil.walk_packages(aclops.mindspore.__path__, prefix):
        module = import_module(path) if path not in (prefix + "ops", prefix + "_registry") else None
        scope = vars(module) if module else {}
        if "SECTION" not in scope:
            continue
        names = scope.get("__all__") or [
            name
            for name, item in scope.items()
            if isinstance(item, type) and issubclass(item, Primitive)
            if item.__module__ == path and not name.startswith("_")
        ]
        if set(names).isdisjoint(re.findall(r"\w+", scope["__doc__"].splitlines()[0])):
            raise SystemExit(f"the first line of {path} names none of its entries")
        for name in names:
            if name in found:
                raise SystemExit(f"{name} is in both {found[name].module} and {path}")
            section = getattr(scope[name], "_section", scope["SECTION"])
            section = scope.get("SECTIONS", {}).get(name, section)
            found[name] = Entry(section, name, path.removeprefix(prefix), scope[name])
    return sorted(found.values(), key=lambda entry: entry[:2])


def _parameters(function: Any, *, stub: bool = False) -> str:
    parts = []
    for p in inspect.signature(function).parameters.values():
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        value = p.default.__name__ if isinstance(p.default, type) else repr(p.default)
        default = "" if p.default is p.empty else " = ..." if stub else f"={value}"
        parts += [f"{stars}{p.name}{': _Any' * stub}{default}"] * (p.name != "self")
    return ", ".join(parts)


def _index(found: list[Entry]) -> str:
    lines = [f'"""The names that each module has. {NOTE}"""\n', "MODULES = {"]
    for module in sorted({entry.module for entry in found}):
        names = " ".join(entry.name for entry in found if entry.module == module)
        wrapped = textwrap.wrap(names, 100, initial_indent=" " * 8, subsequent_indent=" " * 8)
        lines += [f'    "{module}": """', *wrapped, '    """,']
    return "\n".join([*lines, "}", ""])


def _is_builtin(item: Any) -> bool:
    return isinstance(item, type) and issubclass(item, Builtin)


def _stub(found: list[Entry]) -> str:
    imports, classes = [f"# {NOTE}\n", "from typing import Any as _Any\n"], []
    for _, name, module, item in found:
        if not _is_builtin(item):
            imports += [f"from aclops.mindspore.{module} import {name} as {name}"]
            continue
        doc = '"""' + inspect.cleandoc(item.__doc__ or "").replace("\\", "\\\\") + ' """'
        parameters = ", ".join(filter(None, ["self", _parameters(item, stub=True)]))
        classes += [f"\nclass {name}(Primitive):", textwrap.indent(doc, "    ")]
        classes += [f"    def __init__({parameters}) -> None: ..."]
        classes += ["    def __call__(self, *inputs: _Any, **named: _Any) -> _Any: ..."]
    return "\n".join([*imports, *classes, ""])


def _reference(found: list[Entry]) -> str:
    lines, last = [HEAD], ""
    for section, name, _, item in found:
        if section != last:
            lines += [f"\n## {section}\n", "| Entry | What it does |", "|---|---|"]
        call, last = f"{name}({_parameters(item)})", section
        if isinstance(item, type) and issubclass(item, Primitive):
            call += f"({_parameters(item._compute if _is_builtin(item) else item.__call__)})"
        doc = " ".join((item.__doc__ or "").split()).replace("|", "\\|")
        lines += [f"| `{call.replace('DataType()', 'DataType')}` | {doc} |"]
    return "\n".join([*lines, ""])


def generated() -> dict[str, str]:
    found = entries()
    return {
        "aclops/mindspore/_registry.py": _index(found),
        "aclops/mindspore/ops.pyi": _stub(found),
        "docs/mindspore-entries.md": _reference(found),
    }
