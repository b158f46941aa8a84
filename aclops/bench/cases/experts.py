"""Grouped products, and a whole layer of experts, for decoding and for prompts.

PyTorch loops over the experts that have tokens. It gets the weights in both orientations, and those
of 8 or 16 bits also as float32, which is faster where it lacks kernels for them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import aclops
from aclops.bench.case import Case, CompiledCase, empty, has_bfloat16, integers, normal

_GROUPED: dict[str, Any] = {"split_item": 3, "group_type": 0, "group_list_type": 1}
_FORMS = [(by_columns, widens) for by_columns in (False, True) for widens in (False, True)]


def _weights(shape: tuple[int, int, int], dtype: str, how: str, seed: int = 0) -> Any:
    stored = shape if how == "NN" else (shape[0], shape[2], shape[1])
    if dtype == "int8":
        values = np.random.default_rng(seed).integers(-128, 128, stored, np.int8)
    else:
        values = (normal(stored, seed=seed) / shape[1] ** 0.5).astype(empty(0, dtype).dtype)
    return values if how == "NN" else values.mT


def _in_form(torch: Any, weight: Any, by_columns: bool, widens: bool) -> Any:
    """Without the CPU's instructions for a dtype, PyTorch would take seconds."""
    is_fast = {torch.bfloat16: has_bfloat16(torch), torch.int8: torch.cpu._is_vnni_supported()}
    weight = weight.float() if widens or not is_fast.get(weight.dtype) else weight
    return (weight.mT.contiguous().mT if by_columns else weight.contiguous()).unbind()


def _each_group(torch: Any, x: Any, weights: Any, counts: list[int]) -> Any:
    is_whole = weights[0].dtype is torch.int8
    x, multiply = x.to(weights[0].dtype), torch._int_mm if is_whole else torch.mm
    out = x.new_empty((len(x), weights[0].shape[1]), dtype=torch.int32 if is_whole else None)
    for rows, weight, part in zip(x.split(counts), weights, out.split(counts), strict=True):
        if len(rows):
            multiply(rows, weight, out=part)
    return out


def _looped(form: tuple[bool, bool], torch: Any, *arguments: Any) -> Callable[[], Any]:
    (x,), (weight,), _, scale, _, _, _, tokens, counts = arguments[:9]
    weights, dtype = _in_form(torch, weight, *form), arguments[-3][0].dtype

    def run() -> Any:
        out = _each_group(torch, x, weights, counts.tolist())
        if scale:
            out = scale[0].repeat_interleave(counts, 0).mul_(out).mul_(tokens[0][:, None])
        return out.to(dtype)

    return run


def _natively(torch: Any, x: Any, weight: Any, *others: Any) -> Any:
    return torch.nn.functional.grouped_mm(x[0], weight[0], offs=others[6].cumsum(0).int())


def _product(dtype: str, rows: int, experts: int, depth: int, columns: int, how: str) -> Case:
    def arguments() -> tuple[Any, ...]:
        counts = np.bincount(integers(rows, experts), minlength=experts)
        x, scale, tokens, result = normal((rows, depth), dtype), None, None, dtype
        if dtype == "int8":
            x, result = _weights((1, rows, depth), dtype, "NN")[0], "bfloat16"
            scale, tokens = [normal((experts, columns))], [normal(rows)]
        operands = [x], [_weights((experts, depth, columns), dtype, how)], None, scale
        rest = counts, None, None, None, 3, 0, 1, 0, [empty((rows, columns), result)], None, None
        return *operands, None, None, None, tokens, *rest

    forms = [form for form in _FORMS if not (form[1] and dtype == "float32")]
    return Case(
        f"grouped_matmul {dtype} {rows}x{depth}x{columns} in {experts} {how}",
        "aclnnGroupedMatmulV4", arguments, torch=_natively if dtype == "float32" else None,
        prepared=tuple(partial(_looped, form) for form in forms), flops=2 * rows * depth * columns,
    )  # fmt: skip


