"""Runs users' Python functions as operators: checked results, a gradient, and a place in graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.core.status import AclError
from aclops.core.tracing import current
from aclops.graph.custom import _link
from aclops.graph.host import Blank, on_host
from aclops.graph.shortcuts import Retrace
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming
from aclops.mindspore.framework.modes import is_tracing

Function = Callable[..., Any]
Expected = Blank | list[Blank]  # a list for a tuple of results


def each(inputs: Sequence[Any], field: str) -> list[Any]:
    """The shapes or the dtypes of the inputs. What is not a tensor has the shape () and a type."""

    def one(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(map(one, value))
        return getattr(
            value, field, () if field == "shape" else type(getattr(value, "value", value))
        )

    return list(map(one, inputs))


def expected(name: str, shapes: Any, dtypes: Any) -> Expected:
    shape = check.several(check.natural)
    with naming(name):
        if not isinstance(dtypes, tuple | list):
            return shape(shapes, "the output's shape"), check.dtype(dtypes, "the output's dtype")
        shapes = check.several(shape, len(dtypes))(shapes, "the outputs' shapes")
        return list(zip(shapes, [check.dtype(d, "an output's dtype") for d in dtypes], strict=True))


def conforming(name: str, result: Any, wanted: Expected | None) -> Any:
    if wanted is None:
        return result
    blanks = wanted if isinstance(wanted, list) else [wanted]
    with naming(name):
        found = [check.tensor(leaf, "the result") for leaf in leaves_of(result)]
        for k, kind in enumerate([ValueError, TypeError]):
            if [(leaf.shape, leaf.dtype)[k] for leaf in found] != [blank[k] for blank in blanks]:
                declared = ", ".join(f"{dtype}{list(shape)}" for shape, dtype in blanks)
                raise kind(f"the result is {described(result)}, but was declared as {declared}")
    return tuple(found) if isinstance(wanted, list) else found[0]


def in_python(name: str, function: Function, wanted: Expected, *inputs: Any) -> Any:
    """It always gets arrays."""

    def checked(*arrays: Any) -> Any:
        return conforming(name, function(*arrays), wanted)

    if not is_tracing():
        return checked(*inputs)
    blanks = wanted if isinstance(wanted, list) else [wanted]
    results = on_host(name, lambda *arrays: leaves_of(checked(*arrays)), inputs, blanks)
    # Without a rule of its own, a gradient through it must be refused, not taken as zero.
    _link(name, None, _traced(name, leaves_of(inputs)), results)
    return tuple(results) if isinstance(wanted, list) else results[0]


def traced_if_possible(name: str, function: Function, wanted: Expected | None, *inputs: Any) -> Any:
    """NumPy code refuses traced tensors, and then runs in Python."""
    if not is_tracing():
        return conforming(name, function(*inputs), wanted)
    shortcuts = current().shortcuts
    if wanted is not None and name in shortcuts.in_python:
        return in_python(name, function, wanted, *inputs)
    try:
        result = function(*_traced(name, inputs))
    except (AclError, TypeError, AttributeError) as error:
        if wanted is None:
            raise TypeError(
                f"For {name!r}: it cannot be traced ({error}). To run on arrays inside a compiled "
                "function, it needs the infer_shape and infer_dtype of a PrimitiveWithInfer"
            ) from error
        raise Retrace(in_python=shortcuts.in_python | {name}) from None
    return conforming(name, result, wanted)


def _traced(name: str, inputs: Sequence[Any]) -> list[Any]:
    return [current().tensor(v, name) if isinstance(v, np.ndarray) else v for v in inputs]


def with_bprop(name: str, function: Function, bprop: Function | None, *inputs: Any) -> Any:
    """`bprop(*inputs, out, dout)` gives a gradient for each input."""
    if bprop is None or not is_tracing():
        return function(*inputs)
    tracer, given = current(), _traced(name, inputs)
    if any(isinstance(v, Traced) for g in given if not isinstance(g, Traced) for v in leaves_of(g)):
        raise TypeError(f"For {name!r}: with bprop, inputs cannot have tuples of tensors")
    with tracer.tape.paused():
        result = function(*given)
        outputs = [tensor.copy() for tensor in _traced(name, leaves_of(result))]
    is_tuple = isinstance(result, tuple | list)
    tensors = [value for value in given if isinstance(value, Traced)]

    def fitted(*arguments: Any) -> Any:
        found = leaves_of(bprop(*arguments))
        if len(found) == len(given):
            found = [g for g, value in zip(found, given, strict=True) if isinstance(value, Traced)]
        if len(found) != len(tensors):
            raise ValueError(
                f"For {name!r}: bprop gives {len(found)} results for {len(given)} inputs"
            )
        return tuple(
            (tracer.zeros if is_tracing() else np.zeros)(*blank)
            if g is None
            else g.astype(blank[1])
            for g, blank in zip(found, blanks, strict=True)
        )

    def gradient(*arguments: Any) -> Any:
        arrived = iter(arguments)
        grads = [next(arrived) if d.kind not in "biu" else tracer.zeros(s, d) for s, d in made]
        out, dout = (tuple(saved), tuple(grads)) if is_tuple else (saved[0], grads[0])
        return traced_if_possible(f"bprop of {name}", fitted, blanks, *arrived, out, dout)

    blanks, made = ([(t.shape, t.dtype) for t in group] for group in (tensors, outputs))
    saved = tracer.handles(tuple(tensor._variable for tensor in outputs))
    _link(name, gradient, given, outputs)
    return tuple(outputs) if is_tuple else outputs[0]
