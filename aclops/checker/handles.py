"""The allocations, descriptors, executors, streams and events that have been made and not ended."""

from __future__ import annotations

from collections import Counter

from aclops.acl.streams import Event
from aclops.checker.reports import Findings, Operation, here
from aclops.executor.descriptors import Descriptor
from aclops.executor.executor import Executor
from aclops.executor.memory import Allocation
from aclops.executor.stream import Stream
from aclops.executor.virtual import Mapping, Physical, Reservation

Origin = tuple[str, Operation]  # what is wrong if it stays, and the call that made it


def phase_one_of(executor: Executor) -> str | None:
    """None for an executor of the Python API, which needs no destroying."""
    if not executor._arguments:
        return None
    name = executor._call.name
    return name + ("GetWorkspaceSize" if name.startswith("aclnn") else ".get_workspace_size")


def _origin(handle: object) -> Origin | None:
    if isinstance(handle, Reservation):
        what = f"a reservation of {handle.size} bytes was not released"
        return what, here("aclrtReserveMemAddress")
    if isinstance(handle, Mapping):
        return f"a mapping of {handle.size} bytes was not unmapped", here("aclrtMapMem")
    if isinstance(handle, Physical):
        what = f"physical memory of {handle._size} bytes was not freed"
        return what, here("aclrtMallocPhysical")
    if isinstance(handle, Allocation):
        what = f"an allocation of {handle.size} bytes was not freed"
        return what, here("aclrtMallocHost" if handle.is_host else "aclrtMalloc")
    if isinstance(handle, Descriptor):
        kind = type(handle).__name__
        return f"an acl{kind} descriptor was not destroyed", here(f"aclCreate{kind}")
    if isinstance(handle, Stream):
        return "a stream was not destroyed", here("aclrtCreateStream")
    if isinstance(handle, Event):
        return "an event was not destroyed", here("aclrtCreateEvent")
    if isinstance(handle, Executor) and (name := phase_one_of(handle)):
        return "an executor was neither spent by a launch nor destroyed", here(name)
    return None


class Handles:
    """One that Python has collected is still a leak in C."""

    def __init__(self) -> None:
        self._live: dict[int, Origin] = {}
        self._collected: Counter[Origin] = Counter()
        self._streams: dict[int, Stream] = {}  # only these are kept, for their contexts to end

    def add(self, handle: object) -> None:
        if earlier := self._live.pop(id(handle), None):
            self._collected[earlier] += 1
        if origin := _origin(handle):
            self._live[id(handle)] = origin
        if isinstance(handle, Stream):
            self._streams[id(handle)] = handle

    def remove(self, handle: object) -> None:
        self._live.pop(id(handle), None)
        self._streams.pop(id(handle), None)

    def report(self, findings: Findings, end: Operation) -> None:
        leaks = self._collected + Counter(self._live.values())
        self._live, self._collected = {}, Counter()
        for (what, made), count in leaks.items():
            findings.add("leak", f"{what} before {end.name}", made, end, count=count)
