"""Users' code on the way back: `bprop` methods, and hooks that see or change a gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops.core.nested import leaves
from aclops.graph.trees import leaves_of, tree_map
from aclops.mindspore.api import tape
from aclops.mindspore.api.context import eagerly
from aclops.mindspore.api.tensor import Tensor, as_tensor, duplicate, wrap
from aclops.mindspore.framework.errors import described


def tensors_in(item: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(item) if isinstance(leaf, Tensor)]


def with_arrays(item: Any, arrays: Sequence[Any]) -> Any:
    """`item`, with new Tensors of those arrays in place of its own."""
    each = iter(arrays)
    return tree_map(lambda leaf: wrap(next(each)) if isinstance(leaf, Tensor) else leaf, item)


def _complete(gradients: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """Each in memory of its own, since the user may write to it."""
    pairs = zip(gradients, outputs, strict=True)
    return [tape.zeros(o.shape, o.dtype) if g is None else duplicate(g) for g, o in pairs]


def _expanded(gradient: Any, model: Any) -> Any:
    return gradient + tape.zeros(model.shape, model.dtype)


def _fitted(name: str, found: Sequence[Any], arrays: Sequence[Any], wanted: Any) -> list[Any]:
    """The user's gradients, as arrays like those that they belong to."""
    found = [None if g is None else as_tensor(g)._data for g in found]
    rows = list(zip(found, arrays, wanted, strict=False))
    if len(found) != len(arrays) or any(
        flag and g is not None and g.shape not in ((), a.shape) for g, a, flag in rows
    ):
        raise ValueError(
            f"For {name!r}: the gradients {described(found)} do not fit {described(arrays)}"
        )
    fitted = []
    for gradient, array, flag in rows:
        gradient = tape.cast(gradient, array.dtype) if flag and gradient is not None else None
        is_ready = gradient is None or gradient.shape == array.shape
        fitted.append(gradient if is_ready else tape.apply(_expanded, gradient, array))
    return fitted


def with_bprop(name: str, function: Callable[..., Any], bprop: Any, *inputs: Any) -> Any:
    """`function(*inputs)`, whose inputs get the gradients `bprop(*inputs, out, dout)`."""
    arrays = [tensor._data for tensor in tensors_in(inputs)]
    if not tape.following(arrays):
        return function(*inputs)
    # A tape that follows nothing, so that a write in place still leaves the old values.
    with tape.recording(tape.Tape([])):
        result = function(*inputs)
    outputs = [tape.alias(tensor._data) for tensor in tensors_in(result)]

    def pull(gradients: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        dout = with_arrays(result, _complete(gradients, outputs))
        found = list(
            leaves(bprop(*with_arrays(inputs, arrays), with_arrays(result, outputs), dout))
        )
        if len(found) == len(given := leaves_of(inputs)):
            found = [g for g, leaf in zip(found, given, strict=True) if isinstance(leaf, Tensor)]
        return _fitted(f"bprop of {name}", found, arrays, wanted)

    tape.link(arrays, outputs, pull)
    return with_arrays(result, outputs)


def intercepted(name: str, value: Any, hook: Callable[[tuple[Any, ...]], Any]) -> Any:
    """`value`, whose gradients are replaced with `hook(gradients)`, unless that is None."""
    arrays = [tensor._data for tensor in tensors_in(value)]
    if not tape.following(arrays):
        return value
    eagerly("a hook on a gradient")
    outputs = list(map(tape.alias, arrays))

    def pull(gradients: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        answer = hook(tuple(map(wrap, _complete(gradients, outputs))))
        return gradients if answer is None else _fitted(name, list(leaves(answer)), arrays, wanted)

    tape.link(arrays, outputs, pull)
    return with_arrays(value, outputs)
