"""Compares results bit for bit across a change: `python tools/fingerprints.py FILE [PATTERN]`.

It hashes the results of each spec's samples and of each benchmark case whose name has the pattern.
If the file does not exist it records them there, and otherwise it lists those that differ.
"""

from __future__ import annotations

import hashlib
import json
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import aclops
from aclops.bench.case import all_cases
from aclops.calls.python_api import function
from aclops.ops import catalogue
from aclops.ops.declare import Form

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
arrays, specs = import_module("support.arrays"), import_module("specs")


def digest(results: Any) -> str:
    return hashlib.md5(b"".join(array.tobytes() for array in arrays.flat(results))).hexdigest()


def of_specs(pattern: str) -> Iterator[tuple[str, str]]:
    for module in pkgutil.iter_modules(specs.__path__):
        import_module(f"specs.{module.name}")
    for operator in catalogue.operators():
        form: Form | None = operator.python_form
        if form is None or not re.search(pattern, f"{operator.infer.__module__} {operator.name}"):
            continue
        run, names = function(form), [dtype.name for dtype in operator.dtypes]
        for dtype in [name for name in ("float32", "bfloat16") if name in names] or names[:1]:
            samples = import_module("support.spec").SPECS[operator.name].samples
            for k, call in enumerate(samples(arrays.Maker(dtype))):
                keywords = dict(call.kwargs)
                if "seed" in operator.parameters:
                    keywords["generator"] = aclops.Generator(keywords.pop("seed", 1))
                    keywords.pop("offset", None)
                with suppress(aclops.AclError, TypeError):
                    yield f"{operator.name} {dtype} {k}", digest(run(*call.args, **keywords))


def of_cases(pattern: str) -> Iterator[tuple[str, str]]:
    for suite, cases in all_cases().items():
        for case in cases:
            if re.search(pattern, name := f"{suite}: {case.name}") and suite != "lite":
                case.runner(arguments := case.arguments())[0]()
                yield name, digest(case.outputs(arguments))


def main(path: str, pattern: str = "") -> int:
    aclops.set_num_threads(2)
    found = dict([*of_specs(pattern), *of_cases(pattern)])
    if not Path(path).exists():
        Path(path).write_text(json.dumps(found, indent=0))
        return 0
    recorded = json.loads(Path(path).read_text())
    different = [name for name in found if recorded.get(name) != found[name]]
    print(*different, f"{len(different)} of {len(found)} differ", sep="\n")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
