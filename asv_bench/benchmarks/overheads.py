"""Small calls, graphs, and the start of a process."""

import aclops
from aclops.bench import checking, from_c, networks, new_shapes
from aclops.bench.case import Case, empty, normal
from aclops.bench.overheads import (
    MEMORIES,
    building_seconds,
    cold_and_warm_seconds,
    descriptors_of_new_shapes,
    on_tensors_and_arrays,
    planning_seconds,
    primitives_and_operators,
    process_seconds,
    replay_of_small_operators,
)


class SmallCall:
    def setup(self) -> None:
        self.x = normal(32)
        self.run, _ = Case("cos", "aclnnCos", tuple).runner((self.x, empty(32)))
        aclops.cos(self.x)

    def time_python(self) -> None:
        aclops.cos(self.x)

    def time_both_phases(self) -> None:
        self.run()


class NewLength:
    params, param_names, unit = (list(new_shapes.CALLS),), ("call",), "seconds"

    def track_seconds(self, name: str) -> float:
        side = new_shapes.our_side(name)
        return min(new_shapes.median_seconds(*side) for _ in range(5))


class Descriptor:
    params, param_names = (list(MEMORIES),), ("memory",)

    def setup(self, memory: str) -> None:
        self.describe = descriptors_of_new_shapes(memory)

    def time_create_and_destroy(self, memory: str) -> None:
        self.describe()


class FromC:
    unit, timeout = "seconds", 300

    def setup_cache(self) -> from_c.Program:
        return from_c.built_in("kit")

    def track_call(self, program: from_c.Program, work: str) -> float:
        return program.seconds(work, 5)

    def track_start(self, program: from_c.Program) -> float:
        return min(program.start_seconds() for _ in range(5))

    def track_leak(self, program: from_c.Program) -> float:
        return program.leaked_bytes()

    track_call.params, track_call.param_names = (list(from_c.WORKS),), ("work",)
    track_leak.unit = "bytes"


class Primitive:
    params, param_names = (list(primitives_and_operators()),), ("primitive",)

    def setup(self, name: str) -> None:
        self.call, _ = primitives_and_operators()[name]
        self.call()

    def time_small_call(self, name: str) -> None:
        self.call()


class PrimitiveOnTensors(Primitive):
    params = (list(on_tensors_and_arrays()),)

    def setup(self, name: str) -> None:
        self.call, _ = on_tensors_and_arrays()[name]
        self.call()


class Replay:
    def setup(self) -> None:
        self.replay = replay_of_small_operators()

    def time_small_operators(self) -> None:
        self.replay()


class Checker:
    params, param_names = (list(checking.PROGRAMS),), ("program",)

    def setup(self, name: str) -> None:
        self.program = checking.sides(name)["checked"]
        self.program()

    def time_checked(self, name: str) -> None:
        self.program()


class Planning:
    params, param_names, unit = ([1_000, 10_000],), ("nodes",), "seconds"

    def track_seconds(self, nodes: int) -> float:
        planning_seconds(100)  # loads the kernels
        return planning_seconds(nodes)


class LiteBuild:
    params, param_names, unit = (list(networks.NETWORKS),), ("network",), "seconds"

    def track_new_process(self, name: str) -> float:
        return building_seconds(name)


class Start:
    unit = "seconds"

    def setup_cache(self) -> list[float]:
        return [
            min(times) for times in zip(*(cold_and_warm_seconds() for _ in range(5)), strict=True)
        ]

    def track_cold(self, times: list[float]) -> float:
        return times[0]

    def track_warm(self, times: list[float]) -> float:
        return times[1]

    def track_import(self, times: list[float]) -> float:
        return min(process_seconds("import aclops") for _ in range(20))
