"""Quantisation with a scale for each block of a tensor, as in the MX formats, and its inverse."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from aclops.codegen.dsl import (
    FLOAT32, INT32, UINT8, DType, Plan, Value, View, ceil_div, greater, where,
)  # fmt: skip
from aclops.core.dtypes import FLOAT8_E8M0
from aclops.kernels.elementwise.copy import copy, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.quant.codes import bounds, coded_output, decode, encode
from aclops.kernels.quant.dynamic import GREATEST_SIZE, size_bits
from aclops.kernels.reduce import reduce_axes

Sizes = dict[int, int]  # of a block, on the axes where it may be more than 1


def _pieces(
    sizes: Sizes, scales: View, *views: View
) -> Iterator[tuple[list[int], View, list[View]]]:
    """Whole blocks, and partial ones at the ends, with an axis added within each cut one."""
    axes = sorted(sizes, reverse=True)
    for are_partial in itertools.product((False, True), repeat=len(axes)):
        scale, parts = scales, list(views)
        for axis, is_partial in zip(axes, are_partial, strict=True):
            whole, left = divmod(views[0].shape[axis], sizes[axis])
            first, count, size = (
                (whole, int(left > 0), left) if is_partial else (0, whole, sizes[axis])
            )
            scale = scale.narrow(axis, first, count).unsqueeze(axis + 1)
            parts = [
                part.narrow(axis, first * sizes[axis], count * size).split(axis, count, size)
                for part in parts
            ]
        if parts[0].size:
            yield [axis + k + 1 for k, axis in enumerate(sorted(sizes))], scale, parts


def quantise_blocks(
    plan: Plan, y: View, scales: View, x: View, sizes: Sizes,
    scale_of: Callable[[Value], Value], code_of: Callable[[Value, Value], Value],
) -> None:  # fmt: skip
    """Stores `scale_of` each block's greatest size, and then `code_of(x, scale)`."""

    def finish(bits: Value) -> Value:
        return scale_of(bits.bits(FLOAT32))

    with coded_output(plan, y) as codes:
        for axes, scale, (part, out) in _pieces(sizes, scales, x, codes):
            reduce_axes(
                plan, GREATEST_SIZE, [scale], [part], axes, terms=size_bits, finish=finish,
                name="scales of blocks",
            )  # fmt: skip
            map_elements(plan, code_of, [out], [part, scale], work=20, name="quantise blocks")


def dequantise_blocks(
    plan: Plan, out: View, codes: View, dtype: DType, scales: View, sizes: Sizes
) -> None:
    """The levels of `codes_of` a tensor of this dtype, times their blocks' scales."""
    kind = scales.dtype

    def value(code: Value, scale: Value) -> Value:
        return decode(code, dtype) * decode(scale, kind)

    scales = scales.reinterpret(UINT8) if kind is FLOAT8_E8M0 else scales
    with plan.together():
        for _, scale, (part, target) in _pieces(sizes, scales, codes, out):
            map_elements(plan, value, [target], [part, scale], work=20, name="dequantise blocks")


def mx_shape(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    """MX scales come in pairs of neighbouring blocks, on a last axis of their own."""
    return (*shape[:axis], ceil_div(shape[axis], 2 * size), *shape[axis + 1 :], 2)


def _in_pairs(plain: View, axis: int) -> View:
    return plain.split(axis, plain.shape[axis] // 2, 2).move(axis + 1, plain.ndim)


def _unpaired(plan: Plan, paired: View, axis: int) -> View:
    shape = paired.shape[:-1]
    return plan.scratch((*shape[:axis], 2 * shape[axis], *shape[axis + 1 :]), UINT8)


def quantise_mx(
    plan: Plan, y: View, scales: View, x: View, axis: int, size: int, *, rounds_up: bool
) -> None:
    """A block's scale is the power of two that gives its greatest size the format's last exponent.

    Some values then saturate. If it `rounds_up`, it is the least with which none does.
    """
    dtype, top = y.dtype, bounds(y.dtype)[1]

    def exponent(size: Value) -> Value:
        if rounds_up:
            bits = (size / top).bits(INT32)
            found = where(bits <= 1 << 22, 0, bits + (1 << 23) - 1 >> 23)
        else:
            found = greater((size.bits(INT32) >> 23) - int(math.log2(top)), 0)
        return where(size < math.inf, found, 255)

    def code(x: Value, scale: Value) -> Value:
        return encode(x * decode(where(scale == 255, scale, 254 - scale), FLOAT8_E8M0), dtype)

    plain = _unpaired(plan, scales, axis)
    if ceil_div(x.shape[axis], size) % 2:
        zero(plan, plain.select(axis, plain.shape[axis] - 1))
    quantise_blocks(plan, y, plain, x, {axis: size}, exponent, code)
    copy(plan, scales.reinterpret(UINT8), _in_pairs(plain, axis), "pair scales")


def dequantise_mx(
    plan: Plan, out: View, codes: View, dtype: DType, scales: View, axis: int, size: int
) -> None:
    """The inverse of `quantise_mx`, from `codes_of` its result."""
    plain = _unpaired(plan, scales, axis)
    copy(plan, _in_pairs(plain, axis), scales.reinterpret(UINT8), "unpair scales")
    dequantise_blocks(plan, out, codes, dtype, plain.reinterpret(FLOAT8_E8M0), {axis: size})
