"""Matrix products fused with a collective, for tensor parallelism."""

from __future__ import annotations

from aclops.core.dtypes import FLOAT16, FLOAT32, FLOATS, INT4, INT8, INT32, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.ranks import find_group
from aclops.core.view import Shape, View, dense_strides
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.ranks.exchange import all_reduce, exchange, gathered, reduce_scatter
from aclops.ops.checks import check_dtype, check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Ints, operator
from aclops.ops.experts.arguments import SINGLES, check_choice, refuse
from aclops.ops.experts.product import SCALES
from aclops.ops.matmul import linear
from aclops.ops.outputs import lower_converting
from aclops.ops.quant.products import quant_matmul
from aclops.ops.quant.weights import weight_quant_batch_matmul_v2

_FACTORS = (*FLOATS, INT8)
_OTHERS = {"bias": (*FLOATS, INT32), "x1_scale": SINGLES, "x2_scale": SCALES, "x3": FLOATS}
# `stream_mode` and `comm_mode` choose among an NPU's engines, and change no result.
_TURN = "comm_turn: UnusedInt, stream_mode: int"
_REDUCE, _REDUCE_BY = f"group, reduce_op, {_TURN}", f"group, reduce_op, comm_mode: str, {_TURN}"
_OUT = "out=dtype: Out"


def result_of(node: Node) -> Result:
    (result,) = node.results
    assert isinstance(result, Result)
    return result


def blank(like: View, *shape: int) -> View:
    """Stands for a piece of the workspace, while shapes are checked."""
    return View(0, like.dtype, shape, dense_strides(shape), name=like.name)


def lower_into(plan: Plan, node: Node, out: View) -> View:
    if out.size:
        lower_converting(plan, node, [out])
    return out


def local_product(
    x1: View, x2: View, bias: View | None = None, x1_scale: View | None = None,
    x2_scale: View | None = None, dtype: DType | None = None,
) -> Node:  # fmt: skip
    """Of floats, or of INT8 with scales, which gives `dtype`."""
    check_rank(x2, 2)
    same_dtype(x1, x2)
    if x1.dtype.is_float:
        refuse(" unless the factors are INT8", x1_scale, x2_scale)
        return linear(x1, x2.move(0, 1).named(x2.name), bias)
    require(x2_scale, "the factors are INT8, so x2_scale must be set")
    assert x2_scale
    return quant_matmul(x1, x2, x2_scale, x1_scale, bias, dtype or FLOAT32)


def _result(shape: Shape, x1: View, dtype: DType | None, usual: DType = FLOAT16) -> Result:
    dtype = dtype or (x1.dtype if x1.dtype.is_float else usual)
    check_dtype("the output", dtype, FLOATS if x1.dtype.is_float else SINGLES)
    return Result(shape, dtype)


def _partial_sums(plan: Plan, node: Node) -> View:
    """They are not rounded to 16 bits."""
    own = result_of(node)
    return lower_into(plan, node, plan.scratch(own.shape, own.dtype.compute))


def _all_reduced(
    node: Node, x1: View, group: str, x3: View | None, reduce_op: str, dtype: DType | None = None
) -> Node:
    check_choice("reduce_op", reduce_op, "sum")
    ranks, shape = find_group(group), result_of(node).shape
    if x3:
        check_shape(x3, shape)

    def lower(plan: Plan, out: View) -> None:
        sums = _partial_sums(plan, node)
        if x3:
            map_elements(plan, lambda a, b: a + b.to(a.dtype), [sums], [sums, x3], name="add x3")
        all_reduce(plan, ranks, out, sums)

    return Node([_result(shape, x1, dtype)], lower, widens=True, communicates=True)


