"""Python functions that are traced into LLVM IR.

A `@routine` is compiled on its own, in a few hundredths of a second, and a kernel calls it
through its address. That keeps Numba kernels, which compile ten times slower, free of dtypes and
expressions. A `@traced` function is inlined into the Numba kernels that call it by name.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial, update_wrapper
from types import FunctionType
from typing import Any, TypeVar

from aclops.codegen import ir, loader
from aclops.codegen.structs import Kind, Ref, as_word, from_word, hints_of, kind_of
from aclops.codegen.structs import Routine as Routine
from aclops.codegen.value import Value, index
from aclops.core.dtypes import INT64
from aclops.core.sizes import pinned

T = TypeVar("T")


def compile_traced(name: str, kinds: Sequence[Kind], body: Callable[..., Any]) -> Routine:
    with ir.function() as function:
        result = body(*(from_word(kind, Value(INT64, 1, f"%a{k}")) for k, kind in enumerate(kinds)))
        ir.emit(f"ret {index(0 if result is None else result)}")
        identity, text = function.finish(name, "i64", ["i64"] * len(kinds))
    address = loader.load(
        name, identity, lambda symbol: [text.replace(identity, symbol)], traced=True
    )
    return Routine(name, address, tuple(kinds))


def identify(item: Any) -> Hashable:
    """Equal for settings that trace alike, such as two lambdas made by one line."""
    if isinstance(item, tuple | list):
        return tuple(map(identify, item))
    if isinstance(item, partial):
        return identify([item.func, item.args, *item.keywords.items()])
    if isinstance(item, FunctionType):
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        cells = [cell for cell in cells if cell is not item]  # it may call itself
        defaults = item.__defaults__, [*(item.__kwdefaults__ or {}).values()]
        return item.__code__, identify(cells), identify(defaults)
    return repr(pinned(item)) if isinstance(item, int | float | complex) else item  # 0.0, -0.0


class _Settings(dict[str, Any]):
    key: Hashable

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        return bool(self.key == other.key)


def specialised(compile: Callable[..., T]) -> Callable[..., T]:
    """Remembers the results for keywords that trace alike."""
    remembered = lru_cache(4096)(lambda settings: compile(**settings))

    def specialise(**given: Any) -> T:
        settings = _Settings(given)
        settings.key = identify(sorted(given.items()))
        return remembered(settings)

    return specialise


def routine(body: Callable[..., Any]) -> Callable[..., Routine]:
    """Positional parameters arrive at run time, with the types of `structs`. Keyword ones are
    compiled in: call the decorated function with those alone to get the `Routine`."""

    def compile(**settings: Any) -> Routine:
        kinds = [kind_of(hint) for hint in hints_of(body).values()]
        return compile_traced(body.__name__, kinds, lambda *given: body(*given, **settings))

    return update_wrapper(specialised(compile), body)


class Inlined:
    """A function that Numba kernels can call by name."""

    def __init__(self, body: Callable[..., Any], *, is_traced: bool) -> None:
        self.body, self.is_traced = body, is_traced
        update_wrapper(self, body)

    def __call__(self, *arguments: Any) -> Any:
        """Other traced code calls a traced function directly."""
        assert self.is_traced, f"{self.body.__name__} runs only inside a Numba kernel"
        return self.body(*arguments)


def traced(body: Callable[..., Any]) -> Inlined:
    """Takes scalar values, pointers and dtypes; returns nothing, a scalar, a pointer or a tuple."""
    return Inlined(body, is_traced=True)


def subroutine(body: Callable[..., Any]) -> Inlined:
    """A part of a kernel that is plain Python, compiled by Numba. It cannot call itself."""
    return Inlined(body, is_traced=False)


def words(arguments: Sequence[Any]) -> list[tuple[str, str]]:
    """Integers and pointers as the arguments of a call."""
    return [as_word(a).typed if isinstance(a, Value | int | Ref) else a.typed for a in arguments]
