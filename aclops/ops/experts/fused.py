"""Grouped products of quantised operands, fused with what comes before or after them."""

from __future__ import annotations

from dataclasses import replace

from aclops.codegen.dsl import Value, where
from aclops.codegen.math.exponential import sigmoid
from aclops.core.dtypes import FLOAT32, INT4, INT8, INT32, INT64
from aclops.core.formats import Blocked
from aclops.core.fractal import ROWS, STRIP_WIDTHS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.fractal import as_matrix
from aclops.kernels.quant.codes import encode
from aclops.kernels.quant.dynamic import Quantiser, quantise_rows
from aclops.kernels.quant.rows import Row, each_row, row_groups
from aclops.kernels.routing.order import scatter_terms
from aclops.kernels.routing.rows import Terms, checked
from aclops.ops.checks import check_blocked, check_rank, check_shape, one_number, require
from aclops.ops.declare import Ints, Updated, Views, operator
from aclops.ops.experts.arguments import INDICES, SINGLES, check_choice, refuse
from aclops.ops.experts.permutation import counting
from aclops.ops.experts.product import SCALES, Factors, Product, groups_of
from aclops.ops.fractal_forms import weight_nz_form

_LEVELS = (INT8, INT4, INT32)
_OTHERS = {
    "x": (INT8,), "weight": _LEVELS, "weight_scale": SCALES, "scale": SCALES,
    "group_list": INDICES, "row_index": INDICES,
}  # fmt: skip


def _listed(view: View | None) -> Views:
    return (view,) if view else ()


def _labelled(weight: View) -> View:
    """Clients lay out FRACTAL_NZ themselves, and pass that storage as a plain tensor of rank 5."""
    if weight.blocked or weight.ndim != 5:
        return weight
    (count, strips, blocks, _, _), width = weight.shape, STRIP_WIDTHS[weight.dtype]
    check_shape(weight, (count, strips, blocks, ROWS, width))
    require(weight.is_contiguous, f"{weight.name} has rank 5, so it must be contiguous")
    blocked = Blocked(blocks * ROWS, strips * width, False, weight.dtype)
    return replace(weight.reshape((count, strips, blocks * ROWS, width)), blocked=blocked)


def _sums(plan: Plan, product: Product) -> View:
    product.lower(plan, sums := plan.scratch((product.rows, product.columns), FLOAT32))
    return sums


def _swiglu_quant(row: Row) -> None:
    def value() -> Value:
        gate = row.real("gate")
        return gate * sigmoid(gate) * row.real("up")

    (row["scale"],) = Quantiser(INT8).quantise(row, value)


_SWIGLU = (
    "(x, weight, weight_scale, weight_assist_matrix?, bias: UnusedView, x_scale, "
    "smooth_scale: UnusedView, group_list, dequant_mode, dequant_dtype: UnusedInt, "
    "quant_mode: UnusedInt, group_list_type, tuning_config?, y: Out, y_scale: Out)"
)


@operator(
    f"GroupedMatmulSwigluQuantV2{_SWIGLU}",
    dtypes=SINGLES, others=_OTHERS, returns="y, y_scale", blocked="weight",
)  # fmt: skip
def grouped_matmul_swiglu_quant(
    x: View, weight: Views, weight_scale: Views, x_scale: View, group_list: View,
    weight_assist_matrix: Views | None = None, dequant_mode: int = 0, group_list_type: int = 0,
    tuning_config: Ints | None = None,
) -> Node:  # fmt: skip
    """`dynamic_quant(silu(left) * right)`, for the halves of the rows of a `grouped_matmul`.

    x is INT8. The weights are INT8, or have 4 bits and `weight_assist_matrix` as their bias. Their
    scales are for columns, or with `dequant_mode` 1 for parts of K too. Nothing is rounded to 16
    bits, and rows of no group get zeros. A plain weight of rank 5 is the storage of FRACTAL_NZ.
    `tuning_config` is a hint that changes nothing.
    """
    check_rank(x, 2)
    check_choice("dequant_mode", dequant_mode, 0, 1)
    require(weight and weight_scale, "weight and weight_scale must each have a tensor")
    bias, groups = weight_assist_matrix or (), groups_of(group_list, group_list_type)
    refuse(" unless the weights have 4 bits", *(bias if weight[0].dtype is INT8 else ()))
    weight = tuple(map(_labelled, weight))
    product = Product(x, weight, groups, Factors(bias, weight_scale, per_token_scale=[x_scale]))
    require(
        dequant_mode or not product.group, "dequant_mode is 0, but the scales are for parts of K"
    )
    rows, (half, odd) = product.rows, divmod(product.columns, 2)
    require(half and not odd, f"the weights have {product.columns} columns, not two halves")

    def lower(plan: Plan, y: View, scale: View) -> None:
        sums = _sums(plan, product)
        halves = {"gate": sums.narrow(1, 0, half), "up": sums.narrow(1, half, half)}
        outputs = {"y": y, "scale": scale}
        each_row(plan, _swiglu_quant, (rows, half), halves, outputs, work=40, name="SwiGLU")

    return Node([Result((rows, half), INT8, accepts=(INT8,)), Result((rows,), FLOAT32)], lower)


