"""Attention for serving: paged and quantised caches, rotary parts and sinks."""

import random

import numpy as np
import pytest
from support import attention
from support.arrays import to_numpy, to_torch

import aclops

WINDOW = {"sparse_mode": 4, "pre_tokens": 70, "next_tokens": 0}


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def in_form(cache, form):
    """From [blocks, N, block size, D]."""
    blocks, heads, rows, size = cache.shape
    if form == 3:
        return cache.swapaxes(1, 2).reshape(blocks, rows, heads * size).copy()
    return cache.reshape(blocks, heads, rows, -1, 8).swapaxes(2, 3).copy() if form == 5 else cache


def random_call(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    batch, key_heads, group = pick.randint(1, 3), pick.choice([1, 2]), pick.choice([1, 4])
    block_size, form, size = pick.choice([1, 7, 16, 128]), pick.choice([3, 4, 5]), 32
    lengths = [pick.choice([0, 1, 64, 65, 300, 1500]) for _ in range(batch)]
    width, heads = max(lengths) // block_size + 2, key_heads * group
    table = rng.permutation(batch * width).reshape(batch, width).astype(pick.choice("iq"))
    for row, length in zip(table, lengths, strict=True):
        row[-(-length // block_size) :] = -1
    most, layout = pick.choice([1, 1, 3, 40]), pick.choice(["TND", "BSND"])
    ends = np.cumsum([pick.randint(1, most) for _ in range(batch)]).tolist()
    lead = (ends[-1],) if layout == "TND" else (batch, most)
    options = {
        "block_table": table, "block_size": block_size, "actual_seq_lengths_kv": lengths,
        "num_key_value_heads": key_heads, "softmax_lse_flag": True,
        "actual_seq_lengths": ends if layout == "TND" else None,
        **pick.choice([{}, {"sparse_mode": 3}, WINDOW]),
    }  # fmt: skip
    caches = [normal(rng, table.size, key_heads, block_size, size) for _ in range(2)]
    if pick.random() < 0.4:
        caches = [(cache * 25).astype(np.int8) for cache in caches]
        shape = pick.choice([(1,), (key_heads, 1, size)])
        for name in "key", "value":
            options[f"{name}_antiquant_scale"] = 0.04 + normal(rng, *shape) / 100
            options[f"{name}_antiquant_offset"] = normal(rng, *shape) if seed % 2 else None
    if pick.random() < 0.4:
        options["query_rope"] = normal(rng, *lead, heads, 16)
        options["key_rope"] = in_form(normal(rng, table.size, key_heads, block_size, 16), form)
    if pick.random() < 0.4:
        options["learnable_sink"] = 3 + normal(rng, heads)
    caches = [in_form(cache, form) for cache in caches]
    return (normal(rng, *lead, heads, size), *caches, heads, layout), options


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(16, 200))]
)
def test_random_calls(seed):
    args, options = random_call(seed)
    want = to_numpy(attention.fused(*to_torch(args), **to_torch(options)))
    for got, wanted in zip(aclops.fused_infer_attention_score(*args, **options), want, strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5, rtol=2e-5)


def decode(table, lengths, queries=1, blocks=4, **options):
    query, cache = np.ones((2, queries, 16), np.float32), np.ones((blocks, 8, 16), np.float32)
    return aclops.fused_infer_attention_score(
        query, cache, cache, 1, "BSH", block_table=np.array(table, np.int32),
        actual_seq_lengths_kv=lengths, **options,
    )  # fmt: skip


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("block", [-1, 4, 2**31 - 1])
def test_a_block_out_of_range_fails_only_if_it_is_needed(queries, block):
    assert (decode([[0, 1], [2, block]], [16, 8], queries) == 1).all()
    with pytest.raises(
        aclops.AclError, match=rf"block_table has the value {block}, .*4\)"
    ) as error:
        decode([[0, 1], [2, block]], [16, 9], queries)
    assert error.value.status == 507035


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": [17, 8]}, "from 0 to 16"),
        ({"lengths": None}, "needs the lengths"),
        ({"table": [[0, 1]]}, "there are 2 sequences"),
        ({"block_size": 16}, "has blocks of 8"),
        ({"blocks": 0}, "no room"),
        ({"key_antiquant_scale": np.ones(1, np.float32)}, "key is not INT8"),
        ({"query_rope": np.ones((2, 1, 8), np.float32)}, "given together"),
        ({"learnable_sink": np.ones(2, np.float32)}, "learnable_sink"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(aclops.AclError, match=message):
        decode(**{"table": [[0, 1], [2, 3]], "lengths": [8, 8]} | changes)


def test_lengths_in_a_tensor_are_checked_when_the_work_runs():
    query, cache = np.ones((1, 1, 16), np.float32), np.ones((4, 8, 1, 16), np.float32)
    with pytest.raises(aclops.AclError, match="context_lens has the value 17"):
        aclops.paged_attention(query, cache, cache, np.array([[0, 1]]), np.array([17]))


@pytest.mark.parametrize("queries", [1, 256])
def test_the_workspace_holds_no_cache_and_no_scores(queries):
    def workspace(keys):
        query, cache = np.ones((queries, 8, 64), np.float32), np.empty((keys // 64, 64, 128), "f")
        return aclops.plan(
            aclops.fused_infer_attention_score, query, cache, cache, 8, "TND",
            block_table=np.arange(keys // 64)[None], actual_seq_lengths=[queries],
            actual_seq_lengths_kv=[keys],
        ).workspace_size  # fmt: skip

    assert workspace(1 << 14) == workspace(1 << 16) < 1 << 21


def test_a_drop_mask_must_cover_the_scores():
    x, mask = np.ones((8, 2, 16), np.float32), np.zeros(8, np.uint8)
    ends = {"actual_seq_qlen": [4, 8], "actual_seq_kvlen": [4, 8]}
    assert not aclops.flash_attention_score(
        x, x, x, 2, "TND", drop_mask=mask, keep_prob=0.5, **ends
    ).out.any()
    ends = {"actual_seq_qlen": [3, 8], "actual_seq_kvlen": [3, 8]}
    with pytest.raises(aclops.AclError, match="a bit for each score"):
        aclops.flash_attention_score(x, x, x, 2, "TND", drop_mask=mask, keep_prob=0.5, **ends)
