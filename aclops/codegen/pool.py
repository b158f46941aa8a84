"""The parallel driver: compiled code that runs a program's stages on a pool of threads.

The caller opens a gate, works on the stage itself, closes the gate, and waits only for the
helpers that came through. Each worker starts on its own share of the chunks, which keeps data in
its cache from one launch to the next, and then takes what is left of the others' shares. A caller
that finds the pool busy runs its stage alone.
"""

from __future__ import annotations

from aclops.codegen.pointer import Ptr
from aclops.codegen.system import (
    address_of,
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_swap,
    c_function,
    pause,
    pointer,
    stack,
    swap_float_mode,
)
from aclops.codegen.traced import call, subroutine
from aclops.core.dtypes import INT64
from aclops.core.frame import FAULT

# A program is a header and its stages. A stage is a header and its steps.
RUNNER, POOL, HOLDS_GIL, STAGES, PROGRAM_WORDS = range(5)
WORKERS, STEPS, CHUNKS, STAGE_WORDS = range(4)
ENTRY, ARGS, ITEMS, GRAIN, FIRST_CHUNK, STEP_WORDS = range(6)

# The pool's words. Those that different threads write lie on different cache lines.
BUSY, STARTED, HELPER_ENTRY, OTHER_DRIVER, SERIAL = range(5)
GATE, JOB_STAGE, JOB_FRAME, JOB_WORKERS = range(16, 20)
SEATS = 32
# Each worker's seat. The sizes leave room for the mutex and condition of any C library.
NEXT_CHUNK, LAST_CHUNK, ASLEEP, NUMBER, THREAD = 0, 1, 16, 17, 18
MUTEX, CONDITION, SEAT_WORDS = 32, 48, 64
MAX_THREADS = 256
POOL_WORDS = SEATS + SEAT_WORDS * MAX_THREADS

# The gate counts the helpers inside, then has a bit for open, then counts the jobs.
OPEN = 1 << 16
NEXT_JOB = 1 << 17
# Rounds of waiting before a helper sleeps: about a millisecond, as waking costs tens of
# microseconds. Each round yields, so a thread with real work gets the core.
SPIN_ROUNDS = 1000
PAUSES = 32

sched_yield = c_function("sched_yield")
thread_create = c_function("pthread_create")
mutex_init = c_function("pthread_mutex_init")
mutex_lock = c_function("pthread_mutex_lock")
mutex_unlock = c_function("pthread_mutex_unlock")
condition_init = c_function("pthread_cond_init")
condition_wait = c_function("pthread_cond_wait")
condition_signal = c_function("pthread_cond_signal")


@subroutine
def seat_of(pool: Ptr, number: int) -> Ptr:
    return pool + (SEATS + SEAT_WORDS * number)


@subroutine
def changes_soon(word: Ptr, old: int) -> bool:
    """One round of waiting."""
    for _ in range(PAUSES):
        if atomic_load(word) != old:
            return True
        pause()
    sched_yield()
    return False


def take_chunks(pool: Ptr, seat: Ptr) -> None:
    """Runs chunks of the current job until none is left."""
    stage, workers = pointer(pool[JOB_STAGE], INT64), pool[JOB_WORKERS]
    worker = stack(2, INT64)
    worker[0], worker[1] = pool[JOB_FRAME], seat[NUMBER]
    mode = swap_float_mode(0)
    for turn in range(workers):
        share = seat_of(pool, (seat[NUMBER] + turn) % workers)
        step, later = stage + STAGE_WORDS, stage[STEPS] - 1
        while atomic_load(share + NEXT_CHUNK) < share[LAST_CHUNK]:
            chunk = atomic_add(share + NEXT_CHUNK, 1)
            if chunk >= share[LAST_CHUNK]:
                break
            while later > 0 and chunk >= step[STEP_WORDS + FIRST_CHUNK]:
                step, later = step + STEP_WORDS, later - 1
            begin = (chunk - step[FIRST_CHUNK]) * step[GRAIN]
            call(step[ENTRY], step[ARGS], begin, min(begin + step[GRAIN], step[ITEMS]), worker)
    swap_float_mode(mode)


