"""Whole PyTorch programs on `npu`, beside the same on the CPU device.

Each side has a process of its own, so that the peer's PyTorch is untouched. They take turns, since
a machine's speed drifts.
"""

from __future__ import annotations

import json
import mmap
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from timeit import Timer
from typing import Any, NamedTuple

import numpy as np

from aclops.codegen.threads import get_num_threads

_CALLS, _NEW_TOKENS = 200, 64
_PAUSE = 0.02  # seconds, for the last side's threads to stop spinning
_COMPARED_STEPS = 3  # training amplifies differences in rounding
WARM_STEPS, MORE_STEPS = 200, 1000
SMALL = {
    "cos": "x.cos()", "add": "x + y", "mul by a number": "x * 0.5", "add_": "z.add_(y)",
    "add with out=": "torch.add(x, y, out=z)", "mm": "x @ y", "softmax": "x.softmax(1)",
    "sum": "x.sum(1)", "cat": "torch.cat((x, y))", "view": "x.view(64)", "slice": "x[1:3]",
    "contiguous": "turned.contiguous()", "copy_": "z.copy_(y)", "index": "x[index]", "lt": "x < y",
    "cast": "x.half()", "where": "torch.where(mask, x, y)", "linear": "nn.linear(x, y, row)",
    "layer_norm": "nn.layer_norm(x, (8,), row, row)", "zeros": "torch.zeros(8, 8, device=device)",
    "randn": "torch.randn(8, 8, device=device)", "zero_": "z.zero_()",
}  # fmt: skip


class Turn(NamedTuple):
    name: str
    figure: float  # seconds, or bytes
    results: Sequence[float] = ()  # on which the sides must agree


class Side(NamedTuple):
    device: str
    is_compiled: bool = False


def _seconds(torch: Any, device: str, work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    if device == "npu":
        torch.npu.synchronize()
    return time.perf_counter() - start


def _small(torch: Any, device: str, rounds: int, is_compiled: bool) -> Iterator[Turn]:
    x, y, z = (torch.randn(8, 8).to(device) for _ in range(3))
    names = {"torch": torch, "nn": torch.nn.functional, "device": device, "x": x, "y": y, "z": z}
    names |= {"row": y[0], "index": torch.arange(3).to(device), "mask": x > 0, "turned": x.t()}
    for name, statement in [*SMALL.items()] * rounds:
        calls = partial(Timer(statement, globals=names).timeit, _CALLS)
        yield Turn(f"{name} 8x8", min(_seconds(torch, device, calls) for _ in range(10)) / _CALLS)


def _generation(torch: Any, device: str, rounds: int, is_compiled: bool) -> Iterator[Turn]:
    """Each turn goes on from the last one's tokens, so that every length is new."""
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=6)).eval().to(device)
    if is_compiled:
        model.forward = torch.compile(model.forward)
    texts = [torch.arange(8)[None].to(device)]
    settings = {"max_new_tokens": _NEW_TOKENS, "min_new_tokens": _NEW_TOKENS, "pad_token_id": 0}
    for _ in range(5):
        generate = lambda: texts.append(model.generate(texts[-1], **settings))  # noqa: E731
        seconds = _seconds(torch, device, generate)
        yield Turn(f"distilgpt2's shapes, {_NEW_TOKENS} tokens", seconds, texts[-1][0].tolist())


def _training(torch: Any, device: str, rounds: int, is_compiled: bool) -> Iterator[Turn]:
    from transformers import ResNetConfig, ResNetForImageClassification

    widths, depths = [64, 128, 256, 512], [2] * 4
    config = ResNetConfig(hidden_sizes=widths, depths=depths, layer_type="basic", num_labels=1000)
    model = ResNetForImageClassification(config).to(device).train()
    forward = torch.compile(model) if is_compiled else model
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    images, labels = torch.randn(8, 3, 224, 224).to(device), torch.arange(8).to(device)
    losses = []

    def step() -> None:
        optimizer.zero_grad()
        (loss := forward(images, labels=labels).loss).backward()
        optimizer.step()
        losses.append(loss.item())

    for _ in range(rounds + 2):
        seconds = _seconds(torch, device, step)
        yield Turn("ResNet-18 training step, batch 8", seconds, losses[:_COMPARED_STEPS])


