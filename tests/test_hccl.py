"""The collectives: in a world of one here, and in one launch each of two and of four ranks."""

import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
from ranks import groups, primitives, training, transfers  # noqa: F401
from ranks.common import FP32, SCENARIOS, SUM, data, fails, ok, same, still_works
from support.mpi import mpiexec

import aclops
from aclops import acl, hccl
from aclops.core.dtypes import FLOAT16
from aclops.hccl.fold import fold, fold_program


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_world_of_one(name):
    SCENARIOS[name](hccl.world(), 0, 1)


@pytest.mark.parametrize("size", [2, 4])
def test_several_ranks(size, tmp_path):
    launch = mpiexec(size, "-m", "ranks", tmp_path)
    assert launch.returncode == 0, launch.stdout + launch.stderr
    for rank in range(size):
        assert (tmp_path / str(rank)).read_text().split() == list(SCENARIOS)


def test_an_uncaught_exception_ends_all_the_ranks():
    code = """if True:
        from mpi4py import MPI
        from aclops import hccl
        assert MPI.COMM_WORLD.rank, "a bug on one rank"
        hccl.world()
    """
    launch = mpiexec(2, "-c", code, timeout=60)
    assert launch.returncode and "ACLOPS_HCCL_TIMEOUT" not in launch.stderr


def test_without_mpi4py():
    code = """if True:
        import os, sys
        sys.modules["mpi4py"] = None
        from aclops import acl, hccl
        assert hccl.HcclGetRankSize(hccl.world()) == (1, 0)
        os.environ.update(PMI_RANK="0", PMI_SIZE="2")
        assert hccl.HcclGetRootInfo() == (None, 207000)
        assert "aclops[mpi]" in acl.aclGetRecentErrMsg()
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_many_ranks_are_summed_in_order_and_rounded_once():
    pieces = [data(rank, 77, np.float16) for rank in range(19)]
    want = reduce(np.add, (piece.astype(np.float32) for piece in pieces)).astype(np.float16)
    fold(fold_program(FLOAT16, SUM, 19, 2 * 77), pieces[3], pieces)
    same(pieces[3], want)


X = np.ones(8, np.float32)
SEND, RECV = hccl.HCCL_SEND, hccl.HCCL_RECV


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("AllReduce", (None, X, 8, FP32, SUM), "sendBuf is null"),
        ("AllReduce", (X, 4096, 8, FP32, SUM), "not in a live allocation"),
        ("AllReduce", (X, bytes(32), 8, FP32, SUM), "recvBuf is read-only"),
        ("AllReduce", (X[::2], X, 4, FP32, SUM), "not C-contiguous"),
        ("AllReduce", (X, X, 1 << 62, FP32, SUM), "has 32 bytes"),
        ("AllReduce", (X, X, -1, FP32, SUM), "count is -1"),
        ("AllReduce", (X, X, 8.0, FP32, SUM), "not an integer"),
        ("AllReduce", (X, X, 8, 13, SUM), "dataType is 13"),
        ("AllReduce", (X, X, 8, acl.ACL_FLOAT, SUM), "must be an HcclDataType"),
        ("AllReduce", (X, X, 2, 12, SUM), "not reduced"),
        ("AllReduce", (X, X, 8, FP32, 4), "op is 4"),
        ("Reduce", (X, X, 8, FP32, SUM, 1), "root is 1"),
        ("Broadcast", (X, 8, FP32, -1), "root is -1"),
        ("AllGatherV", (X, 2, X, [3], [0], FP32), "expects 3"),
        ("AllGatherV", (X, 2, X, [2], [7], FP32), "9 elements"),
        ("AllGatherV", (X, 2, X, [2, 2], [0], FP32), "recvCounts has 2 entries"),
        ("ReduceScatterV", (X, None, [0], X, 2, FP32, SUM), "not a sequence"),
        ("AlltoAll", (X, 2, FP32, X, 2, 2), "must be the sendType"),
        ("Send", (X, 8, FP32, 1), "destRank is 1"),
        ("Recv", (X, 8, FP32, 0), "the peer is this rank"),
        ("BatchSendRecv", ([(SEND, X, 8, FP32)], 1), "must have 5"),
        ("BatchSendRecv", ([(SEND, X, 8, FP32, 0), (RECV, X, 8, FP32, 0)] * 2, 4), "overlap"),
    ],
)
def test_bad_transfers(name, arguments, words):
    fails(getattr(hccl, f"Hccl{name}")(*arguments, hccl.world(), None), f"Hccl{name}: ", words)
    still_works(hccl.world(), 1)


def test_bad_set_up(tmp_path, monkeypatch):
    token, comm = hccl.HcclGetRootInfo()[0], hccl.world()
    assert len(token) == hccl.HCCL_ROOT_INFO_BYTES == 4108
    fails(hccl.HcclCommInitRootInfo(2, token, 0)[1], "nRanks is 2", "mpiexec")
    fails(hccl.HcclCommInitRootInfoConfig(1, token, 0, {"size": 1})[1], "config must be null")
    fails(hccl.HcclCommInitAll(2, [0, 1])[1], "the only device is 0")
    fails(hccl.HcclCommInitClusterInfoConfig(tmp_path, 0, None)[1], "rankTable")
    fails(hccl.HcclCreateSubCommConfig(comm, 1, [0], 0, 1, None)[1], "subRank is 1")
    assert hccl.HcclAllReduce(X, X, 8, FP32, SUM, None, None) == 107017
    assert hccl.HcclAllReduce(X, X, 8, FP32, SUM, comm, comm) == 107017
    monkeypatch.setenv("ACLOPS_HCCL_TIMEOUT", "soon")
    fails(hccl.HcclCommInitRootInfo(1, token, 0)[1], "ACLOPS_HCCL_TIMEOUT")


def test_graphs_refuse_transfers():
    comm, stream = hccl.world(), aclops.Stream()
    ok(acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL))
    fails(hccl.HcclAllReduce(X, X, 8, FP32, SUM, comm, stream), "capturing")
    ok(acl.aclmdlRICaptureEnd(stream)[1])

    @aclops.compile
    def step(x):
        fails(hccl.HcclAllReduce(x, x, 8, FP32, SUM, comm, None), "compiled function")
        return -x

    same(step(X), -X)
