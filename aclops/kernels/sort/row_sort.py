"""What the kernels of `sort`, `topk` and `median` share: their arguments, and the last steps."""

from __future__ import annotations

from typing import Any

from aclops.codegen.dsl import UINT8, Fn, InAddress, OutAddress, Plan, Ptr, Struct, View, subroutine
from aclops.kernels.sort.quicksort import Quicksort

# How the first rank wanted is found: as given, or from the number of NaNs in the row.
FIXED, MEDIAN, NAN_MEDIAN = range(3)
# Records after a buffer's last that a vector may touch.
SLACK = 16
# From this many records on, it pays to sort their digests.
DIGESTED = 40


class Pack(Fn):
    def __call__(self, records: Ptr, row: int, start: int, count: int) -> Any: ...


class Unpack(Fn):
    def __call__(self, records: Ptr, count: int, row: int, values: int, indices: int) -> Any: ...


class Shortlist(Fn):
    def __call__(
        self, records: Ptr, spare: Ptr, row: int, start: int, count: int, k: int, groups: int,
        sort_keys: Quicksort,
    ) -> Any: ...  # fmt: skip


class DigestSort(Fn):
    def __call__(
        self, records: Ptr, spare: Ptr, count: int, sort_digests: Quicksort, sort_wide: Quicksort
    ) -> Any: ...


class Outputs(Struct):
    """One of them may be missing."""

    values: OutAddress
    indices: OutAddress


class RowSort(Struct):
    x: InAddress
    length: int  # of a row
    first: int  # the first rank wanted
    wanted: int  # the number of ranks
    rule: int
    item_size: int
    record_size: int
    pack: Pack
    quicksort: Quicksort
    unpack: Unpack
    # These are 0 without a shortlist.
    groups: int
    shortlist: Shortlist
    sort_keys: Quicksort
    # These are 0 unless whole rows of two-limb records are sorted.
    by_digests: DigestSort
    sort_digests: Quicksort

    def buffer(self, plan: Plan, count: int, *, per_worker: bool = True) -> View:
        return plan.scratch([(count + SLACK) * self.record_size], UINT8, per_worker=per_worker)

    def buffers(self, plan: Plan, count: int) -> dict[str, Any]:
        """The two that a thread sorts between."""
        return {"records": self.buffer(plan, count), "spare": self.buffer(plan, count)}

    def cost(self, count: int) -> float:
        """Rough nanoseconds to find the ranks among so many elements."""
        if self.groups:
            return 20 + count * (0.04 * self.item_size)
        levels = 3 + min(self.wanted, count).bit_length() * min(self.wanted, count) / count
        return 20 + count * (0.02 * self.record_size * levels)


@subroutine
def row_of(sort: RowSort, row: int) -> int:
    return sort.x + row * sort.length * sort.item_size


@subroutine
def first_rank(sort: RowSort, nans: int) -> int:
    """NaNs come last. A median is the first of them, if there is one."""
    if sort.rule == FIXED or nans == 0:
        return sort.first
    numbers = sort.length - nans
    return numbers if sort.rule == MEDIAN else max(numbers - 1, 0) // 2


@subroutine
def candidates(sort: RowSort, records: Ptr, spare: Ptr, row: int, start: int, count: int) -> int:
    """Makes the records of a shortlist, and counts them."""
    source, k, groups = row_of(sort, row), sort.first + sort.wanted, sort.groups
    found: int = sort.shortlist(records, spare, source, start, count, k, groups, sort.sort_keys)
    if found < k:
        sort.pack(records, source, start, count)
        return count
    return found


@subroutine
def deliver(
    sort: RowSort, out: Outputs, row: int, records: Ptr, spare: Ptr, count: int,
    first: int, last: int, place: int,
) -> None:  # fmt: skip
    """Stores the ranks from `first` to `last` of the records in an output row, from `place` on."""
    if sort.by_digests and count >= DIGESTED:
        sort.by_digests(records, spare, count, sort.sort_digests, sort.quicksort)
    else:
        sort.quicksort(records, spare, count, first, last)
    place += row * sort.wanted
    values, indices = out.values + place * sort.item_size, out.indices + place * 8
    ranked = records + first * sort.record_size
    sort.unpack(ranked, last - first, row_of(sort, row), values, indices)
