"""Merges maps with each other, and into the epilogues of the products before them.

It goes from the last task to the first. A task joins a later map's group if only that group reads
its result, which then stays in registers. Each value is still rounded to its dtype.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value, constant
from aclops.core.dtypes import INT32, DType
from aclops.core.literals import literal_value
from aclops.core.view import Shape, View
from aclops.graph.layout import slots
from aclops.graph.records import Storage
from aclops.graph.tasks import Task, open_task
from aclops.kernels.elementwise.copy import unbroadcast
from aclops.kernels.elementwise.map import Map, identity
from aclops.kernels.gemm.epilogue import Epilogue, Product
from aclops.kernels.iter.cursors import view_of
from aclops.kernels.iter.expression import Expression, Position

# Past these, a kernel takes long to compile and runs out of registers.
_MAX_OPERANDS, _MAX_OPERATIONS = 28, 64
_CHEAP = 1  # a map of so little work is computed again where its result is broadcast

Source = View | Position


class _Operation(NamedTuple):
    expression: Expression
    arguments: tuple[int, ...]  # symbols
    result: int | None  # None for the last, whose values are stored
    dtype: DType


def _composed(
    operations: tuple[_Operation, ...], inputs: tuple[int, ...], literals: tuple[Any, ...]
) -> Expression:
    def fused(*given: Value) -> Any:
        values, lanes = dict(zip(inputs, given, strict=True)), max(x.lanes for x in given)
        values |= {symbol: constant(number, dtype, lanes) for symbol, number, dtype in literals}
        for expression, arguments, symbol, dtype in operations:
            result: Any = expression(*(values[argument] for argument in arguments))
            if symbol is not None:
                result = result[0] if isinstance(result, tuple) else result
                values[symbol] = rounded(result, dtype).spread(lanes)
        return result

    return fused


def _changed(source: Source, change: Callable[[View], View]) -> Any:
    return change(source) if isinstance(source, View) else source._replace(view=change(source.view))


def _spread(source: Source, shape: Shape) -> Any:
    is_ready = view_of(source).shape == shape and 1 not in shape
    return source if is_ready else _changed(source, lambda view: view.expand(shape))


def _conformed(operands: Sequence[Source], old: View, new: View) -> list[Any] | None:
    """Operands that go with one view of a whole storage, as they go with another."""
    if _spread(old, old.shape) == _spread(new, new.shape):
        return list(operands)
    order, shape = new.order, new.permute(new.order).shape
    back = [order.index(axis) for axis in range(new.ndim)]
    if not all(view_of(operand).permute(old.order).can_reshape(shape) for operand in operands):
        return None

    def change(view: View) -> View:
        return view.permute(old.order).reshape(shape).permute(back).expand(new.shape)

    return [_changed(operand, change) for operand in operands]


def _typed(work: Map, storages: Mapping[int, Storage]) -> Map:
    """A copy that moves bits, in the dtype that its neighbours know."""
    views = [work.outputs[0], *map(view_of, work.sources)]
    dtypes = {storages[view.slot].dtype for view in views if view.slot in storages}
    if work.expression is identity and len(dtypes) == 1 and all(v.slot in storages for v in views):
        (dtype,) = dtypes
        if all(view.dtype is dtype.raw for view in views) and isinstance(work.sources[0], View):
            out, source = (view.reinterpret(dtype) for view in views)
            return work._replace(outputs=[out], sources=[source])
    return work


class _Group:
    """A map and the tasks that it has taken in. All its operands have one shape."""

    def __init__(self, place: int, task: Task, work: Map) -> None:
        self.place, self.task, self.names, self.work = place, task, [task.name], work.work
        shape = work.outputs[0].shape
        self.outputs = [_spread(view, shape) for view in work.outputs]
        self.symbols: dict[Any, int] = {}  # of its sources
        self.operations: list[_Operation] = []  # from the last to the first
        self.product: tuple[Product, int] | None = None  # with the symbol of its sums
        self.lines = task.origin.lines
        self.patterns, self._count = list(task.patterns), 0
        self._add(work.expression, [_spread(s, shape) for s in work.sources], None, work.outputs[0])

    def _symbol(self, source: Source | None) -> int:
        self._count += 1
        return self._count if source is None else self.symbols.setdefault(source, self._count)

    def _add(self, expression: Expression, sources: Any, result: int | None, out: View) -> None:
        arguments = tuple(map(self._symbol, sources))
        self.operations.append(_Operation(expression, arguments, result, out.dtype))

    def take(self, task: Task, work: Map | Product, storage: Storage) -> bool:
        """Takes in the task that writes `storage`, if their layouts and limits allow it."""
        is_product = isinstance(work, Product)
        out = work.out if isinstance(work, Product) else work.outputs[0]
        own = work.epilogue if isinstance(work, Product) else work
        uses = [source for source in self.symbols if view_of(source).slot == storage.slot]
        if len(uses) != 1 or not isinstance(uses[0], View) or uses[0].dtype is not out.dtype:
            return False
        (use,), sources = uses, [_spread(source, out.shape) for source in own.sources]
        is_full = len(self.symbols) + len(sources) + len(self.outputs) > _MAX_OPERANDS
        if is_full or len(self.operations) >= _MAX_OPERATIONS or not storage.is_covered_by(out):
            return False
        if is_product and not self._can_follow(task, out):
            return False
        if self.product and (
            storage.slot in slots(self.product[0].factors)
            or not all(isinstance(source, View) for source in sources)
        ):
            return False

        operands = [*self.symbols, *self.outputs]
        once, moved = unbroadcast(use), None
        if not isinstance(work, Product):
            if not any(any(view_of(source).strides) for source in sources):
                moved = [_changed(source, lambda view: view.strided((), ())) for source in sources]
            elif storage.is_covered_by(once) and (once == use or work.work <= _CHEAP):
                moved = _conformed(sources, out, once)
        if moved is not None:
            sources = [_spread(source, use.shape) for source in moved]
        else:
            can_turn = not self.product and storage.is_covered_by(use)
            if (turned := _conformed(operands, use, out) if can_turn else None) is None:
                return False
            operands = turned
        outputs = operands[len(self.symbols) :]
        # What the group writes in place, it may read only at the same place.
        written = slots(outputs)
        if any(view_of(s).slot in written and s not in outputs for s in sources):
            return False

        result = self.symbols[use]
        pairs = zip(operands, self.symbols.values(), strict=False)
        self.symbols = {source: symbol for source, symbol in pairs if symbol != result}
        self.outputs = outputs
        self._add(own.expression, [None] * is_product + sources, result, out)
        self.names.append(task.name)
        self.lines = (*task.origin.lines, *self.lines)
        self.patterns += task.patterns
        if isinstance(work, Product):
            self.product = work, self.operations[-1].arguments[0]
        self.work += own.work
        return True

    def _can_follow(self, task: Task, out: View) -> bool:
        """Whether it can be the epilogue of a product."""
        is_plain = all(isinstance(source, View) for source in self.symbols) and not self.product
        # The output's dtype decides that of the sums, unless they are integers.
        keeps_sums = out.dtype is INT32 or self.outputs[0].dtype.compute is out.dtype.compute
        is_alike = len(self.outputs) == 1 and keeps_sums and not self.outputs[0].dtype.is_complex
        reads = task.reads | slots(map(view_of, self.symbols))
        return is_plain and is_alike and self.outputs[0].slot not in reads

    def finished(self) -> Task:
        if len(self.operations) == 1:
            return self.task
        literals, sources = list[Any](), dict[int, Any]()
        for source, symbol in self.symbols.items():
            is_scalar = isinstance(source, View) and source.is_scalar
            number = literal_value(source.strided((), ())) if is_scalar else None
            if number is not None and (
                sources or self.product or len(literals) + 1 < len(self.symbols)
            ):
                literals.append((symbol, number, source.dtype))
            else:
                sources[symbol] = source
        inputs = (*([self.product[1]] if self.product else []), *sources)
        expression = _composed(tuple(reversed(self.operations)), inputs, tuple(literals))
        name, operands = "+".join(dict.fromkeys(reversed(self.names))), list(sources.values())
        origin = self.task.origin._replace(name=name, lines=self.lines)
        if self.product:
            epilogue = Epilogue(expression, operands, self.work)
            product = self.product[0]._replace(out=self.outputs[0], epilogue=epilogue)
            return open_task(origin, product, self.patterns)
        work = Map(expression, self.outputs, operands, self.work, name=name)
        return open_task(origin, work, self.patterns)


def fused(
    tasks: Sequence[Task], storages: Mapping[int, Storage], kept: Collection[int]
) -> list[Task]:
    """The slots in `kept` are needed afterwards."""
    readers, writers = defaultdict(list), defaultdict(list)
    for place, task in enumerate(tasks):
        for slot in task.reads:
            readers[slot].append(place)
        for slot in task.writes:
            writers[slot].append(place)

    def is_unchanged(slot: int, start: int, stop: int) -> bool:
        return bisect_right(writers[slot], start) == bisect_right(writers[slot], stop - 1)

    groups: dict[int, _Group] = {}
    found: list[Task | _Group] = []
    for place, task in reversed(list(enumerate(tasks))):
        work = _typed(task.work, storages) if isinstance(task.work, Map) else task.work
        if isinstance(work, list) or (
            isinstance(work, Map) and (work.fault or work.lanes or work.reached)
        ):
            found.append(task)
            continue
        slot, *others = task.writes
        is_single = not others and (isinstance(work, Product) or len(work.outputs) == 1)
        is_free = is_single and writers[slot] == [place] and slot not in kept
        group, *rivals = {groups.get(reader) for reader in (readers[slot] if is_free else ())} or {
            None
        }
        if (
            group and not rivals
            and all(is_unchanged(source, place, group.place) for source in task.reads)
            and group.take(task, work, storages[slot])
        ):  # fmt: skip
            groups[place] = group
        elif isinstance(work, Map):
            groups[place] = _Group(place, task, work)
            found.append(groups[place])
        else:
            found.append(task)
    return [item if isinstance(item, Task) else item.finished() for item in reversed(found)]
