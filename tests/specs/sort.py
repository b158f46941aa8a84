import torch
from support.spec import call, spec

# With an axis for each: 0-d, empty, within one network, partitioned, and shared among threads.
ALONG = [
    ((), 0),
    ((0, 3), 1),
    ((3, 0), 1),
    ((1,), -1),
    ((37,), 0),
    ((5, 67), 0),
    ((3, 35, 4), -2),
    ((31, 700), -1),
    ((20_011,), 0),
]


def tensors(make):
    for shape, dim in ALONG:
        yield make(shape, -99, 99, special=len(shape) == 2), dim, shape[dim] if shape else 1


def stable(input, dim=-1, descending=False, stable=False):
    return tuple(torch.sort(input, dim=dim, descending=descending, stable=True))


def sorts(make):
    for number, (x, dim, _) in enumerate(tensors(make)):
        yield call(x, dim, number % 2 == 1)
    yield call(make((4, 5)), 2)


def sorts_with_stable(make):
    yield from sorts(make)
    yield call(make((4, 50)), stable=True)


spec("sort", sorts_with_stable, stable, slack=0)
spec("argsort", sorts, lambda *arguments: stable(*arguments)[1])


def top(input, k, dim=-1, largest=True, sorted=True):
    """PyTorch leaves the choice among equal elements open."""
    values = torch.topk(input, k, dim, largest).values
    indices = stable(input, dim, largest)[1]
    return values, indices.narrow(dim, 0, k) if input.ndim else indices


def tops(make):
    for number, (x, dim, length) in enumerate(tensors(make)):
        yield call(x, min(length, 5), dim, number != 4)
        yield call(x, length // 2, dim, sorted=False)
    yield call(make((3,)), 4)
    yield call(make((3,)), -1)


def kth(input, k, dim=-1, keepdim=False):
    values = torch.kthvalue(input, k, dim, keepdim).values
    indices = stable(input, dim)[1]
    return values, (indices.select(dim, k - 1) if input.ndim else indices).reshape(values.shape)


def kths(make):
    for x, dim, length in tensors(make):
        yield call(x, 1, dim)
        yield call(x, (2 * length + 2) // 3, dim, True)
    yield call(make((3,)), 0)
    yield call(make((3,)), 4)


spec("topk", tops, top, slack=0)
spec("kthvalue", kths, kth, slack=0)


def wholes(make):
    for x, _, _ in tensors(make):
        yield call(x)


def medians(make):
    yield call(make((6, 7)))
    for number, (x, dim, _) in enumerate(tensors(make)):
        yield call(x, dim, number % 2 == 1)


for name in ("median", "nanmedian"):
    spec(name, medians, slack=0)
    spec(f"_{name}_of_all", wholes, getattr(torch, name), slack=0)


def ascending(make, shape):
    x = make(shape, -99, 99)
    x.sort()
    return x


def searches(make):
    for length, shape in ((0, (3,)), (1, ()), (7, (0, 2)), (16, (5, 37)), (300, (11_000,))):
        queries = make(shape, -99, 99, special=True)
        yield call(ascending(make, (length,)), queries, right=length < 20, out_int32=length == 16)
    yield call(ascending(make, (3, 2, 40)), make((3, 2, 21), -99, 99), side="right")
    yield call(make((3, 40), special=True), make((3, 21), dtype="float64"))
    yield call(ascending(make, (40,)), 2.5)
    unsorted = make((4, 33), -99, 99)
    yield call(unsorted, make((4, 9), -99, 99), sorter=unsorted.argsort())
    yield call(unsorted, make((3, 9)))
    yield call(unsorted, 1)
    yield call(unsorted[0], 1, side="left", right=True)
    yield call(make(()), make((3,)))


def buckets(make):
    yield call(make((5, 67), special=True), ascending(make, (9,)))
    yield call(make((70,), -99, 99), ascending(make, (100,)), out_int32=True, right=True)
    yield call(3, ascending(make, (9,)))
    yield call(make((5,)), make((1, 5)))


spec("searchsorted", searches)
spec("bucketize", buckets)


def repetitive(make):
    for shape in ((), (0, 3), (37,), (5, 67), (9, 2300)):
        yield make.index(shape, 3 if len(shape) < 2 else 99).astype(make.dtype)


def sliced(make):
    for shape, dim in (
        ((0, 3), 0),
        ((3, 0), 0),
        ((), 0),
        ((9,), 0),
        ((70, 3), 0),
        ((2, 90, 2), -2),
    ):
        yield make.index(shape, 2).astype(make.dtype), dim
    yield make.index((3, 5000), 3).astype(make.dtype), 1


def chosen(results, *flags):
    """Ours has None in the place of an output that is not asked for."""
    return results[0], *(r if flag else None for r, flag in zip(results[1:], flags, strict=False))


def distinct(input, sorted=True, return_inverse=False, return_counts=False, dim=None):
    return chosen(torch.unique(input, True, True, True, dim), return_inverse, return_counts)


def consecutive(input, return_inverse=False, return_counts=False, dim=None):
    results = torch.unique_consecutive(input, True, True, None if dim == 1000 else dim)
    return chosen(results, return_inverse, return_counts)


def uniques(make):
    for number, x in enumerate(repetitive(make)):
        yield call(x, True, True, True)
        yield call(x, False, return_counts=number % 2 == 0)
    for x, dim in sliced(make):
        yield call(x, return_inverse=True, dim=dim)


def consecutives(make):
    for x in repetitive(make):
        yield call(x, True, True, 1000)
        yield call(x)
    for x, dim in sliced(make):
        yield call(x, True, True, dim)


spec("unique", uniques, distinct, slack=0)
spec("unique_consecutive", consecutives, consecutive, slack=0)
spec(
    "_unique_without_counts",
    lambda make: (call(x, True, x.ndim != 1) for x in repetitive(make)),
    lambda *arguments: distinct(*arguments)[:2],
    slack=0,
)
spec(
    "_unique_dim",
    lambda make: (call(x, True, dim != 1, dim) for x, dim in sliced(make)),
    lambda x, sorted, inverse, dim: distinct(x, sorted, inverse, True, dim),
    slack=0,
)
