"""`import mindspore_lite`, as programs for Lite's Python API use it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support.lite import close, dense, dense_result, normal

from aclops import dropin
from aclops.lite.file.writer import write

X = normal(2, 6)


@pytest.fixture
def mslite(monkeypatch):
    monkeypatch.syspath_prepend(Path(dropin.__file__).with_name("site"))
    return import_module("mindspore_lite")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "dense.ms").write_bytes(write(dense()))
    return str(tmp_path / "dense.ms")


def built(mslite, path, *more, **named):
    model = mslite.Model()
    model.build_from_file(path, mslite.ModelType.MINDIR, *more, **named)
    return model


def test_a_program_runs_unchanged(path, tmp_path):
    (tmp_path / "main.py").write_text(f"""
import numpy as np, mindspore_lite as mslite
context = mslite.Context()
context.target, context.ascend.device_id, context.cpu.thread_num = ["ascend"], 0, 1
model = mslite.Model()
model.build_from_file({path!r}, mslite.ModelType.MINDIR_LITE, context)
inputs = model.get_inputs()
inputs[0].set_data_from_numpy(np.ones((2, 6), np.float32))
print(*model.predict(inputs)[0].get_data_to_numpy()[1])
""")
    command = sys.executable, "-m", "aclops", "run", str(tmp_path / "main.py")
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    close(np.array(printed.split(), float), dense_result(np.ones(6)))


def test_tensors_and_resizing(mslite, path):
    model = built(mslite, path)
    (x,), (y,) = model.get_inputs(), model.get_outputs()
    assert (x.name, x.shape, x.dtype, x.data_size) == ("x", [2, 6], mslite.DataType.FLOAT32, 48)
    assert (y.name, y.shape, y.element_num, y.format) == ("y", [2, 4], 8, mslite.Format.NHWC)
    first = model.predict([np.asfortranarray(X)])[0]
    model.resize([x], [[5, 6]])
    assert model.get_outputs()[0].shape == [5, 4]
    x.get_data_to_numpy()[...] = normal(5, 6)
    out = mslite.Tensor(shape=[5, 4], dtype=mslite.DataType.FLOAT32, device="ascend:0")
    shared = out.get_data_to_numpy()
    assert model.predict([x], [out]) == [out]
    close(shared, dense_result(normal(5, 6)))
    close(first.get_data_to_numpy(), dense_result(X))


def test_weights_and_float16(mslite, path):
    context, weight = mslite.Context(), mslite.Tensor(normal(6, 4, seed=1))
    context.cpu.precision_mode, weight.name = "preferred_fp16", "w"
    model = built(mslite, path, context, config_dict={"ascend_context": {"rank_table_file": ""}})
    model.update_weights([[weight]])
    found = model.predict([mslite.Tensor(X)])[0].get_data_to_numpy()
    close(found, dense_result(X, normal(6, 4, seed=1)), 3e-3)
    assert np.array_equal(found, found.astype(np.float16))


def test_a_runner_serves_threads(mslite, path):
    context, runner = mslite.Context(), mslite.ModelParallelRunner()
    context.parallel.workers_num = 2
    runner.build_from_file(path, context)

    def request(rows):
        (x,) = runner.get_inputs()
        x.shape = [rows, 6]
        x.set_data_from_numpy(normal(rows, 6))
        close(runner.predict([x])[0].get_data_to_numpy(), dense_result(normal(rows, 6)))

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(request, [2, 5] * 8))) == 16


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("built(mslite, 'none.ms')", RuntimeError, "does not exist"),
        ("built(mslite, __file__)", RuntimeError, "not a .ms model"),
        ("built(mslite, path, dec_key=b'k')", RuntimeError, "dec_key"),
        ("built(mslite, path, config_dict={'execution_plan': {}})", RuntimeError, "execution_plan"),
        ("mslite.Model().predict([])", RuntimeError, "not built"),
        ("model.predict(X)", TypeError, "inputs must be list"),
        ("model.predict([X, X])", RuntimeError, "2 inputs"),
        ("model.predict([X.astype(float)])", RuntimeError, "data type"),
        ("model.predict([X[:1]])", RuntimeError, "data size"),
        ("model.predict(model.get_inputs())", RuntimeError, "has no data"),
        ("model.resize(model.get_inputs(), [[2, 7]])", RuntimeError, "resize failed"),
        ("mslite.Context().cpu.thread_num = -1", ValueError, "non-negative"),
        ("mslite.Context().target = ['tpu']", ValueError, "tpu"),
        ("mslite.Tensor(X, [3, 4])", TypeError, "shape"),
        ("mslite.Converter", AttributeError, "converts no models"),
    ],
)
def test_refusals(mslite, path, statement, error, words):
    model = built(mslite, path)
    with pytest.raises(error, match=words):
        exec(statement, globals() | locals())
    close(model.predict([X])[0].get_data_to_numpy(), dense_result(X))
