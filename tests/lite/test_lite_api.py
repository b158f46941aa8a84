"""The OH_AI calls for inference."""

import gc
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
from support.lite import (
    ERROR,
    INPUT_PARAM_INVALID,
    INPUT_TENSOR_ERROR,
    MINDIR,
    NOT_SUPPORT,
    NULLPTR,
    PARAM_INVALID,
    build,
    built,
    close,
    context,
    dense,
    dense_result,
    normal,
    refused,
    single,
    step,
    weight,
    weights,
)

import aclops
from aclops import acl, lite
from aclops.lite import affinity
from aclops.lite.file.writer import write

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


@pytest.mark.parametrize(
    ("kind", "setting", "default", "value"),
    [
        (None, "ThreadNum", 0, -2), (None, "ThreadAffinityMode", 0, 7),
        (None, "ThreadAffinityCoreList", [], [0, 3]), (None, "EnableParallel", False, True),
        (0, "Provider", "", "a"), (0, "ProviderDevice", "", "CPU"), (1, "EnableFP16", False, True),
        (2, "Frequency", 3, 1), (60, "DeviceId", 0, 5), (60, "PerformanceMode", 0, 4),
        (60, "Priority", 0, 3),
    ],
)  # fmt: skip
def test_settings_are_kept(kind, setting, default, value):
    family = "Context" if kind is None else "DeviceInfo"
    handle = lite.OH_AI_ContextCreate() if kind is None else lite.OH_AI_DeviceInfoCreate(kind)
    read = CALLS[f"OH_AI_{family}Get{setting}"]
    assert read(handle) == default
    CALLS[f"OH_AI_{family}Set{setting}"](handle, value)
    assert read(handle) == value
    for _ in range(2):
        CALLS[f"OH_AI_{family}Destroy"](handle)
    assert read(handle) == read(None)


def test_devices():
    for kind in (lite.OH_AI_DEVICETYPE_GPU, lite.OH_AI_DEVICETYPE_KIRIN_NPU):
        settings = context(kind=kind)
        refused(build(dense(), settings)[1], NOT_SUPPORT, kind.name)
        lite.OH_AI_ContextAddDeviceInfo(settings, lite.OH_AI_DeviceInfoCreate(0))
        assert build(dense(), settings)[1] == 0
    descs = lite.OH_AI_GetAllNNRTDeviceDescs()
    desc = lite.OH_AI_GetElementOfNNRTDeviceDescs(descs, 0)
    assert descs == [desc] and lite.OH_AI_GetElementOfNNRTDeviceDescs(descs, 1) is None
    assert lite.OH_AI_GetTypeFromNNRTDeviceDesc(desc) == lite.OH_AI_NNRTDEVICE_CPU
    assert lite.OH_AI_CreateNNRTDeviceInfoByType(lite.OH_AI_NNRTDEVICE_ACCELERATOR) is None
    device = lite.OH_AI_CreateNNRTDeviceInfoByName(lite.OH_AI_GetNameFromNNRTDeviceDesc(desc))
    assert lite.OH_AI_DeviceInfoGetDeviceId(device) == lite.OH_AI_GetDeviceIdFromNNRTDeviceDesc(
        desc
    )
    add = lite.OH_AI_DeviceInfoAddExtension
    assert [
        add(device, "CachePath", "x"),
        add(device, "a", b"x"),
        add(device, "BandMode", None),
    ] == [0, ERROR, NULLPTR]
    assert add(lite.OH_AI_DeviceInfoCreate(0), "CachePath", "x") == ERROR
    settings = lite.OH_AI_ContextCreate()
    lite.OH_AI_ContextAddDeviceInfo(settings, device)
    lite.OH_AI_DestroyAllNNRTDeviceDescs(descs)
    close(step(built(dense(), X, settings=settings))[0], dense_result(X))


def test_building(tmp_path):
    path, model, settings = tmp_path / "a.ms", lite.OH_AI_ModelCreate(), context()
    from_file = lite.OH_AI_ModelBuildFromFile
    refused(from_file(model, path, MINDIR, settings), ERROR, "a.ms")
    path.write_bytes(write(dense()))
    assert from_file(model, path, lite.OH_AI_MODELTYPE_INVALID, settings) == PARAM_INVALID
    assert (
        from_file(model, None, MINDIR, settings) == from_file(model, path, MINDIR, None) == NULLPTR
    )
    refused(from_file(model, path, MINDIR, context(-1)), ERROR, "-1 threads")
    assert from_file(model, str(path), MINDIR, settings) == 0
    refused(from_file(model, path, MINDIR, context()), ERROR, "built already")
    refused(build(dense(), settings)[1], PARAM_INVALID, "served a build")
    data = bytearray(path.read_bytes())
    model = built(data, X)
    data[:] = bytes(len(data))
    close(step(model)[0], dense_result(X))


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


def test_float16():
    model, types = built(dense(), X, settings=context(half=True)), []
    (found,) = step(model)
    assert found.dtype == np.float32 and (found == found.astype(np.float16)).all()
    close(found, dense_result(X), 3e-3)
    close(
        step(model, lambda _, out, __: types.append(lite.OH_AI_TensorGetDataType(out[0])))[0],
        found,
        0,
    )
    assert types == [lite.OH_AI_DATATYPE_NUMBERTYPE_FLOAT16] * 2


def test_the_thread_count_is_the_models_own():
    graph, arrays = single("MatMulFusion", normal(200, 200), normal(200, 200))
    for threads, wanted in ((1, 1), (2, 2), (0, 3)):
        network = built(graph, *arrays, settings=context(threads))._session.network
        assert max(network.plan(False, network.shapes).launch._program.workers) == wanted
    assert aclops.get_num_threads() == 3


def test_a_run_is_pinned_to_its_cores():
    usable, settings, seen = os.sched_getaffinity(0), context(2), []
    lite.OH_AI_ContextSetThreadAffinityCoreList(settings, [1 << 20])
    refused(build(dense(), settings)[1], PARAM_INVALID, "none of the cores")
    lite.OH_AI_ContextSetThreadAffinityCoreList(settings, [max(usable), 1 << 20])
    graph, arrays = single("MatMulFusion", normal(200, 200), normal(200, 200))
    model = built(graph, *arrays, settings=settings)

    def masks():
        return [os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")]

    step(model, None, lambda *_: seen.extend(masks()))
    assert seen.count({max(usable)}) >= 2 and all(mask == usable for mask in masks())


def test_affinity_modes_pick_classes_of_cores(tmp_path, monkeypatch):
    for core, capacity in enumerate((200, 200, 600, 600, 1024)):
        (tmp_path / f"cpu{core}").mkdir()
        (tmp_path / f"cpu{core}/cpu_capacity").write_text(f"{capacity}\n")
    monkeypatch.setattr(affinity, "_CPUS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(5)))
    found = [
        affinity.chosen(mode, (), threads) for mode, threads in ((1, 1), (1, 2), (2, 2), (9, 1))
    ]
    assert found == [{4}, {2, 3, 4}, {2, 3}, set()]


def test_no_extra_is_imported():
    code = (
        "import sys, aclops; aclops.lite.Model; print({'flatbuffers', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
