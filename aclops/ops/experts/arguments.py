"""What the operators of mixtures of experts share: their dtypes, and the checks of options."""

from __future__ import annotations

from aclops.core.dtypes import FLOAT32, HALVES, INT32, INT64
from aclops.core.view import View
from aclops.ops.checks import require

SINGLES = (*HALVES, FLOAT32)
INDICES = (INT32, INT64)


def check_choice(name: str, value: object, *choices: object) -> None:
    allowed = " or ".join(map(repr, choices))
    require(value in choices, f"{name} is {value!r}, but must be {allowed}")


def refuse(why: str, *views: View | None) -> None:
    for view in filter(None, views):
        require(False, f"{view.name} is set, but must be null{why}")
