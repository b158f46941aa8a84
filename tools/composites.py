"""The composites' stubs, and their part of the operator reference."""

from __future__ import annotations

import inspect

from aclops.composite.catalogue import ALIASES, COMPOSITES, FAMILIES

_HEAD = """\
## Composites

These have PyTorch's names and meanings, and no C form. A view shares its input's memory. Each
other one is a [compiled function](graphs.md) of the operators above: it takes `out=` and `stream=`,
is traced for each new shape, and is differentiable where those operators are.
"""


def _parameters(name: str) -> list[inspect.Parameter]:
    return [p.replace(annotation=p.empty) for p in COMPOSITES[name].signature.parameters.values()]


def stub(name: str) -> str:
    added = [] if COMPOSITES[name].is_view else ["out", "stream"]
    extra = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in added]
    found = [p.replace(annotation="_t.Argument") for p in (*_parameters(name), *extra)]
    signature = str(inspect.Signature(found)).replace("'_t.Argument'", "_t.Argument")
    return f'def {name}{signature} -> _t.Results:\n    """{_summary(name)} """'


def _summary(name: str) -> str:
    return " ".join((COMPOSITES[name].body.__doc__ or "").split())


def section() -> list[str]:
    lines = [_HEAD]
    for family in FAMILIES:
        lines += [f"{family.__doc__}\n", "| Function | Gives |", "|---|---|"]
        for name, composite in sorted(COMPOSITES.items()):
            if composite.body.__module__ == family.__name__:
                meaning = _summary(name).replace("|", "\\|")
                lines.append(f"| `{name}{inspect.Signature(_parameters(name))}` | {meaning} |")
        lines.append("")
    pairs = ", ".join(f"`{alias}` (`{name}`)" for alias, name in sorted(ALIASES.items()))
    return [*lines, f"Second names: {pairs}.\n"]
