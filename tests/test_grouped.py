"""Grouped products in each format and orientation of the weights, and routing's bad data."""

import numpy as np
import pytest
from support import experts
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, each, to_numpy, to_torch
from support.images import fenced
from support.phases import assert_refused, run, status_of
from test_fractal import NZ, described, fractal

import aclops

EXHAUSTIVE = pytest.mark.exhaustive
GROUPED = {"split_item": 3, "group_type": 0, "group_list_type": 1}
KINDS = ["float32", "float64", "float16", "bfloat16", "W8A8", "W8", "W8 groups", "W4", "W4A8"]


def operands(kind, make, rows, experts, depth, columns):
    """x, the weights as (experts, K, N), and the other lists."""

    def ints(*shape, dtype="int8"):
        return make.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)

    def factor(*shape):
        return [make(shape, 0.002, 0.01, dtype="float32")]

    bias, parts = [make((experts, columns))], (experts, depth // 32 or 1, columns)
    x = ints(rows, depth) if "A8" in kind else make((rows, depth), -1, 1)
    if "W" not in kind:
        return x, make((experts, depth, columns), -1, 1), {"bias": bias}
    weight = ints(experts, depth, columns)
    weight = weight >> 4 if "W4" in kind else weight
    if "A8" in kind:
        scale = factor(*parts) if "W4" in kind else factor(experts, columns)
        return x, weight, {"scale": scale, "per_token_scale": factor(rows), "bias": bias}
    shape = (experts, columns) if kind == "W8" else parts
    return x, weight, {"antiquant_scale": factor(*shape), "antiquant_offset": [make(shape)]}


def stored(weight, kind, by_columns):
    """Contiguous on that axis, and packed along it."""
    lines = np.array(weight.mT if by_columns else weight, order="C")
    if "W4" in kind:
        lines = (lines[..., ::2] & 15 | lines[..., 1::2] << 4).view("int32")
    return lines


def setting(kind, seed, counts):
    make = Maker("float32" if "W" in kind else kind, seed)
    depth, columns = make.rng.choice([1, 7, 70, 300, 1100]), make.rng.choice([1, 31, 200, 850])
    if "W4" in kind or "groups" in kind:
        depth, columns = depth + -depth % 32, columns + -columns % 8
    return operands(kind, make, sum(counts) + 3, len(counts), int(depth), int(columns))


def expected(x, weight, lists, counts):
    return to_numpy(experts.grouped_matmul(
        *to_torch(([x], [weight])), **to_torch(lists), group_list=counts, **GROUPED
    ))  # fmt: skip


def variants(quick):
    return [
        pytest.param(kind, by_columns, marks=() if (kind, by_columns) in quick else EXHAUSTIVE)
        for kind in KINDS
        for by_columns in (False, True)
    ]


@pytest.mark.parametrize(("kind", "by_columns"), variants([("bfloat16", True), ("W4", False)]))
def test_any_group_sizes(kind, by_columns, request):
    counts = np.array([0, 1, 2, 3, 4, 5, 0, 7, 11, 13, 17, 150])
    for seed in range(6 if request.config.getoption("exhaustive") else 1):
        x, weight, lists = setting(kind, seed, counts)
        weight = fenced(stored(weight, kind, by_columns))
        weight = weight.mT if by_columns else weight
        want, guard = expected(x, weight, lists, counts), Guarded(seed, strided=seed % 2)
        out = each(guard.like, want)
        given = [guard.copy(x)], [weight]
        aclops.grouped_matmul(
            *given, **each(guard.copy, lists), group_list=counts, **GROUPED, out=out
        )
        assert_close(out, want, 5)
        guard.check()
        aclops.set_num_threads(1)
        alone = aclops.grouped_matmul(*given, **lists, group_list=counts, **GROUPED)
        aclops.set_num_threads(3)
        assert_same_bits(list(alone), out)


def in_strips(lines, by_columns):
    strip = {"int8": 32, "int32": 8}.get(lines.dtype.name, 16)
    data = fenced(fractal(lines, strip, 0 if lines.dtype.kind == "i" else np.nan))
    return described(lines.mT if by_columns else lines, NZ, data.shape, data)


@pytest.mark.parametrize(
    ("kind", "by_columns"), [v for v in variants([("W8A8", False)]) if v.values[0] != "float64"]
)
def test_weights_in_fractal_nz(kind, by_columns, request):
    counts = np.array([1, 0, 6, 40])
    for seed in range(4 if request.config.getoption("exhaustive") else 1):
        x, weight, lists = setting(kind, seed, counts)
        lines = stored(weight, kind, by_columns)
        want = expected(x, lines.mT if by_columns else lines, lists, counts)
        names = "bias", "scale", "offset", "antiquant_scale", "antiquant_offset", "per_token_scale"
        out = each(np.ones_like, want)
        rest = *map(lists.get, names), counts, [], [], [], 3, 0, 1, 0, [], 0, out, [], []
        run("aclnnGroupedMatmulWeightNz", [x], [in_strips(lines, by_columns)], *rest)
        assert_close(out, want, 5)
    assert_refused(status_of("aclnnGroupedMatmulWeightNz", [x], [lines], *rest), 161002, "NZ")


def test_the_fused_forms_in_fractal_nz():
    make, counts = Maker("float32"), np.array([2, 15])
    x, weight, lists = operands("W8A8", make, 17, 2, 64, 64)
    (scale,), (tokens,), blocked = (
        lists["scale"],
        lists["per_token_scale"],
        in_strips(weight, False),
    )

    want = aclops.grouped_matmul_swiglu_quant(x, [weight], [scale], tokens, counts.cumsum())
    by_hand = aclops.grouped_matmul_swiglu_quant(
        x, [fractal(weight, 32, 0)], [scale], tokens, counts.cumsum()
    )
    assert_same_bits(by_hand, want)
    out, offset = each(np.ones_like, tuple(want)), np.ones((), np.float32)
    given = None, None, scale, tokens, counts.cumsum(), *out, offset
    run("aclnnGroupedMatmulSwigluQuantWeightNZ", x, blocked, *given)
    assert_same_bits([*out, offset], [*want, np.float32(0)[...]])
    out = each(np.ones_like, out)
    given = [scale], None, None, tokens, None, counts, 0, 0, 0, 1, None, *out
    run("aclnnGroupedMatmulSwigluQuantWeightNzV2", x, [blocked], *given)
    assert_same_bits(out, tuple(want))

    rows = np.arange(17) % 5
    want = aclops.grouped_matmul_finalize_routing(
        x, weight, counts, scale, tokens, rows, output_bs=5
    )
    routed = None, counts, None, tokens, rows, 0, 1.0, 0, False, False, 1
    for version, rest in {
        "V2": (weight, scale, *[None] * 4, *routed),
        "V3": (weight, scale, *[None] * 4, *routed, None),
        "WeightNz": (blocked, scale, None, *routed),
        "WeightNzV2": (blocked, scale, *[None] * 4, *routed, None),
    }.items():
        out = np.ones_like(want)
        run(f"aclnnGroupedMatmulFinalizeRouting{version}", x, *rest, out)
        assert_same_bits(out, want)

    given = make((17, 64)), blocked, scale, counts.cumsum()
    want = aclops.quant_grouped_matmul_dequant(given[0], weight, *given[2:])
    out = np.ones_like(want)
    run("aclnnQuantGroupedMatmulDequantWeightNZ", *given, *[None] * 4, "pertoken", True, out)
    assert_same_bits(out, want)


def test_int8_results_and_packed_scales():
    x, weight, _ = operands("W8A8", Maker("float32"), 9, 2, 40, 32)
    counts, scale = np.array([4, 5]), np.full((2, 32), 2.0**-8, np.float32)
    words = aclops.trans_quant_param(scale.ravel()).reshape(scale.shape)
    got = aclops.grouped_matmul([x], [weight], scale=[words], group_list=counts, **GROUPED)
    want = expected(x, weight, {"scale": [scale], "output_dtype": np.dtype("int8")}, counts)
    assert_same_bits(list(got), want)


def test_the_offset_of_4_bit_weights():
    make, counts = Maker("float32"), np.array([4, 5])
    x, weight, lists = operands("W4A8", make, 9, 2, 32, 16)
    lists, weight = lists | {"offset": [make((2, 1, 16))]}, stored(weight, "W4", False)
    got = aclops.grouped_matmul([x], [weight], **lists, group_list=counts, **GROUPED)
    assert_close(list(got), expected(x, weight, lists, counts), 5)


def test_one_plan_serves_any_group_list():
    x, weight, _ = operands("float32", Maker("float32"), 20, 4, 40, 32)
    counts = np.array([5, 5, 5, 5])
    executor = aclops.plan(aclops.grouped_matmul, [x], [weight], group_list=counts, **GROUPED)
    for counts[:] in ([0, 0, 20, 0], [1, 2, 3, 4], [0, 0, 0, 0]):
        assert_close(list(executor.run()), expected(x, weight, {}, counts), 3)


X, BAD = np.ones((4, 8), np.float32), np.array([0, 1, 9, 2])


def product(listed, kind):
    weight = np.ones((len(listed), 8, 32), np.float32)
    settings = GROUPED | {"group_list_type": kind}
    return lambda: aclops.grouped_matmul([X], [weight], group_list=np.array(listed), **settings)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (product([3, 2], 0), "group_list has 2 at index 1"),
        (product([3, 5], 0), "group_list has 5 at index 1"),
        (product([-1, 2], 1), "group_list has -1 at index 0"),
        (product([3, 2**63 - 1], 1), "at index 1"),
        (lambda: aclops.moe_token_unpermute(X, BAD), "sorted_indices has the entry 9"),
        (lambda: aclops.moe_token_unpermute_grad(X, X, -BAD), "sorted_indices has the entry -9"),
        (lambda: aclops.moe_finalize_routing(X, BAD), "expanded_row_idx has the entry 9"),
        (
            lambda: aclops.moe_finalize_routing(X, BAD % 4, bias=X, expert_idx=BAD[:, None]),
            "expert_idx has the entry 9",
        ),
        (
            lambda: aclops.moe_init_routing(X, BAD[:, None], BAD[:, None], 4),
            "row_idx has the entry 9",
        ),
        (lambda: aclops.moe_gating_top_k_backward(X, X[:, :1], BAD[:, None]), "has the entry 9"),
        (
            lambda: aclops.moe_token_permute_with_routing_map(X, X > 0, num_out_tokens=8),
            "each token 2 experts",
        ),
    ],
)
def test_bad_data_is_a_fault(function, message):
    with pytest.raises(aclops.AclError, match=message) as caught:
        function()
    assert caught.value.status == 507035


def test_gating_chooses_distinct_experts_among_infinities():
    x = np.array([[-np.inf] * 4, [np.nan, 1, np.inf, -np.inf]], np.float32)
    chosen = aclops.moe_gating_top_k_softmax_v2(x, k=4, renorm=1).expert_idx
    assert chosen.tolist() == [[0, 1, 2, 3], [0, 2, 1, 3]]
