"""What notebooks show, the progress of compiling, and `python -m aclops warm`."""

import io
import itertools
import re
import sys

import numpy as np
import pytest
from support.device import held, upload
from support.lite import built, dense
from support.pages import HOSTILE, parsed, rows, words

import aclops
from aclops import acl
from aclops.cli.main import main
from aclops.cli.samples import _CALLS, COMMON
from aclops.codegen import activity, cache, progress
from aclops.codegen.target import target
from aclops.display.workspace import uses
from aclops.lite import Model
from aclops.lite.file import records, writer

X = np.arange(32, dtype=np.float32)


def tensor(shape, strides, offset, data, dtype=acl.ACL_FLOAT):
    return acl.aclCreateTensor(shape, dtype, strides, offset, acl.ACL_FORMAT_ND, None, data)


def test_a_tensor_shows_its_values_and_their_places():
    page = parsed(tensor([2, 3], [1, 8], 2, upload(X)))
    assert "strides (1, 8), offset 2, ND, in device memory" in words(page)
    assert rows(page.find("div/table")) == [["0", "2", "10", "18"], ["1", "3", "11", "19"]]
    tips = [tip.text for tip in page.iter("title")]
    assert {"10: [0,1]", "19: [1,2]", "4 is not in the view"} <= set(tips) and len(tips) == 20
    huge = rows(parsed(tensor([7, 1 << 40, 20], [0, 0, 1], 0, X)).find("div/table"))
    assert len(huge) == 9 and huge[-1][:2] == [str((1 << 40) - 1), "0"] and huge[-1][-1] == "19"


def test_tensors_without_values():
    ptr, destroyed = upload(X), tensor([], [], 3, X)
    assert rows(parsed(destroyed).find("div/table")) == [["", "3"]]
    freed = tensor([4], [1], 0, ptr)
    acl.aclrtFree(ptr)
    acl.aclDestroyTensor(destroyed)
    for item, word in [
        (freed, "freed"), (destroyed, "destroyed"), (tensor([0], [1], 0, None), "empty"),
        (tensor([-1], [1], 0, X), "negative"), (tensor([4], [1], 0, X, acl.ACL_INT4), "int4"),
    ]:  # fmt: skip
        assert word in words(parsed(item)) and parsed(item).find("div/table") is None
    halves = tensor([1], [1], 3, X, acl.ACL_BF16)  # the upper half of 1.0
    assert rows(parsed(halves).find("div/table")) == [["", "1"]]


def test_an_executor_shows_its_steps_and_the_lives_of_its_scratch():
    def function(x):
        first = aclops.cumsum(x, 0)
        return aclops.cumsum(aclops.cumsum(aclops.cumsum(first, 0), 0), 0) + first

    function.__name__ = HOSTILE
    executor = aclops.plan(aclops.compile(function), X)
    page = parsed(executor)
    table = rows(page.find("div/table"))
    assert "<script>alert(1)</script>" in words(page) and len(table) == len(executor.steps) == 5
    assert table[4][2:6] == ["add", "1", "384 B", "f32[32] f32[32] -> f32[32]"]
    assert table[4][6] == "walk_tiles, map_tile"
    lives = re.findall(r"128 bytes at \d+, stages (\d) to (\d)", words(page.find("svg")))
    assert sorted(lives) == [("1", "5"), ("2", "3"), ("3", "4"), ("4", "5")]


def test_scratch_that_is_live_at_once_never_overlaps():
    cube = np.ones((9, 2, 3), np.float32)
    arguments = cube, cube, np.ones((3, 3, 3), np.float32), cube[0, 0], 1
    executor = aclops.plan(aclops.conv_tbc_backward, *arguments)
    found = uses(executor._program)
    assert max(use.piece.offset + use.piece.size for use in found) + 63 == executor.workspace_size
    for a, b in itertools.combinations(sorted(found, key=lambda use: use.piece), 2):
        assert (
            a.piece.offset + a.piece.size <= b.piece.offset or a.last < b.first or b.last < a.first
        )


def test_assembly():
    executor = aclops.plan(aclops.sqrt, X)
    listing = executor.assembly(executor.steps[0])
    routine, loop_nest = listing.split(f" walk_tiles, for {target().cpu}\n")
    instruction = "sqrtps" if target().is_x86 else "fsqrt"
    assert instruction in routine and instruction not in loop_nest and repr(listing) == listing
    for step in (1, "sqrt"):
        with pytest.raises(aclops.AclError, match="not one of the executor's 1 steps"):
            executor.assembly(step)


