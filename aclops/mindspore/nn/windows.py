"""What convolutions and pools share: their attributes."""

from __future__ import annotations

from typing import Any

from aclops.core.view import Shape
from aclops.mindspore.framework.attributes import Check, natural, positive, several, wrong_value


def spatial(rank: int, check: Check = positive, filler: int = 1) -> Check:
    """An entry for each spatial axis. One may stand for all, or two fillers may come first."""
    entries = several(check, rank, rank + 2, bare=rank)

    def checked(value: Any, name: str) -> Shape:
        found: Shape = entries(value, name)
        if found[:-rank] not in ((), (filler, filler)):
            raise wrong_value(name, value, f"{filler} for the batch and the channels")
        return found[-rank:]

    return checked


def pairs(rank: int) -> Check:
    """The padding before and after each axis. An entry may serve a whole axis, or all."""
    entries = several(natural, rank, 2 * rank, bare=rank)

    def checked(value: Any, name: str) -> Shape:
        found: Shape = entries(value, name)
        return tuple(pad for pad in found for _ in range(2 * rank // len(found)))

    return checked


def only_when_padding(primitive: Any, *names: str) -> None:
    for name in names:
        value = getattr(primitive, name)
        if primitive.pad_mode != "pad" and any(value):
            raise wrong_value(name, primitive.attrs[name], "0 unless pad_mode is 'pad'")
