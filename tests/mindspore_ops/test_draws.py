"""The random primitives: their distributions, and their seeds."""

import numpy as np
import pytest
import torch
from support.arrays import flat

import aclops
from aclops.mindspore import ops

N = 40_000
f32, i32 = np.float32, np.int32


def assert_follows(values, cdf):
    """Kolmogorov's test, at a level of 1 in 10,000."""
    chances = cdf(torch.from_numpy(np.sort(values.ravel())).double()).numpy()
    assert np.abs(chances - (np.arange(N) + 0.5) / N).max() < 2.23 / N**0.5


def assert_frequencies(values, chances):
    counts, expected = np.bincount(values.ravel(), minlength=len(chances)), chances * values.size
    assert np.all(np.abs(counts - expected) <= 4.5 * np.sqrt(expected))


@pytest.mark.parametrize(
    ("name", "cdf"),
    [
        ("StandardNormal", torch.special.ndtr),
        ("StandardLaplace", torch.distributions.Laplace(0, 1).cdf),
        ("UniformReal", lambda x: x),
    ],
)
def test_continuous_distributions(name, cdf):
    values = getattr(ops, name)(seed=1)((2, N // 2))
    assert (values.shape, values.dtype) == ((2, N // 2), f32)
    assert_follows(values, cdf)


@pytest.mark.parametrize("alpha", [0.15, 1, 2.5, 300, 2e6])
def test_gamma(alpha):
    values = ops.Gamma(2)((N // 2, 1), f32([alpha]), f32([3, 3]))
    assert (values.shape, values.dtype) == ((N // 2, 2), f32)
    assert_follows(values, lambda x: torch.special.gammainc(torch.tensor(alpha).double(), x / 3))


def test_discrete_distributions():
    bounds, chances = (np.array(-2, i32), np.array(3, i32)), np.array([0.1, 0, 0.6, 0.3])
    uniform = ops.UniformInt(3)
    for values in (uniform((N,), *bounds), aclops.compile(lambda *b: uniform((N,), *b))(*bounds)):
        assert values.dtype == i32
        assert_frequencies(values + 2, np.full(5, 0.2))
    values = ops.Multinomial(4)(f32(chances * 7), N)
    assert (values.shape, values.dtype) == ((N,), i32)
    assert_frequencies(values, chances)
    logits = torch.tensor(np.array([chances, chances[::-1]])).float().log().numpy() + 200
    values = ops.RandomCategorical(np.int16)(logits, N, 5)
    assert (values.shape, values.dtype) == ((2, N), np.int16)
    assert_frequencies(np.stack([values[0], 3 - values[1]]), chances)


def test_choices():
    mask = np.array([[0, 1, 1], [1, 0, 1]], bool)
    choose = ops.RandomChoiceWithMask(8, 6)
    for found, is_used in (choose(mask), aclops.compile(choose)(mask)):
        assert (found.dtype, is_used.tolist()) == (i32, [True] * 4 + [False] * 4)
        assert sorted(found[:4].tolist()) == np.argwhere(mask).tolist() and not found[4:].any()
    choose = ops.RandomChoiceWithMask(1, 6)
    assert_frequencies(np.array([choose(mask)[0] @ [3, 1] for _ in range(600)]), mask.ravel() / 4)


def test_permutations():
    shuffle = ops.Randperm(50, -7)
    for function in (shuffle, aclops.compile(shuffle)):
        found = function(i32([40]))
        assert found.dtype == i32 and found[40:].tolist() == [-7] * 10
        assert sorted(found[:40]) == list(range(40)) != found[:40].tolist()
        with pytest.raises((ValueError, aclops.AclError), match="51"):
            function(i32([51]))


def test_candidates_follow_their_chances():
    true, k = np.array([[0, 5]]), np.arange(8)
    for sampler, chances in (
        (ops.UniformCandidateSampler, np.full(8, 1 / 8)),
        (ops.LogUniformCandidateSampler, np.log((k + 2) / (k + 1)) / np.log(9)),
    ):
        found, of_true, of_found = sampler(2, N, False, 8, 1)(true)
        assert_frequencies(found, chances)
        np.testing.assert_allclose(of_true, f32(N * chances[true]), 1e-6, strict=True)
        np.testing.assert_allclose(of_found, f32(N * chances[found]), 1e-6, strict=True)
        assert sorted(sampler(2, 8, True, 8)(true)[0]) == list(k)


def test_accidental_hits():
    true = np.array([[1, 2], [0, 4], [3, 3]])
    found = ops.UniformCandidateSampler(2, 2, True, 7, remove_accidental_hits=True)(true)[0]
    assert sorted(found) == [5, 6]
    with pytest.raises(ValueError, match="only 2 classes"):
        ops.UniformCandidateSampler(2, 3, True, 7, remove_accidental_hits=True)(true)
    rows, places, weights = ops.ComputeAccidentalHits(2)(true, np.array([3, 9, 0, 1]))
    assert (rows.dtype, rows.tolist(), places.tolist()) == (i32, [0, 1, 2, 2], [3, 2, 0, 0])
    np.testing.assert_array_equal(weights, np.full(4, np.finfo(f32).min), strict=True)


SEEDED = [
    (ops.StandardNormal, [(20,)]),
    (ops.StandardLaplace, [(20,)]),
    (ops.UniformReal, [(20,)]),
    (ops.UniformInt, [(20,), i32(0), i32(99)]),
    (ops.Gamma, [(20,), f32([2]), f32([1])]),
    (ops.Multinomial, [np.ones(99, f32), 20]),
    (ops.RandomChoiceWithMask, [np.ones(99, bool)]),
    (lambda **k: ops.LogUniformCandidateSampler(1, 20, True, 99, **k), [np.array([[1]])]),
]


@pytest.mark.parametrize(("make", "inputs"), SEEDED)
def test_a_seed_fixes_the_sequence_of_calls(make, inputs):
    def calls(function):
        return [flat(function())[0].tolist() for _ in range(2)]

    def direct(**seeds):
        primitive = make(**seeds)
        return calls(lambda: primitive(*inputs))

    first, primitive = direct(seed=5), make(seed=5)
    assert first == direct(seed=5) == calls(aclops.compile(lambda: primitive(*inputs)))
    assert first[0] != first[1] and first != direct(seed=6) and direct() != direct()


def test_the_other_seeds_count():
    def draws(*seeds):
        return tuple(ops.UniformReal(*seeds)((4,)))

    assert len({draws(0, 1), draws(0, 1), draws(1, 0), draws(1, 1)}) == 3
    sample, logits = ops.RandomCategorical(), np.zeros((1, 99), f32)
    found = [sample(logits, 20, seed).tobytes() for seed in (0, 0, 1, 1, 2)]
    assert len(set(found)) == 5 and found[2] == ops.RandomCategorical()(logits, 20, 1).tobytes()


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_gamma_refuses_bad_parameters(bad):
    for alpha, beta in ((bad, 1), (1, bad)):
        with pytest.raises(ValueError, match=r"Gamma.*positive and finite"):
            ops.Gamma()((3,), f32([alpha]), f32([beta]))
