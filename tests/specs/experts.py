import numpy as np
import torch
from support import experts
from support.arrays import to_numpy, to_torch
from support.spec import call, spec

COUNTS = np.array([1, 0, 17, 1])  # streamed, empty and packed groups
ROWS = 20


def ints(make, shape, low, high, dtype="int32"):
    return make.rng.integers(low, high, shape).astype(dtype)


def levels(make, *shape):
    return ints(make, shape, -128, 128, "int8")


def factor(make, *shape):
    return make(shape, 0.002, 0.01, dtype="float32")


def products(make):
    grouped = {"group_list": COUNTS.cumsum(), "split_item": 3, "group_type": 0}
    if not make.is_inexact:
        x, weight = [levels(make, ROWS, 40)], [levels(make, 4, 40, 32)]
        yield call(x, weight, **grouped)
        bias, tokens = [ints(make, (4, 32), -999, 999)], [factor(make, ROWS)]
        yield call(x, weight, bias, [factor(make, 4, 32)], per_token_scale=tokens, **grouped)
        return
    x, weight = [make((ROWS, 40), -1, 1)], make((4, 40, 32), -1, 1)
    yield call(x, [weight], [make((4, 32))], **grouped)
    yield call(x, list(weight), **grouped | {"group_list": COUNTS, "group_list_type": 1})
    yield call([make((2, 1, 5)), make((0, 3))], [make((5, 32)), make((3, 32))])
    yield call([make((3, 0))], [make((0, 32))], [make((32,))], split_item=2)
    yield call([make((3, ROWS))], [make((ROWS, 32))], **grouped | {"group_type": 2})
    yield call(x, [make((4, 41, 32))], **grouped)
    yield call(x, [weight[:3]], **grouped)


def by_host_list(make):
    data = make if make.is_inexact else lambda shape: levels(make, *shape)
    for split_item in (1, 3):
        yield call([data((5, 9))], [data((9, 32))] * 2, group_list=[2, 4], split_item=split_item)


spec("grouped_matmul", products, experts.grouped_matmul, slack=3)
spec("_grouped_matmul", by_host_list, experts.grouped_matmul, slack=3)


def added_products(make):
    for shape in [(4, 3, 32), (12, 32)]:
        yield call(make((ROWS, 3)), make((ROWS, 32)), COUNTS.cumsum(), make(shape, dtype="float32"))


def add_products(x, weight, group_list, y):
    (found,) = experts.grouped_matmul([x.T.double()], [weight], group_list=group_list, group_type=2)
    return (y + found.view(y.shape)).float()


spec("grouped_matmul_add", added_products, add_products, slack=3)


def sums(x, weight, scale, tokens, group_list, kind=0):
    given = {"group_list": group_list, "split_item": 3, "group_list_type": kind}
    given |= {"scale": scale, "per_token_scale": tokens is not None and [tokens]}
    return experts.grouped_matmul([x], weight, **given, output_dtype=torch.float64)[0]


def swiglu_quant(x, weight, weight_scale, x_scale, group_list):
    gate, up = sums(x, weight, weight_scale, x_scale, group_list).chunk(2, 1)
    return experts.quantised_rows(gate * gate.sigmoid() * up)


def gated(make):
    tokens = make((ROWS,), 0.002, 0.01)
    yield call(levels(make, ROWS, 40), [levels(make, 4, 40, 32)], [factor(make, 4, 32)], tokens,
               COUNTS.cumsum())  # fmt: skip


spec("grouped_matmul_swiglu_quant", gated, swiglu_quant)


def routed(make):
    given = levels(make, ROWS, 40), levels(make, 4, 40, 32), COUNTS, factor(make, 4, 32)
    given += make((ROWS,), 0, 1), ints(make, ROWS, 0, 7, "int64")
    yield call(*given, output_bs=7)
    shared = {"shared_input": make((3, 32)), "shared_input_offset": 2, "shared_input_weight": 0.5}
    yield call(*given, output_bs=7, **shared, pertoken_scale=factor(make, ROWS))


