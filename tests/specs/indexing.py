import numpy as np
import torch
from support.spec import SHAPES, call, spec

aten = torch.ops.aten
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


def mask(make, shape, share=0.5):
    return np.array(make.rng.random(shape) < share)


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
spec("index_select", selections, slack=0)
spec("_gather_v2", selections, select_any_rank, slack=0)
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
        yield call(np.array(make(shape, special=True) * mask(make, shape)))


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


def index(x, indices):
    # PyTorch indexes the wide unsigned types only as their signed twins.
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return aten.index(x.view(signed.get(x.dtype, x.dtype)), optional(indices)).view(x.dtype)


EMPTY = np.zeros(0, np.float32)
spec("index", indexings(None), index, slack=0)
spec("_index", indexings(EMPTY), index, slack=0)
spec("index_put", assignments(None), index_put)
spec("_index_put_impl", assignments(EMPTY, True), index_put)


def bags(no_padding):
    def samples(make):
        shapes = [(5, 9, 3), (1, 9, 3), (67, 40, 9), (259, 30, 4), (16, 0, 2), (133, 900, 100)]
        for k, (columns, count, cuts) in enumerate(shapes):
            offsets = np.sort(np.append(make.index(cuts, count + 1), [0, count]))
            weights = make(count) if k == 3 else None
            padding = 2 if k % 2 else no_padding
            indices = make.index(count, 11)
            options = False, k % 3, False, weights, k > 2, padding
            yield call(make((11, columns)), indices, offsets, *options)
        yield call(make((11, 4)), indices, offsets, False, 1, False, make(count), False, no_padding)

    return samples


def embedding_bag(weight, indices, offsets, scale, mode, sparse, weights, last, padding):
    """PyTorch fills the other results only in some modes, so these follow its mode of the mean."""
    padding = None if padding == -1 else padding
    if weights is not None and mode:
        raise ValueError("weights need the mode of the sum")

    def bag(mode, weights):
        table = weight.double()
        return torch.embedding_bag(
            table, indices, offsets, scale, mode, sparse, weights, last, padding
        )

    out, _, _, winners = bag(mode, None if weights is None else weights.double())
    _, offset2bag, sizes, _ = bag(1, None)
    return out.to(weight.dtype), offset2bag, sizes, winners if mode == 2 else sizes


def gradients(make):
    for k, (columns, shape) in enumerate(
        [(1, (9,)), (5, ()), (67, (3, 9)), (4, (0,)), (133, (7, 30))]
    ):
        for scale in (False, True):
            yield call(make((*shape, columns)), make.index(shape, 11), 11, k - 1, scale)


def renorms(make):
    for columns, p in [(5, 2.0), (67, 1.0), (133, 2.0), (37, 2.5), (37, np.inf), (9, 0.0)]:
        yield call(make((111, columns)), make.index((3, 50), 222) - 111, 8.5, p)


def classes(make):
    for shape in SHAPES:
        yield call(make(shape, 0, 4), 5)
    yield call(make((3, 4), 0, 70))
    yield call(make((0,)))
    yield call(make((3, 4), 5, 9), 5)
    yield call(make((3, 4), -9, -1))


def valued_classes(make):
    for axis, dtype in [(-1, "int64"), (0, "float16"), (1, "float32")]:
        yield call(make((5, 37), 0, 6), 7, make((), dtype=dtype), make((1,), dtype=dtype), axis)


def one_hot(x, num_classes=-1):
    return torch.nn.functional.one_hot(x.long(), num_classes)


spec("embedding_bag", bags(None), embedding_bag)
spec("_embedding_bag", bags(-1), embedding_bag)
spec("embedding_dense_backward", gradients, wide(aten.embedding_dense_backward))
# PyTorch scales a row twice if it is named from both ends.
spec(
    "embedding_renorm_",
    renorms,
    wide(lambda x, i, *norm: torch.embedding_renorm_(x, i % len(x), *norm)),
)
spec("one_hot", classes, one_hot)
spec(
    "_one_hot",
    valued_classes,
    lambda x, n, on, off, axis: torch.where(one_hot(x, n).bool(), on, off).movedim(-1, axis),
)
