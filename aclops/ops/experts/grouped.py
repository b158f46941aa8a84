"""Grouped products: one for each expert, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from aclops.core.dtypes import FLOAT32, FLOATS, INT8, INT32, INT64, DType
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense_output
from aclops.kernels.grouped.product import alike, grouped_product
from aclops.kernels.grouped.schedule import Groups
from aclops.kernels.grouped.stacks import StackedWeights
from aclops.ops.checks import check_blocked, check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Ints, Updated, Views, operator
from aclops.ops.experts.arguments import INDICES, SINGLES, check_choice, refuse
from aclops.ops.experts.product import SCALES, WEIGHTS, Factors, Product, groups_of

_LEFT = (*FLOATS, INT8)
_OTHERS = {
    "weight": WEIGHTS, "bias": (*FLOATS, INT32), "scale": SCALES, "offset": SINGLES,
    "antiquant_scale": FLOATS, "antiquant_offset": FLOATS, "per_token_scale": SINGLES,
    "group_list": INDICES,
}  # fmt: skip
_OPERANDS = "x, weight, bias?, scale?, offset?, antiquant_scale?, antiquant_offset?"
_LATER = (
    f"{_OPERANDS}, per_token_scale?, group_list?, activation_input: UnusedViews, "
    "activation_quant_scale: UnusedViews, activation_quant_offset: UnusedViews, split_item, "
    "group_type, group_list_type, act_type: UnusedInt"
)
_OUTPUTS = "out: Outs, activation_feature_out: UnusedOuts, dyn_quant_scale_out: UnusedOuts"


def _joins(split_item: int) -> bool:
    check_choice("split_item", split_item, 0, 1, 2, 3)
    return split_item >= 2


def _each(views: Sequence[View], count: int, is_stacked: bool, name: str) -> list[list[View]]:
    """For each product its own tensor, or none."""
    if is_stacked and len(views) == 1 and views[0].ndim:
        (whole,) = views
        require(whole.shape[0] == count, f"{name} has {whole.shape[0]} groups, not {count}")
        return [[replace(whole.select(0, k), blocked=whole.blocked)] for k in range(count)]
    require(len(views) in (0, count), f"{name} has {len(views)} tensors, but must have {count}")
    return [[view] for view in views] or [[]] * count


def _separately(
    x: Sequence[View], weight: Views, factors: Factors, joins: bool, dtype: DType | None
) -> Node:
    """For products whose sizes are all known."""
    count, is_stacked = len(x), weight[0].ndim - bool(weight[0].blocked) == 3
    same_dtype(*x)
    named = factors._asdict().items()
    own = zip(*(_each(v, count, is_stacked and "token" not in k, k) for k, v in named), strict=True)
    given = zip(x, _each(weight, count, is_stacked, "weight"), own, strict=True)
    products = [Product(left, right, Groups(), Factors(*rest)) for left, right, rest in given]
    results = [each.result((*each.x.shape[:-1], each.columns), dtype) for each in products]
    starts = list(accumulate((each.rows for each in products), initial=0))
    if joins:
        for each in products:
            check_rank(each.x, 2)
            require(each.columns == products[0].columns, "weight must have one N for one output")
        results = [replace(results[0], shape=(starts[-1], products[0].columns))]

    def lower(plan: Plan, outs: Views) -> None:
        for k, each in enumerate(products):
            with plan.scope():
                each.lower(plan, outs[0].narrow(0, starts[k], each.rows) if joins else outs[k])

    return Node([results], lower, converts=True)


def _together(
    x: Views, weight: Views, groups: Groups, factors: Factors, dtype: DType | None
) -> Node:
    check_rank(x[0], 2)
    if groups.cuts_depth:
        refuse(" for group_type 2", *(view for views in factors for view in views))
    product = Product(x[0], weight, groups, factors)
    shape = (*[groups.number] * groups.cuts_depth, product.rows, product.columns)
    return Node(
        [[product.result(shape, dtype)]], lambda plan, outs: product.lower(plan, *outs),
        converts=True,
    )  # fmt: skip


@operator(
    f"GroupedMatmulV4({_LATER}, {_OUTPUTS})",
    f"GroupedMatmulV5({_LATER}, tuning_config?, {_OUTPUTS})",
    dtypes=_LEFT, others=_OTHERS, returns="*out", blocked="weight",
)  # fmt: skip
def grouped_matmul(
    x: Views, weight: Views, bias: Views | None = None, scale: Views | None = None,
    offset: Views | None = None, antiquant_scale: Views | None = None,
    antiquant_offset: Views | None = None, per_token_scale: Views | None = None,
    group_list: View | None = None, split_item: int = 0, group_type: int = -1,
    group_list_type: int = 0, tuning_config: Ints | None = None, output_dtype: DType | None = None,
) -> Node:  # fmt: skip
    """A product for each group. All but `group_list` are lists, and so is the result.

    With `group_type` 0, `group_list` cuts the rows of one x (M, K) into groups, as running sums, or
    for `group_list_type` 1 as counts. It is read at launch, and rows of no group give zeros. The
    weights and each of their factors are one tensor with a first axis for the groups, or a tensor
    for each. With `group_type` 2 the list cuts K, of x and of one weight (K, N), and the result is
    (groups, M, N). Both need a `split_item` of 2 or 3, which asks for one output. Without the list,
    each x has its own weight, and a `split_item` of 0 or 1 gives each its own output.

    | x | weight | Result |
    |---|---|---|
    | float | the same | `x @ weight + bias` |
    | float | INT8, 4 bits | `x @ ((weight + antiquant_offset) * antiquant_scale) + bias` |
    | INT8 | INT8 | `(x @ weight + bias) * scale * per_token_scale`; a float bias is added last |
    | INT8 | 4 bits | `((x - 8) @ (weight * scale) + bias + x.sum(1) * offset) * per_token_scale` |

    4-bit weights are packed as for `weight_quant_batch_matmul_v2`, and any may be in FRACTAL_NZ.
    A factor of quantised weights may have a row for each equal part of K, unless x and weight are
    both INT8. A scale may be the words of `trans_quant_param`. The output of INT8 factors is INT32
    without a scale; with one it is a float, or INT8, rounded and clamped. By default it has the
    scale's dtype, or INT8 for such words. `tuning_config` is a hint that changes nothing.
    """
    require(x and weight, "x and weight must each have a tensor")
    given = bias, scale, offset, antiquant_scale, antiquant_offset, per_token_scale
    factors, joins = Factors(*(views or () for views in given)), _joins(split_item)
    check_choice("group_type", group_type, -1, 0, 2)
    if group_list is None:
        require(group_type != 2, "group_type is 2, so group_list must be set")
        return _separately(x, weight, factors, joins, output_dtype)
    require(group_type != -1, "group_list is set, so group_type must be 0 or 2")
    require(len(x) == 1, f"group_list is set, so x must have one tensor, but has {len(x)}")
    require(joins, f"split_item is {split_item}, but must be 2 or 3 if group_list is a tensor")
    groups = groups_of(group_list, group_list_type, cuts_depth=group_type == 2)
    return _together(x, weight, groups, factors, output_dtype)


@operator(
    f"GroupedMatmulWeightNz({_LATER}, tuning_config?, quant_group_size, {_OUTPUTS})",
    dtypes=_LEFT, others=_OTHERS, returns="*out", blocked="weight",
)  # fmt: skip
def _grouped_matmul_weight_nz(
    *, x: Views, weight: Views, scale: Views | None, quant_group_size: int, bias: Views | None,
    offset: Views | None, antiquant_scale: Views | None, antiquant_offset: Views | None,
    per_token_scale: Views | None, group_list: View | None, split_item: int, group_type: int,
    group_list_type: int, tuning_config: Ints | None,
) -> Node:  # fmt: skip
    """`grouped_matmul`, for weights that must be in FRACTAL_NZ.

    The shape of the scales gives the size of their groups. `quant_group_size` is that, or 0.
    """
    node = grouped_matmul(
        x, tuple(map(check_blocked, weight)), bias, scale, offset, antiquant_scale,
        antiquant_offset, per_token_scale, group_list, split_item, group_type, group_list_type,
    )  # fmt: skip
    scales = scale or antiquant_scale
    parts = scales[0].shape[-2] if scales and scales[0].ndim == weight[0].ndim - 1 else 1
    check_choice("quant_group_size", quant_group_size, 0, x[0].shape[-1] // parts)
    return node


@operator(
    f"GroupedMatmul({_OPERANDS}, group_list?, split_item, out: Outs)",
    dtypes=_LEFT, others=_OTHERS, returns="*out",
)  # fmt: skip
def _grouped_matmul(
    x: Views, weight: Views, bias: Views | None = None, scale: Views | None = None,
    offset: Views | None = None, antiquant_scale: Views | None = None,
    antiquant_offset: Views | None = None, group_list: Ints | None = None, split_item: int = 0,
) -> Node:  # fmt: skip
    """`grouped_matmul` with the running sums of the rows on the host, so a new list replans.

    A `split_item` of 0 or 1 gives each group its own output.
    """
    given = bias, scale, offset, antiquant_scale, antiquant_offset
    if not group_list:
        return grouped_matmul(x, weight, *given, split_item=split_item)
    require(len(x) == 1 and weight, "group_list is set, so x must have one tensor, and weight some")
    check_rank(x[0], 2)
    spans = list(pairwise((0, *group_list)))
    require(
        all(start <= stop <= x[0].shape[0] for start, stop in spans),
        f"group_list is {list(group_list)}, but must rise from 0 to at most {x[0].shape[0]}",
    )
    factors = Factors(*(views or () for views in given))
    if not _joins(split_item):
        parts = [x[0].narrow(0, start, stop - start) for start, stop in spans]
        return _separately(parts, weight, factors, False, None)

    def node(listed: View) -> Node:
        return _together(x, weight, Groups(listed), factors, None)

    def lower(plan: Plan, outs: Views) -> None:
        node(plan.constant(group_list, INT64)).lower(plan, outs)

    return replace(node(View(0, INT64, (len(group_list),), (1,))), lower=lower)


_ADD = "x, weight, group_list, y_ref=y, transpose_x, transpose_weight, group_type"


@operator(
    f"GroupedMatmulAdd({_ADD})", f"GroupedMatmulAddV2({_ADD}, group_list_type)",
    dtypes=SINGLES, others={"group_list": INDICES, "y": (FLOAT32,)}, returns="",
)  # fmt: skip
def grouped_matmul_add(
    x: View, weight: View, group_list: View, y: Updated, transpose_x: bool = True,
    transpose_weight: bool = False, group_type: int = 2, group_list_type: int = 0,
) -> Node:  # fmt: skip
    """Adds `x[group].T @ weight[group]` to each matrix of y, as the gradient of experts needs.

    `group_list` cuts the rows of x (K, M) and of weight (K, N). y is (groups, M, N) or
    (groups * M, N). The other settings must have their defaults, except `group_list_type`.
    """
    check_choice("transpose_x", transpose_x, True)
    check_choice("transpose_weight", transpose_weight, False)
    check_choice("group_type", group_type, 2)
    groups = groups_of(group_list, group_list_type, cuts_depth=True)
    check_rank(x, 2)
    check_rank(weight, 2)
    same_dtype(x, weight)
    (depth, rows), columns = x.shape, weight.shape[1]
    check_shape(weight, (depth, columns))
    shape = groups.number, rows, columns
    check_shape(y, (groups.number * rows, columns) if y.ndim == 2 else shape)

    def lower(plan: Plan) -> None:
        weights = StackedWeights(alike(plan, [weight.unsqueeze(0)]), False)
        old = y if y.ndim == 3 else y.split(0, groups.number, rows)
        with dense_output(plan, old) as new:
            grouped_product(plan, new, x.move(0, 1), weights, groups, lambda a, b: a + b, [[old]])

    return Node([], lower)
