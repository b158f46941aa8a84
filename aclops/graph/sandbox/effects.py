"""Carries values out of a sandbox: a function's results, its side effects and its Python steps.

Each becomes generated code that makes real objects from a call's operands.
"""

from __future__ import annotations

import copy
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import is_
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.generator import Generator
from aclops.calls.operands import number_of
from aclops.core.dtypes import Array
from aclops.core.status import invalid
from aclops.core.tracing import is_library
from aclops.core.view import View
from aclops.executor.foreign import public
from aclops.graph.arithmetic import Number
from aclops.graph.records import Storage, Variable
from aclops.graph.sandbox.classes import CONTAINERS, can_copy, native_base, slots_of
from aclops.graph.sandbox.containers import entries_of, refill
from aclops.graph.sandbox.functions import content, with_closure
from aclops.graph.sandbox.guards import Source, Writer, fixed
from aclops.graph.sandbox.proxies import MISSING, Refused
from aclops.graph.sandbox.trust import is_pure, is_value
from aclops.graph.shortcuts import Retrace
from aclops.graph.tensor import Traced
from aclops.graph.trees import check_depth, tree_map


class Template(NamedTuple):
    """`build(operands, arrays)` gets an array for each of the tensors."""

    build: Callable[[Sequence[Any], Sequence[Array]], Any]
    tensors: Sequence[Traced]
    returned: int  # how many of those, from the first, are the function's results
    effects: Sequence[str] = ()  # the names of what it changes
    is_one_tensor: bool = False
    reads_values: bool = False  # so the launch must have finished


def _view_of(whole: Array, view: View) -> Array:
    flat = public(whole).ravel("K")
    if flat.size and not np.may_share_memory(flat, whole):
        raise invalid("it keeps a view of an array that has gaps: keep a copy")
    strides = [stride * view.dtype.size for stride in view.strides]
    return np.ndarray(view.shape, view.dtype.numpy, flat, view.offset * bool(view.size), strides)


def _is_ours(item: Any) -> bool:
    """Whether it is a compiled function of the library's own code, which holds no copy."""
    return hasattr(item, "_graphs") and is_pure(item.__wrapped__)


def _is_changed(container: Any) -> bool:
    now, before = entries_of(container.shadow), container.before or []
    return len(now) != len(before) or not all(map(is_, now, before))


def changes(sandbox: Any) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
    """What the trace has changed: a name, and a statement with a `{}` for each of its parts."""
    for scope in sandbox.scopes:
        for name, value in scope.changes():
            if scope.owner and name in scope.owner[1]:
                verb, place = "object.__{}attr__(", scope.owner[0]
            else:
                verb, place = "dict.__{}item__(", scope.source
            if value is MISSING:
                yield scope.prefix + name, verb.format("del") + "{}, {})", (place, name)
            else:
                yield scope.prefix + name, verb.format("set") + "{}, {}, {})", (place, name, value)
    for cls, name, value in sandbox.classes.changes():
        yield (
            f"{cls.__name__}.{name}",
            "type.__setattr__({}, {}, {})",
            (fixed(name, cls), name, value),
        )
    for source, cell, before in sandbox.functions.cells:
        if (value := content(cell)) is not before:
            yield source.name, "{}.cell_contents = {}", (source, value)
    for container in filter(_is_changed, sandbox.containers.mutable):
        source, entries = container.source, entries_of(container.shadow)
        if container.before is None:
            yield source.name, "{}.extend({})", (source, entries)
        else:
            yield source.name, "{}({}, {})", (refill, source, entries)


def _try_logs(tracer: Any) -> None:
    """A list that has only grown may be a log. If it is read, each new length needs a trace."""
    known, found = tracer.shortcuts.logs, {}
    for source, shadow, before in tracer.sandbox.containers.mutable:
        if before is not None and type(shadow) in (list, deque) and source.name not in known:
            is_full = len(shadow) == getattr(shadow, "maxlen", None)
            has_grown = len(shadow) > len(before) and all(map(is_, shadow, before))
            if has_grown or (is_full and not all(map(is_, shadow, before))):
                found[source.name] = True
    if found:
        raise Retrace(logs={**known, **found})


