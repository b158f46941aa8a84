"""Set-up, contexts, streams, events and callbacks. Gates, not clocks, fix the order."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.device import download, held, malloc, tensor_at, upload
from support.phases import assert_refused, phase_one

import aclops
from aclops import acl, aclnn
from aclops.executor.context import Context
from aclops.executor.device import Device, devices, locate
from aclops.executor.tasks import Record


def launch(name, stream, *arguments):
    size, executor, _ = phase_one(name, *arguments)
    assert getattr(aclnn, name)(bytearray(size), size, executor, stream) == 0


def test_set_up_can_be_repeated():
    acl.aclFinalize()
    assert (acl.aclInit(None), acl.aclInit(None)) == (0, 100002)
    assert (acl.aclrtGetDeviceCount(), acl.aclrtSetDevice(0)) == ((1, 0), 0)
    assert_refused(acl.aclrtSetDevice(1), 107001, "deviceId")
    assert acl.aclrtGetDevice() == (0, 0)
    ptr, (stream, _), (context, _) = malloc(8), acl.aclrtCreateStream(), acl.aclrtCreateContext(0)
    assert (acl.aclrtResetDevice(0), acl.aclFinalize(), acl.aclFinalize()) == (0, 0, 0)
    assert acl.aclrtFree(ptr) == 107000
    assert acl.aclrtSynchronizeStream(stream) == acl.aclrtSetCurrentContext(context) == 107017
    assert (acl.aclrtSynchronizeStream(None), acl.aclInit(None)) == (0, 0)


def test_a_context_is_per_thread_and_owns_its_streams():
    own, _ = acl.aclrtGetCurrentContext()
    context, _ = acl.aclrtCreateContext(0)
    stream, _ = acl.aclrtCreateStreamWithConfig(0, acl.ACL_STREAM_FAST_LAUNCH)
    assert acl.aclrtGetCurrentContext() == (context, 0)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(acl.aclrtGetCurrentContext).result() == (own, 0)
        assert other.submit(acl.aclrtSetCurrentContext, context).result() == 0
    assert (acl.aclrtDestroyContext(context), acl.aclrtDestroyContext(context)) == (0, 107017)
    assert acl.aclrtSynchronizeStream(stream) == 107017
    assert acl.aclrtGetCurrentContext() == (own, 0)


def test_a_message_belongs_to_its_thread_and_is_read_once():
    acl.aclrtFree(1)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(acl.aclGetRecentErrMsg).result() is None
    assert "aclrtFree" in acl.aclGetRecentErrMsg()
    assert acl.aclGetRecentErrMsg() is None


def test_work_waits_its_turn(stream):
    x = np.zeros(8, np.float32)
    with held(stream):
        launch("aclnnInplaceCos", stream, x)
        launch("aclnnInplaceCosh", stream, x)
        assert acl.aclrtStreamQuery(stream) == (acl.ACL_STREAM_STATUS_NOT_READY, 0)
        assert_refused(acl.aclrtSynchronizeStreamWithTimeout(stream, 5), 507046, "5 ms")
        assert acl.aclrtSynchronizeDeviceWithTimeout(0) == 507046
        assert not x.any()
    assert acl.aclrtSynchronizeDevice() == 0
    assert acl.aclrtStreamQuery(stream) == (acl.ACL_STREAM_STATUS_COMPLETE, 0)
    np.testing.assert_allclose(x, np.cosh(1), 1e-6)


def test_large_work_finishes_without_a_synchronise(stream):
    for _ in range(3):
        x = np.zeros(1 << 21, np.float32)
        launch("aclnnInplaceCos", stream, x)
        while acl.aclrtStreamQuery(stream)[0]:
            time.sleep(0.001)
        assert (x == 1).all()


def test_queued_work_outlives_its_memory_and_descriptors(stream):
    ptr, out = upload(np.zeros(1 << 20, np.float32)), malloc(4 << 20)
    with held(stream):
        tensors = tensor_at(ptr, [1 << 20]), tensor_at(out, [1 << 20])
        launch("aclnnCos", stream, *tensors)
        assert [*map(acl.aclDestroyTensor, tensors), acl.aclrtFree(ptr)] == [0, 0, 0]
        gc.collect()
        upload(np.full(1 << 20, np.nan, np.float32))
    assert acl.aclrtDestroyStream(stream) == 0
    assert (download(out, 1 << 20) == 1).all()
    assert_refused(acl.aclrtDestroyStream(stream), 107017, "destroyed")


def test_a_forced_destroy_drops_what_has_not_started(stream):
    x, (event, _) = np.zeros(8, np.float32), acl.aclrtCreateEvent()
    with held(stream):
        launch("aclnnInplaceCos", stream, x)
        acl.aclrtRecordEvent(event, stream)
        assert acl.aclrtDestroyStreamForce(stream) == 0
        assert acl.aclrtSynchronizeEvent(event) == 0
    time.sleep(0.05)
    assert not x.any()


def test_an_event_orders_two_streams(stream):
    x, other, (event, _) = np.zeros(8, np.float32), aclops.Stream(), acl.aclrtCreateEvent()
    with held(stream):
        launch("aclnnInplaceCos", stream, x)
        assert acl.aclrtRecordEvent(event, stream) == acl.aclrtStreamWaitEvent(other, event) == 0
        launch("aclnnInplaceCosh", other, x)
        assert acl.aclrtQueryEventStatus(event) == (acl.ACL_EVENT_RECORDED_STATUS_NOT_READY, 0)
        assert acl.aclrtResetEvent(event, other) == acl.aclrtDestroyEvent(event) == 0
        assert acl.aclrtSynchronizeStreamWithTimeout(other, 5) == 507046
    other.synchronize()
    np.testing.assert_allclose(x, np.cosh(1), 1e-6)
    assert acl.aclrtRecordEvent(event, stream) == 107017


def test_events_time_the_work_between_them(stream):
    start, end = (acl.aclrtCreateEventWithFlag(acl.ACL_EVENT_TIME_LINE)[0] for _ in range(2))
    acl.aclrtRecordEvent(start, stream)
    assert acl.aclrtEventElapsedTime(start, end) == (0, 107006)
    acl.aclrtLaunchHostFunc(stream, time.sleep, 0.02)
    acl.aclrtRecordEvent(end, stream)
    assert acl.aclrtSynchronizeEvent(end) == 0
    assert acl.aclrtQueryEventStatus(end) == (acl.ACL_EVENT_RECORDED_STATUS_COMPLETE, 0)
    assert acl.aclrtEventElapsedTime(start, end)[0] >= 20
    assert acl.aclrtEventElapsedTime(end, start) == (0, 107007)


@pytest.mark.parametrize("stops", [0, 1])
def test_a_failure_is_reported_once(stream, stops):
    seen = []
    assert acl.aclrtSetStreamFailureMode(stream, stops) == 0
    acl.aclrtLaunchHostFunc(stream, int, "not a number")
    acl.aclrtLaunchHostFunc(stream, seen.append, "before")
    assert_refused(acl.aclrtSynchronizeStream(stream), 507000, "ValueError", "not a number")
    acl.aclrtLaunchHostFunc(stream, seen.append, "after")
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert seen == ["before", "after"][stops:]


@pytest.mark.parametrize("stops", [0, 1])
@pytest.mark.parametrize("faulty", [0, 5, 127, 128, 299])
def test_a_long_queue_runs_each_launch_once_and_in_order(stream, stops, faulty):
    total, marks = np.zeros(1, np.float32), np.zeros((300, 1), np.float32)
    acl.aclrtSetStreamFailureMode(stream, stops)
    with held(stream):
        for k, mark in enumerate(marks):
            if k == faulty:
                aclops.index_select(total, 0, np.array([7]), out=mark, stream=stream)
            elif k % 2:
                aclops.add(total, 1.0, out=total, stream=stream)
            else:
                aclops.add(total, 1.0, out=mark, stream=stream)
    with pytest.raises(aclops.AclError, match="index_select"):
        stream.synchronize()
    ran = [k for k in range(faulty if stops else 300) if k != faulty]
    odd = [k for k in ran if k % 2]
    assert total[0] == len(odd)
    wanted = {k: 1 + sum(j < k for j in odd) for k in ran if not k % 2}
    assert {k: mark[0] for k, mark in enumerate(marks) if mark[0] and k != faulty} == wanted


def test_a_caller_who_is_far_ahead_waits_unless_the_stream_is_held(stream, monkeypatch):
    monkeypatch.setattr("aclops.executor.stream.MAX_QUEUED", 4)
    x, lengths = np.zeros(1 << 20, np.float32), []
    with held(stream):
        for _ in range(10):
            aclops.add(x, 1.0, out=x, stream=stream)
        assert not x.any()
    stream.synchronize()
    for _ in range(50):
        aclops.add(x, 1.0, out=x, stream=stream)
        lengths.append(sum(not task.done for task in list(stream._queue)))
    stream.synchronize()
    assert max(lengths) <= 4 and (x == 60).all()


def test_work_starts_though_the_thread_fell_asleep_while_it_was_queued(stream):
    class Delayed(Record):
        """As under a debugger, the caller stops in the middle of queueing."""

        @property
        def is_brief(self):
            while threading.current_thread() is caller and (stream._looks or stream._is_watched):
                time.sleep(0.001)
            return True

    caller = threading.current_thread()
    for task in Record(), Delayed(), Record():
        stream._submit(task)
        task.pause(60)
        assert task.done


def test_a_host_function_cannot_wait_for_itself(stream):
    seen = []
    acl.aclrtLaunchHostFunc(stream, lambda s: seen.append(acl.aclrtSynchronizeStream(s)), stream)
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert seen == [107012]


def test_callbacks_run_on_the_subscribed_thread(stream):
    seen, me = [], threading.get_ident()

    def note(word):
        seen.append((word, threading.get_ident() == me))

    assert acl.aclrtLaunchCallback(note, "", acl.ACL_CALLBACK_BLOCK, stream) == 107015
    assert acl.aclrtProcessReport(0) == 107012
    assert (acl.aclrtSubscribeReport(me, stream), acl.aclrtSubscribeReport(me, stream)) == (
        0,
        107011,
    )
    assert acl.aclrtProcessReport(1) == 107019
    acl.aclrtLaunchCallback(note, "free", acl.ACL_CALLBACK_NO_BLOCK, stream)
    assert (acl.aclrtSynchronizeStream(stream), seen) == (0, [])
    acl.aclrtLaunchCallback(note, "blocking", acl.ACL_CALLBACK_BLOCK, stream)
    acl.aclrtLaunchHostFunc(stream, note, "later")
    assert_refused(acl.aclrtSynchronizeStream(stream), 107012, "for ever")
    assert acl.aclrtProcessReport(-1) == acl.aclrtProcessReport(-1) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert seen == [("free", True), ("blocking", True), ("later", False)]
    assert acl.aclrtUnSubscribeReport(me + 1, stream) == 107012
    assert (acl.aclrtUnSubscribeReport(me, stream), acl.aclrtUnSubscribeReport(me, stream)) == (
        0,
        107011,
    )


def test_a_callback_for_a_thread_that_ended_is_a_failure(stream):
    thread = threading.Thread(target=int)
    thread.start()
    thread.join()
    acl.aclrtSubscribeReport(thread.ident + 1, stream)
    acl.aclrtLaunchCallback(print, "", acl.ACL_CALLBACK_BLOCK, stream)
    assert_refused(acl.aclrtSynchronizeStream(stream), 107015, "dropped")


def test_a_stream_takes_its_thread_with_it():
    before, stream = set(threading.enumerate()), aclops.Stream()
    acl.aclrtLaunchHostFunc(stream, int, 0)
    stream.synchronize()
    (thread,) = set(threading.enumerate()) - before
    del stream
    thread.join(30)
    assert not thread.is_alive()


@pytest.mark.parametrize("shared", [False, True])
def test_eight_threads(shared):
    common = aclops.Stream()

    def work(seed):
        rng, stream = np.random.default_rng(seed), common if shared else aclops.Stream()
        for _ in range(60):
            x = rng.standard_normal(int(2 ** rng.uniform(0, 19)), np.float32)
            y = aclops.cosh(aclops.cos(x, stream=stream), stream=stream)
            stream.synchronize()
            np.testing.assert_allclose(y, np.cosh(np.cos(x)), 1e-6)

    with ThreadPoolExecutor(8) as threads:
        assert len(list(threads.map(work, range(8)))) == 8


def test_a_reset_waits_for_its_stream(stream):
    (event, _), other, go = acl.aclrtCreateEvent(), aclops.Stream(), threading.Event()
    x = np.zeros(4, np.float32)
    acl.aclrtLaunchHostFunc(stream, go.wait, 30)
    aclops.add(x, 1, out=x, stream=stream)
    assert acl.aclrtRecordEvent(event, stream) == acl.aclrtResetEvent(event, stream) == 0
    assert acl.aclrtQueryEventStatus(event)[0] == acl.ACL_EVENT_RECORDED_STATUS_NOT_READY
    acl.aclrtStreamWaitEvent(other, event)
    y = aclops.add(x, x, stream=other)
    go.set(), other.synchronize(), stream.synchronize()
    assert y[0] == 2 and acl.aclrtEventElapsedTime(event, event)[1] == 107006


@pytest.mark.parametrize("destroy", [acl.aclrtDestroyStream, acl.aclrtDestroyStreamForce])
def test_a_destroyed_stream_ends_its_thread(destroy):
    (stream, _), threads = acl.aclrtCreateStream(), []
    acl.aclrtLaunchHostFunc(stream, lambda _: threads.append(threading.current_thread()), None)
    stream.synchronize()
    assert destroy(stream) == 0
    threads[0].join(30)
    assert not threads[0].is_alive()


def test_memory_contexts_and_streams_belong_to_the_threads_device():
    def use(first, second):
        assert acl.aclrtSetDevice(1) == 0 and acl.aclrtGetDevice() == (1, 0)
        ptr, stream, own = malloc(64), aclops.Stream(), acl.aclrtGetCurrentContext()[0]
        assert locate(ptr + 8)[0].device is stream._device is own._default._device is second
        assert second.heap.used == 64 and stream in second.streams and stream not in first.streams
        context, _ = acl.aclrtCreateContext(0)
        assert acl.aclrtCreateStream()[0]._device is first and second.contexts == [own]
        with held(stream):
            assert acl.aclrtSynchronizeDevice() == 0
        stream.synchronize()
        executor = aclops.plan(aclops.cos, tensor_at(ptr, [16]))
        assert acl.aclrtFree(ptr) == acl.aclrtDestroyContext(context) == second.heap.used == 0
        with pytest.raises(aclops.AclError, match="freed"):
            executor.run()

    devices.append(added := Device(1))
    try:
        added.contexts.append(Context(added))
        with ThreadPoolExecutor(1) as thread:
            thread.submit(use, *devices).result()
    finally:
        devices.remove(added)
    assert acl.aclrtGetDeviceCount() == (1, 0)
