"""Reserved addresses, physical memory, and the mappings between them."""

import os
import random
import threading

import numpy as np
import pytest
from support.device import held
from support.phases import assert_refused, phase_one

import aclops
from aclops import acl, aclnn

PROP, G = acl.aclrtPhysicalMemProp(), 2 << 20
TO_DEVICE, TO_HOST = acl.ACL_MEMCPY_HOST_TO_DEVICE, acl.ACL_MEMCPY_DEVICE_TO_HOST


def reserve(granules):
    ptr, status = acl.aclrtReserveMemAddress(granules * G, 0, None, 1)
    assert status == 0
    return ptr


def physical(granules=1):
    handle, status = acl.aclrtMallocPhysical(granules * G, PROP, 0)
    assert status == 0
    return handle


def mapped(ptr, handle=None):
    handle = handle or physical()
    assert acl.aclrtMapMem(ptr, G, 0, handle, 0) == 0
    return handle


def put(ptr, values):
    return acl.aclrtMemcpy(ptr, values.nbytes, values, values.nbytes, TO_DEVICE)


def get(ptr, count=8):
    values = np.empty(count, np.float32)
    assert acl.aclrtMemcpy(values, values.nbytes, ptr, values.nbytes, TO_HOST) == 0
    return values


def floats(ptr, count=8):
    return acl.aclCreateTensor([count], acl.ACL_FLOAT, None, 0, acl.ACL_FORMAT_ND, None, ptr)


def cos(tensor, stream):
    size, executor, _ = phase_one("aclnnInplaceCos", tensor)
    return aclnn.aclnnInplaceCos(None, size, executor, stream)


def free_bytes():
    return acl.aclrtGetMemInfo(acl.ACL_HBM_MEM)[0]


X = np.arange(8, dtype=np.float32)


@pytest.fixture(autouse=True)
def _finalised():
    yield
    acl.aclFinalize()


def test_a_pool_grows_as_ggmls_does(stream):
    option = acl.ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED
    assert acl.aclrtMemGetAllocationGranularity(PROP, option) == (G, 0)
    room = free_bytes()
    pool, status = acl.aclrtReserveMemAddress(room - 123, 0, None, 1)
    assert (status, pool % G, free_bytes()) == (0, 0, room)
    handles, seam = [mapped(pool)], pool + G - 16
    assert floats(seam) is None and "allocation" in acl.aclGetRecentErrMsg()
    handles.append(mapped(pool + G))
    assert free_bytes() == room - 2 * G
    assert put(seam, X) == cos(floats(seam), stream) == acl.aclrtSynchronizeStream(stream) == 0
    np.testing.assert_allclose(get(seam), np.cos(X), atol=1e-6)
    assert acl.aclrtUnmapMem(pool) == acl.aclrtUnmapMem(pool + G) == 0
    assert [*map(acl.aclrtFreePhysical, handles), acl.aclrtReleaseMemAddress(pool)] == [0, 0, 0]
    assert free_bytes() == room


def test_contents_belong_to_the_handle():
    pool, handle, room = reserve(4), physical(2), free_bytes()
    assert acl.aclrtMapMem(pool, 2 * G, 0, handle, 0) == put(pool + G, X) == 0
    assert acl.aclrtUnmapMem(pool) == acl.aclrtMapMem(pool + 3 * G, G, G, handle, 0) == 0
    assert (acl.aclrtFreePhysical(handle), free_bytes()) == (0, room)
    assert (get(pool + 3 * G) == X).all()
    assert (acl.aclrtUnmapMem(pool + 3 * G), free_bytes()) == (0, room + 2 * G)


