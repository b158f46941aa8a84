"""Allocations, copies, fills and descriptors."""

import ctypes
import random

import ml_dtypes
import numpy as np
import pytest
import torch
from support.device import H2D, download, malloc, tensor_at, upload
from support.phases import assert_refused, phase_one, run, status_of

import aclops
from aclops import acl, aclnn
from aclops.acl import descriptors

D2H, D2D = acl.ACL_MEMCPY_DEVICE_TO_HOST, acl.ACL_MEMCPY_DEVICE_TO_DEVICE
ND = acl.ACL_FORMAT_ND


def test_addresses_are_real_and_take_arithmetic():
    ptr = upload(np.arange(256, dtype=np.uint8))
    assert ctypes.string_at(ptr + 5, 3) == bytes([5, 6, 7])
    assert acl.aclrtMemset(ptr + 8, 100, 0x1FF, 2) == 0
    assert acl.aclrtMemcpy(ptr + 1, 1 << 40, ptr + 6, 5, D2D) == 0
    assert download(ptr, 11, np.uint8).tolist() == [0, 6, 7, 255, 255, 10, 6, 7, 255, 255, 10]


def test_an_overlapping_copy_reads_first():
    ptr = upload(np.arange(1000, dtype=np.int32))
    assert acl.aclrtMemcpy(ptr + 4, 3996, ptr, 3996, D2D) == 0
    assert download(ptr, 1000, np.int32).tolist() == [0, *range(999)]


@pytest.mark.parametrize(
    "host",
    [bytearray(8), memoryview(bytearray(8)), np.zeros(4, ml_dtypes.bfloat16), torch.zeros(2)],
    ids=lambda host: type(host).__name__,
)
def test_host_memory_is_any_buffer(host):
    ptr, back = upload(np.frombuffer(b"abcdefgh", np.uint8)), malloc(8)
    assert acl.aclrtMemcpy(host, 8, ptr, 8, D2H) == 0
    assert acl.aclrtMemcpy(back, 8, host, 8, H2D) == 0
    assert ctypes.string_at(back, 8) == b"abcdefgh"


@pytest.mark.parametrize("size", [64, 1 << 22])
def test_async_copies_and_fills_keep_their_order(size, stream):
    ptr, (pinned, _), out = malloc(size), acl.aclrtMallocHost(size), np.zeros(size, np.uint8)
    assert acl.aclrtMemsetAsync(ptr, size, 7, size, stream) == 0
    assert acl.aclrtMemcpyAsync(ptr, size, b"\1\2", 2, H2D, stream) == 0
    assert acl.aclrtMemcpyAsync(pinned, size, ptr, size, D2H, stream) == 0
    assert acl.aclrtMemcpyAsync(out, size, pinned, size, acl.ACL_MEMCPY_HOST_TO_HOST, stream) == 0
    assert (acl.aclrtFree(ptr), acl.aclrtFreeHost(pinned)) == (0, 0)
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert out[:2].tolist() == [1, 2] and (out[2:] == 7).all()


def test_bad_copies_change_nothing():
    ptr, host, freed = upload(np.zeros(16, np.uint8)), np.ones(32, np.uint8), malloc(16)
    acl.aclrtFree(freed)
    for arguments, word in [
        ((ptr, 64, host, 17, H2D), "only 16"),
        ((ptr + 9, 64, host, 8, H2D), "only 7"),
        ((ptr, 4, host, 8, H2D), "more than"),
        ((ptr, 16, host[:4], 8, H2D), "only 4"),
        ((ptr, 16, host[::2], 8, H2D), "contiguous"),
        ((ptr, 16, host, -1, H2D), "negative"),
        ((ptr, 16, host, 8.0, H2D), "float"),
        ((ptr, 16, host, 8, 99), "kind"),
        ((ptr, 16, "text", 4, H2D), "str"),
        ((ptr, 16, np.array([None]), 8, H2D), "objects"),
        ((ptr, 16, host.ctypes.data, 8, H2D), "live allocation"),
        ((ptr, 16, freed, 8, D2D), "live allocation"),
        ((None, 16, host, 8, H2D), "null"),
        ((b"12345678", 8, ptr, 8, D2H), "read-only"),
    ]:
        assert_refused(acl.aclrtMemcpy(*arguments), 107000, "aclrtMemcpy", word)
        assert_refused(acl.aclrtMemcpyAsync(*arguments, None), 107000, word)
    assert_refused(acl.aclrtMemset(ptr, 64, 1, 17), 107000, "only 16")
    assert not download(ptr, 16, np.uint8).any()


