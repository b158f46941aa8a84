"""Costs that are stated as a multiple of something else: small calls, graphs, and starting."""

from __future__ import annotations

import compileall
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import aclops
from aclops import acl
from aclops.bench import all_reduce, checking, decoder, from_c, networks, new_shapes, prompts
from aclops.bench.case import Case, empty, normal
from aclops.bench.compare import race
from aclops.mindspore import ops
from aclops.mindspore.api.primitives import fresh
from aclops.mindspore.api.tensor import lifted

FIRST_RESULT = "import numpy, aclops; aclops.cos(numpy.ones(1 << 20, 'float32'))"
REPLAYED = DESCRIBED = 200
MEMORIES = "an address", "an array"
Row = tuple[str, float, str, float]


@functools.cache
def _compile_bytecode() -> None:
    """As pip has for the peers. A checkout has none if Python is told not to write it."""
    compileall.compile_dir(Path(aclops.__file__).parent, quiet=2)


def process_seconds(code: str, cache: str | None = None) -> float:
    """The time of a new Python process, with the kernel cache in a given folder."""
    _compile_bytecode()
    environment = os.environ | ({"ACLOPS_CACHE_DIR": cache} if cache else {})
    # Leaving at once keeps the time of a large library's shutdown out of it.
    command = [sys.executable, "-c", f"{code}; import os; os._exit(0)"]
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True)
    return time.perf_counter() - start


def cold_and_warm_seconds() -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as cache:
        return process_seconds(FIRST_RESULT, cache), process_seconds(FIRST_RESULT, cache)


def _two_phases(x: Any, out: Any) -> Any:
    return Case("cos", "aclnnCos", tuple).runner((x, out))[0]


