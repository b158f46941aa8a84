"""The KV caches of attention for serving: their paged layouts, and their quantisation."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from aclops.core.dtypes import FLOATS, INT8, INT32, INT64, DTypes
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import Shape, View, squeezed
from aclops.kernels.attention import Attention
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.indexing.lookup import reshaped
from aclops.ops.checks import check_rank, require

CACHED: DTypes = (*FLOATS, INT8)
INDICES: DTypes = (INT32, INT64)


def paged_heads(cache: View, size: int) -> int:
    """`size` is that of a head."""
    check_rank(cache, 3, 4, 5)
    return cache.shape[1] if cache.ndim > 3 else cache.shape[2] // max(size, 1)


def paged(cache: View, heads: int, block_size: int) -> View:
    """As [strips, blocks, heads, block size, size of a strip]."""
    check_rank(cache, 3, 4, 5)
    view = cache
    if cache.ndim == 3:
        require(not cache.shape[2] % heads, f"{cache.name} {cache.shape} must have {heads} heads")
        view = cache.split(2, heads, cache.shape[2] // heads).move(2, 1)
    view = view.move(2, 0) if cache.ndim == 5 else view.unsqueeze(0)
    require(view.shape[1] and view.shape[3], f"{cache.name} {cache.shape} has no room for a key")
    require(
        block_size in (0, view.shape[3]),
        f"block_size is {block_size}, but {cache.name} {cache.shape} has blocks of {view.shape[3]}",
    )
    return view


class Factors(NamedTuple):
    """A cache stands for `(cache + offset) * scale`."""

    scale: View | None = None
    offset: View | None = None

    def check(self, cache: View, shape: Shape) -> None:
        """`shape` has the heads and their size."""
        is_quantised = cache.dtype is INT8
        require(self.scale or not is_quantised, f"{cache.name} is INT8, and so needs its scale")
        for view in filter(None, self):
            require(is_quantised, f"{view.name} is set, but {cache.name} is not INT8")
            shapes = (), squeezed(shape), (shape[0] * shape[1],)
            require(
                squeezed(view.shape) in shapes,
                f"{view.name} has shape {view.shape}, but must have one element, or {shape}",
            )


def by_channel(plan: Plan, factor: View, shape: Shape) -> View:
    return factor.strided(shape, (0, 0)) if factor.size == 1 else reshaped(plan, factor, shape)


def paired(both: Factors, key: Factors, value: Factors) -> tuple[Factors, Factors]:
    """`both` has those of the key and of the value along its first axis."""
    for view in filter(None, both):
        require(not any((*key, *value)), f"{view.name} excludes separate ones for key and value")
        require(
            view.shape[:1] == (2,), f"{view.name} has shape {view.shape}, but must start with 2"
        )
    if not any(both):
        return key, value
    key, value = (Factors(*(view and view.select(0, k) for view in both)) for k in (0, 1))
    return key, value


class Quantisation(NamedTuple):
    """The scales commute with the products, so only the queries and the results meet them."""

    key: Factors = Factors()
    value: Factors = Factors()
    key_rope: Factors = Factors()

    def check(self, problem: Attention) -> None:
        caches = problem.key, problem.value, problem.key_rope
        for cache, factors in zip(caches, self, strict=True):
            if cache:
                factors.check(cache, (cache.shape[-3], problem.size_of(cache)))
            elif factors.scale:
                raise invalid(f"{factors.scale.name} is set, but key_rope is not")

    def with_offsets(self, plan: Plan, problem: Attention) -> Attention:
        def offsets(factors: Factors, cache: View) -> View | None:
            shape = cache.shape[-3], problem.size_of(cache)
            view = factors.offset and by_channel(plan, factors.offset, shape)
            return view and dense(plan, view, problem.compute)

        key, value = offsets(self.key, problem.key), offsets(self.value, problem.value)
        return replace(problem, key_offset=key, value_offset=value)
