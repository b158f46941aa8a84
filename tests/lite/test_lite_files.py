"""Real files, the stored format, and files that are broken or hostile."""

import os
import runpy
import struct
import sys
import tracemalloc
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from flatbuffers.table import Table
from support.lite import (
    DATA,
    ERROR,
    NOT_SUPPORT,
    build,
    close,
    dense,
    dense_result,
    normal,
    refused,
    single,
)

from aclops import AclError
from aclops.lite import Model
from aclops.lite.file import reader
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import root_table, serialised, write


def test_recorded_results(monkeypatch, capsys):
    """The folder has files from the converter, and exports of release 0.1, which must stay."""
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/check_models.py"))
    monkeypatch.setattr(sys, "argv", ["check_models.py", str(DATA)])
    assert tool["main"]() == 0
    assert "10 of 10 models" in capsys.readouterr().out
    assert not tool["error"]([np.array([1, np.nan])], [np.ones(2)]) <= 1


def test_the_flatbuffers_library_reads_what_is_written():
    data = write(dense())
    assert flatbuffers.util.BufferHasIdentifier(data, 0, b"MSL2")

    def entry(table, slot, k):
        return Table(data, table.Indirect(table.Vector(table.Offset(4 + 2 * slot)) + 4 * k))

    root = Table(data, struct.unpack_from("<I", data)[0])
    weight, kinds = entry(root, 7, 1), flatbuffers.number_types
    assert weight.String(weight.Pos + weight.Offset(22)) == b"w"
    assert weight.GetSlot(6, 0, kinds.Int32Flags) == 43
    assert weight.GetVectorAsNumpy(kinds.Int32Flags, weight.Offset(8)).tolist() == [6, 4]
    assert (
        weight.GetVectorAsNumpy(kinds.Uint8Flags, weight.Offset(16)).tobytes()
        == normal(6, 4).tobytes()
    )
    assert weight.Vector(weight.Offset(16)) % 16 == 0
    node = entry(root, 6, 1)
    primitive = Table(data, node.Indirect(node.Pos + node.Offset(8)))
    assert primitive.GetSlot(4, 0, kinds.Uint8Flags) == 5  # AddFusion


def test_shared_offsets_cannot_unfold():
    builder = flatbuffers.Builder()
    data = builder.CreateByteVector(bytes(100_000))
    builder.StartObject(7)
    builder.PrependUOffsetTRelativeSlot(6, data, 0)
    tensor = builder.EndObject()
    builder.StartVector(4, 50_000, 4)
    for _ in range(50_000):
        builder.PrependUOffsetTRelative(tensor)
    tensors = builder.EndVector()
    builder.StartObject(8)
    builder.PrependUOffsetTRelativeSlot(7, tensors, 0)
    builder.Finish(builder.EndObject(), b"MSL2")
    refused(build(builder.Output())[1], ERROR, "same bytes over and over")


def changed(path, value):
    root = table = root_table(dense())
    *way, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in way:
        table = table[key]
    table[last] = value
    return serialised(root)


@pytest.mark.parametrize(
    ("path", "value", "status", "words"),
    [
        ("nodes.0.inputIndex", [0, 4], ERROR, "a cycle"),
        ("nodes.0.inputIndex", [0, 2], ERROR, "a cycle"),
        ("nodes.0.inputIndex", [0, 99], ERROR, "tensor 99"),
        ("nodes.0.inputIndex", [0], ERROR, "takes 2 to 3"),
        ("nodes.0.inputIndex", [0, 0], ERROR, "node 'product' (MatMulFusion)"),
        ("nodes.0.outputIndex", [0], ERROR, "twice"),
        ("nodes.0.primitive", None, ERROR, "no operator"),
        ("nodes.0.primitive", {"value_type": 73}, NOT_SUPPORT, "HashtableLookup"),
        ("nodes.0.primitive", {"value_type": 191}, NOT_SUPPORT, "Custom"),
        ("nodes.0.primitive", {"value_type": 250}, NOT_SUPPORT, "number 250"),
        ("nodes.0.quantType", 7, NOT_SUPPORT, "quantType 7"),
        ("nodes.1.primitive.value.activation_type", 11, NOT_SUPPORT, "activation_type 11"),
        ("allTensors.1.data", None, ERROR, "nothing makes"),
        ("allTensors.1.dims", [-6, -4], ERROR, "negative"),
        ("allTensors.0.dims", [1] * 9, ERROR, "limit is 8"),
        ("allTensors.0.dims", [1 << 30, 6], ERROR, "2 GiB"),
        ("allTensors.0.dataType", 12, NOT_SUPPORT, "data type 12"),
        ("outputIndex", [7], ERROR, "tensor 7"),
        ("obfuscate", True, NOT_SUPPORT, "obfuscated"),
        ("subGraph", [{}, {}], ERROR, "nothing makes the output"),
        (
            "nodes",
            [{"primitive": {"value_type": 8}, "inputIndex": [0] * 4000}] * 26,
            ERROR,
            "100000",
        ),
        ("nodes", [{}] * 20_001, ERROR, "limit is 20000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_inconsistent_files(path, value, status, words):
    refused(build(changed(path, value))[1], status, words)


def test_optional_parts_may_be_absent():
    for path in ("subGraph", "version", "inputIndex", "nodes.0.name", "nodes.0.primitive.value"):
        close(Model(changed(path, None)).predict(normal(2, 6))[0], dense_result(normal(2, 6)))


def test_other_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(1 << 31)
    problems = {"pipe": "regular", "empty": "MSL2", "huge": "2 GiB", "none": "No such", "": "direc"}
    for name, words in problems.items():
        with pytest.raises(AclError, match=words) as caught:
            Model(tmp_path / name)
        assert caught.value.status == ERROR


def test_every_truncation_is_refused():
    data = write(dense())
    for size in range(len(data)):
        with pytest.raises(AclError):
            reader.read(data[:size])


def test_a_small_file_cannot_take_much_memory():
    refused(build(single("TileFusion", [[1.0]], [1 << 20] * 2)[0])[1], ERROR, "2 GiB")
    refused(build(single("Gather", normal(2), [2], [0])[0])[1], ERROR, "index is outside")
    graph = Graph()
    wide = graph.node("TileFusion", [1], [1 << 28])
    graph.outputs = [graph.node("Reshape", graph.input("x", (1,)), wide)]
    refused(build(graph)[1], ERROR, "more than 4096 elements")
    graph.outputs, graph.nodes = [wide] * 9, graph.nodes[:1]
    refused(build(graph)[1], ERROR, "8 GiB")


def test_large_derived_constants_are_not_made_by_a_build():
    graph = Graph()
    wide = graph.node("TileFusion", [1.0, 2.0], [1 << 27])
    graph.outputs = [graph.node("Gather", wide, graph.input("x", (1,), np.int32), [0])]
    tracemalloc.start()
    try:
        Model(write(graph))
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
