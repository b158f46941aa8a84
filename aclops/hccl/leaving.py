"""How a rank leaves when its interpreter exits, or its program finalises MPI."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module

from aclops.core.status import AclError
from aclops.executor import stream
from aclops.hccl import rendezvous, wire
from aclops.hccl.communicator import open_communicators


def _has_crashed() -> bool:
    """After an exception that nothing caught, the others may wait in a place that we cannot reach,
    so MPI is told to abort them all."""
    error = getattr(sys, "last_value", None)
    if error is not None and not hasattr(sys, "ps1"):
        with suppress(AclError):
            if wire.mpi():
                import_module("mpi4py.run").set_abort_status(error)
                return True
    return False


def _wind_down() -> None:
    wire.ending.set()
    rendezvous.stay_away()
    for comm in list(open_communicators):
        comm.wind_down()


def before_finalise() -> None:
    _wind_down()
    for comm in list(open_communicators):
        with suppress(AclError):
            comm.close()
    rendezvous.discard_stale()


def at_exit() -> None:
    """mpi4py finalises MPI after all of Python's exit hooks, and that waits for all the ranks."""
    if "mpi4py.MPI" not in sys.modules:
        return
    try:
        if not _has_crashed():
            _wind_down()
            # The streams' own hook would run after this one, too late for their transfers.
            stream._at_exit()
    finally:
        wire.closing.set()
        for comm in list(open_communicators):
            while comm.running or comm.fusing.locked():
                os.sched_yield()
            comm.break_with(wire.failure("the process is ending"))
        rendezvous.discard_stale()
