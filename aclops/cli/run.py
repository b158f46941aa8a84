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
    launcher.device_count()  # a bad setting is a message here, and a traceback in the program
    try:
        dropin.enable()
    except ImportError as error:
        print(f"aclops: {error}", file=sys.stderr)
        return 2
    os.execv(sys.executable, [sys.executable, *options.program])
