"""Symbolic lengths, which record what planning does with them, so that it can be replayed.

Arithmetic on a `Size` is recorded, and a comparison becomes a guard. Whatever needs a true number,
such as `range`, a hash or NumPy, pins the value with a guard. So code that knows nothing of sizes
stays right, and is only replayed for fewer lengths.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aclops.core.dtypes import Array


@dataclass(eq=False)
class _Atom:
    """One line of a recording, with the guards on its value."""

    recording: Recording
    name: str
    value: Any
    source: str
    needs: Sequence[_Atom]
    low: Any = None
    high: Any = None
    excluded: set[int] = field(default_factory=set)

    @property
    def is_fixed(self) -> bool:
        return self.recording is not _thread.recording or (
            self.low is not None and self.low == self.high
        )

    def guards(self) -> list[str]:
        """The comparisons that end a replay."""
        low, high = (-math.inf if self.low is None else self.low), self.high
        if low == high:
            return [f"!= {low!r}"]
        gaps = [n for n in self.excluded if low <= n and (high is None or n <= high)]
        tests = [("<", self.low), (">", high), *(("==", n) for n in gaps)]
        return [f"{sign} {limit}" for sign, limit in tests if limit is not None]


class _Thread(threading.local):
    recording: Recording | None = None


_thread = _Thread()


def is_recording() -> bool:
    return _thread.recording is not None


def _simple(number: Any) -> Any:
    """A plain number wherever no more is needed."""
    if type(number) is Size:
        return number.value if number.atom.is_fixed else number
    return number.item() if isinstance(number, np.generic) else number


def value_of(number: Any) -> Any:
    """Its value in this recording, without a guard."""
    return number.value if type(number) is Size else number


def _computed(source: str, function: Callable[..., Any], *numbers: Any) -> Any:
    numbers = tuple(map(_simple, numbers))
    value = function(*map(value_of, numbers))
    if _thread.recording is None or Size not in map(type, numbers):
        return value
    return Size(_thread.recording.atom(source, numbers, value))


def apply(function: Callable[..., Any], *numbers: Any) -> Any:
    """A pure function from numbers to a number, which a replay calls again."""
    return _computed("{}(" + "{}, " * len(numbers) + ")", operator.call, function, *numbers)


def _affine(atom: _Atom, scale: int, offset: int) -> Any:
    return Size(atom, scale, offset) if scale else offset


def _add(a: Any, b: Any) -> Any:
    a, b = (a, b) if type(a) is Size else (b, a)
    if type(b) is not Size:
        return Size(a.atom, a.scale, a.offset + b)
    if a.atom is b.atom:
        return _affine(a.atom, a.scale + b.scale, a.offset + b.offset)
    common = math.gcd(a.scale, b.scale)
    terms = [Size(n.atom, n.scale // common) for n in sorted((a, b), key=lambda n: n.atom.name)]
    return Size(_computed("{} + {}", operator.add, *terms).atom, common, a.offset + b.offset)


def _multiply(a: Any, b: Any) -> Any:
    a, b = (a, b) if type(a) is Size else (b, a)
    if type(b) is not Size:
        return _affine(a.atom, a.scale * b, a.offset * b)
    pair = sorted((a, b), key=lambda n: n.atom.name)
    common = [math.gcd(n.scale, n.offset) for n in pair]
    return _computed("{} * {}", operator.mul, *map(_quotient, pair, common)) * math.prod(common)


def _divides(a: Any, b: Any) -> bool:
    return type(b) is not Size and a.scale % b == 0


def _quotient(a: Any, b: Any) -> Any:
    if _divides(a, b):
        return Size(a.atom, a.scale // b, a.offset // b)
    if type(a) is type(b) and a.atom is b.atom and not (a.offset or b.offset) and b:
        return a.scale // b.scale
    return _computed("{} // {}", operator.floordiv, a, b)


def _remainder(a: Any, b: Any) -> Any:
    return a.offset % b if _divides(a, b) else _computed("{} % {}", operator.mod, a, b)


def _at_least_zero(size: Any) -> bool:
    if type(size) is not Size:
        return bool(size >= 0)
    holds: bool = size.value >= 0
    known = size if holds else -size - 1
    atom, limit = known.atom, known.offset // abs(known.scale)
    if known.scale > 0:
        atom.low = -limit if atom.low is None else max(atom.low, -limit)
    else:
        atom.high = limit if atom.high is None else min(atom.high, limit)
    return holds


def _is_zero(size: Any) -> bool:
    if value_of(size) == 0:
        return not pinned(size)
    if type(size) is Size and size.offset % size.scale == 0:
        size.atom.excluded.add(-size.offset // size.scale)
    return False


def pinned(number: Any) -> Any:
    """Its value, which a replay then needs too."""
    if type(number) is not Size:
        return number
    number.atom.low = number.atom.high = number.atom.value
    return number.value


def _binary(sign: str, function: Callable[[Any, Any], Any], on_integers: Any = None) -> Any:
    """The method, and its reflection. Floats are not regrouped, so that they round alike."""

    def method(a: Any, b: Any) -> Any:
        a, b = _simple(a), _simple(b)
        if not isinstance(a, int | float) or not isinstance(b, int | float):
            return NotImplemented
        if sign == "+" and type(a) is int and a == 0:  # how `sum` starts
            return b
        is_symbolic = Size in list[type](map(type, (a, b)))
        if on_integers and is_symbolic and isinstance(a, int) and isinstance(b, int):
            return on_integers(a, b)
        result = _computed(f"{{}} {sign} {{}}", function, a, b)
        return pinned(result) if isinstance(result, bool) else result

    return method, lambda a, b: method(b, a)


def _rounding(function: Any) -> Any:
    return lambda size: size if isinstance(size, int) else apply(function, size)


class Size:
    """`scale * atom + offset`. It passes for an int or a float."""

    __slots__ = ("atom", "offset", "scale", "value")

    def __init__(self, atom: _Atom, scale: int = 1, offset: int = 0) -> None:
        self.atom, self.scale, self.offset = atom, scale, offset
        self.value = atom.value if (scale, offset) == (1, 0) else scale * atom.value + offset

    __class__ = property(lambda self: type(self.value))
    __add__, __radd__ = _binary("+", operator.add, _add)
    __sub__, __rsub__ = _binary("-", operator.sub, lambda a, b: _add(a, -b))
    __mul__, __rmul__ = _binary("*", operator.mul, _multiply)
    __floordiv__, __rfloordiv__ = _binary("//", operator.floordiv, _quotient)
    __mod__, __rmod__ = _binary("%", operator.mod, _remainder)
    __truediv__, __rtruediv__ = _binary("/", operator.truediv)
    __pow__, __rpow__ = _binary("**", operator.pow)
    __lshift__, __rlshift__ = _binary("<<", operator.lshift)
    __rshift__, __rrshift__ = _binary(">>", operator.rshift)
    __and__, __rand__ = _binary("&", operator.and_)
    __or__, __ror__ = _binary("|", operator.or_)
    __ge__, __le__ = _binary(">=", operator.ge, lambda a, b: _at_least_zero(a - b))
    __gt__, __lt__ = _binary(">", operator.gt, lambda a, b: _at_least_zero(a - b - 1))
    __eq__, _ = _binary("==", operator.eq, lambda a, b: _is_zero(a - b))
    __floor__, __ceil__, __trunc__, __round__ = map(
        _rounding, (math.floor, math.ceil, math.trunc, round)
    )

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> Any:
        return apply(int.bit_length, self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(pinned(self))

    def __int__(self) -> int:
        return int(pinned(math.trunc(self)))

    def __float__(self) -> float:
        return float(pinned(self))

    def __hash__(self) -> int:
        return hash(pinned(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(pinned(self), dtype)

    # Messages are formatted before it is known whether they are needed, so this does not pin.
    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __repr__(self) -> str:
        return repr(self.value)


INTEGERS = frozenset([int, bool, np.int64, Size])


def array(values: Any, dtype: Any) -> tuple[Array, Any]:
    """An array and its address. If it holds sizes, each replay fills a copy of its own."""
    recording = _thread.recording
    if recording is None or isinstance(values, np.ndarray):
        made = np.array(values, dtype, order="C")
        return made, made.ctypes.data
    return recording.array(values, dtype)


class Recording:
    """Becomes straight-line Python. Its source holds only numbers and names of its own."""

    def __init__(self) -> None:
        self._atoms: dict[str, _Atom] = {}
        self._arrays: dict[int, _Atom] = {}
        self._names: dict[str, Any] = {}

    @contextmanager
    def opened(self) -> Iterator[Recording]:
        outer, _thread.recording = _thread.recording, self
        try:
            yield self
        finally:
            _thread.recording = outer

    def atom(self, template: str, items: Sequence[Any], value: Any) -> _Atom:
        needs: list[_Atom] = []
        source = template.format(*(self._text(item, needs) for item in items))
        if source not in self._atoms:
            self._atoms[source] = _Atom(self, f"x{len(self._atoms)}", value, source, needs)
        return self._atoms[source]

    def _text(self, item: Any, needs: list[_Atom]) -> str:
        if type(item := _simple(item)) in (tuple, list):
            return f"({''.join(f'{self._text(entry, needs)}, ' for entry in item)})"
        if type(item) is Size:
            atom = item.atom
            if (item.scale, item.offset) != (1, 0):
                times = f" * {item.scale}" * (item.scale != 1)
                plus = f" + {item.offset}" * bool(item.offset)
                atom = self.atom("{}" + times + plus, [Size(atom)], item.value)
        elif id(item) in self._arrays:
            atom = self._arrays[id(item)]
        elif item is None or (type(item) in (int, bool, float) and math.isfinite(item)):
            return f"({item!r})"
        else:
            self._names[f"_{id(item)}"] = item
            return f"_{id(item)}"
        needs.append(atom)
        return atom.name

    def array(self, values: Any, dtype: Any) -> tuple[Array, Any]:
        sizes = {}

        def plain(entry: Any, place: tuple[int, ...]) -> Any:
            if isinstance(entry, tuple | list):
                return [plain(inner, (*place, k)) for k, inner in enumerate(entry)]
            if type(entry) is Size and not entry.atom.is_fixed:
                sizes[place[0] if len(place) == 1 else place] = entry
            return value_of(entry)

        made = np.array(plain(values, ()), dtype)
        if not sizes:
            return made, made.ctypes.data
        # A memoryview stores a number three times faster.
        target = "@.data" if made.dtype == np.int64 else "@"
        stores = "".join(f"; filled[{place}] = {{}}" for place in sizes)
        source = f"{{}}.copy(); filled = {target}{stores}"
        self._arrays[id(made)] = self.atom(source, [made.view(), *sizes.values()], made)
        return made, Size(self.atom("address({})", [made], made.ctypes.data))

    def expect(self, numbers: Any) -> None:
        """Guards that a replay's argument equals these nested sizes."""
        pinned(Size(self.atom("numbers == {}", [numbers], True)))

    def function(self, result: Any, address: Callable[[Array], int]) -> Any:
        """From `numbers` to the nested `result`; or to None, if a guard fails."""
        needs: list[_Atom] = []
        lines, used = [f"return {self._text(result, needs)}"], set(needs)
        for atom in reversed(self._atoms.values()):
            guards = atom.guards()
            if len(guards) == 1 and atom not in used:
                lines.append(f"if ({atom.source}) {guards[0]}: return")
            elif guards or atom in used:
                tests = " or ".join(f"{atom.name} {guard}" for guard in guards)
                lines += [f"if {tests}: return"] * bool(guards)
                lines.append(f"{atom.name} = {atom.source.replace('@', atom.name)}")
            else:
                continue
            used.update(atom.needs)
        scope = {**self._names, "address": address}
        exec("\n ".join(["def replay(numbers):", *reversed(lines)]), scope)
        return scope.pop("replay")
