"""Declares a composite. Its body works on traced tensors, as a gradient rule does.

A parameter that is annotated `Tensor` or `Tensors` gets those, an `Operand` may also be a number
that is bound at launch, and any other gets a plain value.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from aclops.calls.convert import to_int
from aclops.core.tracing import F
from aclops.ops.checks import axis_of

Tensor: TypeAlias = Any
Tensors: TypeAlias = Sequence[Any]
Operand: TypeAlias = Any
Body = TypeVar("Body", bound=Callable[..., Any])


class Composite(NamedTuple):
    body: Callable[..., Any]
    signature: inspect.Signature
    is_view: bool  # its body also takes NumPy's arrays, and launches nothing
    widens: bool  # 16-bit floats are computed in float32, and rounded once


declared: dict[str, Composite] = {}


def _declare(body: Body, *, is_view: bool = False, widens: bool = False) -> Body:
    declared[body.__name__] = Composite(body, inspect.signature(body), is_view, widens)
    return body


def view(body: Body) -> Body:
    return _declare(body, is_view=True)


def moves(body: Body) -> Body:
    """For one that only copies or selects, and so rounds nothing."""
    return _declare(body)


def computes(body: Body) -> Body:
    return _declare(body, widens=True)


def axis(x: Tensor, dim: Any, name: str = "dim", *, extra: int = 0) -> int:
    """One of the tensor's axes, or of `extra` more."""
    return axis_of(to_int(dim, name), x.ndim + extra, name)


def integers(given: Any, name: str) -> list[int]:
    """From `f(2, 3)`, `f((2, 3))`, or a parameter that is one integer or several."""
    while isinstance(given, tuple | list) and len(given) == 1:
        given = given[0]
    return list(
        map(partial(to_int, name=name), given if isinstance(given, tuple | list) else [given])
    )


def is_inexact(x: Tensor) -> bool:
    return x._view.dtype.kind in "fc"


def floating(x: Tensor) -> Tensor:
    """Integers become float32, as in PyTorch."""
    return x if is_inexact(x) else F.cast(x, "float32")
