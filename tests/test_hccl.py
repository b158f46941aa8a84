"""The collectives: in a world of one here, and in one launch each of two and of four ranks."""

import copy
import json
import os
import pickle
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
from ranks import fused, groups, primitives, training, transfers  # noqa: F401
from ranks.common import FP32, SCENARIOS, SUM, data, fails, ok, same, still_works
from support.mpi import mpiexec

import aclops
from aclops import acl, hccl
from aclops.core.dtypes import FLOAT16
from aclops.hccl.fold import fold, fold_program


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_world_of_one(name):
    SCENARIOS[name](hccl.world(), 0, 1)


@pytest.mark.parametrize("size", [2, pytest.param(4, marks=pytest.mark.exhaustive)])
def test_several_ranks(size, tmp_path):
    launch = mpiexec(size, "-m", "ranks", tmp_path)
    assert launch.returncode == 0, launch.stdout + launch.stderr
    for rank in range(size):
        assert (tmp_path / str(rank)).read_text().split() == list(SCENARIOS)


def test_one_rank_makes_the_token_while_the_others_wait_for_it(tmp_path):
    """Two of three meet, so they must find its maker by the token."""
    code = """if True:
        import os, pathlib, sys, time
        from aclops import hccl
        process = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
        if process == 2:
            (draft := pathlib.Path(sys.argv[1] + "~")).write_bytes(hccl.HcclGetRootInfo()[0])
            draft.rename(sys.argv[1])
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.02)
        if process:
            token = pathlib.Path(sys.argv[1]).read_bytes()
            assert hccl.HcclCommInitRootInfo(2, token, 2 - process)[1] == 0
        hccl.world()
    """
    launch = mpiexec(3, "-c", code, tmp_path / "token", timeout=60)
    assert launch.returncode == 0, launch.stdout + launch.stderr


def test_an_uncaught_exception_ends_all_the_ranks():
    code = """if True:
        from mpi4py import MPI
        from aclops import hccl
        assert MPI.COMM_WORLD.rank, "a bug on one rank"
        hccl.world()
    """
    launch = mpiexec(2, "-c", code, timeout=60)
    assert launch.returncode and "ACLOPS_HCCL_TIMEOUT" not in launch.stderr


def test_a_set_up_that_its_host_never_joins_does_not_spoil_the_exit():
    code = """if True:
        import time
        from mpi4py import MPI
        from aclops import hccl
        if MPI.COMM_WORLD.rank:
            assert hccl.HcclCommInitRootInfo(2, hccl.HcclGetRootInfo()[0], 1) == (None, 107019)
        MPI.COMM_WORLD.Barrier()
        time.sleep(MPI.COMM_WORLD.rank)
        print("ended")
    """
    launch = mpiexec(2, "-c", code, timeout=60, ACLOPS_HCCL_TIMEOUT="0.1")
    assert (launch.returncode, launch.stdout.count("ended")) == (0, 2), (
        launch.stdout + launch.stderr
    )


@pytest.mark.parametrize("last_line", ["", "from mpi4py import MPI; MPI.Finalize()"])
def test_queued_transfers_finish_at_exit(last_line, tmp_path):
    """Then each waits for a call that the other never makes, which must not hold the exit."""
    code = """if True:
        import sys, time
        import numpy as np
        from aclops import acl, hccl
        comm, FP32 = hccl.world(), hccl.HCCL_DATA_TYPE_FP32
        rank = hccl.HcclGetRankId(comm)[0]
        x = np.memmap(f"{sys.argv[1]}/{rank}", np.float32, "w+", shape=100_000)
        x[:] = rank + 1
        acl.aclrtLaunchHostFunc(None, time.sleep, 0.2)
        assert not hccl.HcclAllReduce(x, x, x.size, FP32, hccl.HCCL_REDUCE_SUM, comm, None)
        if rank:
            assert not hccl.HcclSend(x, x.size, FP32, 0, comm, None)
        else:
            assert not hccl.HcclBroadcast(x, x.size, FP32, 1, comm, None)
    """
    code = code.rstrip(" ") + last_line
    launch = mpiexec(2, "-c", code, tmp_path, timeout=60, ACLOPS_HCCL_TIMEOUT="600")
    assert launch.returncode == 0, launch.stderr
    for rank in "01":
        same(np.fromfile(tmp_path / rank, np.float32), np.full(100_000, 3, np.float32))


