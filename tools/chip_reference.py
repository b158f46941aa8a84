"""The page of the chips and their rules."""

from __future__ import annotations

from collections.abc import Iterable

from aclops.checker.chips.table import Rule, own

HEAD = """\
<!-- Generated from aclops/checker/chips/table.toml by tools/generate.py. -->
# The rules of each chip

[Checking for a chip](chips.md) says how to use these, and how to read a condition. They come from
public reports, and from what three permissively licensed clients work around: op-plugin
(BSD-3-Clause), ggml (MIT) and vllm-ascend (Apache-2.0). None was tried on a chip by this project,
and **a call that no rule covers may still be refused**.
"""


def _table(heading: str, columns: str, rows: Iterable[Iterable[str]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in (columns.split(", "), *rows)]
    return [f"## {heading}\n", lines[0], "|---" * len(columns.split(", ")) + "|", *lines[1:], ""]


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _calls(rule: Rule) -> str:
    calls = "every operator" if rule.operators == ("*",) else _code(rule.operators)
    return calls + f"; from {', '.join(rule.callers)}" * bool(rule.callers)


def _case(rule: Rule) -> str:
    dtypes = "all but " * bool(rule.only) + ", ".join(rule.refuses or rule.only or rule.takes)
    parts = [dtypes + f" in {_code(rule.arguments)}" * bool(rule.arguments)] * bool(dtypes)
    return ", when ".join(parts + ([f"`{rule.when.text}`"] if rule.when else [])) or "always"


def _evidence(rule: Rule) -> str:
    source = rule.source.replace("*", r"\*").replace("_", r"\_")
    return f"{rule.evidence} ({source})" if rule.evidence else source


def page() -> str:
    table = own()
    chips = (
        (f"`{name}`", f"{model.chip.memory >> 30} GiB", model.source)
        for name, model in table.models.items()
    )
    lines = [HEAD, *_table("Chips", "Chip, Memory, Source", chips)]
    for heading, key in {"Every chip": (), **{f"{n} only": (n,) for n in table.models}}.items():
        rules = [rule for rule in table.rules if rule.chips == key and not rule.takes]
        rows = (
            (f"`{r.name}`", _calls(r), _case(r), r.certainty, _evidence(r), r.cure) for r in rules
        )
        lines += _table(heading, "Rule, Calls, Refused, Certainty, Evidence, Cure", rows)
    assert all(len(rule.chips) <= (not rule.takes) for rule in table.rules), "a rule has no section"
    rows = ((_calls(rule), _case(rule), _evidence(rule)) for rule in table.rules if rule.takes)
    return "\n".join(
        lines + _table("Exceptions to the likely rules", "Calls, Take, Evidence", rows)
    )
