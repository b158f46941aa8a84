"""`aclops.check`, and the same for a whole program."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from aclops.checker.chips.profile import Profile, select
from aclops.checker.reports import Findings, Hazard, HazardError, place
from aclops.checker.watcher import CALLBACKS, LOCK, Watcher
from aclops.core.status import AclError, invalid
from aclops.executor.device import Chip, Device
from aclops.executor.observers import observers
from aclops.executor.stream import live_streams

# How long the end of a check waits for work that may itself be waiting for the program.
_PATIENCE_SECONDS = 1.0
_OPTIONS = ("strict", "nan")


def _watcher() -> Watcher | None:
    return next((observer for observer in observers if isinstance(observer, Watcher)), None)


def profile_for(chip: object, accept: object = (), rules: object = None) -> Profile | None:
    """For a check that is about to begin."""
    watcher = _watcher()
    return select(chip, accept, rules, watcher.checks[-1].profile if watcher else None)


def show(profile: Profile | None) -> None:
    """Has the devices give that chip's name and size."""
    Device.chip = profile.chip if profile else Chip()


def begin(findings: Findings) -> None:
    with LOCK:
        if watcher := _watcher():
            watcher.checks.append(findings)
        else:
            observers.insert(0, watcher := Watcher(findings))  # outside of what a profiler times
        watcher.by_stage = findings.nan
        show(findings.profile)


def settle() -> None:
    """Waits for all the work that the check has seen."""
    watcher = _watcher()
    assert watcher
    with LOCK:
        watcher.held.release_all()
        streams = list(watcher.order.lanes)
    queued = [task for stream in live_streams() for task in list(stream._queue)]
    may_block = any(task.is_collective or task.name in CALLBACKS for task in queued)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for stream in streams:
        with suppress(AclError):  # the stream waits for this thread
            stream._drain(deadline - time.monotonic() if may_block else None)


def end(findings: Findings, *, waits: bool = True) -> None:
    watcher = _watcher()
    assert watcher
    try:
        if waits:
            settle()
    finally:
        with LOCK:
            if len(watcher.checks) > 1:
                watcher.checks.remove(findings)
                watcher.by_stage = watcher.checks[-1].nan
                show(watcher.checks[-1].profile)
            else:
                watcher.is_open = False
                watcher.held.release_all()
                observers.remove(watcher)
                show(None)


@contextmanager
def check(
    *, strict: bool = False, nan: bool = False, chip: str | None = None,
    accept: str | Sequence[str] = (), rules: str | os.PathLike[str] | None = None,
) -> Iterator[list[Hazard]]:  # fmt: skip
    """Checks the use of streams and memory in a `with` block, and raises HazardError at its end.

    Queued work is held back until something waits for it or polls it. `strict` also reports what
    only aclops accepts in the C API, and `nan` the first operator that produces NaN or inf. The
    block's `as` target is the list of the hazards so far.

    `chip`, such as "Ascend910B", also reports the calls that this chip would refuse, except by the
    rules that `accept` names. `rules` is a TOML file with more rules.
    """
    findings = Findings(bool(strict), bool(nan), profile_for(chip, accept, rules))
    begin(findings)
    try:
        yield findings.hazards
    except BaseException as error:
        end(findings, waits=isinstance(error, Exception))
        if findings.hazards:  # they may well be its cause
            error.add_note(f"aclops.check also found {HazardError(findings.hazards)}")
        raise
    end(findings)
    if findings.hazards:
        raise HazardError(findings.hazards)


def _print(hazard: Hazard) -> None:
    with suppress(OSError, ValueError):  # stderr is closed
        print(f"aclops.check: {hazard}", file=sys.stderr, flush=True)


def _at_exit(findings: Findings) -> None:
    end(findings, waits=findings.nan)
    if count := len(findings.hazards):
        # Python's exit handlers cannot set the status. C's run once Python has closed its files.
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)
        libc["__cxa_atexit"](libc.fflush, None, None)
        # The reports may have scrolled away, or a test runner may have captured them.
        print(f"aclops.check: {count} hazard{'s' * (count != 1)}", file=sys.stderr)
        for hazard in findings.hazards:
            calls = (f"{call.name} at {place(call.file, call.line)}" for call in hazard.operations)
            kind = f"{hazard.kind} {hazard.rule}".strip()
            print(f"  {kind} ({hazard.count}): {', '.join(calls)}", file=sys.stderr)


def check_program() -> None:
    """For the environment. Hazards are printed as they are found, and make the exit status 1."""
    setting = os.environ.get("ACLOPS_CHECK") or "0"
    words = {word.strip() for word in setting.split(",")}
    if setting != "0" and not words <= {"1", *_OPTIONS}:
        raise invalid(f"ACLOPS_CHECK is {setting!r}, but must be 0, 1, strict, nan or strict,nan")
    profile = profile_for(os.environ.get("ACLOPS_CHIP") or None)
    findings = Findings("strict" in words, "nan" in words, profile, _print)
    begin(findings)
    atexit.register(_at_exit, findings)


def _before_fork() -> None:
    """The child must find the work in its streams, to refuse it there."""
    LOCK.acquire()
    if watcher := _watcher():
        watcher.held.release_all()


os.register_at_fork(before=_before_fork, after_in_parent=LOCK.release, after_in_child=LOCK.release)
