"""`python -m aclops run`: a Python program, with the drop-in packages importable."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from aclops import dropin
from aclops.core import launcher


def run(options: Namespace) -> int:
    if not options.program:
        options.parser.error("give a script, or -m and a module")
    if sys.flags.ignore_environment:
        options.parser.error("Python's -E and -I would hide the drop-in packages")
    launcher.device_count()  # a bad setting is a message here, and a traceback in the program
    try:
        dropin.enable()
    except ImportError as error:
        print(f"aclops: {error}", file=sys.stderr)
        return 2
    before = sys.orig_argv[1 : -len(sys.argv)]  # Python's own options, such as -u, and then -m
    flags = before[:-1] if before[-1:] == ["-m"] else []
    os.execv(sys.executable, [sys.executable, *flags, *options.program])