@pytest.mark.exhaustive
def test_assembly_has_the_kernel_of_a_user():
    @aclops.custom_kernel(lambda x: (x.shape, x.dtype))
    def root(x, out):
        out[0] = np.sqrt(x[0])

    own, *_ = aclops.plan(root, X[:1]).assembly().split(" run_entry, for ")
    assert "the user's kernel" in own and ("sqrtss" if target().is_x86 else "fsqrt") in own


def test_a_stream_shows_its_queue_and_keeps_its_failure(stream):
    with held(stream):
        aclops.embedding(X.reshape(8, 4), np.array([9]), stream=stream)
        table = rows(parsed(stream).find("div/table"))
        assert [row[1] for row in table] == ["aclrtLaunchHostFunc", "embedding"]
    stream._drain()
    assert re.search("idle .*reports: embedding", words(parsed(stream)))
    assert acl.aclrtSynchronizeStream(stream) == 507035
    with aclops.check():
        aclops.sqrt(X, stream=stream)
        assert rows(parsed(stream).find("div/table")) == [["1", "sqrt", "held back by the checker"]]


def test_a_model_shows_its_nodes_and_is_profiled():
    name = HOSTILE[:-1]
    graph = records.Graph(name=name)
    given = graph.input(name, [-1])
    graph.outputs.append(graph.add(records.Tensor(name + "!")))
    graph.nodes.append(records.Node(name, "Sqrt", [given], graph.outputs))
    model = Model(writer.write(graph))
    assert "f32[?]" in words(parsed(model)) and len(parsed(model).findall("details")) == 1
    with aclops.profile() as profile:
        model.predict(X)
    nodes, steps = map(rows, parsed(model).findall("details/div/table"))
    assert nodes[0][1].startswith("<script>") and nodes[0][2:] == ["Sqrt", "f32[32]", "f32[32]"]
    assert [row[2] for row in steps] == [e.step for e in profile.events if e.step] != []
    assert profile.events[0].kind == "plan"


def test_a_model_of_the_c_api_shows_the_same():
    assert "not built" in words(parsed(aclops.lite.OH_AI_ModelCreate()))
    graph = dense()
    assert built(graph)._repr_html_() == Model(writer.write(graph))._repr_html_()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("screen", "setting", "pattern"),
    [
        (Terminal, "", r"\r\x1b\[Kaclops: compiling kernel 1 \(0.0 s so far\): k for \?\r\x1b\[K"),
        (Terminal, "0", ""),
        (io.StringIO, "", ""),
        (io.StringIO, "1", r"aclops: compiling kernel 1 .*\n"),
    ],
)
def test_progress_shows_only_where_someone_looks(screen, setting, pattern, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen())
    monkeypatch.setattr(progress, "line", progress.Line())
    monkeypatch.setenv("ACLOPS_PROGRESS", setting)
    with activity.planning("\n"), activity.compiling("k", is_slow=True):
        pass
    assert re.fullmatch(pattern, sys.stderr.getvalue())


def test_warm_leaves_nothing_to_compile(capsys):
    assert main(["warm", "aclnnSinh", "--dtype", "float64"]) == 0
    assert "1 operator ready" in capsys.readouterr().out
    with aclops.profile() as profile:
        aclops.sinh(np.ones(7001))
    assert {event.kind for event in profile.events} == {"plan", "launch", "step"}
    assert all(hasattr(aclops, name) for name in (*COMMON, *_CALLS))


def test_warm_says_what_it_cannot_do(capsys, monkeypatch):
    assert main(["warm", "bitwise_not"]) == 1
    assert "will compile on first use: bitwise_not" in capsys.readouterr().out
    for words_, message in [
        ("sinj", "Did you mean"),
        ("--dtype f3", "f3"),
        ("sin --all", "either"),
    ]:
        assert main(["warm", *words_.split()]) == 2 and message in capsys.readouterr().err
    monkeypatch.setattr(cache, "_folder", lambda: None)
    assert main(["warm"]) == 2 and "cannot be kept" in capsys.readouterr().err