weight_nz_form(f"GroupedMatmulSwigluQuantWeightNzV2{_SWIGLU}", grouped_matmul_swiglu_quant)


@operator(
    "GroupedMatmulSwigluQuantWeightNZ(x, weight, bias?, offset: UnusedView, weight_scale, x_scale, "
    "group_list, y: Out, y_scale: Out, y_offset: Out?)",
    dtypes=SINGLES, others=_OTHERS, returns="y, y_scale, y_offset", blocked="weight",
)  # fmt: skip
def _grouped_matmul_swiglu_quant(
    x: View, weight: View, bias: View | None, weight_scale: View, x_scale: View, group_list: View
) -> Node:
    """`grouped_matmul_swiglu_quant`, for one weight in FRACTAL_NZ. The offset is the number 0."""
    given = (check_blocked(_labelled(weight)),), (weight_scale,), x_scale, group_list, _listed(bias)
    node = grouped_matmul_swiglu_quant(x, *given, dequant_mode=1)

    def lower(plan: Plan, y: View, scale: View, offset: View | None) -> None:
        node.lower(plan, y, scale)
        if offset:
            zero(plan, offset)

    return Node([*node.results, Result((), FLOAT32, optional=True)], lower)


@operator(dtypes=SINGLES, others=_OTHERS, blocked="weight")
def grouped_matmul_finalize_routing(
    x: View, weight: View, group_list: View, scale: View, logit: View, row_index: View, *,
    bias: View | None = None, offset: View | None = None, pertoken_scale: View | None = None,
    shared_input: View | None = None, shared_input_weight: float = 1.0,
    shared_input_offset: int = 0, output_bs: int = 0, group_list_type: int = 1,
) -> Node:  # fmt: skip
    """Adds each row of a `grouped_matmul`, times its `logit`, to the row that `row_index` gives.

    x is INT8, and only 4-bit weights take `bias` and `offset`. The result is float32, with
    `output_bs` rows, or as many as x. `shared_input` times its weight is added to those from
    `shared_input_offset` on. Rows of no group add nothing, whatever their index.
    """
    check_rank(x, 2)
    refuse(" unless the weights have 4 bits", bias if weight.dtype is INT8 else None)
    groups, tokens = groups_of(group_list, group_list_type), output_bs or x.shape[0]
    factors = Factors(*map(_listed, (bias, scale, offset, None, None, pertoken_scale)))
    product, start = Product(x, (weight,), groups, factors), shared_input_offset
    require(tokens >= 0, f"output_bs is {output_bs}, but must be 0 or more")
    for view in (logit, row_index):
        check_shape(view, (product.rows,))
    if shared_input:
        check_shape(shared_input, (*shared_input.shape[:1], product.columns))
        require(
            0 <= start <= tokens - shared_input.shape[0],
            f"shared_input_offset is {start}, but {shared_input.name} must lie in {tokens} rows",
        )

    def lower(plan: Plan, out: View) -> None:
        sums, targets = _sums(plan, product), plan.scratch((product.rows,), INT64)
        owners = row_groups(plan, group_list, product.rows, are_counts=groups.has_counts)
        map_elements(plan, lambda e, row: where(e < 0, -1, row), [targets], [owners, row_index])
        targets = checked(plan, targets.named(row_index.name), tokens, low=-1)
        scatter_terms(plan, out, Terms(sums, counting(plan, product.rows), logit), targets)
        if shared_input:
            part = out.narrow(0, start, shared_input.shape[0])
            sources = part, shared_input, number(plan, shared_input_weight, FLOAT32)
            map_elements(plan, lambda a, b, c: a + b * c, [part], sources, name="add shared rows")

    return Node([Result((tokens, product.columns), FLOAT32)], lower)


_ROUTED = (
    "pertoken_scale?, group_list, shared_input?, logit, row_index, dtype: UnusedInt, "
    "float shared_input_weight, shared_input_offset, transpose_x, transpose_weight, group_list_type"
)
_LATER = (
    "x, weight, scale, bias?, offset?, antiquant_scale: UnusedView, antiquant_offset: UnusedView, "
    + _ROUTED
)