@operator(
    f"MatmulAllReduce(x1, x2, bias?, {_REDUCE}, out)",
    f"MatmulAllReduceV2(x1, x2, bias?, x3?, {_REDUCE}, out)",
    f"MatmulAllReduceV3(x1, x2, bias?, x3?, {_REDUCE_BY}, out)",
    dtypes=FLOATS,
)
def matmul_all_reduce(
    x1: View, x2: View, group: str, bias: View | None = None, x3: View | None = None,
    reduce_op: str = "sum",
) -> Node:  # fmt: skip
    """The sum over the ranks of `x1 @ x2 + bias + x3`, rounded once. Each gets the same bits.

    `group` is the name of a communicator: see [Collectives](collectives.md#fused-collectives).
    """
    return _all_reduced(local_product(x1, x2, bias), x1, group, x3, reduce_op)


_COMM_SCALES = "comm_quant_scale1: UnusedView, comm_quant_scale2: UnusedView"
_LATER = f"x1, x2, bias?, x3?, x1_scale?, x2_scale, {_COMM_SCALES}"
_MODES = "group_size: UnusedInt, comm_quant_mode: UnusedInt"


@operator(
    f"QuantMatmulAllReduce(x1, x2, bias?, x3?, x2_scale, {_REDUCE}, {_OUT})",
    f"QuantMatmulAllReduceV2(x1, x2, bias?, x3?, x2_scale, x1_scale?, {_REDUCE}, {_OUT})",
    f"QuantMatmulAllReduceV3(x1, x2, bias?, x3?, x2_scale, x1_scale?, {_COMM_SCALES}, {_REDUCE}, "
    f"{_OUT})",
    f"QuantMatmulAllReduceV4({_LATER}, {_REDUCE}, {_MODES}, {_OUT})",
    f"QuantMatmulAllReduceV5({_LATER}, {_REDUCE_BY}, {_MODES}, {_OUT})",
    dtypes=(INT8,), others=_OTHERS,
)  # fmt: skip
def quant_matmul_all_reduce(
    x1: View, x2: View, x2_scale: View, group: str, x1_scale: View | None = None,
    bias: View | None = None, x3: View | None = None, reduce_op: str = "sum",
    dtype: DType | None = None,
) -> Node:  # fmt: skip
    """`matmul_all_reduce` of a `quant_matmul`, in FLOAT16 by default. It sends float32."""
    product = local_product(x1, x2, bias, x1_scale, x2_scale)
    return _all_reduced(product, x1, group, x3, reduce_op, dtype)


_WEIGHT_QUANT = "x1, x2, bias?, antiquant_scale, antiquant_offset?, x3?"


@operator(
    f"WeightQuantMatmulAllReduce({_WEIGHT_QUANT}, {_REDUCE}, antiquant_group_size, out)",
    f"WeightQuantMatmulAllReduceV2({_WEIGHT_QUANT}, {_REDUCE_BY}, antiquant_group_size, out)",
    dtypes=FLOATS, others={"x2": (INT8, INT4, INT32)}, blocked="x2",
)  # fmt: skip
def weight_quant_matmul_all_reduce(
    x1: View, x2: View, antiquant_scale: View, group: str, antiquant_offset: View | None = None,
    bias: View | None = None, x3: View | None = None, antiquant_group_size: int = 0,
    reduce_op: str = "sum",
) -> Node:  # fmt: skip
    """`matmul_all_reduce` of a `weight_quant_batch_matmul_v2`."""
    product = weight_quant_batch_matmul_v2(
        x1, x2, antiquant_scale, antiquant_offset, None, None, bias, antiquant_group_size
    )
    return _all_reduced(product, x1, group, x3, reduce_op)


def _share(view: View, axis: int, ranks: int) -> int:
    length = view.shape[axis]
    require(
        length % ranks == 0,
        f"{view.name} has shape {view.shape}, but {ranks} ranks share axis {axis}",
    )
    return length // ranks


_SCALED = "x1, x2, bias?, x1_scale?, x2_scale?, quant_scale: UnusedView, block_size: UnusedInt"
_ENGINE = f"{_TURN}, group_size: UnusedInt, comm_mode: str"


