"""`aclops.profile`. Times are only compared with each other, or with a sleep."""

import gc
import json
import threading
import time
import weakref

import numpy as np
import pytest
from support.device import H2D, held, malloc
from support.pages import HOSTILE, parsed, rows, words

import aclops
from aclops import acl, aclnn
from aclops.codegen import cache
from aclops.codegen.activity import listeners
from aclops.executor.observers import observers
from aclops.measure import recorder

X = np.linspace(0, 1, 64 * 96, dtype=np.float32).reshape(64, 96)


def of_kind(profile, kind):
    return [event for event in profile.events if event.kind == kind]


def test_steps_lie_inside_their_launch_with_their_work():
    w = np.ones((96, 32), np.float32)
    layer = aclops.compile(lambda x, w: aclops.cos(x @ w).sum(0))
    with aclops.profile() as profile:
        got = layer(X, w)
    np.testing.assert_allclose(got, np.cos(X @ w).sum(0), atol=1e-3)
    (launch,), (product, total) = of_kind(profile, "launch"), of_kind(profile, "step")
    assert 0 < launch.start < product.start < product.end <= total.start < total.end < launch.end
    assert (product.step, product.stream) == ("matmul+cos", "host")
    assert product.shapes == "f32[64,96] f32[96,32] -> f32[64,32]"
    assert (product.flops, product.bytes) == (2 * 64 * 96 * 32, X.nbytes + w.nbytes + 64 * 32 * 4)
    assert (total.flops, total.bytes) == (0, 65 * 32 * 4)
    assert all(event.end < launch.start for event in of_kind(profile, "plan"))
    row = next(row for row in rows(parsed(profile).find("div/table")) if row[1] == "matmul+cos")
    rates = [amount / product.seconds / 1e9 for amount in (product.bytes, product.flops)]
    assert [float(cell) for cell in row[7:9]] == pytest.approx(rates, rel=0.01)
    assert row[8] in str(profile) and "planning" in str(profile) and "1 more" in profile.table(1)
    assert not observers and not listeners


def test_the_work_of_other_engines():
    big, ids = np.ones((1 << 12, 64), np.float32), np.arange(4)
    signal, taps = np.ones((9, 2, 3), np.float32), np.ones((2, 3, 4), np.float32)
    packed = aclops.compile(lambda w, x: x @ w, constants=0)
    with aclops.profile() as profile:
        packed(big.reshape(512, 512), big.reshape(512, 512)[:32].copy())
        aclops.conv_tbc(signal, taps, taps[0, 0])
        aclops.embedding(big, ids)
        aclops.sum(big)
    steps = of_kind(profile, "step")
    work = {step.name: [e for e in steps if e.name == step.name] for step in steps}
    (product,) = (event for event in work["<lambda>"] if event.flops)
    assert product.flops == 2 * 32 * 512**2 and product.bytes == 4 * 512 * (512 + 64)
    assert sum(event.flops for event in work["conv_tbc"]) == 2 * 8 * 2 * 4 * 2 * 3
    assert 2 * 4 * 256 <= work["embedding"][0].bytes < 3 * 4 * 256
    assert sum(event.bytes for event in work["sum"]) == pytest.approx(big.nbytes, rel=0.01)


def test_compiling_is_taken_out_of_planning(monkeypatch):
    aclops.compile(aclops.cos)(X)
    scaled = aclops.compile(lambda x: x * 1.2345 + 6.789)
    monkeypatch.setattr(cache, "read", lambda key: None)
    with aclops.profile() as first:
        scaled(X)
    with aclops.profile() as second:
        scaled(X)
    outer, (compiled,) = first.events[0], of_kind(first, "compile")
    assert outer.kind == "plan" and outer.start < compiled.start < compiled.end < outer.end
    assert outer.seconds + compiled.seconds == pytest.approx(outer.end - outer.start)
    assert "compiling 1 kernel" in str(first) and compiled.name == "map_tile"
    assert [event.kind for event in second.events] == ["launch", "step"]


def test_a_callback_counts_once_on_the_thread_that_serves_it(stream):
    acl.aclrtSubscribeReport(threading.get_ident(), stream)
    with aclops.profile() as profile:
        acl.aclrtLaunchCallback(lambda _: None, None, acl.ACL_CALLBACK_NO_BLOCK, stream)
        assert acl.aclrtProcessReport(60_000) == 0
    assert [event.stream for event in of_kind(profile, "call")] == ["host"]


