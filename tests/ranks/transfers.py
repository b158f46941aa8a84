"""Every transfer against NumPy."""

import time
from functools import reduce
from unittest import mock

import numpy as np

import aclops
from aclops import acl, hccl
from aclops.hccl import wire
from ranks.common import FP32, SUM, data, done, fails_later, ok, same, scenario

COMBINE = np.add, np.multiply, np.maximum, np.minimum
NAMES = "int8 int16 int32 float16 float32 int64 uint64 uint8 uint16 uint32 float64"
COUNTS = 0, 1, 37, 4096, 4097, 600_011  # up to 4096 go with the header; the last takes rounds


def reduced(size, count, dtype=np.float32, op=0):
    """In rank order, and rounded once."""
    wide = np.float32 if np.dtype(dtype).name in ("float16", "bfloat16") else dtype
    with np.errstate(over="ignore"):
        pieces = (data(k, count, dtype).astype(wide) for k in range(size))
        return reduce(COMBINE[op], pieces).astype(dtype)


def dtypes(size):
    """By HcclDataType. Every rank compiles for each, so a large group takes only two."""
    if size > 2:
        return {hccl.HCCL_DATA_TYPE_FP16: np.float16, FP32: np.float32}
    import ml_dtypes

    return dict(enumerate([*NAMES.split(), ml_dtypes.bfloat16]))


@scenario
def all_reduce_of_every_type(comm, rank, size):
    for kind, dtype in dtypes(size).items():
        for op in range(4) if kind == FP32 else {0, kind % 4}:
            out = np.empty(301, dtype)
            done(hccl.HcclAllReduce(data(rank, 301, dtype), out, 301, kind, op, comm, None))
            same(out, reduced(size, 301, dtype, op))
    for op in (hccl.HCCL_REDUCE_MAX, hccl.HCCL_REDUCE_MIN):
        x = np.where(np.arange(size) == rank, np.nan, 1).astype(np.float32)
        done(hccl.HcclAllReduce(x, x, size, FP32, op, comm, None))
        assert np.isnan(x).all()


@scenario
def all_reduce_with_any_overlap(comm, rank, size):
    for count in COUNTS:
        for shift in (0, 3, count + 1):
            memory = np.full(2 * count + 5, 7, np.float32)
            memory[:count] = data(rank, count)
            want = memory.copy()
            want[shift : shift + count] = reduced(size, count)
            done(hccl.HcclAllReduce(memory, memory[shift:], count, FP32, SUM, comm, None))
            same(memory, want)


@scenario
def rooted(comm, rank, size):
    for count in COUNTS:
        root = count % size
        x, is_root = data(rank, count), rank == root
        done(hccl.HcclReduce(x, x if is_root else None, count, FP32, SUM, root, comm, None))
        same(x, reduced(size, count) if is_root else data(rank, count))
        done(hccl.HcclBroadcast(x, count, FP32, root, comm, None))
        same(x, reduced(size, count))
        whole = data(9, (size, count))
        done(hccl.HcclScatter(whole if is_root else None, x, count, FP32, root, comm, None))
        same(x, whole[rank])


@scenario
def equal_pieces(comm, rank, size):
    for count in COUNTS:
        for in_place in (False, True):
            out = np.zeros((size, count), np.float32)
            x = out[rank] if in_place else np.empty(count, np.float32)
            x[:] = data(rank, count)
            done(hccl.HcclAllGather(x, out, count, FP32, comm, None))
            same(out, [data(k, count) for k in range(size)])
            x = data(rank, (size, count))
            out = x[rank] if in_place else x[0]
            done(hccl.HcclReduceScatter(x, out, count, FP32, SUM, comm, None))
            same(out, reduced(size, (size, count))[rank])
            x = data(rank, (size, count))
            out = x if in_place else np.empty_like(x)
            done(hccl.HcclAlltoAll(x, count, FP32, out, count, FP32, comm, None))
            same(out, [data(k, (size, count))[rank] for k in range(size)])
    wide, out = data(rank, 2, np.int64), np.empty((size, 2), np.int64)
    done(hccl.HcclAllGather(wide, out, 1, hccl.HCCL_DATA_TYPE_INT128, comm, None))
    same(out, [data(k, 2, np.int64) for k in range(size)])


