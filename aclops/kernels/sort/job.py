"""The description of a sort that its kernels share, and the steps that they all take."""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import UINT8, Plan, Ptr, Routine, View, subroutine
from aclops.codegen.legacy import In, Out
from aclops.codegen.traced import call

# How the first rank wanted is found: as given, or from the number of NaNs in the row.
FIXED, MEDIAN, NAN_MEDIAN = range(3)
# Words after a buffer's last that a vector may touch.
SLACK = 16
# From this many words on, it pays to sort their digests.
DIGESTED = 40


class Job(NamedTuple):
    """Kernels get it as an array, and index that with the names below."""

    length: int  # of a row
    first: int  # the first rank wanted
    wanted: int  # the number of ranks
    rule: int
    item_size: int
    word_size: int
    pack: Routine
    sort: Routine
    unpack: Routine
    # These are 0 without a shortlist.
    groups: int
    shortlist: Routine | int
    sort_keys: Routine | int
    # These are 0 unless whole rows of two-limb words are sorted.
    by_digests: Routine | int
    sort_digests: Routine | int

    def buffer(self, plan: Plan, words: int, *, per_worker: bool = True) -> View:
        return plan.scratch([(words + SLACK) * self.word_size], UINT8, per_worker=per_worker)

    def cost(self, count: int) -> float:
        """Rough nanoseconds to find the ranks among so many elements."""
        levels = 3 + min(self.wanted, count).bit_length() * min(1, self.wanted / count)
        return 20 + count * (
            0.04 * self.item_size if self.groups else 0.02 * self.word_size * levels
        )


LENGTH, FIRST, WANTED, RULE, ITEM_SIZE, WORD_SIZE = range(6)
PACK, SORT, UNPACK, GROUPS, SHORTLIST, SORT_KEYS, BY_DIGESTS, SORT_DIGESTS = range(6, 14)


@subroutine
def row_of(job: Ptr, x: In, row: int) -> Ptr:
    row_bytes: int = job[LENGTH] * job[ITEM_SIZE]
    return x + row * row_bytes


@subroutine
def first_rank(job: Ptr, nans: int) -> int:
    """NaNs come last. A median is the first of them, if there is one."""
    numbers: int = job[LENGTH] - nans
    if job[RULE] == FIXED or nans == 0:
        first: int = job[FIRST]
        return first
    return numbers if job[RULE] == MEDIAN else max(numbers - 1, 0) // 2


@subroutine
def candidates(job: Ptr, words: Out, spare: Out, source: In, start: int, count: int) -> int:
    """Makes the words of a shortlist, and counts them."""
    last = job[FIRST] + job[WANTED]
    found: int = call(
        job[SHORTLIST], words, spare, source, start, count, last, job[GROUPS], job[SORT_KEYS]
    )
    if found < last:
        call(job[PACK], words, source, start, count)
        return count
    return found


@subroutine
def deliver(
    job: Ptr, words: Out, spare: Out, count: int, first: int, last: int,
    source: In, values: Out, indices: Out, place: int,
) -> None:  # fmt: skip
    """Stores the ranks from `first` to `last` of some words in the outputs, from `place` on."""
    if job[BY_DIGESTS] and count >= DIGESTED:
        call(job[BY_DIGESTS], words, spare, count, job[SORT_DIGESTS], job[SORT])
    else:
        call(job[SORT], words, spare, count, first, last)
    call(
        job[UNPACK], words + first * job[WORD_SIZE], last - first, source,
        values + place * job[ITEM_SIZE], indices + place * 8,
    )  # fmt: skip
