"""The config file of aclInit and aclnnInit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.phases import assert_refused

from aclops import acl, aclnn
from aclops.executor.observers import observers


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "acl.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return str(path)

    acl.aclFinalize()
    yield write
    acl.aclFinalize()


def profiler(folder, switch="on"):
    return {"profiler": {"switch": switch, "output": str(folder)}}


def traced(folder):
    (trace,) = folder.glob("*/trace.json")
    assert "Profile" in trace.with_name("summary.txt").read_text()
    return {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}


@pytest.mark.parametrize("content", [b"{}", b"", b"\xef\xbb\xbf{ }\r\n", "{}".encode("utf-16")])
def test_an_empty_file(config, content, capsys):
    assert (acl.aclInit(config(content)), capsys.readouterr().err) == (0, "")


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"[", "line 1"),
        ([], "object"),
        ({"profiler": "on"}, "object"),
        ({"profiler": {"switch": "maybe"}}, "profiler.switch"),
        ({"profiler": {"switch": "on", "output": 3}}, "profiler.output"),
        (profiler("a\0b"), "null"),
        (profiler(Path(__file__, "below")), "Not a directory"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(config, content, word):
    watching = list(observers)
    assert_refused(acl.aclInit(config(content)), 100000, word)
    assert (observers, acl.aclInit(None)) == (watching, 0)


def test_a_missing_file(config, tmp_path):
    for call in acl.aclInit, aclnn.aclnnInit:
        assert_refused(call(tmp_path / "none.json"), 100000, "none.json")


def test_other_settings_are_named_once(config, capsys):
    path = config({"dump": {"dump_mode": "all"}, "profiler": {"aicpu": "on"}, "a\nb": 1})
    assert acl.aclInit(path) == acl.aclFinalize() == acl.aclInit(path) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(r"no effect here: 'dump', 'a\nb', 'profiler.aicpu'")
    assert aclnn.aclnnInit(config({"op_debug_config": {}})) == aclnn.aclnnFinalize() == 0
    assert "op_debug_config" in capsys.readouterr().err


def test_the_profiler_runs_until_the_end(config, tmp_path):
    assert acl.aclInit(config(profiler(tmp_path / "off", "off"))) == acl.aclFinalize() == 0
    watching, path = list(observers), config(profiler(tmp_path / "new" / "on"))
    assert (acl.aclInit(path), acl.aclInit(path)) == (0, 100002)
    assert acl.aclrtMemsetAsync(bytearray(8), 8, 0, 8, None) == acl.aclFinalize() == 0
    assert "aclrtMemsetAsync" in traced(tmp_path / "new" / "on")
    assert observers == watching and not (tmp_path / "off").exists()


def test_a_profile_that_cannot_be_written_is_reported(config, tmp_path):
    assert acl.aclInit(config(profiler(tmp_path / "gone"))) == 0
    shutil.rmtree(tmp_path / "gone")
    assert_refused(acl.aclFinalize(), 507000, "trace.json")
    assert acl.aclInit(None) == 0


def test_a_program_need_not_finalise(config, tmp_path):
    code = (
        "import os, sys; from aclops import acl; acl.aclInit(sys.argv[1]); os.chdir('/');"
        "acl.aclrtMemsetAsync(bytearray(1 << 20), 1 << 20, 0, 1 << 20, None)"
    )
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", code, config(profiler("relative"))]
    subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=120)
    assert "aclrtMemsetAsync" in traced(tmp_path / "relative")
