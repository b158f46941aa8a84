"""A plan is data: stages of steps, each a kernel, an argument block and a work range."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from aclops.core import frame, sizes
from aclops.core.dtypes import INT64, Array, DType
from aclops.core.view import View, dense_strides

ALIGNMENT = 64
# Hardware prefetches past the end of a thread's scratch, which would take lines from the next one.
_WORKER_GAP = 4096


class FaultNumber(int):
    """Tells a fault from the other words of a block."""


class Streams(NamedTuple):
    """How a step reads a large operand. Threads that wait for the step prefetch from it."""

    view: View  # the streams start at its address
    number: int
    spread: int  # bytes from one stream to the next
    item_bytes: int  # by which each advances from one item to the next
    limit: int  # the bytes of each to prefetch


class Binding(NamedTuple):
    """A kernel compiled for its arguments."""

    name: str
    address: int
    words: list[int]
    reads: Sequence[View]
    writes: Sequence[View]
    places: list[int]  # of the words that are slots. An offset follows each.
    reached: Sequence[int] = ()  # which of the reads are tables, read only where indices point


class Bindable(Protocol):
    def bind(self, plan: Plan, fields: dict[str, Any], reached: Sequence[View]) -> Binding: ...


class Work(Protocol):
    """Steps still to be made, in a form that a graph can merge with their neighbours."""

    def lower(self, plan: Plan) -> None: ...


class Origin(NamedTuple):
    """The operators of a graph that a step serves, with their tensors."""

    name: str
    inputs: Sequence[View]
    outputs: Sequence[View]
    lines: tuple[tuple[str, int], ...] = ()  # of the user's code, each with its file
    labels: Mapping[int, str] = {}  # by slot: an argument's name, or the operator that made it

    @property
    def line(self) -> str:
        places = dict.fromkeys(f"{os.path.basename(file)}:{number}" for file, number in self.lines)
        return " ".join(places)

    @property
    def arguments(self) -> tuple[str, ...]:
        found = (self.labels.get(view.slot) for view in self.inputs if not view.is_scalar)
        return tuple(dict.fromkeys(filter(None, found)))


class Piece(NamedTuple):
    """Bytes of the workspace, which have one use from a stage until another piece takes them."""

    offset: int
    size: int
    stage: int


@dataclass(slots=True)
class Step:
    """One kernel over the items from 0 to `items`, which may run in any order and at once."""

    name: str
    binding: Binding
    items: int
    nanoseconds: float  # a rough time for all the items on one core
    # The rest is only for the profiler and the displays.
    flops: float = 0  # two for each multiply-add of a product
    slabs: int = 1  # its views describe the first of so many parts
    origin: Origin | None = None
    streams: tuple[int, ...] = ()  # as `Streams`, with the view's place among the words


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


class Plan:
    """What `lower` builds. Stages run in order; the steps of one stage share the threads."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.stages: list[list[Step]] = []
        self.faults: list[str] = []
        self.constants: list[Array] = []
        self.workspace = 0
        self.pieces: list[Piece] = []
        self._top = 0
        self._open: list[Step] | None = None

    def launch(
        self, kernel: Bindable, items: int, cost: float, /, *, name: str = "", flops: float = 0,
        slabs: int = 1, reached: Sequence[View] = (), streams: Streams | None = None,
        **fields: Any,
    ) -> None:  # fmt: skip
        """Adds a step that runs the kernel on its items, of about `cost` nanoseconds each.

        `fields` are the kernel's parameters. It reads the `reached` views by way of the others.
        """
        if items > 0:
            binding = kernel.bind(self, fields, reached)
            step = Step(name or binding.name, binding, items, items * cost, flops, slabs)
            if streams:
                view, words = streams.view, binding.words
                places = (k for k in binding.places if words[k : k + 2] == [view.slot, view.offset])
                step.streams = next(places), *streams[1:]
            self.stages.append([step]) if self._open is None else self._open.append(step)

    def add(self, work: Work) -> None:
        work.lower(self)

    def is_constant(self, view: View) -> bool:
        """Whether its contents are the same in every launch, as a graph's weights can be."""
        return False

    @contextmanager
    def once(self) -> Iterator[None]:
        """The steps added inside read only constants. A graph runs them once, and keeps what
        they write."""
        yield

    @contextmanager
    def together(self) -> Iterator[None]:
        """The steps added inside do not depend on each other, and form one stage."""
        if self._open is not None:
            yield
            return
        stage = self._open = []
        yield
        self._open = None
        if stage:
            self.stages.append(stage)

    def worker_pitch(self, size: int) -> int:
        """The bytes from one thread's scratch to the next."""
        return round_up(size, ALIGNMENT) + (_WORKER_GAP if self.workers > 1 and size else 0)

    def scratch(
        self,
        shape: Sequence[int],
        dtype: DType,
        *,
        per_worker: bool = False,
        order: Sequence[int] | None = None,
    ) -> View:
        """An aligned piece of the workspace, without gaps. It starts out with any contents."""
        size = round_up(math.prod(shape) * dtype.size, ALIGNMENT)
        size = self.worker_pitch(size) if per_worker else size
        offset = self._top
        self._top += size * (self.workers if per_worker else 1)
        self.workspace = max(self.workspace, self._top)
        self.pieces.append(Piece(offset, self._top - offset, len(self.stages)))
        layout = tuple(shape), dense_strides(shape, order)
        pitch = size if per_worker else 0
        return View(frame.WORKSPACE, dtype, *layout, offset, pitch, name="workspace")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Scratch taken inside is reused by later stages."""
        top = self._top
        yield
        if self._open is None:
            self._top = top

    def constant(self, values: Any, dtype: DType) -> View:
        """A number or a small table that the plan owns."""
        array, address = sizes.array(values, dtype.numpy)
        self.constants.append(array)
        layout = array.shape, dense_strides(array.shape)
        return View(frame.ZERO, dtype, *layout, address, name="constant")

    def fault(self, message: str) -> FaultNumber:
        """A failure that depends on data. `{0}` and `{1}` stand for the values reported."""
        self.faults.append(message)  # equal ones too: a replay needs the same numbers
        return FaultNumber(len(self.faults))

    def count(self, number: int = 0) -> View:
        """Where a kernel stores a size that depends on the data. It starts out as 0."""
        assert number < frame.MAX_COUNTS
        return View(frame.SELF, INT64, (), (), 8 * (frame.COUNTS + number), name="count")
