"""`python -m aclops sdk`."""

from __future__ import annotations

import shlex
from argparse import Namespace

from aclops.core.status import bad_parameter
from aclops.sdk import kit


def run(options: Namespace) -> int:
    root = options.folder.absolute()
    try:
        kit.write(root)
    except OSError as error:
        raise bad_parameter(f"the kit cannot be written: {error}") from None
    paths = shlex.join([f"-I{root}/include", f"-L{root}/lib64"])
    print("The kit is ready. Build a program with")
    print(f"  g++ main.cpp {paths} -lascendcl -lnnopbase -lopapi")
    return 0
