"""Eager reverse mode. A tape lists the calls on arrays, which it knows by their identity.

The way back of a call is its function's pullback by the rules of `aclops.grad`, compiled once for
its shapes. It is a call like any other, so an outer tape gives higher derivatives. Inside a
compiled function the arrays are traced tensors, and all else is the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

import aclops
from aclops.core.nested import leaves
from aclops.core.status import AclError
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.compiled import Compiled
from aclops.graph.tensor import Traced
from aclops.mindspore.framework.layouts import blank, copied
from aclops.mindspore.framework.modes import is_tracing

ARRAYS = np.ndarray, Traced
# From the gradients of the outputs, with None for zero, and which inputs want one, to theirs.
Pull = Callable[[Sequence[Any], Sequence[bool]], Sequence[Any]]
_KEPT_PULLBACKS = 4096


class Link(NamedTuple):
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    pull: Pull


class Tape:
    def __init__(self, sources: Sequence[Any]) -> None:
        self.sources, self.links = sources, list[Link]()
        # The sources and the links keep these alive.
        self.followed = {id(source) for source in sources if is_inexact(source)}

    def gradients(self, seeds: Sequence[tuple[Any, Any]]) -> list[Any]:
        """Those of the sources, from pairs of a result and its gradient."""
        found, kept = dict[int, Any](), set(map(id, self.sources))

        def add(array: Any, part: Any) -> None:
            known = found.get(id(array))
            if known is not None and known.dtype.itemsize == 2:  # a long sum would lose its terms
                known = cast(known, np.dtype(np.float32))
            found[id(array)] = part if known is None else apply(_sum, known, part)

        def total(array: Any, part: Any) -> Any:
            return part if part is None else cast(part, array.dtype)

        for result, seed in seeds:
            if id(result) in self.followed:
                add(result, seed)
        for inputs, outputs, pull in reversed(self.links):
            arrived = [total(output, found.get(id(output))) for output in outputs]
            for key in set(map(id, outputs)) - kept:
                found.pop(key, None)
            if any(gradient is not None for gradient in arrived):
                wanted = [id(array) in self.followed for array in inputs]
                for array, flag, part in zip(inputs, wanted, pull(arrived, wanted), strict=True):
                    if flag and part is not None:
                        add(array, part)
        return [total(source, found.get(id(source))) for source in self.sources]


tapes: dict[int, tuple[Tape, ...]] = {}  # by thread, outermost first


def active() -> tuple[Tape, ...]:
    return tapes.get(get_ident(), ())


@contextmanager
def recording(*stack: Tape) -> Iterator[None]:
    """These are the thread's tapes meanwhile."""
    thread = get_ident()
    outer = tapes.pop(thread, ())
    tapes.update({thread: stack} if stack else {})
    try:
        yield
    finally:
        tapes.pop(thread, None)
        tapes.update({thread: outer} if outer else {})


def is_inexact(array: Any) -> bool:
    return array.dtype.kind not in "biu"


def arrays_in(item: Any) -> list[Any]:
    return [leaf for leaf in leaves(item) if isinstance(leaf, ARRAYS)]


def following(arrays: Sequence[Any]) -> list[Tape]:
    return [tape for tape in active() if not tape.followed.isdisjoint(map(id, arrays))]


def link(inputs: Sequence[Any], outputs: Sequence[Any], pull: Pull) -> None:
    """The outputs must be new objects."""
    if made := [id(output) for output in outputs if is_inexact(output)]:
        for tape in following(inputs):
            tape.links.append(Link(inputs, outputs, pull))
            tape.followed.update(made)


def alias(array: Any) -> Any:
    """Another object for the same memory, which no tape knows."""
    if not is_tracing():
        return array.view()
    tensor = current().tensor(array, "a tensor")
    tensor._own_memory()
    return tensor._viewed(tensor._view, lambda gradient: gradient)


def same(array: Any, new: Any) -> Any:
    """Tells the tapes that `new` has the values of `array`."""
    link([array], [new], lambda gradients, _: gradients)
    return new


def zeros(shape: Sequence[int], dtype: Any) -> Any:
    return current().zeros(shape, dtype) if is_tracing() else aclops.zeros_like(blank(shape, dtype))