class Exporter:
    def __init__(self, tracer: Any) -> None:
        self._tracer, self._sandbox, self._writer = tracer, tracer.sandbox, Writer()
        self._tensors: list[Traced] = []
        self._made: dict[int, tuple[Any, str]] = {}  # by id, with its variable
        self._wholes: dict[Storage, str] = {}
        self._export_tensor: Callable[[Traced], str] = self._stored
        self._reads_values = self.has_users_code = False
        self._mutable: list[str] = []
        self.sources: list[Storage] = []  # of the copies that a Python step gets

    def _call(self, function: Any, *parts: str) -> str:
        return self._writer.assign(f"{self._writer.constant(function)}({', '.join(parts)})")

    def _found(self, source: Source) -> str:
        if source.is_fixed:
            return self._writer.constant(source.parts[0])
        return f"operands[{self._tracer.given.carry(source)}]"

    def _leaf(self, tensor: Traced) -> str:
        self._tensors.append(tensor)
        return f"arrays[{len(self._tensors) - 1}]"

    def _result(self, tensor: Traced) -> str:
        variable = self._tracer.variable_of(tensor, is_final=True)
        known = self._sandbox.originals.get(id(tensor))
        if known and variable.is_held and type(known.real) is np.ndarray:
            return self._found(known.source)
        return self._stored(tensor) if variable.storage in self._wholes else self._leaf(tensor)

    def _stored(self, tensor: Traced) -> str:
        """One that the function keeps shares its memory as in the plain function."""
        if known := self._sandbox.originals.get(id(tensor)):
            return self._found(known.source)
        tensor._own_memory()
        variable = self._tracer.variable_of(tensor, is_final=True)
        view, storage = variable.view, variable.storage
        if tensor._is_element:
            self._reads_values = True
            return self._writer.assign(f"{self._leaf(tensor)}[()]")
        if storage.is_lent or self._tracer.gathered.is_copy(storage):
            raise Retrace(lends=False, gathers=False)
        if storage.is_snapshot or variable.counted:
            return self._leaf(tensor)
        if storage.is_operand:
            self._wholes[storage] = f"operands[{number_of(view)}]"
        elif storage not in self._wholes:
            if storage.is_covered_by(view):
                self._wholes[storage] = self._leaf(tensor)
                return self._wholes[storage]
            flat = replace(view.strided([storage.size // view.dtype.size], [1]), offset=0)
            self._wholes[storage] = self._leaf(Traced(self._tracer, Variable(flat, storage)))
        return self._call(_view_of, self._wholes[storage], self._writer.constant(view))

    def _for_step(self, tensor: Traced) -> str:
        known = self._sandbox.originals.get(id(tensor))
        variable = self._tracer.variable_of(tensor, is_final=True)
        if known and type(known.real) is np.ndarray:
            return self._found(known.source)
        with self._tracer.tape.paused():
            code = self._leaf(tensor if variable.counted else self._tracer.copied(tensor))
        self.sources.append(variable.storage)
        return self._writer.assign(f"{code}[()]") if tensor._is_element else code

    def code(self, item: Any, depth: int = 0) -> str:
        check_depth(depth // 2)
        if type(item) is Source:
            return self._found(item)
        if id(item) in self._made:
            return self._made[id(item)][1]
        known = self._sandbox.originals.get(id(item))
        if type(item) is Number:
            code = f"operands[{number_of(self._tracer.own(item).view)}]"
            return code if item.kind is type(item.value) else self._call(item.kind, code)
        if type(item) is np.ndarray or issubclass(type(item), Traced):
            code = self._export_tensor(self._tracer.tensor(item, "a result"))
        elif known:
            self.has_users_code |= callable(known.real) and not is_pure(known.real)
            code = self._found(known.source)
        elif type(item) is Refused:
            Refused._used(item)
        elif is_value(item) and not isinstance(item, tuple):
            return self._writer.constant(item)
        else:
            code = self._remade(item, partial(self.code, depth=depth + 1))
        self._made[id(item)] = item, code
        return code

    def _remade(self, item: Any, export: Callable[[Any], str]) -> str:
        """An object that the function made, which each call must make again."""
        kind, writer = type(item), self._writer
        if kind is FunctionType:
            return self._function(item, export)
        if kind is MethodType:
            return self._call(MethodType, export(item.__func__), export(item.__self__))
        if kind is partial:
            parts = export(item.func), f"*{export(item.args)}", f"**{export(item.keywords)}"
            return self._call(partial, *parts)
        if kind is BuiltinFunctionType and item.__self__ is not sys.modules.get(item.__module__):
            return self._call(getattr, export(item.__self__), writer.constant(item.__name__))
        if kind is Generator:
            return self._call(copy.copy, writer.constant(item))
        cls = self._sandbox.classes.real.get(kind, kind)
        if kind is BuiltinFunctionType or kind is object or _is_ours(item):
            return writer.constant(item)
        if isinstance(item, type) or hasattr(item, "_graphs") or not can_copy(cls):
            raise invalid(
                f"it gives out a {cls.__name__} that it made, which a graph cannot make again: "
                "give out arrays, numbers, containers and plain objects"
            )
        code = self._instance(item, cls, export)
        for name, value in vars(item).items() if hasattr(item, "__dict__") else ():
            key = writer.constant(name)
            if name in slots_of(cls):
                self._call(object.__setattr__, code, key, export(value))
            else:
                writer.lines.append(f"{code}.__dict__[{key}] = {export(value)}")
        if cls.__dictoffset__:
            self._mutable.append(f"{code}.__dict__")
        return code

    def _instance(self, item: Any, cls: type, export: Callable[[Any], str]) -> str:
        base: Any = native_base(cls)
        writer, entries = self._writer, entries_of(item) if base in CONTAINERS else []
        if cls in (tuple, list, dict) or base in (tuple, frozenset):
            codes = list(map(export, entries))
            pairs = (f"{key}: {value}" for key, value in zip(codes[::2], codes[1::2], strict=False))
            text = "".join(f"{code}, " for code in (pairs if cls is dict else codes))
            if cls not in (tuple, list, dict):
                return self._call(base.__new__, writer.constant(cls), f"({text})")
            code = writer.assign({tuple: "({})", list: "[{}]", dict: "{{{}}}"}[cls].format(text))
        else:
            code = self._call(base.__new__, writer.constant(cls))
            self._made[id(item)] = item, code
            if base is deque:
                self._call(deque.__init__, code, "()", export(item.maxlen))
            if base is defaultdict:
                self._call(defaultdict.__init__, code, export(item.default_factory))
            if base in CONTAINERS:
                self._call(refill, code, export(entries))
        self._mutable += [code] * (base in CONTAINERS and cls is not tuple)
        return code

    def _function(self, function: FunctionType, export: Callable[[Any], str]) -> str:
        scope, writer = function.__globals__, self._writer
        is_ours, cells = is_library(scope.get("__name__")), function.__closure__ or ()
        if id(scope) not in self._sandbox.functions.globals and not cells:
            return writer.constant(function)
        self.has_users_code |= not is_ours
        scope = self._sandbox.functions.globals.get(id(scope), scope)
        # The cells are filled last, since they may hold the function itself.
        codes, empty = [], []
        for cell in cells:
            if is_ours and not callable(content(cell)):
                codes.append(writer.constant(cell))
                continue
            if id(cell) not in self._made and id(cell) not in self._sandbox.originals:
                self._made[id(cell)] = cell, self._call(CellType)
                empty += [cell] * (content(cell) is not MISSING)
            codes.append(export(cell))
        blank = with_closure(function, scope, [CellType() for _ in cells])
        blank.__defaults__ = blank.__kwdefaults__ = None
        parts = writer.constant(blank), writer.constant(scope), f"[{', '.join(codes)}]"
        code = self._call(with_closure, *parts)
        self._made[id(function)] = function, code
        for cell in empty:
            self._mutable.append(export(cell))
            writer.lines.append(f"{export(cell)}.cell_contents = {export(content(cell))}")
        for name in ("__defaults__", "__kwdefaults__"):
            writer.lines.append(f"{code}.{name} = {export(getattr(function, name))}")
        return code

    def _finish(self, code: str, **fields: Any) -> Template:
        build = self._writer.function("operands, arrays", [*self._writer.lines, f"return {code}"])
        return Template(build, self._tensors, reads_values=self._reads_values, **fields)

    def outcome(self, returned: Any, *, has_outs: bool) -> Template:
        """Its `build` makes the changes that the function made, and gives what it returned."""
        _try_logs(self._tracer)
        found, code = list(changes(self._sandbox)), ""
        if has_outs:  # each place gets an array of its own
            self._export_tensor = self._leaf
            code = self.code(_unshared(returned, self._tracer))
            self._made = {}
        count, self._export_tensor = len(self._tensors), self._stored
        statements = [text.format(*map(self.code, parts)) for _, text, parts in found]
        if not has_outs:
            self._export_tensor = self._result
            code = self.code(returned)
        self._writer.lines += statements
        if found and len(holders := self._sandbox.holders()) > 1:
            fields = "id({}), " * len(holders)
            self._sandbox.guards.require(
                f"len({{{{{fields}}}}}) == {{}}", *holders, len(set(holders))
            )
        is_one = code == "arrays[0]" and not found
        effects = [name for name, _, _ in found]
        return self._finish(code, returned=count, effects=effects, is_one_tensor=is_one)

    def step(self, function: Any, values: Sequence[Any]) -> Template:
        """Its `build` gives the function, its arguments, and the mutable objects made for them."""
        self._export_tensor = self._for_step
        parts = self.code(function), self.code(tuple(values)), f"[{', '.join(self._mutable)}]"
        return self._finish(", ".join(parts), returned=0)


def _unshared(returned: Any, tracer: Any) -> Any:
    def fresh(leaf: Any) -> Any:
        if not isinstance(leaf, Traced | np.ndarray):
            return leaf
        return Traced(tracer, tracer.variable_of(tracer.tensor(leaf, "a result"), is_final=True))

    return tree_map(fresh, returned)
