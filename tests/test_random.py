"""The distributions, judged by statistics, and what a drawn value may depend on.

The seeds are fixed, so a test passes always or never. A sound generator fails one for about one
seed in 10,000.
"""

import numpy as np
import pytest
from scipy import stats
from support import philox
from support.arrays import Guarded, assert_same_bits, np_dtype
from support.phases import assert_refused, run, status_of

import aclops

COUNT, LEVEL = 200_000, 1e-4
STATE = 20_240_229, 8


def filler(name, *parameters):
    def fill(out, seed, offset):
        run(name, out, *parameters, seed, offset)
        return out

    return fill


def exponential(out, seed, offset):
    return filler("aclnnSimThreadExponential", out.size, 2.5)(out, seed, offset)


def dropout(out, seed, offset):
    mask = np.empty(-(-out.size // 128) * 16, np.uint8)
    run("aclnnDropoutV3", np.ones_like(out), None, 0.3, seed, offset, out, mask)
    return out


def slopes(out, seed, offset):
    x = np.full_like(out, -1)
    run("aclnnRReluWithNoise", x, out, 0.125, 0.5, True, seed, offset, np.empty_like(out))
    return out


uniform, normal = filler("aclnnInplaceUniform", -2.0, 5.0), filler("aclnnInplaceNormal", 1.0, 3.0)
CONTINUOUS = {
    "uniform": (uniform, stats.uniform(-2, 7)),
    "normal": (normal, stats.norm(1, 3)),
    "exponential": (exponential, stats.expon(scale=1 / 2.5)),
    "rrelu": (slopes, stats.uniform(0.125, 0.375)),
}
FILLS = {name: fill for name, (fill, _) in CONTINUOUS.items()} | {
    "random": filler("aclnnInplaceRandom", -5, 1000),
    "bernoulli": filler("aclnnInplaceBernoulli", 0.3),
    "dropout": dropout,
}


def drawn(fill, dtype="float32", count=COUNT, state=STATE):
    return fill(np.empty(count, np_dtype(dtype)), *state)


def assert_even(bins, count):
    assert stats.chisquare(np.bincount(bins.astype(np.int64), minlength=count)).pvalue > LEVEL


def assert_share(events, chance):
    assert stats.binomtest(int(events.sum()), events.size, chance).pvalue > LEVEL


def test_the_reference_gives_the_published_philox_vectors():
    ones = 0xFFFFFFFF
    assert philox.philox([0] * 4, [0] * 2).tobytes() == bytes.fromhex(
        "d5e827668dc569e14cac57bcd8db009b"
    )
    assert philox.philox([ones] * 4, [ones] * 2)[0] == 0x408F276D


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name, dtype):
    fill, law = CONTINUOUS[name]
    units = law.cdf(drawn(fill, dtype).astype(np.float64))
    assert stats.kstest(units, "uniform").pvalue > LEVEL
    assert_share(units < 1e-3, 1e-3)
    assert_share(units > 1 - 1e-3, 1e-3)
    # Neighbours come from one block or one transform, and later ones from one lane.
    cells = np.minimum(units * 16, 15).astype(np.int64)
    for lag in (1, 2, 4, 16, 1024):
        pairs = cells[: COUNT // (2 * lag) * 2 * lag].reshape(-1, 2, lag)
        assert_even((16 * pairs[:, 0] + pairs[:, 1]).ravel(), 256)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["normal", "exponential"])
def test_a_16_bit_value_is_the_float32_one_rounded(name, dtype):
    assert_same_bits(drawn(FILLS[name], dtype), drawn(FILLS[name]).astype(np_dtype(dtype)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_uniform_values_stay_in_their_range_once_rounded(dtype):
    for low, high in [(0.0, 1.0), (-0.3, 0.1), (100.1, 101.0)]:
        values = drawn(filler("aclnnInplaceUniform", low, high), dtype).astype(np.float64)
        assert low <= values.min() and values.max() < high
    assert_even(drawn(filler("aclnnInplaceUniform", 0.0, 1.0), dtype, 20_000) * 4, 4)


def test_complex_normal_parts_are_independent_and_share_the_variance():
    z = drawn(filler("aclnnInplaceNormal", 0.0, 2.0), "complex64").astype(np.complex128)
    assert stats.kstest(np.abs(z) ** 2, stats.expon(scale=4).cdf).pvalue > LEVEL
    assert stats.kstest(np.angle(z), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > LEVEL


def test_parameters_in_tensors():
    rng, generator = np.random.default_rng(0), aclops.Generator(1)
    mean, std = rng.uniform(0.1, 9, (2, COUNT)).astype(np.float32)
    scores = (aclops.normal(mean, std, generator=generator) - mean) / std
    assert stats.kstest(scores, "norm").pvalue > LEVEL
    chances = np.array([0, 0.001, 0.5, 0.9, 1], np.float32)
    tosses = aclops.bernoulli(np.tile(chances, (COUNT // 5, 1)), generator=generator)
    for column, chance in zip(tosses.T, chances, strict=True):
        assert_share(column, float(chance))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 128),
        ("int32", -3, 4),
        ("float32", 0, 1000),
        # Spans at which the remainder of one word would favour the first third.
        ("int64", 0, 3 << 30),
        ("int64", -(3 << 61), 3 << 61),
    ],
)
def test_random_integers_are_even(dtype, low, high):
    values = drawn(filler("aclnnInplaceRandom", low, high), dtype).astype(object) - low
    span = high - low
    assert values.min() >= 0 and values.max() < span
    bins = span if span <= 1000 else 48
    assert_even(values * bins // span, bins)
    assert_even(values % bins, bins)


@pytest.mark.parametrize("p", [0.0, 0.001, 0.3, 1.0])
def test_coins_and_dropout(p):
    assert_share(drawn(filler("aclnnInplaceBernoulli", p), "bool"), p)
    kept = aclops.dropout(np.ones(COUNT, np.float32), p, generator=aclops.Generator(2))
    assert_share(kept == 0, p)
    np.testing.assert_allclose(kept[kept != 0] * (1 - p), 1, 1e-6)
    mask = aclops.dropout_gen_mask([COUNT], p, generator=aclops.Generator(2))
    assert np.array_equal(np.unpackbits(mask, count=COUNT, bitorder="little"), kept != 0)


@pytest.mark.parametrize("name", FILLS)
def test_a_value_depends_only_on_the_state_and_its_index(name):
    fill = FILLS[name]
    want = drawn(fill, count=3 * 70 * 333)
    for seed, shape in enumerate([(), (7,), (1025,), (5, 67), (3, 70, 333)]):
        aclops.set_num_threads(1 + seed)
        part, guard = want[: np.prod(shape, dtype=int)].reshape(shape), Guarded(seed)
        for out in (np.empty_like(part), guard.like(part)):
            assert_same_bits(fill(out, *STATE), part)
        guard.check()


@pytest.mark.parametrize("name", FILLS)
def test_nearby_states_are_unrelated(name):
    seed, offset = STATE
    first = drawn(FILLS[name], count=20_000)
    for step in (1, 4, 1 << 32):
        for state in [(seed + step, offset), (seed, offset + step)]:
            other = drawn(FILLS[name], count=20_000, state=state)
            # A stream that only started later would match at one of the shifts.
            for shift in (0, 1, 4, 16):
                assert (
                    stats.pearsonr(first[shift:], other[: other.size - shift]).pvalue > LEVEL / 20
                )


def test_a_generator_repeats_and_advances():
    def calls(generator):
        return [aclops.normal(size=[50], generator=generator) for _ in range(2)]

    first, second = calls(aclops.Generator(3))
    assert_same_bits(calls(aclops.Generator(3)), [first, second])
    assert not np.isin(first, second).any()


@pytest.mark.parametrize(
    ("name", "parameters", "word"),
    [
        ("aclnnInplaceUniform", (2.0, 1.0), "from is 2.0"),
        ("aclnnInplaceUniform", (0.0, np.nan), "to is nan"),
        ("aclnnInplaceNormal", (0.0, -1.0), "std is -1.0"),
        ("aclnnInplaceBernoulli", (1.5,), "p is 1.5"),
        ("aclnnInplaceRandom", (5, 5), "from is 5"),
        ("aclnnSimThreadExponential", (9, 0.0), "lambd is 0.0"),
    ],
)
def test_bad_parameters(name, parameters, word):
    assert_refused(status_of(name, np.empty(9, np.float32), *parameters, *STATE), 161002, word)


def test_bad_parameters_in_tensors_are_faults():
    bad, out = np.array([0.5] * 36 + [-1], np.float32), np.empty(37, np.float32)
    assert_refused(status_of("aclnnNormalFloatTensor", 0.0, bad, *STATE, out), 507035, "std")
    assert_refused(status_of("aclnnInplaceBernoulliTensor", out, bad, *STATE), 507035, "0 to 1")
