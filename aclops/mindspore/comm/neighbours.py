"""NeighborExchange and NeighborExchangeV2, which exchange tensors with chosen ranks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from aclops import hccl
from aclops.core.dtypes import Array
from aclops.hccl.communicator import Communicator
from aclops.hccl.pairs import refuse_pairs
from aclops.mindspore.comm.transfers import (
    WORLD,
    Communicating,
    as_group,
    copied,
    counted,
    finished,
    one_tensor,
    packed,
    tensors,
)
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import attribute

SECTION = "Communication"

_ranks, _shapes = check.several(check.natural), check.several(check.several(check.natural))
_around = check.several(check.within(check.integer, -1), 8)
_widths = check.several(check.natural, 4)
# Clockwise from the top: the step down and the step to the right.
_DIRECTIONS = (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)

_Parcels = Iterable[tuple[Array, int]]  # each with its peer


class _Exchange(Communicating):
    send_rank_ids: tuple[int, ...]
    recv_rank_ids: tuple[int, ...]

    def _check_ranks(self) -> None:
        for name in ("send_rank_ids", "recv_rank_ids"):
            if max(ranks := getattr(self, name), default=0) >= self._comm.size:
                raise check.wrong_value(name, ranks, f"less than {self._comm.size}")

    def _exchange(self, sends: _Parcels, receives: _Parcels) -> None:
        sides = (hccl.HCCL_SEND, sends), (hccl.HCCL_RECV, receives)
        items = [(way, x, *counted(x), peer) for way, side in sides for x, peer in side]
        finished(hccl.HcclBatchSendRecv(items, len(items), self._comm, None))

    def _refuse(self, comm: Communicator) -> None:
        sides = (hccl.HCCL_SEND, self.send_rank_ids), (hccl.HCCL_RECV, self.recv_rank_ids)
        refuse_pairs(comm, [(way, k) for way, ranks in sides for k in ranks if 0 <= k < comm.size])


class NeighborExchange(_Exchange):
    """Sends tensor k to `send_rank_ids[k]`, and gives a tensor from each of `recv_rank_ids`.

    It has no gradient.
    """

    send_rank_ids: tuple[int, ...] = attribute(_ranks)
    recv_rank_ids: tuple[int, ...] = attribute(_ranks)
    recv_shapes: tuple[tuple[int, ...], ...] = attribute(_shapes)
    send_shapes: tuple[tuple[int, ...], ...] = attribute(_shapes)
    recv_type: Any = attribute(check.dtype)
    group: Any = attribute(as_group, WORLD)

    def _prepare(self) -> None:
        for side in ("send", "recv"):
            if len(getattr(self, f"{side}_shapes")) != len(getattr(self, f"{side}_rank_ids")):
                raise ValueError(f"{side}_shapes must have a shape for each of {side}_rank_ids")

    def _compute(self, input_x: Any = ()) -> Any:
        self._check_ranks()
        if (shapes := tuple(x.shape for x in tensors(input_x))) != self.send_shapes:
            raise ValueError(f"input_x has the shapes {shapes}, which are not the send_shapes")
        return tuple(np.empty(shape, self.recv_type) for shape in self.recv_shapes)

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        sends = zip(given, self.send_rank_ids, strict=True)
        self._exchange(sends, zip(results, self.recv_rank_ids, strict=True))


def _border(x: Array, direction: int, widths: Sequence[int], *, is_halo: bool) -> Array:
    """The strip or corner at an edge. The strips of a halo lie between its corners."""
    spans = []
    for step, length, (first, last) in zip(
        _DIRECTIONS[direction], x.shape[2:], (widths[:2], widths[2:]), strict=True
    ):
        middle = slice(first, length - last) if is_halo else slice(None)
        spans.append((slice(first), middle, slice(length - last, None))[step + 1])
    return x[:, :, spans[0], spans[1]]


class NeighborExchangeV2(_Exchange):
    """An NCHW tensor, enlarged by its neighbours' borders. Ranks are listed clockwise from the top.

    A side with no rank is not enlarged, and a corner with none is zero. It has no gradient.
    """

    send_rank_ids: tuple[int, ...] = attribute(_around)
    send_lens: tuple[int, ...] = attribute(_widths)
    recv_rank_ids: tuple[int, ...] = attribute(_around)
    recv_lens: tuple[int, ...] = attribute(_widths)
    data_format: str = attribute(check.one_of("NCHW"))
    group: Any = attribute(as_group, WORLD)

    def _prepare(self) -> None:
        ranks = self.recv_rank_ids
        if any(ranks[k] >= 0 and -1 in (ranks[k - 1], ranks[(k + 1) % 8]) for k in (1, 3, 5, 7)):
            raise check.wrong_value("recv_rank_ids", ranks, "without a corner that lacks a side")
        sides = zip(self.recv_lens, (0, 4, 6, 2), strict=True)
        self._halo = [width * (ranks[k] >= 0) for width, k in sides]

    def _compute(self, input_x: Any) -> Any:
        self._check_ranks()
        x, (top, bottom, left, right) = one_tensor(input_x, 4), self._halo
        batch, channels, height, width = x.shape
        if max(self.send_lens[:2]) > height or max(self.send_lens[2:]) > width:
            raise check.wrong_value("send_lens", self.send_lens, f"within {x.shape[2:]}")
        return np.zeros((batch, channels, top + height + bottom, left + width + right), x.dtype)

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        (x,), (out,), (top, _, left, _) = given, results, self._halo
        copied(x, out[:, :, top : top + x.shape[2], left : left + x.shape[3]])
        sends = [
            (packed(_border(x, k, self.send_lens, is_halo=False)), peer)
            for k, peer in enumerate(self.send_rank_ids)
            if peer >= 0
        ]
        # What a peer sends upwards comes from below, and one peer may be on several sides.
        directions = [k % 8 for k in range(4, 12) if self.recv_rank_ids[k % 8] >= 0]
        places = [_border(out, k, self._halo, is_halo=True) for k in directions]
        found = [np.empty(place.shape, x.dtype) for place in places]
        peers = [self.recv_rank_ids[k] for k in directions]
        self._exchange(sends, zip(found, peers, strict=True))
        for border, place in zip(found, places, strict=True):
            copied(border, place)
