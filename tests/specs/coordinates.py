"""Operators that take coordinates or segments, and their kin that PyTorch lacks."""

import math

import numpy as np
import torch
from support.spec import SHAPES, call, spec


def need(condition):
    if not condition:
        raise ValueError("bad arguments")


def widened(x):
    if x.is_complex():
        return x.to(torch.complex128)
    return x.double() if x.is_floating_point() else x.long()


def numbers(input, indices):
    """The row-major number of each slice, and the shape of the slices together."""
    need(indices.ndim and 1 <= indices.shape[-1] <= input.ndim)
    depth = indices.shape[-1]
    flat = np.ravel_multi_index(tuple(indices.reshape(-1, depth).numpy().T), input.shape[:depth])
    return torch.from_numpy(flat), (*indices.shape[:-1], *input.shape[depth:])


def places(make, lead, bounds, dtype="int64", distinct=False):
    flat = make.rng.choice(math.prod(bounds), lead, replace=not distinct)
    return np.stack(np.unravel_index(flat, bounds), -1).astype(dtype)


def gather_nd(input, indices):
    flat, shape = numbers(input, indices)
    return widened(input).flatten(0, indices.shape[-1] - 1)[flat].reshape(shape).to(input.dtype)


def gathers(make):
    for shape, lead, depth in (((5, 6), (4, 3), 2), ((4, 3, 9), (), 2), ((40, 300), (70,), 1)):
        yield call(make(shape), places(make, lead, shape[:depth]))
    yield call(make((3, 4)), make.index((0, 2), 1))
    for indices in ([[0, 4]], [[-1, 0]], [[-1]], [[0, 0, 0]], 0):
        yield call(make((3, 4)), np.array(indices))


def take_along_dim(input, indices, dim):
    bound = input.numel() if dim is None else input.shape[dim]
    need(((indices >= -bound) & (indices < bound)).all())
    return torch.take_along_dim(widened(input), indices.long() % bound, dim).to(input.dtype)


def alongs(make):
    for shape, own, dim in (((5, 1, 40), (1, 3, 9), -1), ((4, 7, 99), (4, 30, 1), 1)):
        yield call(make(shape), make.index(own, 2 * shape[dim]) - shape[dim], dim)
    yield call(make((3, 4)), make.index((2, 5), 24) - 12, None)
    for indices in ([[4]], [[-5]], [0], [[0], [0]]):
        yield call(make((3, 4)), np.array(indices), 1)


def reduced(table, flat, rows, reduce):
    if reduce == "none":
        return table.index_copy(0, flat, rows)
    if reduce == "div":
        mode, table = None if table.dtype is not torch.int64 else "trunc", list(table)
        for k, row in zip(flat.tolist(), rows, strict=True):
            table[k] = torch.div(table[k], row, rounding_mode=mode)
        return torch.stack(table)
    index = flat.reshape(-1, *[1] * (rows.ndim - 1)).expand(rows.shape)
    if reduce == "sub":
        return table.scatter_add(0, index, -rows)
    return table.scatter_reduce(0, index, rows, reduce)


def scatter_nd(input, indices, updates, reduce="none"):
    flat, shape = numbers(input, indices)
    need(updates.shape == shape and (reduce == "none" or input.dtype is not torch.bool))
    table = widened(input).flatten(0, indices.shape[-1] - 1)
    rows = widened(updates).reshape(len(flat), *table.shape[1:])
    return reduced(table, flat, rows, reduce).reshape(input.shape).to(input.dtype)


def scatters(make):
    x = make((40, 300))
    yield call(x, places(make, (30,), (40,), distinct=True), make((30, 300)), "none")
    yield call(x, places(make, (5, 14), (40,)), make((5, 14, 300), 0, 3), "sum")
    for reduce in ("sub", "prod", "div", "amax", "amin"):
        yield call(make((3, 4)), places(make, (13,), (3, 4)), make((13,), 1, 2), reduce)
    yield call(make((3, 4)), places(make, (13,), (3, 4)), make((13,), -0.4, 1), "prod")
    yield call(make((3, 4)), make.index((0, 2), 1), make((0,)), "sum")
    yield call(make((3, 4)), np.array([[3, 0]]), make((1,)), "none")
    yield call(make((3, 4)), np.array([[0, 0]]), make((2,)), "none")
    yield call(make((3, 4)), np.array([[0, 0]]), make((1,)), "most")


def segment_reduce(input, segment_ids, num_segments, reduce):
    need(num_segments > 0 and input.shape[: segment_ids.ndim] == segment_ids.shape)
    ids, rest, start = segment_ids.long().ravel(), input.shape[segment_ids.ndim :], reduce == "prod"
    if reduce in ("amax", "amin"):
        need(not input.is_complex())
        limits = (torch.finfo if input.is_floating_point() else torch.iinfo)(input.dtype)
        start = limits.min if reduce == "amax" else limits.max
    rows = widened(input).reshape(len(ids), *rest)[ids >= 0]
    table = torch.full((num_segments, *rest), start, dtype=rows.dtype)
    return reduced(table, ids[ids >= 0], rows, reduce).to(input.dtype)


