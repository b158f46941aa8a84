"""The figures that have targets: ratios to the faster peer, and memory beside the weights."""

import statistics
from importlib import import_module

import aclops
from aclops.bench import all_reduce, footprint
from aclops.bench.case import all_cases
from aclops.bench.compare import measure
from aclops.bench.targets import TARGETS

_ROUNDS = 3


class AgainstPeers:
    params, param_names, unit, timeout = (list(TARGETS),), ("work",), "ratio", 1200

    def setup_cache(self) -> dict[str, list[float]]:
        torch = import_module("torch")
        torch.set_num_threads(aclops.get_num_threads())
        cases = [case for suite in all_cases().values() for case in suite]
        return {
            name: [measure(torch, case, _ROUNDS).ratio for case in filter(target.covers, cases)]
            for name, target in TARGETS.items()
        }

    def track_geometric_mean(self, ratios: dict[str, list[float]], name: str) -> float:
        return statistics.geometric_mean(ratios[name])

    def track_lowest(self, ratios: dict[str, list[float]], name: str) -> float:
        return min(ratios[name])


class AllReduce:
    params, param_names = (list(all_reduce.SIZES),), ("size",)

    def setup_cache(self) -> dict[str, tuple[float, float]]:
        return all_reduce.on_two_ranks()

    def track_seconds(self, times: dict[str, tuple[float, float]], size: str) -> float:
        return times[size][0]

    def track_against_mpi4py(self, times: dict[str, tuple[float, float]], size: str) -> float:
        return times[size][1] / times[size][0]

    track_seconds.unit, track_against_mpi4py.unit = "seconds", "ratio"


class Footprint:
    params = list(footprint.WEIGHTS), list(footprint.SHAPES), [False, True]
    param_names, unit = ("weights", "shape", "constant"), "ratio"

    def track_share_of_weights(self, kind: str, shape: tuple[int, int], is_constant: bool) -> float:
        return footprint.largest_share(kind, shape, is_constant=is_constant)