def test_bad_allocations_and_frees():
    for size, status in [
        (0, 107000),
        (-1, 107000),
        ("8", 107000),
        (1 << 50, 207001),
        (1 << 70, 207001),
    ]:
        assert acl.aclrtMalloc(size, 0) == (0, status)
    assert acl.aclrtMalloc(8, 17) == (0, 107000)
    ptr, (pinned, _) = malloc(64), acl.aclrtMallocHost(64)
    assert_refused(acl.aclrtFree(ptr + 8), 107000, "start")
    assert_refused(acl.aclrtFree(pinned), 107000, "aclrtFreeHost")
    assert_refused(acl.aclrtFreeHost(ptr), 107000, "aclrtFree")
    assert (acl.aclrtFree(ptr), acl.aclrtFreeHost(pinned)) == (0, 0)
    for bad in (ptr, None, 0, 12345, "x"):
        assert acl.aclrtFree(bad) == 107000


def test_memory_info_follows_allocations():
    free, total, _ = acl.aclrtGetMemInfo(acl.ACL_HBM_MEM)
    ptr, _ = acl.aclrtMallocAlign32(1000, acl.ACL_MEM_MALLOC_NORMAL_ONLY)
    assert acl.aclrtGetMemInfo(acl.ACL_HBM_MEM) == (free - 1024, total, 0)
    acl.aclrtFree(ptr)
    assert acl.aclrtGetMemInfo(acl.ACL_HBM_MEM) == (free, total, 0)


def test_a_descriptor_counts_elements_and_copies_its_arguments():
    ptr, dims = upload(np.arange(24, dtype=np.float32)), [2, 3]
    tensor = acl.aclCreateTensor(dims, acl.ACL_FLOAT, [1, -4], 10, ND, [24], ptr)
    dims[0] = 9
    assert np.asarray(tensor).tolist() == [[10, 6, 2], [11, 7, 3]]
    assert acl.aclGetViewShape(tensor) == ([2, 3], 0)
    np.asarray(tensor)[...] = 0
    assert np.asarray(tensor)[0, 0] == 10


@pytest.mark.parametrize(
    ("dims", "strides", "offset", "storage", "word"),
    [
        ([9], [1], 0, [8], "storage"),
        ([9], [1], 0, [100], "allocation"),
        ([4], [1], 5, None, "allocation"),
        ([4], [-1], 2, [8], "storage"),
        ([2], [1 << 62], 0, [1 << 62, 4], "allocation"),
        ([1 << 62, 1 << 62], [0, 0], 0, [8], "too many"),
        ([2, 2], [1], 0, [8], "strides"),
        ([2.0], [1], 0, [8], "viewDims[0]"),
        ([1] * 40, None, 0, [8], "rank"),
    ],
)
def test_a_view_must_lie_in_its_storage(dims, strides, offset, storage, word):
    assert (
        acl.aclCreateTensor(dims, acl.ACL_FLOAT, strides, offset, ND, storage, malloc(32)) is None
    )
    assert word in acl.aclGetRecentErrMsg()


def test_a_descriptor_keeps_its_format_and_storage_shape():
    for offset in (0, np.int64(0)):
        arguments = [2, 3], acl.ACL_FLOAT, [3, 1], offset, 1, [1, 6], malloc(24)
        tensor = acl.aclCreateTensor(*arguments)
        assert tensor._format is acl.ACL_FORMAT_NHWC and tensor._storage == (1, 6)
    assert tensor_at(malloc(4), [1])._storage is None


