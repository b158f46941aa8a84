"""What torch_npu and ggml mean by the options of attention."""

import numpy as np
import pytest
from support import attention
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, each, to_numpy, to_torch
from support.attention import NO_LIMIT, TRIANGLE
from support.phases import run

import aclops
from aclops import AclError

make = Maker("float32")


def three(queries, keys, batch=2):
    return [make((batch, 2, n, 24), -1, 1) for n in (queries, keys, keys)]


def by_definition(query, key, value, added=0.0, scale=24**-0.5):
    powers = np.exp(query.astype(float) @ key.mT * scale + added)
    return (powers / powers.sum(-1, keepdims=True) @ value).astype(np.float32)


@pytest.mark.parametrize("queries", [2, 33])
def test_only_training_scales_the_bias(queries):
    given, bias = three(queries, 40), make((2, 2, queries, 40), -3, 3)
    options = {"num_heads": 2, "input_layout": "BNSD", "scale": 0.25}
    got = aclops.flash_attention_score(*given, **options, pse=bias).out
    assert_close(got, by_definition(*given, bias * 0.25, 0.25))
    unscaled = by_definition(*given, bias, 0.25)
    got = aclops.flash_attention_score(*given, **options, pse=bias, scale_pse=False).out
    assert_close(got, unscaled)
    assert_close(aclops.prompt_flash_attention(*given, **options, pse_shift=bias), unscaled)


@pytest.mark.parametrize(
    "options",
    [
        {"atten_mask": np.zeros((2, 40), bool), "next_tokens": 0},
        {"sparse_mode": 1},
        {"sparse_mode": 2},
        {"sparse_mode": 3, "atten_mask": TRIANGLE},
        {"sparse_mode": 4, "pre_tokens": 4, "next_tokens": 0},
        {"actual_seq_lengths": [40, 0, 7]},
    ],
)
def test_a_new_token_sees_every_key(options):
    given = three(1, 40)
    got = aclops.fused_infer_attention_score(*given, 2, "BNSD", **options)
    assert_close(got, by_definition(*given))


@pytest.mark.parametrize("queries", [1, 33])
def test_padded_biases_masks_and_lists(queries):
    query, key, value = three(queries, 40)
    rows = 48 if queries > 1 else 1
    bias, mask = make((1, 2, rows, 64), -3, 3), make((2, 1, rows, 64), dtype="bool")
    bias[..., queries:, :] = bias[..., 40:] = np.nan
    got = aclops.fused_infer_attention_score(
        query, key, value, 2, "BNSD", pse_shift=bias, atten_mask=mask,
        actual_seq_lengths_kv=[30, 30, 999, -1],
    )  # fmt: skip
    added = np.where(mask, -np.inf, bias)[..., :queries, :30]
    assert_close(got, by_definition(query, key[:, :, :30], value[:, :, :30], added))


def laid_out(array, layout):
    if "B" not in layout:
        array, layout = array[0], layout.replace("T", "S")
    axes = layout.replace("H", "ND")
    array = np.einsum(f"{'BNSD'[4 - array.ndim :]}->{axes}", array)
    return array.reshape(*array.shape[:2], -1) if "H" in layout else array


