"""The functions of `torch_npu` for mixtures of experts: values, gradients and fakes."""

from functools import partial

import pytest
import test_custom_ops as others
import torch
import torch_npu
from support import experts

torch.manual_seed(0)
r = torch.randn
X, LOGITS, WEIGHT, PROBS = r(6, 8), r(6, 4), r(3, 8, 32), r(6, 2)
IDS = LOGITS.topk(2)[1].int()
FLAGS = torch.zeros(6, 4, dtype=torch.bool).scatter(1, IDS.long(), True)
ROWS, COUNTS = experts.permute(X, IDS)[1], torch.tensor([2, 0, 3])
LEVELS, INT8 = torch.randint(-128, 128, (6, 8)).char(), torch.randint(-128, 128, (3, 8, 32)).char()
SCALE, TOKENS = torch.rand(3, 32) / 99, torch.rand(6) / 99
GROUPED = {"split_item": 3, "group_list_type": 1}


def both(name, ours, reference, tensors, gradients=True):
    """`ours` gets the function and then the tensors."""
    run = partial(ours, getattr(torch_npu, f"npu_{name}"))
    return pytest.param(run, tensors, reference, gradients, id=name)


def products(group_type, *tensors):
    def call(function, groups, *given):
        lists = dict(zip(["bias"], ([each] for each in given[2:]), strict=False))
        return function([given[0]], [given[1]], **lists, group_list=groups, group_type=group_type,
                        **GROUPED)  # fmt: skip

    return both("grouped_matmul", call, partial(call, experts.grouped_matmul), (COUNTS, *tensors))


def w8a8(function, x, weight, scale, tokens, groups, dtype=torch.float32):
    factors = {"scale": [scale], "per_token_scale": [tokens], "output_dtype": dtype}
    return function([x], [weight], **factors, group_list=groups, group_type=0, **GROUPED)


def dequantised(*given):
    return w8a8(experts.grouped_matmul, *given)[0]


def swiglu_quant(*given):
    gate, up = dequantised(*given).chunk(2, 1)
    return experts.quantised_rows(gate * gate.sigmoid() * up)


def by_map(pads):
    options, restored = {"num_out_tokens": 12, "drop_and_pad": pads}, {"drop_and_pad": pads}
    indices = experts.permute_by_map(X, FLAGS, **options)[2]
    return [
        both(
            "moe_token_permute_with_routing_map", lambda f, x, m, p: f(x, m, probs=p, **options),
            partial(experts.permute_by_map, **options), (X, FLAGS, LOGITS),
        ),
        both(
            "moe_token_unpermute_with_routing_map",
            lambda f, x, i, m, p: f(x, i, [6, 8], probs=p, routing_map=m, **restored),
            lambda x, i, m, p: experts.unpermute_by_map(x, i, [6, 8], m, p, pads)[0],
            (r(12, 8), indices, FLAGS, LOGITS),
        ),
    ]  # fmt: skip


QUANTISED = LEVELS, INT8, SCALE, TOKENS, COUNTS
GATE = {"k_group": 1, "group_count": 2, "norm_type": 1, "routed_scaling_factor": 2.5}
ROUTING = {"expert_num": 4, "expert_tokens_num_flag": True, "quant_mode": 1}
CASES = [
    products(0, X, WEIGHT, r(3, 32)),
    products(2, X.T, r(6, 32)),
    both("grouped_matmul", w8a8, dequantised, QUANTISED, False),
    both(
        "grouped_matmul_swiglu_quant_v2",
        lambda f, x, w, s, t, g: f(x, [w], [s], t, g, group_list_type=1), swiglu_quant, QUANTISED,
        False,
    ),
    both(
        "grouped_matmul_swiglu_quant", lambda f, x, w, s, t, g: f(x, w, g.cumsum(0), s, t),
        swiglu_quant, QUANTISED, False,
    ),
    both(
        "grouped_matmul_finalize_routing",
        lambda f, x, w, s, t, g, logit, rows: f(
            x, w, g, scale=s, pertoken_scale=t, logit=logit, row_index=rows, output_bs=4
        ),
        lambda *a: torch.zeros(4, 32).index_add(0, a[6], dequantised(*a[:5]) * a[5][:, None]),
        (*QUANTISED, r(6), IDS[:, 0].long()), False,
    ),
    both(
        "quant_grouped_matmul_dequant", lambda f, x, w, s, g: f(x, w.mT, s, g.cumsum(0)),
        lambda x, w, s, g: dequantised((q := experts.quantised_rows(x))[0], w, s, q[1], g),
        (X, INT8, SCALE, COUNTS), False,
    ),
    both(
        "grouped_matmul_add", lambda f, y, x, g: f(y, x, x, g, group_list_type=1),
        lambda y, x, g: y + torch.stack([part.T @ part for part in x[:5].split(g.tolist())]),
        (r(3, 8, 8), X, COUNTS), False,
    ),
    both(
        "moe_gating_top_k", lambda f, x: f(x, 2, **GATE),
        lambda x: experts.gating(x, 2, **GATE)[:2], (X,),
    ),
    both(
        "moe_gating_top_k_softmax_v2", lambda f, x: f(x, k=3, renorm=1),
        lambda x: x.topk(3)[0].softmax(1), (X,),
    ),
    both(
        "moe_init_routing_v2", lambda f, *a: f(*a, **ROUTING),
        partial(experts.init_routing, **ROUTING), (X, IDS), False,
    ),
    both(
        "moe_init_routing_quant", lambda f, *a: f(*a, expert_num=4)[::4],
        lambda *a: experts.init_routing(*a, **ROUTING)[::3], (X, IDS), False,
    ),
    both(
        "moe_finalize_routing", lambda f, x, i, p: f(x, None, None, None, p, i, None, 2),
        experts.unpermute, (r(12, 8), ROWS, PROBS), False,
    ),
    both("moe_token_unpermute", lambda f, *a: f(*a), experts.unpermute, (r(9, 8), ROWS)),
    *by_map(False), *by_map(True),
]  # fmt: skip


@pytest.mark.parametrize(("run", "tensors", "reference", "gradients"), CASES)
def test_values_gradients_and_fakes_of_experts(run, tensors, reference, gradients):
    others.test_values_gradients_and_fakes(run, tensors, reference, gradients)


def test_an_output_for_each_group():
    def run(x, weight):
        return torch_npu.npu_grouped_matmul([x], list(weight), group_list=[2, 2, 5], split_item=1)

    others.check(run, (X, WEIGHT), lambda x, w: [x[:2] @ w[0], x[:0] @ w[1], x[2:5] @ w[2]], True)


def test_a_bad_group_list_is_reported_at_the_synchronise():
    given = [X.npu()], [WEIGHT.npu()]
    torch_npu.npu_grouped_matmul(*given, group_list=(3 * COUNTS).npu(), group_type=0, **GROUPED)
    with pytest.raises(RuntimeError, match="group_list has 9 at index 2"):
        torch.npu.synchronize()
