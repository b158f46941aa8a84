"""Prints asv's pattern for `BENCH=`: words of the listed cases, or else a pattern of asv's own.

It fails at once if that matches nothing, where asv would first build an environment.
"""

import importlib
import itertools
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from aclops.bench.case import all_cases
from aclops.core.names import suggestion

FOLDER = Path(__file__).parents[1] / "asv_bench"
_KINDS = "time_", "timeraw_", "peakmem_", "mem_", "track_"


def _with_parameters(name: str, item: object) -> Iterator[str]:
    given = getattr(item, "params", ())
    lists = given if not given or isinstance(given[0], tuple | list) else [given]
    for chosen in itertools.product(*lists):
        yield f"{name}({', '.join(map(repr, chosen))})" if chosen else name


def benchmarks() -> Iterator[str]:
    """As asv names them."""
    sys.path.insert(0, str(FOLDER))
    for found in pkgutil.iter_modules([str(FOLDER / "benchmarks")]):
        for name, item in vars(importlib.import_module(f"benchmarks.{found.name}")).items():
            if name.startswith(_KINDS):
                yield from _with_parameters(f"{found.name}.{name}", item)
            elif isinstance(item, type) and not name.startswith("_"):
                for method in (each for each in dir(item) if each.startswith(_KINDS)):
                    owner = getattr(item, method)
                    owner = owner if hasattr(owner, "params") else item
                    yield from _with_parameters(f"{found.name}.{name}.{method}", owner)


def pattern(wanted: str) -> str:
    listed = {f"{s}: {c.name}": (s, c.name) for s, cases in all_cases().items() for c in cases}
    chosen = [pair for line, pair in listed.items() if wanted in (line, pair[1])]
    try:
        if not chosen and any(re.search(wanted, name) for name in benchmarks()):
            return wanted
    except re.error:
        pass  # it can still be words
    words = wanted.split()
    chosen = chosen or [pair for line, pair in listed.items() if all(w in line for w in words)]
    if not chosen:
        sys.exit(f"BENCH is {wanted!r}, which matches no benchmark{suggestion(wanted, listed)}")
    return "|".join(
        rf"^operators\.{suite.title().replace('_', '')}\.\w+\({re.escape(repr(name))}\)$"
        for suite, name in chosen
    )


if __name__ == "__main__":
    print(pattern(sys.argv[1]))
