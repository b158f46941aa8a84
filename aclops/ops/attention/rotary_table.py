"""Rotary embeddings that look up their angles by position, as model servers keep them."""

from __future__ import annotations

from collections.abc import Iterator

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, duplicate
from aclops.kernels.indexing.gather_scatter import gather
from aclops.kernels.indexing.lookup import out_of_range, slices
from aclops.ops.attention.caches import INDICES
from aclops.ops.attention.rotary import rotate
from aclops.ops.checks import check_rank, require, same_dtype
from aclops.ops.declare import Ints, operator

_INPUTS = "positions, query, key, cos_sin_cache, mrope_section?, head_size, is_neox_style"


def _sections(sections: Ints, half: int, cache_mode: int) -> Iterator[tuple[int, int, int]]:
    """The first, the number and the step of each axis's angles. Later ones replace earlier."""
    for k, count in enumerate(sections):
        if not cache_mode:
            yield sum(sections[:k]), count, 1
        else:
            yield (k, len(range(k, min(3 * count, half), 3)), 3) if k else (0, half, 1)


@operator(
    f"RopeWithSinCosCache({_INPUTS}, query_out: Out, key_out: Out)",
    f"RopeWithSinCosCacheV2({_INPUTS}, cache_mode, query_out: Out, key_out: Out)",
    dtypes=FLOATS,
    others={"positions": INDICES},
    returns="query_out, key_out",
)
def rope_with_sin_cos_cache(
    positions: View, query: View, key: View, cos_sin_cache: View, head_size: int,
    is_neox_style: bool = True, mrope_section: Ints | None = None, cache_mode: int = 0,
) -> Node:  # fmt: skip
    """Turns the heads of the query and the key, [T, N * D] or [T, N, D], by each token's position.

    A row of `cos_sin_cache` has R / 2 cosines and then the sines. The first R elements of a head
    are turned, and the others kept. `is_neox_style` pairs the halves of those, and not neighbours.
    A position outside the cache fails at synchronise.

    `positions` is [T], or [axes, T] with an `mrope_section` that shares the R / 2 angles among the
    axes. They get runs of them, or with `cache_mode` 1 three axes take turns.
    """
    require(cache_mode in (0, 1), f"cache_mode is {cache_mode}, but must be 0 or 1")
    check_rank(positions, 1, 2)
    check_rank(cos_sin_cache, 2)
    same_dtype(query, key)
    tokens, (half, rest) = positions.shape[-1], divmod(cos_sin_cache.shape[1], 2)
    require(
        not rest and 0 < 2 * half <= head_size,
        f"cos_sin_cache has shape {cos_sin_cache.shape}, but its rows must have an even length "
        f"from 2 to head_size, which is {head_size}",
    )
    sections, mode = mrope_section or (), cache_mode
    if positions.ndim == 1:
        require(sum(sections) in (0, half), f"mrope_section {sections} must sum to 0 or {half}")
        sections, mode, positions = (half,), 0, positions.unsqueeze(0)
    require(
        len(sections) == positions.shape[0] and sum(sections) == half and min(sections) >= 0
        and (not mode or len(sections) == 3),
        f"mrope_section is {sections}, but must share {half} angles among positions "
        f"{positions.shape}" + ", in three parts" * mode,
    )  # fmt: skip
    for view in query, key:
        check_rank(view, 2, 3)
        fits = view.shape[2] == head_size if view.ndim == 3 else not view.shape[1] % head_size
        require(
            fits and view.shape[0] == tokens,
            f"{view.name} has shape {view.shape}, but needs {tokens} rows of heads of {head_size}",
        )

    def lower(plan: Plan, query_out: View, key_out: View) -> None:
        angles = plan.scratch((tokens, 2, 2 * half), cos_sin_cache.dtype)
        # Each angle is stored twice, for the two elements that it turns.
        twice = angles.split(2, 2, half) if is_neox_style else angles.split(2, half, 2).move(3, 2)
        table = cos_sin_cache.split(1, 2, 1, half).expand((cos_sin_cache.shape[0], 2, 2, half))
        fault = out_of_range(positions, "the rows of cos_sin_cache")
        for axis, columns in enumerate(_sections(sections, half, mode)):
            lookup = slices(table.narrow(3, *columns), 0, positions.select(0, axis), fault)
            gather(plan, twice.narrow(3, *columns), lookup)
        keys = duplicate(plan, key) if key.slot == query_out.slot else key
        for pair in (query_out, query), (key_out, keys):
            out, x = (
                v if v.ndim == 3 else v.split(1, v.shape[1] // head_size, head_size) for v in pair
            )
            first = (view.narrow(2, 0, 2 * half) for view in (out, x))
            rotate(plan, int(not is_neox_style), *first, *(angles.narrow(1, k, 1) for k in (0, 1)))
            to, kept = (view.narrow(2, 2 * half, head_size - 2 * half) for view in (out, x))
            copy(plan, to, kept)

    results = [Result(view.shape, view.dtype) for view in (query, key)]
    return Node(results, lower, in_place=[query, key])
