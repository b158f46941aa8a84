"""Python functions that are traced into LLVM IR.

A `@routine` is compiled on its own, in a few hundredths of a second, and a kernel calls it
through its address. That keeps Numba kernels, which compile ten times slower, free of dtypes and
expressions. A `@traced` function is inlined into the Numba kernels that call it by name.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from types import FunctionType
from typing import Any

from aclops.codegen import ir, loader
from aclops.codegen.value import Value, index
from aclops.core.dtypes import INT64

_MAX_REMEMBERED = 4096


@dataclass(frozen=True)
class Routine:
    """Compiled code that takes int64 words and returns one."""

    name: str
    address: int


def compile_traced(name: str, arity: int, body: Callable[..., Value | None]) -> Routine:
    """Compiles `body`, a function of `arity` int64 values."""
    with ir.function() as function:
        result = body(*(Value(INT64, 1, f"%a{k}") for k in range(arity)))
        ir.emit(f"ret {index(0 if result is None else result)}")
        identity, text = function.finish(name, "i64", ["i64"] * arity)
    address = loader.load(
        name, identity, lambda symbol: [text.replace(identity, symbol)], traced=True
    )
    return Routine(name, address)


def _identify(item: Any) -> Hashable:
    """Equal for settings that trace alike, such as two lambdas made by one line."""
    if isinstance(item, FunctionType):
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        return item.__code__, _identify(cells), _identify(item.__defaults__)
    if isinstance(item, tuple | list):
        return tuple(map(_identify, item))
    return repr(item) if isinstance(item, int | float | complex) else item  # 0.0 is not -0.0


def routine(body: Callable[..., Value | None]) -> Callable[..., Routine]:
    """Positional parameters arrive at run time, as int64. Keyword ones are compiled in.

    Call the decorated function with the keywords alone to get the `Routine`.
    """
    made: dict[Hashable, Routine] = {}

    def specialise(**settings: Any) -> Routine:
        key = _identify(sorted(settings.items()))
        found = made.get(key)
        if found is None:
            if len(made) >= _MAX_REMEMBERED:
                made.clear()
            arity = body.__code__.co_argcount
            found = made[key] = compile_traced(
                body.__name__, arity, lambda *a: body(*a, **settings)
            )
        return found

    return update_wrapper(specialise, body)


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
    return [index(a).typed if isinstance(a, Value | int) else a.typed for a in arguments]


@traced
def call(address: Value, *arguments: Any) -> Value:
    """Calls a routine with integers and pointers."""
    callee = ir.assign(f"inttoptr {address} to ptr")
    return Value(INT64, 1, ir.call("i64", callee, *words(arguments)))
