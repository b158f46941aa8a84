"""What convolutions and pools share: their attributes, and the padding that a mode implies."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from aclops.core.view import Shape
from aclops.mindspore.framework.attributes import Check, natural, positive, several, wrong_value

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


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


def spans_of(kernel: Shape, dilation: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True))


@lru_cache(maxsize=1024)
def same_padding(shape: Shape, spans: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """Before and after the last axes, for `ceil(length / stride)` windows."""
    axes = zip(shape[-len(spans) :], spans, strides, strict=True)
    both = [max(span - 1 - (length - 1) % stride, 0) for length, span, stride in axes]
    return tuple(pads // 2 for pads in both), tuple(pads - pads // 2 for pads in both)
