"""The parallel driver: compiled code that runs a program's stages on a work-stealing thread pool.

The caller opens a job for the stage, works on it itself, closes it, and waits only for the helpers
that came in. Each worker starts on its own share of the chunks, which keeps data in its cache from
one launch to the next, and then takes what is left of the others' shares.

Callers that launch at once have a job each, and never wait for one another. When a job opens, each
helper finishes its chunk and then joins the job that has the fewest.
"""

from __future__ import annotations

from typing import Annotated, TypeAlias

from aclops.codegen.control import Var, loop, repeat_while, when
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.structs import Fn, Pointer, Struct, Table, kind_of, new
from aclops.codegen.system import (
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_swap,
    c_function,
    pause,
    struct_at,
    swap_float_mode,
)
from aclops.codegen.traced import subroutine, traced
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, where
from aclops.core.dtypes import UINT8
from aclops.core.frame import FAULT

MAX_THREADS = 256
MAX_JOBS = 16  # a caller that finds them all taken runs its stage alone
# Rounds of waiting before a helper sleeps: about a millisecond, as waking costs tens of
# microseconds. Each round yields, so a thread with real work gets the core.
SPIN_ROUNDS = 1000
PAUSES = 32
STAYS = -1  # in place of a count of opened jobs: the worker does not leave for another

Cell: TypeAlias = Annotated[Table[int], 1]  # a word that is used by its address, as atomics are
# Keeps what different threads write on different cache lines.
Padding: TypeAlias = Annotated[Table[int], 14]
Opaque: TypeAlias = Annotated[Table[int], 16]  # room for the mutex or condition of any C library


class Worker(Struct):
    frame: Ptr
    number: int  # no two threads have the same in one stage


class Entry(Fn):
    def __call__(self, words: int, begin: int, end: int, worker: Worker) -> None: ...


class Step(Struct):
    entry: Entry
    words: int
    items: int
    grain: int  # the items in a chunk
    first_chunk: int


class Coming(Struct):
    """The streams that a later stage reads: see `core.plan.Streams`."""

    slot: int
    offset: int
    streams: int
    spread: int
    chunk_bytes: int
    limit: int
    chunks: int
    workers: int


class Stage(Struct):
    """The next one follows its steps."""

    workers: int
    step_count: int
    chunks: int
    coming: Coming
    steps: Annotated[Table[Step], 0]


class Runner(Fn):
    def __call__(self, program: Code, frame: Ptr) -> None: ...


class Code(Struct):
    """The words of a program."""

    runner: Runner
    pool: Pointer[Pool]
    holds_gil: int
    stage_count: int
    stages: Annotated[Table[Stage], 0]


class Share(Struct):
    next_chunk: Cell
    end: int
    padding: Padding


class Job(Struct):
    """A caller's stage. Workers 1 and up are the helpers from `first`, in a ring of `ring`."""

    is_open: Cell
    inside: Cell  # the caller keeps the job until no helper is
    stage: Pointer[Stage]
    frame: Ptr
    workers: int
    first: int
    ring: int
    padding: Padding
    is_taken: Cell
    more_padding: Annotated[Table[int], 10]
    shares: Annotated[Table[Share], MAX_THREADS]


class Helper(Struct):
    pool: Pointer[Pool]
    index: int
    is_asleep: Cell
    thread: Cell
    padding: Annotated[Table[int], 12]
    mutex: Opaque
    condition: Opaque


class Driver(Fn):
    def __call__(self, job: Job, workers: int) -> None: ...


class Pool(Struct):
    helper_entry: int
    other_driver: Driver  # it runs the jobs, in place of the helpers
    job_count: int  # those that may be used
    size: int  # the helpers that small jobs spread over
    started: int
    is_starting: Cell
    padding: Annotated[Table[int], 10]
    opened: Cell  # counts the jobs. Helpers watch it, and get the first job in the same cache line.
    jobs: Annotated[Table[Job], MAX_JOBS]
    helpers: Annotated[Table[Helper], MAX_THREADS]


