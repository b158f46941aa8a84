"""One chip's rules, and what they say of a call."""

from __future__ import annotations

import os
import weakref
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from aclops.checker.chips import facts
from aclops.checker.chips.table import CALLERS, Rule, own, parsed, text_of, unknown, words_of
from aclops.checker.reports import Operation, traced_at
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.executor.program import Program
from aclops.graph.call import GraphCall
from aclops.ops.declare import Operator, declared

Files = tuple[tuple[str, str], ...]  # paths, with their texts


class Refusal(NamedTuple):
    rule: Rule
    detail: str  # what the rule saw
    inner: str = ""  # in a compiled function, the operator
    traced: Operation | None = None  # and its line


class _Match(NamedTuple):
    rule: Rule
    dtypes: dict[str, str]  # each with the first argument that has it
    detail: str


Verdict = Mapping[str, Sequence[Refusal]]  # by caller, and empty if no caller is refused


def _decided(matches: Sequence[_Match]) -> list[Refusal]:
    """A likely rule for a dtype gives way to any other evidence on that dtype, and to a known rule
    by which the chip lacks the operator."""
    is_lacked = any(m.rule.certainty == "known" and not (m.dtypes or m.rule.when) for m in matches)
    matches = [m for m in matches if not (is_lacked and m.dtypes and m.rule.certainty == "likely")]
    is_settled = (m for m in matches if m.rule.takes or m.rule.certainty == "known")
    settled, found = {dtype for match in is_settled for dtype in match.dtypes}, []
    reported: set[str] = set()
    for rule, dtypes, detail in (match for match in matches if not match.rule.takes):
        passed = reported if rule.certainty == "known" else reported | settled
        left = [f"{name} is {dtype}" for dtype, name in dtypes.items() if dtype not in passed]
        if left or not dtypes:
            found.append(Refusal(rule, ", ".join(left) or detail))
            reported.update(dtypes.keys() - passed)
    return found


class Profile:
    """It is shared by all checks with the same settings, so a plan is judged only once."""

    def __init__(self, name: str, accepted: frozenset[str], files: Files) -> None:
        table = own()
        for path, text in files:
            table = parsed(text, path, table)
        model = next((m for n, m in table.models.items() if n.lower() == name.lower()), None)
        if model is None:
            raise invalid(f"the chip {name!r} is not one of {', '.join(table.models)}")
        self.chip, self.accepted, self.files = model.chip, accepted, files
        self._silent = accepted.union(table.accepted)
        names = [rule.name for rule in table.rules if not rule.takes]
        for word in sorted(self._silent.difference(names)):
            raise unknown("the accepted rule", word, names)
        chips = {model.like, model.chip.name}
        self._rules = [r for r in table.rules if not (r.chips and chips.isdisjoint(r.chips))]
        self._by_names: dict[Hashable, list[tuple[Rule, frozenset[str]]]] = {}
        self.of_runtime = cache(self._of_runtime)
        self._verdicts = [weakref.WeakKeyDictionary[Program, Verdict]() for _ in (False, True)]

    def _rules_for(self, names: frozenset[str] | tuple[str]) -> list[tuple[Rule, frozenset[str]]]:
        """Each with its dtypes."""
        if (found := self._by_names.get(names)) is None:
            found = self._by_names[names] = [(r, r.dtypes) for r in self._rules if r.covers(names)]
        return found

    def judge(
        self, names: frozenset[str] | tuple[str], known: Mapping[str, Any],
        tensors: Sequence[tuple[str, View]] = (),
    ) -> Verdict:  # fmt: skip
        matches, present = [], {view.dtype.name for _, view in tensors}
        for rule, listed in self._rules_for(names):
            if listed and listed.isdisjoint(present):
                continue
            chosen = (p for p in tensors[::-1] if not rule.arguments or p[0] in rule.arguments)
            dtypes = {view.dtype.name: name for name, view in chosen if view.dtype.name in listed}
            if (dtypes or not listed) and (not rule.when or rule.when.holds(known)):
                matches.append(_Match(rule, dtypes, rule.when.shown(known) if rule.when else ""))
        verdict = {}
        for caller in CALLERS if matches else ():
            found = _decided([m for m in matches if caller in (m.rule.callers or CALLERS)])
            if kept := [refusal for refusal in found if refusal.rule.name not in self._silent]:
                verdict[caller] = kept
        return verdict

    def _of_runtime(self, name: str, *known: Any) -> Verdict:
        return self.judge((name,), facts.of_runtime(*known))

    def _of_call(
        self, names: frozenset[str], arguments: Mapping[str, Any], outputs: Any, captured: bool
    ) -> Verdict:
        known = facts.of_call(arguments, outputs, captured=captured)
        return self.judge(names, known, facts.tensors_of(arguments, outputs))

    def _of_graph(self, graph: GraphCall, captured: bool) -> Verdict:
        """The copies and fills that a trace adds by itself are no operators."""
        operators: dict[Any, Operator] = {operator.infer: operator for operator in declared}
        found: dict[str, dict[Hashable, Refusal]] = {}
        for call in graph.calls:
            infer, *values = call.inferred_from
            if (operator := operators.get(infer)) and not call.site.stands_in:
                arguments = dict(zip(operator.parameters, values, strict=False))
                verdict = self._of_call(facts.names_of(operator), arguments, call.outputs, captured)
                for caller, refusals in verdict.items():
                    traced = traced_at(call.name, call.site)
                    for rule, detail, _, _ in refusals:
                        refusal = Refusal(rule, detail, call.name, traced)
                        found.setdefault(caller, {}).setdefault((rule, call.name, traced), refusal)
        return {caller: list(refusals.values()) for caller, refusals in found.items()}

    def verdict(self, call: Any, program: Program, captured: bool = False) -> Verdict:
        if (found := self._verdicts[captured].get(program)) is None:
            if isinstance(call, GraphCall):
                found = self._of_graph(call, captured)
            else:
                plain = getattr(call, "_plain", call)  # of a replayed plan
                names = facts.names_of_form(plain._form)
                found = self._of_call(names, plain._arguments, plain._outputs, captured)
            self._verdicts[captured][program] = found
        return found


_shared = lru_cache(16)(Profile)


def select(chip: Any, accept: Any, rules: Any, outer: Profile | None) -> Profile | None:
    """The chip is by default the outer check's. The rest adds to that's, and the environment's."""
    accepted = frozenset(words_of(accept, "accept"))
    if chip is None and outer is None:
        if accepted or rules is not None:
            raise invalid("rules can be accepted or added only with a chip")
        return None
    if not isinstance(name := outer.chip.name if outer and chip is None else chip, str):
        raise invalid(f"the chip {chip!r} is not one of {', '.join(own().models)}")
    if not isinstance(rules, str | os.PathLike | None):
        raise invalid(f"rules is {rules!r}, but must be the path of a file")
    if outer:
        accepted, files = accepted | outer.accepted, dict(outer.files)
        paths = [rules]
    else:
        accepted, files = accepted.union(words_of(os.environ.get("ACLOPS_CHIP_ACCEPT", ""), "")), {}
        paths = [os.environ.get("ACLOPS_CHIP_RULES") or None, rules]
    for path in (os.path.abspath(os.fsdecode(path)) for path in paths if path is not None):
        files[path] = text_of(path)
    return _shared(name, accepted, tuple(files.items()))