def _memory(torch: Any, device: str, rounds: int, is_compiled: bool) -> Iterator[Turn]:
    """The resident bytes of a loop that never waits for the device."""
    model = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).to(device)
    forward = torch.compile(model) if is_compiled else model
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = [64] if is_compiled else range(32, 96)
    name = f"an encoder layer with AdamW, {len(lengths)} length{'s' * (len(lengths) > 1)}"
    for steps in WARM_STEPS, MORE_STEPS:
        for step in range(steps):
            optimizer.zero_grad()
            batch = torch.randn(2, lengths[step % len(lengths)], 256).to(device, non_blocking=True)
            (forward(batch) - batch).square().mean().backward()
            optimizer.step()
        yield Turn(name, int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)


_PROGRAMS = {"small": _small, "generation": _generation, "training": _training, "memory": _memory}
# Generation compiles in its first two turns. The others differ, so the best would mislead.
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "small": min, "generation": lambda times: statistics.median(times[2:]), "training": min,
}  # fmt: skip


def _started(program: str, side: Side, rounds: int) -> subprocess.Popen[bytes]:
    run = ["-m", "aclops", "run"] * (side.device == "npu")
    given = json.dumps([program, side.device, rounds, side.is_compiled, get_num_threads()])
    command = [sys.executable, *run, "-m", __name__, given]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _next_turn(process: subprocess.Popen[bytes]) -> Turn | None:
    assert process.stdin and process.stdout
    time.sleep(_PAUSE)
    process.stdin.write(b"\n")
    process.stdin.flush()
    if line := process.stdout.readline():
        return Turn(*json.loads(line))
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return None


def _figures(program: str, sides: Sequence[Side], rounds: int) -> list[dict[str, list[float]]]:
    """For each side, those of its turns, by their name."""
    figures = [defaultdict[str, list[float]](list) for _ in sides]
    with ExitStack() as stack:
        processes = [stack.enter_context(_started(program, side, rounds)) for side in sides]
        while turns := list(filter(None, map(_next_turn, processes))):
            for side, turn, found in zip(sides, turns, figures, strict=True):
                # Tokens differ by at least 1.
                if not np.allclose(turn.results, turns[0].results, rtol=0, atol=0.01):
                    raise RuntimeError(f"{turn.name}: {side} and {sides[0]} give other results")
                found[turn.name].append(turn.figure)
    return list(map(dict, figures))


def times_of(program: str, sides: Sequence[Side], rounds: int) -> list[dict[str, float]]:
    summary, figures = _SUMMARIES[program], _figures(program, sides, rounds)
    return [{name: summary(times) for name, times in found.items()} for found in figures]


def _label(side: Side, name: str) -> str:
    return f"npu{', compiled' * side.is_compiled}: {name}"


def rows(rounds: int, *, with_inductor: bool = False) -> Iterator[tuple[str, float, str, float]]:
    """Inductor needs a C++ compiler, and takes minutes over each model."""
    for program in _SUMMARIES:
        modes = [False] if program == "small" else [False, True]
        peers = [Side("cpu", mode) for mode in modes if with_inductor or not mode]
        ours = [Side("npu", mode) for mode in modes]
        times = dict(zip(peers + ours, times_of(program, peers + ours, rounds), strict=True))
        for side in ours:
            for name, seconds in times[side].items():
                for peer in peers[: 1 + side.is_compiled]:
                    kind = "compiled cpu" if peer.is_compiled else "eager cpu"
                    yield _label(side, name), seconds, kind, times[peer][name]


def memory_of(*, is_compiled: bool) -> tuple[str, float, float]:
    """Its name, and the resident bytes after WARM_STEPS and after MORE_STEPS more."""
    side = Side("npu", is_compiled)
    ((name, (before, after)),) = _figures("memory", [side], 1)[0].items()
    return _label(side, name), before, after


def memory_rows() -> Iterator[tuple[str, float, float]]:
    return (memory_of(is_compiled=mode) for mode in (False, True))


def _serve(program: str, device: str, rounds: int, is_compiled: bool, threads: int) -> None:
    """Takes a turn for each line of input."""
    answers, sys.stdout = sys.stdout, sys.stderr  # libraries may print

    import torch

    import aclops

    torch.manual_seed(0)
    torch.set_num_threads(threads)
    aclops.set_num_threads(threads)
    turns = _PROGRAMS[program](torch, device, rounds, is_compiled)
    for _, turn in zip(sys.stdin, turns, strict=False):
        print(json.dumps(turn), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
