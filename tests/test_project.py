"""The command line, the demo and the generated files."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import aclops
from aclops.bench import pytorch
from aclops.bench.case import all_cases
from aclops.bench.targets import TARGETS
from aclops.cli.main import main

ROOT = Path(__file__).parents[1]


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_generated_files_are_current():
    python("tools/generate.py", "--check")


def test_importing_loads_nothing_and_a_call_loads_one_family():
    code = """if True:
        import sys, aclops
        assert [m for m in sys.modules if m.startswith(("aclops", "numpy"))] == ["aclops"]
        aclops.conv_tbc
        assert not [m for m in sys.modules if m.startswith(("aclops.ops.unary", "aclops.ops.sort"))]
    """
    python("-c", code)


def test_every_listed_name_resolves_and_has_help():
    for module in (aclops, aclops.aclnn):
        for name in dir(module):
            assert getattr(module, name).__doc__, name
        assert not hasattr(module, "aclnnNothing")


def test_the_demo(capsys):
    with aclops.check(strict=True, nan=True, chip="Ascend910B"):
        runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    assert "Recovered the filter" in capsys.readouterr().out


def test_info():
    assert re.search(r"target .*threads .*cache ", python("-m", "aclops", "info"), re.DOTALL)


def test_ops(capsys):
    assert main(["ops"]) == 0
    assert "aclnnInplaceCosh" in capsys.readouterr().out
    for name in ("conv_tbc", "aclnnConvTbcGetWorkspaceSize"):
        assert main(["ops", name]) == 0
        shown = capsys.readouterr().out
        assert "int64_t pad, aclTensor output" in shown and "dtypes: FLOAT, FLOAT16" in shown
    assert main(["ops", "conv_tcb"]) == 2
    assert "Did you mean conv_tbc" in capsys.readouterr().err


def test_the_benchmark_checks_results(capsys, monkeypatch):
    command = ["bench", "--rounds", "1", "cos: cos float32 2^16"]
    assert main(command) == 0
    assert "geometric mean" in capsys.readouterr().out
    monkeypatch.setattr(aclops.aclnn, "aclnnCos", lambda *_: 0, raising=False)
    assert main(command) == 1
    assert "WRONG" in capsys.readouterr().out
    assert main(["bench", "no such case"]) == 2


@pytest.mark.parametrize("token", [7, 8])
def test_pytorch_programs_must_agree_between_devices(token, monkeypatch):
    def started(program, side, rounds):
        turn = ["case", 1 + side.is_compiled, [7]] if side.device == "npu" else ["case", 4, [token]]
        script = f"for _ in 1, 2, 3: input(), print({json.dumps(turn)!r}, flush=True)"
        command = [sys.executable, "-S", "-c", f"{script}\ninput()"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    monkeypatch.setattr(pytorch, "_started", started)
    if token == 7:
        last = [("npu: case", 1, "eager cpu", 4), ("npu, compiled: case", 2, "eager cpu", 4)]
        assert list(pytorch.rows(1)) == last[:1] + last * 2
    else:
        with pytest.raises(RuntimeError, match="other results"):
            list(pytorch.rows(1))


def test_benchmark_cases_are_distinct_and_have_peers():
    cases = [case for suite in all_cases().values() for case in suite]
    assert len({case.name for case in cases}) == len(cases)
    assert all((case.torch or case.numpy or case.prepared) for case in cases)
    assert all(sum(map(target.covers, cases)) >= 2 for target in TARGETS.values())
