"""A convolution's operands, and the views that decide along which axis its vectors run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from aclops.codegen.dsl import INT32, Plan, View, index, lanes_of
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.iter.cursors import Access, Operand

# A smaller plane is too little work for an item.
_PLANE_POSITIONS = 512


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


def by_group(view: View, groups: int) -> View:
    """(group, N, channel, *three positions)."""
    return _three_positions(view).split(1, groups, view.shape[1] // groups).move(1, 0)


def filter_by_group(weight: View, groups: int) -> View:
    return _three_positions(weight).split(0, groups, weight.shape[0] // groups)


def padded(windows: Sequence[Window]) -> list[Window]:
    return [*[Window()] * (3 - len(windows)), *windows]


def channels_last(view: View) -> View:
    return view.move(view.ndim - 4, view.ndim - 1)


def is_depthwise(weight: View) -> bool:
    """Whether vectors should run across the groups. `weight` is by group."""
    groups, outputs, inputs = weight.shape[-6:-3]
    return inputs == 1 and groups > outputs


def is_planar(out: View, x: View, weight: View) -> bool:
    """Whether vectors should run along the rows of an image, as a group has too few outputs."""
    lanes, width = lanes_of(x.dtype if x.dtype.is_float else INT32), out.shape[-1]
    steps = (1,) if is_depthwise(weight) else (1, 2)  # 2 in a phase of a transposed convolution
    if x.strides[-1] != 1 or out.strides[-1] not in steps or 2 * width < 3 * lanes:
        return False
    if is_depthwise(weight) and weight.shape[-6] >= lanes:
        return math.prod(out.shape[-3:]) >= _PLANE_POSITIONS
    return 4 * weight.shape[-5] <= lanes or is_depthwise(weight)


def by_plane(view: View) -> View:
    """Makes the channels a batch axis."""
    return view.move(view.ndim - 4, view.ndim - 5)


def swapped(view: View, a: int, b: int) -> View:
    order = list(range(view.ndim))
    order[a], order[b] = order[b], order[a]
    return view.permute(order)


def across_groups(x: View, weight: View, out: Output) -> tuple[View, View, Output]:
    """Makes the groups the channels, and the outputs of a group a batch."""
    weight, x = swapped(weight, -6, -5), swapped(x, -6, -4)
    x = x.expand((*weight.shape[:-5], *x.shape[-5:]))
    return x, weight, out.viewed(lambda view: swapped(view, -6, -4))


def are_repeated(epilogue: Epilogue) -> tuple[bool, ...]:
    """For its sources and its output: whether it varies with the channel at most."""
    return *(not any(source.strides[:-1]) for source in epilogue.sources), False


def operand(cursor: Any, access: Access, is_repeated: bool) -> Operand:
    """One that `is_repeated` in each row is read once for a tile."""
    stride = index(0) if is_repeated else cursor.row_stride
    fields = SimpleNamespace(address=cursor.address, row_stride=stride, column_stride=index(0))
    return Operand(fields, access)
