"""The distributions and the faults of randperm and multinomial. The seeds are fixed."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support.phases import assert_refused, status_of

import aclops

WEIGHTS = np.array([0, 5, 1, 0, 0.25, 2, 0], np.float32)


def assert_distributed(counts, weights):
    expected = np.asarray(weights, float) / np.sum(weights, dtype=float) * np.sum(counts)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


def test_short_permutations_are_equally_likely():
    generator = aclops.Generator(1)
    seen = [aclops.randperm(4, generator=generator) for _ in range(6000)]
    _, counts = np.unique(seen, axis=0, return_counts=True)
    assert_distributed(counts, np.ones(24))


def test_a_long_permutation_is_well_mixed():
    n = 1 << 18
    order = aclops.randperm(n, generator=aclops.Generator(2))
    np.testing.assert_array_equal(np.sort(order), np.arange(n))
    assert_distributed(np.bincount(order * 16 // n * 16 + np.arange(n) * 16 // n), np.ones(256))
    assert abs((np.diff(order) > 0).sum() - n / 2) < 4 * np.sqrt(n / 12)


@pytest.mark.parametrize(("dtype", "most"), [("int8", 128), ("uint8", 256), ("float16", 2049)])
def test_the_output_must_hold_every_number(dtype, most):
    assert len(np.unique(aclops.randperm(most, dtype=np.dtype(dtype)))) == most
    status = status_of("aclnnRandperm", most + 1, 0, 0, np.zeros(most + 1, dtype))
    assert_refused(status, 161002, "out", "dtype")


@pytest.mark.parametrize("scale", [1, 2.0**-140, 2.0**125])
@pytest.mark.parametrize("replacement", [False, True])
def test_draws_follow_the_weights(replacement, scale):
    rows = np.broadcast_to(WEIGHTS * np.float32(scale), (50_000, 7))
    drawn = aclops.multinomial(rows, 1, replacement, generator=aclops.Generator(3))
    assert_distributed(np.bincount(drawn.ravel(), minlength=7), WEIGHTS)


@pytest.mark.parametrize("replacement", [False, True])
def test_the_second_draw_given_the_first(replacement):
    rows, total = np.broadcast_to(WEIGHTS, (100_000, 7)), WEIGHTS.sum()
    first, second = aclops.multinomial(rows, 2, replacement, generator=aclops.Generator(4)).T
    chances = [
        WEIGHTS[a] * WEIGHTS[b] * (1 if replacement else (a != b) / (total - WEIGHTS[a]))
        for a, b in itertools.product(range(7), repeat=2)
    ]
    assert_distributed(np.bincount(7 * first + second, minlength=49), chances)


def test_weights_of_zero_are_drawn_last():
    assert aclops.multinomial(WEIGHTS, 7)[4:].tolist() == [0, 3, 6]


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("bad", [-1e-30, np.inf, np.nan])
def test_a_bad_weight_is_a_fault(bad, replacement):
    rows = np.ones((3, 500), np.float32)
    rows[2, 431] = bad
    status = status_of("aclnnMultinomial", rows, 2, replacement, 0, 0, np.zeros((3, 2), np.int64))
    assert_refused(status, 507035, "row 2", "index 431")


@pytest.mark.parametrize("replacement", [False, True])
def test_a_row_of_zeros_is_a_fault(replacement):
    with pytest.raises(aclops.AclError, match=r"row 1 .* sum") as error:
        aclops.multinomial(np.stack([WEIGHTS, 0 * WEIGHTS]), 1, replacement)
    assert error.value.status == 507035
