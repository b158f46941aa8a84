"""From projections to caches: RMS norm, rotary embedding, quantisation and storing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS, INT8, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.lookup import reshaped, unravel
from aclops.kernels.iter.expression import Position, integer, positions
from aclops.ops.attention.caches import CACHED, INDICES
from aclops.ops.attention.rotary import check_angles, rotate_halves
from aclops.ops.cache.contiguous import checked_axis, store_runs
from aclops.ops.cache.slots import by_slot, check_factors, quantised, store
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Ints, Real, Updated, operator
from aclops.ops.norm.rms import rms_norm
from aclops.ops.outputs import lower_converting

_LATENT_MODES = "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"
_STRIP_BYTES = 32


def _normalised(plan: Plan, x: View, gamma: View, epsilon: View) -> View:
    """Not yet rounded to 16 bits."""
    out = plan.scratch(x.shape, x.dtype.compute)
    lower_converting(plan, rms_norm(x, x.shape[-1:], gamma, epsilon), [out])
    return out


def _turned(plan: Plan, x: View, cos: View, sin: View, *, interleaved: bool = False) -> View:
    """The first elements of each row, as many as there are angles. Likewise not rounded."""
    out, last, size = plan.scratch(x.shape, x.dtype.compute), x.ndim - 1, cos.shape[-1]
    rotate_halves(plan, out.narrow(last, 0, size), x.narrow(last, 0, size), cos, sin, interleaved)
    to, rest = (view.narrow(last, size, x.shape[-1] - size) for view in (out, x))
    copy(plan, to, rest)
    return out


def _slot_in_block(start: Value, row: Value, block_size: Value) -> Value:
    start = start.to(INT64)
    return where(start < 0, -1, unravel(start, [block_size])[0] * block_size + row)


def _slots_of_blocks(plan: Plan, index: View, batch: int, length: int, block_size: int) -> View:
    """`index` has a slot in each block that a sequence fills."""
    blocks = ceil_div(length, block_size)
    slots = plan.scratch((batch, blocks, block_size), INT64)
    starts = reshaped(plan, index, (batch, blocks, 1))
    sources: list[View | Position] = [starts, positions([block_size]), integer(block_size)]
    map_elements(plan, _slot_in_block, [slots], sources, work=10, name="slots")
    return slots.reshape((batch, blocks * block_size)).narrow(1, 0, length).named(index.name)


def _store_in_strips(plan: Plan, cache: View, slots: View, rows: View) -> None:
    """Whatever its shape says, each block holds [N * D / d, block size, d]."""
    blocks, block_size, heads, size = cache.shape
    strip = _STRIP_BYTES // cache.dtype.size
    shape = blocks, heads * size // strip, block_size, strip
    held = cache if cache.can_reshape(shape) else dense(plan, cache)
    store(plan, held.reshape(shape).move(2, 1), slots, rows)
    copy(plan, cache, held)


_LATENT = (
    "kv, gamma, cos, sin, index, kCacheRef=k_cache, ckvCacheRef=ckv_cache, k_rope_scale?, "
    "c_kv_scale?, k_rope_offset: UnusedView, c_kv_offset: UnusedView"
)
_LATENT_REST = "epsilon, cache_mode, is_output_kv, k_rope: Out?, c_kv: Out?"


@operator(
    f"KvRmsNormRopeCache({_LATENT}, {_LATENT_REST})",
    f"KvRmsNormRopeCacheV2({_LATENT}, v?, {_LATENT_REST})",
    dtypes=FLOATS,
    others={"index": INDICES, "k_cache": CACHED, "ckv_cache": CACHED},
    returns="k_rope, c_kv",
)
def kv_rms_norm_rope_cache(
    kv: View, gamma: View, cos: View, sin: View, index: View, k_cache: Updated, ckv_cache: Updated,
    *, k_rope_scale: View | None = None, c_kv_scale: View | None = None, v: View | None = None,
    epsilon: Real = 1e-5, cache_mode: str = "PA", is_output_kv: bool = False,
) -> Node:  # fmt: skip
    """Fills the two caches of multi-head latent attention from `kv`, which is [B, N, S, D].

    The first elements of a row, as many as `gamma` has, are RMS-normalised into `ckv_cache`. The
    others go through `interleave_rope` into `k_cache`. With `v`, the whole row is normalised, its
    first elements are turned, and `ckv_cache` gets `v`. `is_output_kv` also gives both as results.

    The caches are [blocks, block_size, N, size]. An INT8 one gets `row * scale`, rounded.

    | `cache_mode` | `index` has | A block holds |
    |---|---|---|
    | PA, PA_BNSD | a slot for each token | rows |
    | PA_NZ | likewise | strips of 32 bytes, as [N * size / d, block_size, d] |
    | PA_BLK_BNSD, PA_BLK_NZ | a slot in each block that a sequence fills | rows; strips |

    Slots are as in `scatter_pa_cache`. The mode "Norm" and the offsets have no documented meaning,
    and are refused.
    """
    require(
        cache_mode in _LATENT_MODES,
        f"cache_mode is {cache_mode!r}, but only {_LATENT_MODES} have a documented meaning",
    )
    for view in (kv, k_cache, ckv_cache):
        check_rank(view, 4)
    check_rank(gamma, 1)
    check_rank(cos, 4)
    (batch, heads, length, width), block_size = kv.shape, k_cache.shape[1]
    latent, turned = gamma.size, cos.shape[3]
    require(
        latent == width >= turned if v else latent + turned == width,
        f"gamma {gamma.shape} and cos {cos.shape} do not fit the rows of kv {kv.shape}",
    )
    check_angles(kv.narrow(3, 0, turned), cos, sin)
    if v:
        check_shape(v, (batch, heads, length, *v.shape[-1:]))
    sizes = (width, v.shape[3]) if v else (turned, latent)
    caches, scales = (k_cache, ckv_cache), (k_rope_scale, c_kv_scale)
    for cache, size, scale in zip(caches, sizes, scales, strict=True):
        check_shape(cache, (*k_cache.shape[:2], heads, size))
        check_factors(cache, kv, (heads, size), scale, None)
        fits = "NZ" not in cache_mode or not size * cache.dtype.size % _STRIP_BYTES
        require(fits and block_size, f"{cache.name} {cache.shape} cannot be cut into its strips")
    count = batch * (ceil_div(length, block_size) if "BLK" in cache_mode else length)
    require(index.size == count, f"index has shape {index.shape}, but must have {count} elements")

    def lower(plan: Plan, *outputs: View | None) -> None:
        normalised = _normalised(plan, kv.narrow(3, 0, latent), gamma, epsilon)
        keys = normalised if v else kv.narrow(3, latent, turned)
        found = _turned(plan, keys, cos, sin, interleaved=True), v or normalised
        is_by_block = "BLK" in cache_mode
        slots = _slots_of_blocks(plan, index, batch, length, block_size) if is_by_block else index
        slots = reshaped(plan, slots, (batch * length,))
        for rows, cache, scale, out in zip(found, caches, scales, outputs, strict=True):
            if out:
                copy(plan, out, rows)
            rows = quantised(plan, rows.move(2, 1), cache.shape[2:], scale, None, divides=False)
            (_store_in_strips if "NZ" in cache_mode else store)(plan, cache, slots, rows)

    results = [Result((*kv.shape[:3], n), kv.dtype) if is_output_kv else None for n in sizes]
    return Node(results, lower, widens=True)


def _heads(x: View, counts: Sequence[int], size: int) -> list[View]:
    """Cuts the last axis into the heads of the query, the key and the value."""
    heads = x.split(x.ndim - 1, sum(counts), size)
    return [heads.narrow(x.ndim - 1, sum(counts[:k]), count) for k, count in enumerate(counts)]


@operator(
    "QkvRmsNormRopeCache(qkv, q_gamma, k_gamma, cos, sin, index, qOutRef=q_out, kCacheRef=k_cache, "
    "vCacheRef=v_cache, k_scale?, v_scale?, k_offset?, v_offset?, qkv_size, head_nums, epsilon, "
    "cache_mode, query: Out?, key: Out?, value: Out?)",
    dtypes=FLOATS,
    others={"index": INDICES, "k_cache": CACHED, "v_cache": CACHED},
    returns="query, key, value",
)
def qkv_rms_norm_rope_cache(
    qkv: View, q_gamma: View, k_gamma: View, cos: View, sin: View, index: View, q_out: Updated,
    k_cache: Updated, v_cache: Updated, qkv_size: Ints, head_nums: Ints, *,
    k_scale: View | None = None, v_scale: View | None = None, k_offset: View | None = None,
    v_offset: View | None = None, epsilon: Real = 1e-6, cache_mode: str = "PA_NZ",
) -> Node:  # fmt: skip
    """Cuts `qkv` into heads, normalises and turns the query's and the key's, and fills the caches.

    `qkv_size` is [B, S, heads, D], `qkv` is [B * S, heads * D], and `head_nums` counts the heads of
    the query, the key and the value. `cos` and `sin` are [B * S, D], and pair the halves of a head.

    The query goes to `q_out`. The key and the value go to the slots `index`, as in
    `scatter_pa_cache`; an INT8 cache gets `row / scale + offset`, rounded. The results are all
    three before quantisation, and C may pass nulls for them.
    """
    require(
        len(qkv_size) == 4 and len(head_nums) == 3 and min(*qkv_size, *head_nums) >= 0
        and qkv_size[2] == sum(head_nums),
        f"qkv_size is {qkv_size} and head_nums {head_nums}, but they must be "
        "(B, S, heads, D), and three counts with that sum",
    )  # fmt: skip
    tokens, size = qkv_size[0] * qkv_size[1], qkv_size[3]
    for view, shape in (
        (qkv, (tokens, qkv_size[2] * size)), (q_gamma, (size,)), (k_gamma, (size,)),
        (cos, (tokens, size)), (sin, (tokens, size)), (index, (tokens,)),
        (q_out, (tokens, head_nums[0] * size)),
    ):  # fmt: skip
        check_shape(view, shape)
    parts, angles = _heads(qkv, head_nums, size), (cos.unsqueeze(1), sin.unsqueeze(1))
    check_angles(parts[0], *angles)
    stored = [(k_cache, k_scale, k_offset), (v_cache, v_scale, v_offset)]
    caches = []
    for part, (cache, *factors) in zip(parts[1:], stored, strict=True):
        check_factors(cache, qkv, part.shape[1:], *factors)
        caches.append(by_slot(cache, cache_mode, part.shape[1:]))

    def lower(plan: Plan, *outputs: View | None) -> None:
        found = [
            _turned(plan, _normalised(plan, part, gamma, epsilon), *angles)
            for part, gamma in zip(parts, (q_gamma, k_gamma), strict=False)
        ] + parts[2:]
        for out, rows in zip((q_out, *outputs), (found[0], *found), strict=True):
            if out:
                copy(plan, out.split(1, *rows.shape[1:]), rows)
        for rows, cache, (_, scale, offset) in zip(found[1:], caches, stored, strict=True):
            rows = quantised(plan, rows, rows.shape[1:], scale, offset, divides=True)
            store(plan, cache, index, rows)

    results = [Result((tokens, count * size), qkv.dtype, optional=True) for count in head_nums]
    return Node(results, lower, widens=True)


def _dequantise(x: Value, *scales: Value) -> Value:
    dtype = scales[0].dtype
    return math.prod((scale.to(dtype) for scale in scales), start=x.to(dtype))


@operator(
    "DequantRopeQuantKvcache(x, cos, sin, kCacheRef=k_cache, vCacheRef=v_cache, indices, scale_k, "
    "scale_v, offset_k?, offset_v?, weight_scale?, activation_scale?, bias: UnusedView, "
    "size_splits, quant_mode, input_layout, kv_output, cache_mode, query: Out, key: Out?, "
    "value: Out?)",
    dtypes=FLOATS,
    others={"x": (*FLOATS, INT32), "indices": INDICES, "k_cache": (INT8,), "v_cache": (INT8,)},
    returns="query, key, value",
)
def dequant_rope_quant_kvcache(
    x: View, cos: View, sin: View, k_cache: Updated, v_cache: Updated, indices: View,
    scale_k: View, scale_v: View, size_splits: Ints, *, offset_k: View | None = None,
    offset_v: View | None = None, weight_scale: View | None = None,
    activation_scale: View | None = None, quant_mode: str = "static", input_layout: str = "BSND",
    kv_output: bool = False, cache_mode: str = "contiguous",
) -> Node:  # fmt: skip
    """Cuts `x` into query, key and value, turns the first two, and fills two INT8 caches.

    `x` is [B, S, H], or [B, H] for one token each, and `size_splits` cuts H. INT32 is first
    multiplied by `weight_scale`, of [H], and by any `activation_scale`, with one for each token.
    `cos` and `sin` are [B, S, 1, D] or [B, D], and pair the halves of a head.

    The caches are [B, positions, N, D]. They get `row * scale + offset`, rounded, from the
    positions `indices` on. The result is the query, [B, S, N, D] or [B, N, D], and with `kv_output`
    also the key and the value. `bias`, and other modes and layouts than the defaults, have no
    documented meaning and are refused.
    """
    for name, given, only in (
        ("quant_mode", quant_mode, "static"), ("input_layout", input_layout, "BSND"),
        ("cache_mode", cache_mode, "contiguous"),
    ):  # fmt: skip
        require(given == only, f"{name} is {given!r}, but only {only!r} has a documented meaning")
    check_rank(x, 2, 3)
    check_rank(k_cache, 4)
    size, lead = k_cache.shape[3], x.shape[:-1]
    require(
        size and len(size_splits) == 3 and sum(size_splits) == x.shape[-1]
        and all(n >= 0 and not n % size for n in size_splits),
        f"size_splits is {size_splits}, but must cut x {x.shape} in three, into heads of {size}",
    )  # fmt: skip
    require(
        (x.dtype is INT32) == bool(weight_scale) and (weight_scale or not activation_scale),
        "an x of INT32 needs weight_scale, and any other takes neither that nor activation_scale",
    )
    for scale, count in (weight_scale, x.shape[-1]), (activation_scale, math.prod(lead)):
        if scale:
            require(scale.size == count, f"{scale.name} {scale.shape} must have {count} elements")
    counts, rows = [n // size for n in size_splits], x if x.ndim == 3 else x.unsqueeze(1)
    cos, sin = (v.unsqueeze(1).unsqueeze(1) if v.ndim == 2 else v for v in (cos, sin))
    parts = _heads(rows, counts, size)
    check_angles(parts[0].narrow(2, 0, 1), cos, sin)
    stored = [(k_cache, scale_k, offset_k), (v_cache, scale_v, offset_v)]
    for part, (cache, *factors) in zip(parts[1:], stored, strict=True):
        checked_axis(cache.shape, indices, part, 1)
        check_factors(cache, x, part.shape[2:], *factors)

    def lower(plan: Plan, *outputs: View | None) -> None:
        real = rows
        if weight_scale:
            scales = [reshaped(plan, weight_scale, x.shape[-1:])]
            if activation_scale:
                scales.append(reshaped(plan, activation_scale, (*rows.shape[:2], 1)))
            real = plan.scratch(rows.shape, cos.dtype.compute)
            map_elements(plan, _dequantise, [real], [rows, *scales], work=3, name="dequantise")
        query, key, value = _heads(real, counts, size)
        found = _turned(plan, query, cos, sin), _turned(plan, key, cos, sin), value
        for out, part in zip(outputs, found, strict=True):
            if out:
                copy(plan, out if x.ndim == 3 else out.unsqueeze(1), part)
        for part, (cache, scale, offset) in zip(found[1:], stored, strict=True):
            part = quantised(plan, part, part.shape[2:], scale, offset, divides=False)
            store_runs(plan, cache, indices, part, 1)

    results = [Result((*lead, count, size), cos.dtype) for count in counts]
    return Node(results if kv_output else [results[0], None, None], lower, widens=True)