def test_ranks_share_the_cores():
    code = "import os, aclops; os.write(1, b'%d ' % aclops.get_num_threads())"
    counts = mpiexec(2, "-c", code, ACLOPS_NUM_THREADS="").stdout.split()
    assert len(counts) == 2 and sum(map(int, counts)) <= max(2, len(os.sched_getaffinity(0)))
    assert mpiexec(2, "-c", code, ACLOPS_NUM_THREADS="5").stdout.split() == ["5", "5"]


def test_a_bound_rank_knows_the_cores_of_its_launcher():
    code = """if True:
        import os
        from aclops.core import launcher
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(launcher.local_ranks(), *sorted(launcher.cores()))
    """
    found = mpiexec(1, "-c", code).stdout.split()
    assert list(map(int, found)) == [1, *sorted(os.sched_getaffinity(0))]


@pytest.mark.exhaustive
def test_transfers_past_2_gigabytes():
    code = """if True:
        import numpy as np
        from aclops import hccl
        from ranks.common import SUM, done
        comm, n, BYTES = hccl.world(), 2**31 + 8, hccl.HCCL_DATA_TYPE_UINT8
        rank = hccl.HcclGetRankId(comm)[0]
        x = np.full(n, rank + 1, np.uint8)
        done((hccl.HcclRecv if rank else hccl.HcclSend)(x, n, BYTES, 1 - rank, comm, None))
        assert x.min() == x.max() == 1
        done(hccl.HcclAllReduce(x, x, n, BYTES, SUM, comm, None))
        assert x.min() == x.max() == 2
        x += rank
        done(hccl.HcclBroadcast(x, n, BYTES, 1, comm, None))
        assert x.min() == x.max() == 3
    """
    launch = mpiexec(2, "-c", code)
    assert launch.returncode == 0, launch.stderr


def test_copies_and_pickles():
    for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match="communicator cannot be copied"):
            duplicate(hccl.world())
    for name in hccl.__all__:
        assert pickle.loads(pickle.dumps(getattr(hccl, name))) == getattr(hccl, name)
    token = pickle.loads(pickle.dumps(hccl.HcclGetRootInfo()))[0]
    still_works(hccl.HcclCommInitRootInfo(1, token, 0)[0], 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rank_tables(encoding, tmp_path):
    def start(rank_id):
        table = {"server_list": [{"name": "Zürich", "device": [{"rank_id": rank_id}]}]}
        (tmp_path / "table").write_text(json.dumps(table, ensure_ascii=False) + "\r\n", encoding)
        return hccl.HcclCommInitClusterInfoConfig(tmp_path / "table", 0, None)

    for good in (0, "0"):
        still_works(start(good)[0], 1)
    for bad in (0.5, False, None, "first"):
        fails(start(bad)[1], f"a 'rank_id' is {bad!r}")


def test_without_mpi4py():
    code = """if True:
        import os, sys
        sys.modules["mpi4py"] = None
        from aclops import acl, hccl
        assert hccl.HcclGetRankSize(hccl.world()) == (1, 0)
        os.environ.update(PMI_RANK="0", PMI_SIZE="2")
        assert hccl.HcclCommInitRootInfo(2, hccl.HcclGetRootInfo()[0], 0) == (None, 207000)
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

    @aclops.static
    def transfer(x):
        fails(hccl.HcclAllReduce(x, x, 8, FP32, SUM, comm, None), "compiled function")

    same(aclops.compile(lambda x: transfer(x) or -x)(X), -X)
    with pytest.raises(aclops.AclError, match="HcclAllReduce, which may have state"):
        aclops.compile(lambda x: hccl.HcclAllReduce(x, x, 8, FP32, SUM, comm, None))(X)
