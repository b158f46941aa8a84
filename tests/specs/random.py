"""The references build each distribution from the stream in support/philox.py."""

import math

import numpy as np
import torch
from support import philox
from support.spec import SHAPES, call, spec

STATE = {"seed": -0x123456789ABCDEF, "offset": (1 << 32) + 8}
STORED = {"seed": np.array([77]), "offset": np.array(1 << 40), "offset_increment": 12}


def refuse_unless(condition):
    if not condition:
        raise ValueError("bad parameters")


def stream(seed, offset, offset_increment=0):
    return int(seed), int(offset) + offset_increment


def word_size(x):
    return 8 if x.dtype in (torch.float64, torch.complex128) else 4


def parts(x):
    return (*x.shape, 2) if x.is_complex() else x.shape


def like(x, values):
    values = torch.from_numpy(np.array(values))
    return (torch.view_as_complex(values) if x.is_complex() else values).to(x.dtype)


def units(shape, size, state):
    words = philox.bits(shape, f"u{size}", *stream(**state))
    return (words + 0.5) / 256.0**size


def filling(*calls, state=STATE):
    """Every shape with the first arguments, and one shape with each of the others."""

    def samples(make):
        for shape in SHAPES:
            yield call(make(shape), *calls[0], **state)
        for arguments in calls[1:]:
            yield call(make((37,)), *arguments, **state)

    return samples


def uniform(x, low, high, **state):
    refuse_unless(low <= high < math.inf)
    return like(x, low + (high - low) * units(parts(x), word_size(x), state))


def normal_like(x, mean, std, **state):
    refuse_unless(np.all(std >= 0))
    z = philox.normals(parts(x), word_size(x), *stream(**state))
    return like(x, mean + std * z / (math.sqrt(2) if x.is_complex() else 1))


def normal(mean, std, **state):
    shape = torch.broadcast_shapes(*(x.shape for x in (mean, std) if torch.is_tensor(x)))
    x = torch.empty(shape, dtype=(mean if torch.is_tensor(mean) else std).dtype)
    if torch.is_tensor(mean):
        mean = (torch.view_as_real(mean) if x.is_complex() else mean).double().numpy()
    if torch.is_tensor(std):
        std = (std[..., None] if x.is_complex() else std).double().numpy()
    return normal_like(x, mean, std, **state)


def normal_samples(make):
    real = make.dtype if make.dtype.kind != "c" else "float32"
    for shape in SHAPES:
        yield call(make(shape), make(shape, 0, 3, dtype=real), **STATE)
    yield call(make((5, 67)), 2.5, **STATE)
    yield call(-1.5, make((5, 67), 0, 3, dtype=real), **STATE)
    yield call(make((5, 1)), make((67,), 0, 3, dtype=real), **STATE)


def exponential(x, rate, **state):
    refuse_unless(rate > 0)
    return like(x, -np.log(units(x.shape, word_size(x), state)) / rate)


def exponential_samples(make):
    for shape in SHAPES:
        yield call(make(shape), math.prod(shape), 2.5, **STATE)


def random(x, low=0, high=None, **state):
    if high is None and x.is_floating_point():
        high = round(2 / torch.finfo(x.dtype).eps) + 1
    elif high is None:
        high = 2 if x.dtype is torch.bool else torch.iinfo(x.dtype).max + 1
    span = high - low
    needed = (span - 1).bit_length() + (24 if span & span - 1 else 1)
    count = 1 if needed <= 32 else 2 if needed <= 64 or span == 1 << 64 else 4
    words = philox.bits((x.numel(), count), "u4", *stream(**state)).astype(object)
    fractions = sum(words[:, k] << 32 * k for k in range(count))
    values = low + (fractions * span >> 32 * count)
    return like(x, values.astype("u8" if x.dtype is torch.uint64 else "i8").reshape(x.shape))


def random_samples(state):
    def samples(make):
        bounds = (0, 2) if make.dtype.kind == "b" else (3, 100)
        yield from filling(bounds, (), state=state)(make)
        if make.dtype.name in ("int64", "float64"):
            yield call(make((37,)), -(10**9), 10**9, **state)
            yield call(make((37,)), -(10**15), 10**15, **state)

    return samples


