"""Kernels: functions of a range of items, whose signature declares what a step passes them.

A plan calls `entry(words, begin, end, worker)`, where `worker` has the frame's address and the
thread's number. The entry is generated: it turns the words into the kernel's parameters. Those
have the types of `structs`, and these:

| Annotation                      | Planning gives        | The kernel gets                        |
| `In`, `Out`                     | a view                | a pointer of its dtype                 |
| `Sequence[In]`, `Sequence[Out]` | views                 | a list of those, in a traced kernel    |
| `T | None`                      | None                  | None; a test for that costs nothing    |
| `Fault`                         | a message, or nothing | what `report` takes                    |
| `ThreadBuffer`                  | nothing               | `THREAD_BYTES` that the thread owns    |
"""

from __future__ import annotations

import ctypes
import typing
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from types import FunctionType, UnionType
from typing import Annotated, Any, TypeAlias, cast

from aclops.codegen import ir, loader, structs
from aclops.codegen.control import Var, loop, when
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.structs import (
    INT,
    Block,
    Kind,
    Struct,
    Written,
    hints_of,
    kind_of,
    load,
    pointer_to,
)
from aclops.codegen.system import Fault, c_function, copy_bytes, stop_if
from aclops.codegen.traced import compile_traced, specialised
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import INT64, UINT8, DType
from aclops.core.plan import Binding, Plan
from aclops.core.view import View

In: TypeAlias = Annotated[Ptr, "view", False]
Out: TypeAlias = Annotated[Ptr, "view", True]
# Too much for a stack, which musl makes as small as 128 KB.
ThreadBuffer: TypeAlias = Annotated[Ptr, "buffer"]
THREAD_BYTES = 560 << 10

_NO_VIEW = frame.ZERO, 0, 0
_FAULT = kind_of(Fault)
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_get_specific = c_function("pthread_getspecific", INT64)
_set_specific, _allocate = c_function("pthread_setspecific"), c_function("aligned_alloc", INT64)


class _Place(Struct):
    """Where a view starts."""

    slot: int
    offset: int
    pitch: int


class _Patch(Struct):
    """An address that goes into a copy of a struct or a table."""

    word: int
    place: _Place


@cache
def _buffer_key() -> int:
    """A thread's buffer is made on first use, and freed when the thread ends."""
    key, libc = ctypes.c_uint(), ctypes.CDLL(None)
    if libc.pthread_key_create(ctypes.byref(key), libc.free):
        raise MemoryError("the process has no key left for thread-local memory")
    return key.value


def _parameter_kind(hint: Any) -> Kind:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType):
        return Kind("optional", _parameter_kind(arguments[0]))
    return Kind("views", _parameter_kind(arguments[0])) if origin is Sequence else kind_of(hint)


class _Encoder:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.words: list[Any] = []
        self.views: tuple[list[View], list[View]] = [], []  # read, and written
        self.places: list[int] = []

    def _place(self, view: View, is_written: bool) -> None:
        self.views[is_written].append(view)
        self.places.append(len(self.words))
        self.words += view.slot, view.offset, view.pitch

    def add(self, kind: Kind, value: Any, name: str) -> Hashable:
        """Gives what the kernel is compiled for: its dtypes, or whether it is given."""
        tag = kind.tag
        if tag == "optional":
            return value is not None and self.add(kind.of, value, name)
        if tag == "views":
            return tuple(self.add(kind.of, view, name) for view in value) or ((),)
        if tag == "address" and type(value) is Written:
            return self.add(Kind(tag, True), value.view, name)
        if tag in ("view", "address") and type(value) is View:
            self._place(value, kind.of)
            return value.dtype if tag == "view" else True
        if tag == "address" and value is None:
            self.words += _NO_VIEW
        elif kind == _FAULT:
            self.words.append(self._plan.fault("" if value is ... else value))
        elif tag == "buffer":
            self.words += _buffer_key(), self._plan.fault("a thread's buffer cannot be allocated")
        else:
            (block := Block()).append(kind, [value], name)
            if tag in ("struct", "table"):
                self.words += len(block.words), len(block.addresses)
                for word, view, is_written in block.addresses:
                    self.words.append(word)
                    self._place(view, is_written)
            self.words += block.words
        return True