def _layer(k: int, x: Any, logits: Any, up: Any, down: Any, *scales: Any) -> Any:
    weights, chosen = aclops.moe_gating_top_k_softmax_v2(logits, k=k, renorm=1)
    rows, places, counts, *tokens = aclops.moe_init_routing_v3(
        x, chosen, expert_num=len(up), expert_tokens_num_type=1, expert_tokens_num_flag=True,
        quant_mode=1 if scales else -1,
    )  # fmt: skip
    if scales:
        given = rows, [up], [scales[0]], tokens[0], counts
        rows, own = aclops.grouped_matmul_swiglu_quant(*given, group_list_type=1)
        factors: dict[str, Any] = {"scale": [scales[1]], "per_token_scale": [own]}
    else:
        (rows,) = aclops.grouped_matmul([rows], [up], group_list=counts, **_GROUPED)
        rows, factors = aclops.swi_glu(rows), {}
    (rows,) = aclops.grouped_matmul([rows], [down], group_list=counts, **factors, **_GROUPED)
    return aclops.moe_finalize_routing(rows, places, scales=weights, drop_pad_mode=2)


def _torch_layer(
    k: int, form: tuple[bool, bool], torch: Any, x: Any, logits: Any, *others: Any
) -> Callable[[], Any]:
    *given, _ = others
    matrices, scales = [_in_form(torch, weight, *form) for weight in given[:2]], given[2:]

    def product(rows: Any, n: int, expert: int) -> Any:
        weight = matrices[n][expert]
        if not scales:
            return rows @ weight
        steps = rows.abs().amax(1, keepdim=True).div_(127)
        levels = (rows / steps).round_()
        sums = (
            levels @ weight if weight.is_floating_point() else torch._int_mm(levels.char(), weight)
        )
        return (sums * scales[n][expert]).mul_(steps)

    def run() -> Any:
        top, chosen = logits.topk(k)
        order, out = chosen.flatten().argsort(), torch.zeros_like(x)
        counts = chosen.flatten().bincount(minlength=logits.shape[1]).tolist()
        weights = top.softmax(1).flatten()[order, None].split(counts)
        for expert, tokens in enumerate((order // k).split(counts)):
            if counts[expert]:
                gate, up = product(x.index_select(0, tokens), 0, expert).chunk(2, 1)
                rows = product(torch.nn.functional.silu(gate).mul_(up), 1, expert)
                out.index_add_(0, tokens, rows.mul_(weights[expert]))
        return out

    return run


def _whole_layer(dtype: str, tokens: int, how: str) -> Case:
    """The proportions of a fine-grained model: 4 of 32 experts, each half as wide as a token."""
    experts, k, width, inner, is_whole = 32, 4, 1024, 512, dtype == "int8"

    def arguments() -> tuple[Any, ...]:
        shapes = (experts, width, 2 * inner), (experts, inner, width)
        weights = [_weights(shape, dtype, how, seed) for seed, shape in enumerate(shapes)]
        scales = [normal(shape[::2]) / 2000 for shape in shapes if is_whole]
        given = normal((tokens, width)), normal((tokens, experts), seed=1)
        return *given, *weights, *scales, empty((tokens, width))

    return CompiledCase(
        f"expert_layer {dtype} {tokens} tokens {how}", "", arguments,
        function=lambda *given: _layer(k, *given), tolerance=0.01 if is_whole else None,
        prepared=tuple(partial(_torch_layer, k, f) for f in _FORMS if is_whole or not f[1]),
        flops=6 * tokens * k * width * inner,
    )  # fmt: skip


CASES = [
    *(
        _product(dtype, rows, 16, 1024, 1536, how)
        for dtype in ("float32", "bfloat16", "int8")
        for rows, how in ((8, "NN"), (64, "NT"), (256, "NN"), (2048, "NT"))
    ),
    *(
        _whole_layer(dtype, tokens, how)
        for dtype in ("float32", "int8")
        for tokens, how in ((1, "NT"), (16, "NN"), (128, "NT"), (512, "NN"))
    ),
]
