"""Wrong and extreme values to put in the place of a valid argument."""

import math
from functools import partial

import numpy as np

from support.arrays import each, flat, is_inexact, np_dtype

INTEGERS = [0, 1, -1, 2, -2, 3, -7, 100, 1 << 31, -(1 << 31) - 1, (1 << 32) + 1, 1 << 62]
INTEGERS += [(1 << 63) - 1, -(1 << 63)]
REALS = [0.0, -1.0, 0.5, 2.0, 1e-320, 1e-30, 1e30, 1e308, -1e308, math.inf, -math.inf, math.nan]
NUMBERS = [*REALS, 0, -1, 300, (1 << 63) - 1, -(1 << 63), (1 << 64) - 1, True, 1j]
DTYPES = ["bool", "uint8", "int32", "int64", "uint64", "float16", "float64", "complex64"]
PLAIN = {
    **dict.fromkeys(("int", "Integer", "UnusedInt", "IntOrView"), INTEGERS),
    **dict.fromkeys(("float", "Real"), REALS),
    **dict.fromkeys(("Scalar", "Number", "Operand"), NUMBERS),
    "bool": [False, True],
    "str": ["", "?"],
    "Choice": ["", "?", *INTEGERS],
    "IntsOrStr": ["", "same", "valid"],
    "DType": [-1, *map(np_dtype, DTYPES)],
    "Code": [-1, 29, 36, 37, 40, *map(np_dtype, DTYPES)],
}
ENTRIES = {
    **dict.fromkeys(("Ints", "IntsOrStr", "OptionalInts", "LateInts", "UnusedInts"), INTEGERS),
    **{"Floats": REALS, "Scalars": NUMBERS, "Bools": [False, True]},
}


def resized(array, shape):
    return np.resize(array if array.size else np.ones(1, array.dtype), shape)


def with_length(array, axis, length):
    return resized(array, (*array.shape[:axis], length, *array.shape[axis + 1 :]))


def stretched(array, axis, length):
    """One axis broadcast, so that it can have any length."""
    one = with_length(array, axis, 1)
    return np.broadcast_to(one, (*array.shape[:axis], length, *array.shape[axis + 1 :]))


def holding(array, place, value):
    array = array.copy()
    array.flat[place] = value
    return array


def tensor_changes(array):
    for shape in {(), (0,), (1,), (array.size,), array.shape[1:], (1, *array.shape), (1,) * 9}:
        yield partial(resized, array, shape)
    yield partial(resized, array, (*array.shape, 2))
    for axis, length in enumerate(array.shape):
        for other in {0, 1, max(length - 1, 0), length + 1} - {length}:
            yield partial(with_length, array, axis, other)
        for other in (length, (1 << 31) + 1):
            yield partial(stretched, array, axis, other)
    for dtype in DTYPES:
        yield partial(array.real.astype, np_dtype(dtype))
    if is_inexact(array.dtype):
        odd = [math.nan, math.inf, -math.inf, -1e30]
    elif array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        odd = [limits.min, limits.max, -1, int(array.max(initial=0)) + 1, 1 << 32, 1000]
        odd = [value for value in odd if limits.min <= value <= limits.max]
    else:
        odd = [False, True]
    for value in odd if array.size else ():
        yield partial(holding, array, -1, value)
        yield partial(holding, array, slice(None), value)


def list_changes(entries, values):
    yield from ([], entries[:1], entries[:-1], entries + entries[-1:], entries * 9)
    for value in values:
        yield [value] * max(len(entries), 1)
        if len(entries) > 1:
            yield from ([value, *entries[1:]], [*entries[:-1], value])


def changes(kind, value):
    """Functions that each make a replacement for an argument."""
    plain = [None, *PLAIN.get(kind, ())]
    if isinstance(value, np.ndarray):
        yield from tensor_changes(value)
    elif flat(value):
        plain += list_changes(list(value), [None])
        for change in tensor_changes(value[-1]) if value[-1] is not None else ():
            yield lambda change=change: [*value[:-1], change()]
    elif kind in ENTRIES or isinstance(value, list | tuple):
        entries = list(value) if isinstance(value, list | tuple) else [1]
        plain += list_changes(entries, ENTRIES.get(kind, NUMBERS))
    elif "View" in kind:
        plain += [np.ones(shape, "f4") for shape in [(), (0,), (3,), (2, 3)]]
    yield from (lambda item=item: item for item in plain)


def _with_sizes(arguments, old, new):
    """Replaces a length in every shape, and in every integer that may repeat it."""

    def change(item):
        if not isinstance(item, np.ndarray):
            return new if type(item) is int and item == old else item
        shape = [new if length == old else length for length in item.shape]
        if new <= 1:
            return resized(item, shape)
        fits = item.size and math.prod(shape) < 1 << 58
        return np.broadcast_to(item.flat[0], shape) if fits else item

    return each(change, arguments, np.ndarray | int)


def mutations(kinds, arguments):
    """Functions that each give the arguments to replace, by name.

    One wrong length seldom gets past the first check, so some change all tensors alike.
    """
    for name, kind in kinds.items():
        for change in changes(kind, arguments[name]):
            yield lambda name=name, change=change: {name: change()}

    def everywhere(function):
        return lambda: {n: each(function, v) for n, v in arguments.items() if flat(v)}

    def relength(old, new, change, array):
        return change(array, array.shape.index(old), new) if old in array.shape else array

    for old in sorted({length for array in flat(arguments) for length in array.shape}):
        for new, change in ((0, with_length), (1, with_length), ((1 << 31) + 1, stretched)):
            yield everywhere(partial(relength, old, new, change))
        yield from (partial(_with_sizes, arguments, old, new) for new in (0, 1, (1 << 31) + 1))
    for shape in [(), (0,), (1,)]:
        yield everywhere(partial(resized, shape=shape))
    yield everywhere(lambda array: resized(array, array.shape[1:]))
    yield everywhere(lambda array: array.reshape((1,) * (8 - array.ndim) + array.shape))
