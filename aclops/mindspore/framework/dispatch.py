"""Runs a primitive that a user has defined: its checks, its inference and its implementation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.sandbox.guards import fixed
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of, tree_map
from aclops.mindspore import ops
from aclops.mindspore.framework import foreign
from aclops.mindspore.framework.enforcement import enforced, registered
from aclops.mindspore.framework.modes import is_tracing, watched


def pinned(value: Any) -> Any:
    return tree_map(lambda leaf: leaf.pinned() if isinstance(leaf, Number) else leaf, value)


def _known(value: Any) -> Any:
    return tree_map(lambda leaf: None if isinstance(leaf, Traced) else leaf, pinned(value))


class Checks:
    def check_shape(self, *shapes: Any) -> None:
        """Raises an exception for shapes that the primitive does not take."""

    def check_dtype(self, *dtypes: Any) -> None:
        """Raises an exception for dtypes that the primitive does not take."""


class Infers:
    name: str

    def infer_shape(self, *shapes: Any) -> Any:
        return None

    def infer_dtype(self, *dtypes: Any) -> Any:
        return None

    def infer_value(self, *values: Any) -> Any:
        return None


def implementation(prim: Any) -> Any:
    """Of a primitive or a name. A built-in primitive is one with declared attributes."""
    if hasattr(prim, "_declared") or hasattr(prim, "vm_impl"):
        return getattr(prim, "vm_impl", prim)
    name, attrs = (prim, {}) if isinstance(prim, str) else (prim.name, prim.attrs)
    cls = getattr(ops, name, None)
    if isinstance(cls, type) and hasattr(cls, "_declared"):
        builtin = cls(**{key: value for key, value in attrs.items() if key in cls._declared})
        if not isinstance(prim, str):
            builtin._draws = prim._draws  # or each call would start the same random sequence
        return builtin
    found = registered[name][1] if name in registered else None
    return current().sandbox.shadow(found, fixed(name, found)) if is_tracing() else found


def _inferred(primitive: Any, inputs: Sequence[Any]) -> foreign.Expected | None:
    shapes = list(map(list, foreign.each(inputs, "shape")))
    dtypes = foreign.each(inputs, "dtype")
    if whole := getattr(primitive, "__infer__", getattr(primitive, "__check__", None)):
        rows = zip(shapes, dtypes, map(_known, inputs), strict=True)
        found = whole(*(dict(zip(("shape", "dtype", "value"), row, strict=True)) for row in rows))
        return found and foreign.expected(primitive.name, found.get("shape"), found.get("dtype"))
    if isinstance(primitive, Checks):
        primitive.check_dtype(*dtypes)
        primitive.check_shape(*shapes)
    if not isinstance(primitive, Infers):
        return None
    dtype, shape = primitive.infer_dtype(*dtypes), primitive.infer_shape(*shapes)
    return (
        None if shape is None and dtype is None else foreign.expected(primitive.name, shape, dtype)
    )


def run(primitive: Any, inputs: Sequence[Any]) -> Any:
    name, wanted = primitive.name, _inferred(primitive, inputs)
    function, by_value = implementation(primitive), getattr(primitive, "infer_value", None)
    if getattr(by_value, "__func__", None) is Infers.infer_value:
        by_value = None

    def computed(*values: Any) -> Any:
        has_traced = any(isinstance(leaf, Traced) for leaf in leaves_of(values))
        if by_value and has_traced and wanted and function is None:
            return foreign.in_python(name, computed, wanted, *values)
        if by_value and not (has_traced and wanted):
            found = by_value(*_known(values))
            if found is not None:
                return foreign.conforming(name, found, wanted if hasattr(found, "ndim") else None)
        if function is None:
            raise NotImplementedError(
                f"For {name!r}: nothing runs it. Give it a vm_impl method, or a function by "
                "op_info_register, or the name of a built-in primitive"
            )
        return foreign.traced_if_possible(name, function, wanted, *values)

    infos = list(registered[name][0].values()) if name in registered else []
    whole = partial(foreign.with_bprop, name, computed, getattr(primitive, "bprop", None))
    return watched(enforced(name, infos, whole, inputs))
