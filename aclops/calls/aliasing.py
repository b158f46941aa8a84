"""Decides what to do about operands that share memory."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.overlap import overlap, same_layout
from aclops.core.status import invalid
from aclops.core.view import View

# An output, another operand whose extent meets its own, and the distance of their addresses.
Meeting = tuple[int, int, int]
Span = tuple[int, int, int, int]  # an operand's first byte, its end, its address and its number
_FEW = 8


def _clusters(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Groups of two or more, whose extents meet none of another group's."""
    cluster, end = list[Span](), 0
    for span in sorted(spans):
        if span[0] >= end:
            yield from [cluster] * (len(cluster) > 1)
            cluster = []
        cluster.append(span)
        end = max(end, span[1]) if len(cluster) > 1 else span[1]
    yield from [cluster] * (len(cluster) > 1)


def arrangement(addresses: Array, lows: Array, highs: Array) -> bytes:
    """Equal for operands that meet in the same way, wherever each cluster of them lies."""
    order = np.argsort(addresses + lows, kind="stable")
    starts, ends = (addresses + lows)[order], np.maximum.accumulate((addresses + highs)[order])
    firsts = np.arange(len(order))
    firsts[1:] *= starts[1:] >= ends[:-1]
    anchors = np.empty_like(order)
    anchors[order] = order[np.maximum.accumulate(firsts)]
    return anchors.tobytes() + (addresses - addresses[anchors]).tobytes()


def _steps(view: View) -> list[int]:
    pairs = zip(view.shape, view.strides, strict=True)
    return [abs(stride) * view.dtype.size * (n > 1) for n, stride in pairs]


def _folded(
    cluster: Sequence[Span], views: Mapping[int, View]
) -> tuple[list[Span], dict[int, View]] | None:
    """The same operands modulo their largest stride, which parts the columns of a matrix."""
    steps = {k: _steps(views[k]) for *_, k in cluster}
    period = math.gcd(*(max(each, default=0) for each in steps.values()))
    if not period:
        return None
    spans, rest, origin = [], {}, cluster[0][0]
    for low, _, address, k in cluster:
        view = rest[k] = views[k].permute([a for a, step in enumerate(steps[k]) if step % period])
        start = (low - origin) % period
        spans.append((start, start + view.extent[1] - view.extent[0], address, k))
    return (spans, rest) if max(span[1] for span in spans) <= period else None


def _pairs(spans: Sequence[Span], views: Mapping[int, View]) -> Iterator[tuple[Span, Span]]:
    """They include all those that share a byte."""
    for cluster in _clusters(spans):
        if len(cluster) > _FEW and (folded := _folded(cluster, views)):
            yield from _pairs(*folded)
            continue
        reaching: list[Span] = []
        for span in cluster:
            reaching = [earlier for earlier in reaching if earlier[1] > span[0]]
            yield from ((span, earlier) for earlier in reaching)
            reaching.append(span)


def meetings(
    spans: Sequence[Span], views: Mapping[int, View], written: Collection[int]
) -> tuple[Meeting, ...]:
    found = []
    for (*_, address, number), (*_, other_address, other) in _pairs(spans, views):
        if number in written:
            found.append((number, other, other_address - address))
        elif other in written:
            found.append((other, number, address - other_address))
    return tuple(sorted(found))


def resolve(
    met: Collection[Meeting], views: Mapping[int, View], written: Collection[int]
) -> tuple[tuple[tuple[int, int], ...], frozenset[int]]:
    """The (input, output) pairs that are the very same memory, and other overlapped inputs.

    Outputs that overlap each other are refused.
    """
    twins, overlapped = {}, set()
    for output, other, distance in met:
        a, b = views[output], views[other]
        same = distance == 0 and same_layout(a, b)
        if not same and not overlap(a, b, distance):
            continue
        if other in written:
            raise invalid(f"the outputs {a.name} and {b.name} overlap")
        if same:
            twins[other] = output
        else:
            overlapped.add(other)
    return tuple(twins.items()), frozenset(overlapped)
