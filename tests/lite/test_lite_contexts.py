"""Contexts and devices, and their effect on a build."""

import os

import numpy as np
import pytest
from support.lite import (
    ERROR,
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
)

import aclops
from aclops import lite
from aclops.lite import affinity
from aclops.lite.file.writer import write

X = normal(2, 6)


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
    read = getattr(lite, f"OH_AI_{family}Get{setting}")
    assert read(handle) == default
    getattr(lite, f"OH_AI_{family}Set{setting}")(handle, value)
    assert read(handle) == value
    for _ in range(2):
        getattr(lite, f"OH_AI_{family}Destroy")(handle)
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