def replay_of_small_operators() -> Callable[[], Any]:
    """A function that replays REPLAYED operators on 16 elements, and synchronises."""
    x, y, stream = normal(16), normal(16, seed=1), acl.aclrtCreateStream()[0]
    acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    for _ in range(REPLAYED // 4):
        aclops.add(x, y, out=y, stream=stream)
        aclops.cos(y, out=y, stream=stream)
        aclops.mul(x, y, out=y, stream=stream)
        aclops.relu(y, out=y, stream=stream)
    graph = acl.aclmdlRICaptureEnd(stream)[0]
    return lambda: acl.aclmdlRIExecuteAsync(graph, stream) or acl.aclrtSynchronizeStream(stream)


def descriptors_of_new_shapes(memory: str) -> Callable[[], None]:
    """A function that creates and destroys DESCRIBED tensors of one of MEMORIES, no two alike."""
    array = empty(DESCRIBED * 256)
    data = array if memory == "an array" else acl.aclrtMalloc(array.nbytes, 0)[0]
    create, destroy = acl.aclCreateTensor, acl.aclDestroyTensor
    cases = [
        ([4, n, 64], acl.ACL_FLOAT, [64 * n, 64, 1], 0, acl.ACL_FORMAT_ND, [256 * n], data)
        for n in range(1, DESCRIBED + 1)
    ]

    def describe() -> None:
        for case in cases:
            destroy(create(*case))

    return describe


def _descriptor_rows(torch: Any, rounds: int) -> Iterator[Row]:
    x = torch.empty(1 << 12)
    peer = {"torch": lambda: x.as_strided([4, 8, 64], [512, 64, 1], 0)}
    for memory in MEMORIES:
        ours, theirs = race({"aclops": descriptors_of_new_shapes(memory), **peer}, rounds).values()
        yield f"aclCreateTensor of {memory}, and destroy", ours / DESCRIBED, "as_strided", theirs


def c_rows(rounds: int) -> Iterator[Row]:
    describe, phases = descriptors_of_new_shapes(MEMORIES[0]), _two_phases(normal(32), empty(32))
    described, called = race({"describe": describe, "call": phases}, rounds).values()
    with tempfile.TemporaryDirectory() as folder:
        program = from_c.built_in(folder)
        times = {work: program.seconds(work, rounds) for work in from_c.WORKS}
        leak = program.leaked_bytes()
        starts = [(program.start_seconds(), process_seconds("import torch")) for _ in range(rounds)]
    peers = {
        "descriptor": ("from Python", described / DESCRIBED),
        "phases": ("from Python", called),
    }
    for work, name in from_c.WORKS.items():
        growth = f" (10^6 leak {max(leak, 0) / 1024:.0f} KiB)" * (work == "seen")
        peer = peers.get(work, ("both phases from Python", called))
        yield f"C: {name}{growth}", times[work], *peer
    ours, theirs = map(min, zip(*starts, strict=True))
    yield "C: new process to first result, warm cache", ours, "import torch", theirs


def planning_seconds(nodes: int) -> float:
    """The time to trace and plan a residual network with this many operators."""

    def network(x: Any, w: Any) -> Any:
        for _ in range(nodes // 5):
            x = x + aclops.softmax(aclops.relu(x @ w) * 0.5, 1)
        return x

    start = time.perf_counter()
    aclops.plan(aclops.compile(network), normal((8, 8)), normal((8, 8)))
    return time.perf_counter() - start


def _graph_rows(torch: Any, rounds: int) -> Iterator[Row]:
    x, y = torch.ones(2, 16)
    sides = {"aclops": replay_of_small_operators(), "torch": lambda: torch.add(x, x, out=y)}
    ours, theirs = race(sides, rounds).values()
    yield f"replay of {REPLAYED} small operators, each", ours / REPLAYED, "torch.add", theirs
    few = min(planning_seconds(1_000) for _ in range(3))
    yield "planning 10,000 nodes", planning_seconds(10_000), "1,000 nodes", few
    new, known, _ = prompts.new_lengths()
    yield "a decoder of 30 layers on a new prompt length", new, "a known length", known


def primitives_and_operators() -> dict[str, tuple[Callable[[], Any], Callable[[], Any]]]:
    """Small calls of MindSpore primitives, each with that of the operator under it."""
    x, y = normal((4, 8)), normal((4, 8), seed=1)
    cos, add, softmax, total = ops.Cos(), ops.Add(), ops.Softmax(), ops.ReduceSum()
    argmax, matmul, adam = ops.Argmax(), ops.MatMul(transpose_b=True), ops.Adam()
    state, settings = (normal((4, 8)), empty((4, 8)), empty((4, 8))), (0.5, 0.5, 0.1, 0.9, 0.9, 0.1)
    turned = y.T
    return {
        "Cos": (lambda: cos(x), lambda: aclops.cos(x)),
        "Add": (lambda: add(x, y), lambda: aclops.add(x, y)),
        "Softmax": (lambda: softmax(x), lambda: aclops.softmax(x, -1)),
        "ReduceSum": (lambda: total(x, 1), lambda: aclops.sum(x, 1)),
        "Argmax": (lambda: argmax(x), lambda: aclops.argmax(x, -1)),
        "MatMul": (lambda: matmul(x, y), lambda: aclops.matmul(x, turned)),
        "Adam": (
            lambda: adam(*state, *settings, y),
            lambda: aclops.apply_adam(*state, y, *settings),
        ),
    }


def on_tensors_and_arrays() -> dict[str, tuple[Callable[[], Any], Callable[[], Any]]]:
    """Small calls of the primitives of `import mindspore`, each with the same call on arrays."""
    x, y = normal((4, 8)), normal((4, 8), seed=1)
    state = normal((4, 8)), np.zeros_like(x), np.zeros_like(x)
    calls: dict[str, tuple[dict[str, Any], tuple[Any, ...]]] = {
        "Cos": ({}, (x,)),
        "Add": ({}, (x, y)),
        "ReduceSum": ({}, (x, 1)),
        "Reshape": ({}, (x, (8, 4))),
        "Concat": ({}, ((x, y),)),
        "MatMul": ({"transpose_b": True}, (x, y)),
        "Adam": ({}, (*state, 0.5, 0.5, 0.1, 0.9, 0.9, 0.1, y)),
    }
    return {
        name: (
            partial(fresh(name, **attributes), *lifted(inputs)),
            partial(getattr(ops, name)(**attributes), *inputs),
        )
        for name, (attributes, inputs) in calls.items()
    }


def _primitive_rows(rounds: int) -> Iterator[Row]:
    for name, (primitive, operator) in primitives_and_operators().items():
        ours, theirs = race({"aclops": primitive, "operator": operator}, rounds).values()
        yield f"mindspore.ops.{name}, 32 elements", ours, "its operator", theirs
    for name, (tensors, arrays) in on_tensors_and_arrays().items():
        ours, theirs = race({"aclops": tensors, "arrays": arrays}, rounds).values()
        yield f"mindspore.ops.{name} on Tensors", ours, "on arrays", theirs


def building_seconds(name: str, *, by_peer: bool = False, imports: bool = True) -> float:
    """A new process that builds a network from its file, with a warm kernel cache.

    Without `imports`, only the call that builds it.
    """
    layers, start = networks.NETWORKS[name](), "from aclops.lite import Model as build"
    if by_peer:
        start = "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; "
        start += "from onnxruntime import InferenceSession as build"
    with tempfile.NamedTemporaryFile() as file:
        file.write((networks.as_onnx if by_peer else networks.as_lite)(layers))
        file.flush()
        build = f"model = build({file.name!r})"
        if imports:
            return min(process_seconds(f"{start}; {build}") for _ in range(3))
        code = f"{start}; from time import time; t = time(); {build}; print(time() - t)"
        return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))


