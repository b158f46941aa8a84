"""Callers that launch at once share the pool. Kernels that wait for each other show who came."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import aclops
from aclops.codegen import pool
from aclops.codegen.dsl import INT64, In, Out, Plan, Value, loop, repeat_while, traced_kernel
from aclops.codegen.system import atomic_add, atomic_load, c_function
from aclops.core import frame
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.program import Program

PATIENCE = 60
sleep, thread_id = c_function("usleep"), c_function("pthread_self", INT64)


@pytest.fixture
def threads():
    usual = aclops.get_num_threads()
    yield aclops.set_num_threads
    aclops.set_num_threads(usual)


@traced_kernel
def attend(begin: Value, end: Value, number: In, seats: Out, came: Out, passes: Out) -> None:
    """Signs the worker's seat, then waits until the item has a pass."""
    for _ in loop(begin, end):
        seats[(number.address - seats.address) >> 3] = thread_id()
        ticket = atomic_add(came, 1)
        with repeat_while(lambda: atomic_load(passes) <= ticket):  # noqa: B023
            sleep(100)


class Caller:
    """A thread in a stage, whose items each wait to be let through."""

    def __init__(self, workers, items=64):
        self.words, plan = np.zeros(2 + workers, np.int64), Plan(workers)
        came, passes, seats = (
            View(frame.ZERO, INT64, (1,), (1,), self.words.ctypes.data + 8 * k) for k in range(3)
        )
        number = View(frame.ZERO, INT64, (1,), (1,), seats.offset, pitch=8)
        plan.launch(attend, items, 1e7, number=number, seats=seats, came=came, passes=passes)
        arguments = Program(plan), bytearray(8 * frame.OPERANDS)
        self.items, self.thread = items, threading.Thread(target=run_now, args=arguments)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.words[1] = self.items
        self.thread.join(PATIENCE)
        assert not self.thread.is_alive() and self.words[0] == self.items

    def gets(self, workers):
        """The threads of so many workers, once they have come."""
        for _ in range(PATIENCE * 1000):
            if len(found := set(self.words[2:].tolist()) - {0}) >= workers:
                return found
            threading.Event().wait(0.001)
        pytest.fail(f"only {len(found)} of {workers} workers came")


def test_small_stages_get_different_helpers(threads):
    threads(4)
    with Caller(2) as first:
        taken = first.gets(2)
        with Caller(3) as second:
            assert not taken & second.gets(3)


def test_a_helper_moves_to_a_later_caller_between_chunks(threads):
    threads(3)
    with Caller(3) as first:
        helpers = first.gets(3) - {first.thread.ident}
        with Caller(3) as second:
            assert second.gets(1) == {second.thread.ident}
            while len(second.gets(1)) < 2 and first.words[1] < first.items // 2:
                first.words[1] += 1
                threading.Event().wait(0.005)
            assert second.gets(2) & helpers
        assert first.thread.is_alive()


def test_a_caller_never_waits_for_another(threads):
    threads(2)
    x = np.linspace(-9, 9, 1 << 18, dtype=np.float32)
    want = aclops.cos(x)
    with ExitStack() as stack:
        for _ in range(pool.MAX_JOBS + 1):
            stack.enter_context(Caller(2)).gets(1)
            assert np.array_equal(aclops.cos(x), want)


def test_results_keep_their_bits_among_many_callers(threads):
    threads(4)
    x = np.random.default_rng(0).standard_normal((6, 96, 512), np.float32)

    def compute(k):
        return aclops.softmax(x[k], 1).tobytes(), aclops.sum(x[k], 0).tobytes()

    want = [compute(k) for k in range(6)]
    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(compute, [*range(6)] * 100)) == want * 100
