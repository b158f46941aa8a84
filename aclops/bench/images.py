"""Cases on batches of images. PyTorch runs in both layouts, and the faster one counts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array
from aclops.core.view import Shape


def image(shape: Shape, dtype: str, last: bool, make: Callable[..., Array] = normal) -> Array:
    if not last:
        return make(shape, dtype)
    return np.moveaxis(make((shape[0], *shape[2:], shape[1]), dtype), -1, 1)


blank = partial(image, make=empty)


def image_case(
    title: str, operator: str, shape: Shape, dtype: str, last: bool,
    arguments: Callable[[], tuple[Any, ...]], peer: Callable[..., Any], *, grid: int = -1,
) -> Case:  # fmt: skip
    """`peer(aten, *arguments)` returns the outputs. The argument at `grid` keeps its layout."""

    def prepare(torch: Any, *given: Any, peer_last: bool) -> Callable[[], Any]:
        def laid_out(x: Any) -> Any:
            return x.movedim(1, -1).contiguous().movedim(-1, 1) if peer_last else x.contiguous()

        moved = [
            laid_out(x) if torch.is_tensor(x) and k != grid else x for k, x in enumerate(given)
        ]
        return partial(peer, torch.ops.aten, *moved)

    def judge(torch: Any, *given: Any) -> Any:
        wide = [x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in given]
        return peer(torch.ops.aten, *wide)

    name = f"{title} {dtype} {'x'.join(map(str, shape))} channels-{'last' if last else 'first'}"
    peers = tuple(partial(prepare, peer_last=flag) for flag in (False, True))
    return Case(name, f"aclnn{operator}", arguments, prepared=peers, judge=judge)
