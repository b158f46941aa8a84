import numpy as np
import torch
from support.spec import SHAPES, call, spec

from specs.indexing import signed, wide

aten = torch.ops.aten


def mask(make, shape, share=0.5):
    return np.array(make.rng.random(shape) < share)


def choices(make):
    for shape in SHAPES:
        yield call(mask(make, shape), make(shape, special=True), make(shape))
    yield call(mask(make, (5, 1)), make((67,)), make(()))
    yield call(mask(make, (37,)), make((37,)), 2.5)
    yield call(mask(make, (37,)), 1, 0)
    yield call(mask(make, (37,)), make((37,)), make((37,), dtype="float64"))
    yield call(mask(make, (3,)), make((4,)), make((4,)))


def masked_fills(make):
    for shape in SHAPES:
        yield call(make(shape), mask(make, shape), 3)
    yield call(make((5, 67)), mask(make, (67,)), make(()))
    yield call(make((67,)), mask(make, (5, 1)), -np.inf)
    yield call(make((67,)), mask(make, (67,)), 1e10)
    yield call(make((67,)), mask(make, (67,)), make((1,)))


def masked(make):
    for shape in SHAPES:
        yield make(shape), mask(make, shape)
    for share in (0, 0.01, 1):
        yield make((9001,)), mask(make, (9001,), share)
    yield make((5, 67)), mask(make, (5, 1))
    yield make((67,)), mask(make, (5, 67))


def masked_scatters(make):
    for x, chosen in masked(make):
        yield call(x, chosen, make((np.broadcast(x, chosen).size + 1) // 2 * 2).reshape(2, -1))
    yield call(make((9,)), mask(make, (9,), 1), make((8,)))


def sparse(make):
    for shape in [*SHAPES, (2, 3, 1, 5, 7)]:
        x = make(shape, special=True)
        yield call(np.where(mask(make, shape), x, np.zeros_like(x)))


spec("where", choices, slack=0)
spec("masked_fill", masked_fills, slack=0)
spec("masked_select", lambda make: (call(*sample) for sample in masked(make)), slack=0)
spec("masked_scatter", masked_scatters, slack=0)
spec("nonzero", sparse)
spec("_nonzero_v2", sparse, lambda x: x.nonzero().T)


def index_lists(make, whole):
    """`whole` stands for an axis without an index."""

    def some(shape, bound, dtype="int64"):
        return np.array(make.index(shape, 2 * bound, dtype) - bound)

    def chosen(length, count):
        return make.rng.permutation(length) < count

    x = make((5, 6, 35))
    yield x, [some((2, 4), 5)]
    yield x, [some((), 5), some((), 6), some((), 35)]
    yield x, [whole, whole, some(50, 35, "int32")]
    yield x, [whole, some((3, 1), 6), some(4, 35)]
    yield x, [some(7, 5), whole, some(7, 35, "int32")]
    yield x, [chosen(5, 3)]
    yield x, [chosen(5, 0)]
    yield x, [whole, mask(make, (6, 35))]
    yield x, [mask(make, x.shape)]
    yield x, [chosen(5, 3), some((2, 1), 6), chosen(35, 3)]
    yield x, [chosen(5, 1), whole, chosen(35, 9)]
    yield x, [some(4, 5), chosen(6, 4)]
    yield x, [some(4, 5), chosen(6, 1)]
    yield make((211, 133)), [some(15001, 211), some(15001, 133)]
    yield x, [some(4, 5), chosen(6, 3)]
    yield x, [some(4, 5), some(3, 6)]
    yield x, [chosen(6, 3)]
    yield x, [some(1, 5)] * 4


def subscript(indices):
    """For NumPy or PyTorch."""
    return tuple(slice(None) if i is None or i.shape == (0,) else i for i in indices)


def indexings(whole):
    return lambda make: (call(*sample) for sample in index_lists(make, whole))


def assignments(whole, *unsafe):
    def samples(make):
        for k, (x, indices) in enumerate(index_lists(make, whole)):
            try:
                shape = x[subscript(indices)].shape
            except IndexError:
                shape = ()
            yield call(x, indices, make(shape), k % 2 == 1, *unsafe)
            yield call(x, indices, make(shape[k % 3 + 1 :]), k % 2 == 0, *unsafe)
        yield call(x, [mask(make, x.shape, 1)], make(x.size), False, *unsafe)
        yield call(x, [mask(make, x.shape, 1)], make(x.size + 1), False, *unsafe)
        yield call(x, [mask(make, 5, 1)], make((4, 1, 1)), False, *unsafe)

    return samples


def optional(indices):
    return [None if i is None or i.shape == (0,) else i for i in indices]


@wide
def index_put(x, indices, values, accumulate, unsafe=False):
    return aten.index_put(x, optional(indices), values, accumulate)


@signed
def index(x, indices):
    return aten.index(x, optional(indices))


EMPTY = np.zeros(0, np.float32)
spec("index", indexings(None), index, slack=0)
spec("_index", indexings(EMPTY), index, slack=0)
spec("index_put", assignments(None), index_put)
spec("_index_put_impl", assignments(EMPTY, True), index_put)