def segments(make):
    yield call(make((60, 300), 0, 3), make.index((60,), 41) - 1, 40, "sum")
    for reduce in ("prod", "amax", "amin")[: 1 if make.dtype == np.uint64 else 3]:
        yield call(make((4, 5), -2, 2), make.index((4, 5), 10) - 1, 10, reduce)
    yield call(make((0, 3)), make.index((0,), 1), 2, "sum")
    for ids, count in (([0, 2], 2), ([0], 2), ([0, 0], 0)):
        yield call(make((2,)), np.array(ids), count, "sum")


def reverse_sequence(input, lengths, seq_dim, batch_dim):
    x = widened(input).movedim((batch_dim, seq_dim), (0, 1))
    need(all(0 <= n <= x.shape[1] for n in lengths))
    rows = [torch.cat([row[:n].flip(0), row[n:]]) for row, n in zip(x, lengths, strict=True)]
    return torch.stack(rows).movedim((0, 1), (batch_dim, seq_dim)).to(input.dtype)


def sequences(make):
    for shape, along, across in (((5, 37), 1, 0), ((9, 6, 200), 0, -2)):
        yield call(make(shape), make.index((shape[across],), shape[along] + 1), along, across)
    for lengths, along in (([0, 4], 1), ([-1, 0], 1), ([1], 1), ([1, 1], 0)):
        yield call(make((2, 3)), np.array(lengths), along, 0)


def sparse_dense_matmul(indices, values, rows, dense):
    need(rows >= 0 and indices.shape == (len(values), 2) and (indices >= 0).all())
    matrix = torch.zeros(rows, len(dense), dtype=widened(dense).dtype)
    matrix = matrix.index_put(tuple(indices.long().T), widened(values), accumulate=True)
    return (matrix @ widened(dense)).to(dense.dtype)


def sparse_products(make):
    for rows, inner, columns, count in ((9, 5, 1, 20), (130, 40, 99, 300), (3, 4, 1, 0)):
        indices = places(make, (count,), (rows, inner))
        yield call(indices, make((count,), 0, 2), rows, make((inner, columns), 0, 2))
    for entry in ([3, 0], [0, 4], [-1, 0], [0, -1], [0, 0, 0]):
        yield call(np.array([entry]), make((1,)), 3, make((4, 1)))


def unique_in_order(input, pad=None):
    need(input.ndim == 1)
    seen = {}
    inverse = [seen.setdefault(x, len(seen)) for x in input.tolist()]
    values = [*seen, *[pad] * (len(input) - len(seen) if pad is not None else 0)]
    return torch.tensor(values, dtype=input.dtype), torch.tensor(inverse, dtype=torch.int64)


def repeating(make):
    for length in (37, 0, 11_000):
        x = make((20,))[make.index((length,), 20)]
        yield call(x)
        yield call(x, 1)
    yield call(make((2, 2)))


def histogram_fixed_width(input, range, bins):
    low, high = range.tolist()
    need(bins > 0 and low < high < math.inf)
    x = input.double().ravel()
    found = ((x[x == x] - low) * bins / (high - low)).clamp(0, bins - 1).long()
    return torch.bincount(found, minlength=bins).int()


def counted(make):
    for shape in ((37,), (0, 3), (211, 333)):
        yield call(make(shape, special=True), np.array([1, 7], make.dtype), 5)
    yield call(make((3,)), np.array([1, 1], make.dtype), 5)
    yield call(make((3,)), np.array([1, 2], make.dtype), 0)


def population_count(input):
    x = input.numpy()
    octets = x.reshape(*x.shape, 1).view(np.uint8)
    return torch.tensor(np.unpackbits(octets, axis=-1).sum(-1), dtype=torch.uint8)


spec("gather_nd", gathers, gather_nd, slack=0)
spec("take_along_dim", alongs, take_along_dim, slack=0)
spec("scatter_nd", scatters, scatter_nd)
spec("unsorted_segment_reduce", segments, segment_reduce, widens=False)
spec("reverse_sequence", sequences, reverse_sequence, slack=0)
spec("sparse_dense_matmul", sparse_products, sparse_dense_matmul)
spec("unique_in_order", repeating, unique_in_order, slack=0)
spec("histogram_fixed_width", counted, histogram_fixed_width)
spec(
    "population_count",
    lambda make: (call(make(shape, -1e9, 1e9, special=True)) for shape in SHAPES),
    population_count,
)
