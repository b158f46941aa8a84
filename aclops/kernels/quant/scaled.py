"""The epilogue that dequantises the sums of a quantised product, for quant_matmul and its kin."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

from aclops.codegen.dsl import FLOAT32, INT32, INT64, UINT32, UINT64, Plan, Value, View
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.kernels.iter.expression import fail_where

SCALE_MARK = 1 << 46  # in a word from trans_quant_param, above the bits of a float32


def plain_scale(plan: Plan, scale: View) -> View:
    """A scale as floats, if it is in the 64-bit words of trans_quant_param."""
    if scale.dtype not in (INT64, UINT64):
        return scale

    def unpack(word: Value) -> Value:
        high = word.to(INT64) >> 32
        fail_where((high & ~(SCALE_MARK >> 32) != 0) & (high != -1), word.to(INT64))
        return word.to(UINT32).bits(FLOAT32)

    fault = f"{scale.name} has the word {{0}}, whose upper half holds more than the mark in bit 46"
    with plan.once() if plan.is_constant(scale) else nullcontext():
        floats = plan.scratch(scale.shape, FLOAT32)
        map_elements(plan, unpack, [floats], [scale], fault=fault, name="unpack scales")
    return floats


def dequantising(
    scales: list[View | None], bias: View | None = None,
    then: Callable[[Value], Value] = identity, work: float = 0,
) -> Epilogue:  # fmt: skip
    """`then(sums * scales...)` in float32. An int32 bias is added first, and a float one last.

    All broadcast to the output. `work` is that of `then`.
    """
    factors = [scale for scale in scales if scale]
    count, is_early = len(factors), bias is not None and bias.dtype is INT32

    def dequantise(sums: Value, *given: Value) -> Value:
        value = (sums + given[-1].to(sums.dtype) if is_early else sums).to(FLOAT32)
        for factor in given[:count]:
            value *= factor
        return then(value + given[-1] if len(given) > count and not is_early else value)

    sources = [*factors, *filter(None, [bias])]
    return Epilogue(dequantise, sources, len(sources) + 1 + work)
