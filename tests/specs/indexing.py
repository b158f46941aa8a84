import numpy as np
import torch
from support.spec import call, spec

REDUCTIONS = ("sum", "prod", "amax", "amin", "mean")
# The tensor, the axis and the number of indices: elements, short and long rows, and many threads.
SLICES = [((7,), 0, 20), ((5, 3), 0, 9), ((5, 67), 0, 4), ((5, 67), -1, 70), ((3, 4, 35), 1, 6)]
SLICES += [((90, 3, 2), 1, 2), ((4, 0), 0, 2), ((4, 3), 1, 0), ((211, 133), 0, 250)]
# The tensor, the axis and the shape of the index.
ELEMENTS = [((), 0, ()), ((7,), 0, (20,)), ((5, 67), 0, (9, 60)), ((5, 67), -1, (4, 70))]
ELEMENTS += [((3, 4, 35), 1, (2, 6, 35)), ((40, 50), 0, (3, 2)), ((4, 3), 1, (4, 0))]
ELEMENTS += [((111, 133), 0, (120, 133)), ((111, 133), 1, (111, 140))]


def wide(reference):
    """With int64 indices, and 16-bit floats computed in float32 and rounded once."""

    def convert(item):
        if isinstance(item, list):
            return [convert(entry) for entry in item]
        is_half = getattr(item, "dtype", None) in (torch.float16, torch.bfloat16)
        return item.float() if is_half else item

    def widened(first, *rest, **keywords):
        return reference(convert(first), *map(convert, rest), **keywords).to(first.dtype)

    return widened


def signed(reference):
    """PyTorch indexes the wide unsigned types only as their signed twins."""
    twins = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

    def indexed(x, *rest, **keywords):
        return reference(x.view(twins.get(x.dtype, x.dtype)), *rest, **keywords).view(x.dtype)

    return indexed


def slice_samples(make):
    for shape, dim, count in SLICES:
        source = list(shape)
        source[dim] = count
        yield make(shape), dim, make.index(count, shape[dim]), make(source)


def element_samples(make, low=-9, high=9):
    for shape, dim, picked in ELEMENTS:
        index = make.index(picked, shape[dim] if shape else 1)
        yield make(shape), dim, index, make([n + 1 for n in picked], low, high)


def gathers(make):
    for x, dim, index, _ in element_samples(make):
        yield call(x, dim, index)
    yield call(make((3, 4)), 0, make.index((2, 5), 3))
    yield call(make((3, 4)), 0, make.index(2, 3))
    yield call(make((3, 4)), 0, make.index((2, 4), 3, "uint8"))
    yield call(make((3, 4)), 0, make.index(0, 3, "uint8"))


def selections(make):
    for x, dim, index, _ in slice_samples(make):
        yield call(x, dim, index)
    yield call(make(()), 0, make.index(1, 1))
    yield call(make((3, 4)), 1, make.index((), 4, "int32"))
    yield call(make((3, 4)), 1, make.index((2, 3), 4))
    yield call(make((3, 4)), 2, make.index(2, 3))


def select_any_rank(x, dim, index):
    picked = x.index_select(dim, index.flatten())
    return picked.unflatten(dim, index.shape) if index.ndim > 1 else picked


def embeddings(make):
    for columns, shape in [(1, (9,)), (5, ()), (67, (3, 4)), (300, (0, 2)), (133, (7, 30))]:
        yield call(make((11, columns)), make.index(shape, 11, "int32" if columns > 99 else "int64"))
    yield call(make((4,)), make.index(2, 4))


def numbers(make):
    for shape, picked in [((), ()), ((7,), (3, 9)), ((3, 4, 35), (2, 3, 4)), ((211, 33), (20001,))]:
        x = make(shape)
        yield x, np.array(make.index(picked, 2 * x.size) - x.size)
    yield make((3,)), make.index(0, 3)
    yield make((0,)), make.index(1, 1)


def puts(make):
    for x, index in numbers(make):
        for accumulate in (False, True):
            yield call(x, index, make(index.size), accumulate)
    yield call(make((3,)), make.index(2, 3), make(3), False)


spec("gather", gathers, slack=0)
spec("index_select", selections, signed(torch.index_select), slack=0)
spec("_gather_v2", selections, signed(select_any_rank), slack=0)
spec("embedding", embeddings, slack=0)
spec("take", lambda make: (call(*sample) for sample in numbers(make)), slack=0)
spec("put", puts, wide(torch.put))


def scatters(modes):
    def samples(make):
        for k, (x, dim, index, src) in enumerate(element_samples(make, -2, 2)):
            yield call(x, dim, index, src, reduce=modes[k % 3])
            yield call(x, dim, index, 3, reduce=modes[(k + 1) % 3])
        yield call(make((3, 4)), 0, make.index((2, 4), 3), make((1, 4)), reduce=modes[0])
        yield call(make((3, 4)), 0, make.index((2, 4), 3), make((2, 4)), reduce=modes[3])

    return samples


@wide
def scatter(*arguments, reduce):
    name = {0: None, 1: "add", 2: "multiply", 3: "other"}.get(reduce, reduce)
    return torch.scatter(*arguments, **({"reduce": name} if name else {}))


def reductions(modes):
    def samples(make):
        for k, sample in enumerate(element_samples(make, -2, 2)):
            for n in (k, k + 3):
                yield call(*sample, modes[n % len(modes)], include_self=n == k)

    return samples


@wide
def scatter_reduce(*arguments, include_self):
    *tensors, reduce = arguments
    if reduce == 0:
        return torch.scatter(*tensors)
    name = REDUCTIONS[reduce - 1] if isinstance(reduce, int) else reduce
    return torch.scatter_reduce(*tensors, name, include_self=include_self)


def additions(make):
    for k, sample in enumerate(slice_samples(make)):
        yield call(*sample, **({"alpha": 2} if k % 2 else {}))
    yield call(make(()), 0, make.index(1, 1), make(()))
    yield call(make((3, 4)), 0, make.index(2, 3), make((2, 5)))


def fills(make):
    for x, dim, index, _ in slice_samples(make):
        yield call(x, dim, index - x.shape[dim] * (index % 2), 5)
    yield call(make((3, 4)), 0, make.index((), 3), make(()))
    yield call(make((3, 4)), 0, make.index(2, 3), 1e10)


def host_fills(make):
    for index in ([], [2], [-3, 1, 1], [3]):
        yield call(make((3, 40)), 0, index, 7)


spec("scatter", scatters([None, "add", "multiply", "other"]), scatter)
spec("_scatter", scatters(range(4)), scatter)
spec("scatter_add", lambda make: (call(*s) for s in element_samples(make)), wide(torch.scatter_add))
spec("scatter_reduce", reductions(REDUCTIONS), scatter_reduce)
spec("_scatter_reduce", reductions(range(6)), scatter_reduce)
spec("index_add", additions, wide(torch.index_add))
spec("index_copy", lambda make: (call(*sample) for sample in slice_samples(make)), slack=0)
spec("index_fill", fills, slack=0)
spec(
    "_index_fill_tensor",
    host_fills,
    lambda x, dim, index, value: x.index_fill(dim, torch.tensor(index, dtype=torch.int64), value),
)
