"""Element-wise expressions, and the operands that give them an element's index or address."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    UINT8, Fault, Value, View, any_lane, dense_strides, index, lane, mask_bits, report,
    trailing_zeros, when,
)  # fmt: skip
from aclops.core import frame

# Gives one value for each output. It is traced, so it may depend on its closure but on no
# other state, and each closure is compiled anew: pass sizes as `integer` operands. It may run
# twice for an element, as vectors overlap.
Expression: TypeAlias = Callable[..., "Value | tuple[Value, ...]"]


class Position(NamedTuple):
    """An operand that gives the expression each element's int64 address, not its value.

    `reaches` is the tensor that the expression will read through it.
    """

    view: View
    reaches: View | None = None


def positions(
    shape: Sequence[int], strides: Sequence[int] | None = None, start: int = 0
) -> Position:
    """An int64 operand: `start + index . strides`, by default the row-major number."""
    steps = dense_strides(shape) if strides is None else tuple(strides)
    return Position(View(frame.ZERO, UINT8, tuple(shape), steps, start))


def integer(number: int) -> Position:
    """An int64 operand that is the same everywhere, and is not compiled in."""
    return positions((), (), number)


class _Context(NamedTuple):
    mask: Value | None
    fault: Fault


_contexts: list[_Context] = []


@contextmanager
def expression_scope(mask: Value | None, fault: Fault) -> Iterator[None]:
    """An engine traces an expression inside this, so that `active` and `fail_where` work."""
    _contexts.append(_Context(mask, fault))
    try:
        yield
    finally:
        _contexts.pop()


def active(condition: Value) -> Value:
    """In an expression: `condition`, but false in the lanes past the end of a row."""
    mask = _contexts[-1].mask
    return condition if mask is None else condition & mask


def fail_where(bad: Value, first: Value | int = 0, second: Value | int = 0) -> None:
    """In an expression: reports the step's fault with the values of the first bad lane."""
    bad = active(bad)
    with when(any_lane(bad), rare=True):
        culprit = trailing_zeros(mask_bits(bad))
        report(_contexts[-1].fault, lane(index(first), culprit), lane(index(second), culprit))
