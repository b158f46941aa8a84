"""`python -m aclops bench`."""

from __future__ import annotations

import argparse
import statistics
import sys
from typing import Any

from aclops.bench import llama, overheads, pytorch
from aclops.bench.case import Case, all_cases
from aclops.bench.compare import measure
from aclops.codegen.target import target
from aclops.codegen.threads import get_num_threads
from aclops.core.status import bad_parameter


def duration(seconds: float) -> str:
    unit, scale = ("us", 1e6) if seconds < 1e-3 else ("ms", 1e3)
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"


def _summary(label: str, ratios: list[float]) -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"{label}: geometric mean {mean:.2f}, lowest {min(ratios):.2f}, {len(ratios)} cases\n")


def _race(torch: Any, suites: dict[str, list[Case]], rounds: int) -> bool:
    total, ratios, all_correct = sum(map(len, suites.values())), [], True  # type: ignore[var-annotated]
    print(f"{'':9} {'case':52} {'aclops':>10} {'peer':>10} {'':12} {'ratio':>6}")
    for suite, cases in suites.items():
        for case in cases:
            print(f"{f'[{len(ratios) + 1}/{total}]':9} {case.name:52}", end=" ", flush=True)
            timing = measure(torch, case, rounds)
            ratios.append(timing.ratio)
            all_correct &= timing.is_correct
            rate = f"  {case.flops / timing.seconds / 1e9:.0f} GFLOP/s" if case.flops else ""
            verdict = "" if timing.is_correct else "  WRONG"
            print(
                f"{duration(timing.seconds):>10} {duration(timing.peer_seconds):>10} "
                f"{timing.peer:12} {timing.ratio:6.2f}{rate}{verdict}"
            )
        _summary(suite, ratios[-len(cases) :])
    if len(suites) > 1:
        _summary("all", ratios)
    return all_correct


def _llama(rounds: int) -> None:
    if not llama.is_available():
        print("llama.cpp: skipped, as it needs gguf, and llama-cpp-python built on the C kit")
        return
    for name, ours, theirs in llama.rates(rounds):
        print(
            f"{f'llama.cpp: {name}':40} {ours:9.0f} tokens/s",
            f"{ours / theirs:6.2f} x its CPU back end ({theirs:.0f} tokens/s)",
        )


def run(options: argparse.Namespace) -> int:
    def wanted(line: str) -> bool:
        return all(word in line for word in options.words)

    suites = {
        suite: chosen
        for suite, cases in all_cases().items()
        if (chosen := [case for case in cases if wanted(f"{suite}: {case.name}")])
    }
    extras = [name for name in ("overheads", "npu", "llama.cpp") if wanted(name)]
    if not suites and not extras:
        raise bad_parameter(f"no case has the words {options.words}; see --list")
    if options.list:
        names = [f"{suite}: {case.name}" for suite, cases in suites.items() for case in cases]
        print(*names, *extras, sep="\n")
        return 0
    try:
        import torch
    except ImportError:
        print("aclops: the benchmark needs PyTorch: pip install torch==2.13.0", file=sys.stderr)
        return 2
    torch.set_num_threads(get_num_threads())
    print(f"{target().cpu}, {get_num_threads()} threads, PyTorch {torch.__version__}.")
    print("The ratio is the faster peer's time over ours. Starred peers have their own layout.\n")
    correct = not suites or _race(torch, suites, options.rounds)
    rows = {
        "overheads": overheads.measure(torch, options.rounds),
        "npu": pytorch.rows(options.rounds),
    }
    for extra in extras:
        if extra == "llama.cpp":
            _llama(options.rounds)
        for name, ours, peer, theirs in rows.get(extra, ()):
            print(
                f"{name:48} {duration(ours):>10}",
                f"{ours / theirs:6.2f} x {peer} ({duration(theirs)})",
            )
        for name, before, after in pytorch.memory_rows() if extra == "npu" else ():
            print(
                f"{name}: {before / 1e6:.1f} MB resident after {pytorch.WARM_STEPS} steps,",
                f"{after / 1e6:.1f} MB after {pytorch.MORE_STEPS:,} more",
            )
    return 0 if correct else 1
