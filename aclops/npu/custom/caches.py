"""Filling and reading KV caches. A `_functional` form works on copies, and returns them."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import choice, composite, kernel, like, ops, optional
from aclops.npu.functions import F


def _nothing() -> None:
    """The fake of an operator that only writes its arguments."""


def cache_mode_of(cache: Any, tokens: Any) -> str:
    """An NPU tells strips by the tensor's format. There is none here, so its shape must."""
    row, held = tokens.shape[1:], cache.shape[2:]
    return (
        "Norm"
        if (row == held if len(row) == len(held) else row.numel() == held.numel())
        else "PA_NZ"
    )


def _plain(schema: str) -> str:
    """Without the marks of the arguments that are written."""
    return schema.replace("(a!)", "").replace("(b!)", "").replace("(c!)", "")


def _on_copies(op: Any, given: dict[str, Any], names: str) -> tuple[Any, ...]:
    """The operator's results, and then the copies."""
    copies = {name: given[name].clone() for name in names.split()}
    return *(op(**given | copies) or ()), *copies.values()


_COMPRESSION = optional("compress_lens compress_seq_offsets seq_lens")
_SCATTER = f"""Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
    Tensor slot_mapping, *, {_COMPRESSION}, str? cache_mode='PA_NZ'"""
_GATHER = """Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor seq_lens,
    Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, bool is_seq_lens_cumsum=False"""


@kernel(
    f"""npu_scatter_pa_cache.value(Tensor key, Tensor slot_mapping, *, {_COMPRESSION},
    Tensor(a!) key_cache) -> Tensor(a!)""",
    lambda key_cache: key_cache,
)
def _scatter_one(key: Any, slot_mapping: Any, key_cache: Any) -> Any:
    F.scatter_pa_cache(key, key_cache, slot_mapping)
    return key_cache


@kernel(f"npu_scatter_pa_kv_cache({_SCATTER}) -> ()", _nothing)
def _scatter_two(
    key: Any, value: Any, key_cache: Any, value_cache: Any, slot_mapping: Any, cache_mode: Any
) -> None:
    F.scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, cache_mode)


@composite(f"npu_scatter_pa_kv_cache_functional({_plain(_SCATTER)}) -> (Tensor, Tensor)")
def _scatter_into_copies(**given: Any) -> Any:
    return _on_copies(ops.npu_scatter_pa_kv_cache, given, "key_cache value_cache")


@kernel(f"npu_gather_pa_kv_cache({_GATHER}) -> ()", _nothing)
def _gather(
    key_cache: Any, value_cache: Any, block_tables: Any, seq_lens: Any, key: Any, value: Any,
    seq_offset: Any, is_seq_lens_cumsum: bool,
) -> None:  # fmt: skip
    F.gather_pa_kv_cache(
        key_cache, value_cache, block_tables, seq_lens, key, value, seq_offset,
        cache_mode_of(key_cache, key), is_seq_lens_cumsum,
    )  # fmt: skip


@composite(f"npu_gather_pa_kv_cache_functional({_plain(_GATHER)}) -> (Tensor, Tensor)")
def _gather_into_copies(**given: Any) -> Any:
    return _on_copies(ops.npu_gather_pa_kv_cache, given, "key value")


_RUNS = "Tensor indices, Tensor updates"
_QUANT = f"""{_RUNS}, Tensor quant_scales, Tensor? quant_zero_points=None, int axis=-2,
    int quant_axis=-1, str reduce='update', int? dst_type=None, str? round_mode='rint'"""
_LISTED = f"{_RUNS}, Tensor? mask=None, str reduce='update', int axis=-2"


@kernel(f"scatter_update_(Tensor(a!) self, {_RUNS}, int axis) -> Tensor(a!)", lambda self: self)
def _update(self: Any, indices: Any, updates: Any, axis: int) -> Any:
    F.scatter_update(self, indices, updates, axis)
    return self


@composite(f"scatter_update(Tensor self, {_RUNS}, int axis) -> Tensor")
def _updated(self: Any, **given: Any) -> Any:
    return ops.scatter_update_(self.clone(), **given)


@kernel(f"npu_quant_scatter_(Tensor(a!) self, {_QUANT}) -> Tensor(a!)", lambda self: self)
def _quant_scatter(
    self: Any, indices: Any, updates: Any, quant_scales: Any, quant_zero_points: Any, axis: int,
    quant_axis: int, dst_type: Any, round_mode: Any,
) -> Any:  # fmt: skip
    choice("dst_type", dst_type, {None: "int8", 1: "int8"})
    F.quant_scatter(
        self, indices, updates, quant_scales, quant_zero_points, axis, quant_axis,
        round_mode=round_mode or "rint",
    )  # fmt: skip
    return self


@composite(f"npu_quant_scatter(Tensor self, {_QUANT}) -> Tensor")
def _quant_scattered(self: Any, **given: Any) -> Any:
    return ops.npu_quant_scatter_(self.clone(), **given)


@kernel(f"npu_scatter_list_(Tensor(a!)[] self, {_LISTED}) -> ()", _nothing)
def _scatter_list(self: Any, indices: Any, updates: Any, mask: Any, reduce: str, axis: int) -> None:
    F.scatter_list(self, indices, updates, mask, reduce, axis)


@composite(f"npu_scatter_list(Tensor[] self, {_LISTED}) -> Tensor[]")
def _scattered_list(self: Any, **given: Any) -> Any:
    copies = [tensor.clone() for tensor in self]
    ops.npu_scatter_list_(copies, **given)
    return copies


