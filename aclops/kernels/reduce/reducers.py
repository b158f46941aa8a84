"""The monoids of reductions and scans: sum, prod, all, any, max, min, argmax and argmin."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    UINT8, DType, Value, Var, constant, greater, isnan, lesser, shuffle, where,
)  # fmt: skip
from aclops.core.dtypes import DTypes
from aclops.kernels.iter.cursors import Values

Merge: TypeAlias = Callable[[Values, Values], Values]


class Reducer(NamedTuple):
    """Accumulators, and an associative and commutative way to merge two sets of them."""

    dtypes: DTypes
    identities: tuple[complex, ...]
    merge: Merge
    # The same as `merge`, given that the second set comes from later elements than the first.
    append: Merge
    # Whether no further element can change the result, so that a reduction may stop early.
    is_settled: Callable[..., Value] | None = None
    # For a value and its index: the cheaper reducer of the value alone.
    value_only: Reducer | None = None

    @property
    def size(self) -> int:
        return sum(dtype.size for dtype in self.dtypes)

    def identity(self, lanes: int) -> Values:
        pairs = zip(self.identities, self.dtypes, strict=True)
        return tuple(constant(number, dtype, lanes) for number, dtype in pairs)

    def admit(self, terms: Values, lanes: int) -> Values:
        """An element's terms as accumulators."""
        pairs = zip(terms, self.dtypes, strict=True)
        return tuple(term.to(dtype).spread(lanes) for term, dtype in pairs)

    def narrowed(self, state: Values, lanes: int) -> Values:
        """Merges the halves of the vectors until they have `lanes` lanes."""
        while (half := state[0].lanes // 2) >= lanes:
            low, high = (
                tuple(shuffle(x, x, range(start, start + half)) for x in state)
                for start in (0, half)
            )
            state = self.merge(low, high)
        return state


class Running:
    """A reducer's accumulators in registers, carried through a loop."""

    def __init__(self, reducer: Reducer, initial: Values) -> None:
        self._reducer, self._variables = reducer, [Var(value) for value in initial]

    @property
    def state(self) -> Values:
        return tuple(variable.value for variable in self._variables)

    @state.setter
    def state(self, state: Values) -> None:
        for variable, value in zip(self._variables, state, strict=True):
            variable.value = value

    def append(self, later: Values, mask: Value | None = None) -> None:
        old = self.state
        new = self._reducer.append(old, later)
        self.state = new if mask is None else select(mask, new, old)

    def merge(self, other: Values) -> None:
        self.state = self._reducer.merge(self.state, other)


def select(condition: Value, a: Sequence[Value], b: Sequence[Value]) -> Values:
    return tuple(where(condition, x, y) for x, y in zip(a, b, strict=True))


def simple(dtype: DType, identity: complex, combine: Callable[[Value, Value], Value]) -> Reducer:
    """One accumulator. For a 16-bit float it is a float32."""

    def merge(a: Values, b: Values) -> Values:
        return (combine(a[0], b[0]),)

    return Reducer((dtype.compute,), (identity,), merge, merge)


def together(first: Reducer, second: Reducer) -> Reducer:
    """The accumulators of both, side by side."""
    count = len(first.dtypes)

    def joined(one: Merge, other: Merge) -> Merge:
        return lambda a, b: (*one(a[:count], b[:count]), *other(a[count:], b[count:]))

    return Reducer(
        first.dtypes + second.dtypes,
        first.identities + second.identities,
        joined(first.merge, second.merge),
        joined(first.append, second.append),
    )


def total(dtype: DType) -> Reducer:
    return simple(dtype, 0, lambda a, b: a + b)


def product(dtype: DType) -> Reducer:
    return simple(dtype, 1, lambda a, b: a * b)


# Their terms are bools or bytes, and their accumulator is a byte that is true unless it is zero.
# LLVM would take a vector of bools apart to carry it through a loop.
ALL = simple(UINT8, 1, lesser)._replace(is_settled=lambda byte: byte == 0)
ANY = simple(UINT8, 0, greater)._replace(is_settled=lambda byte: byte != 0)


def _bounds(dtype: DType) -> tuple[float, float]:
    return (-math.inf, math.inf) if dtype.is_float else dtype.limits


def _keeping_nan(pick: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """Unlike `maximum` it gives the NaN that has every bit set, which takes an OR and no blend."""

    def combine(a: Value, b: Value) -> Value:
        if not a.dtype.is_float:
            return pick(b, a)
        return where(isnan(b), -1, pick(b, a).bits("i")).bits(a.dtype)

    return combine


def greatest(dtype: DType) -> Reducer:
    """The maximum, or NaN if there is one."""
    return simple(dtype, _bounds(dtype)[0], _keeping_nan(greater))


def least(dtype: DType) -> Reducer:
    """The minimum, or NaN if there is one."""
    return simple(dtype, _bounds(dtype)[1], _keeping_nan(lesser))


def extreme_and_index(
    dtype: DType, index: DType, *, largest: bool, last: bool = False, ordered: bool = True
) -> Reducer:
    """The extreme value and its index. NaN beats any number; the first of equals wins, or the last.

    `ordered` promises that the index grows along the one axis that is reduced.
    """

    def beats(a: Value, b: Value) -> Value:
        return ~(a <= b if largest else a >= b) & ~isnan(b)

    def merge(a: Values, b: Values) -> Values:
        wins_tie = b[1] > a[1] if last else b[1] < a[1]
        return select(beats(b[0], a[0]) | (wins_tie & ~beats(a[0], b[0])), b, a)

    def append(a: Values, b: Values) -> Values:
        return select(beats(a[0], b[0]), a, b) if last else select(beats(b[0], a[0]), b, a)

    value = (greatest if largest else least)(dtype)
    reducer = Reducer((dtype.compute, index), (*value.identities, 0), merge, merge)
    return (
        reducer._replace(append=append, value_only=None if last else value) if ordered else reducer
    )
