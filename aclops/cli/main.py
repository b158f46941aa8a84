"""The command line."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from aclops.core.status import AclError


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _shape(text: str) -> tuple[int, ...]:
    return tuple(map(_positive, re.split(r"\s*[,x]\s*", text.strip("[]() "))))


def _add_lite(commands: Any) -> None:
    lite = commands.add_parser("lite", help="run, time or show a MindSpore Lite model")
    actions = lite.add_subparsers(dest="action", required=True)
    run = actions.add_parser("run", help="print the outputs, and each node's time")
    bench = actions.add_parser("bench", help="time the whole model, and each node")
    show = actions.add_parser("show", help="list the inputs, outputs and nodes")
    for action in (run, bench, show):
        action.set_defaults(parser=action)
        action.add_argument("model", type=Path, help="a .ms file")
        action.add_argument(
            "inputs", type=Path, nargs="*", help=".npy, .npz or raw files, in order"
        )
        action.add_argument(
            "--shape", type=_shape, action="append", default=[], metavar="1,224,224,3",
            help="the shape of raw or random data, once for each input",
        )  # fmt: skip
        action.add_argument("--threads", type=_positive, help="by default, all the cores")
        action.add_argument("--float16", action="store_true", help="compute in float16")
    run.add_argument("-o", "--output", type=Path, help="save the outputs as .npz, or one as .npy")
    bench.add_argument("--runs", type=_positive, default=50, help="timed predictions (50)")


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m aclops", description="aclnn operators on any CPU.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the CPU target, the threads and the kernel cache")
    ops = commands.add_parser("ops", help="list the operators, or show one")
    ops.add_argument("name", nargs="?", help="a Python name, a C name or a family")
    bench = commands.add_parser("bench", help="time the operators beside PyTorch and NumPy")
    bench.add_argument("words", nargs="*", help="run only the cases whose line has all of these")
    bench.add_argument("--rounds", type=_positive, default=5, help="blocks for each side (5)")
    bench.add_argument("--list", action="store_true", help="name the cases and run nothing")
    _add_lite(commands)
    run = commands.add_parser(
        "run", help="run a program written for Ascend", usage="%(prog)s (script | -m module) ..."
    )
    run.set_defaults(program=[])
    sdk = commands.add_parser("sdk", help="write headers and libraries for C and C++ programs")
    sdk.add_argument("folder", type=Path, help="where they go; other files there are left alone")
    warm = commands.add_parser("warm", help="compile kernels ahead of time, into the cache")
    warm.add_argument("names", nargs="*", help="operators or families (the common operators)")
    warm.add_argument("--all", action="store_true", help="every operator that has a sample")
    warm.add_argument("--dtype", action="append", help="may be repeated (float32)")
    for command in commands.choices.values():
        command.set_defaults(parser=command)
    return parser


def _parsed(arguments: Sequence[str]) -> argparse.Namespace:
    """Options may stand between operands. argparse allows that only without subcommands."""
    if [*arguments[:1]] == ["run"] and [*arguments[1:2]] not in (["-h"], ["--help"]):
        options = command_line().parse_args(["run"])
        options.program = arguments[1:]  # the rest is Python's
        return options
    options, left = command_line().parse_known_args(arguments)
    if not left:
        return options
    words = {key: getattr(options, key) for key in ("command", "action") if key in options}
    rest = list(arguments)
    for word in words.values():
        rest.remove(word)
    leaf: argparse.ArgumentParser = options.parser
    return leaf.parse_intermixed_args(rest, argparse.Namespace(**words))


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parsed(sys.argv[1:] if arguments is None else arguments)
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
