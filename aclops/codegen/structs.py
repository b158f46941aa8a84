"""Typed records of 64-bit words, which planning, Numba kernels and traced code all use by name.

| Annotation                | Planning gives                | Compiled code gets                   |
| `int`, `Value`            | an int or a bool              | an int64                             |
| `float`                   | a number                      | a float64                            |
| a subclass of `Fn`        | a `Routine`, or None          | what it can call; 0 for None         |
| `InAddress`, `OutAddress` | a view, or None               | its int64 address; 0 for None        |
| `Address`                 | the same, or `Written(view)`  | the same                             |
| a subclass of `Struct`    | an instance, or None          | its fields; zeros for None           |
| `Table[T]`                | a sequence                    | a pointer to `count_of` entries      |
| `Annotated[Table[T], n]`  | at most n entries             | a pointer to n entries, held inline  |
| `Ptr`, `Pointer[T]`       | nothing: compiled code sets it| a pointer to int64 words, or to a T  |
"""

from __future__ import annotations

import ctypes
import inspect
import struct
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import MethodType
from typing import Annotated, Any, Generic, NamedTuple, TypeAlias, TypeVar

from aclops.codegen import ir
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.value import Value, index
from aclops.core.dtypes import FLOAT64, INT64
from aclops.core.sizes import INTEGERS, apply
from aclops.core.view import View

T = TypeVar("T")
InAddress: TypeAlias = Annotated[int, "address", False]
OutAddress: TypeAlias = Annotated[int, "address", True]
Address: TypeAlias = Annotated[int, "address", False]
Pointer: TypeAlias = Annotated[T, "pointer"]


class Written(NamedTuple):
    view: View


class Struct:
    """Declare the fields as annotations. Traced code can use a subclass's methods too."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields


class Fn:
    """The prototype of a routine: declare it as the signature of a subclass's `__call__`."""


class Table(Ptr, Generic[T]):
    """Only for annotations."""

    if typing.TYPE_CHECKING:

        def __getitem__(self, number: Any) -> T: ...
        def __add__(self, count: Any) -> Table[T]: ...


@dataclass(frozen=True)
class Routine:
    """Compiled code that takes 64-bit words and returns one."""

    name: str
    address: int
    parameters: tuple[Kind, ...]


@dataclass(frozen=True)
class Kind:
    """What an annotation means. `of` is the class, the kind inside, or whether it is written."""

    tag: str
    of: Any = None
    count: int = 0

    def __repr__(self) -> str:
        return f"{self.tag}({getattr(self.of, '__qualname__', self.of)}, {self.count})"

    @cached_property
    def fields(self) -> dict[str, tuple[int, Kind]]:
        """Of a struct, each with its place."""
        found, place = {}, 0
        for name, hint in typing.get_type_hints(self.of, include_extras=True).items():
            found[name] = place, kind_of(hint)
            place += found[name][1].words
        return found

    @cached_property
    def words(self) -> int:
        if self.tag == "struct":
            return sum(kind.words for _, kind in self.fields.values())
        return self.count * self.of.words if self.tag == "inline" else 1

    @cached_property
    def has_addresses(self) -> bool:
        if self.tag == "struct":
            return any(kind.has_addresses for _, kind in self.fields.values())
        return self.of.has_addresses if self.tag in ("table", "inline") else self.tag == "address"

    @cached_property
    def ctype(self) -> Any:
        """For Python code that shares the memory with compiled code. Each word is an integer."""
        if self.tag == "struct":
            fields = [(name, kind.ctype) for name, (_, kind) in self.fields.items()]
            return type(self.of.__name__, (ctypes.Structure,), {"_fields_": fields})
        return self.of.ctype * self.count if self.tag == "inline" else ctypes.c_int64

    @property
    def pointee(self) -> Kind | None:
        """What it points at, where it is passed as one word."""
        if self.tag in ("table", "inline", "pointer"):
            return self.of  # type: ignore[no-any-return]
        return self if self.tag == "struct" else None


INT = Kind("int")


