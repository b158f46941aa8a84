"""The library in a Python that is running already."""

import cProfile
import ctypes
import inspect
import pstats
import subprocess
import sys

import numpy as np
import pytest
from support.kit import ROOT, run

import aclops
from aclops import acl, aclnn, hccl, lite
from aclops.sdk import descriptors, handles, library

POINTER = ctypes.c_void_p


@pytest.fixture(scope="module")
def c(kit):
    loaded = ctypes.CDLL(str(kit / "lib64/libascendcl.so"))
    loaded.aclCreateTensor.restype, loaded.aclGetRecentErrMsg.restype = POINTER, ctypes.c_char_p
    return loaded


def public_calls():
    found = {n: getattr(m, n) for m in (acl, hccl, lite) for n in m.__all__ if n != "world"}
    return {n for n, f in found.items() if inspect.isfunction(f)} | {
        name for name in dir(aclnn) if name.startswith("aclnn")
    }


def test_every_public_call_is_declared_and_exported_and_nothing_else(kit):
    declared = [name for module in library.MODULES for name in library.named(module).calls]
    assert sorted(declared) == sorted(public_calls())
    symbols = run("nm", "-D", "--defined-only", "-j", kit / "lib64/libopapi.so").stdout.split()
    assert {name for name in symbols if not name.startswith("_")} == set(declared)


@pytest.mark.parametrize("module", [m for m in library.MODULES if "operators" not in m])
def test_declarations_agree_with_the_functions(module):
    served = library.named(module)
    for call in served.calls.values():
        if not (call.is_native or hasattr(sys.modules[module], call.name)):
            names = list(inspect.signature(getattr(served.api, call.name)).parameters)
            assert [p.name for p in call.parameters if not p.is_out] == names, call.name
            assert served.adapter(call.name)


def test_every_operator_answers_nulls_with_a_status(c):
    word = ctypes.byref(ctypes.c_uint64())
    for name, call in library.named("aclops.sdk.operators").calls.items():
        zeros = [
            word if p.is_out else ctypes.c_double() if p.type in ("float", "double") else POINTER()
            for p in call.parameters
        ]
        assert getattr(c, name)(*zeros) in (161001, 161002, 107017), name
        assert c.aclGetRecentErrMsg().startswith(f"{name}: ".encode())


def test_every_lite_call_answers_null_stale_and_foreign_handles(c):
    served = library.named("aclops.sdk.lite")
    stream = POINTER()
    assert c.aclrtCreateStream(ctypes.byref(stream)) == 0
    for number in (0, 8, (1 << 62) + 8, stream.value):
        for name, call in served.calls.items():
            types = served.types
            roles = [types.role(p.type) for p in call.parameters]
            if "handle" in roles:
                kinds = [types.ctype(p.type) for p in call.parameters]
                function = ctypes.CFUNCTYPE(types.ctype(call.result), *kinds)((name, c))
                pairs = zip(kinds, roles, strict=True)
                result = function(*(k(number) if role == "handle" else k() for k, role in pairs))
                assert call.result != "OH_AI_Status" or result in (-2, -3), name
                message = c.aclGetRecentErrMsg().decode()
                assert message.startswith(f"{name}: ") and "Error(" not in message
    assert c.aclrtDestroyStream(stream) == 0


def test_an_exception_becomes_a_status_and_a_message(c, monkeypatch):
    monkeypatch.setattr(lite, "OH_AI_RunStep", lambda *_: {}["a bug"])
    assert c.OH_AI_RunStep(None, None, None) == -1
    assert c.aclGetRecentErrMsg() == b"OH_AI_RunStep: KeyError('a bug')"


