"""StandardNormal, StandardLaplace, Uniform*, Gamma, Multinomial, Randperm and Random*.

Their numbers come from our generator, and differ from MindSpore's.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import BOOL, FLOATS, INT32, INT64
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import blank, lengths, reshaped
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Random"

seed_number = check.within(check.integer, 0, (1 << 63) - 1)
_ODD = 0x9E3779B97F4A7C15


def mixed(seed: int, seed2: int = 0) -> int | None:
    """None, which stands for the unseeded default, if both are 0."""
    return (seed + seed2 * _ODD) % (1 << 64) if seed or seed2 else None


def _whole_type(value: Any, name: str) -> Any:
    if (dtype := check.dtype(value, name)).kind not in "iu":
        raise check.wrong_type(name, value, "an integer dtype")
    return dtype


class _Seeded(Builtin):
    seed = attribute(seed_number, 0)
    seed2 = attribute(seed_number, 0)

    def _prepare(self) -> None:
        self._seed = mixed(self.seed, self.seed2)


class StandardNormal(_Seeded):
    """Standard normal float32 values. In all random primitives, seeds other than (0, 0) fix the
    sequence of an instance's calls. The numbers are not MindSpore's."""

    def _compute(self, shape: Any) -> Any:
        return aclops.normal(0.0, 1.0, lengths(shape), generator=self._generator)


class StandardLaplace(_Seeded):
    """Float32 values with the density `exp(-abs(x)) / 2`."""

    def _compute(self, shape: Any) -> Any:
        return aclops.random_laplace(lengths(shape), generator=self._generator)


class UniformReal(_Seeded):
    """Uniform float32 values in [0, 1)."""

    def _compute(self, shape: Any) -> Any:
        return aclops.uniform(blank(lengths(shape), np.float32), generator=self._generator)


class UniformInt(_Seeded):
    """Uniform int32 values in [minval, maxval), which are 0-d int32 tensors."""

    def _compute(self, shape: Any, minval: Any, maxval: Any) -> Any:
        low = check.tensor(minval, "minval", (INT32,), 0)
        high, shape = check.tensor(maxval, "maxval", (INT32,), 0), lengths(shape)
        if type(low) is type(high) is np.ndarray:
            if (first := int(low)) >= (stop := int(high)):
                raise check.wrong_value("maxval", stop, f"above minval, {first}")
            return aclops.random(blank(shape, np.int32), first, stop, generator=self._generator)
        # An empty range divides by zero, which is reported.
        span = aclops.clamp_min(aclops.sub(aclops.cast(high, np.int64), low), 0)
        bits = aclops.random(blank(shape, np.int64), generator=self._generator)
        return aclops.cast(aclops.add(aclops.remainder(bits, span), low), np.int32)


class Gamma(_Seeded):
    """Gamma variates with mean `alpha * beta`, in the shape to which all three broadcast."""

    def _compute(self, shape: Any, alpha: Any, beta: Any) -> Any:
        return aclops.random_gamma(alpha, beta, lengths(shape), generator=self._generator)


class Multinomial(_Seeded):
    """Indices drawn with replacement, in proportion to the weights in each row of `x`."""

    dtype = attribute(_whole_type, np.int32)

    def _compute(self, x: Any, num_samples: Any) -> Any:
        count = check.positive(num_samples, "num_samples")
        drawn = aclops.multinomial(x, count, True, generator=self._generator)
        return _as_indices(drawn, x.shape[-1], self.dtype)


def _as_indices(drawn: Any, count: int, dtype: Any) -> Any:
    if count > 1 << 8 * dtype.itemsize - (dtype.kind == "i"):
        raise check.wrong_value("dtype", dtype, f"wide enough for {count} indices")
    return drawn if dtype == drawn.dtype else aclops.cast(drawn, dtype)


class RandomCategorical(Builtin):
    """Indices drawn from the softmax of each row. A `seed` other than 0 fixes the sequence of
    calls, until another is given."""

    dtype = attribute(_whole_type, np.int64)

    def _compute(self, logits: Any, num_sample: Any, seed: Any) -> Any:
        logits = check.tensor(logits, "logits", FLOATS, 2)
        weights = aclops.softmax(logits, 1, np.float32 if logits.dtype.itemsize == 2 else None)
        count, seed = check.positive(num_sample, "num_sample"), check.integer(seed, "seed")
        drawn = aclops.multinomial(
            weights, count, True, generator=self._draws.generator(mixed(seed))
        )
        return _as_indices(drawn, logits.shape[1], self.dtype)


class RandomChoiceWithMask(_Seeded):
    """The int32 coordinates of `count` distinct true elements in a random order, and a mask of the
    rows that are in use. The others are zero."""

    count = attribute(check.positive, 256)
    seed = attribute(seed_number, 0)
    seed2 = attribute(seed_number, 0)

    def _compute(self, input_x: Any) -> Any:
        x = check.tensor(input_x, "input_x", (BOOL,), 1, 2, 3, 4, 5)
        keys = aclops.random(blank((x.size,), np.int64), generator=self._generator)
        keys = aclops.where(reshaped(x, x.size), keys, -1)
        if x.size < self.count:
            keys = aclops.constant_pad_nd(keys, (0, self.count - x.size), -1)
        best, places = aclops.topk(keys, self.count)
        is_used, sides = aclops.ge(best, 0), [max(n, 1) for n in x.shape]
        steps = np.array([math.prod(sides[axis + 1 :]) for axis in range(x.ndim)])
        places = aclops.where(is_used, places, 0)[:, None]
        found = aclops.remainder(aclops.floor_divide(places, steps), np.array(sides))
        return aclops.cast(found, np.int32), is_used


class Randperm(Builtin):
    """`max_length` values: the numbers below `n`, a tensor of one element, shuffled; then `pad`."""

    max_length = attribute(check.positive, 1)
    pad = attribute(check.integer, -1)
    dtype = attribute(_whole_type, np.int32)

    def _prepare(self) -> None:
        limits = np.iinfo(self.dtype)
        if self.pad != -1 and not limits.min <= self.pad <= limits.max:
            raise check.wrong_value("pad", self.pad, f"-1 or a value of {self.dtype}")

    def _compute(self, n: Any) -> Any:
        n, most = check.tensor(n, "n", (INT32, INT64)), self.max_length
        if n.size != 1:
            raise ValueError(f"n has shape {n.shape}, but must have one element")
        if type(n) is np.ndarray:
            count = check.within(check.integer, 0, most)(n.item(), "n")
            padded = aclops.constant_pad_nd(aclops.randperm(count), (0, most - count), self.pad)
            return _as_indices(padded, count, self.dtype)
        # The lookup reports an `n` that is out of range, and the sort is stable.
        numbers, shuffled = aclops.arange(most + 1), aclops.randperm(most)
        n = aclops.index_select(numbers, 0, n.reshape(1))
        shuffled = aclops.take(shuffled, aclops.argsort(shuffled >= n))
        return _as_indices(aclops.where(numbers[:most] < n, shuffled, self.pad), most, self.dtype)
