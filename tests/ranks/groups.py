"""Making groups, and what happens when a rank goes wrong."""

import gc
import json
import os
import tempfile
import weakref
from unittest import mock

import numpy as np

import aclops
from aclops import acl, hccl
from aclops.hccl import wire
from aclops.hccl.communicator import PAIR_DATA, PAIR_HEADER
from ranks.common import (
    FP32,
    SUM,
    data,
    done,
    fails,
    fails_later,
    new_group,
    ok,
    same,
    scenario,
    shared_token,
    still_works,
)  # fmt: skip


def gathered(comm, value):
    out = np.empty(hccl.HcclGetRankSize(comm)[0], np.float32)
    done(hccl.HcclAllGather(np.array([value], np.float32), out, 1, FP32, comm, None))
    return out.tolist()


@scenario
def ways_to_start(comm, rank, size):
    backwards = list(range(size))[::-1]
    group, status = hccl.HcclCommInitRootInfoConfig(size, shared_token(), backwards[rank], None)
    assert (status, hccl.HcclGetRankId(group)) == (0, (backwards[rank], 0))
    assert gathered(group, rank) == backwards
    # Those of the same parity, from a parent and from a token.
    ids = [k for k in range(size) if k % 2 == backwards[rank] % 2]
    own = ids.index(backwards[rank])
    part, status = hccl.HcclCreateSubCommConfig(group, len(ids), ids, 5, own, None)
    assert status == 0 and gathered(part, rank) == [backwards[k] for k in ids]
    tokens = [shared_token(size - 1 - k) for k in range(min(size, 2))]
    other, status = hccl.HcclCommInitRootInfo(len(ids), tokens[ids[0]], own)
    assert status == 0 and gathered(other, rank) == [backwards[k] for k in ids]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"server_list": [{"device": [{"rank_id": str(k)} for k in range(size)]}]}, file)
        file.flush()
        listed, status = hccl.HcclCommInitClusterInfoConfig(file.name, backwards[rank], None)
    assert status == 0 and gathered(listed, rank) == backwards
    (alone,), status = hccl.HcclCommInitAll(1, [0])
    assert status == 0 and gathered(alone, rank) == [rank]
    for made in (group, part, other, listed, alone):
        assert hccl.HcclGetCommAsyncError(made) == (0, 0)
        ok(hccl.HcclCommDestroy(made))
        fails(hccl.HcclCommDestroy(made), "destroyed")


@scenario
def a_bad_start_fails_on_every_rank(comm, rank, size):
    token, is_last = shared_token(), rank == size - 1
    status = hccl.HcclCommInitRootInfo(size, token, 99 if is_last else rank)[1]
    fails(status, "rank is 99" if is_last else "was refused")
    status = hccl.HcclCommInitRootInfo(size, token if rank else bytes(4108), rank)[1]
    fails(status, "was refused" if rank else "rootInfo")
    if size > 1:
        fails(hccl.HcclCommInitRootInfo(size, token, 0)[1], "each must be there once")
        fails(hccl.HcclCommInitRootInfo(size, hccl.HcclGetRootInfo()[0], rank)[1], "differ")
    still_works(new_group(rank, size), size)


@scenario
def a_refusal_reaches_the_others(comm, rank, size):
    group, x = new_group(rank, size), data(rank, 50_000)
    if rank == 0:
        fails(hccl.HcclAllReduce(x[:5], x, x.size, FP32, SUM, group, None), "sendBuf has 20 bytes")
    else:
        fails_later(hccl.HcclAllReduce(x, x, x.size, FP32, SUM, group, None), "rank 0 was refused")
        assert hccl.HcclGetCommAsyncError(group) == (507000, 0)
    same(x, data(rank, 50_000))
    still_works(group, size)


@scenario
def ranks_that_disagree_all_fail(comm, rank, size):
    x, odd = data(rank, 64), int(rank == size - 1)
    if size == 1:
        return
    fails_later(hccl.HcclAllReduce(x, x, 8 + odd, FP32, SUM, comm, None), "8 elements", "expects 9")
    fails_later(hccl.HcclAllReduce(x, x, 8, FP32, odd, comm, None), "op is", "HCCL_REDUCE_PROD")
    fails_later(hccl.HcclBroadcast(x, 8, 2 + 2 * odd, 0, comm, None), "dataType is", "FP32")
    fails_later(hccl.HcclBroadcast(x, 8, FP32, odd, comm, None), "root is 0 on rank 0, but 1")
    call = hccl.HcclReduceScatter if odd else hccl.HcclAllReduce
    fails_later(call(x, x, 8, FP32, SUM, comm, None), "the call is")
    same(x, data(rank, 64))
    still_works(comm, size)


@scenario
def pairs_that_go_wrong(comm, rank, size):
    peer = rank ^ 1
    for count in (3, 300_000) * (size > 1):
        x = data(rank, count)
        if rank % 2:
            fails_later(hccl.HcclRecv(x, 2, FP32, peer, comm, None), f"sent {count} elements")
            fails_later(hccl.HcclRecv(x, count, FP32, peer, comm, None), "was refused")
            fails(hccl.HcclRecv(None, count, FP32, peer, comm, None), "buf is null")
            same(x, data(rank, count))
            done(hccl.HcclRecv(x, count, FP32, peer, comm, None))
            same(x, -data(peer, count))
        else:
            done(hccl.HcclSend(x, count, FP32, peer, comm, None))
            fails(hccl.HcclSend(x, -1, FP32, peer, comm, None), "count is -1")
            done(hccl.HcclSend(x, count, FP32, peer, comm, None))
            done(hccl.HcclSend(-x, count, FP32, peer, comm, None))


