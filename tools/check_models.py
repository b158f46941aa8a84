"""Checks .ms models against recorded results: `python tools/check_models.py FOLDER`.

Each NAME.ms needs a NAME.npz with inputs `in0`.. and outputs `out0`.., and perhaps a second case,
`b_in0`.. and `b_out0`.., and its own tolerance, `tol`. A training model also has `losses`, for so
many steps on those inputs, and the outputs after them, `trained_out0`... Each model is also
exported and checked again.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aclops import AclError
from aclops.lite import Model

# Of the largest expected value. The second is for results of other implementations' training.
TOLERANCE, LOOSE = 2e-4, 2e-3


def series(record: Any, prefix: str) -> list[Any]:
    return [record[f"{prefix}{k}"] for k in range(len(record)) if f"{prefix}{k}" in record]


def error(found: list[Any], wanted: list[Any]) -> float:
    if [np.shape(x) for x in found] != [x.shape for x in wanted]:
        return np.inf
    if [x.dtype.kind for x in found] != [x.dtype.kind for x in wanted]:
        return np.inf
    pairs = ((x.astype(float), y.astype(float)) for x, y in zip(found, wanted, strict=True))
    sizes = ((np.abs(x - y).max(initial=0), np.abs(y).max(initial=0)) for x, y in pairs)
    return float(np.max([miss and miss / largest for miss, largest in sizes]))


def comparisons(path: Path, copy: Path) -> Iterator[tuple[str, float, float]]:
    """What was compared, its error, and the tolerance."""
    model, record = Model(path), np.load(path.with_suffix(".npz"))
    inputs, tolerance = series(record, "in"), float(record.get("tol", TOLERANCE))
    yield "outputs", error(model.predict(*inputs), series(record, "out")), tolerance
    if others := series(record, "b_in"):
        yield "resized", error(model.predict(*others), series(record, "b_out")), tolerance
    if "losses" in record:
        losses = [model.train_step(*inputs)]
        if published := series(record, "published_step1_out"):
            yield "first step", error(model.predict(*inputs), published), LOOSE
        losses += [model.train_step(*inputs) for _ in record["losses"][1:]]
        yield "losses", error([np.array(losses)], [record["losses"]]), TOLERANCE
        has_norm = any(node.type == "FusedBatchNorm" for node in model.nodes)
        trained = error(model.predict(*inputs), series(record, "trained_out"))
        yield "trained", trained, LOOSE if has_norm else TOLERANCE
    model.export(copy)
    yield "exported", error(Model(copy).predict(*inputs), model.predict(*inputs)), 0
    if "losses" in record:
        both = [[each.train_step(*inputs) for _ in range(2)] for each in (Model(copy), model)]
        yield "resumed", error(*([np.array(losses)] for losses in both)), 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths, failures = sorted(parser.parse_args().folder.glob("*.ms")), 0
    for path in paths:
        try:
            with tempfile.TemporaryDirectory() as folder:
                found = list(comparisons(path, Path(folder, path.name)))
            is_right = all(size <= tolerance for _, size, tolerance in found)
            report = ", ".join(f"{name} {size:.1e}" for name, size, _ in found)
        except AclError as problem:
            is_right, report = False, str(problem)
        failures += not is_right
        print(f"{'ok' if is_right else 'WRONG':6}{path.stem:26}{report}", flush=True)
    print(f"{len(paths) - failures} of {len(paths)} models give their recorded results")
    return int(failures > 0 or not paths)


if __name__ == "__main__":
    sys.exit(main())