def finalize(
    x, weight, group_list, scale, logit, row_index, *, pertoken_scale=None, output_bs=7,
    shared_input=None, shared_input_weight=1, shared_input_offset=0,
):  # fmt: skip
    rows = sums(x, [weight], [scale], pertoken_scale, group_list, 1) * logit[:, None]
    out = rows.new_zeros(output_bs, rows.shape[1]).index_add(0, row_index, rows)
    if shared_input is not None:
        out[shared_input_offset:][: len(shared_input)] += (
            shared_input_weight * shared_input.double()
        )
    return out.float()


spec("grouped_matmul_finalize_routing", routed, finalize)


def quantising(make):
    given = make((ROWS, 40)), levels(make, 4, 32, 40), factor(make, 4, 32), COUNTS.cumsum()
    given[0][:, 0] = 127 / 8  # so that no rounding of the scale can move a level
    yield call(
        *given, np.float32([0.125]), 2 ** ints(make, 40, 0, 2).astype(make.dtype), "pertensor"
    )
    yield call(*given)


def quantise_and_multiply(x, weight, scale, group_list, x_scale=None, smooth=1, mode=None):
    rows = x.double() * smooth
    x_scale = rows.abs().amax(1) / 127 if x_scale is None else x_scale.expand(len(x))
    codes = (rows / x_scale[:, None]).round().clamp(-128, 127).char()
    return sums(codes, [weight.mT], [scale], x_scale, group_list).to(x.dtype)


spec("quant_grouped_matmul_dequant", quantising, quantise_and_multiply)


