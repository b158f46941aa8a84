"""The command line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from aclops.core.status import AclError


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m aclops", description="aclnn operators on any CPU.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the CPU target, the threads and the kernel cache")
    ops = commands.add_parser("ops", help="list the operators, or show one")
    ops.add_argument("name", nargs="?", help="a Python name, a C name or a family")
    bench = commands.add_parser("bench", help="time the operators beside PyTorch and NumPy")
    bench.add_argument("words", nargs="*", help="run only the cases whose line has all of these")
    bench.add_argument("--rounds", type=_positive, default=5, help="blocks for each side (5)")
    bench.add_argument("--list", action="store_true", help="name the cases and run nothing")
    options = parser.parse_args(arguments)
    try:
        return int(import_module(f"aclops.cli.{options.command}").run(options))
    except AclError as error:
        print(f"aclops: {error.message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
