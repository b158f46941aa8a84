"""The OH_AI calls for inference."""

import gc
import inspect
import subprocess
import sys

import numpy as np
from support.lite import (
    ERROR,
    INPUT_PARAM_INVALID,
    INPUT_TENSOR_ERROR,
    NULLPTR,
    PARAM_INVALID,
    built,
    close,
    context,
    dense,
    dense_result,
    normal,
    refused,
    step,
    weight,
    weights,
)

from aclops import acl, lite

X, FLOAT, INT = normal(2, 6), 43, 34
CALLS = {n: f for n in dir(lite) if inspect.isfunction(f := getattr(lite, n))}


def ends(model):
    return *lite.OH_AI_ModelGetInputs(model), *lite.OH_AI_ModelGetOutputs(model)


def test_no_call_raises_for_a_bad_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(CALLS) == 85 and all(call.__doc__ for call in CALLS.values())
    rng = np.random.default_rng(0)
    junk = [
        None,
        0,
        1,
        -1,
        1 << 70,
        0.5,
        np.nan,
        "w",
        "\0",
        b"",
        [],
        [None],
        [[2, 6]],
        [2, 6],
        X,
        {},
    ]
    for call in CALLS.values():
        model = built(dense(), X)
        handles = [
            model,
            ends(model)[0],
            weights(model)["w"],
            context(),
            lite.OH_AI_TrainCfgCreate(),
        ]
        handles += [lite.OH_AI_DeviceInfoCreate(60), lite.OH_AI_ModelCreate()]
        count, values = len(inspect.signature(call).parameters), [*junk, *handles, [handles[1]]]
        for first in values:
            for _ in range(12 if first is not X and first in handles else 1):
                call(*[first, *(values[k] for k in rng.integers(len(values), size=8))][:count])


def test_null_handles():
    assert lite.OH_AI_ContextGetThreadNum(None) == 0
    assert lite.OH_AI_ContextGetThreadAffinityMode(None) == -1
    assert lite.OH_AI_TensorGetFormat(None) == lite.OH_AI_FORMAT_NHWC
    assert lite.OH_AI_TensorGetName(None) is lite.OH_AI_TensorGetMutableData(None) is None
    assert lite.OH_AI_ModelGetInputs(None) == []
    assert lite.OH_AI_ModelPredict(None, [], None, None) == ([], NULLPTR)
    assert lite.OH_AI_ModelResize(None, [], []) == NULLPTR
    assert lite.OH_AI_RunStep(None, None, None) == PARAM_INVALID


def test_predicting_and_destroying():
    model = built(dense())
    x, y = ends(model)
    assert lite.OH_AI_ModelGetInputByTensorName(model, "x") is x
    assert lite.OH_AI_ModelGetOutputByTensorName(model, "y") is y
    assert lite.OH_AI_ModelGetOutputByTensorName(model, "x") is None
    refused(lite.OH_AI_ModelPredict(model, [x])[1], INPUT_TENSOR_ERROR, "no data")
    assert lite.OH_AI_ModelPredict(model, [x, x])[1] == ERROR
    for kind, shape in ((INT, [2, 6]), (FLOAT, [6, 2])):
        wrong = lite.OH_AI_TensorCreate("a", kind, shape, X)
        assert lite.OH_AI_ModelPredict(model, [wrong])[1] == INPUT_TENSOR_ERROR
    for given in (lite.OH_AI_TensorCreate("a", FLOAT, [2, 6], X), np.asfortranarray(X)):
        assert lite.OH_AI_ModelPredict(model, [given], None, None) == ([y], 0)
    view = lite.OH_AI_TensorGetData(y)
    for _ in range(2):
        lite.OH_AI_ModelDestroy(model)
    assert lite.OH_AI_TensorGetData(y) is None and lite.OH_AI_ModelPredict(model, [X])[1] == NULLPTR
    del model, x, y
    gc.collect()
    close(view, dense_result(X))


def test_resizing():
    model = built(dense(-1))
    x, y = ends(model)
    assert [lite.OH_AI_TensorGetShape(t) for t in (x, y)] == [[-1, 6], [-1]]
    refused(lite.OH_AI_ModelPredict(model, [x])[1], INPUT_TENSOR_ERROR, "resize")
    for batch in (5, 0, 2):
        assert lite.OH_AI_ModelResize(model, [x], [[batch, 6]]) == 0
        assert lite.OH_AI_TensorGetShape(y) == [batch, 4]
        lite.OH_AI_TensorGetMutableData(x)[...] = normal(batch, 6)
        close(step(model)[0], dense_result(normal(batch, 6)))
    assert lite.OH_AI_ModelResize(model, [x], [[-1, 6]]) == INPUT_PARAM_INVALID
    assert lite.OH_AI_ModelResize(model, [x], [[2, 7]]) == ERROR
    assert lite.OH_AI_ModelResize(model, [x], [[1 << 40, 6]]) == ERROR
    close(step(model)[0], dense_result(X))


def test_tensors():
    assert lite.OH_AI_TensorCreate("a", FLOAT, [5], X) is None
    assert lite.OH_AI_TensorCreate(None, FLOAT, [5], None) is None
    tensor = lite.OH_AI_TensorCreate("a", FLOAT, [2, 6], X.tobytes())
    clone = lite.OH_AI_TensorClone(tensor)
    lite.OH_AI_TensorGetMutableData(tensor)[...] = 0
    assert lite.OH_AI_TensorGetName(clone) == "a_duplicate"
    assert not lite.OH_AI_TensorGetData(clone).flags.writeable
    lite.OH_AI_TensorSetDataType(clone, INT)
    lite.OH_AI_TensorSetShape(clone, [3, 4])
    lite.OH_AI_TensorSetFormat(clone, lite.OH_AI_FORMAT_NCHW)
    assert (lite.OH_AI_TensorGetData(clone) == X.view(np.int32).reshape(3, 4)).all()
    assert lite.OH_AI_TensorGetFormat(clone) is lite.OH_AI_FORMAT_NCHW
    lite.OH_AI_TensorSetShape(clone, [4, 4])
    assert (lite.OH_AI_TensorGetElementNum(clone), lite.OH_AI_TensorGetDataSize(clone)) == (16, 64)
    assert lite.OH_AI_TensorGetData(clone) is None
    lite.OH_AI_TensorSetShape(clone, [1 << 40])
    assert lite.OH_AI_TensorGetMutableData(clone) is None


