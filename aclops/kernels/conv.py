"""Convolutions and their gradients, as products over a window on the input.

Tensors are (N, C, *positions) with one to three positions, in any layout. A filter is (Cout,
Cin / groups, *taps). The padding at the far end is whatever the output's shape implies.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.target import lanes_of
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels import depthwise
from aclops.kernels.copy import zero
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH
from aclops.kernels.gemm.contract import Contraction, contract
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue, Product
from aclops.kernels.gemm.matmul import matmul
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

# With fewer positions in an image, vectors along them would be half empty.
_POINTWISE_POSITIONS = 128
# A smaller plane is too little work for an item.
_PLANE_POSITIONS = 512
_MAX_SPACED = 4  # times the arithmetic


class Window(NamedTuple):
    """On one axis, output i reads the input at `i * stride + tap * dilation - pad`."""

    stride: int = 1
    pad: int = 0
    dilation: int = 1
    spacing: int = 1  # as in `Reach`

    def reach(self, major: int, minor: int) -> Reach:
        return Reach(major, self.stride, minor, self.dilation, -self.pad, self.spacing)


class Output(NamedTuple):
    """`epilogue(sums + bias)` is stored in `view`. The bias has an element for each channel."""

    view: View
    bias: View | None = None
    epilogue: Epilogue = PLAIN

    def viewed(self, change: Callable[[View], View]) -> Output:
        return Output(
            change(self.view), self.bias and change(self.bias), self.epilogue.viewed(change)
        )

    def spread(self) -> Output:
        """With the bias and the epilogue's sources in the output's shape."""
        bias, shape = self.bias, self.view.shape
        bias = bias and bias.split(0, bias.size, *[1] * (len(shape) - 2))
        return self._replace(bias=bias).viewed(lambda view: view.expand(shape))

    def fill(self, plan: Plan) -> None:
        self.epilogue.after_bias(self.bias).fill(plan, self.view)


def _three_positions(view: View) -> View:
    for _ in range(5 - view.ndim):
        view = view.unsqueeze(2)
    return view


def _by_group(view: View, groups: int) -> View:
    """(group, N, channel, *three positions)."""
    return _three_positions(view).split(1, groups, view.shape[1] // groups).move(1, 0)


def _filter_by_group(weight: View, groups: int) -> View:
    return _three_positions(weight).split(0, groups, weight.shape[0] // groups)


def _padded(windows: Sequence[Window]) -> list[Window]:
    return [*[Window()] * (3 - len(windows)), *windows]


def _channels_last(view: View) -> View:
    return view.move(view.ndim - 4, view.ndim - 1)


def _is_depthwise(weight: View) -> bool:
    """Whether vectors should run across the groups. `weight` is by group."""
    groups, outputs, inputs = weight.shape[-6:-3]
    return inputs == 1 and groups > outputs


def _is_planar(out: View, x: View, weight: View) -> bool:
    """Whether vectors should run along the rows of an image, as a group has too few outputs."""
    lanes, width = lanes_of(x.dtype), out.shape[-1]
    if x.strides[-1] != 1 or out.strides[-1] != 1 or 2 * width < 3 * lanes:
        return False
    if _is_depthwise(weight) and weight.shape[-6] >= lanes:
        return math.prod(out.shape[-3:]) >= _PLANE_POSITIONS
    return 4 * weight.shape[-5] <= lanes or _is_depthwise(weight)


def _by_plane(view: View) -> View:
    """Makes the channels a batch axis."""
    return view.move(view.ndim - 4, view.ndim - 5)


def _swapped(view: View, a: int, b: int) -> View:
    order = list(range(view.ndim))
    order[a], order[b] = order[b], order[a]
    return view.permute(order)


def _across_groups(x: View, weight: View, out: Output) -> tuple[View, View, Output]:
    """Makes the groups the channels, and the outputs of a group a batch."""
    weight, x = _swapped(weight, -6, -5), _swapped(x, -6, -4)
    x = x.expand((*weight.shape[:-5], *x.shape[-5:]))
    return x, weight, out.viewed(lambda view: _swapped(view, -6, -4))


def _is_pointwise(out: View, x: View, weight: View, windows: Sequence[Window]) -> bool:
    """Whether it is a plain product that leaves channels-first images as they are."""
    if weight.shape[-3:] != (1, 1, 1) or out.shape[-3:] != x.shape[-3:]:
        return False
    if _is_depthwise(weight):
        return False
    planes = [view.strided(view.shape[-3:], view.strides[-3:]) for view in (out, x)]
    is_planar = all(p.is_contiguous and p.size >= _POINTWISE_POSITIONS for p in planes)
    return is_planar and all(window == Window(dilation=window.dilation) for window in windows)


def _flat(view: View) -> View:
    return view.reshape((*view.shape[:-3], math.prod(view.shape[-3:])))


def _as_images(work: Contraction) -> tuple[View, View, View, list[Reach], Epilogue] | None:
    """The operands of `depthwise`, if it is one on at most two axes that has no batch axes."""
    lengths = work.out.shape[-4], work.x.shape[-3], work.right.shape[-4], *work.out.shape[:-5]
    if work.reaches[1].major != COLUMNS or max(lengths) > 1 or work.reaches[2].origin:
        return None

    def images(view: View) -> View:
        return view.strided(view.shape[-5:], view.strides[-5:]).select(1, 0)

    out, x, weight = images(work.out), images(_channels_last(work.x)), images(work.right)
    return out, x, weight.select(0, 0), list(work.reaches[3:]), work.epilogue.viewed(images)


def _correlate(
    plan: Plan, out: Output, x: View, weight: View, windows: Sequence[Window], may_round: bool
) -> None:
    """The views are by group, after any batch axes."""
    channels, majors = Reach(DEPTH), (0, 1, 2, 3)
    if _is_planar(out.view, x, weight):
        out = out.viewed(lambda view: _by_plane(view).unsqueeze(view.ndim - 4))
        x = x.unsqueeze(x.ndim - 5).expand((*weight.shape[:-4], *x.shape[-5:]))
        right = weight.unsqueeze(weight.ndim).expand((*weight.shape, out.view.shape[-1]))
        majors = 1, 2, 3, COLUMNS
    elif _is_pointwise(out.view, x, weight, windows) and all(
        source.can_reshape(_flat(out.view).shape) for source in out.epilogue.sources
    ):
        out, filters = out.viewed(_flat), weight.strided(weight.shape[:-3], weight.strides[:-3])
        filters = filters.unsqueeze(filters.ndim - 2)
        matmul(plan, out.view, filters, _flat(x), out.epilogue.after_bias(out.bias))
        return
    else:
        if _is_depthwise(weight):
            (x, weight, out), channels = _across_groups(x, weight, out), Reach(COLUMNS)
        out, right = out.viewed(_channels_last), weight.move(weight.ndim - 5, weight.ndim - 1)
    positions = [window.reach(majors[1 + k], DEPTH + 1 + k) for k, window in enumerate(windows)]
    work = Contraction(out.view, x, [Reach(majors[0]), channels, *positions], right, *out[1:])
    if (found := _as_images(work)) and depthwise.suits(*found):
        bias = out.bias and out.bias.strided(out.bias.shape[-1:], out.bias.strides[-1:])
        depthwise.add_depthwise(plan, *found[:3], bias, *found[3:])
        return
    name = "depthwise convolution" if work.is_diagonal else "convolution"
    contract(plan, work, name, may_round=may_round)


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


def _correlate_transposed(
    plan: Plan, out: Output, x: View, weight: View, windows: Sequence[Window], may_round: bool
) -> None:
    """The adjoint of `_correlate` in its input."""
    weight = _swapped(weight, 1, 2)
    if _is_depthwise(weight) and _is_compact(windows):
        # Multiplying inserted zeros costs less than a pass over the output for each phase.
        spaced = [Window(1, -w.pad, -w.dilation, w.stride) for w in windows]
        _correlate(plan, out, x, weight, spaced, may_round)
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
        _correlate(plan, part, x.expand((*taps.shape[:3], *x.shape)), taps, plain, may_round)


def add_convolution(
    plan: Plan, out: View, x: View, weight: View, bias: View | None,
    windows: Sequence[Window], groups: int, transposed: bool, may_round: bool,
) -> None:  # fmt: skip
    """Cross-correlation, or its adjoint in the input. `may_round` allows Winograd's method."""

    def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
        whole = Output(out, bias, epilogue).spread()
        if not (out.size and x.size and weight.size):
            whole.fill(plan)
            return
        (_correlate_transposed if transposed else _correlate)(
            plan, whole.viewed(lambda view: _by_group(view, groups)), _by_group(x, groups),
            _filter_by_group(weight, groups), _padded(windows), may_round,
        )  # fmt: skip

    plan.add(Product(out, [x, weight, *filter(None, [bias])], PLAIN, steps))


