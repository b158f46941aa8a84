"""Reads a table of chips and rules: the project's own, or a user's."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from aclops.checker.chips import facts
from aclops.checker.chips.conditions import DTYPES, Condition
from aclops.core.names import suggestion
from aclops.core.status import AclError, invalid
from aclops.executor.device import Chip
from aclops.ops import catalogue

MAX_BYTES = 1 << 20
CALLERS = "c", "python", "torch", "torch_npu"
_RUNTIME = "aclrt", "aclmdl"
_GROUPS = {
    "complex": ("complex64", "complex128"),
    "integers": ("uint8", "int8", "int16", "int32", "int64"),
    "small-floats": tuple(sorted(name for name in DTYPES if name.startswith(("float4", "float8")))),
}
_TEXTS = "name", "when", "certainty", "evidence", "source", "cure"
_LISTS = "chips", "operators", "callers", "arguments", "refuses", "only", "takes"
_LATE = "Scalar", "Real", "Integer", "Scalars"


@dataclass(frozen=True, eq=False)
class Rule:
    """docs/chips.md says what the fields mean. An empty list restricts nothing."""

    name: str
    operators: tuple[str, ...]
    chips: tuple[str, ...] = ()
    callers: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    refuses: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    when: Condition | None = None
    certainty: str = "known"
    evidence: str = ""
    source: str = ""
    cure: str = ""

    def covers(self, names: Iterable[str]) -> bool:
        return any(_matches(name, pattern) for name in names for pattern in self.operators)

    @property
    def dtypes(self) -> frozenset[str]:
        """Those that it refuses, or takes."""
        words = self.refuses or self.only or self.takes
        named = frozenset(name for word in words for name in _GROUPS.get(word, [word]))
        return DTYPES - named if self.only else named


class Model(NamedTuple):
    chip: Chip
    like: str  # the chip of the project's table whose rules it has
    source: str


class Table(NamedTuple):
    models: dict[str, Model]
    rules: list[Rule]
    accepted: tuple[str, ...]


def _matches(name: str, pattern: str) -> bool:
    """`*` is every operator, and no call of the runtime."""
    return name.startswith(_RUNTIME) == pattern.startswith(_RUNTIME) and fnmatchcase(name, pattern)


def unknown(what: str, word: str, known: Collection[str]) -> AclError:
    if len(known) <= 30:
        return invalid(f"{what} {word!r} is not one of {', '.join(known)}")
    return invalid(f"{what} {word!r} is unknown{suggestion(word, known)}")


def _check_among(what: str, words: Iterable[str], known: Collection[str]) -> None:
    for word in words:
        if word not in known:
            raise unknown(what, word, known)


def words_of(value: Any, name: str) -> tuple[str, ...]:
    """A list of strings, or one with spaces or commas between its words."""
    if value in ((), ""):
        return ()
    entries = value if isinstance(value, list | tuple | set | frozenset) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise invalid(f"{name} is {value!r}, but must be a string or a list of strings")
    return tuple(word for entry in entries for word in re.findall(r"[^\s,]+", entry))


def _text(row: Mapping[str, Any], key: str) -> str:
    if not (isinstance(value := row.get(key), str) and value.strip()):
        raise invalid(f"{key} is {'missing' if value is None else repr(value)}, but must be text")
    return " ".join(value.split())


def _name(row: Mapping[str, Any]) -> str:
    if not re.fullmatch(r"[\w.-]+", name := _text(row, "name")):
        raise invalid(f"name is {name!r}, but may have only letters, digits, and . _ -")
    return name


def _model(row: Mapping[str, Any], known: Mapping[str, Model] | None) -> Model:
    own = ("soc_version", "has_bfloat16") if known is None else ("like",)
    _check_among("the key", row, ("name", "memory_gib", "source", *own))
    name, size = _name(row), row.get("memory_gib")
    if known is None:
        chip = Chip(name, int(row["memory_gib"] * 2**30), row["soc_version"], row["has_bfloat16"])
        return Model(chip, name, _text(row, "source"))
    _check_among("like", [like := _text(row, "like") if "like" in row else name], known)
    chip = known[like].chip._replace(name=name)
    if size is not None:
        if type(size) not in (int, float) or not 0 < size <= 1 << 20:
            raise invalid(f"memory_gib is {size!r}, but must be a number above 0, and at most 2^20")
        chip = chip._replace(memory=int(size * 2**30))
    return Model(chip, like, _text(row, "source") if "source" in row else "")


def _rule(row: Mapping[str, Any], chips: Collection[str], origin: str) -> Rule:
    _check_among("the key", row, (*_TEXTS, *_LISTS))
    given: dict[str, Any] = {"source": origin} | {k: _text(row, k) for k in _TEXTS if k in row}
    given |= {key: words_of(row[key], key) for key in _LISTS if key in row}
    for key in ("operators", *(key for key in _LISTS if key in row)):
        if not given.get(key):
            raise invalid(f"{key} is {'empty' if key in row else 'missing'}")
    kinds = [key for key in ("refuses", "only", "takes") if key in row]
    if len(kinds) > 1:
        raise invalid(f"it has both {kinds[0]} and {kinds[1]}, but may have only one")
    if "arguments" in row and not kinds:
        raise invalid("it has arguments, which needs refuses, only or takes")
    _check_among("the dtype", given[kinds[0]] if kinds else (), [*sorted(DTYPES), *_GROUPS])
    _check_among("the chip", given.get("chips", ()), chips)
    _check_among("the caller", given.get("callers", ()), CALLERS)
    _check_among("certainty", [given.get("certainty", "known")], ("known", "likely"))
    try:
        given["when"] = Condition(given["when"]) if "when" in given else None
    except ValueError as error:
        raise invalid(f"when {error}") from None
    operators = tuple(name.removesuffix("GetWorkspaceSize") for name in given["operators"])
    given |= {"name": _name(row), "operators": operators}
    return Rule(**given)


@cache
def _visible() -> dict[str, set[str]]:
    """For each name of an operator or a call of the runtime, what a rule can ask about it."""
    acl = import_module("aclops.acl")
    told = (
        n for n in acl.__all__ if n.startswith(_RUNTIME) and hasattr(getattr(acl, n), "__wrapped__")
    )
    found = {name: set(facts.OF_RUNTIME) for name in told}
    for operator in catalogue.operators():
        known = {name for name, p in operator.parameters.items() if p.kind not in _LATE}
        known |= {*facts.OF_OPERATORS, *facts.OF_ATTENTION * ("input_layout" in known)}
        for name in facts.names_of(operator):
            found.setdefault(name, set()).update(known)
    return found


def check_names(rule: Rule) -> None:
    """A misspelt name would silence the rule. This loads all the operators."""
    visible, known = _visible(), set[str]()
    for pattern in rule.operators:
        if not (names := [name for name in visible if _matches(name, pattern)]):
            raise unknown("the operator", pattern, visible)
        known = known.union(*map(visible.__getitem__, names))
    _check_among("the argument", rule.arguments, sorted(known))
    _check_among("in when, the name", rule.when.names if rule.when else (), sorted(known))
    if rule.dtypes and (calls := [p for p in rule.operators if p.startswith(_RUNTIME)]):
        raise invalid(f"it lists dtypes, but {calls[0]} takes no tensor")


def _rows(document: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    rows = document.get(key, [])
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise invalid(f"each {key} must start with [[{key}]]")
    return rows


def parsed(text: str, origin: str, base: Table | None) -> Table:
    """With a `base`, the text is a user's, and the result has both. The user's rules come first."""
    place = origin
    try:
        document = tomllib.loads(text)
        _check_among("the key", document, ("accept", "chip", "rule"))
        accepted = words_of(document.get("accept", ()), "accept")
        models, rules = dict(base.models if base else {}), list[Rule]()
        chip_rows, rule_rows = _rows(document, "chip"), _rows(document, "rule")
        for number, row in enumerate(chip_rows, 1):
            place = f"{origin}, chip {number}"
            model = _model(row, own().models if base else None)
            models[model.chip.name] = model
        taken = {rule.name for rule in base.rules} if base else set()
        for number, row in enumerate(rule_rows, 1):
            place = f"{origin}, rule {number}" + f" ({row.get('name')})" * ("name" in row)
            rules.append(rule := _rule(row, models, origin))
            if rule.name in taken:
                raise invalid("another rule has that name")
            taken.add(rule.name)
            if base:
                check_names(rule)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise invalid(f"{origin} is not valid TOML: {error}") from None
    except AclError as error:
        raise invalid(f"{place}: {error.message}") from None
    if base:
        return Table(models, rules + base.rules, base.accepted + accepted)
    return Table(models, rules, accepted)


def text_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise invalid(f"{path} has more than {MAX_BYTES} bytes of rules")
        return content.decode("utf-8-sig")
    except (OSError, ValueError) as error:
        raise invalid(f"the rules in {path} cannot be read as UTF-8 text: {error}") from None


@cache
def own() -> Table:
    return parsed(Path(__file__).with_name("table.toml").read_text("utf-8"), "aclops", None)
