"""Copies and fills, on the map engine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from aclops.codegen.dsl import DType, Plan, View
from aclops.kernels.elementwise.map import identity, map_elements


def as_bits(target: View, source: View) -> tuple[View, View]:
    """The sides of a copy. Unless it converts, their dtype only tells their item size."""
    if target.dtype is not source.dtype or source.is_scalar:
        return target, source
    return target.reinterpret(target.dtype.raw), source.reinterpret(source.dtype.raw)


def copy(plan: Plan, target: View, source: View, name: str = "copy") -> None:
    """Broadcasts and converts `source` into `target`. The two are the same or do not overlap."""
    if target == source:
        return
    target, source = as_bits(target, source)
    map_elements(plan, identity, [target], [source], name=name)


def number(plan: Plan, value: complex, dtype: DType) -> View:
    """A scalar operand that the plan owns."""
    return replace(plan.constant(value, dtype), is_scalar=True)


def zero(plan: Plan, target: View) -> None:
    raw = target.dtype.raw
    copy(plan, target.reinterpret(raw), plan.constant(0, raw), "zero")


def unbroadcast(view: View) -> View:
    """With length 1 on the axes that only repeat it."""
    pairs = zip(view.shape, view.strides, strict=True)
    return view.strided((n if stride else min(n, 1) for n, stride in pairs), view.strides)


def duplicate(plan: Plan, source: View, dtype: DType | None = None) -> View:
    """A copy in the workspace, with the same order of axes. Broadcast axes stay so."""
    once = unbroadcast(source)
    staged = plan.scratch(once.shape, dtype or once.dtype, order=once.order)
    copy(plan, staged, once, f"stage {source.name}")
    return replace(staged.expand(source.shape), name=source.name, blocked=source.blocked)


def dense(plan: Plan, source: View, dtype: DType | None = None) -> View:
    """`source` as a contiguous view of `dtype`: itself if it is one, else a copy."""
    if source.is_contiguous and dtype in (None, source.dtype):
        return source.reshape(source.shape)
    staged = plan.scratch(source.shape, dtype or source.dtype)
    copy(plan, staged, source, f"pack {source.name}")
    return staged


@contextmanager
def dense_output(plan: Plan, target: View, dtype: DType | None = None) -> Iterator[View]:
    """A contiguous view of `dtype` to write. If it is not `target`, it is copied there after."""
    if target.is_contiguous and dtype in (None, target.dtype):
        yield target.reshape(target.shape)
        return
    staged = plan.scratch(target.shape, dtype or target.dtype)
    yield staged
    copy(plan, target, staged, f"store {target.name}")