@operator(
    f"MatmulReduceScatter(x1, x2, bias?, {_REDUCE}, out)",
    f"MatmulReduceScatterV2({_SCALED}, group, reduce_op, {_ENGINE}, {_OUT}, amax_out: UnusedOut)",
    dtypes=_FACTORS, others=_OTHERS,
)  # fmt: skip
def matmul_reduce_scatter(
    x1: View, x2: View, group: str, bias: View | None = None, x1_scale: View | None = None,
    x2_scale: View | None = None, reduce_op: str = "sum", dtype: DType | None = None,
) -> Node:  # fmt: skip
    """This rank's equal share of the rows of `matmul_all_reduce`, or of its quantised form."""
    check_choice("reduce_op", reduce_op, "sum")
    check_rank(x1, 2)
    ranks, product = find_group(group), local_product(x1, x2, bias, x1_scale, x2_scale)

    def lower(plan: Plan, out: View) -> None:
        reduce_scatter(plan, ranks, out, _partial_sums(plan, product))

    result = _result((_share(x1, 0, ranks.size), x2.shape[1]), x1, dtype)
    return Node([result], lower, widens=True, communicates=True)


@operator(
    f"AllGatherMatmul(x1, x2, bias?, group, gather_index: UnusedInt, {_TURN}, out, "
    "gather_out: Out?)",
    f"AllGatherMatmulV2({_SCALED}, group, gather_index: UnusedInt, {_ENGINE}, {_OUT}, "
    "gather_out: Out?, amax_out: UnusedOut)",
    dtypes=_FACTORS, others=_OTHERS, returns="out, gather_out",
)  # fmt: skip
def all_gather_matmul(
    x1: View, x2: View, group: str, bias: View | None = None, x1_scale: View | None = None,
    x2_scale: View | None = None, dtype: DType | None = None,
) -> Node:  # fmt: skip
    """The rows of all the ranks' x1, times this rank's x2, plus `bias`; and those rows.

    INT8 factors are multiplied as by `quant_matmul`, in FLOAT16 by default, and each rank's rows
    keep their own `x1_scale`.
    """
    check_rank(x1, 2)
    ranks, (rows, depth) = find_group(group), x1.shape
    local_product(x1, x2, bias, x1_scale, x2_scale)
    require(not x1_scale or x1_scale.size in (1, rows), f"x1_scale must have 1 or {rows} entries")
    require(not bias or bias.ndim <= 1, "bias must be a vector")

    def lower(plan: Plan, out: View, kept: View | None) -> None:
        whole = gathered(plan, ranks, x1)
        scales = x1_scale and gathered(
            plan, ranks, x1_scale.reshape((x1_scale.size,)).expand((rows,))
        )
        lower_into(plan, local_product(whole, x2, bias, scales, x2_scale, out.dtype), out)
        if kept:
            copy(plan, kept, whole)

    result = _result((ranks.size * rows, x2.shape[1]), x1, dtype)
    kept = Result((ranks.size * rows, depth), x1.dtype, optional=True)
    return Node([result, kept], lower, widens=True, communicates=True)


_TRANSPOSES = "transpose_x1, transpose_x2"


def _check_layout(x1: View, axes: Ints | None, usual: Ints, *transposes: bool) -> None:
    check_rank(x1, 2)
    check_choice("all2all_axes", list(axes or usual), list(usual))
    for name, value in zip(_TRANSPOSES.split(", "), transposes, strict=True):
        check_choice(name, value, False)


@operator(
    f"AlltoAllMatmul(x1, x2, bias?, all2all_axes?, group, {_TRANSPOSES}, out, exchanged: Out?)",
    f"AlltoAllMatmulV2(x1, x2, bias?, all2all_axes?, group, comm_mode: str, {_TRANSPOSES}, out, "
    "exchanged: Out?)",
    dtypes=FLOATS, returns="out, exchanged",
)  # fmt: skip
def all_to_all_matmul(
    x1: View, x2: View, group: str, bias: View | None = None, *, all2all_axes: Ints | None = None,
    transpose_x1: bool = False, transpose_x2: bool = False,
) -> Node:  # fmt: skip
    """This rank's share of the rows of each x1, side by side, times x2, plus `bias`; and those.

    `all2all_axes` can only be [-2, -1], and the transposes false.
    """
    _check_layout(x1, all2all_axes, (-2, -1), transpose_x1, transpose_x2)
    ranks = find_group(group)
    rows, depth = _share(x1, 0, ranks.size), x1.shape[1]
    shape = rows, ranks.size * depth

    def lower(plan: Plan, out: View, kept: View | None) -> None:
        parts, whole = plan.scratch(x1.shape, x1.dtype), plan.scratch(shape, x1.dtype)
        exchange(plan, ranks, "all-to-all", parts, x1)
        copy(plan, whole.split(1, ranks.size, depth), parts.split(0, ranks.size, rows).move(0, 1))
        lower_into(plan, local_product(whole, x2, bias), out)
        if kept:
            copy(plan, kept, whole)

    result = result_of(local_product(blank(x1, *shape), x2, bias))
    return Node(
        [result, Result(shape, x1.dtype, optional=True)], lower, widens=True, communicates=True
    )


