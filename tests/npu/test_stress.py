"""Random calls on memory between guard pages give the CPU's answer, or a refusal."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_npu
from support.arrays import each
from support.images import fenced
from support.random_calls import Draw
from support.soak import growth
from torch.utils._pytree import tree_leaves

from aclops.executor import memory

slow = pytest.mark.exhaustive
CALLS = [
    *((f, lambda d: [d.x]) for f in (torch.neg, torch.abs, torch.exp, torch.relu, torch.nonzero)),
    *((f, lambda d: [d.x]) for f in (torch.tril, torch.unique, F.gelu, torch.sum, torch.max)),
    *(
        (f, lambda d: [d.x, d.other()])
        for f in (torch.add, torch.mul, torch.div, torch.maximum, torch.lt, torch.remainder)
    ),
    *((f, lambda d: [d.x, d.other()]) for f in (torch.Tensor.sub_, torch.Tensor.copy_, F.mse_loss)),
    *(
        (f, lambda d: [d.x, d.dim(), d.flag()])
        for f in (torch.sum, torch.amax, torch.mean, torch.argmin, torch.any, torch.logsumexp)
    ),
    *((f, lambda d: [d.x, d.dim()]) for f in (torch.softmax, torch.cumsum, torch.cummax)),
    (torch.where, lambda d: [d.other("bool"), d.x, d.other()]),
    (torch.Tensor.masked_fill_, lambda d: [d.x, d.other("bool"), 1]),
    (torch.masked_select, lambda d: [d.x, d.other("bool")]),
    (lambda x, dim: x.sort(stable=True, dim=dim), lambda d: [d.x, d.dim()]),
    (lambda x, k, dim: x.topk(k, dim).values, lambda d: [d.x, d.count(), d.dim()]),
    (torch.cat, lambda d: [[d.x, d.like()], d.dim()]),
    (torch.stack, lambda d: [[d.x, d.like()], d.dim()]),
    (torch.flip, lambda d: [d.x, [d.dim()]]),
    (torch.roll, lambda d: [d.x, d.count(), d.dim()]),
    (torch.Tensor.repeat_interleave, lambda d: [d.x, d.count(), d.dim()]),
    (torch.index_select, lambda d: [d.x, d.dim(), d.index([d.length()])]),
    (torch.gather, lambda d: [d.x, d.dim(), d.index(d.shape)]),
    (torch.Tensor.scatter_add_, lambda d: [d.x, d.dim(), d.index(d.shape), d.like()]),
    (torch.Tensor.index_fill_, lambda d: [d.x, d.dim(), d.index([2]), 1]),
    (torch.Tensor.__getitem__, lambda d: [d.x, d.index([2, 3])]),
    (F.embedding, lambda d: [d.index([4]), d.x]),
    (torch.matmul, lambda d: [d.x, d.matrix()]),
    (F.layer_norm, lambda d: [d.x, d.shape[-1:], d.like(d.shape[-1:])]),
    (F.pad, lambda d: [d.x, [d.count(), 1], d.random.choice(["constant", "reflect", "replicate"])]),
    (F.conv1d, lambda d: [d.x, d.like([3, *d.shape[-2:-1], 2]), None, d.sometimes(1, 0, 2), 1]),
    (F.max_pool2d, lambda d: [d.x, d.sometimes(2, 0, 40)]),
    (F.adaptive_avg_pool1d, lambda d: [d.x, d.count()]),
    (F.scaled_dot_product_attention, lambda d: [d.x, d.like(), d.like()]),
]
REFUSALS = RuntimeError, IndexError, ValueError, TypeError, AssertionError


@pytest.fixture
def guard_pages(monkeypatch):
    def fenced_allocation(self, device, size, room, is_host):
        self._lie_in(fenced(np.zeros(size, np.uint8), size % 1024 == 0), size, 1)
        self.device, self.is_host = device, is_host

    torch.npu.empty_cache()
    monkeypatch.setattr(memory.Allocation, "__init__", fenced_allocation)
    yield
    torch.npu.empty_cache()


def outcome(function, arguments, device, seed):
    """The results and the arguments afterwards, with all the memory around those; or the error."""
    rng, wholes = np.random.default_rng(seed), []

    def strided(array):
        order, step = rng.permutation(array.ndim).tolist(), int(rng.choice([1, 1, 2]))
        whole = torch.ones([array.shape[k] * step + 1 for k in order] or [2])
        wholes.append(whole := whole.to(torch.from_numpy(array).dtype).to(device))
        part = whole[(slice(1, None, step),) * array.ndim or 1].permute(np.argsort(order).tolist())
        return part.copy_(torch.from_numpy(array))

    given = each(strided, arguments)
    try:
        return each(lambda x: x.cpu(), [function(*given), wholes], torch.Tensor)
    except REFUSALS as error:
        return error


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "seeds", [[*range(60), 626], *(pytest.param(range(k, 12_000, 4), marks=slow) for k in range(4))]
)
def test_random_calls(seeds, guard_pages, fallback_allowed):
    faults, answered = [], 0
    for seed in seeds:
        function, arguments = CALLS[seed * 7 % len(CALLS)]
        given = arguments(Draw(seed))
        want, got = (outcome(function, given, device, seed) for device in ("cpu", "npu"))
        shown = f"{seed}: {function.__name__}{each(lambda a: f'{a.dtype}{a.shape}', given)}"
        if isinstance(got, Exception):
            faults += [f"{shown} raises {got!r}"] * (not isinstance(want, Exception))
        elif isinstance(want, Exception):
            is_gap = "not implemented" in str(want) or "mixed dtype" in str(want)
            has_values = any(part.numel() for part in tree_leaves(got[0]))
            faults += [f"{shown} should raise {want!r}"] * (has_values and not is_gap)
        else:
            is_half = any(getattr(a, "dtype", None) == np.float16 for a in given)
            limits = {"atol": 2e-2, "rtol": 4e-3} if is_half else {"atol": 1e-5, "rtol": 1e-5}
            answered += 1
            try:
                torch.testing.assert_close(got, want, equal_nan=True, **limits)
            except AssertionError as error:
                faults.append(f"{shown} differs: {' '.join(str(error).split())[:150]}")
    assert not faults, "\n".join(faults)
    assert answered > len(seeds) // 3


def soak(seed, rounds):
    rng = np.random.default_rng(seed)
    with torch.npu.stream(torch.npu.Stream()):
        weight = torch.ones(16, 16, device="npu")
        for rows in rng.integers(1, 300, rounds).tolist():
            x = torch.ones(rows, 16, device="npu")
            y = torch.cat([(x @ weight).relu_() + x, x]).softmax(-1)
            assert y.mul(16).sum(0).max().item() == 2 * rows


def serve(seed, rounds):
    """Every expert is the identity and every cached value 1, so each step gives its input."""
    rng = np.random.default_rng(seed)
    with torch.npu.stream(torch.npu.Stream()):
        experts, cache = (
            torch.eye(16).expand(4, 16, 16).half().npu(),
            torch.ones(8, 16, 16).half().npu(),
        )
        table, unit = torch.arange(8).int().expand(40, 8).npu(), torch.eye(16).char().npu()
        ones = torch.ones(16).npu()
        for rows, length in rng.integers(1, (41, 129), (rounds, 2)).tolist():
            query = torch.randn(rows, 1, 16, dtype=torch.half, device="npu")
            x = torch_npu.npu_incre_flash_attention(
                query, cache, cache, block_table=table[:rows], actual_seq_lengths=[length] * rows,
                num_heads=1, block_size=16, input_layout="BSH",
            )[:, 0]  # fmt: skip
            shares, chosen, _ = torch_npu.npu_moe_gating_top_k_softmax(query[:, 0, :4], k=4)
            x, places, counts, _ = torch_npu.npu_moe_init_routing_v2(
                x, chosen, expert_num=4, expert_tokens_num_type=1, expert_tokens_num_flag=True,
                active_expert_range=[0, 4],
            )  # fmt: skip
            (x,) = torch_npu.npu_grouped_matmul(
                [x], [experts], group_list=counts, split_item=2, group_type=0, group_list_type=1
            )
            x, scale = torch_npu.npu_dynamic_quant(
                torch_npu.npu_moe_token_unpermute(x, places, shares)
            )
            x = torch_npu.npu_quant_matmul(
                x, unit, ones, pertoken_scale=scale, output_dtype=torch.half
            )
            assert (x.cpu() - 1).abs().max() < 0.01


@slow
@pytest.mark.parametrize("work", [soak, serve])
def test_a_million_calls_leave_memory_flat(work):
    megabytes, blocks, kernels = growth(work, 4, 8_000, 100_000)
    assert megabytes < 50 and blocks < 20_000 and kernels <= 2
