"""Held-back work, the ways to turn the checker on, and its exactness on any layout."""

import os
import pickle
import random
import subprocess
import sys
import threading
import time
import tomllib
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.device import malloc

import aclops
from aclops import acl
from aclops.executor.observers import observers

ROOT = Path(__file__).parents[1]
X = np.linspace(0, 1, 16, dtype=np.float32)


def until(poll):
    while not poll():
        time.sleep(0.001)


WAITS = {
    "stream": lambda stream, _: stream.synchronize(),
    "timeout": lambda stream, _: acl.aclrtSynchronizeStreamWithTimeout(stream, 60_000),
    "device": lambda *_: acl.aclrtSynchronizeDevice(),
    "event": lambda _, event: acl.aclrtSynchronizeEvent(event),
    "query": lambda stream, _: until(lambda: not acl.aclrtStreamQuery(stream)[0]),
    "event query": lambda _, event: until(lambda: acl.aclrtQueryEventStatus(event)[0]),
    "elapsed": lambda _, event: until(lambda: not acl.aclrtEventElapsedTime(event, event)[1]),
    "other stream": lambda _, event: (
        acl.aclrtStreamWaitEvent(None, event) or acl.aclrtSynchronizeStream(None)
    ),
}


@pytest.mark.parametrize("how", WAITS)
def test_work_is_held_until_something_waits(how, stream):
    out, later, (event, _) = np.zeros_like(X), np.zeros_like(X), acl.aclrtCreateEvent()
    with aclops.check():
        aclops.cos(X, out=out, stream=stream)
        acl.aclrtRecordEvent(event, stream)
        aclops.cos(X, out=later, stream=stream)
        fresh = aclops.cos(X, stream=stream)
        time.sleep(0.01)
        assert not out.any() and np.isnan(fresh).all()
        WAITS[how](stream, event)
        assert (out == aclops.cos(X)).all() and aclops.add(out, out).all()
        assert later.any() == (how in ("stream", "timeout", "device", "query"))
    assert (later == out).all() and not observers


def test_a_callback_needs_no_synchronise(stream):
    out, me = np.zeros_like(X), threading.get_ident()
    acl.aclrtSubscribeReport(me, stream)
    with aclops.check():
        aclops.cos(X, out=out, stream=stream)
        acl.aclrtLaunchCallback(
            lambda _: aclops.add(out, out, out=out), None, acl.ACL_CALLBACK_BLOCK, stream
        )
        aclops.add(out, out, out=out, stream=stream)
        assert acl.aclrtProcessReport(60_000) == 0
    assert np.allclose(out, 4 * np.cos(X))


def test_dropped_work_never_runs_and_failures_still_come():
    out, (first, _), second = np.zeros_like(X), acl.aclrtCreateStream(), aclops.Stream()
    with aclops.check():
        aclops.cos(X, out=out, stream=first)
        acl.aclrtDestroyStreamForce(first)
        aclops.index_select(out, 0, np.array([99]), stream=second)
        assert acl.aclrtSynchronizeStream(second) == 507035
    assert not out.any()


def test_finished_work_keeps_no_memory(stream):
    with aclops.check():
        out = weakref.ref(aclops.cos(X, stream=stream))
        acl.aclrtStreamQuery(stream)
        until(lambda: out() is None)
        for _ in range(10):  # these get its address
            aclops.cos(X)


def test_a_forked_child_goes_on_checking(stream):
    with aclops.check() as hazards:
        y = aclops.cos(X, stream=stream)
        if not (child := os.fork()):
            acl.aclrtSynchronizeStream(stream)
            early_read(stream)
            os._exit(0 if acl.aclrtSynchronizeStream(stream) == 0 and len(hazards) == 1 else 1)
    assert os.waitpid(child, 0)[1] == 0 and np.allclose(y, np.cos(X))


