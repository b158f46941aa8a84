"""The default thread count and the memory limit, under control groups and launchers."""

import os

import pytest

from aclops.codegen import threads
from aclops.core import cgroup, launcher
from aclops.executor.memory import capacity

GIB = 1 << 30


@pytest.fixture
def machine(monkeypatch):
    """It has 64 cores, and the files that a test puts in the dictionary."""
    files = {}
    monkeypatch.setattr(cgroup, "_text", lambda path: files.get(str(path), ""))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "environ", {})
    return files


def limits(files, groups, contents):
    files["/proc/self/cgroup"] = groups
    files |= {f"/sys/fs/cgroup/{path}": f"{text}\n" for path, text in contents.items()}
    return threads._usable_cores(), capacity.__wrapped__()


def test_the_tightest_limit_on_the_way_to_the_root_holds(machine):
    contents = {
        "a/b:c/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "800000 100000",
        "a/b:c/memory.max": 2 * GIB, "a/memory.max": "max", "memory.max": GIB,
        "other/cpu.max": "100000 100000", "other/memory.max": 1,
    }  # fmt: skip
    assert limits(machine, "0::/a/b:c\n", contents) == (3, GIB)


def test_version_1(machine):
    contents = {
        "cpu/a/b/cpu.cfs_quota_us": -1, "cpu/a/b/cpu.cfs_period_us": 100000,
        "cpu/a/cpu.cfs_quota_us": 200000, "cpu/a/cpu.cfs_period_us": 50000,
        "memory/m/memory.limit_in_bytes": GIB, "memory/memory.limit_in_bytes": (1 << 63) - 4096,
    }  # fmt: skip
    groups = "5:cpuset:/x\n4:cpu,cpuacct:/a/b\n3:memory:/m\n1:name=systemd:/s\n0::/s\n"
    assert limits(machine, groups, contents) == (4, GIB)


def test_without_limits(machine):
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert limits(machine, "", {}) == (64, total)


@pytest.mark.parametrize(
    ("environment", "bound_to", "quota", "wanted"),
    [
        ({"MPI_LOCALNRANKS": "4"}, 64, "max", 16),
        ({"MPI_LOCALNRANKS": "100"}, 64, "max", 1),
        ({"MPI_LOCALNRANKS": "4"}, 16, 800000, 2),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 16, "max", 16),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 1, "max", 1),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 32, "max", 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),2", "SLURM_NODEID": "1"}, 64, "max", 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),2", "SLURM_NODEID": "2"}, 64, "max", 32),
        ({"SLURM_TASKS_PER_NODE": "8", "SLURM_NODEID": "0"}, 64, "max", 64),  # a batch script
    ],
)
def test_a_rank_takes_its_share(machine, monkeypatch, environment, bound_to, quota, wanted):
    os.environ.update(environment)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(bound_to))
    monkeypatch.setattr(launcher, "cores", lambda: set(range(64)))
    assert limits(machine, "0::/\n", {"cpu.max": f"{quota} 100000"})[0] == wanted
