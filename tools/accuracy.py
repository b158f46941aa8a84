"""Prints the table in docs/accuracy.md: `python tools/accuracy.py [--every-float32] [NAME ...]`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "asv_bench"))
from benchmarks.math_errors import FUNCTIONS, dtypes_of, max_ulps, max_ulps_of_all

DTYPES = ("float32", "float64", "float16", "bfloat16")


def main() -> None:
    parser = argparse.ArgumentParser(description="The greatest errors of the math, in ULP.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FUNCTIONS))
    parser.add_argument("--count", type=int, default=1 << 20, help="arguments in a sample")
    parser.add_argument("--every-float32", action="store_true", help="minutes for each function")
    options = parser.parse_args()
    if unknown := set(options.names) - set(FUNCTIONS):
        parser.error(f"{', '.join(sorted(unknown))}: must be among {', '.join(FUNCTIONS)}")

    def cell(name: str, dtype: str) -> str:
        if options.every_float32 and dtype == "float32" and FUNCTIONS[name].arity == 1:
            return f"{max_ulps_of_all(name):.2f}"
        return f"{max_ulps(name, dtype, options.count):.2f}" if dtype in dtypes_of(name) else "-"

    print(f"| Function | Bound | {' | '.join(DTYPES)} |\n|---|{'--:|' * 5}")
    for name in options.names or FUNCTIONS:
        cells = " | ".join(cell(name, dtype) for dtype in DTYPES)
        print(f"| `{name}` | {FUNCTIONS[name].bound} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
