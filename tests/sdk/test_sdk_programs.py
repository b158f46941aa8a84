"""C and C++ programs: the examples, every kind of call, and what a process keeps as its own."""

import json
import os
import re
import signal

import pytest
import torch
from support.kit import LINKS, PROGRAMS, ROOT, build, run
from support.mpi import mpiexec

from aclops.bench import from_c


def printed(kit, name, folder):
    lines = run(build(kit, ROOT / f"examples/cpp/{name}.cpp", folder)).stdout.splitlines()
    pairs = (line.split(":") for line in lines)
    return {label: torch.tensor([*map(float, values.split())]) for label, values in pairs}


@pytest.mark.parametrize("name", ["cos", "cosh"])
def test_the_element_wise_examples(kit, name, tmp_path):
    shown = printed(kit, name, tmp_path)
    for label in ("out", "in place"):
        torch.testing.assert_close(shown[label], getattr(torch, name)(shown["x"]))


def test_the_conv_tbc_example(kit, tmp_path):
    shown = printed(kit, "conv_tbc", tmp_path)
    x, weight = shown["x"].view(5, 2, 3), shown["weight"].view(3, 3, 2)
    torch.testing.assert_close(shown["out"], torch.conv_tbc(x, weight, shown["bias"], 1).ravel())


def test_the_conv_tbc_backward_example(kit, tmp_path):
    shown = printed(kit, "conv_tbc_backward", tmp_path)
    x, weight, bias = (t.requires_grad_() for t in (shown["x"], shown["weight"], torch.zeros(2)))
    torch.conv_tbc(x.view(5, 2, 3), weight.view(3, 3, 2), bias, 1).ravel().backward(
        shown["grad out"]
    )
    for label, given in (("x", x), ("weight", weight), ("bias", bias)):
        torch.testing.assert_close(shown[f"grad {label}"], given.grad)


def test_the_habits_of_sample_programs(kit, tmp_path):
    done = run(build(kit, PROGRAMS / "habits.cpp", tmp_path))
    assert (done.stdout, done.stderr) == ("5 7 5 12 12 17 17 12 12 ", "")


def test_each_kind_of_call_and_refusal(kit, tmp_path):
    assert run(build(kit, PROGRAMS / "calls.c", tmp_path, "-pthread")).stderr == ""


def test_dlopen_with_the_callers_own_prototypes(kit, tmp_path):
    program = build(kit, PROGRAMS / "loads.c", tmp_path, links=["-ldl"])
    assert run("sh", "-c", '. "$0" && "$1"', kit / "set_env.sh", program).stdout == "2.5\n"


def test_collectives(kit, tmp_path):
    program = build(kit, PROGRAMS / "ranks.c", tmp_path, links=[*LINKS, "-lhccl"])
    done = mpiexec(
        2,
        "-c",
        "import os, sys; os.execv(sys.argv[1], sys.argv[1:])",
        program,
        tmp_path / "token",
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_each_thread_keeps_its_context_and_message_and_a_worker_may_call_first(process):
    assert run(process, "threads", status=7).stderr == ""


def test_a_thread_that_ends_leaves_no_state(process):
    assert run(process, "brief_threads", status=7).stderr == ""


def test_exit_finishes_queued_work_then_allows_frees_and_refuses_operators(process):
    done = run(process, "exits", status=7)
    assert (done.stdout, done.stderr) == ("queued work ran\nreleased 5\n", "")


def test_signals_and_the_locale_stay_through_a_compile(process, tmp_path):
    settings = {"LANG": "C.UTF-8", "PYTHONHOME": str(tmp_path), "ACLOPS_CACHE_DIR": str(tmp_path)}
    assert run(process, "settings", status=-signal.SIGINT, **settings).stderr == ""


def test_a_child_computes_though_another_thread_was_calling_at_the_fork(process):
    assert run(process, "forks", status=7).stderr == ""


def test_the_checker_names_the_lines_of_a_c_program(process):
    lines = (source := PROGRAMS / "process.c").read_text().splitlines()

    def place(words):
        return f"{source}:{next(k for k, line in enumerate(lines, 1) if words in line)}\n"

    report = run(process, "race", status=1, ACLOPS_CHECK="strict").stderr
    assert f"aclnnInplaceCos at {place('/* writes */')}" in report
    assert f"aclrtMemcpy at {place('/* reads */')}" in report
    assert f"called from {place('SITUATION(race)')}" in report
    assert "aclTensor descriptor was not destroyed" in report
    assert f"called from {place('/* leaks */')}" in report
    assert run(process, "tidy", status=7, ACLOPS_CHECK="strict").stderr == ""
    done = run(process, "unportable", status=1, ACLOPS_CHIP="Ascend310P")
    assert done.stdout == "Ascend310P\n" and "3 hazards\n  unportable float64 (1)" in done.stderr
    assert f"aclnnInplaceExpGetWorkspaceSize at {place('/* wide */')}" in done.stderr
    assert "unportable copy-kind (1)" in done.stderr
    assert f"changed (1): aclrtMemcpyAsync at {place('/* uploads */')}" in done.stderr


def test_without_addr2line_the_checker_gives_offsets(process, tmp_path):
    report = run(process, "race", status=1, ACLOPS_CHECK="1", PATH=str(tmp_path)).stderr
    assert re.search(rf"aclrtMemcpy at {re.escape(os.path.realpath(process))}\+0x\w+\n", report)


def test_the_profiler_follows_the_environment(process, tmp_path):
    run(process, "tidy", status=7, ACLOPS_PROFILE=str(tmp_path))
    [folder] = tmp_path.iterdir()
    assert "aclnnInplaceCos" in (folder / "summary.txt").read_text()
    assert json.loads((folder / "trace.json").read_text())["traceEvents"]
    done = run(process, "tidy", status=99, ACLOPS_PROFILE=str(folder / "trace.json"))
    assert "cannot be a folder" in done.stderr


@pytest.mark.exhaustive
def test_the_address_sanitizer_finds_only_the_programs_own_leak(kit, tmp_path):
    program = build(kit, PROGRAMS / "sanitized.cpp", tmp_path, "-fsanitize=address")
    assert "77 byte(s) leaked in 1 allocation" in run(program, status=1).stderr


@pytest.mark.exhaustive
def test_a_million_calls_leak_nothing(kit):
    assert from_c.Program(kit).leaked_bytes() < 4 << 20  # the allocators move it by 2 MB either way
