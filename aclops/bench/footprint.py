"""The memory that a product takes beside its weights: the workspace, and any packed copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import aclops
from aclops.bench.case import empty

WEIGHTS = "float32", "bfloat16", "int8", "int8 weights", "int4 weights"
SHAPES = (4096, 4096), (1008, 2003)  # the depth and the columns
ROWS = 1, 37, 1024
_GROUP = 32


def _product(kind: str, rows: int, depth: int, columns: int) -> tuple[Callable[..., Any], Any, Any]:
    """A function of the weights and the input, and those two."""
    if not kind.endswith("weights"):
        product: Any = aclops.int_mm if kind == "int8" else aclops.mm
        weights, x = empty((columns, depth), kind).T, empty((rows, depth), kind)
        return lambda weights, x: product(x, weights), weights, x
    group = _GROUP * (kind == "int4 weights")
    weights = empty((columns, depth // 8), "int32") if group else empty((columns, depth), "int8")
    scales = empty((-(-depth // (group or depth)), columns), "bfloat16")

    def quantised(weights: Any, x: Any) -> Any:
        return aclops.weight_quant_batch_matmul_v2(x, weights, scales, antiquant_group_size=group)

    return quantised, weights.T, empty((rows, depth), "bfloat16")


def share(kind: str, rows: int, shape: tuple[int, int], *, is_constant: bool) -> float:
    """Over the size of the weights, which lie as those of `linear` do."""
    function, weights, x = _product(kind, rows, *shape)
    executor = aclops.plan(aclops.compile(function, constants=(0,) * is_constant), weights, x)
    call: Any = executor._call
    return float((executor.workspace_size + call.setup_cost[0]) / weights.nbytes)


def largest_share(kind: str, shape: tuple[int, int], *, is_constant: bool) -> float:
    return max(share(kind, rows, shape, is_constant=is_constant) for rows in ROWS)