@scenario
def no_message_is_longer_than_its_buffer(comm, rank, size):
    """Open MPI writes such a message past the buffer, where MPICH cuts it short."""
    lengths, send, receive = ([], []), wire.Wire.send, wire.Wire.receive

    def noted(post, found):
        def call(link, data, peer, channel):
            if channel in (PAIR_HEADER, PAIR_DATA):
                found.append((channel, data.nbytes))
            return post(link, data, peer, channel)

        return call

    if size == 1:
        return
    peer, x = rank ^ 1, data(rank, 300_000)
    with mock.patch.multiple(
        wire.Wire, send=noted(send, lengths[0]), receive=noted(receive, lengths[1])
    ):
        for count in (5, 16_384, 16_385, x.size):
            if rank % 2:
                fails(hccl.HcclRecv(x, -1, FP32, peer, comm, None), "count is -1")
                fails_later(hccl.HcclRecv(x, count - 1, FP32, peer, comm, None), f"sent {count}")
                done(hccl.HcclRecv(x, count, FP32, peer, comm, None))
                same(x, np.concatenate([data(peer, x.size)[:count], data(rank, x.size)[count:]]))
            else:
                for _ in range(3):
                    done(hccl.HcclSend(x, count, FP32, peer, comm, None))
    own = [length for _, length in sorted(lengths[rank % 2], key=lambda entry: entry[0])]
    table = np.array([gathered(comm, length) for length in own])
    assert len(own) == 14 and (table[:, ::2] <= table[:, 1::2]).all()


@scenario
def a_batch_of_the_wrong_length_takes_its_turn(comm, rank, size):
    peer, x = rank ^ 1, data(rank, 4)
    if size > 1 and rank % 2:
        fails_later(hccl.HcclRecv(x, 4, FP32, peer, comm, None), "was refused")
    elif size > 1:
        items = [(hccl.HCCL_SEND, x, 4, FP32, peer)]
        fails(hccl.HcclBatchSendRecv(items, 2, comm, None), "must have 2")


@scenario
def a_send_that_timed_out_delivers_nothing(comm, rank, size):
    if size == 1:
        return
    group, peer, x = new_group(rank, size), rank ^ 1, data(rank, 300_000)
    if rank % 2 == 0:
        group.wire.seconds = 0.1
        fails_later(hccl.HcclSend(x, x.size, FP32, peer, group, None), "ACLOPS_HCCL_TIMEOUT")
        x[:] = 0
    still_works(comm, size)
    if rank % 2:
        fails_later(hccl.HcclRecv(x, x.size, FP32, peer, group, None), "has left")
        same(x, data(rank, x.size))
    buffer = weakref.ref(x)
    del x
    still_works(comm, size)
    gc.collect()
    assert rank % 2 or buffer() is None  # the broken communicator does not keep it


@scenario
def a_start_that_timed_out_is_forgotten(comm, rank, size):
    token = shared_token()
    for is_early in (rank != 0, rank == 0) * (size > 1):
        if is_early:
            with mock.patch.dict(os.environ, ACLOPS_HCCL_TIMEOUT="0.1"):
                assert hccl.HcclCommInitRootInfo(size, token, rank) == (None, 107019)
        still_works(comm, size)
    still_works(new_group(rank, size), size)


@scenario
def a_stopped_stream_tells_the_others(comm, rank, size):
    x = data(rank, 4)
    if rank:
        fails_later(hccl.HcclAllReduce(x, x, 4, FP32, SUM, comm, None), "has stopped")
    else:
        stream = aclops.Stream()
        ok(acl.aclrtSetStreamFailureMode(stream, acl.ACL_STOP_ON_FAILURE))
        ok(acl.aclrtLaunchHostFunc(stream, lambda _: 1 / 0, None))
        ok(hccl.HcclAllReduce(x, x, 4, FP32, SUM, comm, stream))
        fails(acl.aclrtSynchronizeStream(stream), "ZeroDivisionError")
    same(x, data(rank, 4))
    still_works(comm, size)


@scenario
def a_rank_that_leaves_frees_the_others(comm, rank, size):
    x = data(rank, 300_000)
    for call, arguments in [
        (hccl.HcclAllReduce, (x, x, 4, FP32, SUM)),
        (hccl.HcclRecv, (x, 4, FP32, 0)),
        (hccl.HcclSend, (x, x.size, FP32, 0)),
    ]:
        group = new_group(rank, size)
        if rank:
            fails_later(call(*arguments, group, None), "has left")
            fails(call(*arguments, group, None), "unusable")
        ok(hccl.HcclCommDestroy(group))


@scenario
def a_wait_times_out(comm, rank, size):
    group, x = new_group(rank, size), data(rank, 300_000)
    group.wire.seconds = 0.1 if rank else 60
    if rank:
        ok(hccl.HcclAllReduce(x, x, x.size, FP32, SUM, group, None))
        assert acl.aclrtSynchronizeStream(None) in (107019, 507000)
    still_works(comm, size)
    if rank == 0 and size > 1:  # it comes too late, and finds their headers
        fails_later(hccl.HcclAllReduce(x, x, x.size, FP32, SUM, group, None), "has left")
