"""The attention engine on random problems, and what its operators promise beyond values."""

import numpy as np
import pytest
from support import attention
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, each, to_numpy, to_torch
from support.phases import assert_refused, run, status_of
from support.plans import run_steps

import aclops
from aclops import AclError, acl
from aclops.calls import planned
from aclops.kernels.attention import Attention, attend

NO_LIMIT = attention.NO_LIMIT
SEEDS = [*range(24), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(24, 400))]


def problem(seed, *, padded):
    """The first seeds share a dtype and a few sizes, so that they compile little."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    make = Maker("float32" if seed < 24 else pick("float32", "float64", "float16"), seed)
    layout = pick("BSH", "SBH", "BSND", "SBND", "BNSD", "TND", "TND")
    batch, key_heads, group = (
        pick(1, 2, 3),
        pick(1, 2),
        pick(1, 2, 4) if seed < 24 else pick(1, 3, 34),
    )
    queries, keys = pick(1, 1, 4, 33, 64, 150, 300), pick(1, 5, 64, 97, 230, 1100)
    sizes = (24, 24) if seed < 24 else (pick(1, 7, 64, 80), pick(1, 16, 35, 128))
    own = [rng.integers(0, n + 1, batch) if pick(0, 1) else [n] * batch for n in (queries, keys)]
    options = {"sparse_mode": pick(0, 0, 2, 3, 4), "scale": pick(None, 0.7, -0.2)}
    options |= {
        "pre_tokens": pick(NO_LIMIT, 2**63 - 1, 100, 9, -2),
        "next_tokens": pick(NO_LIMIT, 0, 20, -3),
    }
    heads, room = key_heads * group, (batch, queries, keys)
    names = (
        ("actual_seq_lengths", "actual_seq_lengths_kv")
        if padded
        else ("actual_seq_qlen", "actual_seq_kvlen")
    )
    if layout == "TND":
        own = [np.cumsum(lengths) for lengths in own]
        room = 1, own[0][-1], own[1][-1]
    if layout == "TND" or padded:
        options |= {
            name: [int(n) for n in lengths] for name, lengths in zip(names, own, strict=True)
        }
    full = batch, heads, queries, keys
    for name in ("atten_mask", "pse_shift" if padded else "pse"):
        shape = [pick(1, n, n) if layout != "TND" or k < 2 else n for k, n in enumerate(full)]
        if pick(0, 1) and name != "atten_mask":
            options[name] = make(shape, -3, 3)
        elif pick(0, 1) and name == "atten_mask":  # with whole tiles left out
            options[name] = make(shape, dtype="bool") | (np.arange(shape[3]) // 100 % 2 == 1)
    shapes = (
        (heads, room[1], sizes[0]),
        (key_heads, room[2], sizes[0]),
        (key_heads, room[2], sizes[1]),
    )
    arrays = [attention.to_layout(make((room[0], *shape), -1, 1), layout) for shape in shapes]
    return make, (*arrays, heads, layout), options


def check(function, reference, seed, arguments, options, slack):
    want = to_numpy(reference(*to_torch(arguments), **to_torch(options)))
    guard = Guarded(seed, strided=seed % 3 == 0)
    arguments, options = each(guard.copy, (arguments, options))
    got = function(*arguments, **options, out=each(guard.like, want))
    # Sums that cancel leave errors as large as their terms, which are about 1.
    assert_close(each(lambda a: a + 1, tuple(got)), each(lambda a: a + 1, want), slack)
    guard.check()
    aclops.set_num_threads(1)
    first = each(np.copy, tuple(got))
    assert_same_bits(function(*arguments, **options, out=tuple(got)), first)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_padded_batches(seed):
    _, arguments, options = problem(seed, padded=True)
    options["softmax_lse_flag"] = True
    check(aclops.fused_infer_attention_score, attention.fused, seed, arguments, options, 1)


@pytest.mark.parametrize(("group", "queries", "keys"), [(1, 1, 97), (2, 4, 230), (4, 1, 5)])
def test_decoding_where_the_heads_of_a_position_fill_a_page(group, queries, keys):
    make, heads = Maker("float32"), 44 * group
    shapes = (queries, heads), (keys, 44), (keys, 44)
    arguments = (*(make((2, *shape, 24), -1, 1) for shape in shapes), heads, "BSND")
    options = {"pse_shift": make((1, heads, queries, keys), -3, 3), "softmax_lse_flag": True}
    check(aclops.fused_infer_attention_score, attention.fused, 1, arguments, options, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_gradients(seed):
    make, arguments, options = problem(seed, padded=False)
    results = aclops.flash_attention_score(*arguments, **options)
    arguments = (*arguments[:3], make(results.out.shape, -1, 1), *arguments[3:])
    if make.dtype != np.float16:  # whose rounded result would cost accuracy
        options |= dict(zip(("softmax_max", "softmax_sum", "attention_in"), results, strict=True))
    check(aclops.flash_attention_score_grad, attention.gradients, seed, arguments, options, 10)


def three(queries, keys, batch=1, heads=2):
    make = Maker("float32")
    return [make((batch, heads, n, 24), -1, 1) for n in (queries, keys, keys)]


def test_the_workspace_does_not_grow_with_the_square():
    def sizes(tokens):
        x = np.empty((1, 8, tokens, 64), np.float32)
        forward = aclops.plan(aclops.flash_attention_score, x, x, x, 8, "BNSD", sparse_mode=2)
        slopes = np.empty((1, 8, 1, tokens), np.float32)
        backward = aclops.plan(aclops.flash_attention_score_grad, x, x, x, x, 8, "BNSD", pse=slopes)
        return forward.workspace_size, backward.workspace_size

    short, long = sizes(4096), sizes(16384)
    assert long[0] == short[0] < 1 << 20
    assert long[1] <= 4 * short[1] and long[1] < 16384**2 * 4 / 4


def test_new_lengths_replan_nothing_and_hide_the_rest_of_the_cache(monkeypatch):
    query, key, value = three(1, 1500, batch=2)
    aclops.incre_flash_attention(query, key, value, 2, "BNSD", actual_seq_lengths=[1, 1])
    monkeypatch.setattr(planned, "Plan", None)
    for length in (1500, 1025, 64, 3, 0):
        key[0, :, length:] = value[0, :, length:] = np.nan
        lengths = [length, 700]
        got = aclops.incre_flash_attention(query, key, value, 2, "BNSD", actual_seq_lengths=lengths)
        want = attention.inferred(
            *to_torch([query, key, value]), 2, "BNSD", actual_seq_lengths_kv=lengths
        )
        assert_close(got, want.numpy())


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("queries", [3, 100])
def test_the_engine_clamps_lengths_that_nobody_checked(queries, packed):
    def lower(plan, out, *views):
        out, *tensors = (view.expand((3, *view.shape[1:])) for view in (out, *views[:3]))
        lengths = {"query_lengths": views[3], "key_lengths": views[3]}
        attend(plan, Attention(*tensors, packed=packed, **lengths), out)

    given, guard = three(queries, 50, batch=1 if packed else 3), Guarded(0, strided=False)
    out = guard.like(given[0])
    run_steps(lower, [out], [*each(guard.copy, given), np.array([-(2**63), 2**63 - 1, -7])])
    guard.check()
    assert_close(out[len(out) // 2], aclops.scaled_dot_product_attention(*given)[len(out) // 2])


@pytest.mark.parametrize("queries", [1, 40])
def test_extreme_scores(queries):
    query, key, value = three(queries, 300)
    rising = np.linspace(-4000, 4000, 300, dtype=np.float32)[None]
    lowest = np.full((1, 300), np.finfo(np.float32).min)
    for bias, want in ((rising, value[:, :, -1:]), (lowest, value.mean(2, keepdims=True))):
        got = aclops.scaled_dot_product_attention(query, key, value, bias)
        np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), atol=1e-6)
    key[0, 0, 200, 3] = np.nan
    got = aclops.scaled_dot_product_attention(query, key, value)
    assert np.isnan(got[0, 0]).all() and not np.isnan(got[0, 1]).any()


@pytest.mark.parametrize("queries", [1, 40])
def test_empty_axes(queries):
    query, key, value = three(queries, 5)
    got = aclops.scaled_dot_product_attention(query, key[:, :, :0], value[:, :, :0])
    assert got.shape == query.shape and not got.any()
    got = aclops.scaled_dot_product_attention(query[..., :0], key[..., :0], value)
    assert_close(got, np.broadcast_to(value.mean(2, keepdims=True), got.shape))


@pytest.mark.parametrize("sizes", [(0, 5, 24, 24), (9, 0, 24, 24), (9, 5, 0, 24), (3, 5, 24, 0)])
def test_gradients_with_empty_axes(sizes):
    make, (queries, keys, size, value_size) = Maker("float32"), sizes
    shapes = (queries, size), (keys, size), (keys, value_size), (queries, value_size)
    arguments = *(make((2, 2, *shape), -1, 1) for shape in shapes), 2, "BNSD"
    options = {"pse": make((1, 2, queries, keys), -1, 1)}
    check(aclops.flash_attention_score_grad, attention.gradients, 1, arguments, options, 10)


def prompt_arguments(**changes):
    query, key, value = three(33, 40)
    given = {"query": query, "key": key, "value": value, "pse_shift": None, "atten_mask": None}
    given |= dict.fromkeys(["lengths", "lengths_kv", "dequant_scale1", *"abcd"])
    given |= {"num_heads": 2, "scale": 0.3, "pre_tokens": NO_LIMIT, "next_tokens": 0}
    given |= {"input_layout": "BNSD", "key_heads": 0, "sparse_mode": 0, "inner_precise": 1}
    return list({**given, "out": np.empty_like(query), **changes}.values())


def test_the_calls_of_clients():
    def result(**changes):
        arguments = prompt_arguments(**changes)
        run("aclnnPromptFlashAttentionV3", *arguments)
        return arguments[-1]

    plain = aclops.scaled_dot_product_attention(*three(33, 40), scale=0.3)
    assert_same_bits(result(lengths=[], lengths_kv=acl.aclCreateIntArray([40])), plain)
    causal = aclops.scaled_dot_product_attention(*three(33, 40), is_causal=True, scale=0.3)
    assert_same_bits(result(atten_mask=~np.tri(2048, dtype=bool), sparse_mode=2), causal)


def test_an_empty_tensor_declines_the_gradient_of_the_bias():
    query, key, value = three(33, 40)
    pse, nothing = Maker("float32")((33, 40)), np.empty(0, np.float32)
    want = aclops.flash_attention_score_grad(query, key, value, query, 2, "BNSD", pse=pse, scale=1)
    got = [np.empty_like(x) for x in (query, key, value)]
    inputs = query, key, value, query, pse, *[None] * 5, nothing, None, []
    settings = 1.0, 1.0, NO_LIMIT, NO_LIMIT, 2, "BNSD", 0, 0
    run("aclnnFlashAttentionScoreGrad", *inputs, *settings, *got, nothing)
    assert_same_bits(got, want[:3])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dequant_scale1": np.ones(1, np.float32)}, ["dequant_scale1", "not documented"]),
        ({"lengths_kv": [41]}, ["actual_seq_lengths_kv is [41]", "0 to 40"]),
        ({"lengths": [-1]}, ["actual_seq_lengths is [-1]"]),
        ({"input_layout": "BSND_BNSD"}, ["BSND_BNSD", "BNSD_BSND"]),
        ({"num_heads": 3}, ["num_heads is 3"]),
        ({"key_heads": 1}, ["num_key_value_heads is 1"]),
        ({"input_layout": "BDSN"}, ["BDSN", "BNSD"]),
        ({"input_layout": "BSH"}, ["rank 3"]),
        ({"sparse_mode": 5}, ["sparse_mode is 5"]),
        ({"sparse_mode": 1}, ["needs an atten_mask"]),
        ({"inner_precise": 4}, ["inner_precise is 4"]),
        ({"atten_mask": np.ones((33, 39), bool)}, ["atten_mask", "(1, 2, 33, 40)"]),
        ({"value": np.ones((1, 2, 39, 24), np.float32)}, ["value (1, 2, 39, 24)"]),
    ],
)
def test_bad_arguments(changes, words):
    status = status_of("aclnnPromptFlashAttentionV3", *prompt_arguments(**changes))
    assert_refused(status, 161002, *words)


def test_bad_python_arguments():
    x, wide = np.ones((9, 2, 24), np.float32), np.broadcast_to(np.float32(1), (1 << 23, 1))

    def packed(ends, **options):
        lengths = {"actual_seq_qlen": ends, "actual_seq_kvlen": [4, 9]}
        return aclops.flash_attention_score(x, x, x, 2, "TND", **lengths | options)

    for refused, words in [
        (lambda: packed([4, 5]), "rising to 9"),
        (lambda: packed([10, 9]), "rising to 9"),
        (lambda: packed(None), "TND needs"),
        (lambda: packed([4, 9], atten_mask=np.ones((4, 5), bool)), "at most 4"),
        (lambda: packed([4, 9], keep_prob=0.9), "drop_mask"),
        (lambda: aclops.incre_flash_attention(x, [x, x], x, 2, "BSH"), "list of one"),
        (lambda: aclops.incre_flash_attention(x, x, x, 2, "BSH"), "must have 1"),
        (lambda: aclops.scaled_dot_product_attention(x, x, x, dropout_p=0.1), "dropout_p"),
        (lambda: aclops.scaled_dot_product_attention(wide, wide, wide), "2\\^44"),
        (lambda: aclops.rotary_position_embedding(x, x, x, 2), "mode is 2"),
        (lambda: aclops.scaled_masked_softmax(x, x[0, 0] > 0, 1.0, True), "fixed_triu_mask"),
        (lambda: packed([4, 0, 9], actual_seq_kvlen=[1, 2, 9]), "rising to 9"),
        (lambda: packed([10, 0]), "rising to 9"),
        (lambda: packed([4, 9], pse=np.ones((1, 2, 1024, 1025), np.float32)), "ALiBi"),
        (
            lambda: aclops.prompt_flash_attention(x, x, x, 2, "BSH", actual_seq_lengths=[1, 2]),
            "2 entries, but there are 9 sequences",
        ),
    ]:
        with pytest.raises(AclError, match=words):
            refused()
