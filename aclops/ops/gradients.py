"""How a gradient is declared, beside its operator. docs/adding-an-operator.md is the guide."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from aclops.core.node import Node
from aclops.core.tracing import F

__all__ = ["F", "Rule", "gradient", "rules"]

Formula = Callable[..., Any]


class Rule(NamedTuple):
    by_parameter: Mapping[str, Formula]
    joint: Formula | None
    through: Formula | None


rules: dict[Callable[..., Node], Rule] = {}


def gradient(
    infer: Callable[..., Node],
    joint: Formula | None = None,
    /,
    *,
    through: Formula | None = None,
    **by_parameter: Formula,
) -> None:
    """Gives a declaration its rule. Formulas work on traced values, with operators and `F`.

    A formula takes what it needs by name: any parameter of `infer`, as `infer` would get it but
    with traced tensors and numbers; `out` and `g`, the first result and its gradient; `results`
    and `grads`, all of them, with None where no gradient arrives; and `wanted`, the names of the
    parameters that need one.

    by_parameter: each gives one parameter's gradient, a sequence for a list, or None for zero. It
        may have the shape that the parameter was broadcast to, and any float dtype.
    joint: gives a dict of several instead, for a backward operator that computes them together.
    through: runs in place of the operator, and is differentiated instead. It is for an operator
        that drops what its backward needs, such as statistics or indices.
    """
    assert infer not in rules, f"{infer.__name__} has a rule already"
    rules[infer] = Rule(by_parameter, joint, through)
