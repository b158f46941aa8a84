"""A transposed convolution, as a plain one for each phase of its stride."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.dsl import Plan, View, ceil_div
from aclops.kernels.conv.correlation import correlate
from aclops.kernels.conv.layout import Output, Window, is_depthwise, swapped

_MAX_SPACED = 4  # times the arithmetic


class _Phases(NamedTuple):
    """Outputs of a transposed convolution that are `stride` apart get a plain convolution of
    every few taps. These are `copies` such phases of one form, which start at adjacent taps."""

    first_tap: int
    copies: int
    taps: int
    first_output: int
    outputs: int
    first_input: int


def _tap_step(window: Window) -> int:
    return window.stride // math.gcd(window.stride, window.dilation)


def phases(length: int, taps: int, window: Window) -> Iterator[_Phases]:
    """Those on one axis of the output. Some outputs may be in none."""

    def phase(tap: int) -> _Phases:
        shift, first = divmod(tap * window.dilation - window.pad, window.stride)
        counts = ceil_div(taps - tap, step), first, ceil_div(length - first, window.stride)
        return _Phases(tap, 1, *counts, -shift)

    step, tap = _tap_step(window), 0
    while tap < min(taps, step):
        found = phase(tap)
        # The form lasts until the first output wraps or loses a place, or a tap drops out.
        room = (length - found.first_output - 1) % window.stride + 1
        room = min(room, window.stride - found.first_output)
        count = min(ceil_div(room, window.dilation), (taps - tap - 1) % step + 1, step - tap)
        if found.outputs > 0:
            yield found._replace(copies=count)
        tap += count


def _phased(
    view: View, axis: int, first: int, count: int, gap: int, length: int, step: int
) -> View:
    """Every `step`th place on an axis counted from the end, for phases `gap` apart."""
    stride, part = view.strides[axis], view.narrow(axis, first, length, step if length > 1 else 1)
    return part.strided((count, *part.shape), (stride * gap * (count > 1), *part.strides))


def _is_compact(windows: Sequence[Window]) -> bool:
    return math.prod(window.stride * window.dilation for window in windows) <= _MAX_SPACED


def correlate_transposed(
    plan: Plan, out: Output, x: View, weight: View, windows: Sequence[Window], may_round: bool
) -> None:
    """The adjoint of `correlate` in its input."""
    weight = swapped(weight, 1, 2)
    if is_depthwise(weight) and _is_compact(windows):
        # Even multiplying inserted zeros costs less than a pass over the output for each phase.
        spaced = [Window(1, -w.pad, -w.dilation, w.stride) for w in windows]
        correlate(plan, out, x, weight, spaced, may_round)
        return
    sizes = list(zip(out.view.shape[-3:], weight.shape[-3:], windows, strict=True))
    by_axis = [list(phases(*size)) for size in sizes]
    covered = math.prod(sum(p.copies * p.outputs for p in found) for found in by_axis)
    if covered < math.prod(out.view.shape[-3:]):
        out.fill(plan)
    for chosen in itertools.product(*by_axis):
        part, taps, plain = out, weight, []
        for axis, (p, window) in enumerate(zip(chosen, windows, strict=True), -3):
            layout = p.first_output, p.copies, window.dilation, p.outputs, window.stride
            part = part.viewed(lambda view, a=axis, to=layout: _phased(view, a, *to))  # type: ignore[misc]
            taps = _phased(taps, axis, p.first_tap, p.copies, 1, p.taps, _tap_step(window))
            back = window.dilation * _tap_step(window) // window.stride
            plain.append(Window(1, -p.first_input, -back))
        correlate(plan, part, x.expand((*taps.shape[:3], *x.shape)), taps, plain, may_round)
