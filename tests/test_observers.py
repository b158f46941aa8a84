"""The hook that the checker and the profiler share."""

import numpy as np
import pytest

import aclops
from aclops import acl, aclnn
from aclops.executor.observers import Observer, observers


class Log(Observer):
    by_stage = True

    def __init__(self):
        self.seen = []

    def submitted(self, task, stream):
        self.seen.append(("submitted", task.name, stream))

    def run(self, task, stream, proceed):
        self.seen.append(("run", task.name, stream))
        proceed()

    def run_stage(self, launch, number, proceed):
        self.seen.append(number)
        proceed()


@pytest.fixture
def seen():
    observers.append(log := Log())
    yield log.seen
    observers.remove(log)


def test_every_front_is_seen(seen, stream):
    x, out = np.ones(8, np.float32), np.empty(8, np.float32)

    def twice(name, stream):
        return [("submitted", name, stream), ("run", name, stream), 0]

    @aclops.compile
    def fused(x):
        return aclops.cos(x)

    aclops.cos(x)
    aclops.plan(aclops.cos, x).run()
    fused(x)
    aclnn.aclnnCos(None, *aclnn.aclnnCosGetWorkspaceSize(x, out)[:2], stream)
    stream.synchronize()
    assert seen == 2 * twice("cos", None) + twice("fused", None) + twice("aclnnCos", stream)
    assert np.allclose(out, np.cos(x))


def test_a_replay_runs_part_by_part_and_stage_by_stage(seen, stream):
    x = np.arange(8, dtype=np.float32)
    acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    aclops.add(x[:-1], x[:-1], out=x[1:], stream=stream)  # the overlap takes a second stage
    graph, _ = acl.aclmdlRICaptureEnd(stream)
    for _ in range(2):
        acl.aclmdlRIExecuteAsync(graph, stream)
    stream.synchronize()
    ran = [entry for entry in seen if isinstance(entry, int) or entry[0] == "run"]
    assert ran == 2 * [("run", "the graph", stream), ("run", "add", stream), 0, 1]
    assert x.tolist() == [0, 0, 0, 4, 8, 12, 16, 20]


def test_a_fault_is_reported_as_without_an_observer(seen, stream):
    x, index = np.ones(4, np.float32), np.array([9])
    with pytest.raises(aclops.AclError, match=r"^index_select: (?!index_select).*9"):
        aclops.index_select(x, 0, index)
    aclops.index_select(x, 0, index, stream=stream)
    with pytest.raises(aclops.AclError, match=r"^index_select: .*9"):
        stream.synchronize()
