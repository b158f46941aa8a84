"""A profile as a picture: a lane for each thread and each stream."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from aclops.display import markup, text
from aclops.display.markup import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, WIDTH, box, label, rule
from aclops.measure.recorder import Event
from aclops.measure.tables import title

_LOOKS = {
    "plan": ("planning", PURPLE),
    "compile": ("compiling", RED),
    "step": ("step", BLUE),
    "copy": ("copy", GREEN),
    "call": ("host function or collective", GREEN),
    "wait": ("waiting", GREY),
    "synchronize": ("waiting", GREY),
    "queue": ("queued", ORANGE),
}
_LEFT, _BAR, _PITCH = 92, 22, 36
_MAX_LANES = 24


def lanes(events: Sequence[Event]) -> list[str]:
    """The host's threads, then the streams."""
    names = {event.stream for event in events}
    return sorted(names, key=lambda name: (not name.startswith("host"), name[0], len(name), name))


def _merged(events: Sequence[Event], pixel: float) -> Iterator[tuple[Event, float, int]]:
    """Events of one kind, with those that cannot be told apart joined: the first, the end and
    the count. That bounds the size of the picture."""
    first, end, count = events[0], events[0].end, 1
    for event in events[1:]:
        is_tiny = event.end - event.start < 2 * pixel and event.start - end < pixel
        if event.start < end or (is_tiny and end - first.start < 2 * pixel * count):
            end, count = max(end, event.end), count + 1
        else:
            yield first, end, count
            first, end, count = event, event.end, 1
    yield first, end, count


def _ticks(seconds: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(seconds / 8))
    step = next(power * factor for factor in (1, 2, 5, 10) if seconds / (power * factor) <= 8)
    return [k * step for k in range(int(seconds / step) + 1)]


def _tip(event: Event, end: float, count: int) -> str:
    words = _LOOKS[event.kind][0], event.name, event.step, event.shapes
    more = f", and {count - 1:,} more" * (count > 1)
    return f"{', '.join(filter(None, words))}{more}: {text.duration(end - event.start)}"


def picture(events: Sequence[Event]) -> markup.Markup:
    """There is at least one event, and they are in the order of their starts."""
    every, seconds = lanes(events), max(1e-6, *(event.end for event in events))
    names, pixel = every[:_MAX_LANES], seconds / (WIDTH - _LEFT - 24)
    bottom = 2 + _PITCH * len(names)
    shapes = []
    for tick in _ticks(seconds):
        x = _LEFT + tick / pixel
        shapes += [rule(x, 0, x, bottom), label(x, bottom + 9, text.duration(tick), "middle")]
    groups = defaultdict(list)
    for event in events:
        groups[event.stream, event.kind].append(event)
    colours = {}
    for row, lane in enumerate(names):
        top = 4 + _PITCH * row
        shapes.append(label(_LEFT - 8, top + _BAR / 2, lane, "end"))
        for kind, (meaning, colour) in _LOOKS.items():
            if not (group := groups[lane, kind]):
                continue
            colours[meaning] = colour
            y, height = (top + _BAR + 3, 3) if kind == "queue" else (top, _BAR)
            for event, end, count in _merged(group, pixel):
                is_generic = kind in ("plan", "wait", "synchronize") or count > 1
                name = "" if is_generic else title(event)
                place = _LEFT + event.start / pixel, y, (end - event.start) / pixel, height
                shapes.append(box(*place, colour, _tip(event, end, count), name))
    shapes += markup.legend(_LEFT, bottom + 30, colours)
    if rest := len(every) - len(names):
        shapes.append(label(0, bottom + 30, f"+{rest} lanes"))
    return markup.picture(bottom + 40, "A timeline of the threads and streams", *shapes)