def _sum(a: Any, b: Any) -> Any:
    return aclops.add(a, b)


def _cast(array: Any, dtype: Any) -> Any:
    return aclops.cast(array, dtype)


def cast(array: Any, dtype: Any) -> Any:
    return array if array.dtype == dtype else apply(_cast, array, dtype)


def _template(item: Any, arrays: list[Any], floats: list[Any]) -> Any:
    """What a pullback is compiled for. A new value of a float, such as a scale, needs no other."""
    if isinstance(item, ARRAYS):
        arrays.append(item)
        return "array", item.shape
    if isinstance(item, tuple | list):
        return "tuple", tuple([_template(entry, arrays, floats) for entry in item])
    if isinstance(item.value if type(item) is Number else item, float):
        floats.append(item)
        return "float", None
    item = item.pinned() if type(item) is Number else item
    return type(item), item


def _filled(template: Any, arrays: Iterator[Any], floats: Iterator[Any]) -> Any:
    kind, content = template
    if kind == "tuple":
        return tuple([_filled(entry, arrays, floats) for entry in content])
    return next(arrays) if kind == "array" else next(floats) if kind == "float" else content


def _traced(
    function: Any, template: Any, arrays: Sequence[Any], floats: Sequence[Any],
    wanted: Sequence[bool],
) -> tuple[Any, Pull]:  # fmt: skip
    """Calls the function inside a trace, on the graph's tape."""
    given = [alias(array) if flag else array for array, flag in zip(arrays, wanted, strict=True)]
    inputs = _filled(template, iter(given), iter(floats))
    sources = [array for array, flag in zip(given, wanted, strict=True) if flag]
    result, back = current().tape.pullback(lambda: function(*inputs), sources)
    is_traced = [isinstance(output, Traced) for output in arrays_in(result)]

    def pull(gradients: Sequence[Any], _: Any) -> list[Any]:
        found = iter(back([g for g, flag in zip(gradients, is_traced, strict=True) if flag]))
        return [next(found) if flag else None for flag in wanted]

    return result, pull


@lru_cache(_KEPT_PULLBACKS)
def _pullback(function: Any, template: Any, wanted: tuple[bool, ...]) -> Compiled:
    """Of the forward pass, the graph keeps only what the rules read."""
    held = (function,)  # in a tuple, the sandbox neither copies nor guards it

    def pullback(arrays: Any, floats: Any, gradients: Any) -> Any:
        # A function may write to an input, as BatchNorm does, and must not do so again.
        arrays = [a if flag else copied(a) for a, flag in zip(arrays, wanted, strict=True)]
        return tuple(_traced(held[0], template, arrays, floats, wanted)[1](gradients, wanted))

    name = getattr(function, "name", None) or function.__name__.strip("_")
    return Compiled(pullback, name=f"the gradient of {name}")


def apply(function: Any, *inputs: Any) -> Any:
    """`function(*inputs)`, on the tapes. It must be traceable, and depend on its inputs alone."""
    if not tapes or not active():
        return function(*inputs)
    arrays, floats = list[Any](), list[Any]()
    template = _template(inputs, arrays, floats)
    if not (followers := following(arrays)):
        return function(*inputs)

    def pull(gradients: Sequence[Any], wanted: Sequence[bool]) -> Any:
        try:
            return apply(_pullback(function, template, tuple(wanted)), arrays, floats, gradients)
        except AclError as error:
            raise RuntimeError(error.message) from None

    if is_tracing() and len(active()) == 1:  # the rules can then reuse the forward pass
        wanted = [id(array) in followers[0].followed for array in arrays]
        result, back = _traced(function, template, arrays, floats, wanted)
    else:
        result, back = function(*inputs), pull
    if type(function) is Compiled:  # a gradient may pass through, and must be a new object
        result = tuple([None if part is None else alias(part) for part in result])
    link(arrays, arrays_in(result), back)
    return result


def without_rule(name: str, inputs: Any, result: Any) -> Any:
    """The result of a call through which a gradient must be refused, not taken as zero."""

    def refuse(*_: Any) -> Any:
        raise RuntimeError(f"For {name!r}: it has no gradient. Give it a bprop")

    given = arrays_in(inputs)
    link(given, [array for array in arrays_in(result) if not following([array])], refuse)
    return result
