"""A profiler with torch_npu's interface. It joins aclops's trace to PyTorch's of the host."""

from __future__ import annotations

import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path
from typing import Any, Self

import torch
from torch.profiler import ProfilerAction

from aclops.executor.files import write_whole
from aclops.executor.observers import Observer, observers
from aclops.executor.stream import Stream, live_streams
from aclops.executor.tasks import Task
from aclops.measure import trace
from aclops.measure.profiler import Profile
from aclops.npu import memory

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = Enum("ProfilerLevel", "Level_none Level0 Level1 Level2")
ExportType = Enum("ExportType", "Text Db")
AiCMetrics = Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB "
    "ResourceConflictRatio L2Cache MemoryAccess",
)
_MARK = "aclops: the start of the trace"  # by which the two clocks are aligned
_DEVICE_PID = 1 << 22  # past the ids of processes


def supported_activities() -> set[ProfilerActivity]:
    return set(ProfilerActivity)


def schedule(
    wait: int, active: int, warmup: int = 0, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], Any]:
    return torch.profiler.schedule(  # type: ignore[no-any-return]
        wait=wait, warmup=warmup, active=active, repeat=repeat, skip_first=skip_first
    )


class _ExperimentalConfig:
    """The trace has the same detail at every level. The rest asks for an NPU's own counters."""

    def __init__(self, profiler_level: Any = ProfilerLevel.Level0, **options: Any) -> None:
        served = AiCMetrics.AiCoreNone, ExportType.Text, [ExportType.Text]
        options.pop("data_simplification", None)  # there are no raw files to delete
        if lacking := [name for name, value in options.items() if value and value not in served]:
            warnings.warn(f"aclops's trace has nothing for {', '.join(lacking)}", stacklevel=2)


class _MemoryCounter(Observer):
    def __init__(self) -> None:
        self.samples: list[tuple[float, int, int, int]] = []

    def submitted(self, task: Task, stream: Stream | None) -> None:
        if stream is not None:
            usage = memory.usages[number := stream._device.number]
            self.samples.append((time.perf_counter(), number, usage.allocated, usage.reserved))


class _Window:
    """One stretch of recording."""

    def __init__(self, activities: set[ProfilerActivity], host_options: dict[str, bool]) -> None:
        self.host, self.device, self._counter = None, Profile(), _MemoryCounter()
        self._has_device = ProfilerActivity.NPU in activities
        if ProfilerActivity.CPU in activities:
            cpu = [torch.profiler.ProfilerActivity.CPU]
            self.host = torch.profiler.profile(activities=cpu, acc_events=True, **host_options)
            self.host.start()
        self.device.__enter__()
        with torch.profiler.record_function(_MARK):
            self._marked = time.perf_counter() - self.device._started().origin
        if host_options["profile_memory"]:
            observers.append(self._counter)

    def close(self) -> None:
        try:
            for stream in live_streams():
                stream._drain()
        finally:
            self.device.__exit__()
            if self._counter in observers:
                observers.remove(self._counter)
            if self.host:
                self.host.stop()
        self._host_entries = self._exported() if self.host else []

    def _exported(self) -> list[dict[str, Any]]:
        assert self.host
        with tempfile.TemporaryDirectory() as folder:
            self.host.export_chrome_trace(path := os.path.join(folder, "host.json"))
            return json.loads(Path(path).read_bytes())["traceEvents"]  # type: ignore[no-any-return]

    def entries(self) -> list[dict[str, Any]]:
        host, origin = self._host_entries, self.device._started().origin
        ends = (entry["ts"] + entry["dur"] for entry in host if entry.get("name") == _MARK)
        shift = next(ends, 1e6 * self._marked) - 1e6 * self._marked
        ours = list(trace.entries(self.device.events)) if self._has_device else []
        for when, number, allocated, reserved in self._counter.samples:
            sizes = {"allocated": allocated, "reserved": reserved}
            name = f"bytes on npu:{number}"
            ours.append({"ph": "C", "name": name, "ts": 1e6 * (when - origin), "args": sizes})
        ours = [entry | {"pid": _DEVICE_PID, "ts": entry.get("ts", 0) + shift} for entry in ours]
        return [*(entry for entry in host if entry.get("name") != _MARK), *ours]


class profile:
    """Records a `with` block, or the steps of it that `schedule` picks."""

    def __init__(
        self, *, activities: Iterable[Any] | None = None, schedule: Any = None,
        on_trace_ready: Any = None, record_shapes: bool = False, profile_memory: bool = False,
        with_stack: bool = False, with_flops: bool = False, with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
    ) -> None:  # fmt: skip
        self._activities = set(activities or ProfilerActivity)
        if unknown := self._activities - supported_activities():
            raise ValueError(f"{unknown} is not a torch_npu.profiler.ProfilerActivity")
        self._schedule = schedule or (lambda _: ProfilerAction.RECORD)
        self._host_options = {
            "record_shapes": record_shapes, "profile_memory": profile_memory,
            "with_stack": with_stack, "with_flops": with_flops, "with_modules": with_modules,
        }  # fmt: skip
        self.on_trace_ready, self.step_num = on_trace_ready, 0
        self._metadata: dict[str, Any] = {}
        self._open: _Window | None = None
        self._closed: _Window | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        recording = ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE
        if self._schedule(self.step_num) not in recording:
            self.stop()
        elif self._open is None:
            self._open = _Window(self._activities, self._host_options)

    def stop(self) -> None:
        window, self._open = self._open, None
        if window:
            window.close()
            self._closed = window
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def step(self) -> None:
        if self._schedule(self.step_num) == ProfilerAction.RECORD_AND_SAVE:
            self.stop()
        self.step_num += 1
        self.start()

    def add_metadata(self, key: str, value: str) -> None:
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        self._metadata[key] = json.loads(value)

    def _finished(self) -> _Window:
        if self._closed is None:
            raise RuntimeError("the profiler has finished no recording")
        return self._closed

    def table(self, rows: int | None = 20) -> str:
        """The device's steps that took longest."""
        return self._finished().device.table(rows)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        content = {**self._metadata, "traceEvents": self._finished().entries()}
        write_whole(path, json.dumps(content, separators=(",", ":")).encode())


def tensorboard_trace_handler(
    dir_name: str | None = None, worker_name: str | None = None, analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:  # fmt: skip
    """Writes each trace in a folder of its own. No analysis follows, to skip or to wait for."""

    def write(profiler: profile) -> None:
        worker = worker_name or f"{os.uname().nodename}_{os.getpid()}"
        run = Path(dir_name or ".", f"{worker}_{time.time_ns()}_ascend_pt")
        folder = run / "ASCEND_PROFILER_OUTPUT"
        folder.mkdir(parents=True)
        profiler.export_chrome_trace(folder / "trace_view.json")

    return write
