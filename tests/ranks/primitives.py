"""The communication primitives against NumPy."""

import numpy as np
import pytest

import aclops
from aclops import hccl
from aclops.mindspore import ops
from ranks.common import data, same, scenario, still_works
from ranks.transfers import reduced


@scenario
def reducing_primitives(comm, rank, size):
    shape = 2 * size, 3
    for number, op in enumerate(map(vars(ops.ReduceOp).get, ("SUM", "PROD", "MAX", "MIN"))):
        want = reduced(size, shape, op=number)
        same(ops.AllReduce(op)(data(rank, shape).T), want.T)
        same(ops.ReduceScatter(op)(data(rank, shape)), want[2 * rank :][:2])
    same(ops.AllReduce()(data(rank, (), np.float16)), reduced(size, (), np.float16))
    same(ops.AllReduce()(np.array([True, False, rank == 0])), [True, False, True])


@scenario
def moving_primitives(comm, rank, size):
    for dtype in (np.float16, np.complex64):
        want = np.concatenate([data(k, (2, 3), dtype) for k in range(size)])
        same(ops.AllGather()(data(rank, (2, 3), dtype)), want)
    given = data(rank, 3), data(rank, (2, 2), np.int64).T
    first, second = ops.Broadcast(size - 1)(given)
    same(first, data(size - 1, 3))
    same(second, data(size - 1, (2, 2), np.int64).T)
    same(given[0], data(rank, 3))
    shape = size, 3, 2 * size
    for cut, join in ((0, 0), (-1, 1), (0, 2)):
        x = data(rank, shape)
        found = ops.AlltoAll(size, cut, join)(x)
        same(
            found,
            np.concatenate([np.split(data(k, shape), size, cut)[rank] for k in range(size)], join),
        )
        assert not np.shares_memory(found, x)
    (alone,), _ = hccl.HcclCommInitAll(1, [0])
    same(ops.AllGather(alone)(data(rank, 3)), data(rank, 3))


@scenario
def neighbours(comm, rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    shapes = (2, 3), (4,)
    exchange = ops.NeighborExchange([after, before], [before, after], shapes, shapes, np.float32)
    first, second = exchange(tuple(data(rank, shape) for shape in shapes))
    same(first, data(before, (2, 3)))
    same(second, data(after, 4))

    # The ranks are tiles of one image, which wraps around.
    rows, columns = (2, 2) if size == 4 else (size, 1)
    (row, column), image = divmod(rank, columns), data(0, (2, 1, 3 * rows, 4 * columns))
    steps = (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)
    around = [(row + a) % rows * columns + (column + b) % columns for a, b in steps]
    tile = image[..., 3 * row :, 4 * column :][..., :3, :4]
    wrapped = np.pad(image, [(0, 0), (0, 0), (1, 2), (3, 1)], "wrap")
    want = wrapped[..., 3 * row :, 4 * column :][..., :6, :8]
    same(ops.NeighborExchangeV2(around, [2, 1, 1, 3], around, [1, 2, 3, 1], "NCHW")(tile), want)
    # Only from above and from the left, and without the corner between them.
    sends, receives = (
        [p if k in ways else -1 for k, p in enumerate(around)] for ways in ((2, 4), (0, 6))
    )
    want = want[..., :4, :7].copy()
    want[..., :1, :3] = 0
    same(ops.NeighborExchangeV2(sends, [2, 1, 1, 3], receives, [1, 2, 3, 1], "NCHW")(tile), want)


@scenario
def primitives_in_a_compiled_function(comm, rank, size):
    @aclops.compile
    def step(weights, x):
        (first,) = ops.Broadcast(0)((-x,))
        weights -= ops.AllReduce()(x)
        return ops.AllGather()(-first)

    weights, want = np.zeros((2, 8), np.float32)
    for _ in range(2):
        same(step(weights, data(rank, 8)), np.tile(data(0, 8), size))
        want -= reduced(size, 8)
        same(weights, want)


@scenario
def primitives_that_fail(comm, rank, size):
    x, peer = data(rank, 4), (rank ^ 1) % size
    with pytest.raises(RuntimeError if rank else TypeError, match="AllReduce"):
        ops.AllReduce()(x if rank else "x")
    with pytest.raises(RuntimeError if rank % 2 else ValueError, match="NeighborExchange"):
        ops.NeighborExchange([peer], [peer], [[4]], [[4]], np.float32)((x if rank % 2 else x[1:],))
    with pytest.raises(ValueError, match="split_count"):
        ops.AlltoAll(size + 1, 0, 0)(x)
    with pytest.raises(ValueError, match="root_rank"):
        ops.Broadcast(size)((x,))
    with pytest.raises(RuntimeError if rank else TypeError, match="AllReduce"):
        aclops.compile(lambda x: ops.AllReduce()(x if rank else [x]))(x)
    with pytest.raises(aclops.AclError, match="AllReduce has no gradient"):
        aclops.grad(lambda x: ops.AllReduce()(x).sum())(x)
    still_works(comm, size)
