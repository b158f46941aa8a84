"""The functions of `torch_npu` for serving, called as model servers call them."""

import runpy
import weakref
from pathlib import Path

import pytest
import torch
import torch_npu
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

torch.manual_seed(0)
r = torch.randn
QUERY, KEYS, VALUES = r(2, 4, 32), r(6, 8, 2, 32), r(6, 8, 2, 32)
TABLE = torch.tensor([[4, 0, 2], [5, 1, 3]], dtype=torch.int32)
SLOTS = torch.tensor([9, -1, 47], dtype=torch.int32)


def on(device, *tensors):
    return [tensor.to(device, copy=True) for tensor in tensors]


def attend(q, k, v, mask=0):
    """For [tokens, heads, size]."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    weights = (torch.einsum("qnd,knd->nqk", q, k) * 0.2 + mask).softmax(-1)
    return torch.einsum("nqk,knd->qnd", weights, v)


def decoded(lengths, keys=KEYS, values=VALUES):
    rows = zip(QUERY.split(1), TABLE, lengths, strict=True)
    return torch.cat(
        [
            attend(q, keys[blocks].flatten(0, 1)[:n], values[blocks].flatten(0, 1)[:n])
            for q, blocks, n in rows
        ]
    )


def same_fakes(run):
    """Gives the results on the device."""
    found = [tree_leaves(run(device)) for device in ("npu", "meta")]
    layouts = tree_map_only(torch.Tensor, lambda t: (t.shape, t.dtype), found)
    assert layouts[0] == layouts[1]
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, found[0])


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_paged_attention_takes_lengths_on_either_device(device):
    query, keys, values, table, out = on("npu", QUERY, KEYS, VALUES, TABLE, QUERY)
    lengths = torch.tensor([20, 3], dtype=torch.int32, device=device)
    torch_npu._npu_paged_attention(query, keys, values, 2, 4, 0.2, table, lengths, out)
    assert_close(out.cpu(), decoded([20, 3]))
    torch_npu._npu_paged_attention_mla(query, keys, 2, 4, 0.2, table, lengths, 8, out[..., :8])
    assert_close(out[..., :8].cpu(), decoded([20, 3], values=KEYS[..., :8]))


def test_a_bad_block_is_reported_at_the_synchronise():
    query, keys, table, out = on("npu", QUERY, KEYS, TABLE + 2, QUERY)
    torch_npu._npu_paged_attention(query, keys, keys, 2, 4, 0.2, table, torch.tensor([1, 0]), out)
    with pytest.raises(RuntimeError, match="block_table has the value 6"):
        torch.npu.synchronize()


def test_an_int8_cache_in_strips():
    scale, rounded = torch.rand(2, 1, 32) / 20, [(x * 30).to(torch.int8) for x in (KEYS, VALUES)]

    def run(device):
        caches = [torch.zeros(6, 2, 2, 8, 16, dtype=torch.int8, device=device) for _ in rounded]
        rows = on(device, *(x.flatten(0, 1) for x in rounded))
        torch_npu.npu_scatter_pa_kv_cache(*rows, *caches, torch.arange(48, device=device))
        query, table, factor = on(device, QUERY[:, :, None], TABLE, scale)
        return torch_npu.npu_fused_infer_attention_score_v2(
            query, *caches, block_table=table, block_size=8, actual_seq_kvlen=[20, 3],
            dequant_scale_key=factor, dequant_scale_value=factor, num_query_heads=4,
            num_key_value_heads=2, input_layout="BNSD", softmax_scale=0.2, return_softmax_lse=True,
        )  # fmt: skip

    assert_close(same_fakes(run)[0][:, :, 0], decoded([20, 3], *(x * scale[:, 0] for x in rounded)))


@pytest.mark.parametrize(("dtype", "hidden"), [(torch.float32, -torch.inf), (torch.bfloat16, 1)])
def test_flash_attention_masks_each_sequence(dtype, hidden):
    q, k, v = (r(12, n, 32).to(dtype) for n in (4, 2, 2))
    mask = torch.full((9, 9), hidden, dtype=dtype).triu(1)
    *given, out = on("npu", q, k, v, mask, q)
    torch_npu._npu_flash_attention(*given, torch.tensor([3, 9]), 0.2, 4, 2, out)
    parts = zip(*(x.float().split([3, 9]) for x in (q, k, v)), strict=True)
    want = [attend(*x, torch.full((len(x[0]),) * 2, -torch.inf).triu(1)) for x in parts]
    assert_close(out.cpu(), torch.cat(want).to(dtype))


def test_tokens_go_into_a_cache_and_come_back():
    tokens, want = r(3, 2, 32), KEYS.clone()
    want[1, 1], want[5, 7] = tokens[0], tokens[2]
    new, slots, keys, values, table = on("npu", tokens, SLOTS, KEYS, KEYS, TABLE)
    copies = torch_npu.npu_scatter_pa_kv_cache_functional(
        new, new, keys, values, slots, cache_mode="Norm"
    )
    assert_close(keys.cpu(), KEYS)
    torch_npu._npu_reshape_and_cache(new, new, keys, values, slots)
    alone = torch_npu.npu_scatter_pa_cache(new, slots, key_cache=KEYS.npu())
    assert all(cache.cpu().equal(want) for cache in (*copies, keys, values, alone))
    rows, lengths = on("npu", r(12, 2, 32), torch.tensor([2, 10]))
    found = torch_npu.npu_gather_pa_kv_cache_functional(keys, values, table, lengths, rows, rows)
    assert_close(found[1].cpu(), torch.cat([want[4, :2], want[5], want[1, :2]]))


@pytest.mark.parametrize("mode", ["PA_NZ", "PA_BLK_NZ"])
def test_latent_caches_in_strips_suit_attention(mode):
    kv, gamma, query, rope = r(1, 1, 11, 48), r(32), r(1, 1, 4, 32), r(1, 1, 4, 16)
    cos, sin = r(2, 1, 1, 11, 16)
    index = torch.tensor([*range(16, 24), 0, 1, 2])[:: 8 if "BLK" in mode else 1]

    def run(device):
        caches = [torch.zeros(3, 8, 1, size, device=device) for size in (16, 32)]
        given = on(device, kv, gamma, cos, sin, index)
        k_pe, latent, *rows = torch_npu.npu_kv_rmsnorm_rope_cache(
            *given, *caches, cache_mode=mode, is_output_kv=True
        )
        k_pe, latent = (cache.view(3, 1, -1, 8, 8) for cache in (k_pe, latent))
        q, q_pe, table = on(device, query, rope, torch.tensor([[2, 0]]))
        return rows, torch_npu.npu_fused_infer_attention_score(
            q, latent, latent, query_rope=q_pe, key_rope=k_pe, block_table=table, block_size=8,
            actual_seq_lengths_kv=[11], num_heads=4, num_key_value_heads=1, scale=0.2,
            input_layout="BSND_NBSD",
        )  # fmt: skip

    k_pe, latent, out, _ = same_fakes(run)
    assert_close(latent, torch.rms_norm(kv[..., :32], [32], gamma, 1e-5))
    assert_close(k_pe, torch_npu.npu_interleave_rope(*on("npu", kv[..., 32:], cos, sin)).cpu())
    keys, values = torch.cat([latent, k_pe], 3).view(11, 1, 48), latent.view(11, 1, 32)
    assert_close(out.view(1, 4, 32), attend(torch.cat([query, rope], 3)[0], keys, values))


def test_parts_of_the_keys_merge_into_the_whole():
    query, keys, values = on("npu", QUERY[None], KEYS.view(1, 48, 2, 32), VALUES.view(1, 48, 2, 32))
    settings = {"num_heads": 4, "input_layout": "BSND_BNSD", "scale": 0.2, "softmax_lse_flag": True}
    parts = [
        torch_npu.npu_fused_infer_attention_score(query, k, v, **settings)
        for k, v in zip(keys.split(20, 1), values.split(20, 1), strict=True)
    ]
    lse, outs = [lse.flatten() for _, lse in parts], [out.view(8, 32) for out, _ in parts]
    merged = torch_npu.npu_attention_update(lse, outs, 0)[0].view(4, 2, 32).transpose(0, 1)
    assert_close(merged.cpu(), attend(QUERY, KEYS.flatten(0, 1), VALUES.flatten(0, 1)))


def test_rotary_embedding_in_place_equals_mrope():
    positions, query, key, table = on("npu", torch.tensor([5, 1]), r(2, 64), r(2, 32), r(8, 16))
    want = torch_npu.npu_mrope(positions, query, key, table, 32, rotary_mode="interleave")
    turn = torch.complex(*table.cpu()[[5, 1]].chunk(2, 1))
    assert_close(
        torch.view_as_complex(want[1].cpu().view(2, 16, 2))[:, :8],
        torch.view_as_complex(key.cpu().view(2, 16, 2))[:, :8] * turn,
    )
    torch_npu._npu_rotary_embedding(positions, query, key, 32, table, False)
    assert query.equal(want[0])
    assert key.equal(want[1])


def test_dropout_rotary_parts_and_a_sink_have_gradients():
    tensors = [r(1, 2, 30, n) for n in (16, 16, 16, 8, 8)] + [r(2)]
    ours, theirs = ([x.to(d, copy=True).requires_grad_() for x in tensors] for d in ("npu", "cpu"))
    given = {"query_rope": ours[3], "key_rope": ours[4], "sink": ours[5], "keep_prob": 0.7}
    out, *_, seed, offset, count = torch_npu.npu_fusion_attention_v2(*ours[:3], 2, "BNSD", **given)
    mask = torch_npu._npu_dropout_gen_mask(out, [count], 0.3, seed, offset).cpu()
    kept = (mask[:, None] >> torch.arange(8) & 1).flatten()[:count].view(2, 30, 30)
    q, k, v, q_rope, k_rope, sink = theirs
    scores = torch.cat([q @ k.mT + q_rope @ k_rope.mT, sink.view(2, 1, 1).expand(1, 2, 30, 1)], 3)
    want = scores.softmax(3)[..., :30] * kept / 0.7 @ v
    for result in out, want:
        result.square().sum().backward()
    again = torch_npu.npu_fusion_attention_grad_v2(
        *ours[:3], 2 * out, 2, "BNSD", **given, seed=seed, offset=offset
    )
    assert_close(again[0], ours[0].grad, atol=1e-4, rtol=1e-4)
    found = [out.cpu(), *(x.grad.cpu() for x in ours)]
    assert_close(found, [want, *(x.grad for x in theirs)], atol=1e-3, rtol=1e-4)


@pytest.mark.usefixtures("no_garbage")
def test_a_graph_takes_new_lengths_and_no_more_memory():
    query, keys, values, table = on("npu", QUERY, KEYS.flatten(2), VALUES.flatten(2), TABLE)
    out, lse = torch.empty_like(query), torch.empty(1).npu()

    def attention(lengths):
        torch_npu.npu_fused_infer_attention_score.out(
            query, keys, values, block_table=table, block_size=8, input_layout="TND", num_heads=4,
            num_key_value_heads=2, actual_seq_lengths=[1, 2], actual_seq_lengths_kv=lengths,
            scale=0.2, out=[out, lse],
        )  # fmt: skip

    graph, event, side = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream, earlier = torch.npu.current_stream(), query * 2
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        attention([1, 1])
        handle = torch.npu.graph_task_group_end(stream)
        total = earlier + out
        del earlier
    reserved = set()
    for lengths in [20, 3], [21, 4], [24, 17]:
        graph.replay()
        with torch.npu.stream(side):
            torch.npu.graph_task_update_begin(side, handle)
            attention(lengths)
            torch.npu.graph_task_update_end(side)
            event.record(side)
        assert_close(total.cpu(), QUERY * 2 + decoded(lengths))
        reserved.add(torch.npu.memory_reserved())
    assert len(reserved) == 1
    recording = weakref.ref(graph._recording)
    torch.npu.synchronize()
    del graph
    assert recording() is None


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 0.01), pytest.param(torch.float16, 0.05, marks=pytest.mark.exhaustive)],
)
def test_the_example_matches_its_plain_model(dtype, tolerance):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/serve_moe.py"))
    torch.manual_seed(0)
    model, prompts = example["random_model"](dtype), [[3, 1, 4], list(range(30)), list(range(14))]
    logits = example["generate"](model, prompts, 5)
    plain = example["expected"](model, prompts, logits)
    # A last bit can tip a rounding to int8, so single logits may differ by more.
    assert (logits - plain).abs().mean() < tolerance * plain.abs().mean()
