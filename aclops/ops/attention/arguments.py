"""Checks the arguments that the attention operators of aclnn share: layouts, lengths and modes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from aclops.core.dtypes import BOOL, INT8, UINT8, Array, DTypes
from aclops.core.node import Check
from aclops.core.status import invalid
from aclops.core.view import Shape, View
from aclops.kernels.attention import UNLIMITED, Attention
from aclops.ops.checks import check_rank, require, same_dtype

MASKS: DTypes = (BOOL, UINT8, INT8)
NO_LIMIT = 2**31 - 1  # what clients pass for pre_tokens and next_tokens
_LAYOUTS = ("BSH", "SBH", "BSND", "SBND", "BNSD", "TND")
_STOCK_MASK = (2048, 2048)
_MAX_SCORES = 1 << 44


def check_work(problem: Attention) -> None:
    """Broadcast tensors can ask for more than any run would finish."""
    scores = problem.rows * problem.typical[1]
    require(scores <= _MAX_SCORES, f"there are {scores} scores, but the limit is 2^44")


@dataclass(frozen=True)
class Layout:
    """The meaning of a call's axes."""

    name: str
    sequences: int  # if they are packed

    @property
    def is_packed(self) -> bool:
        return self.name == "TND"

    def heads_first(self, view: View, heads: int) -> View:
        """As [B, N, S, D]."""
        if self.is_packed:
            return view.move(1, 0).expand((self.sequences, view.shape[1], *view.shape[::2]))
        if self.name.endswith("H"):
            view = view.split(2, heads, view.shape[2] // heads)
        return view.permute([self.name.replace("H", "ND").index(axis) for axis in "BNSD"])

    def by_query(self, problem: Attention, length: int) -> Shape:
        """The shape of some numbers for each query."""
        batch, heads, queries, _ = problem.query.shape
        return (queries, heads, length) if self.is_packed else (batch, heads, queries, length)

    def statistic(self, view: View) -> View:
        """A tensor that is shaped `by_query`, as [B, N, S, length]."""
        return self.heads_first(view, 0) if self.is_packed else view


@dataclass(frozen=True)
class Call:
    problem: Attention
    layout: Layout
    out_shape: Shape
    checks: list[Check]

    def like_query(self, view: View) -> View:
        return self.layout.heads_first(view, self.problem.heads)

    def like_key(self, view: View) -> View:
        return self.layout.heads_first(view, self.problem.key.shape[1])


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
    require(0 <= mode <= 4, f"sparse_mode is {mode}, but only 0 to 4 have a documented meaning")
    require(has_mask or mode != 1, "sparse_mode is 1, which needs an atten_mask")
    if mode in (2, 3):
        before, after = UNLIMITED, 0
    elif mode == 1 or (mode == 0 and not has_mask):
        before = after = UNLIMITED
    return {"before": before, "after": after, "from_end": mode >= 3}


def by_pair(view: View, problem: Attention) -> View:
    """A mask or a bias with the axes [B, N, queries, keys], not yet broadcast."""
    check_rank(view, 2, 3, 4)
    if view.ndim == 2:
        is_by_sequence = problem.query.shape[2] == 1 and not problem.packed
        view = view.unsqueeze(1 if is_by_sequence else 0)
    return view.unsqueeze(1) if view.ndim == 3 else view


def _expanded(view: View | None, problem: Attention) -> View | None:
    if view is None:
        return None
    full, own = [*problem.query.shape[:3], problem.key.shape[2]], by_pair(view, problem)
    for axis in (2, 3) if problem.packed else ():
        full[axis] = full[axis] if own.shape[axis] == 1 else own.shape[axis]
    fits = all(n in (1, length) for n, length in zip(own.shape, full, strict=True))
    require(fits, f"{view.name} has shape {view.shape}, but must broadcast to {tuple(full)}")
    return own.expand(full)


def _are_lengths(room: int, lengths: Array) -> bool:
    listed = lengths.tolist()
    return bool(min(listed) >= 0 and max(listed) <= room)


def _are_ends(room: int, most: int, ends: Array) -> bool:
    listed = ends.tolist()
    lengths = (end - start for start, end in zip([0, *listed], listed, strict=False))
    return listed[-1] == room and all(0 <= length <= most for length in lengths)


def _length_check(lengths: View, problem: Attention, axis: int) -> Check:
    """`axis` is that of the scores which the lengths are about."""
    room, count = (problem.query, problem.key)[axis - 2].shape[2], problem.sequences
    require(
        lengths.size == count or (lengths.size == 1 and not problem.packed),
        f"{lengths.name} has {lengths.size} entries, but there are {count} sequences",
    )
    if not problem.packed:
        message = f"{lengths.name} is {{0}}, but each length must be from 0 to {room}"
        return Check([lengths], partial(_are_lengths, room), message)
    most = min([room, *(view.shape[axis] for view in (problem.bias, problem.mask) if view)])
    message = f"{lengths.name} is {{0}}, but must list where each sequence ends, rising to {room}"
    message += f" in steps that the mask and the bias cover: at most {most}" * (most < room)
    return Check([lengths], partial(_are_ends, room, most), message)


def checked(
    query: View, key: View, value: View, *, num_heads: int, input_layout: str, scale: View | None,
    bias: View | None, mask: View | None, lengths: tuple[View | None, View | None],
    key_heads: int = 0, sparse_mode: int = 0, limits: tuple[int, int] = (NO_LIMIT, NO_LIMIT),
    inner_precise: int,
) -> Call:  # fmt: skip
    """`lengths` are those of the queries and of the keys."""
    if input_layout not in _LAYOUTS:
        raise invalid(f"input_layout is {input_layout!r}, but must be one of {', '.join(_LAYOUTS)}")
    require(0 <= inner_precise <= 3, f"inner_precise is {inner_precise}, but must be from 0 to 3")
    same_dtype(query, key, value)
    for view in (query, key, value):
        check_rank(view, len(input_layout))
    key_heads = _key_heads(input_layout, query, key, value, num_heads, key_heads)
    given = [view if view and view.size else None for view in lengths]
    layout = Layout(input_layout, given[0].size if given[0] else 0)
    require(all(given) or not layout.is_packed, "TND needs the lengths of the queries and the keys")
    q = layout.heads_first(query, num_heads)
    k, v = (layout.heads_first(view, key_heads) for view in (key, value))
    for a, b, fits, what in (
        (query, key, q.shape[::3] == k.shape[::3], "batch and head size"),
        (key, value, k.shape[:3] == v.shape[:3], "batch, heads and positions"),
    ):
        require(
            fits, f"{input_layout} {a.name} {a.shape} and {b.name} {b.shape} must agree in {what}"
        )

    band = _band(sparse_mode, mask is not None, *limits)
    if (
        mask
        and sparse_mode >= 2
        and mask.shape[-2:] == _STOCK_MASK
        and mask.size == math.prod(_STOCK_MASK)
    ):
        mask = None
    problem = Attention(q, k, v, scale, packed=layout.is_packed, **band)
    problem = replace(problem, bias=_expanded(bias, problem), mask=_expanded(mask, problem))
    checks = [_length_check(view, problem, axis) for axis, view in enumerate(given, 2) if view]
    first, second = (view and view.expand((problem.sequences,)) for view in given)
    check_work(problem)
    size = v.shape[3] * (num_heads if input_layout.endswith("H") else 1)
    problem = replace(problem, query_lengths=first, key_lengths=second)
    return Call(problem, layout, (*query.shape[:-1], size), checks)
