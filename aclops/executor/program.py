"""A finished plan, laid out as the words that the parallel driver reads."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from operator import truediv

import numpy as np

from aclops.codegen import pool, threads
from aclops.codegen.kernel import export
from aclops.core import frame, sizes
from aclops.core.dtypes import Array
from aclops.core.plan import ALIGNMENT, Plan, Step, ceil_div
from aclops.core.status import AclError, aclError
from aclops.executor.locks import LaunchLock

# Thresholds in nanoseconds of one core's estimated work.
_PER_WORKER = 2_500  # less than this does not pay for another thread
_CHUNK_RANGE = 1_000, 100_000
SMALL = 30_000  # cheaper than handing over to a stream's thread, so it runs at launch
_BRIEF = 20_000_000  # a caller who waits may run it, and still notice Ctrl-C in time
# Taking the GIL back from a busy Python thread costs 5 ms, so short programs keep it.
_KEEPS_GIL = 100_000
_FORESIGHT = 30_000  # more work would push what was prefetched out of the cache


def _duration(stage: Sequence[Step]) -> float:
    return sum(step.nanoseconds for step in stage)


def _share(stage: Sequence[Step], most: int) -> tuple[int, list[int]]:
    """The workers of a stage, and the items in a chunk for each of its steps."""
    duration = _duration(stage)
    if most == 1 or duration < 2 * _PER_WORKER:
        return 1, [step.items for step in stage]
    workers = most if duration >= most * _PER_WORKER else math.floor(duration / _PER_WORKER)
    chunk = min(max(duration / (16 * workers), _CHUNK_RANGE[0]), _CHUNK_RANGE[1])
    grains = [min(s.items, max(1, round(chunk * s.items / max(s.nanoseconds, 1)))) for s in stage]
    chunks = sum(ceil_div(step.items, grain) for step, grain in zip(stage, grains, strict=True))
    return min(workers, chunks), grains


def _coming(
    stages: Sequence[Sequence[Step]], shares: Sequence[tuple[int, list[int]]]
) -> list[list[int]]:
    """For each stage, the words of the streams that follow it with only small work between."""
    found, nothing, between = list[list[int]](), [0] * pool.COMING_WORDS, 0.0
    coming = nothing
    for stage, (workers, grains) in zip(stages[::-1], shares[::-1], strict=True):
        found.append(coming if coming is not nothing and between <= _FORESIGHT else nothing)
        if len(stage) == 1 and stage[0].streams:
            (place, count, spread, item_bytes, limit), step = stage[0].streams, stage[0]
            coming, between = [
                *step.binding.words[place : place + 2], count, spread, item_bytes * grains[0],
                limit, ceil_div(step.items, grains[0]), workers,
            ], 0  # fmt: skip
        else:
            between += _duration(stage)
    return found[::-1]


class Program:
    """It is immutable and holds no tensor's address, so any number of launches can share it."""

    def __init__(self, plan: Plan, locks: Collection[LaunchLock] = ()) -> None:
        self.locks = locks  # each launch holds them
        self.stages, self._faults, self._constants = plan.stages, plan.faults, plan.constants
        self.pieces = plan.pieces
        # The slack lets the caller's workspace have any alignment.
        self.workspace = plan.workspace + ALIGNMENT - 1 if plan.workspace else 0
        duration = sum(map(_duration, plan.stages))
        shares = [_share(stage, plan.workers) for stage in plan.stages]
        self.workers = [workers for workers, _ in shares]
        self.nanoseconds = sum(map(truediv, map(_duration, plan.stages), self.workers))
        self.is_small = self.nanoseconds <= SMALL and not locks
        self.is_brief = duration <= _BRIEF

        blocks = [word for stage in plan.stages for step in stage for word in step.binding.words]
        arguments, block = sizes.array(blocks, np.int64)
        shared = threads.pool_address() if any(n > 1 for n in self.workers) else 0
        words = [export(pool.run_program), shared, duration <= _KEEPS_GIL, len(plan.stages)]
        comings = _coming(plan.stages, shares)
        for stage, (workers, grains), coming in zip(plan.stages, shares, comings, strict=True):
            steps, chunks = [], 0
            for step, grain in zip(stage, grains, strict=True):
                steps += [step.binding.address, block, step.items, grain, chunks]
                block += 8 * len(step.binding.words)
                chunks += ceil_div(step.items, grain)
            words += [workers, len(stage), chunks, *coming, *steps]
        self.code, _ = sizes.array(words, np.int64)
        self.arrays = [*plan.constants, arguments, self.code]

    @cached_property
    def stage_codes(self) -> list[Array]:
        """Each stage as a program of its own."""
        codes, start = [], pool.PROGRAM_WORDS
        for stage in self.stages:
            end = start + pool.STAGE_WORDS + pool.STEP_WORDS * len(stage)
            codes.append(np.array([*self.code[: pool.STAGES], 1, *self.code[start:end]], np.int64))
            start = end
        return codes

    def failure(self, words: bytearray) -> AclError:
        """The fault that a run left in its frame."""
        number, *values = memoryview(words).cast("q")[frame.FAULT : frame.COUNTS]
        message = self._faults[number - 1].format(*values)
        return AclError(aclError.ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, message)
