"""Records the calls that a function makes on traced values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from threading import get_ident
from typing import Any

import numpy as np

from aclops.calls.convert import to_dtype, to_scalar, to_tensor
from aclops.calls.generator import Generator
from aclops.calls.kinds import kinds
from aclops.calls.operands import leaves, mapped, number_of
from aclops.calls.results import packed
from aclops.core import frame
from aclops.core.formats import PLAIN
from aclops.core.literals import literal
from aclops.core.node import Result
from aclops.core.status import AclError, invalid
from aclops.core.tracing import tracers
from aclops.core.view import Shape, View, dense_strides
from aclops.graph.arguments import LateGenerator, converted, random_state
from aclops.graph.arithmetic import Number
from aclops.graph.held import HeldArrays
from aclops.graph.operands import GraphOperands
from aclops.graph.recorder import Recorder, variables_in
from aclops.graph.records import Call, Storage, Variable
from aclops.graph.shortcuts import Gathered, Shortcuts
from aclops.graph.tape import Tape
from aclops.graph.tensor import Traced
from aclops.graph.trees import tree_map
from aclops.ops import catalogue
from aclops.ops.checks import check_dtype, require
from aclops.ops.create.fills import fill
from aclops.ops.declare import REQUIRED, Operator
from aclops.ops.shape.copies import copied

_kinds = cache(kinds)


@cache
def _declaration(name: str) -> tuple[Operator, inspect.Signature]:
    form = catalogue.find(name) if not name.startswith("_") else None
    operator = form.operator if form else next(o for o in catalogue.operators() if o.name == name)
    return operator, inspect.signature(operator.infer)


class Tracer:
    def __init__(self, shortcuts: Shortcuts, threads: int = 0) -> None:
        self.threads = threads  # to plan for, where 0 is the process's count
        self.shortcuts, self.given, self.tape = shortcuts, GraphOperands(), Tape(self)
        self.recorder, self.held, self.gathered = Recorder(self), HeldArrays(self), Gathered()
        self.storages = self.given.storages
        self.pinned: frozenset[int] = frozenset()
        self.constants: set[int] = set()  # slots
        self.requests: list[Any] = []  # for calls of Python functions: see host.py
        self.on_exit = ExitStack()
        self._waiting: tuple[str, Traced, Any] | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        tracers[get_ident()] = self
        try:
            yield
        finally:
            del tracers[get_ident()]
            self.on_exit.close()

    def argument(self, value: Any, name: str) -> Any:
        number, made = len(self.given.values), self.given.add(value, name)
        if isinstance(value, Generator):
            return LateGenerator(number)
        return self._handle(made, value, frozenset([number])) if made else value

    def results(self, returned: Any) -> Any:
        """What the function returned, with traced tensors for its arrays."""
        return tree_map(
            lambda leaf: self.tensor(leaf, "a result") if isinstance(leaf, np.ndarray) else leaf,
            returned,
        )

    def finish(self) -> None:
        self.gathered.finish()
        self.held.finish()

    def _target(self, value: Any) -> Traced:
        require(not isinstance(value, np.ndarray) or value.flags.writeable, "out is read-only")
        return self.tensor(value, "out")

    def _handle(self, made: Variable | View, value: Any, roots: frozenset[int]) -> Any:
        return (
            Traced(self, made) if isinstance(made, Variable) else Number(self, made, value, roots)
        )

    def derive(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A number or an array that each call computes in Python from traced numbers."""
        numbers = {k: a for k, a in enumerate(arguments) if isinstance(a, Number)}
        value = function(*(a.value if isinstance(a, Number) else a for a in arguments))
        if not numbers:
            return self.tensor(value, "a number") if isinstance(value, np.ndarray) else value
        places = {k: number_of(self.own(number).view) for k, number in numbers.items()}
        fixed = [None if k in places else argument for k, argument in enumerate(arguments)]

        def recipe(values: Sequence[Any]) -> Any:
            return function(*[values[places[k]] if k in places else a for k, a in enumerate(fixed)])

        name = "a value computed from the arguments"
        value = value if isinstance(value, np.ndarray) else to_scalar(value, name)
        roots = frozenset().union(*(number.roots for number in numbers.values()))
        return self._handle(self.given.compute(recipe, value, name), value, roots)

    def own(self, value: Any) -> Any:
        owner = value.tracer if isinstance(value, Number) else value._tracer
        require(owner is self, "a traced value of another trace was used; pass it as an argument")
        return value

    def variable_of(self, tensor: Traced, *, is_final: bool = False) -> Variable:
        self.catch_up()
        variable: Variable = self.own(tensor)._variable
        self.gathered.read(variable.storage)
        if variable.counted and not is_final:
            raise invalid(
                f"the size of the result of {variable.view.name} depends on the data, so a "
                "compiled function can only return it"
            )
        return variable

    def tensor(self, value: Any, name: str) -> Traced:
        if isinstance(value, Traced):
            return value
        return Traced(self, self.held.variable(to_tensor(value, name, PLAIN), name))

    def viewed(self, tensor: Traced, view: View, back: Callable[[Traced], Any]) -> Traced:
        old = self.variable_of(tensor)
        new = Variable(view, old.storage)
        self.tape.link([old], [new], lambda gradients, _: [back(gradients[0])])
        return Traced(self, new)

    def copied(self, tensor: Traced) -> Traced:
        """A contiguous copy."""
        old = self.variable_of(tensor)
        node = copied(old.view, Result(old.view.shape, old.view.dtype))
        (new,) = self.recorder.record("copy", lambda: node, {}, extra=[old])
        self.tape.link([old], [new], lambda gradients, _: gradients)
        return Traced(self, new)

    def store(self, out: View, variable: Variable) -> None:
        """Copies a result to an output of the graph."""
        self.storages[out.slot] = Storage(out.slot, 0, out.dtype)
        node, source = copied(variable.view), variable.storage.slot
        self.recorder.calls.append(Call("copy", node, [out], {source}, {out.slot}, None))

    def full(self, shape: Shape, dtype: Any, value: int) -> Traced:
        model = View(frame.ZERO, to_dtype(dtype, "dtype"), shape, dense_strides(shape))
        return Traced(
            self, self.recorder.record("fill", lambda: fill(model, literal(value)), {})[0]
        )

    def zeros(self, shape: Shape, dtype: Any) -> Traced:
        return self.full(shape, dtype, 0)

    @contextmanager
    def overwriting(self, tensor: Traced, value: Traced, back: Any) -> Iterator[None]:
        """Around a write of `value` to a part of `tensor`, so that it can be differentiated."""
        inputs = [self.variable_of(tensor), self.variable_of(value)]
        if not (self.tape.follows(inputs) and tensor._is_private):
            yield
            return
        with self.tape.paused():
            tensor._become(tensor.copy()._variable)
            yield
        self.tape.link(inputs, [tensor._variable], back)

    def update(self, name: str, tensor: Traced, other: Any) -> None:
        """`tensor += other` and its kin.

        A write through a view cannot be differentiated. But `x[k] += y` assigns the view to `x[k]`
        next, which can, so the write waits to see whether that follows.
        """
        inputs = [self.variable_of(t) for t in (tensor, other) if isinstance(t, Traced)]
        self._waiting = name, tensor, other
        if tensor._is_private or not self.tape.follows(inputs):
            self.catch_up()

    def catch_up(self, assigned: Any = None) -> None:
        """Does the write that waits. If its view is being `assigned`, that gets new memory."""
        if self._waiting:
            (name, tensor, other), self._waiting = self._waiting, None
            view = tensor._variable.view
            out = self.zeros(view.shape, view.dtype.name) if tensor is assigned else tensor
            tensor._become(self.apply(name, (tensor, other), {"out": out})._variable)

    def takes_number(self, name: str, position: int) -> bool:
        return list(_declaration(name)[0].parameters.values())[position].kind == "Operand"

    def apply(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        operator, signature = _declaration(name)
        extras = {key: keywords.pop(key) for key in ("out", "generator") if key in keywords}
        given = {
            p.name: p.default for p in operator.parameters.values() if p.default is not REQUIRED
        }
        given |= signature.bind_partial(*arguments, **keywords).arguments
        if "seed" in operator.parameters and "seed" not in given:
            extras.setdefault("generator", None)
        try:
            return self.call(operator, given | extras)
        except AclError as error:
            raise error._within(name) from None

    def call(self, operator: Operator, given: dict[str, Any]) -> Any:
        """Records a call of an operator's Python function."""
        self.catch_up()
        out = given.pop("out", None)
        require(given.pop("stream", None) is None, "give the stream to the compiled function")
        if "generator" in given:
            given |= random_state(self, given.pop("generator"))
        if operator.measure:
            plain = {n: v.pinned() if isinstance(v, Number) else v for n, v in given.items()}
            given |= operator.measure(import_module("aclops"), **plain)
        known, arguments = _kinds(operator.formats), {}
        for name, parameter in operator.parameters.items():
            value = given[name]
            if value is not None or not parameter.optional:
                value = converted(self, value, name, known[parameter.kind], parameter.kind)
            for variable in variables_in(value) if parameter.kind != "LateInts" else ():
                check_dtype(name, variable.view.dtype, operator.others.get(name, operator.dtypes))
            arguments[name] = value
        updated = [n for n, p in operator.parameters.items() if p.kind.startswith("Updated")]
        targets = out if out is None else [self._target(leaf) for leaf in leaves(out)]
        late = {
            name for name, p in operator.parameters.items()
            if known[p.kind].binds and (p.kind, type(arguments[name])) != ("IntOrView", int)
        }  # fmt: skip
        if out is None and (instead := self.tape.detour(operator, arguments, late)) is not None:
            return instead
        outputs = self.recorder.record(
            operator.name, operator.infer, arguments, late, targets, updated
        )
        self.tape.link_call(operator, arguments, outputs)
        if targets is None:
            results = self.handles(tuple(outputs))
        else:
            each = iter(targets)
            results = mapped(lambda _: next(each), tuple(outputs), Variable)
        return packed(operator, results, [given[name] for name in updated])

    def handles(self, item: Any) -> Any:
        return mapped(lambda variable: Traced(self, variable), item, Variable)
