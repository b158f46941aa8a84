"""`python -m aclops lite`."""

from __future__ import annotations

import argparse
import io
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from aclops.cli.model_inputs import inputs_for
from aclops.codegen.threads import get_num_threads
from aclops.core.dtypes import Array
from aclops.lite import export
from aclops.lite.errors import need
from aclops.lite.file.records import Node
from aclops.lite.model import Model, TensorInfo

_SHOWN_VALUES = 8


def _printable(text: str) -> str:
    """Names come from the file, and must not drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _table(head: Sequence[str], rows: Sequence[Sequence[Any]], right: Sequence[int] = ()) -> None:
    cells = [[_printable(str(cell)) for cell in row] for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            c.rjust(widths[k]) if k in right else c.ljust(widths[k]) for k, c in enumerate(row)
        )
        print("  ".join(padded).rstrip())
    print()


def _shapes(tensors: Sequence[Any]) -> str:
    return " ".join(str(list(tensor.shape)).replace(" ", "") for tensor in tensors)


def _ends(kind: str, tensors: Sequence[TensorInfo]) -> None:
    _table((kind, "dtype", "shape"), [(t.name, t.dtype, _shapes([t])) for t in tensors])


def _summary(x: Array) -> tuple[str, ...]:
    first = " ".join(f"{value:.6g}" for value in x.ravel()[:_SHOWN_VALUES].tolist())
    extremes = (f"{x.min().item():.6g}", f"{x.max().item():.6g}") if x.size else ("", "")
    return *extremes, first + " ..." * (x.size > _SHOWN_VALUES)


class _Clock:
    def __init__(self) -> None:
        self.times: dict[Node, list[float]] = defaultdict(list)
        self.shapes: dict[Node, str] = {}

    def before(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.shapes[node] = _shapes(outputs)

    def after(
        self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array], seconds: float
    ) -> None:
        self.times[node].append(seconds)


def _node_times(model: Model, inputs: Sequence[Array], runs: int) -> None:
    clock = _Clock()
    for _ in range(runs + 1):
        model._run(False, inputs, clock)
    medians = {node: statistics.median(times[1:]) for node, times in clock.times.items()}
    total = sum(medians.values())
    rows = [
        (node.type, clock.shapes[node], f"{1e3 * t:.3f}", f"{t / total:.1%}", node.name)
        for node, t in medians.items()
    ]
    _table(("operator", "outputs", "ms", "share", "node"), rows, right=(2, 3))
    print(f"node by node, without fusion: {1e3 * total:.3f} ms")


def _show(model: Model) -> None:
    _ends("output", model.outputs)
    rows = [(n.type, _shapes(n.inputs), _shapes(n.outputs), n.name) for n in model.nodes]
    _table(("operator", "inputs", "outputs", "node"), rows)
    rate = f", learning rate {model.learning_rate:.6g}" if model._network.can_train else ""
    print(f"{len(rows)} nodes{rate}")


def _run(model: Model, inputs: Sequence[Array], options: argparse.Namespace) -> None:
    results = model.predict(*inputs)
    _ends("input", model.inputs)
    pairs = zip(model.outputs, results, strict=True)
    rows = [(info.name, x.dtype, _shapes([x]), *_summary(x)) for info, x in pairs]
    _table(("output", "dtype", "shape", "min", "max", "values"), rows)
    if options.output:
        is_single, file = options.output.suffix.lower() == ".npy", io.BytesIO()
        need(not is_single or len(results) == 1, f"{len(results)} outputs need a .npz file")
        named: dict[str, Any] = {f"out{k}": result for k, result in enumerate(results)}
        np.save(file, results[0]) if is_single else np.savez(file, **named)
        export.save(options.output, file.getvalue())
    _node_times(model, inputs, 1)


def _bench(model: Model, inputs: Sequence[Array], options: argparse.Namespace) -> None:
    times = []
    for _ in range(options.runs + 2):
        start = time.perf_counter()
        model.predict(*inputs)
        times.append(1e3 * (time.perf_counter() - start))
    _ends("input", model.inputs)
    _ends("output", model.outputs)
    _node_times(model, inputs, min(options.runs, 10))
    print(
        f"whole model: median {statistics.median(times[2:]):.3f} ms, best {min(times[2:]):.3f} ms "
        f"({options.runs} runs, {options.threads or get_num_threads()} threads)"
    )


def run(options: argparse.Namespace) -> int:
    model = Model(options.model, options.threads, float16=options.float16)
    if options.action == "show":
        if options.inputs or options.shape:
            model.predict(*inputs_for(model, options.inputs, options.shape))
        _ends("input", model.inputs)
        _show(model)
        return 0
    inputs = inputs_for(model, options.inputs, options.shape)
    if not options.inputs:
        print("No input files were given, so floats are random and integers are 0.\n")
    (_run if options.action == "run" else _bench)(model, inputs, options)
    return 0
