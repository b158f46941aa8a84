"""Dropout, and its masks."""

from __future__ import annotations

import math

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import BOOL, EVERY, FLOATS, UINT8, UINT32, DType
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.random.dropout import drop, mask_size
from aclops.kernels.random.engine import State, happens, map_draws
from aclops.ops.checks import check_dtype, check_shape, require
from aclops.ops.declare import Integer, Ints, Real, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.random.state import is_probability


def _mask(count: int) -> Result:
    return Result((mask_size(count),), UINT8, accepts=(UINT8,))


def _apply(plan: Plan, out: View, x: View, p: View, state: State | None, mask: View | None) -> None:
    x = dense(plan, x)
    with dense_output(plan, out) as result:
        drop(plan, x.size, p, state, mask, (x, result))


@operator(dtypes=FLOATS)
def dropout(
    input: View, p: Real = 0.5, training: bool = True, *, seed: Integer, offset: Integer
) -> Node:
    """Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`."""

    def lower(plan: Plan, out: View) -> None:
        if training:
            _apply(plan, out, input, p, State(seed, offset), None)
        else:
            copy(plan, out, input)

    result = Result(input.shape, input.dtype)
    return Node([result], lower, in_place=[input], checks=[is_probability(p)])


@operator(
    "DropoutV3(input, noise_shape?, p, seed, offset, out, mask: Out)",
    dtypes=FLOATS,
    others={"noise_shape": EVERY},
    returns="out, mask",
)
def _dropout_with_mask(
    input: View, noise_shape: View | None, p: Real, *, seed: Integer, offset: Integer
) -> Node:
    """`dropout`, and the mask of `dropout_gen_mask`. `noise_shape` must be null or empty."""
    require(not (noise_shape and noise_shape.size), "noise_shape must be null or empty")

    def lower(plan: Plan, out: View, mask: View) -> None:
        with dense_output(plan, mask) as bits:
            _apply(plan, out, input, p, State(seed, offset), bits)

    results = [Result(input.shape, input.dtype), _mask(input.size)]
    return Node(results, lower, in_place=[input], checks=[is_probability(p)])


@operator("DropoutGenMask(size, p, seed, offset, mask: Out)", dtypes=(UINT8,))
def dropout_gen_mask(size: Ints, p: Real = 0.5, *, seed: Integer, offset: Integer) -> Node:
    """The mask that `dropout` would use for a tensor of shape `size`.

    It is uint8. Bit `i % 8` of byte `i // 8` is set if element `i` is kept, and zero bits fill it
    up to a multiple of 16 bytes.
    """
    require(min(size, default=0) >= 0, f"size is {list(size)}, but must not be negative")

    def lower(plan: Plan, mask: View) -> None:
        with dense_output(plan, mask) as bits:
            drop(plan, math.prod(size), p, State(seed, offset), bits)

    return Node([_mask(math.prod(size))], lower, checks=[is_probability(p)])


@operator("DropoutGenMaskV2(size, p, seed, offset, prob_dtype, mask: Out)", dtypes=(UINT8,))
def _dropout_gen_mask_v2(
    size: Ints, p: Real, prob_dtype: DType, *, seed: Integer, offset: Integer
) -> Node:
    """`dropout_gen_mask`. `prob_dtype` must be a float type, and `p` is not rounded to it."""
    check_dtype("prob_dtype", prob_dtype, FLOATS)
    return dropout_gen_mask(size, p, seed=seed, offset=offset)


@operator("DropoutDoMask(self, mask, p, out)", dtypes=FLOATS, others={"mask": (UINT8,)})
def dropout_do_mask(input: View, mask: View, p: Real = 0.5) -> Node:
    """Dropout with a mask from `dropout_gen_mask`. It is also its own gradient."""
    check_shape(mask, _mask(input.size).shape)

    def lower(plan: Plan, out: View) -> None:
        _apply(plan, out, input, p, None, dense(plan, mask))

    result = Result(input.shape, input.dtype)
    return Node([result], lower, in_place=[input], checks=[is_probability(p)])


def _scaled_if(x: Value, is_kept: Value, keep: Value) -> tuple[Value, Value]:
    return where(is_kept, x * (1 / keep).to(x.dtype), 0), is_kept


@operator(
    "NoiseDropout(self, keep_prob, shared_axes, seed, offset, out, mask: Out)",
    dtypes=FLOATS,
    returns="out, mask",
)
def noise_dropout(
    input: View, keep_prob: Real, shared_axes: int = 0, *, seed: Integer, offset: Integer
) -> Node:
    """Keeps elements with probability `keep_prob`, divided by it, and marks them in a bool mask.

    One toss decides for all of the last `shared_axes` axes: with 2, for a channel of an image.
    """
    rank = input.ndim
    require(0 <= shared_axes <= rank, f"shared_axes is {shared_axes}, but must be from 0 to {rank}")
    state, tossed = State(seed, offset), input.shape[: rank - shared_axes] + (1,) * shared_axes

    def lower(plan: Plan, out: View, mask: View) -> None:
        if not shared_axes:
            map_draws(
                plan, lambda word, x, keep: _scaled_if(x, happens(word, keep), keep),
                [out, mask], [input, keep_prob], state, UINT32, "dropout",
            )  # fmt: skip
            return
        kept = plan.scratch(tossed, BOOL)
        map_draws(plan, happens, [kept], [keep_prob], state, UINT32, "bernoulli")
        map_elements(plan, _scaled_if, [out, mask], [input, kept, keep_prob], name="dropout")

    check = Check([keep_prob], lambda p: 0 <= p <= 1, "keep_prob is {0}, but must be from 0 to 1")
    results = [Result(input.shape, input.dtype), Result(input.shape, BOOL, accepts=(BOOL,))]
    return Node(results, lower, checks=[check])


gradient(noise_dropout, input=lambda g, results, keep_prob: F.where(results[1], g / keep_prob, 0))
gradient(dropout, input=lambda g, training, settings: F.dropout(g, **settings) if training else g)
gradient(dropout_do_mask, input=lambda g, mask, p: F.dropout_do_mask(g, mask, p))
