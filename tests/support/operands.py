"""Samples for element-wise operators of two operands."""

import numpy as np

from support.spec import call

# Equal shapes from 0-d to past the threshold for threads, then each kind of broadcasting.
SHAPE_PAIRS = [
    *((shape, shape) for shape in [(), (0, 3), (37,), (3, 4, 35), (211, 333)]),
    ((5, 67), (67,)),
    ((3, 1, 35), (4, 1)),
    ((19, 3), ()),
]


def nonzero(array):
    return np.where(array == 0, np.ones_like(array), array)


def number(make):
    """A scalar that leaves the dtype under test as it is."""
    return {"b": True, "i": 3, "u": 3, "c": 1.5 - 2j}.get(make.dtype.kind, 2.5)


def two_operands(*, scalars="", low=-9, high=9, divides=False, special=True, **keywords):
    """`scalars` has "l" if the left operand may be a number, and "r" for the right one."""

    def samples(make):
        def pair(first, second, **options):
            a, b = make(first, low, high, **options), make(second, low, high, **options)
            return a, nonzero(b) if divides and not make.is_inexact else b

        for shapes in SHAPE_PAIRS:
            yield call(*pair(*shapes), **keywords)
        a, b = pair((300,), (300,), special=special)
        yield call(a, b, **keywords)
        yield call(a, make((300,), 1, high, dtype="int16"), **keywords)
        yield call(a, make((7,), low, high), **keywords)
        if "r" in scalars:
            yield call(a, number(make), **keywords)
            yield call(make((5, 67), low, high), 1.5, **keywords)
        if "l" in scalars:
            yield call(number(make), b, **keywords)

    return samples


def joined(*sample_functions):
    def samples(make):
        for function in sample_functions:
            yield from function(make)

    return samples
