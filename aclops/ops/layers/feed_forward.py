"""The feed-forward layer of a transformer: two products around an activation, for each expert."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value
from aclops.codegen.vector import greater
from aclops.core.dtypes import FLOAT16, INT8, INT32, INT64, UINT64, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.gemm.matmul import matmul
from aclops.kernels.quant.codes import encode
from aclops.kernels.quant.scaled import dequantising, plain_scale
from aclops.ops.activation.curves import FAST_GELU, SILU, gelu_curve
from aclops.ops.checks import check_dtype, check_rank, check_shape, require
from aclops.ops.declare import Ints, operator
from aclops.ops.outputs import lower_converting
from aclops.ops.quant.arguments import VALUES, along, chosen, has_rows
from aclops.ops.quant.weights import weight_quant_batch_matmul_v2


def _relu(x: Value) -> Value:
    return greater(0, x)


_ACTIVATIONS: dict[object, Callable[[Value], Value]] = {
    "relu": _relu,
    "gelu": gelu_curve("none").value,
    "silu": SILU.value,
    "fastgelu": FAST_GELU.value,
}


def _of_expert(view: View | None, expert: int, experts: int, length: int) -> View | None:
    """A vector for all the experts, or a row for each."""
    if view and view.ndim == 2 and view.shape[0] == experts:
        view = view.select(0, expert)
    return view and along(view, length)


class _Linear(NamedTuple):
    weight: View
    bias: View | None
    deq_scale: View | None
    antiquant_scale: View | None
    antiquant_offset: View | None

    def of_expert(self, expert: int) -> _Linear:
        experts, columns = math.prod(self.weight.shape[:-2]), self.weight.shape[-1]
        weight = self.weight.select(0, expert) if self.weight.ndim == 3 else self.weight
        return _Linear(weight, *(_of_expert(view, expert, experts, columns) for view in self[1:]))

    def check(self, x: View) -> None:
        is_quantised, name = self.weight.dtype is INT8, self.weight.name
        require(
            is_quantised or self.weight.dtype is x.dtype is not INT8,
            f"{name} has dtype {self.weight.dtype.acl_name}, but must be INT8 or match x",
        )
        require(
            bool(self.deq_scale) == (x.dtype is INT8)
            and bool(self.antiquant_scale) == (is_quantised and x.dtype is not INT8)
            and (self.antiquant_scale or not self.antiquant_offset),
            f"{name} needs a deq_scale if x is INT8, or else an antiquant_scale if it is INT8 "
            "itself, and takes no other factors",
        )
        if self.bias and x.dtype is not INT8:
            check_dtype(self.bias.name, self.bias.dtype, VALUES)

    def apply(
        self, plan: Plan, out: View, x: View, then: Callable[[Value], Value] = identity
    ) -> None:
        work = 0 if then is identity else 25
        if not self.antiquant_scale:
            scale = self.deq_scale and plain_scale(plan, self.deq_scale)
            matmul(plan, out, x, self.weight, dequantising([scale], self.bias, then, work))
            return
        factors = self.antiquant_scale, self.antiquant_offset
        node = weight_quant_batch_matmul_v2(x, self.weight, *factors, bias=self.bias)
        lower_converting(plan, node, [out])
        if work:
            map_elements(plan, then, [out], [out], work=work, name="activation")


def _requantised(plan: Plan, hidden: View, scale: View, offset: View | None) -> View:
    dtype, codes = hidden.dtype, plan.scratch(hidden.shape, INT8)

    def code(x: Value, scale: Value, *offset: Value) -> Value:
        level = rounded(x * rounded(scale, dtype), dtype)
        return encode(rounded(level + rounded(offset[0], dtype), dtype) if offset else level, INT8)

    map_elements(plan, code, [codes], [hidden, scale, *filter(None, [offset])], work=15)
    return codes


def _ends(expert_tokens: Ints, are_ends: bool, weight: View, rows: int) -> list[int]:
    if weight.ndim == 2:
        require(not expert_tokens, f"expert_tokens is set, but {weight.name} is one matrix")
        return [rows]
    ends = list(expert_tokens if are_ends else itertools.accumulate(expert_tokens))
    require(
        len(ends) == weight.shape[0]
        and [0, *ends] == sorted([0, *ends])
        and [0, *ends][-1] == rows,
        f"expert_tokens is {list(expert_tokens)}, but must share the {rows} rows of x among the "
        f"{weight.shape[0]} experts",
    )
    return ends


_WITH_INT8, _DEQUANTISING = (*VALUES, INT8), (*VALUES, INT64, UINT64)


@operator(
    "FFNV2(x, weight1, weight2, expert_tokens?, bias1?, bias2?, scale?, offset?, deq_scale1?, "
    "deq_scale2?, antiquant_scale1?, antiquant_scale2?, antiquant_offset1?, antiquant_offset2?, "
    "activation, inner_precise, tokens_index_flag, out=dtype: Out)",
    dtypes=VALUES,
    others=dict.fromkeys(("x", "weight1", "weight2"), _WITH_INT8)
    | dict.fromkeys(("bias1", "bias2"), (*VALUES, INT32))
    | dict.fromkeys(("deq_scale1", "deq_scale2"), _DEQUANTISING),
)  # fmt: skip
def ffn(
    x: View, weight1: View, weight2: View, activation: str, expert_tokens: Ints | None = None,
    bias1: View | None = None, bias2: View | None = None, *, scale: View | None = None,
    offset: View | None = None, deq_scale1: View | None = None, deq_scale2: View | None = None,
    antiquant_scale1: View | None = None, antiquant_scale2: View | None = None,
    antiquant_offset1: View | None = None, antiquant_offset2: View | None = None,
    inner_precise: int = 0, tokens_index_flag: bool = False, dtype: DType | None = None,
) -> Node:  # fmt: skip
    """`activation(x @ weight1 + bias1) @ weight2 + bias2`.

    The activation is "relu", "gelu", "silu" or "fastgelu".

    Weights of rank 3 have a matrix for each expert, and vectors may then have a row for each.
    `expert_tokens` counts their rows of `x`, or with `tokens_index_flag` has their ends. Each new
    list is planned anew.

    INT8 weights are dequantised as in `weight_quant_batch_matmul_v2`. If `x` is INT8 too, each
    product is a `quant_matmul` with its `deq_scale`, the hidden values go through `ascend_quant`
    with `scale` and `offset`, and the result is FLOAT16 by default. As on an NPU, each step on
    those values rounds to the result's dtype. An `inner_precise` of 1 changes nothing.
    """
    function, is_integer = chosen("activation", activation, _ACTIVATIONS), x.dtype is INT8
    chosen("inner_precise", inner_precise, {0: None, 1: None})
    has_rows(x)
    check_rank(weight1, 2, 3)
    *experts, _, width = weight1.shape
    check_shape(weight1, (*experts, x.shape[-1], width))
    check_shape(weight2, (*experts, width, *weight2.shape[-1:]))
    require(bool(scale) == is_integer >= bool(offset), "scale and offset are for an INT8 x alone")
    check_dtype("the output", dtype := dtype or (FLOAT16 if is_integer else x.dtype), VALUES)
    first = _Linear(weight1, bias1, deq_scale1, antiquant_scale1, antiquant_offset1)
    second = _Linear(weight2, bias2, deq_scale2, antiquant_scale2, antiquant_offset2)
    for linear in (first, second):
        linear.check(x)
    rows, columns = math.prod(x.shape[:-1]), weight2.shape[-1]
    ends = _ends(expert_tokens or (), tokens_index_flag, weight1, rows)
    layers = [(first.of_expert(k), second.of_expert(k)) for k in range(len(ends))]
    factors = [
        [_of_expert(v, k, len(ends), width) for v in (scale, offset)] for k in range(len(ends))
    ]

    def expert(plan: Plan, out: View, tokens: View, k: int) -> None:
        (up, down), (factor, shift), narrow = layers[k], factors[k], out.dtype
        hidden = plan.scratch((out.shape[0], width), narrow)
        if factor:
            up.apply(plan, hidden, tokens, lambda x: function(rounded(x, narrow)))
            hidden = _requantised(plan, hidden, factor, shift)
        else:
            up.apply(plan, hidden, tokens, function)
        down.apply(plan, out, hidden)

    def lower(plan: Plan, out: View) -> None:
        matrix = rows, x.shape[-1]
        tokens = (x if x.can_reshape(matrix) else dense(plan, x)).reshape(matrix)
        with dense_output(plan, out) as target:
            for k, (start, stop) in enumerate(itertools.pairwise([0, *ends])):
                if stop > start:
                    views = target.reshape((rows, columns)), tokens
                    share, own = (view.narrow(0, start, stop - start) for view in views)
                    with plan.scope():
                        expert(plan, share, own, k)

    return Node([Result((*x.shape[:-1], columns), dtype, accepts=VALUES)], lower, converts=True)