def _profiler_row(rounds: int) -> Row:
    x, calls = normal(32), 100

    def plain() -> None:
        for _ in range(calls):
            aclops.cos(x)

    def profiled() -> None:
        with aclops.profile():
            plain()

    ours, theirs = race({"aclops": profiled, "plain": plain}, rounds).values()
    return "aclops.cos in a profile, 32 elements", ours / calls, "unprofiled", theirs / calls


def measure(torch: Any, rounds: int) -> Iterator[Row]:
    x, out, cos, theirs = normal(32), empty(32), aclops.cos, torch.cos
    tx, tout = torch.from_numpy(x), torch.empty(32)
    large, target = normal(1 << 24), empty(1 << 24)
    source, destination = torch.from_numpy(large).clone(), torch.zeros(1 << 24)
    writing = {"torch.cos(out=)": lambda: theirs(tx, out=tout)}
    races: dict[str, tuple[Any, dict[str, Any]]] = {
        "aclops.cos, 32 elements": (lambda: cos(x), {"torch.cos": lambda: theirs(tx)}),
        "aclops.cos(out=), 32 elements": (lambda: cos(x, out=out), writing),
        "both phases and synchronise, 32 elements": (_two_phases(x, out), writing),
        "cos float32 2^24": (
            _two_phases(large, target),
            {
                "torch copy": lambda: destination.copy_(source),
                "numpy copy": lambda: np.copyto(target, large),
            },
        ),
    }
    for name, (ours, peers) in races.items():
        times = race({"aclops": ours, **peers}, rounds)
        peer = min(peers, key=times.__getitem__)
        yield name, times["aclops"], peer, times[peer]
    yield from new_shapes.rows(torch, rounds)
    yield from _descriptor_rows(torch, rounds)
    yield from c_rows(rounds)
    yield from _primitive_rows(rounds)
    yield from _graph_rows(torch, rounds)
    yield decoder.against_reading(rounds)
    yield from all_reduce.rows()
    yield from checking.rows(rounds)
    for name in networks.NETWORKS:
        ours, by_peer = building_seconds(name), building_seconds(name, by_peer=True)
        yield f"new process builds {name}, warm cache", ours, "onnxruntime", by_peer
        ours, by_peer = (building_seconds(name, by_peer=p, imports=False) for p in (False, True))
        yield f"of that, building {name} after the imports", ours, "onnxruntime", by_peer
    yield _profiler_row(rounds)
    starts = [(*cold_and_warm_seconds(), process_seconds("import torch")) for _ in range(rounds)]
    cold, warm, peer_start = map(min, zip(*starts, strict=True))
    yield "new process to first result, warm cache", warm, "import torch", peer_start
    yield "new process to first result, empty cache", cold, "import torch", peer_start