def logits(make, *shape):
    """No two in a row are close, in any dtype."""
    ranks = make.rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
    return ((ranks - shape[-1] // 2) / 16).astype(make.dtype)


def softmax_gates(*options):
    def samples(make):
        yield call(logits(make, 0, 8), None, 2)
        yield call(np.zeros((2, 19), make.dtype), None, 3)
        yield call(logits(make, 2, 3, 67), make((2, 3), dtype="bool"), 9)
        for option in options:
            yield call(logits(make, 5, 8), None, 8, **option)

    return samples


def softmax_gating(x, finished, k, renorm=0, output_softmax=False):
    chosen, scores = experts.best(x, k), x.double().softmax(-1)
    weights = x.double().gather(-1, chosen).softmax(-1) if renorm else scores.gather(-1, chosen)
    chosen = chosen if finished is None else chosen.masked_fill(finished[..., None], x.shape[-1])
    return weights.to(x.dtype), chosen.int(), scores.float() if output_softmax else None


def with_row_numbers(x, finished, k):
    weights, chosen, _ = softmax_gating(x, finished, k)
    return weights, chosen, torch.arange(chosen.numel()).view(k, *x.shape[:-1]).movedim(0, -1).int()


spec("moe_gating_top_k_softmax", softmax_gates(), with_row_numbers)
spec(
    "moe_gating_top_k_softmax_v2", softmax_gates({"renorm": 1}, {"output_softmax": True}),
    softmax_gating,
)  # fmt: skip


def gates(make):
    yield call(logits(make, 3, 21), 4, routed_scaling_factor=2.5)
    yield call(logits(make, 5, 24), 5, None, 2, 4, 0, 0)
    yield call(logits(make, 9, 72), 6, make((72,), -1, 1), 3, 8, 1, 1, False, 0.5, 0.25)
    yield call(logits(make, 2, 8), 5, None, 2, 4)


def gate_gradients(make):
    for norm_type in (0, 1):
        x = to_torch(logits(make, 5, 21)).double()
        scores = to_numpy((x.sigmoid() if norm_type else x.softmax(1)).float())
        yield call(scores, make((5, 3)), to_numpy(experts.best(x, 3).int()), norm_type, 2.5, 0.25)


def to_logits(scores, grad, _, norm_type, scale, eps):
    def weights(x):
        return experts.gating(x, 3, norm_type=norm_type, routed_scaling_factor=scale, eps=eps)

    x = scores.double().logit() if norm_type else scores.double().log()
    return experts.gradients(weights, [grad], x)[0].to(grad.dtype)


spec("moe_gating_top_k", gates, experts.gating)
spec("moe_gating_top_k_backward", gate_gradients, to_logits)


def first_routings(make):
    for tokens, active in [(0, 0), (7, 5), (7, 9)]:
        numbers = np.arange(3 * tokens, dtype="int32").reshape(3, tokens).T
        yield call(make((tokens, 37)), numbers, ints(make, (tokens, 3), 0, 5), active)


def first_routing(x, row_idx, expert_idx, active_num):
    ranked, order = expert_idx.flatten().sort(stable=True)
    numbers = row_idx.flatten()[order]
    return x[numbers[: 3 * active_num] % max(len(x), 1)], numbers.argsort().int(), ranked


def whole_tokens(make):
    """Their scales are exact, and so are their levels."""
    x = ints(make, (7, 37), -100, 100).astype(make.dtype)
    x[:, 0] = 127
    return x, ints(make, (7, 3), 0, 6)


def routings(make):
    given, counted = whole_tokens(make), {"expert_num": 6, "expert_tokens_num_flag": True}
    part, smooth = {"active_expert_range": [1, 4]}, 2.0 ** ints(make, (3, 1), 0, 3, "float32")
    yield call(*given, **counted, **part, expert_tokens_num_type=2, row_idx_type=1)
    yield call(*given, factor(make, 7), **counted, active_num=11)
    yield call(make((0, 4)), ints(make, (0, 2), 0, 6), **counted)
    yield call(*given, **counted, drop_pad_mode=1, expert_capacity=3, quant_mode=1)
    yield call(
        *given, smooth.repeat(37, 1), **counted, **part, quant_mode=1, expert_tokens_num_type=1
    )
    yield call(*given, np.float32([1.25]), np.float32([3]), expert_num=5, quant_mode=0)


def earlier_routings(make):
    given = whole_tokens(make)
    for flag in range(3):
        yield call(*given, expert_num=6, expert_tokens_count_or_cumsum_flag=flag)
    capacity = {"drop_pad_mode": 1, "expert_capacity": 2}
    yield call(*given, expert_num=6, **capacity, expert_tokens_before_capacity_flag=True)


def earlier_routing(quant_mode):
    def reference(
        *given, expert_tokens_count_or_cumsum_flag=0, expert_tokens_before_capacity_flag=False,
        **options,
    ):  # fmt: skip
        flags = expert_tokens_count_or_cumsum_flag, expert_tokens_before_capacity_flag
        rows, places, counts, scales = experts.init_routing(
            *given, **options, expert_tokens_num_type=int(flags[0] == 2), quant_mode=quant_mode,
            expert_tokens_num_flag=True,
        )  # fmt: skip
        found = rows, places, *(counts.int() if flag else None for flag in flags), scales
        return found if quant_mode == 1 else found[:4]

    return reference


spec("moe_init_routing", first_routings, first_routing, slack=0)
spec("moe_init_routing_v3", routings, experts.init_routing, slack=0)
spec("moe_init_routing_v2", earlier_routings, earlier_routing(-1), slack=0)
spec("moe_init_routing_quant_v2", earlier_routings, earlier_routing(1), slack=0)
spec(
    "moe_compute_expert_tokens",
    lambda make: [call(np.sort(make((n,), -1, 9)), 7) for n in (30, 0)],
    lambda ranked, count: (ranked <= torch.arange(count)[:, None]).sum(1).to(ranked.dtype),
)


def finalisings(make):
    index, chosen, skips = ints(make, 15, -1, 12), ints(make, (5, 3), 0, 4), make((2, 5, 77))
    yield call(make((12, 77)), index, *skips, make((4, 77)), make((5, 3)), chosen)
    yield call(make((4, 3, 77)), index, scales=make((5, 3), dtype="float32"), drop_pad_mode=3)
    yield call(make((12, 3)), index, drop_pad_mode=2, k=5)


spec("moe_finalize_routing", finalisings, experts.finalize_routing)


def permutations(make):
    yield call(make((7, 37)), ints(make, (7, 3), 0, 5))
    yield call(make((7, 3)), ints(make, 7, -5, 5, "int64"), -2)
    yield call(make((7, 3)), ints(make, (7, 2), 0, 5), 9)
    yield call(make((0, 3)), ints(make, (0, 2), 0, 5))


def unpermutations(make):
    index = make.rng.permutation(12).astype("int32")
    yield call(make((12, 37)), index, make((4, 3)))
    yield call(make((9, 5)), index)
    yield call(make((9, 5)), ints(make, 12, -1, 9), make((6, 2)))


def unpermutation_gradients(make):
    for sample in unpermutations(make):
        rows, index, *probs = sample.args
        yield call(rows, make((len((*probs, index)[0]), rows.shape[1])), index, *probs)


spec("moe_token_permute", permutations, experts.permute, slack=0)
spec("moe_token_unpermute", unpermutations, experts.unpermute)
spec(
    "moe_token_permute_grad",
    lambda make: [call(make((n, 37)), make.rng.permutation(12), 3) for n in (12, 7)],
    lambda grad, index, k: experts.unpermute(grad, index, torch.ones(len(index) // k, k)),
)
spec(
    "moe_token_unpermute_grad",
    unpermutation_gradients,
    lambda rows, grad, index, probs=None: experts.gradients(
        lambda r, p: experts.unpermute(r, index, p), [grad], rows, probs
    ),
)


def mapped(make):
    """The tokens, the map, any weights, whether it pads, and the indices."""
    flags = make.rng.permuted(np.tile([True, True, False, False], (6, 1)), axis=1)
    for pads in (False, True):
        for probs in (make((6, 4)), None):
            rows = experts.permute_by_map(
                torch.ones(6, 1), to_torch(flags), num_out_tokens=12, drop_and_pad=pads
            )
            yield flags, probs, pads, to_numpy(rows[2])


def to_tokens_and_probs(grad, probs_grad, index, flags, count, tokens, pads):
    def forward(x, probs):
        return experts.permute_by_map(x, flags, probs, num_out_tokens=12, drop_and_pad=pads)

    probs = None if probs_grad is None else probs_grad.new_zeros(tokens, count)
    return experts.gradients(forward, [grad, probs_grad], grad.new_zeros(tokens, 37), probs)


def restorations(make):
    for flags, probs, pads, index in mapped(make):
        given = to_torch((np.ones((12, 1)), index)), (6, 1), to_torch(flags)
        _, listed, owners, _ = to_numpy(experts.unpermute_by_map(*given[0], *given[1:], None, pads))
        yield call(make((6, 37)), listed, owners, [6, 37], flags, make((12, 37)), probs, pads)


spec(
    "moe_token_permute_with_routing_map",
    lambda make: [
        call(make((6, 37)), flags, probs, num_out_tokens=12, drop_and_pad=pads)
        for flags, probs, pads, _ in mapped(make)
    ],
    experts.permute_by_map,
    slack=0,
)
spec(
    "moe_token_permute_with_routing_map_grad",
    lambda make: [
        call(make((12, 37)), None if probs is None else make((12,)), index, flags, 4, 6, pads)
        for flags, probs, pads, index in mapped(make)
    ],
    to_tokens_and_probs,
)
spec(
    "moe_token_unpermute_with_routing_map",
    lambda make: [
        call(make((12, 37)), index, [6, 37], flags, probs, pads)
        for flags, probs, pads, index in mapped(make)
    ],
    experts.unpermute_by_map,
)
spec(
    "moe_token_unpermute_with_routing_map_grad",
    restorations,
    lambda grad, listed, _, shape, flags, rows, probs, pads: experts.gradients(
        lambda r, p: experts.unpermute_by_map(r, listed, shape, flags, p, pads), [grad], rows, probs
    ),
)


def balancings(make):
    table = np.hstack([make((6, 1), 1, 4), make((6, 3), 0, 99)]).clip(1, None)
    table[:, 0] = table[:, 0].clip(1, 3)
    ids, scales = ints(make, (9, 3), 0, 6, make.dtype), make((9, 3), 0, 1, dtype="float32")
    yield call(ids, table, None, None, None, 5, 8, 0)
    yield call(
        ids, table, scales, np.float32([[0.3, 0.2, 0.1]]), make((9,), dtype="bool"), -1, -1, 1
    )


def balanced(ids, table, scales, threshold, active, rank, ranks, by_token):
    counts, mask = table[ids, 0], torch.ones(ids.shape, dtype=torch.bool)
    turn = torch.arange(len(ids))[:, None] % counts if by_token else rank // -(-ranks // counts)
    if scales is not None:
        mask = active[:, None] & (scales >= threshold * scales.sum(1, keepdim=True))
    return table[ids, 1 + turn], mask


spec("moe_update_expert", balancings, balanced)
