"""Checks the arguments that the attention operators of aclnn share: layouts, lengths and modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from aclops.core.dtypes import Array, DType
from aclops.core.node import Check
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import Shape, View
from aclops.kernels.attention import UNLIMITED, Attention
from aclops.ops.attention.layouts import PLAIN, Layout, is_packed
from aclops.ops.attention.masks import expanded, is_stock, verify_stock
from aclops.ops.checks import check_rank, product_type, require

NO_LIMIT = 2**31 - 1  # what clients pass for pre_tokens and next_tokens
_MAX_SCORES = 1 << 44


def check_work(problem: Attention) -> None:
    """Broadcast tensors can ask for more than any run would finish."""
    scores = problem.rows * problem.typical[1]
    require(scores <= _MAX_SCORES, f"there are {scores} scores, but the limit is 2^44")


@dataclass(frozen=True)
class Call:
    problem: Attention
    layout: Layout
    out_layout: Layout
    dtype: DType  # of the result
    checks: list[Check]
    stock_mask: View | None

    @property
    def out_shape(self) -> Shape:
        return self.out_layout.shape(self.problem.query.shape[:3], self.problem.sizes[1])

    def by_query(self, length: int) -> Shape:
        """The shape of some numbers for each query."""
        return self.layout.of_statistics.shape(self.problem.query.shape[:3], length)

    def statistic(self, view: View) -> View:
        """A tensor that is shaped `by_query`, as [B, N, S, length]."""
        return self.layout.of_statistics.heads_first(view, 0)

    def like_query(self, view: View) -> View:
        return self.layout.heads_first(view, self.problem.heads)

    def like_key(self, view: View) -> View:
        return self.layout.heads_first(view, self.problem.key.shape[1])

    def like_out(self, view: View) -> View:
        return self.out_layout.heads_first(view, self.problem.heads)

    def verify(self, plan: Plan) -> None:
        """Adds the checks that depend on the data."""
        if self.stock_mask:
            verify_stock(plan, self.stock_mask, self.problem)


def _key_heads(layout: str, query: View, key: View, value: View, heads: int, given: int) -> int:
    require(heads > 0, f"num_heads is {heads}, but must be positive")
    if "N" in layout:
        own, found = (view.shape[layout.index("N")] for view in (query, key))
        require(own == heads, f"num_heads is {heads}, but {layout} query {query.shape} has {own}")
    else:
        size, rest = divmod(query.shape[2], heads)
        require(size and not rest, f"query {query.shape} cannot be cut into {heads} heads")
        found, rest = divmod(key.shape[2], size)
        require(found and not rest, f"key {key.shape} cannot be cut into heads of size {size}")
        require(not value.shape[2] % found, f"value {value.shape} cannot be cut into {found} heads")
    require(
        given in (0, found),
        f"num_key_value_heads is {given}, but key {key.shape} has {found} heads",
    )
    require(found and not heads % found, f"key has {found} heads, which must divide {heads}")
    return found


def _band(mode: int, has_mask: bool, before: int, after: int) -> dict[str, Any]:
    require(has_mask or mode != 1, "sparse_mode is 1, which needs an atten_mask")
    if mode in (2, 3):
        before, after = UNLIMITED, 0
    elif mode == 1 or (mode == 0 and not has_mask):
        before = after = UNLIMITED
    return {"before": before, "after": after, "from_end": mode >= 3}


def _are_lengths(room: int, count: int, lengths: Array) -> bool:
    listed = lengths.tolist()[:count]
    return not listed or bool(min(listed) >= 0 and max(listed) <= room)


def _are_ends(room: int, most: int, ends: Array) -> bool:
    """Trailing zeros leave sequences out, and only then may positions remain."""
    listed = [0, *ends.tolist()]
    is_full = listed[-1] in (0, room)
    while len(listed) > 1 and not listed[-1]:
        listed.pop()
    lengths = (end - start for start, end in pairwise(listed))
    return is_full and listed[-1] <= room and all(0 <= length <= most for length in lengths)


def _length_check(lengths: View, problem: Attention, axis: int) -> Check:
    """`axis` is that of the scores which the lengths are about."""
    room, count = (problem.query, problem.key)[axis - 2].shape[2], problem.sequences
    require(
        lengths.size == count if problem.packed else lengths.size == 1 or lengths.size >= count,
        f"{lengths.name} has {lengths.size} entries, but there are {count} sequences",
    )
    if not problem.packed:
        message = f"{lengths.name} is {{0}}, but each length must be from 0 to {room}"
        return Check([lengths], partial(_are_lengths, room, count), message)
    most = min([room, *(view.shape[axis] for view in (problem.bias, problem.mask) if view)])
    message = f"{lengths.name} is {{0}}, but must list where each sequence ends, rising to {room}"
    message += f" in steps that the mask and the bias cover: at most {most}" * (most < room)
    return Check([lengths], partial(_are_ends, room, most), message)


def checked(
    query: View, key: View, value: View, *, num_heads: int, input_layout: str, scale: View | None,
    bias: View | None, mask: View | None, lengths: tuple[View | None, View | None],
    key_heads: int = 0, sparse_mode: int = 0, limits: tuple[int, int] = (NO_LIMIT, NO_LIMIT),
    inner_precise: int, layouts: Sequence[str] = PLAIN, may_be_padded: bool = False,
    decodes: bool = False,
) -> Call:  # fmt: skip
    """`lengths` are those of the queries and of the keys.

    `may_be_padded` lets the bias and the mask reach past the scores. With `decodes`, a lone query
    is a new token, which has no band and no length.
    """
    if input_layout not in layouts:
        raise invalid(f"input_layout is {input_layout!r}, but must be one of {', '.join(layouts)}")
    require(0 <= inner_precise <= 3, f"inner_precise is {inner_precise}, but must be from 0 to 3")
    dtype, packed = product_type(query, key, value), is_packed(input_layout)
    name, _, out_name = input_layout.partition("_")
    for view in (query, key, value):
        check_rank(view, len(name))
    key_heads = _key_heads(name, query, key, value, num_heads, key_heads)
    given = [view if view and view.size else None for view in lengths]
    layout = Layout(name, given[0].size if given[0] else 0)
    require(all(given) or not packed, f"{name} needs the lengths of the queries and the keys")
    q = layout.heads_first(query, num_heads)
    k, v = (layout.heads_first(view, key_heads) for view in (key, value))
    for a, b, fits, what in (
        (query, key, q.shape[::3] == k.shape[::3], "batch and head size"),
        (key, value, k.shape[:3] == v.shape[:3], "batch, heads and positions"),
    ):
        require(
            fits, f"{input_layout} {a.name} {a.shape} and {b.name} {b.shape} must agree in {what}"
        )

    stock_mask = mask if mask and sparse_mode >= 2 and is_stock(mask) else None
    require(0 <= sparse_mode <= 4, f"sparse_mode is {sparse_mode}, but only 0 to 4 are supported")
    if decodes and q.shape[2] == 1 and not packed:
        given[0], sparse_mode, limits = None, 0, (UNLIMITED, UNLIMITED)
    band = _band(sparse_mode, mask is not None, *limits)
    problem = Attention(q, k, v, scale, packed=packed, **band)
    bias, mask = (
        expanded(view, problem, may_be_padded=may_be_padded)
        for view in (bias, None if stock_mask else mask)
    )
    problem = replace(problem, bias=bias, mask=mask)
    checks = [_length_check(view, problem, axis) for axis, view in enumerate(given, 2) if view]
    count = problem.sequences
    first, second = (v and v.narrow(0, 0, min(v.size, count)).expand((count,)) for v in given)
    check_work(problem)
    problem = replace(problem, query_lengths=first, key_lengths=second)
    return Call(problem, layout, replace(layout, name=out_name or name), dtype, checks, stock_mask)
