"""Records the calls that a function makes on traced values."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from operator import itemgetter
from threading import get_ident
from typing import Any, NoReturn, TypeVar

import numpy as np

from aclops.calls.convert import to_dtype, to_scalar, to_tensor
from aclops.calls.generator import Generator
from aclops.calls.kinds import kinds
from aclops.calls.operands import number_of
from aclops.calls.results import packed
from aclops.codegen.traced import identify
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.formats import PLAIN
from aclops.core.literals import literal
from aclops.core.nested import leaves, mapped
from aclops.core.node import Node, Result
from aclops.core.status import AclError, invalid
from aclops.core.tracing import F, tracers
from aclops.core.view import Shape, View, dense_strides
from aclops.graph import numpy_rules
from aclops.graph.arguments import LateGenerator, converted, random_state
from aclops.graph.arithmetic import Number
from aclops.graph.evaluation import values_of
from aclops.graph.held import HeldArrays
from aclops.graph.local import LocalArrays
from aclops.graph.operands import GraphOperands
from aclops.graph.recorder import Recorder, variables_in
from aclops.graph.records import Call, Request, Storage, Variable, without_collections
from aclops.graph.sandbox.effects import Exporter, changes
from aclops.graph.sandbox.shadows import Sandbox
from aclops.graph.shortcuts import Gathered, Retrace, Shortcuts
from aclops.graph.tape import Tape
from aclops.graph.tensor import Traced
from aclops.graph.trees import flatten, leaves_of, rebuild
from aclops.ops import catalogue
from aclops.ops.checks import check_dtype, require
from aclops.ops.create.fills import fill
from aclops.ops.declare import REQUIRED, Operator
from aclops.ops.shape.copies import copied

T = TypeVar("T")
# Some seconds of tracing. A view, or arithmetic on numbers, counts as a part of a call.
MAX_CALLS, _MINOR = 50_000, 0.25
_UNKNOWN = {
    "a branch": "cannot branch on a traced tensor, whose values are not known: use aclops.where",
    "text": "the values of a traced tensor are not known yet: give it to print as an argument",
    **dict.fromkeys(
        ("a Python number", "a NumPy array"),
        "the values of a traced tensor are not known yet, so they cannot become a Python number, "
        "a NumPy array or a size: return the tensor, or use aclops' functions",
    ),
}
_kinds = cache(kinds)
_tokens = itertools.count(1)


def _with_kinds(function: Callable[..., Any], kinds: dict[int, Any], *arguments: Any) -> Any:
    return function(*(kinds[k](a) if k in kinds else a for k, a in enumerate(arguments)))


def _zeros(blank: Any, _: Any) -> Any:
    return np.zeros(*blank)


def _contiguous(view: View) -> Node:
    return copied(view, Result(view.shape, view.dtype))


def trace(body: Callable[[Tracer], T], threads: int = 0, numbers: Any = None) -> T:
    """Runs `body` with a tracer that is active, as often as its shortcuts fail."""
    shortcuts, numbers = Shortcuts(), {} if numbers is None else numbers
    while True:
        tracer = tracers[get_ident()] = Tracer(shortcuts, threads, numbers)
        try:
            with without_collections(), tracer.on_exit:
                return body(tracer)
        except Retrace as retrace:
            shortcuts = shortcuts._replace(**retrace.changes)
        except Exception as error:
            if not tracer.sandbox.late or tracer._count > MAX_CALLS:
                if tracer.pins and isinstance(error, ValueError) and "read-only" in str(error):
                    message = "NumPy cannot write to an array that it holds: use aclops' functions"
                    raise invalid(message) from error
                if tracer._refusal and not isinstance(error, AclError | TypeError):
                    raise tracer._refusal from error
                raise
            shortcuts = shortcuts._replace(binds_held_numbers=False)
        finally:
            del tracers[get_ident()]
            # The tracer has cycles, and a Python step may keep it: it must not keep the user's.
            tracer.given.values.clear()
            del tracer.sandbox, tracer.held, tracer.locals


@cache
def _declaration(name: str) -> tuple[Operator, inspect.Signature]:
    form = catalogue.find(name) if not name.startswith("_") else None
    operator = form.operator if form else next(o for o in catalogue.operators() if o.name == name)
    return operator, inspect.signature(operator.infer)


class Tracer:
    def __init__(self, shortcuts: Shortcuts, threads: int, numbers: dict[str, Any]) -> None:
        self.threads = threads  # to plan for, where 0 is the process's count
        self.shortcuts, self.given, self.tape = shortcuts, GraphOperands(), Tape(self)
        self.recorder, self.held, self.gathered = Recorder(self), HeldArrays(self), Gathered()
        self.sandbox, self.locals = Sandbox(self, numbers), LocalArrays(self)
        self.storages, self.token = self.given.storages, next(_tokens)
        self.pinned: frozenset[int] = frozenset()
        self.pins: dict[int, bytes] = {}  # the contents of held arrays that the graph depends on
        self.conditions: list[Callable[[Sequence[Any]], bool]] = []
        self.constants: set[int] = set()  # slots
        self.requests: list[Request] = []
        self.frozen: list[Any] = []  # what Numba froze for the custom kernels
        self.locks: set[Any] = set()  # each launch holds them
        self.is_in_expression = False  # of a custom operator
        self.on_exit = ExitStack()
        self._waiting: tuple[str, Traced, Any] | None = None
        self._refusal: AclError | None = None
        self._count = 0.0
        self._derived: dict[Hashable, Any] = {}

    def count(self, share: float = 1) -> None:
        self._count += share
        if self._count > MAX_CALLS:
            self.refuse(f"the function makes more than {MAX_CALLS} calls: loop outside it")

    def refuse(self, message: str) -> NoReturn:
        """The plain function would not fail here, so catching this does not let the trace go on."""
        self._refusal = self._refusal or invalid(message)
        raise invalid(message)

    def depend_on(self, frozen: Any) -> None:
        if frozen not in self.frozen:
            self.frozen.append(frozen)
            self.conditions += [frozen.is_current] * frozen.can_change

    def finish(self) -> None:
        if self._refusal:
            raise self._refusal
        self.catch_up()
        self.gathered.finish()

    def argument(self, value: Any, name: str, source: Any = None, kind: Any = None) -> Any:
        """`kind` is its type in the plain function."""
        number, made = len(self.given.values), self.given.add(value, name, source)
        if isinstance(value, Generator):
            return LateGenerator(number)
        if not isinstance(made, View):
            return made and Traced(self, made)
        return self._number(made, value, kind, frozenset([number]), itemgetter(number))

    def _number(self, view: View, value: Any, kind: Any, roots: Any, formula: Any) -> Number:
        number = Number(self, view, value, roots)
        number.formula = formula
        if kind and issubclass(kind, np.generic):
            number.kind, number.formula = kind, lambda values: kind(formula(values))
        return number

    def _target(self, value: Any) -> Traced:
        require(not isinstance(value, np.ndarray) or value.flags.writeable, "out is read-only")
        tensor = self.tensor(value, "out")
        require(not tensor._is_element, "out is a NumPy scalar, and so is read-only")
        tensor._own_memory()
        return tensor

    def derive(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A number or an array that each call computes in Python from traced numbers."""
        numbers = {k: a for k, a in enumerate(arguments) if type(a) is Number}
        kinds = {k: n.kind for k, n in numbers.items() if issubclass(n.kind, np.generic)}
        if kinds:
            function = partial(_with_kinds, function, kinds)
        value = function(*(a.value if type(a) is Number else a for a in arguments))
        if not numbers:
            return self.tensor(value, "a number") if isinstance(value, np.ndarray) else value
        self.count(_MINOR)
        places = {k: number_of(self.own(number).view) for k, number in numbers.items()}
        formulas = {k: number.formula for k, number in numbers.items()}
        fixed = [None if k in places else argument for k, argument in enumerate(arguments)]

        def recipe(values: Sequence[Any]) -> Any:
            return function(*[values[places[k]] if k in places else a for k, a in enumerate(fixed)])

        def formula(values: Sequence[Any]) -> Any:
            return function(
                *[formulas[k](values) if k in places else a for k, a in enumerate(fixed)]
            )

        name, kind = "a value computed from the arguments", type(value)
        value = value if isinstance(value, np.ndarray) else to_scalar(value, name)
        roots = frozenset().union(*(number.roots for number in numbers.values()))
        made = self.given.compute(recipe, value, name)
        if isinstance(made, View):
            return self._number(made, value, kind, roots, formula)
        made.storage.roots = roots or None
        return Traced(self, made)

    def derive_once(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """For a result that nothing changes. Every layer of a model derives the same indices."""
        numbers = ((a.kind, self.own(a).view) if type(a) is Number else repr(a) for a in arguments)
        if (key := (identify(function), *numbers)) not in self._derived:
            self._derived[key] = self.derive(function, *arguments)
        return self._derived[key]

    def array(self, entries: Any, empty: Any = None) -> Any:
        """As `np.array` of nested lists, which may have traced values."""
        if isinstance(entries, Traced | np.ndarray):
            return self.tensor(entries, "an entry")
        found = leaves_of(entries)
        if any(isinstance(leaf, Traced) for leaf in found):
            dtype = numpy_rules.model(np.array, [entries], {}).dtype
            return F.stack([numpy_rules.cast(self.array(entry), dtype) for entry in entries])
        structure = flatten(entries, [])
        return self.derive(
            lambda *all: np.array(rebuild(structure, iter(all)), None if all else empty), *found
        )

    def known(self, tensor: Traced, use: str) -> Array:
        values = values_of(self, self.variable_of(tensor))
        if values is None:
            self.refuse(_UNKNOWN.get(use) or (
                f"{use} cannot be traced, and the values of a traced tensor are not known yet: "
                "use aclops' functions, or do that outside the compiled function"
            ))  # fmt: skip
        return values

    def in_numpy(self, function: Any, arguments: Any, keywords: Any, what: str = "NumPy") -> Any:
        return self.locals.call(function, arguments, keywords, what)

    def step(self, name: str, function: Any, values: Any, blanks: Any = ()) -> list[Traced]:
        """Adds a Python step: see host.py."""
        self.catch_up()
        self.count()
        exporter = Exporter(self)
        template = exporter.step(function, values)
        for changed, _, _ in changes(self.sandbox) if exporter.has_users_code else ():
            self.refuse(f"it changes {changed} before {name} runs in Python: change that after it")
        first, answers = len(self.given.values), []
        for blank in blanks:
            variable = self.given.compute(partial(_zeros, blank), np.zeros(*blank), name)
            answers.append(Traced(self, variable))
        places = range(first, len(self.given.values))
        self.requests.append(
            Request(name, template, exporter.sources, places, exporter.has_users_code)
        )
        return answers

    def own(self, value: Any) -> Any:
        owner = value.tracer if isinstance(value, Number) else value._tracer
        require(owner is self, "a traced value of another trace was used; pass it as an argument")
        return value

    def variable_of(self, tensor: Traced, *, is_final: bool = False) -> Variable:
        self.catch_up()
        variable: Variable = self.own(tensor)._variable
        self.gathered.read(variable.storage)
        if variable.is_held and self.held.weights:
            variable = self.held.for_gradient(variable)
        if variable.counted and not is_final:
            raise invalid(
                f"the size of the result of {variable.view.name} depends on the data, so a "
                "compiled function can only return it"
            )
        return variable

    def padded(self, tensor: Traced) -> tuple[Traced, Traced]:
        """A result whose size depends on the data: at its greatest size, and its true length."""
        variable = self.variable_of(tensor, is_final=True)
        assert variable.counted
        whole = Variable(variable.view, variable.storage)
        return Traced(self, whole), Traced(self, variable.counted[1])

    def tensor(self, value: Any, name: str) -> Traced:
        if isinstance(value, Traced):
            return value
        return Traced(self, self.held.snapshot(to_tensor(value, name, PLAIN), name))

    def viewed(self, tensor: Traced, view: View, back: Callable[[Traced], Any]) -> Traced:
        old = self.variable_of(tensor)
        self.count(_MINOR)
        new = Variable(view, old.storage, is_read_only=old.is_read_only)
        self.tape.link([old], [new], lambda gradients, _: [back(gradients[0])])
        return Traced(self, new)

    def copied(self, tensor: Traced) -> Traced:
        """A contiguous copy."""
        old = self.variable_of(tensor)
        (new,) = self.recorder.record("copy", _contiguous, {"view": old.view}, extra=[old])
        self.tape.link([old], [new], lambda gradients, _: gradients)
        return Traced(self, new)

    def store(self, out: View, variable: Variable) -> None:
        """Copies a result to an output of the graph."""
        self.storages[out.slot] = Storage(out.slot, 0, out.dtype)
        view, segment = variable.view, len(self.requests)
        slots = {variable.storage.slot}, {out.slot}
        self.recorder.calls.append(
            Call("copy", copied(view), (copied, view), [out], *slots, None, segment=segment)
        )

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
        targets = out if out is None else [self._target(leaf) for leaf in leaves(out)]
        if "generator" in given:
            given |= random_state(self, given.pop("generator"))
        if operator.measure:
            plain = {n: v.pinned() if isinstance(v, Number) else v for n, v in given.items()}
            given |= operator.measure(import_module("aclops"), **plain)
        known, arguments, updated, late = _kinds(operator.formats), {}, [], set()
        for name, parameter in operator.parameters.items():
            value, kind = given[name], parameter.kind
            if kind.startswith("Updated"):
                updated.append(name)
                for leaf in leaves(value):
                    if isinstance(leaf, Traced):
                        leaf._own_memory()
            if value is not None or not parameter.optional:
                value = converted(self, value, name, known[kind], kind)
            if (
                value is not None
                and known[kind].binds
                and (kind, type(value)) != ("IntOrView", int)
            ):
                late.add(name)
                allowed = operator.others.get(name, operator.dtypes + operator.python_dtypes)
                for variable in variables_in(value) if kind != "LateInts" else ():
                    check_dtype(name, variable.view.dtype, allowed)
            arguments[name] = value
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