def _then_all_to_all(product: Node, x2: View, group: str) -> Node:
    ranks, own = find_group(group), result_of(product)
    rows, columns = own.shape[0], _share(x2, 1, ranks.size)

    def lower(plan: Plan, out: View) -> None:
        whole = lower_into(plan, product, plan.scratch(own.shape, out.dtype))
        shares = whole.split(1, ranks.size, columns).move(1, 0)
        exchange(plan, ranks, "all-to-all", out.split(0, ranks.size, rows), shares)

    result = Result((ranks.size * rows, columns), own.dtype)
    return Node([result], lower, widens=True, communicates=True)


@operator(
    f"MatmulAlltoAll(x1, x2, bias?, all2all_axes?, group, {_TRANSPOSES}, out)",
    f"MatmulAlltoAllV2(x1, x2, bias?, all2all_axes?, group, comm_mode: str, {_TRANSPOSES}, out)",
    dtypes=FLOATS,
)
def matmul_all_to_all(
    x1: View, x2: View, group: str, bias: View | None = None, *, all2all_axes: Ints | None = None,
    transpose_x1: bool = False, transpose_x2: bool = False,
) -> Node:  # fmt: skip
    """This rank's share of the columns of each rank's `x1 @ x2 + bias`, one below the other.

    `all2all_axes` can only be [-1, -2], and the transposes false.
    """
    _check_layout(x1, all2all_axes, (-1, -2), transpose_x1, transpose_x2)
    return _then_all_to_all(local_product(x1, x2, bias), x2, group)


_QUANTISED = (
    "(x1, x2, bias: UnusedView, x1_scale, x2_scale, comm_scale: UnusedView, x1_offset: UnusedView, "
    "x2_offset: UnusedView, all2all_axes?, group, {}x1_quant_mode, x2_quant_mode, "
    "comm_quant_mode: UnusedInt, comm_quant_dtype: int, group_size: UnusedInt, "
    f"{_TRANSPOSES}, {_OUT})"
)


@operator(
    f"QuantMatmulAlltoAll{_QUANTISED.format('')}",
    f"QuantMatmulAlltoAllV2{_QUANTISED.format('comm_mode: str, ')}",
    dtypes=(INT8,), others=_OTHERS,
)  # fmt: skip
def quant_matmul_all_to_all(
    x1: View, x2: View, x1_scale: View, x2_scale: View, group: str, dtype: DType | None = None, *,
    all2all_axes: Ints | None = None, x1_quant_mode: int = 3, x2_quant_mode: int = 2,
    transpose_x1: bool = False, transpose_x2: bool = False,
) -> Node:  # fmt: skip
    """`matmul_all_to_all` of a `quant_matmul`, in FLOAT by default.

    The modes can only be those for tokens and for channels.
    """
    _check_layout(x1, all2all_axes, (-1, -2), transpose_x1, transpose_x2)
    check_choice("x1_quant_mode", x1_quant_mode, 3)
    check_choice("x2_quant_mode", x2_quant_mode, 2)
    dtype = _result((), x1, dtype, FLOAT32).dtype
    return _then_all_to_all(local_product(x1, x2, None, x1_scale, x2_scale, dtype), x2, group)
