"""The convolutions of `torch.nn.functional`."""

from __future__ import annotations

import itertools
from typing import Any

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.view import View
from aclops.ops.checks import check_rank
from aclops.ops.conv.general import convolved, geometry
from aclops.ops.declare import Ints, IntsOrStr, operator
from aclops.ops.gradients import F, gradient


def _functional(
    axes: int, input: View, weight: View, bias: View | None, stride: Ints, padding: IntsOrStr,
    dilation: Ints, output_padding: Ints | None, groups: int,
) -> Node:  # fmt: skip
    """The functions of PyTorch, which also take one image without its batch axis."""
    check_rank(weight, axes + 2)
    check_rank(input, axes + 1, axes + 2)
    batch = input if input.ndim == weight.ndim else input.unsqueeze(0)
    settings = stride, padding, dilation, output_padding is not None, output_padding or (), groups
    node = convolved(geometry(batch, weight, *settings), bias, 0)
    if batch is input:
        return node
    (result,) = node.results
    assert isinstance(result, Result)
    return Node(
        [Result(result.shape[1:], result.dtype)],
        lambda plan, out: node.lower(plan, out.unsqueeze(0)),
        widens=True,
    )


def _as_convolution(input: Any, weight: Any, bias: Any, settings: dict[str, Any]) -> Any:
    batch, padding = input if input.ndim == weight.ndim else input[None], settings["padding"]
    if isinstance(padding, str):
        gaps = itertools.cycle(settings["dilation"])
        both = [(taps - 1) * next(gaps) * (padding == "same") for taps in weight.shape[2:]]
        odd = [width for pads in both[::-1] for width in (0, pads % 2)]
        batch = F.constant_pad_nd(batch, odd) if any(odd) else batch
        padding = [pads // 2 for pads in both]
    kind = {"transposed": "output_padding" in settings, "output_padding": (0,)}
    out = F.convolution(batch, weight, bias, **kind | settings | {"padding": padding})
    return out if input.ndim == weight.ndim else out.reshape(out.shape[1:])


def _declare(axes: int) -> None:
    def plain(
        input: View, weight: View, bias: View | None = None, stride: Ints = (1,),
        padding: IntsOrStr = (0,), dilation: Ints = (1,), groups: int = 1,
    ) -> Node:  # fmt: skip
        """Cross-correlation, as `convolution`. The padding may also be "same" or "valid"."""
        return _functional(axes, input, weight, bias, stride, padding, dilation, None, groups)

    def transpose(
        input: View, weight: View, bias: View | None = None, stride: Ints = (1,),
        padding: Ints = (0,), output_padding: Ints = (0,), groups: int = 1, dilation: Ints = (1,),
    ) -> Node:  # fmt: skip
        """A transposed convolution, as `convolution`."""
        settings = stride, padding, dilation, output_padding, groups
        return _functional(axes, input, weight, bias, *settings)

    for infer, name in ((plain, "conv"), (transpose, "conv_transpose")):
        infer.__name__ = f"{name}{axes}d"
        gradient(operator(dtypes=FLOATS)(infer), through=_as_convolution)


for _axes in (1, 2, 3):
    _declare(_axes)
