"""The fused collectives. Each rank works out what all the others hold."""

import numpy as np

import aclops
from aclops import aclnn, hccl
from ranks.common import data, done, ok, same, scenario


def name_of(comm):
    name, status = hccl.HcclGetCommName(comm)
    ok(status)
    return name


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * np.abs(want).max(initial=0))


def fails(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except aclops.AclError as error:
        return error.message
    raise AssertionError("it did not fail")


@scenario
def products_with_a_collective(comm, rank, size):
    group, rows = name_of(comm), 6 * size
    for columns in (2 * size, 1001 * size):  # in one round, and in two
        lefts = [data(k, (rows, 7)) for k in range(size)]
        rights = [data(k + 9, (7, columns)) for k in range(size)]
        products = [a.astype(float) @ b for a, b in zip(lefts, rights, strict=True)]
        x1, x2, total = lefts[rank], rights[rank], sum(products)
        got = aclops.matmul_all_reduce(x1[1:], x2, group, x3=x2[:1].repeat(rows - 1, 0))
        close(got, total[1:] + sum(b[0] for b in rights))
    close(aclops.matmul_reduce_scatter(x1, x2, group), np.split(total, size)[rank])
    got = aclops.all_gather_matmul(x1, x2, group)
    same(got.gather_out, np.vstack(lefts))
    close(got.out, np.vstack(lefts).astype(float) @ x2)
    want = np.vstack([np.hsplit(product, size)[rank] for product in products])
    close(aclops.matmul_all_to_all(x1, x2, group), want)
    mine, weight = np.hstack([np.split(a, size)[rank] for a in lefts]), data(0, (7 * size, 3))
    close(aclops.all_to_all_matmul(x1, weight, group).out, mine.astype(float) @ weight)


@scenario
def gathered_rows_keep_their_scales(comm, rank, size):
    lefts, x2 = [data(k, (3, 7), np.int8) for k in range(size)], data(rank, (7, 5), np.int8)
    scales = np.float32([[1], [2], [3]]) * (rank + 1), np.ones((1, 5), np.float32)
    got = aclops.all_gather_matmul(lefts[rank], x2, name_of(comm), None, *scales, np.float32).out
    close(got, np.vstack([a * [[1.0], [2], [3]] * (k + 1) for k, a in enumerate(lefts)]) @ x2)


@scenario
def a_fused_collective_is_queued_among_the_plain_ones(comm, rank, size):
    x, out = np.full((1, 1), rank + 1, np.float32), np.zeros((1, 1), np.float32)
    kind, op = hccl.HCCL_DATA_TYPE_FP32, hccl.HCCL_REDUCE_MAX
    settings = name_of(comm), "sum", 0, 1
    with aclops.check():
        ok(hccl.HcclAllReduce(x, x, 1, kind, op, comm, None))
        length, executor, status = aclnn.aclnnMatmulAllReduceGetWorkspaceSize(
            x, x, None, *settings, out
        )
        ok(status)
        ok(aclnn.aclnnMatmulAllReduce(bytearray(length), length, executor, None))
        done(hccl.HcclAllReduce(out, out, 1, kind, op, comm, None))
    assert out == size**3


def routed(rank, size):
    """The tokens, whose number differs by rank, and two experts and weights for each."""
    rng, tokens = np.random.default_rng(rank), (5, 0, 3)[rank % 3]
    ids = rng.permuted(np.tile(np.arange(3 * size), (tokens, 1)), axis=1)[:, :2]
    return data(rank, (tokens, 8)), ids, rng.random((tokens, 2), np.float32)


@scenario
def tokens_visit_their_experts_and_come_back(comm, rank, size):
    everyone, settings = (
        [routed(k, size) for k in range(size)],
        (name_of(comm), size, rank, 3 * size),
    )
    x, ids, weights = everyone[rank]
    own = np.arange(3 * rank, 3 * rank + 3)
    runs = [[a[(b == expert).any(1)] for a, b, _ in everyone] for expert in own]
    sizes, want = (
        np.array([[len(run) for run in each] for each in runs]),
        np.vstack([*map(np.vstack, runs)]),
    )
    got = aclops.moe_distribute_dispatch(x, ids, *settings, global_bs=5 * size)
    same(got.expand_x, np.vstack([want, np.zeros((10 * size - len(want), 8), np.float32)]))
    assert got.expert_token_nums.tolist() == sizes.sum(1).tolist()
    assert got.ep_recv_counts.tolist() == sizes.cumsum().tolist()

    got.expand_x[: len(want)] *= own.repeat(sizes.sum(1))[:, None] + 1
    back = got.expand_x, ids, got.expand_idx, got.ep_recv_counts, weights
    close(
        aclops.moe_distribute_combine(*back, *settings), x * (weights * (ids + 1)).sum(1)[:, None]
    )

    smooth = np.arange(1, 3 * size + 1, dtype=np.float32)[:, None].repeat(8, 1)
    coded = aclops.moe_distribute_dispatch(
        x, ids, *settings, global_bs=5 * size, quant_mode=2, scales=smooth
    )
    steps = coded.dynamic_scales[:, None]
    assert (abs(coded.expand_x * steps - got.expand_x) <= 0.501 * steps).all()


@scenario
def counted_rows_meet_the_experts_of_their_ranks(comm, rank, size):
    counts = np.random.default_rng(0).integers(0, 4, (size, size, 2))  # from, to, and the expert
    tokens = [data(k, (int(counts[k].sum()), 5)) for k in range(size)]
    runs = [np.split(tokens[k], counts[k].cumsum()) for k in range(size)]
    weight, lists = data(rank, (2, 5, 32)), (counts[rank].ravel(), counts[:, rank].ravel())
    want = [runs[k][2 * rank + e].astype(float) @ weight[e] for e in range(2) for k in range(size)]
    given = tokens[rank], weight, name_of(comm), size, *(each.tolist() for each in lists)
    close(aclops.all_to_all_grouped_matmul(*given), np.vstack(want))


@scenario
def a_fused_collective_that_fails_leaves_nobody_waiting(comm, rank, size):
    group, x = name_of(comm), np.ones((2, 2), np.float32)
    settings, ids = (group, size, rank, size), np.zeros((2, 1), np.int32)
    if rank:
        aclops.moe_distribute_dispatch(x, ids, *settings)
    else:
        assert "has the entry 99" in fails(aclops.moe_distribute_dispatch, x, ids + 99, *settings)
    message = fails(aclops.moe_distribute_dispatch, x, ids, *settings, global_bs=1)
    assert ("rank 0 failed" if rank else "has room for 1") in message
    if size > 1:
        assert "another operator, dtype or size" in fails(
            aclops.matmul_all_reduce, x[: 1 + bool(rank)], x, group
        )
    aclops.distribute_barrier(x, group, size)
    assert "compiled function" in fails(
        aclops.compile(lambda a: aclops.matmul_all_reduce(a, a, group)), x
    )
    assert "live communicator" in fails(aclops.matmul_all_reduce, x, x, "nobody")