def test_only_what_lies_in_an_ended_mapping_is_refused(stream):
    pool = reserve(2)
    mapped(pool), (second := mapped(pool + G))
    seam = pool + G - 16
    inside, across = floats(pool), floats(seam)
    assert put(pool, X) == put(seam, X) == 0
    _, executor, _ = phase_one("aclnnInplaceCos", across)
    acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    cos(across, stream)
    graph, _ = acl.aclmdlRICaptureEnd(stream)
    assert acl.aclrtUnmapMem(pool + G) == cos(inside, stream) == 0
    assert_refused(aclnn.aclnnInplaceCosGetWorkspaceSize(across)[2], 161002, "freed")
    assert_refused(aclnn.aclnnInplaceCos(None, 0, executor, stream), 107000, "freed")
    assert_refused(acl.aclmdlRIExecuteAsync(graph, stream), 107000, "freed")
    assert_refused(put(seam, X), 107000, "16 bytes")
    with pytest.raises(aclops.AclError, match="freed"):
        np.asarray(across)
    mapped(pool + G, second)
    assert acl.aclmdlRIExecuteAsync(graph, stream) == acl.aclrtSynchronizeStream(stream) == 0
    np.testing.assert_allclose([np.asarray(across), get(pool)], [np.cos(X)] * 2, atol=1e-6)


@pytest.mark.parametrize("is_captured", [False, True])
def test_queued_work_keeps_its_memory(stream, is_captured):
    pool, out = reserve(1), np.zeros_like(X)
    handle = mapped(pool)
    put(pool, X)
    with held(stream):
        if is_captured:
            acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
        assert acl.aclrtMemcpyAsync(out, 32, pool, 32, TO_HOST, stream) == 0
        if is_captured:
            assert acl.aclmdlRIExecuteAsync(acl.aclmdlRICaptureEnd(stream)[0], stream) == 0
        assert acl.aclrtUnmapMem(pool) == acl.aclrtFreePhysical(handle) == 0
        assert acl.aclrtReleaseMemAddress(pool) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0 and (out == X).all()


def test_a_new_mapping_waits_for_work_on_the_old(stream):
    pool, out = reserve(1), np.zeros_like(X)
    mapped(pool), put(pool, X)
    other = threading.Thread(target=lambda: (mapped(pool), put(pool, -X)))
    with held(stream):
        acl.aclrtMemcpyAsync(out, 32, pool, 32, TO_HOST, stream)
        assert acl.aclrtUnmapMem(pool) == 0
        other.start()
        other.join(0.05)
    other.join()
    assert (out == X).all() and (get(pool) == -X).all()


def test_misuse_is_refused():
    pool, spare, dead = reserve(4), physical(2), physical()
    used, plain = mapped(pool + G), acl.aclrtMalloc(2 * G, 0)[0]
    acl.aclrtFreePhysical(dead)
    elsewhere = acl.aclrtPhysicalMemProp(location=acl.aclrtMemLocation(id=9))
    for call, status, word in [
        (lambda: acl.aclrtMapMem(pool + 4096, G, 0, spare, 0), 107000, "multiple"),
        (lambda: acl.aclrtMapMem(pool, 0, 0, spare, 0), 107000, "size"),
        (lambda: acl.aclrtMapMem(pool, 2 * G, 0, spare, 0), 107000, "mapped already"),
        (lambda: acl.aclrtMapMem(pool + 3 * G, 2 * G, 0, spare, 0), 107000, "reservation"),
        (lambda: acl.aclrtMapMem(plain + -plain % G, G, 0, spare, 0), 107000, "reservation"),
        (lambda: acl.aclrtMapMem(pool, G, 2 * G, spare, 0), 107000, "not in"),
        (lambda: acl.aclrtMapMem(pool, G, 0, spare, 1), 107000, "flags"),
        (lambda: acl.aclrtMapMem(pool, G, 0, dead, 0), 107017, "destroyed"),
        (lambda: acl.aclrtMapMem(pool, G, 0, None, 0), 107017, "handle"),
        (lambda: acl.aclrtMapMem(pool, G, 0, used, 0), 207000, "one address"),
        (lambda: acl.aclrtUnmapMem(pool), 107000, "mapping"),
        (lambda: acl.aclrtFree(pool + G), 107000, "aclrtUnmapMem"),
        (lambda: acl.aclrtFreePhysical(dead), 107017, "destroyed"),
        (lambda: acl.aclrtReleaseMemAddress(pool), 107000, "still mapped"),
        (lambda: acl.aclrtReleaseMemAddress(plain), 107000, "reservation"),
        (lambda: acl.aclrtMemset(pool, 1, 0, 1), 107000, "allocation"),
        (lambda: acl.aclrtMemset(pool + G, G + 1, 0, G + 1), 107000, "only"),
        (lambda: acl.aclrtMallocPhysical(100, PROP, 0)[1], 107000, "multiple"),
        (lambda: acl.aclrtMallocPhysical(1 << 60, PROP, 0)[1], 207001, "available"),
        (lambda: acl.aclrtMallocPhysical(G, None, 0)[1], 107000, "prop"),
        (lambda: acl.aclrtMallocPhysical(G, elsewhere, 0)[1], 107001, "location.id"),
        (lambda: acl.aclrtReserveMemAddress(1 << 62, 0, None, 0)[1], 207001, "addresses"),
        (lambda: acl.aclrtReserveMemAddress(1 << 64, 0, None, 0)[1], 207001, "addresses"),
        (lambda: acl.aclrtReserveMemAddress(G, 3, None, 0)[1], 107000, "alignment"),
        (lambda: acl.aclrtReserveMemAddress(G, 0, pool, 0)[1], 107000, "hint"),
    ]:
        assert_refused(call(), status, word)


