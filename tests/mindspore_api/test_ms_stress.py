"""Random calls on memory between guard pages give PyTorch's answer, or a refusal."""

import operator

import numpy as np
import pytest
import torch
from support.arrays import each, flat
from support.drop_in_mindspore import ms
from support.images import fenced
from support.random_calls import Draw
from support.soak import growth

ops, slow = ms.ops, pytest.mark.exhaustive
DTYPES = "float32", "float32", "float16", "float64", "int32", "int64"
# MindSpore's call, PyTorch's, and the arguments.
CALLS = [
    *((f, f, lambda d: [d.x, d.other(d.dtype)]) for f in (operator.add, operator.mul, operator.lt)),
    *((f, f, lambda d: [d.x]) for f in (operator.neg, abs)),
    (operator.matmul, operator.matmul, lambda d: [d.x, d.matrix()]),
    (operator.getitem, operator.getitem, lambda d: [d.x, d.index([2, 3])]),
    (operator.getitem, operator.getitem, lambda d: [d.x, (..., d.count())]),
    (operator.getitem, operator.getitem, lambda d: [d.x, d.like(d.shape[:1], "bool")]),
    (ops.maximum, torch.maximum, lambda d: [d.x, d.other(d.dtype)]),
    (ops.select, torch.where, lambda d: [d.like(dtype="bool"), d.x, d.like(dtype=d.dtype)]),
    (ops.masked_fill, torch.masked_fill, lambda d: [d.x, d.other("bool"), 1.0]),
    (ops.concat, torch.cat, lambda d: [[d.x, d.like(dtype=d.dtype)], d.dim()]),
    (ops.stack, torch.stack, lambda d: [[d.x, d.like(dtype=d.dtype)], d.dim()]),
    (ops.gather_elements, torch.gather, lambda d: [d.x, d.dim(), d.index(d.shape)]),
    (ops.expand_dims, torch.unsqueeze, lambda d: [d.x, d.dim()]),
    (lambda x, dim: ops.Softmax(dim)(x), torch.softmax, lambda d: [d.x, d.dim()]),
    (lambda x, dim: ops.CumSum()(x, dim), torch.cumsum, lambda d: [d.x, d.dim()]),
    (lambda x, dim, keep: x.sum(dim, keepdims=keep), torch.sum, lambda d: [d.x, d.dim(), d.flag()]),
    (lambda x, dim, keep: x.max(dim, keep), torch.amax, lambda d: [d.x, d.dim(), d.flag()]),
    (lambda x, k: ops.TopK()(x, k)[0], lambda x, k: x.topk(k)[0], lambda d: [d.x, d.count()]),
    (
        lambda x, dim, places: ops.gather(x, places, dim), torch.index_select,
        lambda d: [d.x, d.dim(), d.index([d.length()])],
    ),
    (
        ops.grad(lambda x, y: (x * y).sum()),  # integers get zeros
        lambda x, y: (x * 0 + y).sum_to_size(x.shape) * x.is_floating_point(),
        lambda d: [d.x, d.other(d.dtype)],
    ),
]  # fmt: skip


@pytest.mark.parametrize("seeds", [range(69), pytest.param(range(4600), marks=slow)])
def test_random_calls(seeds):
    faults, answered = [], 0
    for seed in seeds:
        ours, theirs, arguments = CALLS[seed % len(CALLS)]
        given = arguments(Draw(seed, DTYPES))
        shown = f"{seed % len(CALLS)}, seed {seed}: {each(lambda a: f'{a.dtype}{a.shape}', given)}"
        guarded = each(lambda a, end=seed % 2: fenced(a, end), given)
        try:
            got = ours(*each(ms.Tensor.from_numpy, guarded)).asnumpy()
        except (TypeError, ValueError, IndexError, RuntimeError):
            continue
        answered += 1
        assert all(map(np.array_equal, flat(guarded), flat(given))), shown
        try:
            want = theirs(*each(torch.from_numpy, given)).numpy()
        except (IndexError, RuntimeError) as error:
            is_promoted = len({a.dtype for a in flat(given)}) > 1 and "type" in str(error)
            faults += [f"{shown} should raise {error!r}"] * bool(got.size and not is_promoted)
            continue
        if got.shape != want.shape or not np.allclose(got, want, 2e-3, 1e-3):
            faults.append(f"{shown} differs")
    assert not faults, "\n".join(faults)
    assert answered > len(seeds) // 3


def soak(seed, rounds):
    layer = ms.nn.Dense(16, 16, "ones", "zeros")
    slope = ops.grad(lambda x: ops.ReLU()(x * 2).sum())
    for rows in np.random.default_rng(seed).integers(1, 50, rounds).tolist():
        x = ops.ones((rows, 16), ms.float32)
        assert ops.concat([layer(x) + x, slope(x)]).sum() == 19 * x.size


@slow
def test_a_million_calls_leave_memory_flat():
    megabytes, blocks, kernels = growth(soak, 4, 8_000, 100_000)
    assert megabytes < 50 and blocks < 20_000 and kernels <= 2


def test_an_integer_product_does_not_broadcast_its_sum():
    with pytest.raises(ValueError, match="inner lengths"):
        ms.Tensor([1, 2, 3]) @ ms.Tensor([1])