def test_streams_queues_and_waits(stream, tmp_path):
    other, (event, _), out = aclops.Stream(), acl.aclrtCreateEvent(), np.empty_like(X)
    with aclops.profile() as profile:
        with held(stream):
            acl.aclrtMemcpyAsync(malloc(X.nbytes), X.nbytes, X, X.nbytes, H2D, stream)
            acl.aclrtRecordEvent(event, stream)
            acl.aclrtStreamWaitEvent(other, event)
            aclnn.aclnnCos(None, 0, aclnn.aclnnCosGetWorkspaceSize(X, out)[1], other)
            time.sleep(0.02)
            assert "5 tasks still queued" in str(profile)
        other.synchronize()
        stream.synchronize()
        thread = threading.Thread(target=aclops.cos, args=[X])
        thread.start()
        thread.join()
    lanes = {(event.kind, event.stream) for event in profile.events}
    assert lanes >= {("call", "stream 1"), ("copy", "stream 1"), ("wait", "stream 2")}
    assert lanes >= {("step", "stream 2"), ("synchronize", "host"), ("step", "host 2")}
    (queued,) = (event for event in of_kind(profile, "queue") if event.name == "aclnnCos")
    assert queued.seconds >= 0.02 and of_kind(profile, "copy")[0].bytes == 2 * X.nbytes
    assert "still queued" not in str(profile) and "stream 2" in words(parsed(profile).find("svg"))

    profile.save(tmp_path / "trace.json")
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in entries if e["name"] == "thread_name"}
    step = next(entry for entry in entries if entry.get("cat") == "step")
    assert "stream 2" in names[step["tid"]] and step["args"]["bytes"] == 2 * X.nbytes
    assert step["ts"] == pytest.approx(1e6 * of_kind(profile, "step")[0].start, abs=1e-3)
    slices = [(e["tid"], e["ts"], e["ts"] + e["dur"]) for e in entries if e["ph"] == "X"]
    assert not any(
        s == t and a < c < b - 1e-3 and b < d for s, a, b in slices for t, c, d in slices
    )
    assert [entry["ph"] for entry in entries if entry.get("cat") == "queue"] == ["b", "e"] * 3
    with pytest.raises(FileNotFoundError, match="missing"):
        profile.save(tmp_path / "missing" / "trace.json")


def test_a_replay_shows_its_launches_each_time(stream):
    x = X.copy()
    acl.aclmdlRICaptureBegin(stream, 0)
    aclops.cos(x, out=x, stream=stream)
    graph, _ = acl.aclmdlRICaptureEnd(stream)
    with aclops.profile() as outer, aclops.profile() as inner:
        for _ in range(2):
            acl.aclmdlRIExecuteAsync(graph, stream)
    acl.aclmdlRIExecuteAsync(graph, stream)
    stream.synchronize()
    for profile in (outer, inner):
        assert [event.name for event in of_kind(profile, "step")] == ["cos", "cos"]
    np.testing.assert_allclose(x, np.cos(np.cos(np.cos(X))), rtol=1e-6)


def test_a_fault_stops_the_launch_as_ever():
    pick = aclops.compile(lambda x, ids: aclops.embedding(x, ids).sum(0))
    with pytest.raises(aclops.AclError, match="99") as caught, aclops.profile() as profile:
        pick(X, np.array([0, 99]))
    assert caught.value.status == 507035 and len(of_kind(profile, "step")) == 1
    assert not observers


def test_beside_the_checker_which_runs_stage_by_stage(stream):
    twice = aclops.compile(lambda x: aclops.cos(x).sum(0))
    with aclops.profile() as profile, aclops.check(nan=True):
        got = twice(X, stream=stream)
    first, second = of_kind(profile, "step")
    assert 0 < first.start < first.end < second.start < second.end
    np.testing.assert_allclose(got, np.cos(X).sum(0), rtol=1e-5)


def test_it_keeps_no_tensor_and_has_a_limit(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_EVENTS", 3000)
    x = X.copy()
    gone, _ = weakref.ref(x), aclops.cos(x)
    with aclops.profile() as profile:
        for _ in range(1600):
            aclops.cos(x)
    del x
    gc.collect()
    assert gone() is None and len(profile.events) == 3000 and "last 200 events" in str(profile)
    assert len(parsed(profile).findall("svg/rect")) < 700


def test_names_stay_text(tmp_path):
    def function(x):
        return aclops.cos(x)

    function.__name__ = HOSTILE
    with aclops.profile() as profile:
        aclops.compile(function)(X)
    assert "<script>alert(1)</script>" in words(parsed(profile)) and "\x1b" not in str(profile)
    profile.save(tmp_path / "trace.json")
    assert "<script>" in str(json.loads((tmp_path / "trace.json").read_bytes()))


def test_use_outside_one_block():
    profile = aclops.profile()
    assert "not started" in words(parsed(profile))
    with pytest.raises(aclops.AclError, match="only in a `with` block"):
        profile.table()
    with profile:
        pass
    assert profile.events == [] and "0 launches" in words(parsed(profile))
    with pytest.raises(aclops.AclError, match="single"), profile:
        pass


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_depthwise_convolution_counts_its_operations(channels_last):
    x, w = np.ones((1, 6, 7, 32), np.float32).transpose(0, 3, 1, 2), np.ones((32, 1, 3, 3), "f4")
    with aclops.profile() as profile:
        aclops.conv2d(x if channels_last else x.copy(), w, groups=32)
    assert sum(event.flops for event in of_kind(profile, "step")) == 2 * 32 * 4 * 5 * 9