@cache
def kind_of(hint: Any) -> Kind:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        inner, tag, *rest = arguments
        if isinstance(tag, int):
            return Kind("inline", kind_of(inner).of, tag)
        return Kind(tag, kind_of(inner).pointee if tag == "pointer" else [*rest, None][0])
    if origin is Table:
        return Kind("table", kind_of(arguments[0]))
    if hint in (int, bool, Value, Any):
        return INT
    if hint in (float, Ptr):
        return Kind("float") if hint is float else Kind("pointer", INT)
    if isinstance(hint, type) and issubclass(hint, Struct | Fn):
        return Kind("struct" if issubclass(hint, Struct) else "fn", hint)
    raise TypeError(f"{hint!r} is not the type of a field")


def hints_of(function: Any) -> dict[str, Any]:
    """The annotations of its positional parameters."""
    code = function.__code__
    return {
        name: eval(function.__annotations__.get(name, "int"), function.__globals__)
        for name in code.co_varnames[: code.co_argcount]
    }


@cache
def prototype_of(cls: type) -> tuple[Kind, ...]:
    return tuple(map(kind_of, list(hints_of(inspect.getattr_static(cls, "__call__")).values())[1:]))


def _check_call(cls: type, name: str, pointees: Sequence[Kind | None]) -> None:
    """A plain word may stand for a struct, but another struct may not."""
    if inspect.getattr_static(cls, "__call__").__code__.co_flags & inspect.CO_VARARGS:
        return
    wanted = [kind.pointee for kind in prototype_of(cls)]
    if len(wanted) != len(pointees):
        raise TypeError(f"{name} has {len(pointees)} arguments; {cls.__name__} has {len(wanted)}")
    for k, (want, got) in enumerate(zip(wanted, pointees, strict=True)):
        if want and got and want != got and "struct" in (want.tag, got.tag):
            raise TypeError(
                f"argument {k} of {name} is {got}, but that of {cls.__name__} is {want}"
            )


_check_routine = cache(lambda cls, name, kinds: _check_call(cls, name, [k.pointee for k in kinds]))


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


class Block:
    """The words of a value. Each address is 0 in them, and is listed with its place."""

    def __init__(self) -> None:
        self.words: list[Any] = []
        self.addresses: list[tuple[int, View, bool]] = []  # with whether it is written

    def append(self, kind: Kind, values: Sequence[Any], name: str) -> None:
        start, pitch = len(self.words), kind.words
        if kind is INT and all(type(value) in INTEGERS for value in values):
            self.words += values
            return
        self.words += [0] * (pitch * len(values))
        for k, value in enumerate(values):
            self._store(kind, start + k * pitch, value, name)

    def _store(self, kind: Kind, place: int, value: Any, name: str) -> None:
        tag, given = kind.tag, type(value)
        if tag == "int" and given in INTEGERS:
            self.words[place] = value
        elif value is None and tag != "int" and tag != "float":
            return
        elif tag == "struct" and isinstance(value, kind.of):
            fields = kind.fields
            if not vars(value).keys() <= fields.keys():
                raise TypeError(f"{given.__name__} has no field {min(vars(value).keys() - fields)}")
            for field, (offset, inner) in fields.items():
                self._store(inner, place + offset, getattr(value, field, ...), field)
        elif tag == "table" and isinstance(value, tuple | list):
            self.words.append(len(value))
            self.words[place] = len(self.words) - place
            self.append(kind.of, value, name)
        elif tag == "inline" and isinstance(value, tuple | list) and len(value) <= kind.count:
            for k, entry in enumerate(value):
                self._store(kind.of, place + k * kind.of.words, entry, name)
        elif tag == "fn" and given is Routine:
            _check_routine(kind.of, value.name, value.parameters)
            self.words[place] = value.address
        elif tag == "address" and (given is View or given is Written):
            is_view = given is View
            self.addresses.append((place, value if is_view else value.view, kind.of or not is_view))
        elif tag == "float" and isinstance(value, int | float):
            self.words[place] = apply(_bits, value)
        else:
            got = "missing" if value is ... else f"a {given.__name__}"
            raise TypeError(f"{name} is {got}, but is declared as {kind}")