def test_finalising_frees_it_all():
    acl.aclFinalize()
    room, pool = free_bytes(), reserve(2)
    handles = mapped(pool), physical()
    assert (acl.aclFinalize(), free_bytes()) == (0, room)
    assert [*map(acl.aclrtFreePhysical, handles)] == [107017] * 2
    assert put(pool, X) == acl.aclrtReleaseMemAddress(pool) == 107000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_cannot_write_to_its_parent():
    pool = reserve(1)
    mapped(pool), put(pool, X)
    if not (child := os.fork()):
        os._exit(put(pool, -X) != 107000)
    assert os.waitpid(child, 0)[1] == 0 and (get(pool) == X).all()


def test_random_mappings_agree_with_a_model():
    rng, pool = random.Random(0), reserve(6)
    spare, slots = [physical() for _ in range(6)], [None] * 6
    marks = {}
    for step in range(200):
        k = rng.randrange(6)
        if slots[k]:
            assert acl.aclrtUnmapMem(pool + k * G) == 0
            spare.append(slots[k])
            slots[k] = None
        else:
            slots[k] = handle = mapped(pool + k * G, spare.pop(rng.randrange(len(spare))))
            assert handle not in marks or get(pool + k * G)[0] == marks[handle]
            marks[handle] = step
            put(pool + k * G, X + step)
        first, last = sorted(rng.choices(range(6), k=2))
        tensor = floats(pool + first * G, (last + 1 - first) * G // 4)
        assert (tensor is not None) == all(slots[first : last + 1])


def test_the_checker_follows_mappings(stream):
    with pytest.raises(aclops.HazardError) as caught, aclops.check():
        pool = reserve(2)
        first = mapped(pool)
        put(pool, X), acl.aclrtUnmapMem(pool), mapped(pool + G, first)
        assert (get(pool + G) == X).all()
        mapped(pool)
        get(pool)  # other memory than was written there
        acl.aclrtMemsetAsync(pool + G, 8, 0, 8, stream)
        acl.aclrtUnmapMem(pool + G), acl.aclrtFreePhysical(first)
        acl.aclFinalize()
    found = [(h.kind, h.operations[0].name) for h in caught.value.hazards]
    assert sorted(found) == [
        ("freed", "aclrtMemsetAsync"),
        ("leak", "aclrtMallocPhysical"),
        ("leak", "aclrtMapMem"),
        ("leak", "aclrtReserveMemAddress"),
        ("unwritten", "aclrtMapMem"),
    ]
