"""Where a traced function made a call. The checker quotes it, long after the trace."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

from aclops.executor.observers import stand_ins

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep, "<aclops "
_TRACER = os.path.join(os.path.dirname(__file__), "tracer.py")
_MOST = 8


class Site(NamedTuple):
    lines: tuple[tuple[str, int], ...] = ()  # from the nearest, and none outside the trace
    is_backward: bool = False  # the call is part of the gradient of what those lines computed
    stands_in: bool = False  # a front end made it in place of another operator


def site() -> Site:
    lines, stands_in = list[tuple[str, int]](), False
    frame: FrameType | None = sys._getframe(1)
    while frame and len(lines) < _MOST:
        code = frame.f_code
        if not code.co_filename.startswith(_OURS):
            lines.append((code.co_filename, frame.f_lineno))
        elif code.co_name == "trace" and code.co_filename == _TRACER:
            break
        else:
            stands_in = stands_in or code in stand_ins
        frame = frame.f_back
    return Site(tuple(lines), False, stands_in)
