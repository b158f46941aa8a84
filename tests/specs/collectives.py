"""In a group of one rank. tests/ranks/fused.py has those of several."""

import numpy as np
import torch
from support import experts
from support.spec import call, spec

from aclops.core.ranks import RankGroup

_ALONE = RankGroup(0, 1, lambda tag, sends, receives: np.copyto(receives[0], sends[0]))
GROUP = _ALONE.name
EXPERTS = GROUP, 1, 0, 4
WIDE = np.dtype("float32")


def factors(make):
    if make.is_inexact:
        return make((5, 19), -1, 1), make((19, 6), -1, 1)
    return make((5, 19), -128, 127), make((19, 6), -128, 127)


def scales(make):
    return {
        name: make((n,), 0.002, 0.01, dtype="float32")
        for name, n in (("x1_scale", 5), ("x2_scale", 6))
    }


def product(x1, x2, group, bias=0, x3=0, x1_scale=None, x2_scale=None, dtype=None):
    sums = x1.double() @ x2.double()
    sums = sums if x2_scale is None else sums * x2_scale
    sums = sums if x1_scale is None else sums * x1_scale[:, None]
    return (sums + bias + x3).to(dtype or x1.dtype)


def plain(make):
    if make.is_inexact:
        yield call(*factors(make), GROUP, make((6,)))
    else:
        yield call(*factors(make), GROUP, **scales(make), dtype=WIDE)


def reduced(make):
    yield from plain(make)
    yield call(make((2, 0, 3)), make((3, 4)), GROUP)
    yield call(*factors(make), GROUP, x3=make((5, 6)))


def quantised(make):
    yield call(*factors(make), group=GROUP, **scales(make), dtype=WIDE)
    yield call(*factors(make), group=GROUP, x2_scale=scales(make)["x2_scale"], dtype=WIDE)


def with_rows(x1, *others, **options):
    return product(x1, *others, **options), x1


spec("matmul_all_reduce", reduced, product)
spec("quant_matmul_all_reduce", quantised, product)
spec("matmul_reduce_scatter", plain, product)
spec("all_gather_matmul", plain, with_rows)
spec("all_to_all_matmul", plain, with_rows)
spec("matmul_all_to_all", plain, product)
spec("quant_matmul_all_to_all", lambda make: list(quantised(make))[:1], product)
spec(
    "weight_quant_matmul_all_reduce",
    lambda make: [
        call(make((5, 19), -1, 1), make((19, 6), dtype="int8"), make((6,), 0, 1), GROUP, make((6,)))
    ],
    lambda x, weight, scale, group, offset: product(x, (weight + offset.double()) * scale, group),
)
spec("distribute_barrier", lambda make: [call(make((2,)), GROUP, 1)], lambda x, *_: x)


def grouped(make):
    given = make((5, 19), -1, 1), make((2, 19, 32), -1, 1), GROUP, 1, [2, 3], [2, 3]
    yield call(*given, mm_x=make((2, 3)), mm_weight=make((3, 4)), permute_out_flag=True)


spec(
    "all_to_all_grouped_matmul",
    grouped,
    lambda x, weight, *_, mm_x, mm_weight, permute_out_flag: (
        torch.cat([x[:2] @ weight[0], x[2:] @ weight[1]]), mm_x @ mm_weight, x
    ),
)  # fmt: skip


def choices(make):
    return make.rng.permuted(np.tile(np.arange(4, dtype="int32"), (5, 1)), axis=1)[:, :2]


def dispatches(make):
    x = make((5, 19), -100, 100, dtype="int8").astype(make.dtype)
    x[:, 0] = 127  # so that its scales are exact
    yield call(x, choices(make), *EXPERTS, expert_token_nums_type=0)
    options = {"x_active_mask": make((5, 2), dtype="bool"), "expert_scales": make((5, 2))}
    yield call(x, choices(make), *EXPERTS, quant_mode=2, **options)


def dispatch(is_padded):
    def reference(x, ids, *_, x_active_mask=True, expert_scales=None, quant_mode=0, **kind):
        ids = torch.where(torch.as_tensor(x_active_mask), ids, -1)
        settings = {"expert_num": 4, "expert_tokens_num_flag": True}
        rows, _, ends, factors = experts.init_routing(x, ids, **settings, quant_mode=quant_mode - 1)
        places = experts.places_within_experts(ids)
        places = torch.cat([places, places.new_zeros(is_padded * (128 * len(rows) - len(places)))])
        numbers = ends if kind else ends.diff(prepend=ends.new_zeros(1))
        if expert_scales is not None:
            slots = expert_scales.reshape(-1, 1).float(), ids.reshape(-1, 1)
            expert_scales = experts.init_routing(*slots, **settings)[0].flatten()
        return rows, factors, places, numbers, ends.int(), None, expert_scales

    return reference


spec("moe_distribute_dispatch", dispatches, dispatch(False), slack=0)
spec("_moe_distribute_dispatch_v2", dispatches, dispatch(True), slack=0)


def came(make):
    ids = choices(make)
    places = experts.places_within_experts(torch.tensor(ids)).numpy()
    return make((10, 19)), ids, places, np.bincount(ids.ravel(), minlength=4).cumsum(), make((5, 2))


def combine(rows, ids, places, ends, weights, *_, shared_expert_x=None):
    index = experts.permute(ids, ids)[1]
    return experts.finalize_routing(rows, index, shared_expert_x, scales=weights, drop_pad_mode=2)


def combine_and_normalise(*given):
    x = combine(*given)[:, None] + given[5]
    rstd = (x.double().square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return (x * rstd * given[6]).to(x.dtype), rstd.float(), x


spec(
    "moe_distribute_combine",
    lambda make: [
        call(*came(make), *EXPERTS), call(*came(make), *EXPERTS, shared_expert_x=make((5, 19)))
    ],
    combine,
)  # fmt: skip
spec(
    "moe_distribute_combine_add_rms_norm",
    lambda make: [call(*came(make), make((5, 1, 19)), make((19,)), *EXPERTS)],
    combine_and_normalise,
    widens=False,
)