def filter_gradient(
    plan: Plan, out: View, x: View, grad: View, windows: Sequence[Window], groups: int = 1
) -> None:
    """The adjoint of a convolution in its filter."""
    if not (out.size and x.size and grad.size):
        zero(plan, out)
        return
    out, x, grad = _filter_by_group(out, groups), _by_group(x, groups), _by_group(grad, groups)

    def add(out: View, x: View, right: View, channels: Reach, majors: Sequence[int]) -> None:
        positions = [w.reach(majors[1 + k], 1 + k) for k, w in enumerate(_padded(windows))]
        work = Contraction(out, x, [Reach(majors[0]), channels, *positions], right)
        contract(plan, work, "filter gradient")

    rows = grad.shape[1] * math.prod(grad.shape[3:5])
    if _is_planar(grad, x, out) and rows >= 4 * math.prod(out.shape[2:]):
        with plan.scope():
            columns = plan.scratch((*out.shape, grad.shape[-1]), out.dtype.compute)
            x = x.unsqueeze(1).expand((*out.shape[:2], *x.shape[1:]))
            majors = DEPTH + 1, DEPTH + 2, DEPTH + 3, COLUMNS
            add(columns, x, _by_plane(grad).unsqueeze(2), Reach(0), majors)
            reduce_axes(plan, total(columns.dtype), [out], [columns], (6,), name="sum of the lanes")
        return
    channels = Reach(0)
    if _is_depthwise(out):
        (x, out, (grad, _, _)), channels = _across_groups(x, out, Output(grad)), Reach(COLUMNS)
    add(out.move(1, 5), x, _channels_last(grad), channels, range(DEPTH, COLUMNS))
