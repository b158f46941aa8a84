"""The rules for memory: which uses clash, and what may be read."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from aclops.checker.footprints import WORKSPACE, Use, lifeline
from aclops.checker.order import Access, Order, Point
from aclops.checker.regions import dense
from aclops.checker.reports import Findings, Operation
from aclops.checker.written import Written
from aclops.core.dtypes import Array
from aclops.executor.memory import Allocation, allocation_of
from aclops.executor.virtual import Mapping

Footprint = Sequence[tuple[Use, Array]]
pooled: weakref.WeakSet[Allocation] = weakref.WeakSet()  # the blocks of PyTorch's device
_REUSE = ". If that memory is a freed tensor's, call record_stream before freeing it"


def _does(operation: Operation, use: Use) -> str:
    verb = "uses" if use.name == WORKSPACE else "writes" if use.writes else "reads"
    return f"{operation.name} {verb} {use.name}"


def _first_clashes(order: Order, uses: Footprint, point: Point | None) -> list[tuple[Use, Access]]:
    """One for each other call, and by preference one in the workspace."""
    found: dict[Operation, tuple[Use, Access]] = {}
    for use, _ in uses:
        for access in order.clashes(use, point):
            if access.operation not in found or use.name == access.use.name == WORKSPACE:
                found[access.operation] = use, access
    return list(found.values())


def check_queued(
    findings: Findings, order: Order, operation: Operation, uses: Footprint, point: Point
) -> bool:
    """Gives whether it clashes."""
    for use, (other, earlier, _, _) in (clashes := _first_clashes(order, uses, point)):
        if use.name == other.name == WORKSPACE:
            kind, what = "workspace", f"{earlier.name} and {operation.name} share a workspace"
        else:
            kind = "race"
            what = f"{_does(earlier, other)} and {_does(operation, use)} in the same memory"
        message = f"{what}, on two streams that no event orders"
        if use.writes and any(u is use and allocation_of(array) in pooled for u, array in uses):
            message += _REUSE
        findings.add(kind, message, earlier, operation)
    for use, array in uses:
        order.add(Access(use, operation, point, lifeline(array)))
    return bool(clashes)


def check_on_host(
    findings: Findings, order: Order, operation: Operation, uses: Footprint, point: Point | None
) -> bool:
    """`point` is that of the host function that makes the call, if any."""
    for use, (other, earlier, _, _) in (clashes := _first_clashes(order, uses, point)):
        message = (
            f"{_does(earlier, other)} and {_does(operation, use)} in the same memory, "
            "with no synchronise between them"
        )
        findings.add("unsynchronised", message, earlier, operation)
    return bool(clashes)


def check_free(
    findings: Findings, order: Order, operation: Operation, block: Allocation | Mapping,
    point: Point | None,
) -> None:  # fmt: skip
    clashes = order.clashes(Use(dense(block.start, block.size), True, ""), point)
    for earlier, use in {access.operation: access.use for access in clashes}.items():
        message = (
            f"{_does(earlier, use)} in memory that {operation.name} frees, "
            "with no synchronise between them"
        )
        findings.add("freed", message, earlier, operation)


class Contents:
    """What has been written in the device memory that was allocated during the check."""

    def __init__(self) -> None:
        self._blocks: weakref.WeakKeyDictionary[Allocation, tuple[Written, Operation]]
        self._blocks = weakref.WeakKeyDictionary()

    def add(self, block: Allocation, operation: Operation) -> None:
        if not block.is_host:  # the program may fill host memory without our seeing it
            self._blocks[block] = Written(), operation

    def map(self, mapping: Mapping, operation: Operation) -> None:
        """Memory that was mapped before, or before the check, counts as written."""
        block = mapping.block
        if block not in self._blocks:
            self.add(block, operation)
            self._blocks[block][0].add(dense(block.start, block.size))
        written = self._blocks[block][0]
        if mapping.is_new:
            written.forget(mapping.start, mapping.start + mapping.size)
            self._blocks[block] = written, operation
        else:
            written.add(dense(mapping.start, mapping.size))

    def remove(self, block: Allocation) -> None:
        self._blocks.pop(block, None)

    def apply(self, uses: Footprint) -> list[tuple[Use, Array]]:
        """Notes the writes, and gives the reads that came too early."""
        early = []
        for use, array in uses:
            block = allocation_of(array)
            if known := block and self._blocks.get(block):
                written = known[0]
                if not use.writes and not _is_there(written, use):
                    early.append((use, array))
                elif use.writes and use.name != WORKSPACE:
                    written.add(use.region)
        return early

    def lacks(self, use: Use, array: Array) -> bool:
        return not _is_there(self._known(array)[0], use)

    def report(self, findings: Findings, operation: Operation, reads: Footprint) -> None:
        for made, use in {self._known(array)[1]: use for use, array in reads[::-1]}.items():
            message = f"{_does(operation, use)}, which has device memory that was never written"
            findings.add("unwritten", message, made, operation)

    def _known(self, array: Array) -> tuple[Written, Operation]:
        block = allocation_of(array)
        assert block
        return self._blocks[block]


def _is_there(written: Written, use: Use) -> bool:
    return written.has_any(use.region) if use.is_selective else written.has_all(use.region)
