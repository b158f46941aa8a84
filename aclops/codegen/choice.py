"""Picks one of several expressions by a value that is bound at launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.codegen.control import Var, either
from aclops.codegen.value import Value
from aclops.codegen.vector import lane

Function = Callable[[Value], Value]


def choose(
    key: Value, cases: Sequence[tuple[float, Function]], otherwise: Function, x: Value
) -> Value:
    """The function listed for `key`, of `x`. `key` is the same in all lanes.

    The branches always go the same way, so they cost little, and a new key compiles nothing.
    """
    if not cases:
        return otherwise(x)
    (number, function), result = cases[0], Var(x)
    for is_match in either(lane(key, 0) == number):
        result.value = function(x) if is_match else choose(key, cases[1:], otherwise, x)
    return result.value