def test_user_data_is_not_copied():
    model, given, result = built(dense()), X.copy(), np.zeros((2, 4), np.float32)
    x, y = ends(model)
    assert lite.OH_AI_TensorSetUserData(x, given.astype(float)) == PARAM_INVALID
    assert lite.OH_AI_TensorSetUserData(x, given) == lite.OH_AI_TensorSetUserData(y, result) == 0
    for watch in (None, lambda *_: True):
        given *= 2
        step(model, watch)
        close(result, dense_result(given))
    wanted = dense_result(given)
    lite.OH_AI_TensorSetData(y, given.ravel()[2:])
    close(step(model)[0], wanted)
    lite.OH_AI_TensorSetUserData(y, bytes(32))
    refused(lite.OH_AI_RunStep(model), PARAM_INVALID, "read-only")


def test_allocators():
    model, blocks = built(dense(), X), []
    x, y = ends(model)

    def allocate(size):
        blocks.append(bytearray(size))
        return blocks[-1]

    assert lite.OH_AI_TensorSetAllocator(x, allocate) == 0
    assert lite.OH_AI_TensorSetAllocator(y, lite.OH_AI_TensorGetAllocator(x)) == 0
    step(model)
    assert blocks[0] == X.tobytes()
    close(np.frombuffer(blocks[1], np.float32), dense_result(X).ravel())
    refused(lite.OH_AI_TensorSetAllocator(x, lambda size: bytearray(1)), -6, "48 writable bytes")
    assert lite.OH_AI_TensorSetAllocator(x, None) == NULLPTR
    address = acl.aclrtMalloc(64, 0)[0]
    assert lite.OH_AI_TensorSetAllocator(x, lambda size: address) == 0
    assert lite.OH_AI_TensorGetData(x).ctypes.data == address
    acl.aclrtFree(address)


def test_callbacks_see_and_change_real_tensors():
    model, seen = built(dense(), X), []

    def note(inputs, outputs, info):
        seen.append((info, [lite.OH_AI_TensorGetData(t).copy() for t in inputs + outputs]))

    close(step(model, note, note)[0], dense_result(X))
    assert [info for info, _ in seen[::2]] == [("product", "MatMulFusion"), ("y", "AddFusion")]
    for found, wanted in zip(seen[1][1], (X, normal(6, 4), X @ normal(6, 4)), strict=True):
        close(found, wanted)

    def double(inputs, outputs, info):
        if info.node_type == "MatMulFusion":
            lite.OH_AI_TensorGetMutableData([*outputs, *inputs][place])[...] *= 2

    place = 0
    close(step(model, None, double)[0], dense_result(2 * X))
    place = 2  # the weight, which stays changed
    close(step(model, double)[0], dense_result(2 * X))
    close(step(model)[0], dense_result(2 * X))


def test_callbacks_stop_a_run():
    model, statuses = built(dense(), X), []
    assert lite.OH_AI_RunStep(model, lambda *_: 0, lambda *_: None) == 0
    refused(
        lite.OH_AI_RunStep(model, lambda *_: False, lambda *_: statuses.append(1)), ERROR, "stopped"
    )
    refused(lite.OH_AI_RunStep(model, None, lambda *_: {}["key"]), ERROR, "KeyError: 'key'")
    step(model, lambda *_: statuses.append(lite.OH_AI_RunStep(model)))
    assert statuses == [lite.OH_AI_STATUS_LITE_REENTRANT_ERROR] * 2
    assert lite.OH_AI_RunStep(model, lambda *_: lite.OH_AI_ModelDestroy(model)) == 0


def test_weights_are_the_models_memory():
    model, w = built(dense(), X), normal(6, 4, seed=1)
    view = lite.OH_AI_TensorGetMutableData(weights(model)["w"])
    for _ in range(2):
        view += 1
        close(step(model)[0], dense_result(X, view))
    assert lite.OH_AI_TensorSetUserData(weights(model)["w"], w) == 0
    w *= 2
    close(step(model)[0], dense_result(X, w))


def test_updating_weights():
    model, w = built(dense(), X), normal(6, 4, seed=1)

    def update(kind=FLOAT, **arrays):
        tensors = [lite.OH_AI_TensorCreate(n, kind, x.shape, x) for n, x in arrays.items()]
        return lite.OH_AI_ModelUpdateWeights(model, tensors)

    assert [update(), update(w=w, other=w), update(INT, w=w)] == [-600, ERROR, PARAM_INVALID]
    close(weight(model, "w"), normal(6, 4), 0)
    assert update(w=w) == 0
    close(step(model)[0], dense_result(X, w))
    assert update(w=normal(6, 9)) == 0
    assert lite.OH_AI_RunStep(model) == ERROR
    assert update(b=normal(9)) == 0
    assert lite.OH_AI_TensorGetShape(ends(model)[1]) == [2, 9]
    close(step(model)[0], np.maximum(X @ normal(6, 9) + normal(9), 0))


def test_no_extra_is_imported():
    code = (
        "import sys, aclops; aclops.lite.Model; print({'flatbuffers', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