def test_the_shortcut_for_usual_descriptors_changes_nothing(monkeypatch):
    rng, ptr, freed = random.Random(0), malloc(256), malloc(8)
    acl.aclrtFree(freed)
    host, fixed = np.zeros((8, 8), np.float32), np.frombuffer(bytes(256), ml_dtypes.bfloat16)
    on_device = aclops.plan(aclops.cos, host, out=tensor_at(ptr, [8, 8])).outputs[0]
    memories = [ptr, ptr + 6, ptr + 200, ptr + 256, freed, 0, None, bytearray(64), on_device]
    memories += [host, host[2:], host.T, host[:, ::2], fixed, np.empty(32, object)]
    odd = [0, -1, True, 2.0, np.int64(2), 1 << 55, 1 << 62, 1 << 63, 1 << 130, None, "1"]

    def number(*usual):
        return rng.choice(odd if rng.random() < 0.04 else usual)

    def numbers(count, *usual):
        given = rng.choice([list, tuple])(number(*usual) for _ in range(count))
        return rng.choice([None, dict.fromkeys(given), [*given, 1], *[given] * 25])

    def outcome(arguments):
        if (tensor := acl.aclCreateTensor(*arguments)) is None:
            return acl.aclGetRecentErrMsg()
        found = {name: repr(value) for name, value in vars(tensor).items() if name != "_value"}
        array = tensor._value
        is_stored = array is not None and array.size
        return found, is_stored and (array.__array_interface__, array.dtype)

    cases = [
        (
            numbers(rank, 1, 2, 3), number(0, 0, 1, 9, 27, 13, 29), numbers(rank, 0, 1, 2, 9),
            number(0, 0, 3, 60), number(2, 2, 2, 0, 29), numbers(rng.randrange(3), 2, 5, 64),
            rng.choice(memories),
        )
        for rank in rng.choices([0, 1, 2, 3, 4, 33], k=4000)
    ]  # fmt: skip
    assert sum(descriptors.usual_tensor(*case) is not None for case in cases) > 100
    got = list(map(outcome, cases))
    monkeypatch.setattr(descriptors, "usual_tensor", lambda *_: None)
    for case, found in zip(cases, got, strict=True):
        assert found == outcome(case), case


def test_an_empty_tensor_needs_no_memory():
    empty = acl.aclCreateTensor([0, 3], acl.ACL_FLOAT, [3, 1], 0, ND, [0], None)
    run("aclnnCos", empty, empty)


@pytest.mark.parametrize("null", [None, 0])
def test_null_data_is_refused_only_by_an_operator(null):
    acl.aclGetRecentErrMsg()
    unused = acl.aclCreateTensor([1], acl.ACL_FLOAT, [1], 0, ND, [1], null)
    assert unused is not None and acl.aclGetRecentErrMsg() is None
    assert_refused(aclnn.aclnnInplaceCosGetWorkspaceSize(unused)[2], 161002, "null data")
    assert acl.aclDestroyTensor(unused) == 0


@pytest.mark.parametrize("how", ["now", "queued", "captured"])
def test_rows_are_copied_between_pitches(stream, how):
    source, wanted = np.arange(70, dtype=np.uint8).reshape(7, 10), np.zeros((7, 13), np.uint8)
    ptr = upload(wanted)
    arguments = ptr + 2, 13, source.ravel()[:64], 10, 4, 7, H2D
    if how == "captured":
        acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    if how == "now":
        assert acl.aclrtMemcpy2d(*arguments) == 0
    else:
        assert acl.aclrtMemcpy2dAsync(*arguments, stream) == 0
    if how == "captured":
        source += 1
        assert acl.aclmdlRIExecuteAsync(acl.aclmdlRICaptureEnd(stream)[0], stream) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0
    wanted[:, 2:6] = source[:, :4]
    assert (download(ptr, 91, np.uint8) == wanted.ravel()).all()


def test_bad_rows_are_refused():
    ptr, host = malloc(64), bytearray(64)
    for arguments, word in [
        ((ptr, 4, host, 8, 5, 2), "pitch of dst"),
        ((ptr, 8, host, 9, 8, 8), "src has only 64"),
        ((ptr, 1 << 63, host, 8, 8, 2), "dst has only 64"),
        ((ptr, 8, host, 8, 8, -1), "height"),
        ((ptr + 2, 8, ptr, 8, 4, 4), "overlap"),
        ((bytes(8), 8, ptr, 8, 8, 1), "read-only"),
    ]:
        assert_refused(acl.aclrtMemcpy2d(*arguments, H2D), 107000, word)
    assert acl.aclrtMemcpy2d(ptr + 4, 8, ptr, 8, 4, 8, H2D) == 0  # interleaved
    assert acl.aclrtMemcpy2d(None, 8, None, 8, 8, 0, H2D) == 0


