"""`aclops.lite.Model`, and the command line."""

import gc
import re
import shutil
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support.lite import BATCH, DATA, close, dense, dense_result, ints, normal, regression, single

from aclops import AclError
from aclops.cli.main import main
from aclops.lite import Model
from aclops.lite.file.writer import write
from aclops.lite.operators import OPERATORS

X = normal(2, 6)


def test_outputs_are_new_arrays():
    graph = dense()
    graph.outputs += [graph.outputs[0], graph.inputs[0], 1]
    model = Model(write(graph))
    first, second = model.predict(X), model.predict(X)
    for k, wanted in enumerate((dense_result(X), dense_result(X), X, normal(6, 4))):
        close(first[k], wanted)
        assert not any(np.shares_memory(first[k], other) for other in (X, *first[:k], *second))


def test_inputs_are_converted():
    model = Model(write(dense()), threads=1)
    for given in (
        X.astype(float),
        X.tolist(),
        np.asfortranarray(X),
        torch.tensor(X),
        X.astype(">f4"),
    ):
        close(model.predict(given)[0], dense_result(X))
    for arrays in ((), (X, X), ("text",), (None,), (X + 1j,), (X.T,), ([[1], [1, 2]],)):
        with pytest.raises(AclError):
            model.predict(*arrays)
    assert model.inputs == [("x", (2, 6), np.float32)]
    lookup = Model(write(single("Gather", X, ints(0), [0])[0]))
    close(lookup.predict(X, [1])[0], X[1:], 0)
    for indices in ([1.0], [1 << 32]):
        with pytest.raises(AclError, match="int32"):
            lookup.predict(X, indices)


def test_threads_share_a_model_through_many_shapes():
    model = Model(write(dense(-1)))

    def check(batch):
        close(model.predict(normal(batch, 6))[0], dense_result(normal(batch, 6)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [*range(1, 40), *range(1, 12)]))


def test_training(tmp_path):
    model = Model(write(regression()), learning_rate=0.0625)
    assert model.learning_rate == 0.0625 and "labels float32[8, 3]" in repr(model)
    before = ((model.predict(*BATCH)[0] - BATCH[1]) ** 2).mean()
    losses = [model.train_step(*BATCH) for _ in range(3)]
    assert type(losses[0]) is float and losses[2] < losses[0] == pytest.approx(before)
    model.export(tmp_path / "a.ms", inference_only=True)
    copy = Model(tmp_path / "a.ms")
    close(copy.predict(BATCH[0])[0], model.predict(BATCH[0])[0], 0)
    with pytest.raises(AclError, match="cannot train"):
        copy.train_step(*BATCH)
    with pytest.raises(AclError, match="optimizer"):
        Model(tmp_path / "a.ms", learning_rate=1)


def test_memory_stays_flat_and_is_returned():
    model = Model(write(dense()))
    model.predict(X)
    tracemalloc.start()
    try:
        for _ in range(10_000):
            model.predict(X)
        assert tracemalloc.get_traced_memory()[1] < 20_000
    finally:
        tracemalloc.stop()
    weight = weakref.ref(model._network.graph.tensors[1].value)
    del model
    gc.collect()
    assert weight() is None


def test_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/lite.md").read_text()
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "train_cnn_bn_momentum.ms", "cnn.ms")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert Model("trained.ms").outputs[0].shape == (8, 5)
    assert OPERATORS.keys() - set(re.findall(r"`(\w+)`", page)) == {"Accumulate"}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    graph = dense(-1)
    graph.nodes[0].name = "\x1b[2Jproduct"
    (tmp_path / "a.ms").write_bytes(write(graph))

    def run(line, status=0):
        assert main(["lite", *line.split()]) == status
        return capsys.readouterr()[bool(status)]

    return run


def test_the_run_command(command):
    np.save("x.npy", X), np.savez("named.npz", other=X.T, x=X), np.savez("plain.npz", X)
    X.tofile("x.bin")
    for name in ("x.npy", "named.npz", "plain.npz", "x.bin"):
        shown = command(f"run a.ms {name} -o y.npz")
        assert f"{dense_result(X).max():.4g}"[:-1] in shown and "MatMulFusion" in shown
        close(np.load("y.npz")["out0"], dense_result(X))
    command("run a.ms x.bin --shape 2,6 -o y.npy")
    close(np.load("y.npy"), dense_result(X))


def test_options_may_stand_between_operands(command, capsys):
    np.save("x.npy", X)
    command("run a.ms --threads 1 -o y.npy x.npy")
    close(np.load("y.npy"), dense_result(X))
    assert "[2,4]" in command("show --shape 2,6 a.ms --float16 x.npy")
    assert "3 runs" in command("bench a.ms --runs 3 x.npy")
    listings = []
    for line in ("bench add --list float32", "bench --list add float32"):
        assert main(line.split()) == 0
        listings.append(capsys.readouterr().out)
    assert listings[0] == listings[1] != ""
    assert main(["warm", "add", "--dtype", "float32", "no_such"]) == 2
    assert "no_such" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["lite", "run", "a.ms", "--wrong", "x.npy"])


def test_the_other_commands(command):
    shown = command("show a.ms")
    assert "[-1,6]" in shown and "2 nodes" in shown and "\x1b" not in shown
    shown = command("bench a.ms --shape 3x6 --runs 2 --threads 1")
    assert "[3,4]" in shown and "2 runs, 1 threads" in shown and "%" in shown


def test_commands_name_what_is_wrong(command, tmp_path):
    X.ravel()[:7].tofile("x.bin"), np.save("objects.npy", np.array([{}]))
    (tmp_path / "text.npy").write_text("1,2,3")
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04")
    for line, words in {
        "run a.ms": "--shape", "run a.ms x.bin": "multiple of 24", "run a.ms none.npy": "No such",
        "run a.ms text.npy": "read as .npy", "run a.ms cut.npz": "cannot read",
        "show x.bin": "MSL2", "run a.ms objects.npy": "cannot be read",
        "bench a.ms --shape 2,5": "MatMulFusion",
    }.items():  # fmt: skip
        assert words in command(line, 2)
