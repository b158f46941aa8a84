"""Loops, branches and variables in traced code.

The Python body of each construct runs while tracing. A value made inside one is not visible
after it: carry it out in a `Var`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aclops.codegen import ir
from aclops.codegen.value import Complex, Operand, Value, index, unify
from aclops.codegen.vector import first_lanes


class Var:
    """A mutable value. LLVM keeps it in registers."""

    def __init__(self, initial: Value | int) -> None:
        self._model = initial if isinstance(initial, Value) else index(initial)
        self._cells = [ir.alloca(part.type) for part in _parts(self._model)]
        self.value = self._model

    @property
    def value(self) -> Value:
        cells = zip(_parts(self._model), self._cells, strict=True)
        parts = [part.like(f"load {part.type}, ptr {cell}") for part, cell in cells]
        return Complex(*parts) if len(parts) == 2 else parts[0]

    @value.setter
    def value(self, new: Operand) -> None:
        new, _ = unify(new, self._model)
        assert new.lanes == self._model.lanes, "a variable keeps its length"
        for part, cell in zip(_parts(new), self._cells, strict=True):
            ir.emit(f"store {part}, ptr {cell}")


def _parts(value: Value) -> list[Value]:
    return [value.real, value.imag] if isinstance(value, Complex) else [value]


@contextmanager
def when(condition: Value, *, rare: bool = False) -> Iterator[None]:
    """Runs the body if a scalar condition holds."""
    body, after = ir.current().fresh(), ir.current().fresh()
    weights = ', !prof !{!"branch_weights", i32 1, i32 10000}' if rare else ""
    ir.emit(f"br {condition}, label %{body}, label %{after}{weights}\n{body}:")
    yield
    ir.emit(f"br label %{after}\n{after}:")


def either(condition: Value) -> Iterator[bool]:
    """Traces the body for True and for False, and runs the one that `condition` picks."""
    yes, no, after = (ir.current().fresh() for _ in range(3))
    ir.emit(f"br {condition}, label %{yes}, label %{no}\n{yes}:")
    yield True
    ir.emit(f"br label %{after}\n{no}:")
    yield False
    ir.emit(f"br label %{after}\n{after}:")


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    """Runs the body for as long as `condition()` holds."""
    test = ir.current().fresh()
    ir.emit(f"br label %{test}\n{test}:")
    with when(condition()):
        yield
        ir.emit(f"br label %{test}\n{ir.current().fresh()}:")


def loop(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """Like `range` with a positive step, but at run time."""
    counter = Var(index(start))
    with repeat_while(lambda: counter.value < stop):
        position = counter.value
        yield position
        counter.value = position + step


def vectors(
    count: Value | int, lanes: int, head: Value | int = 0
) -> Iterator[tuple[Value, Value | None]]:
    """Covers `count` elements in order. Gives each vector's position and its mask.

    The body is traced twice: for whole vectors, with no mask, and for a partial one. `head`,
    at most `lanes` and `count`, puts a partial vector first, to align the rest.
    """
    count = index(count)
    done, partial = Var(0), Var(index(head))
    with repeat_while(lambda: done.value < count):
        with when(partial.value > 0):
            yield done.value, first_lanes(partial.value, lanes)
            done.value += partial.value
        with repeat_while(lambda: done.value + lanes <= count):
            yield done.value, None
            done.value += lanes
        partial.value = count - done.value
