"""`python -m aclops warm [NAME ...]`."""

from __future__ import annotations

import argparse
import os
import textwrap
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import aclops
from aclops.calls.convert import to_dtype
from aclops.cli.ops import named
from aclops.cli.samples import COMMON, samples
from aclops.codegen import activity, cache
from aclops.codegen.bridge import bridge
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.display.text import counted
from aclops.ops import catalogue
from aclops.ops.declare import Operator


def _chosen(names: Sequence[str], everything: bool) -> list[Operator]:
    operators = catalogue.operators()
    if names and everything:
        raise bad_parameter("give either names or --all")
    if not names:
        return [operator for operator in operators if everything or operator.name in COMMON]
    found = [(one, *family) for one, family in (named(name, operators) for name in names)]
    return [o for o in operators if any(o is each for group in found for each in group)]


def _plans(operator: Operator, dtypes: Sequence[np.dtype[Any]]) -> int:
    """Plans the samples that the operator accepts, which compiles their kernels and runs none."""
    count = 0
    for dtype in dtypes:
        for arguments in samples(operator, dtype):
            try:
                aclops.plan(getattr(aclops, operator.name), *arguments)
                count += 1
            except AclError as error:
                if error.status != aclError.ACLNN_ERR_PARAM_INVALID:
                    raise
    return count


def run(options: argparse.Namespace) -> int:
    dtypes = [to_dtype(name, "--dtype").numpy for name in options.dtype or ["float32"]]
    operators, start = _chosen(options.names, options.all), time.monotonic()
    if not (cache._folder() and os.access(cache.directory(), os.W_OK)):
        raise bad_parameter(f"kernels cannot be kept in {cache.directory()}; set ACLOPS_CACHE_DIR")
    kinds: list[str] = []
    activity.listeners.append(listener := lambda kind, *_: kinds.append(kind))
    skipped = []
    try:
        _ = bridge().meets, bridge().layouts
        for number, operator in enumerate(operators, 1):
            before = kinds.count("compile")
            if not _plans(operator, dtypes):
                skipped.append(operator.name.strip("_"))
            elif compiled := kinds.count("compile") - before:
                place = f"[{number}/{len(operators)}]"
                print(f"{place:9} {operator.name:32} {counted(compiled, 'kernel')}", flush=True)
    finally:
        activity.listeners.remove(listener)
    ready, seconds = counted(len(operators) - len(skipped), "operator"), time.monotonic() - start
    compiled_all = counted(kinds.count("compile"), "new kernel")
    print(f"{ready} ready in {cache.directory()}: {compiled_all}, {seconds:.1f} s")
    if skipped:
        names = textwrap.shorten(", ".join(skipped), 200, placeholder=" ...")
        print(f"{len(skipped)} with no sample in these dtypes will compile on first use: {names}")
    return int(len(skipped) == len(operators))
