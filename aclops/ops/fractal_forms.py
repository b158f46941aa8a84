"""The C form of a product that insists on a weight in FRACTAL_NZ."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from aclops.core.node import Node
from aclops.ops.checks import check_blocked
from aclops.ops.declare import declared, operator


def weight_nz_form(prototype: str, infer: Callable[..., Node]) -> None:
    """Declares it from the operator that takes both layouts."""
    base = next(found for found in declared if found.infer is infer)

    @wraps(infer)
    def strict(**arguments: Any) -> Node:
        check_blocked(arguments[base.blocked])
        return infer(**arguments)

    strict.__name__ = f"_{base.name.lstrip('_')}_weight_nz"
    strict.__doc__ = f"`{base.name}`, for a `{base.blocked}` that must be in FRACTAL_NZ."
    operator(prototype, dtypes=base.dtypes, others=base.others, blocked=base.blocked)(strict)
