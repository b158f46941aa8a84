"""Products with quantised weights, and fake quantisation.

The product's peers are PyTorch's own for such weights, and its float32 product on expanded ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal

_GROUP = 32  # of 4-bit weights


def _values(torch: Any, weight: Any, depth: int) -> Any:
    if weight.dtype is torch.int8:
        return weight
    values = torch.stack([(weight << 28 - 4 * k >> 28).to(torch.int8) for k in range(8)], -1)
    return values.flatten(1) if len(weight) == depth else values.transpose(1, 2).flatten(0, 1)


def _expanded(torch: Any, x: Any, weight: Any, scale: Any, *_: Any) -> Callable[[], Any]:
    values = _values(torch, weight, x.shape[1]).unflatten(0, (len(scale), -1))
    matrix, x = (values * scale.float()[:, None]).flatten(0, 1).T.contiguous(), x.float()
    return lambda: torch.nn.functional.linear(x, matrix)


def _packed(torch: Any, x: Any, weight: Any, scale: Any, *_: Any) -> Callable[[], Any]:
    """These are fast only in bfloat16."""
    values, x, scale = (
        _values(torch, weight, x.shape[1]).T.contiguous(),
        x.bfloat16(),
        scale.bfloat16(),
    )
    if weight.dtype is torch.int8:
        return lambda: torch._weight_int8pack_mm(x, values, scale[0])
    packed = torch._convert_weight_to_int4pack_for_cpu(values.int() + 8, 1)
    factors = torch.stack([scale, torch.zeros_like(scale)], -1).contiguous()
    return lambda: torch._weight_int4pack_mm_for_cpu(x, packed, _GROUP, factors)


def _product(
    rows: int, depth: int, columns: int, bits: int, by_columns: bool, dtype: str = "float16"
) -> Case:
    def arguments() -> tuple[Any, ...]:
        lines, length = (columns, depth) if by_columns else (depth, columns)
        data = np.random.default_rng(0).integers(-128, 128, (lines, length * bits // 8), np.int8)
        weight, group = (data, 0) if bits == 8 else (data.view(np.int32), _GROUP)
        x, out = normal((rows, depth), dtype), empty((rows, columns), dtype)
        scale = (normal((depth // (group or depth), columns)) / 100).astype(x.dtype)
        weight, scale = (weight.T, scale.T.copy().T) if by_columns else (weight, scale)
        return x, weight, scale, None, None, None, None, group, out

    return Case(
        f"weight_quant int{bits} {rows}x{depth}x{columns}{' transposed' * by_columns}"
        + f" {dtype}" * (dtype != "float16"),
        "aclnnWeightQuantBatchMatmulV2", arguments, prepared=(_expanded, _packed),
        flops=2 * rows * depth * columns,
    )  # fmt: skip


def _fake_arguments() -> tuple[Any, ...]:
    shape = (8, 64, 28, 28)
    factors = np.full(64, 0.02, np.float32), np.zeros(64, np.int32)
    return normal(shape), *factors, 1, -128, 127, empty(shape), empty(shape, "bool")


CASES = [
    _product(1, 4096, 4096, 8, False),
    _product(1, 4096, 4096, 4, True),
    _product(8, 2048, 2048, 8, True),
    *(_product(rows, 2048, 2048, bits, True, "bfloat16") for bits in (8, 4) for rows in (1, 4)),
    _product(8, 2048, 2048, 4, True, "bfloat16"),
    _product(1, 4096, 4096, 4, False),
    _product(1, 576, 1536, 4, True),
    _product(3, 1008, 1003, 8, True),
    _product(5, 992, 1008, 4, False),
    _product(200, 1024, 2048, 4, True),
    *(_product(rows, 1024, 2048, bits, True, "bfloat16") for bits in (8, 4) for rows in (16, 128)),
    _product(37, 1008, 1003, 8, False, "bfloat16"),
    _product(37, 992, 1008, 4, False),
    Case(
        "fake_quant per channel 8x64x28x28", "aclnnFakeQuantPerChannelAffineCachemask",
        _fake_arguments,
        torch=lambda t, *given: t.ops.aten.fake_quantize_per_channel_affine_cachemask(*given[:6]),
    ),
]  # fmt: skip