@scenario
def listed_pieces(comm, rank, size):
    """The pieces lie backwards with gaps between them, and one is empty."""
    counts = [(5, 0, 300_000, 2)[k] for k in range(size)]
    starts = [sum(counts[k + 1 :]) + size - k for k in range(size)]
    total = sum(counts) + size + 1
    out, want = np.zeros((2, total), np.float32)
    for k in range(size):
        want[starts[k] :][: counts[k]] = data(k, counts[k])
    own = counts[rank]
    done(hccl.HcclAllGatherV(data(rank, own), own, out, counts, starts, FP32, comm, None))
    same(out, want)
    x, out = data(rank, total), np.empty(own, np.float32)
    done(hccl.HcclReduceScatterV(x, np.array(counts), starts, out, own, FP32, SUM, comm, None))
    same(out, reduced(size, total)[starts[rank] :][:own])
    out, places = np.empty((size, own), np.float32), [k * own for k in range(size)]
    done(hccl.HcclAlltoAllV(x, counts, starts, FP32, out, [own] * size, places, FP32, comm, None))
    same(out, [data(k, total)[starts[rank] :][:own] for k in range(size)])


@scenario
def pairs(comm, rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    for count in COUNTS:
        x, y = data(rank, count), np.empty(count, np.float32)
        items = [
            (hccl.HCCL_RECV, x, count, FP32, before), (hccl.HCCL_SEND, x, count, FP32, after),
            (hccl.HCCL_SEND, x, count, FP32, before), (hccl.HCCL_RECV, y, count, FP32, after),
        ]  # fmt: skip
        done(hccl.HcclBatchSendRecv(items, 4, comm, None))
        same(x, data(before, count))
        same(y, data(after, count))
        if size > 1:  # a ring, in which all send first
            other, y = aclops.Stream(), np.empty_like(y)
            ok(hccl.HcclSend(data(rank, count), count, FP32, after, comm, other))
            done(hccl.HcclRecv(y, count, FP32, before, comm, None))
            other.synchronize()
            same(y, data(before, count))


@scenario
def long_data_goes_in_parts(comm, rank, size):
    """With a lower limit in place of MPI's 2 GB."""
    send, limit = wire.Wire.send, 100_003

    def limited(link, data, *where):
        assert memoryview(data).nbytes <= limit
        return send(link, data, *where)

    with (
        mock.patch.object(wire, "_MOST_BYTES", limit),
        mock.patch.object(wire.Wire, "send", limited),
    ):
        for transfers in (pairs, rooted, listed_pieces):
            transfers(comm, rank, size)


@scenario
def order_on_streams(comm, rank, size):
    """Nothing waits until the end. Each rank spreads the calls over its streams in its own way."""
    streams, count = [aclops.Stream() for _ in range(2)], 50_000
    arrays = [data(rank, count + k) for k in range(6)]
    for k, x in enumerate(arrays):
        stream = streams[k // (rank + 1) % 2]
        aclops.neg(x, out=x, stream=stream)
        ok(hccl.HcclAllReduce(x, x, x.size, FP32, SUM, comm, stream))
        aclops.neg(x, out=x, stream=stream)
    ok(acl.aclrtSynchronizeDevice())
    for x in arrays:
        same(x, reduced(size, x.size))


@scenario
def a_small_collective_again_and_again(comm, rank, size):
    """On time, behind other work, with a late peer, and with one that has changed its mind."""
    for turn in range(12):
        x = data(rank, 40) + turn
        if turn % 3 == 1:
            ok(acl.aclrtLaunchHostFunc(None, time.sleep, 0.002 * rank))
        time.sleep(0.002 * (turn % size == rank))
        ok(hccl.HcclAllReduce(x, x, 40, FP32, SUM, comm, None))
        done(hccl.HcclBroadcast(x[1:], 1, FP32, size - 1, comm, None))
        same(x, reduce(np.add, (data(k, 40) + turn for k in range(size))))
    if size > 1:
        before = x.copy()
        fails_later(hccl.HcclAllReduce(x, x, 40, FP32, rank % 2, comm, None), "op is")
        same(x, before)
    count = np.array(2)  # its value may change between calls
    for count[()] in (2, 3):
        x = np.ones(3, np.float32)
        done(hccl.HcclAllReduce(x, x, count, FP32, SUM, comm, None))
        same(x, np.where(np.arange(3) < count, size, 1).astype(np.float32))


@scenario
def device_addresses(comm, rank, size):
    ptr, _ = acl.aclrtMalloc(1024, 0)
    out = np.empty(37, np.float32)
    ok(acl.aclrtMemcpyAsync(ptr + 1, 148, data(rank, 37), 148, 1, None))
    ok(hccl.HcclAllReduce(ptr + 1, ptr + 512, 37, FP32, SUM, comm, None))
    ok(acl.aclrtMemcpyAsync(out, 148, ptr + 512, 148, 2, None))
    done(acl.aclrtFree(ptr))
    same(out, reduced(size, 37))