def test_the_small_calls():
    names = "FLOAT", "BF16", "BOOL", "COMPLEX128", "FLOAT8_E5M2", "INT4", "DT_UNDEFINED"
    assert [acl.aclDataTypeSize(getattr(acl, f"ACL_{n}")) for n in names] == [4, 2, 1, 16, 1, 0, 0]
    assert acl.aclDataTypeSize(99) == 0 and "dataType" in acl.aclGetRecentErrMsg()
    exact = {1.0: 0x3C00, -0.0: 0x8000, 65504.0: 0x7BFF, 2.0**-24: 1, -np.inf: 0xFC00}
    for value, bits in exact.items():
        assert (acl.aclFloatToFloat16(value), acl.aclFloat16ToFloat(bits)) == (bits, value)
    rounded = 1 + 2.0**-11, 1 + 3 * 2.0**-11, 65520.0, 1e300
    assert [*map(acl.aclFloatToFloat16, rounded)] == [0x3C00, 0x3C02, 0x7C00, 0x7C00]
    assert np.isnan(acl.aclFloat16ToFloat(acl.aclFloatToFloat16(np.nan)))
    assert acl.aclFloat16ToFloat(1 << 16) == 0 and "16 bits" in acl.aclGetRecentErrMsg()
    assert acl.aclrtGetRunMode() == (acl.ACL_HOST, aclnn.ACLNN_SUCCESS)


def test_destroyed_descriptors_and_freed_memory_are_refused():
    ptr, out = upload(np.zeros(4, np.float32)), np.zeros(4, np.float32)
    destroyed, tensor = tensor_at(ptr, [4]), tensor_at(ptr, [4])
    _, executor, _ = phase_one("aclnnCos", tensor, out)
    assert acl.aclDestroyTensor(destroyed) == 0
    assert_refused(acl.aclDestroyTensor(destroyed), 107017, "destroyed")
    assert_refused(status_of("aclnnCos", destroyed, out), 161002, "self", "destroyed")
    acl.aclrtFree(ptr)
    assert_refused(status_of("aclnnCos", tensor, out), 161002, "freed")
    assert_refused(aclnn.aclnnCos(None, 0, executor, None), 107000, "freed")
    with pytest.raises(aclops.AclError, match="freed"):
        np.asarray(tensor)
    assert not out.any()


def test_a_list_destroys_its_members():
    tensor, scalar = tensor_at(malloc(4), [1]), acl.aclCreateScalar(1, acl.ACL_INT64)
    assert acl.aclDestroyTensorList(acl.aclCreateTensorList([tensor])) == 0
    assert acl.aclDestroyScalarList(acl.aclCreateScalarList([scalar])) == 0
    assert (acl.aclDestroyTensor(tensor), acl.aclDestroyScalar(scalar)) == (107017, 107017)
    assert acl.aclCreateTensorList([tensor]) is None


def test_scalars_and_arrays_check_their_values():
    for kind, good, bad in [
        ("Int", [1, -2], [1.5]),
        ("Float", [0.5], ["x"]),
        ("Bool", [True], [2]),
    ]:
        create, destroy = (getattr(acl, f"acl{verb}{kind}Array") for verb in ("Create", "Destroy"))
        assert create(bad) is None and create(None) is None
        handle = create(good)
        assert acl.aclDestroyTensor(handle) == 107017
        assert (destroy(handle), destroy(handle)) == (0, 107017)
    for value, dtype in [
        (256, acl.ACL_UINT8),
        (0.5, acl.ACL_INT32),
        (1j, acl.ACL_FLOAT),
        (None, 0),
    ]:
        assert acl.aclCreateScalar(value, dtype) is None
    assert "0.0999755859375" in repr(acl.aclCreateScalar(0.1, acl.ACL_FLOAT16))


def test_no_runtime_call_raises_for_a_wrong_type():
    calls = {name: getattr(acl, name) for name in acl.__all__}
    for name, function in calls.items():
        body = getattr(function, "__wrapped__", function)
        count = body.__code__.co_argcount if hasattr(body, "__code__") else 0
        for junk in (object(), "text", -7.5, 1 << 200, [[None]]) if count else ():
            if (name, junk) == ("aclFloatToFloat16", -7.5):
                continue
            result = function(*[junk] * count)
            is_neutral = name in ("aclDataTypeSize", "aclFloat16ToFloat", "aclFloatToFloat16")
            assert ((result[-1] if isinstance(result, tuple) else result) == 0) == is_neutral, name
            assert name in acl.aclGetRecentErrMsg()


def test_a_storage_may_be_counted_from_the_offset():
    data = np.arange(8, dtype=np.float32)
    tensor = acl.aclCreateTensor([3], acl.ACL_FLOAT, [1], 4, acl.ACL_FORMAT_ND, [3], data)
    assert np.asarray(tensor).tolist() == [4, 5, 6]
    assert acl.aclCreateTensor([3], acl.ACL_FLOAT, [1], 6, acl.ACL_FORMAT_ND, [3], data) is None