class _Decoder:
    """Traces the reverse of `_Encoder`."""

    def __init__(self, words: Value, worker: Value) -> None:
        self._words = at(words, INT64)
        self._frame, self._worker = at(at(worker, INT64)[0], INT64), at(worker, INT64)[1]

    def _take(self, kind: Kind, count: Any = 1) -> Any:
        taken, self._words = self._words, self._words + count * kind.words
        return pointer_to(kind, taken)

    def _address(self, place: Any) -> Any:
        return self._frame[place.slot] + place.offset + place.pitch * self._worker

    def _fault(self) -> Any:
        fault = pointer_to(_FAULT, local(_FAULT.words, INT64))
        fault.record, fault.number = self._frame + frame.FAULT, self._take(INT)[0]
        return fault

    def _buffer(self) -> Ptr:
        key, fault = self._take(INT)[0], self._fault()
        buffer = Var(_get_specific(key))
        with when(buffer.value == 0, rare=True):
            buffer.value = _allocate(64, THREAD_BYTES)
            stop_if(buffer.value == 0, fault)
            _set_specific(key, buffer.value)
        return at(buffer.value, UINT8)

    def _compound(self, kind: Kind) -> Any:
        size, count = self._take(INT)[0], self._take(INT)[0]
        patches, words = self._take(kind_of(_Patch), count), self._take(INT, size)
        if kind.has_addresses:
            source, words = words, Ptr(INT64, ir.assign(f"alloca i64, {size}"))
            copy_bytes(words, source, 8 * size)
            for k in loop(0, count):
                words[patches[k].word] = self._address(patches[k].place)
        return load(kind, words)

    def next(self, kind: Kind, variant: Any) -> Any:
        if kind.tag == "optional":
            return self.next(kind.of, variant) if variant else None
        if kind.tag == "views":
            return [self.next(kind.of, each) for each in variant if each != ()]
        if kind.tag in ("view", "address"):
            address = self._address(self._take(kind_of(_Place)))
            return at(address, variant) if isinstance(variant, DType) else address
        if kind == _FAULT:
            return self._fault()
        if kind.tag == "buffer":
            return self._buffer()
        return self._compound(kind) if kind.tag in ("struct", "table") else self._take(kind)[0]


def _load_numba(body: FunctionType, variant: Any, unpack: Callable[..., list[Any]]) -> int:
    def modules(symbol: str) -> list[str]:
        from aclops.codegen import numba_compiler

        with ir.function() as function:
            given = unpack(*(Value(INT64, 1, f"%a{k}") for k in range(4)))
            called = numba_compiler.call_python(body, given)
            ir.emit("ret i64 0")
            name, text = function.finish("entry", "i64", ["i64"] * 4)
        return [text.replace(name, symbol), *called]

    assert body.__module__.startswith(("aclops.codegen.", "aclops.kernels.")), "not in the key"
    identity = f"{loader.source_digest()} {body.__module__}.{body.__qualname__} {variant}"
    return loader.load(body.__name__, identity, modules, traced=False)


@cache
def export(body: Callable[..., Any]) -> int:
    """The address of a Numba function of up to four integers and pointers."""
    kinds = [kind_of(hint) for hint in hints_of(body).values()]

    def unpack(*words: Value) -> list[Any]:
        return list(map(structs.from_word, kinds, words))

    return _load_numba(cast(FunctionType, body), "", unpack)


class Kernel:
    """A function `(begin, end, ...)`. Its keyword-only parameters are compiled in."""

    def __init__(self, body: Callable[..., None], *, is_traced: bool) -> None:
        self._body, self._is_traced = cast(FunctionType, body), is_traced
        self._compiled = specialised(self._compile)

    @cached_property
    def _parameters(self) -> list[tuple[str, Kind]]:
        return [(name, _parameter_kind(hint)) for name, hint in hints_of(self._body).items()][2:]

    def _compile(self, _variants: Sequence[Any], **settings: Any) -> int:
        def unpack(words: Value, begin: Value, end: Value, worker: Value) -> list[Any]:
            decoder, pairs = _Decoder(words, worker), zip(self._parameters, _variants, strict=True)
            return [begin, end, *(decoder.next(kind, variant) for (_, kind), variant in pairs)]

        if self._is_traced:
            name, body = self._body.__name__, self._body
            return compile_traced(name, [INT] * 4, lambda *a: body(*unpack(*a), **settings)).address
        if settings:
            raise TypeError(f"it has no parameter {min(settings)}")
        return _load_numba(self._body, _variants, unpack)

    def bind(self, plan: Plan, fields: dict[str, Any], reached: Sequence[View]) -> Binding:
        encoder, name = _Encoder(plan), self._body.__name__.strip("_")
        try:
            variants = [encoder.add(kind, fields.pop(k, ...), k) for k, kind in self._parameters]
            address = self._compiled(_variants=variants, **fields)
        except TypeError as error:
            error.add_note(f"in the launch of {name}")
            raise
        reads, writes = encoder.views
        tables = range(len(reads), len(reads) + len(reached))
        return Binding(
            name, address, encoder.words, [*reads, *reached], writes, encoder.places, tables
        )

    def run_now(self, plan: Plan, items: int, /, **fields: Any) -> None:
        """Runs it while planning. It may touch only the plan's constants, and cannot fault."""
        binding = self.bind(plan, fields, ())
        assert all(view.slot == frame.ZERO for view in (*binding.reads, *binding.writes))
        word = ctypes.c_int64
        words, slots = (word * len(binding.words))(*binding.words), (word * (frame.ZERO + 1))()
        worker = (word * 2)(ctypes.addressof(slots), 0)
        _Entry(binding.address)(words, 0, items, worker)


def kernel(body: Callable[..., None]) -> Kernel:
    """A loop nest in plain Python, which Numba compiles for each set of its pointers' dtypes."""
    return Kernel(body, is_traced=False)


def traced_kernel(body: Callable[..., None]) -> Kernel:
    """Vector code that is a whole step, traced for each set of dtypes and keywords."""
    return Kernel(body, is_traced=True)
