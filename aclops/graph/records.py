"""What a trace consists of."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from aclops.core.dtypes import DType
from aclops.core.node import Node
from aclops.core.view import View
from aclops.graph.lines import Site

# Slots from here on are not words of the frame. They are placed when the graph is laid out.
FIRST_VIRTUAL = 1 << 40


@contextmanager
def without_collections() -> Iterator[None]:
    """A graph is so many lasting objects that making one would have Python scan the whole heap."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(eq=False, slots=True)
class Storage:
    """The memory of an operand of the graph, or of a tensor inside it."""

    slot: int
    size: int  # in bytes, unless it is an operand
    dtype: DType
    handles: int = 0  # the traced tensors that the user's code holds on it
    version: int = 0  # counts the writes in place
    is_lent: bool = False  # a result that should be a copy is only a view of it
    is_snapshot: bool = False  # it has what a NumPy array had at one moment of the trace
    # For an operand whose values the trace may know: the numbers that they come from.
    roots: frozenset[int] | None = None
    spoiled_by: str = ""  # an operator that wrote it in place while it was being differentiated

    @property
    def is_operand(self) -> bool:
        return self.slot < FIRST_VIRTUAL

    def is_covered_by(self, view: View) -> bool:
        """Whether the view has each of its elements once."""
        is_dense = not view.offset and view.permute(view.order).is_contiguous
        return is_dense and not self.is_operand and view.size * view.dtype.size == self.size


class Storages(dict[int, Storage]):
    """By slot."""

    def new(self, size: int, dtype: DType) -> Storage:
        slot = FIRST_VIRTUAL + len(self)
        self[slot] = Storage(slot, size, dtype)
        return self[slot]


@dataclass(eq=False, slots=True)
class Variable:
    view: View
    storage: Storage
    counted: tuple[int, Variable] | None = None  # an axis, and what holds its true length
    is_read_only: bool = False
    is_held: bool = False  # it stands for an array that the function holds


class Call(NamedTuple):
    name: str
    node: Node
    inferred_from: Sequence[Any]  # a pure function, and its arguments
    outputs: Sequence[Any]  # views, as `lower` takes them
    reads: set[int]  # slots
    writes: set[int]
    counts: View | None  # where it stores sizes that depend on the data
    inputs: Sequence[View] = ()
    numbers: Sequence[Any] = ()  # the traced numbers that it reads
    segment: int = 0  # the Python steps before it
    site: Site = Site()


class Request(NamedTuple):
    """A Python step."""

    name: str
    template: Any  # makes its function and arguments
    sources: Sequence[Storage]  # what each tensor of the template is a copy of
    answers: Sequence[int]  # the operands that receive its results
    has_users_code: bool


class Link(NamedTuple):
    """A step of the way back. `pull(gradients, wanted)` maps from the outputs to the inputs."""

    inputs: Sequence[Variable]
    outputs: Sequence[Variable]
    pull: Callable[[Sequence[Any], Sequence[bool]], Sequence[Any]]
    site: Site
