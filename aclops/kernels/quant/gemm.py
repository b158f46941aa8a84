"""Weight-only quantised GEMM, for weight_quant_batch_matmul_v2.

Few rows meet the weights in registers, as they stream by. More take the blocked GEMM.
"""

from __future__ import annotations

from aclops.codegen.dsl import Plan, View, target
from aclops.kernels.gemm import streamed
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.formats import GRANULE, Weights
from aclops.kernels.quant.panels import dequantising_product

_FEW_ROWS = 8
_DOT_ROWS = 12  # with AVX-512, for groups along columns, whose panels cost most to decode


def quantised_product(plan: Plan, out: View, x: View, weights: Weights, bias: View | None) -> None:
    """out = x @ weights + bias, for matrices that are not empty and a bias with one axis.

    Weights in FRACTAL_NZ stream for any number of rows, so their groups must be whole granules.
    """
    most = _DOT_ROWS if weights.by_columns and weights.group and target().has_masks else _FEW_ROWS
    if not weights.strips and (x.shape[0] > most or weights.group % GRANULE):
        dequantising_product(plan, out, x, weights, bias)
        return
    epilogue = PLAIN.after_bias(bias)
    if weights.scales and not weights.group:
        epilogue, weights = epilogue.after_scale(weights.scales), weights._replace(scales=None)
    streamed.multiply(plan, out, x, weights, epilogue.viewed(lambda view: view.expand(out.shape)))
