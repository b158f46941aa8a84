import torch
from support.spec import call, spec

from specs.indexing import signed


def repeats(make):
    for shape, dim in [((), None), ((0, 3), 0), ((37,), None), ((5, 7), None), ((5, 67), 0)]:
        x = make(shape)
        length = x.size if dim is None else shape[dim]
        counts = make.index(length, 4)
        yield call(x, 3, dim, output_size=3 * length)
        yield call(x, counts, dim, output_size=int(counts.sum()))
    for times in (0, 1, 2, 3, 4, 9, 40):
        yield call(make((3, 4, 35)), times, -1)
    yield call(make((211, 133)), 2, 1)
    yield call(make((3, 4, 35)), make.index(4, 30, "int32"), 1)
    yield call(make((3, 2500)), make.index(2500, 5), -1)
    yield call(make((3, 4)), make.index(1, 1) + 2, 1)
    yield call(make((3, 4)), make.index((), 1))
    yield call(make.index(9, 4))
    yield call(make((3, 4)), -1)
    yield call(make((3, 4)), 2, 0, output_size=5)
    yield call(make((3, 4)), make.index(2, 4), 0)
    yield call(make((3, 4)), make.index(3, 1) - 1, 0)
    yield call(make((3, 4)), make.index(3, 1) + 1, 0, output_size=4)


def reference(input, repeats=None, dim=None, **size):
    if repeats is None:
        return torch.repeat_interleave(input)
    # PyTorch lacks it for the wide unsigned types.
    is_wide = input.dtype in (torch.uint16, torch.uint32, torch.uint64)
    signed = input.long() if is_wide else input
    return torch.repeat_interleave(signed, repeats, dim, **size).to(input.dtype)


def positions(make):
    for length, most in [(0, 1), (1, 9), (37, 3), (37, 70), (9001, 6)]:
        counts = make(length, 0, most)
        yield call(counts, int(counts.sum()))


spec("repeat_interleave", repeats, signed(reference), slack=0)
spec("_repeat_positions", positions, lambda counts, _: torch.repeat_interleave(counts))
