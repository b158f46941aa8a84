"""MindSpore Lite from C."""

import re

import numpy as np
import pytest
from support.kit import PROGRAMS, ROOT, build, run
from support.lite import close, dense, regression

from aclops import lite
from aclops.lite.file.writer import write
from aclops.sdk import library

LINKS = ["-lmindspore_lite_ndk"]
SOURCE = PROGRAMS / "lite.c"


@pytest.fixture(scope="module")
def program(kit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lite")
    for make in (dense, regression):
        (folder / f"{make.__name__}.ms").write_bytes(write(make()))
    return build(kit, SOURCE, folder, "-g", links=LINKS)


def test_the_example_trains_as_pytorch_did(kit, tmp_path):
    model = ROOT / "tests/lite/data/export_0_1_trainable.ms"
    record, trained = np.load(model.with_suffix(".npz")), tmp_path / "trained.ms"
    inputs = [tmp_path / name for name in ("in0", "in1")]
    for path in inputs:
        record[path.name].tofile(path)
    example = build(kit, ROOT / "examples/c/train.c", tmp_path, "-std=c11", links=LINKS)
    lines = run(example, model, "5", trained, *inputs).stdout.splitlines()
    for line, name in zip(lines, ("out0", "losses", "trained_out0"), strict=True):
        close(np.array(line.split()[1:], np.float32), record[name].ravel())
    close(lite.Model(trained).predict(record["in0"])[0], record["trained_out0"])


def test_each_call_and_refusal_with_the_checker_and_the_profiler(program, tmp_path):
    calls = library.named("aclops.sdk.lite").calls
    assert len(calls) == 85 and calls.keys() <= set(re.findall(r"\w+", SOURCE.read_text()))
    done = run(program, program.parent, ACLOPS_CHECK="strict", ACLOPS_PROFILE=str(tmp_path))
    assert "aclops.check" not in done.stderr
    assert "the model" in next(tmp_path.glob("*/summary.txt")).read_text()
    assert (program.parent / "micro.bin").stat().st_size == 2 * (6 * 4 + 4 * 3)


def test_the_checker_names_the_line_of_a_run(program):
    report = run(program, program.parent, "overflow", status=1, ACLOPS_CHECK="nan").stderr
    line = SOURCE.read_text().partition("/* overflows */")[0].count("\n") + 1
    assert f"{SOURCE}:{line}\n" in report
