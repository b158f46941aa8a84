"""The references rebuild each draw from the generator's stream, in float64."""

import numpy as np
import torch
from support.philox import bits
from support.spec import call, spec


def permutation(n, dtype=torch.int64, *, seed, offset):
    torch.randperm(n)  # for its refusals
    keys = bits((n,), "int64", seed, offset) << 24
    return torch.from_numpy(np.argsort(keys, kind="stable")).to(dtype)


def permutations(make):
    for n in (0, 1, 37, 1000, 20_011, -1):
        yield call(n, seed=n + 5, offset=8)
    yield call(100, dtype=make.dtype, seed=-1, offset=0)


def draws(input, num_samples, replacement=False, *, seed, offset):
    shape = torch.multinomial(input, num_samples, replacement).shape
    weights = input.double()
    if replacement:
        totals = weights.cumsum(-1)
        uniform = torch.from_numpy((bits(shape, "uint64", seed, offset) >> 11) * 2.0**-53)
        return torch.searchsorted(totals, uniform * totals[..., -1:], right=True)
    uniform = torch.from_numpy((bits(input.shape, "uint32", seed, offset) + 0.5) * 2.0**-32)
    scores = weights / -torch.log1p(-uniform)
    return scores.sort(descending=True, stable=True).indices[..., :num_samples]


def weighted(make):
    for shape, count in (((1,), 1), ((37,), 37), ((0, 3), 2), ((5, 67), 9), ((3, 9000), 4)):
        for replacement in (False, True):
            yield make(shape, 0.1, 9), count, replacement
    yield make((4,), 1, 9), 12_000, True
    for shape, count in (((4,), 5), ((4,), 0), ((), 1), ((2, 0), 1), ((2, 2, 2), 1)):
        yield make(shape, 1, 9), count, False


spec("randperm", permutations, permutation, slack=0)
spec("multinomial", lambda make: (call(*a, seed=7, offset=12) for a in weighted(make)), draws)
spec(
    "_multinomial_tensor",
    lambda make: (call(*a, np.array([7]), np.array(8), 4) for a in weighted(make)),
    lambda x, count, replacement, seed, offset, increment: draws(
        x, count, replacement, seed=int(seed), offset=int(offset) + increment
    ),
)
