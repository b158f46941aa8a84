"""`ACLOPS_DEVICES`, and the C API with several devices."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aclops import AclError, acl, aclnn, hccl
from aclops.core import launcher


@pytest.mark.parametrize(
    ("devices", "ranks", "count"),
    [("", None, 1), ("3", None, 3), ("64", "2", 64), ("", "4", 4), ("1", "4", 1), ("", "96", 64)],
)
def test_the_count(devices, ranks, count, monkeypatch):
    monkeypatch.setenv("ACLOPS_DEVICES", devices)
    monkeypatch.setenv("MPI_LOCALNRANKS", "5")
    if ranks:
        monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert (launcher.device_count(), launcher.local_ranks()) == (count, int(ranks or 5))


@pytest.mark.parametrize("text", ["0", "-1", "65", "1.5", "0,1", "all"])
def test_a_bad_count_is_named(text, monkeypatch):
    monkeypatch.setenv("ACLOPS_DEVICES", text)
    with pytest.raises(AclError, match=f"ACLOPS_DEVICES is '{text}', not an integer from 1 to 64"):
        launcher.device_count()


def test_the_c_api():
    settings = {"ACLOPS_DEVICES": "2", "PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, __file__], env=os.environ | settings, check=True, timeout=120)


def with_two_devices():
    def cos(source, target, stream, workspace=None):
        pair = [acl.aclCreateTensor([4], 0, [1], 0, 2, [4], data) for data in (source, target)]
        size, executor, _ = aclnn.aclnnCosGetWorkspaceSize(*pair)
        return aclnn.aclnnCos(workspace, 16 if workspace else size, executor, stream)

    assert acl.aclrtGetDeviceCount() == (2, 0)
    assert acl.aclrtSetDevice(2) == 107001 and "devices are 0 to 1" in acl.aclGetRecentErrMsg()
    free, first, stream = acl.aclrtGetMemInfo(0)[0], acl.aclrtMalloc(16, 0)[0], None
    other, host = acl.aclrtCreateStream()[0], acl.aclrtMallocHost(16)[0]
    assert (acl.aclrtSetDevice(1), acl.aclrtGetDevice()) == (0, (1, 0))
    second, values = acl.aclrtMalloc(16, 0)[0], np.arange(4, dtype=np.float32)
    assert acl.aclrtGetMemInfo(0)[0] == free - 48
    assert acl.aclrtMemcpy(first, 16, values, 16, 1) == 0
    assert acl.aclrtMemcpyAsync(second, 16, first, 16, 3, stream) == 0
    for mixed in [(first, second, stream), (second, second, other), (second, host, stream, first)]:
        assert cos(*mixed) == 107000 and "but the stream is on device" in acl.aclGetRecentErrMsg()
    assert cos(second, host, stream) == acl.aclrtSynchronizeDevice() == 0
    found = np.empty_like(values)
    assert acl.aclrtMemcpy(found, 16, host, 16, 0) == 0
    np.testing.assert_allclose(found, np.cos(values), rtol=1e-6)
    assert [acl.aclrtDeviceCanAccessPeer(0, peer)[0] for peer in (0, 1)] == [0, 1]
    assert acl.aclrtDeviceCanAccessPeer(0, 2)[1] == acl.aclrtDeviceEnablePeerAccess(2, 0) == 107001
    assert [acl.aclrtDeviceEnablePeerAccess(peer, 0) for peer in (0, 0, 1)] == [0, 0, 0]
    assert (cos(first, second, stream), cos(second, second, other)) == (0, 107000)
    assert (acl.aclrtDeviceDisablePeerAccess(0), cos(first, second, stream)) == (0, 107000)
    pool, props = acl.aclrtReserveMemAddress(4 << 20, 0, None, 0)[0], acl.aclrtPhysicalMemProp()
    assert acl.aclrtMapMem(pool, 2 << 20, 0, acl.aclrtMallocPhysical(2 << 20, props, 0)[0], 0) == 0
    assert (cos(pool, pool, stream), cos(pool, pool, other)) == (107000, 0)
    props.location.id = 1
    handle = acl.aclrtMallocPhysical(2 << 20, props, 0)[0]
    assert acl.aclrtMapMem(pool + (2 << 20), 2 << 20, 0, handle, 0) == 207000
    assert acl.aclrtFree(first) == acl.aclrtFree(second) == 0
    assert hccl.HcclCommInitAll(2, [0, 1])[1] and "one rank" in acl.aclGetRecentErrMsg()


if __name__ == "__main__":
    with_two_devices()
