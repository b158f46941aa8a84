"""The virtual-memory calls, with which a pool grows in place."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from aclops.acl.constants import (
    aclrtMemAllocationType,
    aclrtMemAttr,
    aclrtMemGranularityOptions,
    aclrtMemHandleType,
    aclrtMemLocationType,
)
from aclops.acl.convention import check_flags, live, member, status_only, with_status
from aclops.core.status import bad_parameter
from aclops.executor import virtual
from aclops.executor.device import Device, numbered, thread
from aclops.executor.errors import as_integer, as_size
from aclops.executor.virtual import GRANULARITY, Physical, Reservation


@dataclass(slots=True)
class aclrtMemLocation:
    """In C, `id` is a `uint32_t`."""

    id: int = 0
    type: int = aclrtMemLocationType.ACL_MEM_LOCATION_TYPE_DEVICE


@dataclass(slots=True)
class aclrtPhysicalMemProp:
    """The defaults are ordinary memory of device 0. In C, `reserve` is a `uint64_t`."""

    handleType: int = aclrtMemHandleType.ACL_MEM_HANDLE_TYPE_NONE
    allocationType: int = aclrtMemAllocationType.ACL_MEM_ALLOCATION_TYPE_PINNED
    memAttr: int = aclrtMemAttr.ACL_HBM_MEM_HUGE
    location: aclrtMemLocation = field(default_factory=aclrtMemLocation)
    reserve: int = 0


def _device_of(prop: Any) -> Device:
    if not (isinstance(prop, aclrtPhysicalMemProp) and isinstance(prop.location, aclrtMemLocation)):
        raise bad_parameter("prop is not an aclrtPhysicalMemProp with an aclrtMemLocation")
    member(prop.handleType, aclrtMemHandleType, "prop.handleType")
    member(prop.allocationType, aclrtMemAllocationType, "prop.allocationType")
    member(prop.memAttr, aclrtMemAttr, "prop.memAttr")
    member(prop.location.type, aclrtMemLocationType, "prop.location.type")
    as_integer(prop.reserve, "prop.reserve")
    return numbered(as_integer(prop.location.id, "prop.location.id"), "prop.location.id")


def _granules(value: Any, name: str) -> int:
    if (number := as_size(value, name)) % GRANULARITY:
        raise bad_parameter(f"{name} is {number:#x}, not a multiple of {GRANULARITY:#x}")
    return number


def _size(size: Any) -> Any:
    if not as_size(size, "size"):
        raise bad_parameter("size is 0")
    return size


@with_status(0)
def aclrtMemGetAllocationGranularity(prop: aclrtPhysicalMemProp, option: int) -> int:
    """2 MiB. Physical sizes, and the addresses, sizes and offsets of mappings, are its multiples.

    In C the result is a `size_t *`, and comes last.
    """
    _device_of(prop)
    member(option, aclrtMemGranularityOptions, "option")
    return GRANULARITY


@with_status(0)
def aclrtReserveMemAddress(size: int, alignment: int, hint: int | None, flags: int) -> int:
    """Addresses without memory. `alignment` is 0 or a power of two, and `hint` must be null.

    `flags` is 0, or 1 for huge pages, which the system decides. In C: `(void **ptr, size_t size,
    size_t alignment, void *hint, uint64_t flags)`.
    """
    check_flags(flags, 1)
    if (alignment := as_size(alignment, "alignment")) & alignment - 1:
        raise bad_parameter(f"alignment is {alignment}, but must be 0 or a power of two")
    if hint is not None and as_integer(hint, "hint"):
        raise bad_parameter("hint must be null: the system chooses the address")
    return Reservation(thread.device, int(_size(size)), alignment).start


@status_only
def aclrtReleaseMemAddress(ptr: int) -> None:
    """Ends a reservation that has no mappings."""
    virtual.release(as_integer(ptr, "ptr"))


@with_status(None)
def aclrtMallocPhysical(size: int, prop: aclrtPhysicalMemProp, flags: int) -> Physical:
    """Memory without an address. `flags` is 0.

    In C: `(aclrtDrvMemHandle *handle, size_t size, const aclrtPhysicalMemProp *prop,
    uint64_t flags)`.
    """
    check_flags(flags, 0)
    return Physical(_device_of(prop), _granules(_size(size), "size"))


@status_only
def aclrtFreePhysical(handle: Physical) -> None:
    """The handle dies at once. Its mappings keep the memory until they are unmapped."""
    live(handle, Physical, "handle")._free()


@status_only
def aclrtMapMem(ptr: int, size: int, offset: int, handle: Physical, flags: int) -> None:
    """Shows `size` bytes of the handle, from `offset`, at reserved addresses. `flags` is 0.

    It first waits for queued work that uses an earlier mapping there. In C: `(void *ptr,
    size_t size, size_t offset, aclrtDrvMemHandle handle, uint64_t flags)`.
    """
    check_flags(flags, 0)
    place = _granules(ptr, "ptr"), _granules(_size(size), "size")
    virtual.map_memory(*place, live(handle, Physical, "handle"), _granules(offset, "offset"))


@status_only
def aclrtUnmapMem(ptr: int) -> None:
    """Ends the mapping that starts there. Its handle keeps the contents. Queued work still runs."""
    virtual.unmap(as_integer(ptr, "ptr"))
