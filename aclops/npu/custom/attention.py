"""Attention for training, and its gradient.

`gen_mask_parallel` and `sync` say how to schedule a dropout mask, and `seed`, `offset` and `numels`
describe one. There is none, as `keep_prob` must be 1.
"""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, kernel, like, named, ops
from aclops.npu.functions import F

_MASKS = "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None"
_BAND = """float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
    int inner_precise=0"""
_REST = """int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None,
    int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout="",
    Tensor? sink=None"""
_REST_V3 = _REST.replace("int[]? actual", "Tensor? actual")
_GRAD_INPUTS = f"""Tensor query, Tensor key, Tensor value, Tensor dy, int head_num,
    str input_layout, *, {_MASKS}, Tensor? softmax_max=None, Tensor? softmax_sum=None,
    Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1., {_BAND}"""
# The axes that a statistic has before its last.
_STATISTICS = {
    "BSH": "BNS", "SBH": "BNS", "BSND": "BNS", "SBND": "BNS", "BNSD": "BNS", "TND": "TN",
}  # fmt: skip


def _fake(query: Any, key: Any, value: Any, head_num: int, input_layout: str) -> Any:
    layout = input_layout.upper()
    lengths = dict(zip(layout, query.shape, strict=True), N=head_num)
    shape = [*(lengths[axis] for axis in choice("input_layout", layout, _STATISTICS)), 8]
    statistic = query.new_empty(shape, dtype=torch.float32)
    out = query.new_empty((*query.shape[:-1], query.shape[-1] * value.shape[-1] // key.shape[-1]))
    return out, statistic, like(statistic), query.new_empty(0), 0, 0, 0


def _gradients(
    grad: Any, results: Any, query: Any, key: Any, value: Any, head_num: int, input_layout: str,
    *, pse: Any, atten_mask: Any, scale: float, pre_tockens: int, next_tockens: int,
    actual_seq_qlen: Any, actual_seq_kvlen: Any, sparse_mode: int,
) -> Any:  # fmt: skip
    found = ops.npu_fusion_attention_grad(
        query, key, value, grad, head_num, input_layout, pse=pse, atten_mask=atten_mask,
        softmax_max=results[1], softmax_sum=results[2], attention_in=results[0], scale_value=scale,
        pre_tockens=pre_tockens, next_tockens=next_tockens, actual_seq_qlen=actual_seq_qlen,
        actual_seq_kvlen=actual_seq_kvlen, sparse_mode=sparse_mode,
    )  # fmt: skip
    return named("query key value pse", found)


@kernel(
    f"""npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num,
    str input_layout, {_MASKS}, float scale=1., {_BAND}, {_REST}, Tensor? dropout_mask=None,
    int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)""",
    _fake,
    _gradients,
)
def _fusion_attention(
    query: Any, key: Any, value: Any, head_num: int, input_layout: str, *, pse: Any,
    atten_mask: Any, scale: float, keep_prob: float, pre_tockens: int, next_tockens: int,
    inner_precise: int, actual_seq_qlen: Any, actual_seq_kvlen: Any, sparse_mode: int,
    gen_mask_parallel: bool, sync: bool,
) -> Any:  # fmt: skip
    top, total, out = F.flash_attention_score(
        query, key, value, head_num, input_layout.upper(), pse=pse, atten_mask=atten_mask,
        scale=scale, keep_prob=keep_prob, pre_tokens=pre_tockens, next_tokens=next_tockens,
        inner_precise=inner_precise, actual_seq_qlen=actual_seq_qlen or None,
        actual_seq_kvlen=actual_seq_kvlen or None, sparse_mode=sparse_mode, implicit_mask=False,
    )  # fmt: skip
    return out, top, total, query.new_empty(0), 0, 0, 0


@kernel(
    f"""npu_fusion_attention_grad({_GRAD_INPUTS}, int seed=0, int offset=0, int numels=0, {_REST})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor)""",
    lambda query, key, value, pse: like(
        query, key, value, query.new_empty(0) if pse is None else pse, query.new_empty(0)
    ),
)
def _fusion_attention_grad(
    query: Any, key: Any, value: Any, dy: Any, head_num: int, input_layout: str, *, pse: Any,
    atten_mask: Any, softmax_max: Any, softmax_sum: Any, softmax_in: Any, attention_in: Any,
    scale_value: float, keep_prob: float, pre_tockens: int, next_tockens: int, inner_precise: int,
    actual_seq_qlen: Any, actual_seq_kvlen: Any, sparse_mode: int, gen_mask_parallel: bool,
    sync: bool,
) -> Any:  # fmt: skip
    if softmax_in is not None and softmax_in.numel():
        raise NotImplementedError("softmax_in must be empty, as npu_fusion_attention returns it")
    found = F.flash_attention_score_grad(
        query, key, value, dy, head_num, input_layout.upper(), softmax_max=softmax_max,
        softmax_sum=softmax_sum, attention_in=attention_in, pse=pse, atten_mask=atten_mask,
        scale=scale_value, keep_prob=keep_prob, pre_tokens=pre_tockens, next_tokens=next_tockens,
        inner_precise=inner_precise, actual_seq_qlen=actual_seq_qlen or None,
        actual_seq_kvlen=actual_seq_kvlen or None, sparse_mode=sparse_mode, implicit_mask=False,
    )  # fmt: skip
    return *found[:3], query.new_empty(0) if pse is None else found[3], query.new_empty(0)


def _with_lists(given: dict[str, Any]) -> dict[str, Any]:
    """The third version has the sequences' ends in tensors."""
    ends = [name for name in ("actual_seq_qlen", "actual_seq_kvlen") if given[name] is not None]
    return given | {name: given[name].tolist() for name in ends}


@composite(
    f"""npu_fusion_attention_v3(Tensor query, Tensor key, Tensor value, int head_num,
    str input_layout, {_MASKS}, float scale=1., {_BAND}, {_REST_V3})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _fusion_attention_v3(**given: Any) -> Any:
    *results, seed, offset, _ = ops.npu_fusion_attention(**_with_lists(given))
    return *results, *(results[0].new_full((1,), n, dtype=torch.int64) for n in (seed, offset))


@composite(
    f"""npu_fusion_attention_grad_v3({_GRAD_INPUTS}, Tensor? seed=None, Tensor? offset=None,
    {_REST_V3}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _fusion_attention_grad_v3(seed: Any, offset: Any, **given: Any) -> Any:
    return ops.npu_fusion_attention_grad(**_with_lists(given))


@composite(
    """npu_multi_head_attention(Tensor query, Tensor key, Tensor value, Tensor query_weight,
    Tensor key_weight, Tensor value_weight, Tensor attn_mask, Tensor out_proj_weight,
    Tensor? query_bias, Tensor? key_bias, Tensor? value_bias, Tensor? out_proj_bias,
    Tensor? dropout_mask, int attn_head_num, int attn_dim_per_head, int src_len, int tgt_len,
    float dropout_prob, bool softmax_use_float)
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _multi_head(
    attn_mask: Any, dropout_mask: Any, attn_head_num: int, attn_dim_per_head: int, src_len: int,
    tgt_len: int, dropout_prob: float, softmax_use_float: bool, **given: Any,
) -> Any:  # fmt: skip
    """The inputs have a row for each token. It also gives each step's result."""

    def project(name: str, rows: Any) -> Any:
        return ops.npu_linear(rows, given[f"{name}_weight"], given[f"{name}_bias"])

    q, k, v = (
        project(name, given[name]).view(-1, n, attn_head_num, attn_dim_per_head).transpose(1, 2)
        for name, n in (("query", tgt_len), ("key", src_len), ("value", src_len))
    )
    q = q * attn_dim_per_head**-0.5
    weights = (q @ k.mT + attn_mask).softmax(-1, torch.float32 if softmax_use_float else None)
    if dropout_mask is None:
        kept, mask = ops._npu_dropout(weights.to(q.dtype), dropout_prob)
    else:
        kept, mask = ops.npu_dropout_do_mask(weights.to(q.dtype), dropout_mask, dropout_prob)
    context = (kept @ v).transpose(1, 2).flatten(2).flatten(0, 1)
    return project("out_proj", context), mask, q, k, v, weights, kept, context
