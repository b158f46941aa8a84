"""Decides what to do about operands that share memory."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from aclops.core.overlap import overlap, same_layout
from aclops.core.status import invalid
from aclops.core.view import View

# An output, another operand whose extent meets its own, and the distance of their addresses.
Meeting = tuple[int, int, int]


def meetings(
    spans: list[tuple[int, int, int, int]], written: Collection[int]
) -> tuple[Meeting, ...]:
    """A span is an operand's first byte, its end, its address and its number."""
    found, reaching = [], []  # type: ignore[var-annotated]
    for span in sorted(spans):
        low, _, address, number = span
        reaching = [earlier for earlier in reaching if earlier[1] > low]
        for _, _, other_address, other in reaching:
            if number in written:
                found.append((number, other, other_address - address))
            elif other in written:
                found.append((other, number, address - other_address))
        reaching.append(span)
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
