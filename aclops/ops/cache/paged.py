"""Stores tokens in paged caches by their slots, and reads sequences back through a block table."""

from __future__ import annotations

from aclops.core.dtypes import FLOATS, INT64, INTEGERS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention.pages import list_slots
from aclops.kernels.elementwise.copy import copy, dense
from aclops.kernels.indexing.gather_scatter import gather
from aclops.kernels.indexing.linear_index import by_slots
from aclops.ops.attention.caches import INDICES
from aclops.ops.cache.slots import by_slot, store
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Updated, operator

_STORED = (*FLOATS, *INTEGERS)
_COMPRESSION = "compress_lens: UnusedView, compress_seq_offsets: UnusedView, seq_lens: UnusedView"


def _slotted(tokens: View, cache: View, mode: str) -> View:
    check_rank(tokens, 2, 3)
    same_dtype(cache, tokens)
    return by_slot(cache, mode, tokens.shape[1:])


def _scatter(slots: View, mode: str | None, *pairs: tuple[View, View]) -> Node:
    caches = [_slotted(tokens, cache, mode or "Norm") for tokens, cache in pairs]
    for tokens, _ in pairs:
        check_shape(slots, tokens.shape[:1])

    def lower(plan: Plan) -> None:
        for cache, (tokens, _) in zip(caches, pairs, strict=True):
            store(plan, cache, slots, tokens)

    return Node([], lower)


@operator(
    f"ScatterPaCache(key, keyCacheRef=key_cache, slot_mapping, {_COMPRESSION}, cache_mode?)",
    dtypes=_STORED,
    others={"slot_mapping": INDICES},
    returns="",
)
def scatter_pa_cache(
    key: View, key_cache: Updated, slot_mapping: View, cache_mode: str | None = "Norm"
) -> Node:
    """Stores each token of `key`, which is [T, N, D] or [T, N * D], in its slot of a paged cache.

    Slot s is row `s % block_size` of block `s // block_size`. A negative slot skips its token, and
    one past the cache fails at synchronise. If slots repeat, the last token stays.

    In mode "Norm" the cache is [blocks, block_size, N, D] or [blocks, block_size, N * D]. In mode
    "PA_NZ" it is [blocks, N * D / d, block_size, d] or [blocks, N, D / d, block_size, d], in a
    plain format. The tensors for compression are not supported, and must be null.
    """
    return _scatter(slot_mapping, cache_mode, (key, key_cache))


@operator(
    "ScatterPaKvCache(key, keyCacheRef=key_cache, slot_mapping, value, valueCacheRef=value_cache, "
    f"{_COMPRESSION}, cache_mode?, scatter_mode?, strides: Ints, offsets: Ints)",
    dtypes=_STORED,
    others={"slot_mapping": INDICES},
    returns="",
)
def scatter_pa_kv_cache(
    key: View, value: View, key_cache: Updated, value_cache: Updated, slot_mapping: View,
    cache_mode: str | None = "Norm", scatter_mode: str | None = "None",
) -> Node:  # fmt: skip
    """`scatter_pa_cache` for the keys and the values.

    `scatter_mode` must be "None". `strides` and `offsets` belong to the other modes.
    """
    require(
        scatter_mode in (None, "None"),
        f"scatter_mode is {scatter_mode!r}, but only 'None' has a documented meaning",
    )
    return _scatter(slot_mapping, cache_mode, (key, key_cache), (value, value_cache))


@operator(
    "GatherPaKvCache(key_cache, value_cache, block_tables, seq_lens, keyRef=key, valueRef=value, "
    "seq_offset?, cache_mode, is_seq_lens_cumsum)",
    dtypes=_STORED,
    others=dict.fromkeys(("block_tables", "seq_lens", "seq_offset"), INDICES),
    returns="",
)
def gather_pa_kv_cache(
    key_cache: View, value_cache: View, block_tables: View, seq_lens: View, key: Updated,
    value: Updated, seq_offset: View | None = None, cache_mode: str = "Norm",
    is_seq_lens_cumsum: bool = False,
) -> Node:  # fmt: skip
    """Copies sequences out of paged caches, one after another, into `key` and `value`.

    The layouts are those of `scatter_pa_cache`. `seq_lens` has each sequence's tokens, or with
    `is_seq_lens_cumsum` a 0 and then their running sums. A sequence starts with the block that
    holds its position `seq_offset`. Tokens that do not fit are left out, and rows that remain are
    left alone. A block that is out of range, or past the table, fails at synchronise.
    """
    caches = _slotted(key, key_cache, cache_mode), _slotted(value, value_cache, cache_mode)
    require(
        caches[0].shape[:2] == caches[1].shape[:2] and all(caches[0].shape[:2]),
        f"key_cache {key_cache.shape} and value_cache {value_cache.shape} must have the same "
        "blocks, and room for a token",
    )
    require(
        key.shape[0] == value.shape[0], f"key {key.shape} and value {value.shape} must start alike"
    )
    check_rank(block_tables, 2)
    check_shape(seq_lens, (block_tables.shape[0] + is_seq_lens_cumsum,))
    if seq_offset:
        check_shape(seq_offset, block_tables.shape[:1])

    def lower(plan: Plan) -> None:
        slots = plan.scratch(key.shape[:1], INT64)
        lengths, starts = (
            dense(plan, seq_lens, INT64),
            seq_offset and dense(plan, seq_offset, INT64),
        )
        list_slots(
            plan, slots, block_tables, caches[0].shape[:2], lengths, starts, is_seq_lens_cumsum
        )
        for cache, to in zip(caches, (key, value), strict=True):
            shape = to.shape[0], *cache.shape[2:]
            rows = to if to.can_reshape(shape) else dense(plan, to)
            gather(plan, rows.reshape(shape), by_slots(plan, cache, slots))
            copy(plan, to, rows)

    return Node([], lower)