COMING_WORDS = kind_of(Coming).words
PROGRAM_WORDS, STAGE_WORDS, STEP_WORDS = (kind_of(cls).words for cls in (Code, Stage, Step))
STAGES, _ = kind_of(Code).fields["stage_count"]

sched_yield = c_function("sched_yield")
thread_create = c_function("pthread_create")
mutex_init = c_function("pthread_mutex_init")
mutex_lock = c_function("pthread_mutex_lock")
mutex_unlock = c_function("pthread_mutex_unlock")
condition_init = c_function("pthread_cond_init")
condition_wait = c_function("pthread_cond_wait")
condition_signal = c_function("pthread_cond_signal")


# The small parts are traced: Numba takes long over each function, and every cold start needs them.
@traced
def changes_soon(word: Ptr, old: Value) -> Value:
    """One round of waiting."""
    pauses = Var(0)
    with repeat_while(lambda: (pauses.value < PAUSES) & (atomic_load(word) == old)):
        pause()
        pauses.value += 1
    with when(pauses.value == PAUSES):
        sched_yield()
    return pauses.value < PAUSES


@traced
def number_in(job: Job, index: Value) -> Value:
    """The worker that a helper would be, or 0 if the job is closed or has no place for it."""
    is_open = atomic_load(job.is_open) != 0
    number = index - job.first + 1 + where(index < job.first, job.ring, 0)
    return where(is_open & (index < job.ring) & (number < job.workers), number, 0)


@traced
def neediest(pool: Pool, index: Value, last: Value) -> Value:
    """Of the jobs that a helper can join, that with the fewest, or -1. The last one loses a tie."""
    best, fewest = Var(-1), Var(MAX_THREADS)
    for turn in loop(1, MAX_JOBS + 1):
        job = pool.jobs[k := (last + turn) % MAX_JOBS]
        with when((number_in(job, index) != 0) & (job.inside[0] < fewest.value)):
            best.value, fewest.value = k, job.inside[0]
    return best.value


@traced
def wake(helper: Helper) -> None:
    with when(atomic_load(helper.is_asleep) != 0), when(atomic_swap(helper.is_asleep, 0) != 0):
        mutex_lock(helper.mutex)
        condition_signal(helper.condition)
        mutex_unlock(helper.mutex)


@traced
def start(pool: Pool, helper: Helper) -> Value:
    helper.pool, helper.index = pool, pool.started
    mutex_init(helper.mutex, 0)
    condition_init(helper.condition, 0)
    error: Value = thread_create(helper.thread, 0, pool.helper_entry, helper)
    return error == 0


@traced
def look_ahead(job: Job, number: Value, own: Coming) -> None:
    """Notes where a worker will start in the coming streams, while the job is still there."""
    coming = job.stage.coming
    chunk = coming.chunks * number // greater(coming.workers, 1)
    own.offset = job.frame[coming.slot] + coming.offset + chunk * coming.chunk_bytes
    own.streams, own.spread = coming.streams, coming.spread
    own.limit = where(number < coming.workers, coming.limit, 0)  # type: ignore[assignment]


@traced
def prefetch_while(word: Ptr, old: Value, own: Coming) -> None:
    done = Var(0)
    with repeat_while(lambda: (done.value < own.limit) & (atomic_load(word) == old)):
        for stream in loop(0, own.streams):
            at(own.offset + stream * own.spread + done.value, UINT8).prefetch(2)
        done.value += 64


def take_chunks(job: Job, number: int, opened: Ptr, seen: int) -> None:
    """Runs chunks until none is left, and closes the job; or until another job has opened."""
    stage, workers, worker = job.stage, job.workers, new(Worker)
    worker.frame, worker.number = job.frame, number
    for turn in range(workers):
        share = job.shares[(number + turn) % workers]
        next_chunk, end = share.next_chunk, share.end
        step, later = stage.steps, stage.step_count - 1
        while atomic_load(next_chunk) < end:
            chunk = atomic_add(next_chunk, 1)
            if chunk >= end:
                break
            while later > 0 and chunk >= step[1].first_chunk:
                step, later = step + 1, later - 1
            found = step[0]
            begin = (chunk - found.first_chunk) * found.grain
            found.entry(found.words, begin, min(begin + found.grain, found.items), worker)
            if seen != STAYS and atomic_load(opened) != seen:
                return
    atomic_swap(job.is_open, 0)


