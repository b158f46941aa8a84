"""Whole PyTorch programs on `npu`, beside the same on the CPU device.

Each side has a process of its own, so that the peer's PyTorch is untouched.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from timeit import Timer
from typing import Any

from aclops.codegen.threads import get_num_threads

_CALLS, _NEW_TOKENS = 200, 64
SMALL = {
    "cos": "x.cos()", "add": "x + y", "mul by a number": "x * 0.5", "add_": "z.add_(y)",
    "add with out=": "torch.add(x, y, out=z)", "mm": "x @ y", "softmax": "x.softmax(1)",
    "sum": "x.sum(1)", "cat": "torch.cat((x, y))", "view": "x.view(64)", "slice": "x[1:3]",
    "contiguous": "turned.contiguous()", "copy_": "z.copy_(y)", "index": "x[index]", "lt": "x < y",
    "cast": "x.half()", "where": "torch.where(mask, x, y)", "linear": "nn.linear(x, y, row)",
    "layer_norm": "nn.layer_norm(x, (8,), row, row)", "zeros": "torch.zeros(8, 8, device=device)",
    "randn": "torch.randn(8, 8, device=device)", "zero_": "z.zero_()",
}  # fmt: skip
Times = Iterator[tuple[str, float]]


def _seconds(torch: Any, device: str, work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    if device == "npu":
        torch.npu.synchronize()
    return time.perf_counter() - start


def _small(torch: Any, device: str, rounds: int) -> Times:
    x, y, z = (torch.randn(8, 8).to(device) for _ in range(3))
    names = {"torch": torch, "nn": torch.nn.functional, "device": device, "x": x, "y": y, "z": z}
    names |= {"row": y[0], "index": torch.arange(3).to(device), "mask": x > 0, "turned": x.t()}
    for name, statement in SMALL.items():
        calls = partial(Timer(statement, globals=names).timeit, _CALLS)
        yield (
            f"{name} 8x8",
            min(_seconds(torch, device, calls) for _ in range(10 * rounds)) / _CALLS,
        )


def _generation(torch: Any, device: str, rounds: int, is_compiled: bool = False) -> Times:
    """Each round goes on from the last one's tokens, so that every length is new."""
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=6)).eval().to(device)
    if is_compiled:
        model.forward = torch.compile(model.forward)
    texts, times = [torch.arange(8)[None].to(device)], []
    settings = {"max_new_tokens": _NEW_TOKENS, "min_new_tokens": _NEW_TOKENS, "pad_token_id": 0}
    for _ in range(4):
        generate = lambda: texts.append(model.generate(texts[-1], **settings))  # noqa: E731
        times.append(_seconds(torch, device, generate))
    yield f"distilgpt2's shapes, {_NEW_TOKENS} tokens", statistics.median(times[1:])


def _training(torch: Any, device: str, rounds: int, is_compiled: bool = False) -> Times:
    from transformers import ResNetConfig, ResNetForImageClassification

    widths, depths = [64, 128, 256, 512], [2] * 4
    config = ResNetConfig(hidden_sizes=widths, depths=depths, layer_type="basic", num_labels=1000)
    model = ResNetForImageClassification(config).to(device).train()
    forward = torch.compile(model) if is_compiled else model
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    images, labels = torch.randn(8, 3, 224, 224).to(device), torch.arange(8).to(device)

    def step() -> None:
        optimizer.zero_grad()
        forward(images, labels=labels).loss.backward()
        optimizer.step()

    yield (
        "ResNet-18 training step, batch 8",
        min(_seconds(torch, device, step) for _ in range(rounds + 2)),
    )


PROGRAMS: dict[str, Callable[..., Times]] = {
    "small": _small, "generation": _generation, "training": _training,
}  # fmt: skip


def times_of(
    program: str, device: str, rounds: int, *, is_compiled: bool = False
) -> dict[str, float]:
    run = ["-m", "aclops", "run"] * (device == "npu")
    given = program, device, rounds, get_num_threads(), *["compiled"] * is_compiled
    command = [sys.executable, *run, "-m", __name__, *map(str, given)]
    return dict(json.loads(subprocess.check_output(command).splitlines()[-1]))


def rows(rounds: int, *, with_inductor: bool = False) -> Iterator[tuple[str, float, str, float]]:
    """Inductor needs a C++ compiler, and takes minutes over each model."""
    for program in PROGRAMS:
        peers = {"eager cpu": times_of(program, "cpu", rounds)}
        for is_compiled in (False, True)[: 1 + (program != "small")]:
            if is_compiled and with_inductor:
                peers["compiled cpu"] = times_of(program, "cpu", rounds, is_compiled=True)
            for name, ours in times_of(program, "npu", rounds, is_compiled=is_compiled).items():
                for peer, theirs in peers.items():
                    yield f"npu{', compiled' * is_compiled}: {name}", ours, peer, theirs[name]


def _main(program: str, device: str, rounds: str, threads: str, *compiled: str) -> None:
    import torch

    import aclops

    torch.manual_seed(0)
    torch.set_num_threads(int(threads))
    aclops.set_num_threads(int(threads))
    print(json.dumps(dict(PROGRAMS[program](torch, device, int(rounds), *map(bool, compiled)))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
