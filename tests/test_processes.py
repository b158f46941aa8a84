"""What only a new process can show: forks, signals, exit, drivers, the cache and other CPUs."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import aclops

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import aclops
from aclops import acl

x = np.linspace(-9, 9, 1 << 20, dtype=np.float32)
def check(stream=None):
    y = aclops.cos(x, stream=stream)
    if stream:
        stream.synchronize()
    assert abs(y - np.cos(x)).max() < 1e-6
"""
ROOT = Path(aclops.__file__).parents[1]


def start(code, **settings):
    environment = os.environ | {"ACLOPS_NUM_THREADS": "3", "PYTHONPATH": str(ROOT)} | settings
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    try:
        _, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return errors


def python(code, **settings):
    """Runs code that must succeed, and gives what it wrote to stderr."""
    return finish(start(code, **settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"ACLOPS_THREADING": "pool"},
        {"ACLOPS_THREADING": "numba"},
        {"ACLOPS_THREADING": "numba", "NUMBA_THREADING_LAYER": "workqueue"},
    ],
    ids=["pool", "numba", "workqueue"],
)
def test_drivers_under_threads_load_and_a_fork(settings):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        stream, busy = aclops.Stream(), True
        check(stream)
        is_numba = os.environ["ACLOPS_THREADING"] == "numba"
        assert ("aclops.codegen.prange" in sys.modules) == is_numba
        def spin():
            while busy:
                pass
        spinner = threading.Thread(target=spin, daemon=True)
        spinner.start()
        with ThreadPoolExecutor(8) as threads:
            work = [threads.submit(check, aclops.Stream()) for _ in range(40)]
            if (child := os.fork()) == 0:
                busy = False
                signal.alarm(200)
                check(), check(stream), aclops.cosh(x.astype(np.float64))
                os._exit(0)
            [job.result() for job in work]
        busy = False
        assert os.waitpid(child, 0)[1] == 0
    """
    python(code, **settings)


def test_a_child_is_told_of_work_that_it_did_not_inherit():
    python("""
        stream, gate = aclops.Stream(), threading.Event()
        acl.aclrtLaunchHostFunc(stream, gate.wait, None)
        if (child := os.fork()) == 0:
            signal.alarm(200)
            assert acl.aclrtSynchronizeStream(stream) == 507000
            check(stream)
            os._exit(0)
        gate.set()
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_ctrl_c_in_a_synchronise_loses_and_repeats_nothing():
    python("""
        stream, want, y, interrupts, armed = aclops.Stream(), x.copy(), x.copy(), 0, False
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
        for _ in range(100):
            want[...] = y[...] = x
            for _ in range(3):
                aclops.cos(want, out=want)
            for _ in range(3):
                aclops.cos(y, out=y, stream=stream)
            while True:
                try:
                    armed = True
                    stream.synchronize()
                    armed = False
                    break
                except KeyboardInterrupt:
                    interrupts += 1
            assert (y == want).all()
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert interrupts

        gate = threading.Event()
        acl.aclrtLaunchHostFunc(stream, gate.wait, None)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            acl.aclrtSynchronizeStream(stream)
        except KeyboardInterrupt:
            gate.set()
        assert gate.is_set()
        check(stream)
    """)


QUEUES_WORK = """
    def work():
        out = np.memmap(os.environ["FILE"], np.float32, "w+", shape=(9, x.size))
        stream = aclops.Stream()
        acl.aclrtLaunchHostFunc(stream, time.sleep, 0.2)
        for row in out:
            aclops.cos(x, out=row, stream=stream)
"""
IN_A_CHILD = """
    import multiprocessing
    (child := multiprocessing.get_context("fork").Process(target=work)).start(), child.join()
"""


@pytest.mark.parametrize("how", ["    work()", IN_A_CHILD], ids=["main", "child"])
def test_queued_work_finishes_at_exit(tmp_path, how):
    assert not python(QUEUES_WORK + how, FILE=str(tmp_path / "out"))
    wanted = np.cos(np.linspace(-9, 9, 1 << 20, dtype=np.float32))
    assert abs(np.fromfile(tmp_path / "out", np.float32).reshape(9, -1) - wanted).max() < 1e-6


def test_exit_reports_work_that_fails_or_can_never_finish():
    errors = python("""
        failing, blocked = aclops.Stream(), aclops.Stream()
        acl.aclrtLaunchHostFunc(blocked, threading.Event().wait, None)
        aclops.cos(x, out=x, stream=blocked)
        acl.aclrtLaunchHostFunc(failing, time.sleep, 0.5)
        aclops.index_select(x, 0, np.array([1 << 30]), stream=failing)
    """)
    assert "queued at exit failed: index_select" in errors and "2 queued tasks" in errors


def test_ctrl_c_ends_the_wait_at_exit():
    process = start("""
        acl.aclrtLaunchHostFunc(aclops.Stream(), time.sleep, 1000)
        signal.signal(signal.SIGALRM, signal.default_int_handler), signal.alarm(1)
    """)
    assert "1 queued tasks had not finished" in process.communicate(timeout=100)[1]