class Callee(Value):
    """The address of a routine, in traced code."""

    __slots__ = ("prototype",)

    def __init__(self, prototype: type, ref: str) -> None:
        super().__init__(INT64, 1, ref)
        self.prototype = prototype

    def __call__(self, *arguments: Any) -> Value:
        pointees = [item._kind if isinstance(item, Ref) else None for item in arguments]
        _check_call(self.prototype, "a call", pointees)
        callee = ir.assign(f"inttoptr {self} to ptr")
        return Value(INT64, 1, ir.call("i64", callee, *(as_word(a).typed for a in arguments)))


class Ref:
    """A pointer to a struct, or to a table of structs or routines, in traced code."""

    __slots__ = ("_kind", "_words")
    _kind: Kind
    _words: Ptr

    def __init__(self, kind: Kind, words: Ptr) -> None:
        object.__setattr__(self, "_kind", kind)
        object.__setattr__(self, "_words", words)

    def __add__(self, count: Any) -> Ref:
        return Ref(self._kind, self._words + count * self._kind.words)

    def __getitem__(self, number: Any) -> Any:
        return load(self._kind, (self + number)._words)

    def __setitem__(self, number: Any, value: Any) -> None:
        store(self._kind, (self + number)._words, value)

    def __getattr__(self, name: str) -> Any:
        if name in self._kind.fields:
            place, kind = self._kind.fields[name]
            return load(kind, self._words + place)
        member: Any = getattr(self._kind.of, name)
        return member.__get__(self) if isinstance(member, property) else MethodType(member, self)

    def __setattr__(self, name: str, value: Any) -> None:
        place, kind = self._kind.fields[name]
        store(kind, self._words + place, value)


def pointer_to(kind: Kind, words: Ptr) -> Any:
    if kind.tag in ("int", "address", "float"):
        return at(words, FLOAT64 if kind.tag == "float" else INT64)
    return Ref(kind, at(words, INT64))


def as_word(item: Any) -> Value:
    item = item._words if isinstance(item, Ref) else item
    return item.address if isinstance(item, Ptr) else index(item)


def from_word(kind: Kind, word: Value) -> Any:
    """As a routine gets it."""
    if kind.pointee:
        return pointer_to(kind.pointee, at(word, INT64))
    return Callee(kind.of, word.ref) if kind.tag == "fn" else word


def load(kind: Kind, words: Ptr) -> Any:
    if kind.tag == "float":
        return at(words, FLOAT64)[0]
    if kind.tag == "struct":
        return Ref(kind, words)
    if kind.tag in ("table", "inline"):  # the offset of a table is relative, so blocks can move
        return pointer_to(kind.of, words + words[0] if kind.tag == "table" else words)
    return from_word(kind, words[0])


def store(kind: Kind, words: Ptr, value: Any) -> None:
    if kind.tag == "struct" and isinstance(value, Ref) and value._kind == kind:
        for k in range(kind.words):
            words[k] = value._words[k]
    elif kind.tag in ("struct", "table", "inline"):
        raise TypeError(f"compiled code cannot assign that to a {kind}")
    else:
        at(words, FLOAT64 if kind.tag == "float" else INT64)[0] = (
            value if kind.tag == "float" else as_word(value)
        )


def loaded(ref: T) -> T:
    """In traced code, an instance with each field read now, so that no loop reads it again."""
    kind: Kind = typing.cast(Any, ref)._kind
    return typing.cast(T, kind.of(**{name: getattr(ref, name) for name in kind.fields}))


def new_table(cls: type[T], count: int) -> Table[T]:
    """Structs on the stack, with any contents. In a Numba kernel, `count` is a constant."""
    kind = kind_of(typing.cast(Any, cls))
    table: Any = Ref(kind, local(count * kind.words, INT64))
    return table  # type: ignore[no-any-return]


def new(cls: type[T]) -> T:
    return new_table(cls, 1)[0]