work = subroutine(take_chunks)


def help_forever(seat: Ptr) -> None:
    """The life of a helper thread."""
    pool = seat + -(SEATS + SEAT_WORDS * seat[NUMBER])
    last_job, rounds = 0, 0
    while True:
        gate = atomic_load(pool + GATE)
        if gate & OPEN and gate // NEXT_JOB != last_job and seat[NUMBER] < pool[JOB_WORKERS]:
            if atomic_replace(pool + GATE, gate, gate + 1):
                work(pool, seat)
                atomic_add(pool + GATE, -1)
                last_job, rounds = gate // NEXT_JOB, 0
        elif rounds < SPIN_ROUNDS:
            changes_soon(pool + GATE, gate)
            rounds += 1
        else:
            # Either this sees a gate that opened meanwhile, or its opener sees the flag.
            atomic_swap(seat + ASLEEP, 1)
            mutex_lock(seat + MUTEX)
            while atomic_load(seat + ASLEEP) and atomic_load(pool + GATE) == gate:
                condition_wait(seat + CONDITION, seat + MUTEX)
            mutex_unlock(seat + MUTEX)
            atomic_swap(seat + ASLEEP, 0)
            rounds = 0


@subroutine
def start_helpers(pool: Ptr, wanted: int) -> None:
    """If the system refuses a thread, the others take its share."""
    while pool[STARTED] < wanted:
        seat = seat_of(pool, pool[STARTED] + 1)
        mutex_init(seat + MUTEX, 0)
        condition_init(seat + CONDITION, 0)
        if thread_create(seat + THREAD, 0, pool[HELPER_ENTRY], seat) != 0:
            break
        pool[STARTED] += 1


@subroutine
def run_shared(pool: Ptr, stage: Ptr, frame: Ptr) -> None:
    workers = stage[WORKERS]
    pool[JOB_STAGE], pool[JOB_FRAME] = address_of(stage), address_of(frame)
    pool[JOB_WORKERS] = workers
    for number in range(workers):
        seat = seat_of(pool, number)
        seat[NEXT_CHUNK] = stage[CHUNKS] * number // workers
        seat[LAST_CHUNK] = stage[CHUNKS] * (number + 1) // workers
    if pool[OTHER_DRIVER]:
        call(pool[OTHER_DRIVER], pool, workers)
        return
    start_helpers(pool, workers - 1)
    atomic_add(pool + GATE, NEXT_JOB + OPEN)
    for number in range(1, workers):
        seat = seat_of(pool, number)
        if atomic_load(seat + ASLEEP) and atomic_swap(seat + ASLEEP, 0):
            mutex_lock(seat + MUTEX)
            condition_signal(seat + CONDITION)
            mutex_unlock(seat + MUTEX)
    work(pool, seat_of(pool, 0))
    gate = atomic_add(pool + GATE, -OPEN) - OPEN
    while gate % OPEN:
        changes_soon(pool + GATE, gate)
        gate = atomic_load(pool + GATE)


def run_program(program: Ptr, frame: Ptr) -> None:
    """Runs the stages in order, and stops after one that reports a fault."""
    pool, stage = pointer(program[POOL], INT64), program + PROGRAM_WORDS
    worker = stack(2, INT64)
    worker[0], worker[1] = address_of(frame), 0
    mode = swap_float_mode(0)  # another library may have set this thread to flush denormals
    for _ in range(program[STAGES]):
        if stage[WORKERS] > 1 and not pool[SERIAL] and atomic_replace(pool + BUSY, 0, 1):
            run_shared(pool, stage, frame)
            atomic_swap(pool + BUSY, 0)
        else:
            for number in range(stage[STEPS]):
                step = stage + (STAGE_WORDS + STEP_WORDS * number)
                call(step[ENTRY], step[ARGS], 0, step[ITEMS], worker)
        if frame[FAULT]:
            break
        stage += STAGE_WORDS + STEP_WORDS * stage[STEPS]
    swap_float_mode(mode)