def test_it_shares_the_heap_and_keeps_nothing(c):
    address = acl.aclrtMalloc(8, 0)[0]
    acl.aclrtMemset(address, 8, 0, 8)
    length, size, executor, stream = ctypes.c_int64(2), ctypes.c_uint64(), POINTER(), POINTER()
    before = set(handles.objects)
    assert c.aclrtCreateStream(ctypes.byref(stream)) == 0
    one, none = POINTER(1), POINTER()
    x = POINTER(
        c.aclCreateTensor(ctypes.byref(length), one, 0, none, none, 2, none, none, POINTER(address))
    )
    assert c.aclnnInplaceCosGetWorkspaceSize(x, ctypes.byref(size), ctypes.byref(executor)) == 0
    assert c.aclnnInplaceCos(None, size, executor, stream) == c.aclrtDestroyStream(stream) == 0
    acl.aclrtMemcpy(host := np.empty(2, np.float32), 8, address, 8, acl.ACL_MEMCPY_DEVICE_TO_HOST)
    assert host.tolist() == [1, 1]
    assert c.aclDestroyTensor(x) == c.aclrtFree(POINTER(address)) == 0
    assert set(handles.objects) == before and not descriptors.interned and not descriptors.planned
    assert not handles.deferred


def test_a_repeated_call_needs_no_adapter_but_heeds_what_python_does(c):
    address, stream, size, executor = acl.aclrtMalloc(8, 0)[0], POINTER(), POINTER(), POINTER()
    one, none, outs = POINTER(1), POINTER(), (ctypes.byref(size), ctypes.byref(executor))
    shape = ctypes.byref(ctypes.c_int64(2))
    x = POINTER(c.aclCreateTensor(shape, one, 0, none, none, 2, none, none, POINTER(address)))
    assert c.aclrtCreateStream(ctypes.byref(stream)) == 0

    def cos():
        status = c.aclnnInplaceCosGetWorkspaceSize(x, *outs)
        return status or c.aclnnInplaceCos(None, size, executor, stream)

    assert not any(cos() for _ in range(3))
    with cProfile.Profile() as calls:
        assert cos() == 0
    assert not {"plan", "launch"} & {name for *_, name in pstats.Stats(calls).stats}
    with aclops.profile() as profile:
        assert cos() == c.aclrtSynchronizeStream(stream) == 0
    assert [event.name for event in profile.events if event.kind == "launch"] == ["aclnnInplaceCos"]
    assert cos() == acl.aclrtFree(address) == 0 and cos() == 161002
    assert c.aclDestroyTensor(x) == c.aclrtDestroyStream(stream) == 0


def test_streams_that_end_with_their_context_are_forgotten(c):
    context, stream, before = POINTER(), POINTER(), len(handles.objects)
    for _ in range(1000):
        c.aclrtCreateContext(ctypes.byref(context), 0), c.aclrtCreateStream(ctypes.byref(stream))
        assert c.aclrtDestroyContext(context) == 0
    assert len(handles.objects) < before + 300


def test_float16_agrees_with_numpy(c):
    narrow, widen = c.aclFloatToFloat16, c.aclFloat16ToFloat
    narrow.argtypes, narrow.restype, widen.restype = (
        [ctypes.c_float],
        ctypes.c_uint16,
        ctypes.c_float,
    )
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert np.array_equal([widen(bits) for bits in range(1 << 16)], halves, equal_nan=True)
    exact = halves[:0x7C00:7].astype(np.float32)
    ties = (exact + halves[1:0x7C01:7].astype(np.float32)) / 2
    edges = np.float32([65504, 65519.996, 65520, 1e30, np.inf, 1e-40, 2.0**-25, np.nan])
    values = np.concatenate(
        [exact, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), edges]
    )
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16).view(np.uint16)
    assert [narrow(value) for value in values.tolist()] == expected.tolist()


def test_a_free_succeeds_after_the_host_has_finalised(kit, tmp_path):
    (tmp_path / "late.c").write_text(
        '#include <stdlib.h>\n#include "acl/acl.h"\nstatic void *memory;\n'
        "static void late(void) {\n"
        'printf("%d %d", aclrtFree(memory), aclrtMemset(memory, 1, 0, 1)); }\n'
        "int begin(void) { return atexit(late) || aclrtMalloc(&memory, 8, 0); }"
    )
    paths = f"-I{kit}/include", f"-L{kit}/lib64", "-lascendcl"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "late.c", *paths, "-olate.so"], cwd=tmp_path, check=True
    )
    code = "import ctypes, sys; sys.exit(5 + ctypes.PyDLL(sys.argv[1]).begin())"
    done = run(sys.executable, "-c", code, tmp_path / "late.so", status=5, PYTHONPATH=str(ROOT))
    assert (done.stdout, done.stderr) == ("0 507000", "")
