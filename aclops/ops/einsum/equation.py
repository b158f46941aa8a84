"""Reads an einsum equation, and orders its contractions."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from aclops.core.status import invalid
from aclops.ops.checks import require

MAX_OPERANDS = 64
_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


class Equation(NamedTuple):
    """A character for each axis. Those under an ellipsis are digits, counted from its end."""

    inputs: list[str]
    output: str
    lengths: dict[str, int]


def _spelled(term: str, covered: int) -> str:
    return term.replace("...", "".join(map(str, reversed(range(covered)))))


def _labels(term: str, operand: Any, name: str) -> str:
    covered = operand.ndim - len(term.replace("...", ""))
    require(
        covered >= 0 if "..." in term else covered == 0,
        f"{name} has shape {operand.shape}, but its subscripts in the equation are {term!r}",
    )
    return _spelled(term, covered)


def parse(equation: str, operands: Sequence[Any]) -> Equation:
    """Checks the equation against the operands' shapes."""
    count, about = len(operands), f"equation is {equation[:200]!r}"
    require(
        0 < count <= MAX_OPERANDS, f"operands has {count} tensors, but needs 1 to {MAX_OPERANDS}"
    )
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == count, f"{about}, with {len(terms)} terms for {count} operands")
    require(
        all(len(term) < 64 and _TERM.fullmatch(term) for term in (*terms, right)),
        f"{about}, but a term must have a letter for each axis, and at most one '...'",
    )
    inputs = [_labels(terms[k], operand, f"operands[{k}]") for k, operand in enumerate(operands)]
    lengths: dict[str, int] = {}
    for k, (labels, operand) in enumerate(zip(inputs, operands, strict=True)):
        for label, length in zip(labels, operand.shape, strict=True):
            own, known = operand.shape[labels.index(label)], lengths.get(label, 1)
            if length != own or (1 not in (length, known) and length != known):
                raise invalid(
                    f"operands[{k}] has shape {operand.shape}, but {about}, where "
                    f"{'...' if label.isdigit() else label} also has length "
                    f"{known if length == own else own}"
                )
            lengths[label] = known if length == 1 else length
    if not arrow:
        uses = Counter("".join(inputs))
        right = "..." + "".join(sorted(c for c in uses if uses[c] == 1 and c.isalpha()))
    output = _spelled(right, sum(map(str.isdigit, lengths)))
    require(
        len(set(output)) == len(output) and set(output) <= set(lengths),
        f"{about}, but the result's letters must be distinct, and come from the operands",
    )
    return Equation(inputs, output, lengths)


def contractions(
    terms: Iterable[str], output: str, lengths: Mapping[str, int]
) -> Iterator[tuple[int, int, set[str]]]:
    """The places of two terms, and the labels of their product, which then goes last in the list.

    It is greedy: of the pairs that share a label, it takes the one that frees the most memory.
    """
    left = [set(term) for term in terms]

    def size(labels: set[str]) -> int:
        return math.prod(lengths[label] for label in labels)

    def kept(a: set[str], b: set[str]) -> set[str]:
        return {label for label in a | b if uses[label] > (label in a) + (label in b)}

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = left[pair[0]], left[pair[1]]
        return a.isdisjoint(b), size(kept(a, b)) - size(a) - size(b), size(a | b)

    while len(left) > 1:
        uses = Counter(label for term in (*left, output) for label in term)
        first, second = min(combinations(range(len(left)), 2), key=cost)
        labels = kept(left.pop(second), left.pop(first))
        left.append(labels)
        yield first, second, labels
