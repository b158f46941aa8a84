"""The operators that PyTorch has too."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.attention import UNLIMITED, Attention, attend
from aclops.kernels.elementwise.copy import number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.reduce.reducers import total
from aclops.kernels.rowwise.engine import Statistic, Steps, rowwise
from aclops.ops.activation.softmax import softmax_steps
from aclops.ops.attention.arguments import check_work
from aclops.ops.attention.masks import MASKS, triangle
from aclops.ops.checks import (
    check_dtype,
    check_expands,
    check_rank,
    check_shape,
    product_type,
    ranked,
    require,
    same_dtype,
)
from aclops.ops.declare import Real, operator
from aclops.ops.gradients import F, gradient, zeros

_MASKED = -10000.0


@operator(dtypes=FLOATS, others={"attn_mask": (BOOL, *FLOATS)})
def scaled_dot_product_attention(
    query: View, key: View, value: View, attn_mask: View | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: Real | None = None, enable_gqa: bool = False,
) -> Node:  # fmt: skip
    """`softmax(scale * query @ key.mT + attn_mask) @ value`, without holding all the scores.

    True in a bool mask admits a key, unlike in the operators of aclnn. A query that sees no key
    gives zeros. A mask and `is_causal` may be combined. 16 and 32-bit floats may mix, and give
    float32. `dropout_p` must be 0, and the limit is 2^44 scores.
    """
    require(dropout_p == 0, f"dropout_p is {dropout_p}, but only 0 is supported")
    dtype = product_type(query, key, value)
    given, least = (query, key, value), 2 + enable_gqa
    for view in given:
        require(view.ndim >= least, f"{view.name} has shape {view.shape}, but needs rank {least}")
    for a, b, axis in ((query, key, -1), (key, value, -2)):
        fits = a.shape[axis] == b.shape[axis]
        require(fits, f"{a.name} {a.shape} and {b.name} {b.shape} must agree on axis {axis}")
    outer = broadcast(*(view.strided(view.shape[:-least], view.strides[:-least]) for view in given))
    shape = (*outer, *query.shape[-least:-1], value.shape[-1])
    *batch, heads, queries, _ = (1, *shape) if len(shape) == 2 else shape

    def with_heads(view: View, count: int) -> View:
        require(
            not heads or (count and not heads % count),
            f"{view.name} has {count} heads, which must divide the query's {heads}",
        )
        return view.expand((*batch, count, *view.shape[-2:]))

    k, v = (with_heads(view, view.shape[-3] if view.ndim > 2 else 1) for view in (key, value))
    if attn_mask:
        check_dtype(attn_mask.name, attn_mask.dtype, tuple({BOOL: 0, FLOAT32: 0, query.dtype: 0}))
        check_expands(attn_mask, (*shape[:-1], key.shape[-2]))
        attn_mask = attn_mask.expand((*batch, heads, queries, key.shape[-2]))
    bias, mask = (None, attn_mask) if attn_mask and attn_mask.dtype is BOOL else (attn_mask, None)
    problem = Attention(
        with_heads(query, heads), k, v, scale, bias, mask, mask_keeps=True,
        after=0 if is_causal else UNLIMITED,
    )  # fmt: skip
    check_work(problem)

    def lower(plan: Plan, out: View) -> None:
        attend(plan, problem, with_heads(out, heads))

    return Node([Result(shape, dtype)], lower, widens=True)


def _masked_softmax(x: Value, mask: Value, scale: Value) -> Steps:
    return softmax_steps(where(mask.to(BOOL), _MASKED, x * scale.to(x.dtype)))


@operator(
    "ScaledMaskedSoftmax(self, mask, scale, fixed_triu_mask, out)",
    dtypes=FLOATS,
    others={"mask": MASKS},
)
def scaled_masked_softmax(
    input: View, mask: View, scale: Real = 1.0, fixed_triu_mask: bool = False
) -> Node:
    """The softmax of `input * scale` along the last axis, with -10000 where `mask` is true.

    So a row that is all masked is uniform, as on an NPU. The mask broadcasts. `fixed_triu_mask`
    replaces its contents with true above the diagonal.
    """
    check_expands(mask, input.shape)
    require(
        not fixed_triu_mask or (mask.ndim >= 2 and mask.shape[-2:] == input.shape[-2:]),
        f"fixed_triu_mask needs a mask {mask.shape} with the last two axes of {input.shape}",
    )

    def lower(plan: Plan, out: View) -> None:
        hidden = triangle(plan, *mask.shape[-2:]) if fixed_triu_mask else mask
        lines, sources = out if out.ndim else out.unsqueeze(0), [input, hidden, scale]
        rowwise(plan, _masked_softmax, lines, sources, lines.ndim - 1, work=24, name="softmax")

    return Node([Result(input.shape, input.dtype)], lower, in_place=[input], converts=True)


def _masked_softmax_backward(grad: Value, y: Value, mask: Value, scale: Value) -> Steps:
    mean = yield Statistic(total(y.dtype), (grad * y,))
    return where(mask.to(BOOL), 0, (grad - mean) * y * scale.to(y.dtype))


@operator(
    "ScaledMaskedSoftmaxBackward(grad_output, output, mask, scale, fixed_triu_mask, out)",
    dtypes=FLOATS,
    others={"mask": MASKS},
)
def scaled_masked_softmax_backward(
    grad_output: View, output: View, mask: View, scale: Real = 1.0, fixed_triu_mask: bool = False
) -> Node:
    """The gradient of `scaled_masked_softmax`, from its result."""
    results = scaled_masked_softmax(output, mask, scale, fixed_triu_mask).results
    check_shape(grad_output, output.shape)
    same_dtype(output, grad_output)

    def lower(plan: Plan, out: View) -> None:
        hidden = triangle(plan, *mask.shape[-2:]) if fixed_triu_mask else mask
        lines, sources = ranked(out), [grad_output, output, hidden, scale]
        rowwise(plan, _masked_softmax_backward, lines, sources, lines.ndim - 1, work=8)

    return Node(results, lower, converts=True)


def _biased_softmax(x: Value, *terms: Value) -> Steps:
    return softmax_steps(sum(terms, x))


@operator(
    "MaskedSoftmaxWithRelPosBias(x, atten_mask?, relative_pos_bias, scale_value, "
    "inner_precision_mode: UnusedInt, out)",
    dtypes=FLOATS,
)
def masked_softmax_with_rel_pos_bias(
    x: View, atten_mask: View | None, relative_pos_bias: View, scale_value: float = 1.0
) -> Node:
    """The softmax of `x + atten_mask + relative_pos_bias` along the last axis. The two broadcast.

    `scale_value` must be 1: what it scales is not documented.
    """
    require(scale_value == 1, f"scale_value is {scale_value}, but must be 1")
    terms = [view for view in (atten_mask, relative_pos_bias) if view]
    same_dtype(x, *terms)
    for view in terms:
        check_expands(view, x.shape)

    def lower(plan: Plan, out: View) -> None:
        lines = ranked(out)
        rowwise(plan, _biased_softmax, lines, [x, *terms], lines.ndim - 1, work=24, name="softmax")

    return Node([Result(x.shape, x.dtype)], lower, converts=True)


def _shift_and_scale(x: Value, bias: Value, factor: Value) -> Value:
    return (x + bias) * factor.to(x.dtype)


@operator(
    "TransformBiasRescaleQkv(qkv, qkv_bias, num_heads, q: Out, k: Out, v: Out)",
    dtypes=FLOATS,
    returns="q, k, v",
)
def transform_bias_rescale_qkv(qkv: View, qkv_bias: View, num_heads: int) -> Node:
    """Adds a bias to [B, S, 3 * N * D], and cuts the sum into three tensors of [B, N, S, D].

    The first is divided by sqrt(D).
    """
    check_rank(qkv, 3)
    check_shape(qkv_bias, qkv.shape[2:])
    same_dtype(qkv, qkv_bias)
    batch, positions, width = qkv.shape
    require(
        num_heads > 0 and not width % (3 * num_heads),
        f"num_heads is {num_heads}, but must be positive and divide a third of qkv's {width}",
    )
    size = width // (3 * num_heads)

    def lower(plan: Plan, *outputs: View) -> None:
        thirds = [view.expand(qkv.shape).split(2, 3, num_heads, size) for view in (qkv, qkv_bias)]
        with plan.together():
            for k, out in enumerate(outputs):
                factor = number(plan, 1 if k else size**-0.5, FLOAT64)
                sources = [*(view.select(2, k) for view in thirds), factor]
                map_elements(plan, _shift_and_scale, [out.move(1, 2)], sources, name="add the bias")

    return Node([Result((batch, num_heads, positions, size), qkv.dtype)] * 3, lower, converts=True)


def _with_statistics(
    query: Any, key: Any, value: Any, attn_mask: Any, is_causal: bool, scale: Any, enable_gqa: bool
) -> Any:
    """As `flash_attention_score`, which takes one batch axis and as many keys' as values' heads."""
    least = 2 + enable_gqa
    outer = np.broadcast_shapes(*(tensor.shape[:-least] for tensor in (query, key, value)))
    shape = (*outer, *query.shape[-least:-1], value.shape[-1])
    *batch, heads, _, _ = (1, *shape) if len(shape) == 2 else shape
    if not (math.prod(shape) and key.shape[-2]):
        return zeros(shape, query.dtype if query.dtype == key.dtype == value.dtype else "float32")

    def four_axes(tensor: Any, batch: Any, heads: int | None = None) -> Any:
        own, *rest = (1, 1, 1, *tensor.shape)[-3:]
        full = (*batch, heads or own, *rest)
        tensor = tensor if tensor.size == math.prod(full) else F.expand(tensor, full)
        return tensor.reshape(math.prod(batch), *full[-3:])

    q, k, v = four_axes(query, batch, heads), four_axes(key, batch), four_axes(value, batch)
    if k.shape[1] != v.shape[1]:
        k, v = (F.repeat_interleave(tensor, heads // tensor.shape[1], 1) for tensor in (k, v))
    masking: dict[str, Any] = {"sparse_mode": 2 * is_causal}
    if attn_mask is not None:
        mask = four_axes(attn_mask, batch if math.prod(attn_mask.shape[:-3]) > 1 else ())
        if mask.dtype == bool:
            masking = {"atten_mask": ~mask} | ({"next_tokens": 0} if is_causal else {})
        else:
            masking |= {"pse": mask, "scale_pse": False}
    return F.flash_attention_score(q, k, v, heads, "BNSD", scale=scale, **masking).out.reshape(
        shape
    )


def _masked_gradient(g: Any, out: Any, mask: Any, scale: Any, fixed_triu_mask: bool) -> Any:
    slopes = F.softmax_backward(g, out, -1) * scale
    return F.tril(slopes) if fixed_triu_mask else F.where(mask != 0, 0, slopes)


gradient(scaled_dot_product_attention, through=_with_statistics)
gradient(scaled_masked_softmax, input=_masked_gradient, unrounded=True)
