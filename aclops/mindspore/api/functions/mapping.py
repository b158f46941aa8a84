"""vmap, as a loop over the mapped axis."""

from __future__ import annotations

from typing import Any

from aclops.graph.trees import flatten, leaves_of, rebuild, tree_map
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming

__all__ = ["vmap"]


def _for_leaves(axes: Any, item: Any, name: str) -> list[Any]:
    """An axis or None for each leaf. One axis serves all that is below it."""
    if not isinstance(axes, tuple | list):
        return leaves_of(tree_map(lambda _: check.optional(check.integer)(axes, name), item))
    if not isinstance(item, tuple | list) or len(item) != len(axes):
        raise ValueError(f"{name} is {axes}, which does not fit {described(item)}")
    return [axis for pair in zip(axes, item, strict=True) for axis in _for_leaves(*pair, name)]


class _Mapped:
    def __init__(self, fn: Any, in_axes: Any, out_axes: Any) -> None:
        self.fn, self.in_axes, self.out_axes = fn, in_axes, out_axes

    def __call__(self, *inputs: Any) -> Any:
        given: list[Any] = []
        structure = flatten(inputs, given)
        with naming("vmap"):
            axes = enumerate(_for_leaves(self.in_axes, inputs, "in_axes"))
            slices = {k: F.unstack(given[k], axis) for k, axis in axes if axis is not None}
            counts = {len(parts) for parts in slices.values()}
            if len(counts) != 1 or 0 in counts:
                raise ValueError(f"the mapped axes have the lengths {sorted(counts)}, not one")
        results = []
        for n in range(counts.pop()):
            row = (slices[k][n] if k in slices else leaf for k, leaf in enumerate(given))
            results.append(self.fn(*rebuild(structure, row)))
        with naming("vmap"):
            places = _for_leaves(self.out_axes, results[0], "out_axes")
        columns = zip(places, *map(leaves_of, results), strict=True)
        joined = (parts[0] if axis is None else F.stack(parts, axis) for axis, *parts in columns)
        return rebuild(flatten(results[0], []), joined)


def vmap(fn: Any, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """A function that calls `fn` for each slice along `in_axes`, and stacks along `out_axes`."""
    with naming("vmap"):
        return _Mapped(check.function(fn, "fn"), in_axes, out_axes)