work = subroutine(take_chunks)


def work_in_other_pool(job: Job, number: int) -> None:
    mode = swap_float_mode(0)
    work(job, number, job.inside, STAYS)
    swap_float_mode(mode)


def help_forever(helper: Helper) -> None:
    """The life of a helper thread."""
    pool, index, last, rounds = helper.pool, helper.index, 0, 0
    opened, coming = pool.opened, new(Coming)
    swap_float_mode(0)
    while True:
        seen = atomic_load(opened)
        best = neediest(pool, index, last)
        if best >= 0:
            job, last, rounds = pool.jobs[best], best, 0
            atomic_add(job.inside, 1)
            number = number_in(job, index)  # only now can it not change
            coming.limit = 0
            if number:
                look_ahead(job, number, coming)
                work(job, number, opened, seen)
            atomic_add(job.inside, -1)
            prefetch_while(opened, seen, coming)
            continue
        while rounds < SPIN_ROUNDS and not changes_soon(opened, seen):
            rounds += 1
        rounds += 1
        if rounds > SPIN_ROUNDS:
            # Either this sees a job that opened meanwhile, or its caller sees the flag.
            atomic_swap(helper.is_asleep, 1)
            mutex_lock(helper.mutex)
            while atomic_load(helper.is_asleep) and atomic_load(opened) == seen:
                condition_wait(helper.condition, helper.mutex)
            mutex_unlock(helper.mutex)
            atomic_swap(helper.is_asleep, 0)
            rounds = 0


@subroutine
def run_with_helpers(pool: Pool, job: Job, first: int) -> None:
    """If a thread is refused, or another caller is starting it, the others take its share."""
    count = job.workers - 1
    ring = max(pool.size, count)
    job.first, job.ring = first % ring, ring
    wanted = min(ring, job.first + count)
    if pool.started < wanted and atomic_replace(pool.is_starting, 0, 1):
        while pool.started < wanted and start(pool, pool.helpers[pool.started]):
            pool.started += 1
        atomic_swap(pool.is_starting, 0)
    atomic_swap(job.is_open, 1)
    atomic_add(pool.opened, 1)
    for index in range(first, first + count):
        wake(pool.helpers[index % ring])
    coming = new(Coming)
    look_ahead(job, 0, coming)
    work(job, 0, job.inside, STAYS)
    prefetch_while(job.inside, max(job.inside[0], 1), coming)
    while atomic_load(job.inside):
        changes_soon(job.inside, max(job.inside[0], 1))


@subroutine
def run_shared(pool: Pool, stage: Stage, frame: Ptr) -> bool:
    """Says whether a job was free."""
    workers, chunks, first = stage.workers, stage.chunks, 0
    for k in range(pool.job_count):
        job = pool.jobs[k]
        if atomic_replace(job.is_taken, 0, 1):
            for number in range(workers):
                share = job.shares[number]
                share.next_chunk[0] = chunks * number // workers
                share.end = chunks * (number + 1) // workers
            job.stage, job.frame, job.workers = stage, frame, workers
            if pool.other_driver:
                pool.other_driver(job, workers)
            else:
                run_with_helpers(pool, job, first)
            atomic_swap(job.is_taken, 0)
            return True
        first += max(job.workers - 1, 0)
    return False


def run_program(program: Code, frame: Ptr) -> None:
    """Runs the stages in order, and stops after one that reports a fault."""
    stage, worker = program.stages[0], new(Worker)
    worker.frame, worker.number = frame, 0
    mode = swap_float_mode(0)  # another library may have set this thread to flush denormals
    for _ in range(program.stage_count):
        if stage.workers <= 1 or not run_shared(program.pool, stage, frame):
            for number in range(stage.step_count):
                step = stage.steps[number]
                step.entry(step.words, 0, step.items, worker)
        if frame[FAULT]:
            break
        stage = struct_at(stage.steps + stage.step_count, Stage)
    swap_float_mode(mode)
