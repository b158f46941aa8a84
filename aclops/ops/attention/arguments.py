"""Checks the arguments that the attention operators of aclnn share: layouts, lengths and modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from aclops.codegen.value import Value
from aclops.core.dtypes import INT8, Array, DType
from aclops.core.node import Check
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import Shape, View
from aclops.kernels.attention import UNLIMITED, Attention
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.attention.caches import Quantisation, by_channel, paged, paged_heads
from aclops.ops.attention.layouts import PLAIN, Layout, is_packed
from aclops.ops.attention.masks import expanded, is_stock, verify_stock
from aclops.ops.checks import check_rank, check_shape, product_type, require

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
    query_rope: View | None  # until `prepared` joins it to the query
    quantisation: Quantisation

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
        return self.layout.heads_first(view, self.problem.key.shape[-3])

    def like_out(self, view: View) -> View:
        return self.out_layout.heads_first(view, self.problem.heads)

    def once(self, view: View) -> View:
        """A [B, N, S, D] view, without the repeats that stand for packed sequences."""
        return view.narrow(0, 0, 1) if self.problem.packed else view

    def scratch(self, plan: Plan, like: View, size: int) -> View:
        """For the rows of such a view, with so many elements each."""
        made = plan.scratch((*self.once(like).shape[:3], size), self.problem.compute)
        return made.expand((*like.shape[:3], size))

    def scale_heads(self, plan: Plan, to: View, source: View, scale: View | None) -> None:
        """Copies such a view. `scale` belongs to a cache, whose heads are shared."""
        to, source, heads = self.once(to), self.once(source), self.problem.key.shape[-3]
        if scale is None:
            copy(plan, to, source)
            return
        factors = by_channel(plan, scale, (heads, to.shape[3])).unsqueeze(1).unsqueeze(1)
        to, source = (view.split(1, heads, view.shape[1] // heads) for view in (to, source))
        map_elements(plan, _scaled, [to], [source, factors], name="scale the heads")

    def joined(self, plan: Plan, *parts: tuple[View | None, View | None]) -> View:
        """Such views side by side, each with its scale."""
        given = [(view, scale) for view, scale in parts if view]
        if len(given) == 1 and not given[0][1]:
            return given[0][0]
        whole, start = self.scratch(plan, given[0][0], sum(v.shape[3] for v, _ in given)), 0
        for view, scale in given:
            self.scale_heads(plan, whole.narrow(3, start, view.shape[3]), view, scale)
            start += view.shape[3]
        return whole

    def prepared(self, plan: Plan) -> Attention:
        """Adds the checks that depend on the data, and gives the problem as the engine takes it."""
        problem, factors = self.problem, self.quantisation
        if self.stock_mask:
            verify_stock(plan, self.stock_mask, problem)
        parts = (problem.query, factors.key.scale), (self.query_rope, factors.key_rope.scale)
        return replace(factors.with_offsets(plan, problem), query=self.joined(plan, *parts))


def _scaled(x: Value, scale: Value) -> Value:
    return x * scale.to(x.dtype)


def _head_size(layout: str, query: View, heads: int) -> int:
    require(heads > 0, f"num_heads is {heads}, but must be positive")
    check_rank(query, len(layout))
    name = f"{query.name} {query.shape}"
    if "N" in layout:
        own = query.shape[layout.index("N")]
        require(own == heads, f"num_heads is {heads}, but {layout} {name} has {own}")
        return query.shape[-1]
    size, rest = divmod(query.shape[2], heads)
    require(size and not rest, f"{name} cannot be cut into {heads} heads")
    return size


def _key_heads(layout: str, size: int, key: View, value: View, heads: int, given: int) -> int:
    """`layout` is empty for a paged cache."""
    for view in (key, value) if layout else ():
        check_rank(view, len(layout))
    if not layout:
        found = paged_heads(key, size)
    elif "N" in layout:
        found = key.shape[layout.index("N")]
    else:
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
    room, count = (problem.query.shape[2], problem.keys)[axis - 2], problem.sequences
    packed = (problem.packed, problem.packs_keys)[axis - 2]
    require(
        lengths.size == count if packed else lengths.size == 1 or lengths.size >= count,
        f"{lengths.name} has {lengths.size} entries, but there are {count} sequences",
    )
    most = min([room, *(view.shape[axis] for view in (problem.bias, problem.mask) if view)])
    if not packed:
        message = f"{lengths.name} is {{0}}, but each length must be from 0 to {most}"
        return Check([lengths], partial(_are_lengths, most, count), message)
    message = f"{lengths.name} is {{0}}, but must list where each sequence ends, rising to {room}"
    message += f" in steps that the mask and the bias cover: at most {most}" * (most < room)
    return Check([lengths], partial(_are_ends, room, most), message)


def _agree(layout: str, a: View, b: View, fits: bool, what: str) -> None:
    require(fits, f"{layout} {a.name} {a.shape} and {b.name} {b.shape} must agree in {what}")


def _table(table: View, sequences: int) -> View:
    check_rank(table, 2)
    require(
        table.shape[0] >= sequences,
        f"{table.name} has shape {table.shape}, but there are {sequences} sequences",
    )
    return table.narrow(0, 0, sequences)


def checked(
    query: View, key: View, value: View, *, num_heads: int, input_layout: str, scale: View | None,
    bias: View | None, mask: View | None, lengths: tuple[View | None, View | None],
    key_heads: int = 0, sparse_mode: int = 0, limits: tuple[int, int] = (NO_LIMIT, NO_LIMIT),
    inner_precise: int, layouts: Sequence[str] = PLAIN, may_be_padded: bool = False,
    decodes: bool = False, block_table: View | None = None, block_size: int = 0,
    ropes: tuple[View | None, View | None] = (None, None), sink: View | None = None,
    quantisation: Quantisation | None = None,
) -> Call:  # fmt: skip
    """`lengths` and `ropes` are those of the queries and of the keys.

    `may_be_padded` lets the bias and the mask reach past the scores. With `decodes`, a lone query
    is a new token, which has no band and no length.
    """
    if input_layout not in layouts:
        raise invalid(f"input_layout is {input_layout!r}, but must be one of {', '.join(layouts)}")
    require(0 <= inner_precise <= 3, f"inner_precise is {inner_precise}, but must be from 0 to 3")
    require(all(ropes) or not any(ropes), "query_rope and key_rope must be given together")
    floats = [view for view in (key, value, *ropes) if view and view.dtype is not INT8]
    dtype, packed = product_type(query, *floats), is_packed(input_layout)
    name, _, out_name = input_layout.partition("_")
    size = _head_size(name, query, num_heads)
    key_heads = _key_heads("" if block_table else name, size, key, value, num_heads, key_heads)
    given = [view if view and view.size else None for view in lengths]
    layout = Layout(name, given[0].size if given[0] else 0)
    require(all(given) or not packed, f"{name} needs the lengths of the queries and the keys")
    q = layout.heads_first(query, num_heads)
    table = block_table and _table(block_table, q.shape[0])
    require(given[1] or not (table and q.shape[0]), "block_table needs the lengths of the keys")

    def cached(view: View) -> View:
        if table:
            return paged(view, key_heads, block_size)
        check_rank(view, len(name))
        fits = "N" in name or not view.shape[2] % key_heads
        require(fits, f"{view.name} {view.shape} cannot be cut into {key_heads} heads")
        return layout.heads_first(view, key_heads)

    k, v = cached(key), cached(value)
    problem = Attention(q, k, v, scale, packed=packed, block_table=table)
    query_rope = None

    def check_pair(queries: View, keys: View, own: View, own_keys: View) -> None:
        fits = own.shape[3] == problem.size_of(own_keys) and (table or q.shape[0] == k.shape[0])
        _agree(input_layout, queries, keys, bool(fits), "batch and head size")

    check_pair(query, key, q, k)
    _agree(input_layout, key, value, k.shape[-4:-1] == v.shape[-4:-1], "batch, heads and positions")
    if ropes[0] and ropes[1]:
        require(size, f"query {query.shape} must not be empty beside query_rope")
        _head_size(name, ropes[0], num_heads)
        query_rope, key_rope = layout.heads_first(ropes[0], num_heads), cached(ropes[1])
        for a, b, own, rope in (query, ropes[0], q, query_rope), (key, ropes[1], k, key_rope):
            _agree(input_layout, a, b, own.shape[-4:-1] == rope.shape[-4:-1], "all but head size")
        check_pair(ropes[0], ropes[1], query_rope, key_rope)
        problem = replace(problem, key_rope=key_rope)
    if sink:
        check_shape(sink, (num_heads,))
    quantisation = quantisation or Quantisation()
    quantisation.check(problem)

    stock_mask = mask if mask and sparse_mode >= 2 and is_stock(mask) else None
    require(0 <= sparse_mode <= 4, f"sparse_mode is {sparse_mode}, but only 0 to 4 are supported")
    if decodes and q.shape[2] == 1 and not packed:
        given[0], sparse_mode, limits = None, 0, (UNLIMITED, UNLIMITED)
    band = _band(sparse_mode, mask is not None, *limits)
    problem = replace(problem, sink=sink, **band)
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
    out_layout = replace(layout, name=out_name or name)
    return Call(problem, layout, out_layout, dtype, checks, stock_mask, query_rope, quantisation)
