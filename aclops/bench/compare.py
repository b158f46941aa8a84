"""Times each case beside its peers, in one run, and checks the results."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aclops.bench.case import Case
from aclops.core.nested import leaves

_PAUSE, _MAX_PAUSES, _WARM_UP, _BLOCK = 0.012, 40, 0.01, 0.04  # seconds, and a count
_TOLERANCES = {"float16": 5e-3, "bfloat16": 4e-2, "float32": 1e-4, "complex64": 1e-4}


class Timing(NamedTuple):
    case: Case
    seconds: float
    peer: str
    peer_seconds: float
    is_correct: bool

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _for_torch(torch: Any, item: Any) -> Any:
    """A copy in PyTorch's own aligned memory, with the same strides."""
    if isinstance(item, list):
        return [_for_torch(torch, entry) for entry in item]
    if isinstance(item, dict):
        return {key: _for_torch(torch, entry) for key, entry in item.items()}
    if not isinstance(item, np.ndarray):
        return item
    is_bfloat = item.dtype.name == "bfloat16"
    source = torch.from_numpy(item.view(np.uint16) if is_bfloat else item)
    source = source.view(torch.bfloat16) if is_bfloat else source
    return torch.empty_strided(source.shape, source.stride(), dtype=source.dtype).copy_(source)


def _agree(case: Case, ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """A peer may leave out the last outputs, and its outputs may be shorter than our buffers."""
    for got, want in zip(ours, theirs, strict=False):
        tolerance = case.tolerance or _TOLERANCES.get(got.dtype.name, 1e-9)
        want = np.asarray(want.double() if hasattr(want, "double") else want, np.float64).ravel()
        found = got.astype(np.float64).ravel()[: want.size]
        if np.array_equal(found, want):  # infinities too
            continue
        error = np.abs(found - want)
        if not error.max(initial=0) <= tolerance * np.abs(want).max(initial=0):
            return False
    return bool(theirs)


def _wait_until_idle() -> None:
    """The last side's threads go on spinning: those of OpenBLAS for a tenth of a second."""
    for _ in range(_MAX_PAUSES):
        used = time.process_time()
        time.sleep(_PAUSE)
        if time.process_time() - used < _PAUSE / 10:
            return


def _block(function: Callable[[], Any]) -> float:
    """The median time of a call. Short calls are timed in batches."""
    _wait_until_idle()
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < _WARM_UP:
        function()
        calls += 1
    batch, times = max(1, calls // 50), []  # type: ignore[var-annotated]
    end = time.perf_counter() + _BLOCK
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            function()
        times.append((time.perf_counter() - start) / batch)
    return float(statistics.median(times))


def race(sides: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each side's best block, from alternating blocks. A hopeless peer runs only twice."""
    best = dict.fromkeys(sides, math.inf)
    for number in range(rounds):
        fastest_peer = min(list(best.values())[1:])
        for place, (name, function) in enumerate(sides.items()):
            if number < 2 or not place or best[name] < 3 * fastest_peer:
                best[name] = min(best[name], _block(function))
    return best


def measure(torch: Any, case: Case, rounds: int = 5) -> Timing:
    ours = case.arguments()
    sides: dict[str, Callable[[], Any]] = {"aclops": case.runner(ours)[0]}
    given = {"torch": [_for_torch(torch, item) for item in ours]}
    if case.torch:
        sides["torch"] = partial(case.torch, torch, *given["torch"])
    for k, prepare in enumerate(filter(None, leaves(case.prepared)), 1):
        name = case.peer.split(", ")[k - 1] if case.peer else "torch" + "*" * k
        sides[name], given[name] = prepare(torch, *given["torch"]), given["torch"]
    if case.numpy:
        given["numpy"] = list(case.arguments())
        sides["numpy"] = partial(case.numpy, *given["numpy"])
    sides["aclops"]()
    if case.verify:
        is_correct = case.verify(*ours)
    else:
        judge = list(sides)[1]
        returned = case.judge(torch, *given["torch"]) if case.judge else sides[judge]()
        theirs = case.outputs(given[judge]) if returned is None else list(leaves(returned))
        is_correct = _agree(case, case.outputs(ours), theirs)
    times = race(sides, rounds)
    seconds = times.pop("aclops")
    peer = min(times, key=times.__getitem__)
    return Timing(case, seconds, peer, times[peer], is_correct)