def bernoulli(x, p, **state):
    p = p.double().numpy() if torch.is_tensor(p) else p
    return like(x, units(x.shape, 4, state) < p)


def bernoulli_samples(make):
    yield from filling((0.3,), (0,), (1,))(make)
    yield call(make((5, 67)), make((5, 67), 0, 1, dtype="float32"), **STATE)
    yield call(make((5, 67)), make((67,), 0, 1, dtype="float64"), **STATE)


def mask(size, p, *_, **state):
    kept = units([math.prod(size)], 4, state) >= p
    return torch.from_numpy(np.packbits(np.pad(kept, (0, -kept.size % 128)), bitorder="little"))


def masked(x, bits, p):
    refuse_unless(0 <= p <= 1 and bits.shape == (-(-x.numel() // 128) * 16,))
    kept = np.unpackbits(bits.numpy(), count=x.numel(), bitorder="little").reshape(x.shape)
    return like(x, x.double().numpy() * kept / ((1 - p) or 1) * (p < 1))


def dropout_with_mask(x, _, p, **state):
    bits = mask(x.shape, p, **state)
    return masked(x, bits, p), bits


def noise_dropout(x, keep, shared=0, **state):
    refuse_unless(0 <= keep <= 1 and shared <= x.ndim)
    kept = units(x.shape[: x.ndim - shared], 4, state) < keep
    kept = np.broadcast_to(kept[(..., *[None] * shared)], x.shape).copy()
    return like(x, x.double().numpy() * kept / (keep or 1)), torch.from_numpy(kept)


def noise_samples(make):
    for shape, keep, shared in [((5, 67), 0.7, 0), ((3, 4, 5, 2), 0.5, 2), ((5, 67), 0.0, 0)]:
        yield call(make(shape), keep, shared, **STATE)


def mask_samples(*others):
    return lambda make: (call(list(shape), 0.3, *others, **STATE) for shape in SHAPES)


def masked_samples(make):
    for shape, p in zip(SHAPES, [0.5, 0.5, 0.0, 1.0, 0.1, 0.9, 0.3], strict=True):
        yield call(make(shape), make.index(-(-math.prod(shape) // 128) * 16, 256, "uint8"), p)
    yield call(make((129,)), make.index(16, 256, "uint8"), 0.5)
    yield call(make((12,)), make.index(16, 256, "uint8"), 1.5)


def rrelu(x, noise, lower, upper, training, **state):
    if not training:
        return torch.nn.functional.rrelu(x.double(), lower, upper).to(x.dtype), noise
    noise = torch.where(x <= 0, uniform(x, lower, upper, **state), 1)
    return x * noise, noise


def rrelu_samples(make):
    for shape in SHAPES:
        for training in (True, False):
            yield call(make(shape), make(shape), 0.125, 0.5, training, **STATE)


spec("uniform", filling((-2.0, 5.0), (1.0, 1.0)), uniform, slack=2)
spec("_uniform_tensor", filling((-2.0, 5.0), state=STORED), uniform, slack=2)
spec("normal", normal_samples, normal, slack=10)
spec("_normal_fill", filling((1.0, 2.0), (3.0, 0.0)), normal_like, slack=10)
spec("_normal_tensor", filling((1.0, 2.0), state=STORED), normal_like, slack=10)
spec("exponential", filling((2.5,)), exponential)
spec("_exponential_counted", exponential_samples, lambda x, _, rate, **s: exponential(x, rate, **s))
spec("random", random_samples(STATE), random, slack=0)
spec("_random_tensor", random_samples(STORED), random, slack=0)
spec("bernoulli", bernoulli_samples, bernoulli, slack=0)
spec("dropout", filling((0.3,)), lambda x, p, **state: dropout_with_mask(x, None, p, **state)[0])
spec("_dropout_with_mask", filling((None, 0.3), (None, 0.0), (None, 1.0)), dropout_with_mask)
spec("noise_dropout", noise_samples, noise_dropout)
spec("dropout_gen_mask", mask_samples(), mask)
spec("_dropout_gen_mask_v2", mask_samples(np.dtype("float16")), mask)
spec("dropout_do_mask", masked_samples, masked)
spec("rrelu_with_noise", rrelu_samples, rrelu, slack=2)
