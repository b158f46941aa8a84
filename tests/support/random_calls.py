"""Seeded calls of PyTorch's functions, of which about a third are invalid."""

import random

import numpy as np

from support.arrays import Maker

FLOATS = "float32", "float32", "float64", "float16"
DTYPES = *FLOATS, "int32", "int64", "uint8", "bool"


class Draw:
    """Arguments that mostly fit a first tensor, `x`."""

    def __init__(self, seed, dtypes=DTYPES):
        self.random, self.seed = random.Random(seed), seed
        rank = self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4])
        self.dtype, self.dtypes = self.random.choice(dtypes), dtypes
        self.x = self.tensor([self.length() for _ in range(rank)])
        self.shape = list(self.x.shape)
        self.axis = self.random.randrange(-rank, rank) if rank else 0
        self.size = self.shape[self.axis] if rank else 1

    def sometimes(self, usual, *others):
        return self.random.choice(others) if self.random.random() < 0.1 else usual

    def length(self):
        return self.random.choice([0, 1, 1, 2, 3, 3, 5, 5, 8, 17, 33])

    def tensor(self, shape, dtype=None):
        """Small whole numbers, so that no order of a sum rounds."""
        make = Maker(dtype or self.dtype, self.random.getrandbits(32))
        values = make(tuple(shape), -3, 3)
        return np.array(np.round(values) + 0, values.dtype) if make.is_inexact else values

    def like(self, shape=None, dtype=None):
        shape = self.shape if shape is None else shape
        shape = self.sometimes(shape, [*shape, 2], shape[1:], [n + 1 for n in shape])
        return self.tensor(shape, dtype or self.sometimes(self.dtype, *self.dtypes))

    def other(self, dtype=None):
        """One that broadcasts."""
        kept = self.shape[self.random.randint(0, len(self.shape)) :]
        return self.like([self.random.choice([n, n, 1]) for n in kept], dtype)

    def dim(self):
        return self.sometimes(self.axis, len(self.shape) + 1, -9)

    def count(self):
        return self.sometimes(self.random.randint(0, self.size), -1, self.size + 1)

    def index(self, shape):
        found = Maker("int64", self.seed).index(tuple(shape), self.size)
        found.flat[:1] = self.sometimes(found.flat[:1], self.size, -self.size - 1, 1 << 40)
        return found

    def flag(self):
        return self.random.random() < 0.5

    def matrix(self):
        """One that `x` can be multiplied by."""
        return self.like([*self.shape[-1:], self.length()])