def test_kernels_compile_although_numba_is_switched_off():
    code = """
        check()
        @aclops.custom_kernel(lambda x: ((), x.dtype))
        def first(x, out):
            out[()] = x[0]
        assert first(x) == -9
    """
    python(code, NUMBA_DISABLE_JIT="1", ACLOPS_THREADING="numba")


def test_a_threads_flush_mode_changes_no_result():
    python("""
        import torch
        tiny = np.full(1 << 21, 1e-40, np.float32)
        wanted = (tiny * 2).tobytes()
        for mode in (True, False):
            torch.set_flush_denormal(mode)
            assert all(aclops.add(tiny, tiny).tobytes() == wanted for _ in range(5))
            assert (tiny[:1] * 2).tobytes().startswith(bytes(4) if mode else wanted[:4])
    """)


def test_bad_settings_are_named():
    for name in ("ACLOPS_NUM_THREADS", "ACLOPS_THREADING"):
        process = start("check()", **{name: "many"})
        assert f"{name} is 'many'" in process.communicate()[1]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Linux only")
def test_the_default_thread_count_is_the_usable_cores():
    code = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert aclops.get_num_threads() == 1
    """
    python(code, ACLOPS_NUM_THREADS="")


def test_the_cache_under_many_writers_and_damage(tmp_path):
    cache = tmp_path / "cache"
    settings = {"ACLOPS_CACHE_DIR": str(cache)}
    warm = "check(); assert not {'numba', 'ml_dtypes'} & set(sys.modules)"
    writers = [start("check()", **settings) for _ in range(8)]
    assert not any(list(map(finish, writers)))
    files = sorted(cache.iterdir())
    assert {file.suffix for file in files} == {".kernel"}
    python(warm, **settings)

    contents = [file.read_bytes() for file in files]
    for k, (file, content) in enumerate(zip(files, contents, strict=True)):
        damaged = [
            content[: len(content) // 2],
            b"",
            contents[k - 1],
            content[:200] + content[:199:-1],
        ]
        file.write_bytes(damaged[k % 4])
    python("check()", **settings)
    python(warm, **settings)

    cache.chmod(0o777)
    assert "other users can write it" in python("aclops.cos(x[:9])", **settings)
    shutil.rmtree(cache)
    cache.write_text("in the way")
    assert "cannot be made" in python("check()", **settings)


def test_another_release_of_numba_does_not_get_these_kernels(tmp_path):
    """Each stand-in has a version, and fails on import, which only a miss in the cache tries."""
    python("check()")
    version = Path(find_spec("numba").origin).with_name("_version.py").read_text()
    (stand_in := tmp_path / "numba").mkdir()
    (stand_in / "__init__.py").write_text("raise SystemExit('compiling')")
    settings = {"PYTHONPATH": f"{ROOT}:{tmp_path}"}
    (stand_in / "_version.py").write_text(version)
    python("check()", **settings)
    assert metadata.version("numba") in version
    (stand_in / "_version.py").write_text(version.replace(metadata.version("numba"), "9.9.9"))
    assert start("check()", **settings).communicate(timeout=300)[1] == "compiling\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize("cpu", ["haswell", "x86-64"])
def test_older_processors(cpu):
    """The ordinary tests of the first operators again, on narrower vectors."""
    tests = "tests/test_operators.py::test_values"
    names = ["cos-float16", "cos-bfloat16", "cosh-float64", "cos-float32", "cosh-complex64"]
    names += ["conv_tbc-float32", "conv_tbc_backward-float16"]
    code = f"""
        import pytest
        from aclops.codegen.target import target
        assert target().vector_bytes == {32 if cpu == "haswell" else 16}
        os.chdir({str(ROOT)!r})
        chosen = [{tests!r} + "[" + name + "]" for name in {names}]
        sys.stdout = sys.stderr
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "--exhaustive", *chosen]))
    """
    assert f"{len(names)} passed" in python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES="")


def test_kernels_compile_for_aarch64(tmp_path):
    """The objects are emitted, but not loaded."""
    code = """
        from aclops.codegen import loader, target
        from aclops.calls.planned import PlannedCall
        from aclops.ops.catalogue import find
        import llvmlite.binding as llvm
        native = llvm.get_process_triple
        llvm.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
        os.environ["NUMBA_CPU_NAME"] = "generic"
        assert target.target().is_arm
        llvm.get_process_triple = native
        machines = set()
        loader._link = lambda code, symbol: machines.add(code[18]) or 8
        half, cube = x.astype(np.float16), np.ones((128, 128, 128), np.float16)
        for name, *arguments in [
            ("aclnnCos", half.reshape(1024, -1).T, x.reshape(1024, -1)),
            ("aclnnCosh", x.astype(np.float64), x.astype(np.complex128)),
            ("aclnnConvTbcBackward", cube, *(three := (cube, cube[:3], half[:128])), 1, 1, *three),
        ]:
            PlannedCall(find(name), [*arguments, None])._plan({}, set())
        assert machines == {183}  # EM_AARCH64
    """
    python(code, ACLOPS_CACHE_DIR=str(tmp_path))
