"""Runs the whole benchmark, and writes the chart and the figures of docs/performance.md.

It needs the extra `bench`, a quiet machine and about twenty minutes. The figures of llama.cpp are
kept unless that is installed. With the argument `llama.cpp`, only those are measured.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import math
import re
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

import aclops
from aclops.bench import decoder, footprint, llama, overheads, pytorch
from aclops.bench.case import all_cases
from aclops.bench.compare import measure, race
from aclops.bench.targets import TARGETS
from aclops.calls.operands import leaves
from aclops.cli.bench import duration
from aclops.codegen.control import Var, loop
from aclops.codegen.dsl import FLOAT32, In, Out, Plan, lanes_of, muladd, target, traced_kernel
from aclops.executor.executor import run_now
from aclops.executor.program import Program

DOCS = Path(__file__).parents[1] / "docs"
ROUNDS, CASE_ROUNDS = 3, 5
ENGINES = {
    "map": "add float32 2^24",
    "map, with math": "cos float32 2^24",
    "map, transposed": "permute float32 2048x2048 transposed",
    "reduce": "amax float32 4096x4096 axis 0",
    "scan": "cumsum float32 2048x2048 axis 1",
    "row-wise": "softmax float32 4096x4096 axis 1",
    "sort": "sort float32 512x2048",
    "indexing": "gather float32 4096x4096",
    "norm": "rms_norm float32 512x4096",
    "window": "max_pool k3 s2 float32 4x64x112x112 channels-last",
    "gemm": "matmul float32 1024x1024x1024 NN",
    "gemm, convolution": "conv float32 NHWC resnet 3x3",
    "attention": "attention causal float32 BNSD B1 N12 S1024x1024 D64",
}
_CHAINS, _TURNS, _ITEMS = 12, 50_000, 32


@traced_kernel
def _multiply_add(begin, end, values: In, out: Out):
    lanes = lanes_of(FLOAT32)
    factor, sums = values.load(lanes), [Var((values + k).load(lanes)) for k in range(_CHAINS)]
    for _ in loop(begin * _TURNS, end * _TURNS):
        for total in sums:
            total.value = muladd(factor, factor, total.value)
    for total, k in zip(sums, range(0, _CHAINS * lanes, lanes), strict=True):
        (out + k).store(total.value)


def peak():
    """A function that only multiplies and adds in registers, and its operations."""
    plan, frame = Plan(aclops.get_num_threads()), aclops.plan(aclops.cos, np.ones(1))._frame
    values, out = (plan.constant(np.ones(_CHAINS * 16), FLOAT32) for _ in range(2))
    plan.launch(_multiply_add, _ITEMS, 1e5, values=values, out=out)
    program = Program(plan)
    return lambda: run_now(program, frame[:]), 2 * _CHAINS * lanes_of(FLOAT32) * _TURNS * _ITEMS


def against_the_limit(case):
    """Its rate and the machine's: of multiply-adds, or of a copy that moves as many bytes."""
    arguments = case.arguments()
    if case.flops:
        (limit, most), work, unit = peak(), case.flops, "GFLOP/s"
        limits = {"limit": limit}
    else:
        most = work = sum(a.nbytes for a in leaves(arguments) if isinstance(a, np.ndarray))
        pair, unit = np.ones((2, work // 8), np.float32), "GB/s"
        limits = {"torch": partial(torch.Tensor.copy_, *torch.from_numpy(pair))}
        limits["numpy"] = partial(np.copyto, *pair)
    seconds, *others = race({"aclops": case.runner(arguments)[0], **limits}, ROUNDS).values()
    return f"{work / seconds / 1e9:.0f} of {most / min(others) / 1e9:.0f} {unit}"


def engine_rows(cases):
    columns, usual = [], aclops.get_num_threads()
    for threads in (1, 2, usual):
        aclops.set_num_threads(threads)
        torch.set_num_threads(threads)
        if len(columns) < 2:
            columns.append([against_the_limit(cases[name]) for name in ENGINES.values()])
    return zip(ENGINES, ENGINES.values(), *columns, strict=True)


def table(head, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def cost_table(rows):
    cells = [(name, duration(ours), f"{ours / t:.2f} x {peer}") for name, ours, peer, t in rows]
    return table(["What", "Time", "As a multiple"], cells)


def memory_table():
    steps = f"After {pytorch.WARM_STEPS} steps", f"After {pytorch.MORE_STEPS:,} more"
    cells = [(n, f"{a / 1e6:.1f} MB", f"{b / 1e6:.1f} MB") for n, a, b in pytorch.memory_rows()]
    return table(["Resident memory", *steps], cells)


def suite_row(name, timings):
    worst, ratios = min(timings, key=lambda t: t.ratio), [t.ratio for t in timings]
    mean, losses = f"{statistics.geometric_mean(ratios):.2f}", sum(r < 0.9 for r in ratios)
    return name, len(ratios), mean, losses, f"{worst.ratio:.2f}, {worst.case.name}"


def target_table(timings):
    rows = [
        (*suite_row(name, [t for t in timings if target.covers(t.case)]), target.ratio)
        for name, target in TARGETS.items()
    ]
    return table(["Work", "Cases", "Geometric mean", "Under 0.9", "Lowest", "Target"], rows)


def footprint_table():
    columns = list(itertools.product(footprint.SHAPES, (False, True)))
    rows = [
        (kind, *(f"{footprint.largest_share(kind, s, is_constant=c):.2f}" for s, c in columns))
        for kind in footprint.WEIGHTS
    ]
    return table(["Product", *(f"{k} x {n}{', constant' * c}" for (k, n), c in columns)], rows)


def chart(suites):
    """A dot for each case, on a logarithmic axis. It has its own background, for any theme."""

    def x(ratio):
        return round(110 + 85 * math.log2(min(max(ratio, 0.4), 32) / 0.4))

    height = 56 + 17 * len(suites)
    parts = [f'<rect width="680" height="{height}" fill="#fff"/>']
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        colour, label = "#333" if ratio == 1 else "#ddd", f"{ratio}{'+' * (ratio == 32)}"
        parts.append(f'<path d="M{x(ratio)} 42V{height - 6}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(ratio)}" y="36" text-anchor="middle">{label}</text>')
    parts.append('<text x="110" y="16">Times faster than the faster peer</text>')
    for y, (name, timings) in zip(range(54, height, 17), suites.items(), strict=False):
        parts.append(f'<text x="100" y="{y + 4}" text-anchor="end">{name}</text>')
        for timing in timings:
            colour = "#1565c0" if timing.ratio >= 1 else "#d84315"
            parts.append(f'<circle cx="{x(timing.ratio)}" cy="{y}" r="4" fill="{colour}a0"/>')
    size = f'width="680" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def publish(sections):
    page = (DOCS / "performance.md").read_text()
    for name, text in sections.items():
        head, tail = re.split(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", page, maxsplit=1)
        page = f"{head}{text}\n{tail}"
    (DOCS / "performance.md").write_text(page)


def publish_llama():
    rows = [(name, f"{a:.0f}", f"{b:.0f}", f"{a / b:.2f}") for name, a, b in llama.rates(ROUNDS)]
    publish({"llama": table(["Tokens a second", "On aclops", "Its CPU back end", "Ratio"], rows)})
    publish({"decoder": cost_table(decoder.against_llama_cpp(ROUNDS))})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--inductor", action="store_true", help="also race torch.compile on the CPU, for minutes"
    )
    options = parser.parse_args()
    torch.set_num_threads(threads := aclops.get_num_threads())
    suites = {name: [] for name in all_cases()}
    for name, cases in all_cases().items():
        for case in cases:
            suites[name].append(timing := measure(torch, case, CASE_ROUNDS))
            assert timing.is_correct, case.name
            print(f"{case.name:70} {timing.ratio:.2f}", flush=True)
    everything = [timing for timings in suites.values() for timing in timings]
    summary = [suite_row(*pair) for pair in [*suites.items(), ("**all**", everything)]]
    costs = cost_table(overheads.measure(torch, ROUNDS))
    engines = engine_rows({timing.case.name: timing.case for timing in everything})
    sections = {
        "machine": f"The run: {target().cpu} with {8 * target().vector_bytes}-bit vectors, "
        f"{threads} threads, PyTorch {torch.__version__}, NumPy {np.__version__}.",
        "suites": table(["Suite", "Cases", "Geometric mean", "Under 0.9", "Lowest"], summary),
        "targets": target_table(everything),
        "footprint": footprint_table(),
        "engines": table(["Engine", "Case", "1 thread", "2 threads"], engines),
        "costs": costs,
        "pytorch": cost_table(pytorch.rows(ROUNDS, with_inductor=options.inductor)),
        "pytorch memory": memory_table(),
    }
    publish(sections)
    (DOCS / "performance.svg").write_text(chart(suites))
    with (DOCS / "performance.csv").open("w") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["case", "microseconds", "peer", "ratio"])
        rows.writerows(
            (t.case.name, f"{t.seconds * 1e6:.1f}", t.peer, f"{t.ratio:.2f}") for t in everything
        )


if __name__ == "__main__":
    if sys.argv[1:] != ["llama.cpp"]:
        main()
    if sys.argv[1:] == ["llama.cpp"] or llama.is_available():
        publish_llama()
