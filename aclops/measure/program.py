"""The profile of a whole program, which aclInit's config file or ACLOPS_PROFILE asks for."""

from __future__ import annotations

import atexit
import os
import sys
import tempfile
import time
from pathlib import Path

from aclops.core.status import invalid
from aclops.executor import shutdown
from aclops.executor.files import write_whole
from aclops.executor.stream import live_streams
from aclops.measure.profiler import Profile


class ProgramProfile:
    def __init__(self, parent: Path) -> None:
        """It makes a folder of its own now, so that a bad path fails before the work."""
        parent.mkdir(parents=True, exist_ok=True)
        prefix = time.strftime("aclops_%Y%m%d_%H%M%S_")
        self._folder, self._process = Path(tempfile.mkdtemp(None, prefix, parent)), os.getpid()
        self._profile = Profile().__enter__()
        atexit.register(self._at_exit)

    def end(self) -> None:
        """Raises OSError. A forked child leaves the files to its parent."""
        atexit.unregister(self._at_exit)
        self._profile.__exit__()
        if os.getpid() == self._process:
            self._profile.save(self._folder / "trace.json")
            table = f"{self._profile.table(None)}\n".encode(errors="replace")
            write_whole(self._folder / "summary.txt", table)

    def _at_exit(self) -> None:
        shutdown.finish(live_streams)
        try:
            self.end()
        except OSError as error:
            print(f"aclops: the profile cannot be written: {error}", file=sys.stderr)


def profile_program(folder: str) -> None:
    try:
        ProgramProfile(Path(folder).absolute())
    except OSError as error:
        raise invalid(f"ACLOPS_PROFILE is {folder!r}, which cannot be a folder: {error}") from None