_LATENT = f"""Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index, Tensor(a!) k_cache,
    Tensor(b!) ckv_cache, *, {optional("k_rope_scale c_kv_scale k_rope_offset c_kv_offset v")},
    float epsilon=1e-5, str cache_mode='Norm', bool is_output_kv=False"""
_LATENT_V2 = f"{_LATENT}, int? k_cache_dtype=None, int? ckv_cache_dtype=None"


@kernel(
    f"npu_kv_rmsnorm_rope_cache_v2({_LATENT_V2}) -> (Tensor, Tensor)",
    lambda kv, k_cache, ckv_cache: tuple(
        kv.new_empty((*kv.shape[:3], cache.shape[3])) for cache in (k_cache, ckv_cache)
    ),
)
def _latent(
    kv: Any, gamma: Any, cos: Any, sin: Any, index: Any, k_cache: Any, ckv_cache: Any, *,
    k_rope_scale: Any, c_kv_scale: Any, v: Any, epsilon: float, cache_mode: str, is_output_kv: bool,
) -> Any:  # fmt: skip
    """Without `is_output_kv` the results may hold anything, so they hold the same."""
    found = F.kv_rms_norm_rope_cache(
        kv, gamma, cos, sin, index, k_cache, ckv_cache, k_rope_scale=k_rope_scale,
        c_kv_scale=c_kv_scale, v=v, epsilon=epsilon, cache_mode=cache_mode, is_output_kv=True,
    )  # fmt: skip
    return tuple(found)


@composite(f"npu_kv_rmsnorm_rope_cache({_LATENT}) -> (Tensor(a!), Tensor(b!), Tensor, Tensor)")
def _latent_with_caches(**given: Any) -> Any:
    return given["k_cache"], given["ckv_cache"], *ops.npu_kv_rmsnorm_rope_cache_v2(**given)


@composite(
    f"""npu_kv_rmsnorm_rope_cache_v2_functional({_plain(_LATENT_V2)})
    -> (Tensor, Tensor, Tensor, Tensor)"""
)
def _latent_into_copies(**given: Any) -> Any:
    return _on_copies(ops.npu_kv_rmsnorm_rope_cache_v2, given, "k_cache ckv_cache")


_QKV = f"""Tensor qkv, Tensor q_gamma, Tensor k_gamma, Tensor cos, Tensor sin, Tensor index,
    Tensor(a!) q_out, Tensor(b!) k_cache, Tensor(c!) v_cache, int[4] qkv_size, int[3] head_nums, *,
    {optional("k_scale v_scale k_offset v_offset")}, float epsilon=1e-6, str cache_mode='PA_NZ',
    bool is_output_qkv=False"""


@kernel(
    f"npu_qkv_rms_norm_rope_cache({_QKV}) -> (Tensor, Tensor, Tensor)",
    lambda qkv, qkv_size, head_nums, is_output_qkv: (
        like(*qkv.split([n * qkv_size[3] for n in head_nums], 1)) if is_output_qkv else (None,) * 3
    ),
)
def _qkv(is_output_qkv: bool, **given: Any) -> Any:
    found = F.qkv_rms_norm_rope_cache(**given)
    return tuple(found) if is_output_qkv else (None,) * 3


@composite(
    f"""npu_qkv_rms_norm_rope_cache_functional({_plain(_QKV)})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _qkv_into_copies(**given: Any) -> Any:
    return _on_copies(ops.npu_qkv_rms_norm_rope_cache, given, "q_out k_cache v_cache")


_ROPE_QUANT = f"""Tensor x, Tensor cos, Tensor sin, Tensor(a!) k_cache, Tensor(b!) v_cache,
    Tensor indices, Tensor scale_k, Tensor scale_v, int[3] size_splits, *,
    {optional("offset_k offset_v")}"""
_ROPE_QUANT_REST = """int quant_mode=0, str input_layout="BSND", bool kv_output=False,
    str cache_mode="contiguous") -> (Tensor, Tensor, Tensor, Tensor(a!), Tensor(b!))"""


def _fake_heads(
    x: Any, cos: Any, k_cache: Any, v_cache: Any, size_splits: Any, kv_output: bool
) -> Any:
    size = k_cache.shape[3]
    shapes = [(*x.shape[:-1], n // size, size) for n in size_splits]
    return *map(cos.new_empty, shapes if kv_output else [shapes[0], 0, 0]), k_cache, v_cache


@kernel(
    f"""npu_dequant_rope_quant_kvcache({_ROPE_QUANT},
    {optional("weight_scale activation_scale bias")}, {_ROPE_QUANT_REST}""",
    _fake_heads,
)
def _dequant_rope_quant(bias: Any, quant_mode: int, **given: Any) -> Any:
    if bias is not None:
        raise NotImplementedError("aclops does not support bias of npu_dequant_rope_quant_kvcache")
    mode = choice("quant_mode", quant_mode, {0: "static"})
    found = F.dequant_rope_quant_kvcache(**given, quant_mode=mode)
    results = found if given["kv_output"] else (found, found.new_empty(0), found.new_empty(0))
    return *results, given["k_cache"], given["v_cache"]


@composite(f"npu_rope_quant_kvcache({_ROPE_QUANT}, {_ROPE_QUANT_REST}")
def _rope_quant(**given: Any) -> Any:
    return ops.npu_dequant_rope_quant_kvcache(**given)
