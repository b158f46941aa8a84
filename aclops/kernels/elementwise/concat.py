"""Copies into or out of many parts of one tensor, in one stage.

Narrow parts, such as the borders of an image, share cache lines. They are then cut into slabs
along axes that they have in common, and each slab of every part is done before the next.
"""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import Plan, View, merge_axes
from aclops.kernels.elementwise.copy import as_bits
from aclops.kernels.elementwise.map import identity, prepare
from aclops.kernels.iter.tiling import add_walks

# A target and its source.
Piece = tuple[View, View]

# A slab stays in the L2 cache, and gives each piece enough to do.
_SLAB_BYTES, _PIECE_BYTES = 64 << 10, 2 << 10
_MIN_SLABS = 8


def _common_axis(pieces: Sequence[Piece], order: Sequence[int]) -> list[Piece] | None:
    """The pieces with a first axis of one length, made of the slowest axes that allow it."""
    views = [view.permute(order) for piece in pieces for view in piece]
    count = 0
    while count < len(order) and all(v.shape[count] == views[0].shape[count] for v in views):
        count += 1
    outer = merge_axes(*(view.strided(view.shape[:count], view.strides[:count]) for view in views))
    if not outer[0].shape:
        return None
    views = [
        view.strided(lead.shape + view.shape[count:], lead.strides + view.strides[count:])
        for view, lead in zip(views, outer, strict=True)
    ]
    return list(zip(views[::2], views[1::2], strict=True))


def _add_slabs(
    plan: Plan, pieces: Sequence[Piece], start: int, slabs: int, length: int, name: str
) -> None:
    walks = []
    for piece in pieces:
        target, source = (view.narrow(0, start, length) for view in piece)
        strides = [length * view.strides[0] * view.dtype.size for view in (source, target)]
        walks.append(
            prepare(identity, [target], [source], written=0)._replace(slab_strides=strides)
        )
    add_walks(plan, walks, slabs, name=name)


def copy_pieces(plan: Plan, pieces: Sequence[Piece], whole: View, name: str) -> None:
    """Like `copy` for each. One side of each is a part of `whole`, and has as many axes."""
    pieces = [as_bits(to, source.expand(to.shape)) for to, source in pieces if to.size]
    written = sum(target.size * target.dtype.size for target, _ in pieces)
    slab = max(min(_SLAB_BYTES, written // _MIN_SLABS), _PIECE_BYTES * len(pieces))
    shared = _common_axis(pieces, whole.order) if len(pieces) > 1 and written > slab else None
    with plan.together():
        if shared:
            total = shared[0][0].shape[0]
            length = max(1, slab * total // written)
            length = length // 64 * 64 or length
            if total // length >= _MIN_SLABS // 2 and written // total <= 4 * _SLAB_BYTES:
                _add_slabs(plan, shared, 0, total // length, length, name)
                if rest := total % length:
                    _add_slabs(plan, shared, total - rest, 1, rest, name)
                return
        for target, source in pieces:
            add_walks(plan, [prepare(identity, [target], [source], written=written)], name=name)