CHANGES = {
    "signs": lambda x: np.negative(x, out=x),
    "shuffle": lambda x: np.random.default_rng(0).shuffle(x),
    "first": lambda x: x.__setitem__((0, 0), -1),
    "last": lambda x: x.__setitem__((-1, -1), -1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_of_a_large_input_is_found(change, stream):
    x = np.arange(130 * 1024, dtype=np.float32).reshape(130, -1)
    with pytest.raises(aclops.HazardError, match="changed: cos reads input"), aclops.check():
        aclops.cos(x, stream=stream)
        CHANGES[change](x)


def test_host_functions_and_queued_work_may_change_an_input(stream):
    x = np.zeros_like(X)
    with aclops.check():
        first = aclops.cos(x, stream=stream)
        acl.aclrtLaunchHostFunc(stream, x.fill, 1)
        second = aclops.cos(x, stream=stream)
        stream.synchronize()
        third = aclops.cos(x, stream=stream)
        aclops.add(x, x, out=x, stream=stream)
        fourth = aclops.cos(x, stream=stream)
        until(lambda: not acl.aclrtStreamQuery(stream)[0])
    assert np.allclose([first, second, third, fourth], np.cos([[0], [1], [1], [2]]))


def test_a_nan_is_placed_across_a_python_step_and_nothing_runs_twice(capsys):
    @aclops.compile
    def steps(x):
        x -= 0.5
        y = aclops.sqrt(x + 0.5)
        print(y)
        return aclops.log(x) + y

    wanted = r"log, inside steps.*NaN: 8 of 16"
    with pytest.raises(aclops.HazardError, match=wanted), aclops.check(nan=True):
        steps(x := X.copy())
    assert np.array_equal(x, X - 0.5) and capsys.readouterr().out.count("[") == 1


def early_read(stream):
    aclops.cos(aclops.cos(X, stream=stream))


def test_reports_are_counted_nested_and_added_to_other_errors(stream):
    with aclops.check() as outer:
        with pytest.raises(aclops.HazardError, match="3 times") as e, aclops.check():
            for _ in range(3):
                early_read(stream)
        with pytest.raises(KeyError, match="also found 1 hazard"), aclops.check():
            early_read(stream)
            raise KeyError
    assert not outer and str(pickle.loads(pickle.dumps(e.value))) == str(e.value)


def test_the_list_of_hazards_has_a_limit(stream):
    with pytest.raises(aclops.HazardError) as caught, aclops.check():
        exec("early_read(stream)\n" * 103, {"early_read": early_read, "stream": stream})
    assert [(h.kind, h.count) for h in caught.value.hazards[99:]] == [
        ("unsynchronised", 1),
        ("more", 3),
    ]


def test_any_layouts_agree_with_a_count_of_elements():
    rng, streams, ran = random.Random(8), (aclops.Stream(), aclops.Stream()), set()

    def view(ptr, shape):
        strides = [rng.choice([1, 2, 3, 4, 6, 8, -1, -4]) for _ in shape]
        steps = np.add.outer(*(np.arange(n) * s for n, s in zip(shape, strides, strict=True)))
        offset = rng.randrange(6) - int(steps.min())
        tensor = acl.aclCreateTensor(shape, acl.ACL_FLOAT, strides, offset, 2, None, ptr)
        return tensor, set((steps + offset).flat), steps.size

    for _ in range(150):
        cells, want = (set(), set()), set()
        with suppress(aclops.HazardError), aclops.check() as hazards:
            ptr = malloc(256)
            for side in (0, 1, 0, 0, 0)[: rng.choice([2, 5])]:
                shape = rng.choice([(1, 1), (1, 4), (3, 2), (2, 4)])
                out, touched, size = view(ptr, shape)
                if len(touched) == size:
                    aclops.cos(np.zeros(shape, np.float32), out=out, stream=streams[side])
                    want |= {"race"} if touched & cells[1 - side] else set()
                    cells[side].update(touched)
            acl.aclrtSynchronizeDevice()
            source, touched, _ = view(ptr, (2, 2))
            aclops.cos(source)
            want |= {"unwritten"} if touched - cells[0] - cells[1] else set()
        assert {hazard.kind for hazard in hazards} == want
        ran.add(frozenset(want))
    assert len(ran) == 4
    acl.aclFinalize()


PROGRAM = """\
import numpy, aclops
def test_it(x=numpy.ones(4, "f"), stream=aclops.Stream()):
    y = aclops.cos(x, stream=stream)
    {}
    aclops.cos(y)
"""


def python(folder, *arguments, **settings):
    environment = os.environ | {"PYTHONPATH": f"{folder}:{ROOT}", "ACLOPS_CHECK": "0", **settings}
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    return done.returncode, done.stdout + done.stderr


def test_the_environment_variable(tmp_path):
    end = "test_it(); log = open('log', 'w'); log.write('kept')"
    (tmp_path / "bad.py").write_text(PROGRAM.format("pass") + end)
    (tmp_path / "good.py").write_text(PROGRAM.format("stream.synchronize()") + end)
    status, output = python(tmp_path, "bad.py", ACLOPS_CHECK="1")
    assert status == 1 and "bad.py:3\n" in output and "bad.py:5\n" in output
    assert (tmp_path / "log").read_text() == "kept"
    assert python(tmp_path, "good.py", ACLOPS_CHECK="strict,nan") == (0, "")
    assert "ACLOPS_CHECK is 'yes'" in python(tmp_path, "good.py", ACLOPS_CHECK="yes")[1]


def test_the_pytest_plugin(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    options = ["-m", "pytest", "-q", "-p", project["entry-points"]["pytest11"]["aclops"]]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    (tmp_path / "test_bad.py").write_text(PROGRAM.format("pass"))
    (tmp_path / "test_good.py").write_text(PROGRAM.format("stream.synchronize()"))
    status, output = python(tmp_path, *options, "--aclops-check", **alone)
    assert status == 1 and "1 failed, 1 passed in" in output and "test_bad.py:5\n" in output

    (tmp_path / "other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    loaded = sorted(m for m in sys.modules if m.startswith(('aclops', 'numpy')))\n"
        "    assert loaded == ['aclops', 'aclops.checker', 'aclops.checker.plugin']\n"
    )
    status, output = python(tmp_path, *options, "other.py", **alone)
    assert status == 0, output
