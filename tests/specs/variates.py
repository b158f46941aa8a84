"""The references rebuild each draw from the generator's stream, in float64."""

import math

import numpy as np
import torch
from support.philox import bits, philox
from support.spec import call, spec


def unit(words):
    return ((words + 0.5) * 2.0 ** (-8 * words.itemsize)).astype(f"f{words.itemsize}").astype(float)


def gamma(alpha, scale, size=(), *, seed, offset):
    if not (alpha > 0).all() or not (scale > 0).all():
        raise ValueError("the parameters must be positive")
    shape = torch.broadcast_shapes(alpha.shape, scale.shape, size)
    a = alpha.double().expand(shape).numpy().ravel()
    d, found = a + (a < 1) - 1 / 3, np.zeros(a.size)
    for attempt in range(12):
        words = philox([np.arange(a.size), attempt << 16, offset, 0], [seed, 0]).T
        z = np.sqrt(-2 * np.log(unit(words[0]))) * np.cos(math.tau * words[1] * 2.0**-32)
        v = np.maximum((1 + z / np.sqrt(9 * d)) ** 3, 1e-300)
        takes = (found == 0) & (np.log(unit(words[2])) < z * z / 2 + d * (1 - v + np.log(v)))
        found[takes] = (d * v * np.where(a < 1, unit(words[3]) ** (1 / a), 1))[takes]
    return (torch.from_numpy(found).reshape(shape) * scale).to(alpha.dtype)


def gammas(make):
    yield call(make((5, 67), 0.5, 9), make((67,), 1, 2), (), seed=3, offset=4)
    for size in ((37,), (0, 2), (-1,)):
        yield call(make((), 2, 3), make((), 1, 2), size, seed=5, offset=0)


def laplace(size, dtype=torch.float32, *, seed, offset):
    words = bits(size, "u8" if dtype is torch.float64 else "u4", seed, offset)
    sign = np.where(words.view(f"i{words.itemsize}") < 0, 1, -1)
    return torch.tensor(sign * np.log(unit(np.array(words << 1)))).to(dtype)


def laplaces(make):
    for size in ((37,), (), (0, 3), (211, 33)):
        yield call(size, seed=3, offset=8)
    yield call((50,), dtype=make.dtype, seed=3, offset=8)


def candidates(true_classes, num_sampled, range_max, unique, log_uniform, remove, *, seed, offset):
    if num_sampled < 1 or range_max < (num_sampled if unique else 1):
        raise ValueError("there is nothing to draw")
    uniform = (bits((9000,), "uint64", seed, offset) >> 11) * 2.0**-53
    stream = (range_max + 1.0) ** uniform - 1 if log_uniform else uniform * range_max
    banned, found, tries = set(true_classes.ravel().tolist() if remove else []), [], 0
    while len(found) < num_sampled:
        number, tries = int(stream[tries]), tries + 1
        found += [number] * (number not in banned and not (unique and number in found))

    def expected(classes):
        k = classes.double()
        p = ((k + 2) / (k + 1)).log() / math.log(range_max + 1)
        p = p if log_uniform else torch.full_like(k, 1 / range_max)
        return (1 - (1 - p) ** tries if unique and tries > num_sampled else p * num_sampled).float()

    found = torch.tensor(found, dtype=true_classes.dtype)
    return found, expected(true_classes), expected(found)


def samplings(make):
    for settings in (
        (30, 50, True, True, True), (50, 50, True, False, False), (3, 10**6, True, False, False),
        (99, 50, False, True, True), (0, 5, False, False, False), (6, 5, True, False, False),
    ):  # fmt: skip
        yield call(make((4, 3), 0, 49), *settings, seed=9, offset=4)


spec("random_gamma", gammas, gamma, slack=4)
spec("random_laplace", laplaces, laplace, any_output=True)
spec("sample_candidates", samplings, candidates)
