"""Quantisation with a scale for each token, channel or tensor, which is found from the data."""

from __future__ import annotations

import math
from dataclasses import replace

from aclops.codegen.value import Value
from aclops.core.dtypes import INT8
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.quant.codes import coded_output
from aclops.kernels.quant.dynamic import Quantiser, quantise_rows
from aclops.kernels.quant.rows import row_groups
from aclops.kernels.reduce import reduce_axes
from aclops.ops.checks import require
from aclops.ops.declare import Code, operator
from aclops.ops.quant.arguments import (
    INDICES,
    VALUES,
    along,
    by_group,
    chosen,
    factor,
    has_rows,
    quantised,
    undocumented,
)

_INPUTS = "x, smooth_scales?, group_index?, dst_type"
_OUTPUTS = "y: Out, scale: Out, offset: Out?"


def _across_rows(
    plan: Plan, y: View, factors: list[View], x: View, smooth: View | None, axes: list[int]
) -> None:
    quantiser, sources = Quantiser(y.dtype, len(factors) == 1), [x, *filter(None, [smooth])]
    count = len(sources)

    def value(*given: Value) -> Value:
        return given[0] * given[1] if count == 2 else given[0]

    shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    factors = [view.reshape(shape) for view in factors]
    reduce_axes(
        plan, quantiser.reducer, factors, sources, axes, name="scales",
        terms=lambda *given: quantiser.terms(value(*given)),
        finish=lambda *extremes: quantiser.factors(*extremes),
    )  # fmt: skip
    with coded_output(plan, y) as codes:
        map_elements(
            plan, lambda *given: quantiser.code(value(*given), *given[count:]), [codes],
            [*sources, *factors], work=15, name="quantise",
        )  # fmt: skip


@operator(
    "DynamicQuant(x, smooth_scales?, y=dst_type: Out, scale: Out)",
    f"DynamicQuantV3({_INPUTS}, is_symmetrical, quant_mode, {_OUTPUTS})",
    f"DynamicQuantV4({_INPUTS}, is_symmetrical, quant_mode, float dst_type_max, {_OUTPUTS})",
    dtypes=VALUES, others={"group_index": INDICES}, returns="y, scale, offset",
)  # fmt: skip
def dynamic_quant(
    x: View, smooth_scales: View | None = None, group_index: View | None = None,
    dst_type: Code | None = None, is_symmetrical: bool = True, quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> Node:  # fmt: skip
    """Quantises `x * smooth_scales`, so that it is about `(y - offset) * scale`.

    `dst_type` is INT8, which is the default, INT4, a float8, or INT32 for eight 4-bit values in
    each element. The scale takes the greatest size to the greatest level. Unless `is_symmetrical`,
    there is an offset too, and the data's range becomes the format's. Data with no range get a
    scale of 0.

    | `quant_mode` | A scale for | `smooth_scales` |
    |---|---|---|
    | "pertoken" | each row | a row, or one for each group |
    | "perchannel" | each column of each matrix | one for each row of a matrix |
    | "pertensor" | all | a row |

    `group_index` has the end of each group of rows. Rows after the last get zeros.
    `dst_type_max` is refused: its meaning is not documented.
    """
    undocumented(dst_type_max=dst_type_max)
    last = x.ndim - 1
    modes = {"pertoken": [last], "perchannel": [last - 1], "pertensor": list(range(x.ndim))}
    axes, per_token = (
        chosen("quant_mode", quant_mode, dict(modes.items())),
        quant_mode == "pertoken",
    )
    has_rows(x, 1 + (quant_mode == "perchannel"))
    require(
        not group_index or (per_token and smooth_scales),
        "group_index is set, so it needs smooth_scales and the quant_mode 'pertoken'",
    )
    smooth = smooth_scales
    if smooth and quant_mode == "perchannel":
        smooth = along(smooth, x.shape[-2]).unsqueeze(1)
    elif smooth:
        smooth = by_group(smooth, group_index, x.shape[-1])
        smooth = smooth if per_token else smooth.select(0, 0)

    def lower(plan: Plan, y: View, scale: View, offset: View | None = None) -> None:
        if not per_token:
            _across_rows(plan, y, [scale, *filter(None, [offset])], x, smooth, axes)
            return
        rows = math.prod(x.shape[:-1])
        groups = group_index and row_groups(plan, group_index, rows, are_counts=False)
        quantise_rows(plan, y, scale, x, smooth, offset=offset, groups=groups)

    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    scale = factor([1] if quant_mode == "pertensor" else kept)
    return Node(
        [quantised(x.shape, dst_type or INT8), scale, None if is_symmetrical else scale], lower
    )


@operator(
    f"DynamicQuantV2({_INPUTS}, {_OUTPUTS})",
    dtypes=VALUES, others={"group_index": INDICES}, returns="y, scale, offset",
)  # fmt: skip
def _dynamic_quant_v2(
    x: View, smooth_scales: View | None, group_index: View | None, dst_type: Code
) -> Node:
    """`dynamic_quant` for each token. It is symmetrical if `offset` is null."""
    node = dynamic_quant(x, smooth_scales, group_index, dst_type)
    y, scale, _ = node.results
    return replace(node, results=[y, scale, replace(factor(x.shape[:-1]), optional=True)])
