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
from typing import Any

from aclops.codegen.threads import get_num_threads

_CALLS, _NEW_TOKENS = 2000, 64
Times = Iterator[tuple[str, float]]


def _seconds(torch: Any, device: str, work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    if device == "npu":
        torch.npu.synchronize()
    return time.perf_counter() - start


def _small(torch: Any, device: str, rounds: int) -> Times:
    x, y, z = (torch.randn(8, 8).to(device) for _ in range(3))
    operators = {
        "cos": lambda: x.cos(), "add": lambda: x + y, "mul by a number": lambda: x * 0.5,
        "add_": lambda: z.add_(y), "mm": lambda: x @ y, "softmax": lambda: x.softmax(1),
        "sum": lambda: x.sum(1), "cat": lambda: torch.cat((x, y)),
    }  # fmt: skip
    for name, operator in operators.items():

        def calls(operator: Any = operator) -> None:
            for _ in range(_CALLS):
                operator()

        yield f"{name} 8x8", min(_seconds(torch, device, calls) for _ in range(rounds + 1)) / _CALLS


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


def times_of(program: str, device: str, rounds: int, *, is_compiled: bool = False) -> Any:
    run = ["-m", "aclops", "run"] * (device == "npu")
    given = program, device, rounds, get_num_threads(), *["compiled"] * is_compiled
    command = [sys.executable, *run, "-m", __name__, *map(str, given)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def rows(rounds: int) -> Iterator[tuple[str, float, str, float]]:
    for program in PROGRAMS:
        theirs = times_of(program, "cpu", rounds)
        for is_compiled in (False, True)[: 1 + (program != "small")]:
            for name, ours in times_of(program, "npu", rounds, is_compiled=is_compiled).items():
                yield f"npu{', compiled' * is_compiled}: {name}", ours, "eager cpu", theirs[name]


def _main(program: str, device: str, rounds: str, threads: str, *compiled: str) -> None:
    import torch

    import aclops

    torch.manual_seed(0)
    torch.set_num_threads(int(threads))
    aclops.set_num_threads(int(threads))
    print(json.dumps(dict(PROGRAMS[program](torch, device, int(rounds), *map(bool, compiled)))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
