"""All that is asked of MPI: messages that do not block, and waits that can give up."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError, aclError, bad_parameter

# What launchers set: Hydra and Slurm's PMI, Open MPI, and PMIx.
_LAUNCHERS = "PMI_RANK", "PMI_PORT", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK"
_DEFAULT_TIMEOUT = 600.0
# A wait spins this long before it starts to sleep between looks.
_SPIN_SECONDS, _SLEEP_SECONDS = 0.02, 0.0002
_QUICK_LOOKS, _HAND_OVER_SECONDS = range(32), 0.0003
_MOST_BYTES = 1 << 30  # in one message, as MPI before version 4 counts in 32 bits
# A peer's last message may complete a little after its farewell has come.
GRACE_SECONDS = 0.25

NOTHING = np.empty(0, np.uint8)
ending = threading.Event()  # the process is ending: queued transfers finish, and no more come
closing = threading.Event()  # and now no transfer may wait or start
on_finalise: list[Callable[[], None]] = []  # called if the program itself finalises MPI
# Requests that nobody waits for. Each keeps its buffer, which MPI may still use.
_loose: list[Any] = []
_loose_lock = threading.Lock()
# MPI is finalised after the interpreter has freed its modules, and may use those buffers even then.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_loose))


def failure(message: str) -> AclError:
    return AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, message)


def _unsupported(message: str) -> AclError:
    return AclError(aclError.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, message)


@cache
def _started() -> tuple[Any, int]:
    try:
        library = import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        if "1" in (os.environ.get("PMI_SIZE"), os.environ.get("OMPI_COMM_WORLD_SIZE")):
            return None, 0
        message = f"an MPI launcher started this process, so it needs aclops[mpi]: {error}"
        raise _unsupported(message) from None
    if not library.Is_initialized():
        raise _unsupported("mpi4py was told not to initialise MPI, and nothing else has")
    if library.Is_finalized():
        raise failure("MPI was finalised")
    if library.COMM_WORLD.size == 1:
        return None, 0
    if library.Query_thread() < library.THREAD_MULTIPLE:
        raise _unsupported("streams need MPI at the thread level 'multiple'")
    # MPI deletes this attribute first when it is finalised, and is whole until that returns.
    key = library.Comm.Create_keyval(delete_fn=lambda *_: [hook() for hook in on_finalise])
    library.COMM_SELF.Set_attr(key, True)
    return library, os.getpid()


def mpi() -> Any:
    """`mpi4py.MPI`, or None in a world of one."""
    if "mpi4py.MPI" not in sys.modules and not any(name in os.environ for name in _LAUNCHERS):
        return None
    library, process = _started()
    if library is not None and process != os.getpid():
        raise failure("a forked child cannot use its parent's MPI")
    if library is not None and library.Is_finalized():
        raise failure("MPI was finalised")
    return library


def place() -> tuple[int, int]:
    """This process's number among those of the launch, and how many there are."""
    library = mpi()
    return (0, 1) if library is None else (library.COMM_WORLD.rank, library.COMM_WORLD.size)


def timeout() -> float:
    text = os.environ.get("ACLOPS_HCCL_TIMEOUT", "")
    try:
        seconds = float(text or _DEFAULT_TIMEOUT)
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise bad_parameter(f"ACLOPS_HCCL_TIMEOUT is {text!r}, but must be positive seconds")
    return seconds


def until(
    is_done: Callable[[], object], seconds: float, what: str, *, is_flowing: bool = False
) -> None:
    """Polls, since a blocking call could not time out, and would keep a core from other ranks.

    MPI moves data only while it is polled, so a wait for data that `is_flowing` never sleeps.
    """
    start = time.monotonic()
    while not is_done():
        waited = time.monotonic() - start
        if closing.is_set():
            raise failure("the process is ending")
        if waited > seconds:
            message = f"waited {seconds:g} s (ACLOPS_HCCL_TIMEOUT) for {what}"
            raise AclError(aclError.ACL_ERROR_RT_WAIT_TIMEOUT, message)
        if is_flowing or waited < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(_SLEEP_SECONDS)


def _is_over(request: Any) -> bool:
    try:
        return bool(request.Test())
    except RuntimeError:  # it failed, and there is nobody to tell
        return True


def let_go(requests: Iterable[Any]) -> None:
    """Leaves requests to finish by themselves, or never."""
    with _loose_lock:
        _loose[:] = [request for request in (*_loose, *requests) if not _is_over(request)]


def cancel(receives: Iterable[Any]) -> None:
    """A message that comes late must not land in a buffer that has another use by then."""
    pending = [request for request in receives if request]
    for request in pending:
        request.Cancel()
    let_go(pending)


def parts(data: Array) -> list[Array]:
    """The messages that carry these bytes. Both sides must know how many bytes there are."""
    return [data[start : start + _MOST_BYTES] for start in range(0, data.size, _MOST_BYTES)]


class Wire:
    """Messages between the ranks of one communicator. Those of one channel keep their order."""

    def __init__(self, group: Any, first_tag: int, seconds: float) -> None:
        self.group, self.first_tag, self.seconds = group, first_tag, seconds
        self._library = mpi()

    def send(self, data: Array | bytes, peer: int, channel: int) -> Any:
        return self.group.Isend((data, self._library.BYTE), peer, self.first_tag + channel)

    def receive(self, data: Array | bytearray, peer: int, channel: int) -> Any:
        """`data` must have room for the message: Open MPI writes all of one that is too long."""
        return self.group.Irecv((data, self._library.BYTE), peer, self.first_tag + channel)

    def has_message(self, peer: int, channel: int) -> bool:
        return bool(self.group.Iprobe(peer, self.first_tag + channel))

    def take(self, words: int, peer: int, channel: int) -> list[int] | None:
        """The next message of that many words, if it has come."""
        if (message := self.group.Improbe(peer, self.first_tag + channel)) is None:
            return None
        data = np.zeros(words, np.int64)
        message.Recv((data, self._library.BYTE))
        return list(data.tolist())

    def is_soon_done(self, requests: list[Any]) -> bool:
        """Waits only about as long as a hand-over to a stream's thread would take."""
        test = self._library.Request.Testall
        for _ in _QUICK_LOOKS:
            if test(requests):
                return True
        deadline = time.monotonic() + _HAND_OVER_SECONDS
        while not (is_done := test(requests)) and time.monotonic() < deadline:
            os.sched_yield()
        return bool(is_done)

    def wait(
        self, sends: Sequence[Any], receives: Sequence[Any], what: str, *,
        is_flowing: bool = False, check: Callable[[], object] = lambda: None,
    ) -> None:  # fmt: skip
        """`check` may raise to end the wait, or return true to end it quietly."""
        requests = [*sends, *receives]
        if not requests:
            return
        test = self._library.Request.Testall
        try:
            until(lambda: test(requests) or check(), self.seconds, what, is_flowing=is_flowing)
        finally:
            if any(requests):
                cancel(receives)
                let_go(sends)