@operator(
    f"GroupedMatmulFinalizeRoutingV2({_LATER}, y)",
    f"GroupedMatmulFinalizeRoutingV3({_LATER}, tuning_config?, y)",
    dtypes=SINGLES, others=_OTHERS | {"y": (FLOAT32,)}, returns="", blocked="weight",
)  # fmt: skip
def _grouped_matmul_finalize_routing(
    x: View, weight: View, group_list: View, scale: View, logit: View, row_index: View, y: Updated,
    *, bias: View | None = None, offset: View | None = None, pertoken_scale: View | None = None,
    shared_input: View | None = None, shared_input_weight: float = 1.0,
    shared_input_offset: int = 0, group_list_type: int = 1, transpose_x: bool = False,
    transpose_weight: bool = False, tuning_config: Ints | None = None,
) -> Node:  # fmt: skip
    """`grouped_matmul_finalize_routing`, whose `output_bs` is the number of rows in y.

    The transposes must be false. `tuning_config` is a hint that changes nothing.
    """
    check_choice("transpose_x", transpose_x, False)
    check_choice("transpose_weight", transpose_weight, False)
    check_rank(y, 2)
    node = grouped_matmul_finalize_routing(
        x, weight, group_list, scale, logit, row_index, bias=bias, offset=offset,
        pertoken_scale=pertoken_scale, shared_input=shared_input, output_bs=y.shape[0],
        shared_input_weight=shared_input_weight, shared_input_offset=shared_input_offset,
        group_list_type=group_list_type,
    )  # fmt: skip
    assert isinstance(node.results[0], Result)
    check_shape(y, node.results[0].shape)
    return Node([], lambda plan: node.lower(plan, y))


weight_nz_form(
    [
        f"GroupedMatmulFinalizeRoutingWeightNz(x, weight, scale, bias?, {_ROUTED}, y)",
        f"GroupedMatmulFinalizeRoutingWeightNzV2({_LATER}, tuning_config?, y)",
    ],
    _grouped_matmul_finalize_routing,
)

_DEQUANT = (
    "(x, weight, weight_scale, group_list, bias: UnusedView, x_scale?, x_offset: UnusedView, "
    "smooth_scale?, quant_mode, transpose_weight, out)"
)


@operator(
    f"QuantGroupedMatmulDequant{_DEQUANT}",
    dtypes=SINGLES, others=_OTHERS | {"x": SINGLES, "weight": (INT8,)}, blocked="weight",
)  # fmt: skip
def quant_grouped_matmul_dequant(
    x: View, weight: View, weight_scale: View, group_list: View, x_scale: View | None = None,
    smooth_scale: View | None = None, quant_mode: str = "pertoken", transpose_weight: bool = True,
) -> Node:  # fmt: skip
    """Quantises `x * smooth_scale` to INT8, and gives its `grouped_matmul` in the dtype of x.

    The weights are (groups, N, K), and `group_list` has running sums. `x_scale` has an entry for
    each row in the mode "pertoken", where by default `dynamic_quant` finds it, and just one in the
    mode "pertensor". `transpose_weight` must be true.
    """
    check_rank(x, 2)
    check_choice("quant_mode", quant_mode, "pertoken", "pertensor")
    check_choice("transpose_weight", transpose_weight, True)
    (rows, depth), groups = x.shape, groups_of(group_list, 0)
    require(x_scale or quant_mode == "pertoken", "quant_mode is pertensor, so x_scale must be set")
    if x_scale and quant_mode == "pertensor":
        x_scale = one_number(x_scale).expand((rows,))
    for view, length in ((x_scale, rows), (smooth_scale, depth)):
        if view:
            check_shape(view, (length,))
    check_rank(as_matrix(weight)[0], 3)

    def product(levels: View, scales: View) -> Product:
        factors = Factors(scale=[weight_scale], per_token_scale=[scales])
        return Product(levels, (weight,), groups, factors, transposed=True)

    def lower(plan: Plan, out: View) -> None:
        levels, scales = plan.scratch(x.shape, INT8), x_scale or plan.scratch((rows,), FLOAT32)
        if x_scale:
            sources = x, smooth_scale or number(plan, 1, FLOAT32), x_scale.unsqueeze(1)
            map_elements(plan, lambda v, s, by: encode(v * s / by, INT8), [levels], sources)
        else:
            quantise_rows(plan, levels, scales, x, smooth_scale)
        product(levels, scales).lower(plan, out)

    blank = View(0, INT8, x.shape, (depth, 1), name=x.name), View(0, FLOAT32, (rows,), (1,))
    return Node([Result((rows, product(*blank).columns), x.dtype)], lower, widens=True)


weight_nz_form(f"QuantGroupedMatmulDequantWeightNZ{_DEQUANT}", quant_grouped_matmul_dequant)
