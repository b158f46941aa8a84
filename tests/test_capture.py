"""Capturing a stream's work, and replaying it."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from support.device import held, malloc, tensor_at, upload
from support.phases import assert_refused

import aclops
from aclops import acl, aclnn

GLOBAL, COPY = acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL, acl.ACL_MEMCPY_DEVICE_TO_DEVICE


def captured(stream, work):
    assert acl.aclmdlRICaptureBegin(stream, GLOBAL) == 0
    work()
    graph, status = acl.aclmdlRICaptureEnd(stream)
    assert status == 0
    return graph


def replay(graph, stream=None):
    assert acl.aclmdlRIExecuteAsync(graph, stream) == 0
    return acl.aclrtSynchronizeStream(stream)


@pytest.mark.parametrize("size", [8, 1 << 20])
def test_replay_sees_current_contents_and_runs_nothing_before(stream, size):
    x, y, z, total = *np.zeros((3, size), np.float32), np.zeros((), np.float32)

    def work():
        assert acl.aclrtMemsetAsync(z, z.nbytes, 0, z.nbytes, stream) == 0
        assert acl.aclrtMemcpyAsync(y, y.nbytes, x, x.nbytes, COPY, stream) == 0
        aclops.add(y, 1, out=y, stream=stream)
        aclops.add(z, y, out=z, stream=stream)
        aclops.sum(z, out=total, stream=stream)

    graph = captured(stream, work)
    gc.collect()
    assert acl.aclrtSynchronizeStream(stream) == 0 and not y.any()
    for value, where in [(1, stream), (3, None)]:
        x[:] = value
        assert replay(graph, where) == 0
        assert (z == value + 1).all() and total == size * (value + 1)


def test_device_memory_outlives_descriptors_but_not_a_free(stream):
    address, _ = acl.aclrtMalloc(16, 0)
    acl.aclrtMemset(address, 16, 0, 16)
    out = np.zeros(4, np.float32)

    def work():
        tensor = acl.aclCreateTensor([4], acl.ACL_FLOAT, [1], 0, acl.ACL_FORMAT_ND, [4], address)
        size, executor, _ = aclnn.aclnnCosGetWorkspaceSize(tensor, out)
        assert aclnn.aclnnCos(None, size, executor, stream) == 0
        acl.aclDestroyTensor(tensor)

    graph = captured(stream, work)
    assert replay(graph) == 0 and (out == 1).all()
    acl.aclrtFree(address)
    assert_refused(acl.aclmdlRIExecuteAsync(graph, stream), 107000, "freed")


@pytest.mark.parametrize("n", [4, 5, 6])  # the later ones replay the first's plan
def test_scratch_memory_may_be_freed_as_llama_cpp_does(stream, n):
    """It regrows one cache in the middle of a capture, and another between two replays."""
    x, out = np.arange(n, dtype=np.float32), np.zeros(n, np.float32)
    table, scratch = upload(x), malloc(4 * n)

    def work():
        aclops.cos(tensor_at(table, [n]), out=tensor_at(scratch, [n]), stream=stream)
        assert acl.aclrtFree(table) == 0
        aclops.cos(tensor_at(scratch, [n]), out=out, stream=stream)

    inner = captured(stream, work)
    outer = captured(stream, lambda: acl.aclmdlRIExecuteAsync(inner, stream))
    assert acl.aclrtFree(scratch) == 0
    for graph in inner, outer:
        out[:] = 0
        assert replay(graph) == 0
        np.testing.assert_allclose(out, np.cos(np.cos(x)), rtol=1e-6)
    with pytest.raises(aclops.HazardError, match="memory that was freed"), aclops.check():
        replay(inner)


@pytest.mark.parametrize("mode", acl.aclmdlRICaptureMode)
def test_a_capture_leaves_other_threads_alone(stream, mode):
    x, y = np.zeros(4, np.float32), np.zeros(4, np.float32)

    def worker():
        own, _ = acl.aclrtCreateStream()
        aclops.cos(y, out=y, stream=own)
        return acl.aclrtSynchronizeDevice(), acl.aclrtDestroyStream(own), acl.aclrtFree(malloc(8))

    with ThreadPoolExecutor(1) as other:
        with held(stream):
            assert acl.aclmdlRICaptureBegin(stream, mode) == 0
            aclops.cos(x, out=x, stream=stream)
            assert other.submit(acl.aclrtSynchronizeDeviceWithTimeout, 1).result() == 507046
        assert other.submit(worker).result() == (0, 0, 0)
    assert acl.aclrtSynchronizeDevice() == (0 if mode == 2 else 107027)
    acl.aclmdlRICaptureThreadExchangeMode(2)
    status, _ = acl.aclrtSynchronizeDevice(), acl.aclmdlRICaptureThreadExchangeMode(GLOBAL)
    graph, _ = acl.aclmdlRICaptureEnd(stream)
    assert (status, x[0], y[0]) == (0, 0, 1)
    assert (replay(graph), x[0]) == (0, 1)


def test_a_fault_is_reported_in_each_replay_that_has_it(stream):
    table, index, later = np.arange(4.0), np.array([9]), np.zeros(1)

    def work():
        aclops.index_select(table, 0, index, stream=stream)
        aclops.add(later, 1, out=later, stream=stream)

    graph = captured(stream, work)
    assert_refused(replay(graph, stream), 507035, "index_select", "9")
    index[0] = 2
    assert replay(graph, stream) == 0 and later == 2


def test_a_stream_joins_through_an_event_and_graphs_nest(stream):
    other, event, x = acl.aclrtCreateStream()[0], acl.aclrtCreateEvent()[0], np.ones(3)

    def work():
        aclops.add(x, 1, out=x, stream=stream)
        assert acl.aclrtRecordEvent(event, stream) == acl.aclrtStreamWaitEvent(other, event) == 0
        aclops.mul(x, 2, out=x, stream=other)
        assert_refused(acl.aclrtSynchronizeEvent(event), 107027, "capturing")
        assert_refused(acl.aclmdlRICaptureEnd(other)[1], 107000, "began")

    inner = captured(stream, work)
    assert acl.aclmdlRICaptureGetInfo(other) == (acl.ACL_MODEL_RI_CAPTURE_STATUS_NONE, None, 0)
    outer = captured(other, lambda: [acl.aclmdlRIExecuteAsync(inner, other) for _ in range(2)])
    assert acl.aclmdlRIDestroy(inner) == 0
    gc.collect()
    assert replay(outer) == 0 and (x == 10).all()


def test_a_queued_replay_survives_destruction(stream):
    x = np.zeros(1 << 22, np.float32)
    graph = captured(
        stream, lambda: aclops.add(aclops.cos(x, stream=stream), x, out=x, stream=stream)
    )
    assert acl.aclmdlRIExecuteAsync(graph, stream) == acl.aclmdlRIDestroy(graph) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0 and (x == 1).all()
    assert_refused(acl.aclmdlRIExecuteAsync(graph, stream), 107017, "destroyed")
    assert_refused(acl.aclmdlRIDestroy(graph), 107017, "destroyed")


def test_refusals(stream):
    assert_refused(acl.aclmdlRICaptureBegin(stream, 3), 107000, "mode")
    assert_refused(acl.aclmdlRICaptureEnd(stream)[1], 107000, "began")
    assert_refused(acl.aclmdlRIExecuteAsync("graph", stream), 107017, "graph")
    assert_refused(acl.aclmdlRICaptureGetInfo(5)[2], 107017, "stream")

    def work():
        state, graph, _ = acl.aclmdlRICaptureGetInfo(stream)
        assert state == acl.ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE
        for call in (
            lambda: acl.aclrtSynchronizeStream(stream),
            lambda: acl.aclrtSynchronizeStreamWithTimeout(stream, 1),
            lambda: acl.aclrtDestroyStream(stream),
            acl.aclrtSynchronizeDevice,
        ):
            assert_refused(call(), 107027, "captur")
        for call in (
            lambda: acl.aclmdlRICaptureBegin(stream, GLOBAL),
            lambda: acl.aclrtLaunchHostFunc(stream, print, None),
            lambda: acl.aclmdlRIExecuteAsync(graph, None),
            lambda: acl.aclmdlRIDestroy(graph),
        ):
            assert_refused(call(), 107000, "captur")

    assert replay(captured(stream, work)) == 0


def test_the_threads_mode_is_exchanged():
    assert acl.aclmdlRICaptureThreadExchangeMode(2) == (GLOBAL, 0)
    assert acl.aclmdlRICaptureThreadExchangeMode(GLOBAL) == (2, 0)


def test_replays_on_two_streams_take_turns(stream):
    x, other = np.eye(200, dtype=np.float32), aclops.Stream()
    total, layer = np.zeros_like(x), aclops.compile(lambda x: x @ x @ x @ x)
    graph = captured(
        stream, lambda: aclops.add(total, layer(x, stream=stream), out=total, stream=stream)
    )
    assert not any(acl.aclmdlRIExecuteAsync(graph, s) for _ in range(50) for s in (stream, other))
    stream.synchronize(), other.synchronize()
    assert (total == 100 * x).all()


def with_a_group(stream, event, x):
    """x = (x + 1) * 2 + 100, whose product is the group."""
    groups = []

    def work():
        aclops.add(x, 1, out=x, stream=stream)
        assert acl.aclrtStreamWaitEvent(stream, event) == acl.aclrtResetEvent(event, stream) == 0
        assert acl.aclmdlRICaptureTaskGrpBegin(stream) == 0
        aclops.mul(x, 2, out=x, stream=stream)
        groups.append(acl.aclmdlRICaptureTaskGrpEnd(stream)[0])
        aclops.add(x, 100, out=x, stream=stream)

    return captured(stream, work), groups[0]


@pytest.mark.parametrize("is_checked", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_replay_waits_for_the_update_of_its_group(stream, is_checked, is_nested):
    event, side = acl.aclrtCreateEventWithFlag(acl.ACL_EVENT_EXTERNAL)[0], aclops.Stream()
    x = np.zeros(4, np.float32)
    with aclops.check() if is_checked else nullcontext():
        graph, group = with_a_group(stream, event, x)
        if is_nested:
            graph = captured(stream, partial(acl.aclmdlRIExecuteAsync, graph, stream))
        assert acl.aclrtRecordEvent(event, side) == replay(graph, stream) == 0
        assert x[0] == 102
        for factor in 3, 5:
            x[:] = 1
            assert acl.aclmdlRIExecuteAsync(graph, stream) == 0
            assert acl.aclrtSynchronizeStreamWithTimeout(stream, 5) == 507046
            assert acl.aclmdlRICaptureTaskUpdateBegin(side, group) == 0
            aclops.mul(x, factor, out=x, stream=side)
            assert acl.aclmdlRICaptureTaskUpdateEnd(side) == acl.aclrtRecordEvent(event, side) == 0
            stream.synchronize()
            assert x[0] == 2 * factor + 100


def test_task_groups_refuse_calls_out_of_turn(stream):
    def refused(status, words):
        assert status
        assert words in acl.aclGetRecentErrMsg()

    event = acl.aclrtCreateEventWithFlag(acl.ACL_EVENT_EXTERNAL)[0]
    refused(acl.aclmdlRICaptureTaskGrpBegin(stream), "not capturing")
    graph, group = with_a_group(stream, event, np.zeros(4, np.float32))

    def work():
        refused(acl.aclmdlRICaptureTaskGrpEnd(stream)[1], "no task group")
        refused(acl.aclmdlRICaptureTaskUpdateBegin(stream, group), "capturing already")
        refused(acl.aclmdlRICaptureTaskUpdateEnd(stream), "no update")
        assert acl.aclmdlRICaptureTaskGrpBegin(stream) == 0
        refused(acl.aclmdlRICaptureTaskGrpBegin(stream), "another group")
        refused(acl.aclrtStreamWaitEvent(stream, event), "an external event")
        early = acl.aclmdlRICaptureTaskGrpEnd(stream)[0]
        refused(acl.aclmdlRICaptureTaskUpdateBegin(None, early), "still being captured")

    captured(stream, work)
    assert acl.aclmdlRICaptureTaskUpdateBegin(stream, group) == 0
    refused(acl.aclmdlRICaptureEnd(stream)[1], "no capture")
    assert acl.aclmdlRICaptureTaskUpdateEnd(stream) == acl.aclmdlRIDestroy(graph) == 0
    refused(acl.aclmdlRICaptureTaskUpdateBegin(stream, group), "destroyed")
