"""Kernels: Numba functions of a range of items, behind the one signature that plans call.

That signature is `entry(args, begin, end, worker)`. `args` is the step's block of words, and
`worker` points at the frame's address and the thread's number. The entry is generated: it turns
the words into the function's own parameters.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias, cast

from aclops.codegen import ir, loader
from aclops.codegen.control import loop
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.traced import Routine
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import FLOAT64, INT64, DType
from aclops.core.plan import Binding
from aclops.core.plan import FaultNumber as Fault
from aclops.core.view import View

# Annotations for a kernel's pointers. A view passed for `Out` is recorded as written.
In: TypeAlias = Ptr
Out: TypeAlias = Ptr


class Addresses(NamedTuple):
    """Any number of views. The kernel gets an array of their addresses, and may change it."""

    reads: Sequence[View]
    writes: Sequence[View] = ()
    reached: Sequence[View] = ()  # read by way of the others: recorded, but not passed


# What a parameter is compiled as: a pointer's dtype, or one of the names in `_encode`.
Kind: TypeAlias = DType | str


def _place(view: View) -> list[int]:
    return [view.slot, view.offset, view.pitch]


def _encode(argument: Any) -> tuple[Kind, list[int]]:
    """An argument's kind and words. An array starts with the number of its entries."""
    if isinstance(argument, View):
        return argument.dtype, _place(argument)
    if isinstance(argument, Addresses):
        views = [*argument.reads, *argument.writes]
        return "addresses", [len(views), *(word for view in views for word in _place(view))]
    if isinstance(argument, Fault):
        return "fault", [int(argument)]
    if isinstance(argument, tuple | list):
        entries = [a.address if isinstance(a, Routine) else a for a in argument]
        return "ints", [len(entries), *entries]
    if isinstance(argument, float):
        return "float", list(struct.unpack("q", struct.pack("d", argument)))
    if argument is None:
        return "none", []
    return "int", [argument.address if isinstance(argument, Routine) else int(argument)]


def _decode(kinds: Sequence[Kind], words: Ptr, worker: Ptr) -> list[Value | Ptr]:
    """Traces the reverse of `_encode`, for all the parameters."""
    slots, number = at(worker[0], INT64), worker[1]

    def resolve(place: Ptr) -> Any:
        return slots[place[0]] + place[1] + place[2] * number

    arguments: list[Value | Ptr] = []
    for kind in kinds:
        used: Value | int = 1
        if isinstance(kind, DType):
            argument, used = at(resolve(words), kind), 3
        elif kind == "addresses":
            argument, used = Ptr(INT64, ir.assign(f"alloca i64, {words[0]}")), 1 + 3 * words[0]
            for k in loop(0, words[0]):
                argument[k] = resolve(words + (1 + 3 * k))
        elif kind == "fault":
            argument = local(2, INT64)
            argument[0], argument[1] = (slots + frame.FAULT).address, words[0]
        elif kind == "ints":
            argument, used = words + 1, 1 + words[0]
        elif kind == "none":
            argument, used = Ptr(INT64, "null"), 0
        else:
            argument = at(words, FLOAT64 if kind == "float" else INT64)[0]
        arguments.append(argument)
        words += used
    return arguments


def _modules(body: FunctionType, arguments: Sequence[Value | Ptr], symbol: str) -> list[str]:
    """Finishes the current function, of four words, with a call of Numba's code for `body`."""
    from aclops.codegen import numba_compiler as numba

    types = tuple(numba.type_of(argument) for argument in arguments)
    instance = numba.compile_python(body, types)
    result, error = local(2, INT64), local(1, INT64)
    ir.call("i32", instance.symbol, result.typed, error.typed, *(a.typed for a in arguments))
    ir.emit("ret i64 0")
    name, text = ir.current().finish("entry", "i64", ["i64"] * 4)
    return [text.replace(name, symbol), *instance.modules]


def _load(body: FunctionType, variant: Any, unpack: Callable[..., list[Value | Ptr]]) -> int:
    def modules(symbol: str) -> list[str]:
        with ir.function():
            return _modules(body, unpack(*(Value(INT64, 1, f"%a{k}") for k in range(4))), symbol)

    assert body.__module__.startswith(("aclops.codegen.", "aclops.kernels.")), "not in the key"
    identity = f"{loader.source_digest()} {body.__module__}.{body.__qualname__} {variant}"
    return loader.load(body.__name__, identity, modules, traced=False)


class Kernel:
    """A Numba function `(begin, end, ...)`, compiled for the kinds of arguments it is given.

    | `Plan.step` is given  | The function gets                               |
    | a View                | a pointer of its dtype to its first element     |
    | `Addresses`           | a pointer to int64 addresses                    |
    | an int, a bool, float | an int64 or a float64                           |
    | a `Routine`           | its address, for `call`                         |
    | a tuple or list       | a pointer to int64: integers and routines       |
    | a `Fault`             | what `report` takes                             |
    | None                  | None; `if x is not None` then costs nothing     |
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self._body = cast(FunctionType, body)
        names = body.__code__.co_varnames[2 : body.__code__.co_argcount]
        self._written = [body.__annotations__[name].startswith("Out") for name in names]

    def bind(self, arguments: Sequence[Any]) -> Binding:
        kinds: list[Kind] = []
        words: list[int] = []
        reads: list[View] = []
        writes: list[View] = []
        places: list[int] = []
        reached: list[int] = []
        for argument, written in zip(arguments, self._written, strict=True):
            kind, encoded = _encode(argument)
            kinds.append(kind)
            if isinstance(argument, View | Addresses):
                places += range(len(words) + len(encoded) % 3, len(words) + len(encoded), 3)
            words += encoded
            if isinstance(argument, View):
                (writes if written else reads).append(argument)
            elif isinstance(argument, Addresses):
                reads += [*argument.reads, *argument.reached]
                reached += range(len(reads) - len(argument.reached), len(reads))
                writes += argument.writes

        def unpack(args: Value, begin: Value, end: Value, worker: Value) -> list[Value | Ptr]:
            return [begin, end, *_decode(kinds, at(args, INT64), at(worker, INT64))]

        address = _load(self._body, kinds, unpack)
        return Binding(self._body.__name__, address, words, reads, writes, places, reached)


def kernel(body: Callable[..., None]) -> Kernel:
    """Declares a `Kernel`."""
    return Kernel(body)
