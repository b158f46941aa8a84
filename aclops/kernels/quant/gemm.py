"""Weight-only quantised GEMM, for weight_quant_batch_matmul_v2.

Few rows meet the weights in registers, as they stream by. More take the blocked GEMM.
"""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import INT8, Plan, View
from aclops.core.dtypes import INT4
from aclops.kernels.gemm import streamed, streamed_blocking
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.formats import GRANULE
from aclops.kernels.gemm.fractal import Strips
from aclops.kernels.quant.panels import dequantising_product

_FEW_ROWS = 8


class Weights(NamedTuple):
    """A matrix of `(integer + offset) * scale`."""

    data: View  # bytes, contiguous along the columns or along the rows
    per_byte: int
    by_columns: bool
    scales: View  # a row for each group of rows
    offsets: View | None
    group: int
    strips: Strips | None = None  # then the groups are whole granules


def quantised_product(plan: Plan, out: View, x: View, weights: Weights, bias: View | None) -> None:
    """out = x @ weights + bias, for matrices that are not empty and a bias with one axis."""
    (rows, depth), group = x.shape, weights.group
    if not weights.strips and (rows > _FEW_ROWS or (group < depth and group % GRANULE)):
        dequantising_product(plan, out, x, weights, bias)
        return
    data = weights.data.reinterpret(INT4 if weights.per_byte == 2 else INT8)
    given = streamed_blocking.Weights(
        data, weights.by_columns, weights.strips, offsets=weights.offsets
    )
    epilogue = PLAIN.after_bias(bias)
    if group < depth:
        given = given._replace(scales=weights.scales, group=int(group))
    else:
        epilogue = epilogue.after_scale(weights.scales)
    streamed.multiply(plan, out, x, given, epilogue.viewed(lambda view: view.expand(out.shape)))
