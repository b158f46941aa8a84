"""Shapes and references for operators that work along axes."""

import math

import pytest
import torch

from support.arrays import each

# A shape and an axis: 0-d, empty, along and across the vectors, and past the threshold for threads.
LINES = [
    ((), 0),
    ((0, 3), 0),
    ((0, 3), 1),
    ((37,), -1),
    ((5, 67), 0),
    ((3, 4, 35), 1),
    ((211, 333), 1),
    ((211, 333), 0),
    ((5, 67), 2),
]


def seeds(quick, total):
    """Parameters for a property test. Those after the first few are opt-in."""
    later = (pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(quick, total))
    return [*range(quick), *later]


def random_shape(rng, most=150_000):
    """Up to five axes, with lengths around those of vectors, tiles and blocks."""
    lengths = [1, 2, 3, 5, 8, 9, 16, 17, 33, 64, 70, 257, 1030, 17_001]
    while True:
        shape = tuple(int(n) for n in rng.choice(lengths, rng.integers(1, 6)))
        if math.prod(shape) <= most:
            return shape


def widened(function):
    """A reference that computes 16-bit floats in float32 and rounds once, as we do."""

    def reference(*args, **kwargs):
        narrow = args[0].dtype
        if narrow not in (torch.float16, torch.bfloat16) or kwargs.get("dtype", narrow) != narrow:
            return function(*args, **kwargs)
        kwargs.pop("dtype", None)
        results = function(*each(torch.Tensor.float, args, torch.Tensor), **kwargs)
        return each(lambda result: result.to(narrow), results, torch.Tensor)

    return reference