@pytest.mark.parametrize(
    "layout",
    ["BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "NSD", "NTD",
     "NTD_TND", "TND_NTD"],
)  # fmt: skip
def test_layouts(layout):
    names, given = layout.split("_"), three(33, 40, 3 if "B" in layout else 1)
    out, lse = aclops.fused_infer_attention_score(
        *(laid_out(x, names[0]) for x in given), 2, layout, softmax_lse_flag=True,
        actual_seq_lengths=[33], actual_seq_lengths_kv=[40],
    )  # fmt: skip
    assert_close(out, laid_out(by_definition(*given), names[-1]))
    want = np.log(np.exp(given[0] @ given[1].mT * 24**-0.5).sum(-1, keepdims=True))
    assert_close(lse, laid_out(want, "TND" if "T" in layout else "BNSD"))


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("ends", [[2, 5, 0], [0, 70, 70, 200, 0, 0, 0], [0, 0]])
def test_trailing_zeros_leave_sequences_out(ends, strided):
    used, kept = max(ends), ends[: ends.index(max(ends)) + 1]
    given = [make((used + 9, heads, 24), -1, 1) for heads in (4, 2, 2, 4)]
    short = to_torch([x[:used] for x in given])
    for x in given:
        x[used:] = np.nan
    guard, rows = Guarded(0, strided=strided), ((0, 9), (0, 0), (0, 0))

    def settings(ends):
        return {"actual_seq_qlen": ends, "actual_seq_kvlen": ends, "sparse_mode": 2}

    want = to_numpy(attention.score(*short[:3], 4, "TND", **settings(kept)))
    want = tuple(
        np.pad(x, rows, constant_values=c) for x, c in zip(want, (-np.inf, 0, 0), strict=True)
    )
    got = aclops.flash_attention_score(
        *given[:3], 4, "TND", **settings(ends), out=each(guard.like, want)
    )
    assert_close(tuple(got), want)
    saved = dict(zip(("softmax_max", "softmax_sum", "attention_in"), got, strict=True))
    want = to_numpy(attention.gradients(*short, 4, "TND", **settings(kept)))
    want = tuple(np.pad(x, rows) for x in want)
    got = aclops.flash_attention_score_grad(
        *given, 4, "TND", **settings(ends), **saved, out=each(guard.like, want)
    )
    assert_close(each(lambda x: x + 1, tuple(got)), each(lambda x: x + 1, want), 10)
    guard.check()


def test_training_in_c_has_no_band_without_a_mask():
    given = three(33, 33)
    causal = np.where(TRIANGLE[:33, :33], -np.inf, 0)
    for mask, added in ((None, 0), (TRIANGLE, causal)):
        top, total, out = (np.empty((2, 2, 33, n), np.float32) for n in (8, 8, 24))
        run(
            "aclnnFlashAttentionScore", *given, None, None, None, mask, None, 24**-0.5, 1.0,
            NO_LIMIT, NO_LIMIT, 2, "BNSD", 0, 2, top, total, None, out,
        )  # fmt: skip
        assert_close(out, by_definition(*given, added))
    got = aclops.flash_attention_score(*given, 2, "BNSD", sparse_mode=2).out
    assert_close(got, by_definition(*given, causal))


@pytest.mark.parametrize("wrap", [lambda function: function, aclops.compile])
def test_a_mask_that_is_not_the_triangle_is_not_dropped(wrap):
    @wrap
    def attend(query, key, value, mask):
        return aclops.prompt_flash_attention(
            query, key, value, 2, "BNSD", atten_mask=mask, sparse_mode=2
        )

    given, mask = three(33, 33), TRIANGLE.astype(np.uint8) * 3
    assert_close(attend(*given, mask), by_definition(*given, np.where(mask[:33, :33], -np.inf, 0)))
    mask[20, 3] = 1
    with pytest.raises(AclError, match="atten_mask is 2048 x 2048"):
        attend(*given, mask)


def test_a_block_size_without_a_table_means_no_paging():
    query, key, value = three(1, 40)
    out = np.empty_like(query)
    settings = 2, 24**-0.5, "BNSD", 0, 128, 1
    run("aclnnIncreFlashAttentionV4", query, [key], [value], *[None] * 12, *settings, out)
    assert_close(out, by_definition(query, key, value))


def test_the_rotary_gradient_needs_no_input_for_its_first_result():
    grad, cos, sin = make((2, 5, 38)), make((5, 38)), make((5, 38))
    outputs = [np.full_like(x, 7) for x in (grad, cos, sin)]
    run("aclnnRotaryPositionEmbeddingGrad", grad, cos, sin, None, 0, *outputs)
    a, b = np.split(grad * sin, 2, -1)
    assert_close(outputs[0], grad * cos + np.concatenate([b, -a], -1), 10)
    assert_same_bits(outputs[1:], [np.full_like(cos, 7)] * 2)


def test_a_row_that_is_all_masked_is_uniform():
    got = aclops.scaled_masked_softmax(make((3, 32)), np.ones(32, bool), 0.5)
    assert_close(got, np.full((3, 32), 1 / 32, np.float32))
