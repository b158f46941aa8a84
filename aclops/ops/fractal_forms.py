"""The C form of a product that insists on a weight in FRACTAL_NZ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from aclops.core.nested import leaves
from aclops.core.node import Node
from aclops.ops.checks import check_blocked
from aclops.ops.declare import declared, operator


def weight_nz_form(prototype: str | Sequence[str], infer: Callable[..., Node]) -> None:
    """Declares it from the operator that takes both layouts."""
    base = next(found for found in declared if found.infer is infer)

    @wraps(infer)
    def strict(**arguments: Any) -> Node:
        for weight in leaves(arguments[base.blocked]):
            check_blocked(weight)
        return infer(**arguments)

    strict.__name__ = f"_{base.name.lstrip('_')}_weight_nz"
    strict.__doc__ = f"`{base.name}`, for a `{base.blocked}` that must be in FRACTAL_NZ."
    prototypes = [prototype] if isinstance(prototype, str) else prototype
    operator(
        *prototypes, dtypes=base.dtypes, others=base.others, returns=base.returns,
        blocked=base.blocked,
    )(strict)  # fmt: skip
