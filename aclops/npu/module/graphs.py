"""Capturing work as a graph, and replaying it."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from aclops.acl import graphs as acl
from aclops.core import frame
from aclops.core.status import AclError
from aclops.executor.capture import Recording, TaskGroup
from aclops.executor.stream import Stream as Queue
from aclops.executor.tasks import Launch, Task
from aclops.npu import memory, state
from aclops.npu.module import streams, utils

__all__ = [
    "NPUGraph", "graph", "graph_pool_handle", "graph_task_group_begin", "graph_task_group_end",
    "graph_task_update_begin", "graph_task_update_end",
]  # fmt: skip
_MODES = ("global", "thread_local", "relaxed")
_pool_numbers = itertools.count(1)
Word = tuple[Any, int]  # a frame, and a place in it


def graph_pool_handle() -> tuple[int, int]:
    """Graphs that are given the same one share their memory."""
    return 0, next(_pool_numbers)


def graph_task_group_begin(stream: Any) -> None:
    """What the stream captures next can be replaced later."""
    state.succeed(acl.aclmdlRICaptureTaskGrpBegin(streams.queue_of(stream)))


def graph_task_group_end(stream: Any) -> Any:
    """Gives the group's handle."""
    return state.succeed(*acl.aclmdlRICaptureTaskGrpEnd(streams.queue_of(stream)))


def graph_task_update_begin(stream: Any, handle: TaskGroup) -> None:
    """The stream's next work replaces that of the group, and does not run now."""
    queue = streams.queue_of(stream)
    state.succeed(acl.aclmdlRICaptureTaskUpdateBegin(queue, handle))
    # The graph's own idle blocks may hold its intermediates. Updates run in turn, so they share.
    graph = handle._graph()
    memory.pools[queue._capture] = graph and memory.pools.get(graph), "updates"


def graph_task_update_end(stream: Any) -> None:
    state.succeed(acl.aclmdlRICaptureTaskUpdateEnd(streams.queue_of(stream)))


class _Reseed(Task):
    """Puts new seeds in a graph's frames, once the stream is past the earlier replays."""

    name = "the seeds of a graph"
    is_brief = is_bounded = True

    def __init__(self, seeds: list[tuple[int, list[Word]]]) -> None:
        super().__init__()
        self._seeds = seeds

    def run(self) -> None:
        for seed, places in self._seeds:
            for words, place in places:
                words[place] = seed


def _places_of_seeds(recording: Recording) -> list[tuple[Any, list[Word]]]:
    """For each draw, its generator and the words that hold its mark."""
    draws = state.captured_draws.pop(recording)
    places: dict[int, list[Word]] = {mark: [] for mark in draws}
    for part in recording._parts if draws else ():
        if isinstance(part, Launch):
            words = np.frombuffer(part.frame, np.int64)[frame.OPERANDS :]
            for place, word in enumerate(words.tolist()):
                if word in places:
                    places[word].append((words, place))
    if not all(places.values()):
        raise RuntimeError("the graph has a random operator whose seed a replay cannot renew")
    return [(generator, places[mark]) for mark, generator in draws.items()]


class NPUGraph:
    """Each replay draws new random numbers: those that the same calls would draw eagerly."""

    def __init__(self) -> None:
        self._recording: Recording | None = None
        self._draws: list[tuple[Any, list[Word]]] | None = None  # known once the capture ends

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        queue = streams.queue_of(None)
        if capture_error_mode not in _MODES:
            raise ValueError(f"capture_error_mode is {capture_error_mode!r}, not one of {_MODES}")
        if self._recording is not None:
            raise RuntimeError("this NPUGraph has a capture already: reset it, or make another")
        if queue._capture is not None:
            raise RuntimeError("the current stream is capturing already")
        pool = graph_pool_handle() if pool is None else tuple(pool)
        recording = Recording(queue, _MODES.index(capture_error_mode))
        memory.pools[recording], state.captured_draws[recording] = pool, {}
        self._recording = queue._capture = recording

    def capture_end(self) -> None:
        recording = self._recording
        if recording is None or recording._origin is not streams.queue_of(None):
            raise RuntimeError("no capture of this NPUGraph began on the current stream")
        recording._finish()
        self._device, self._draws = state.device_of(None), _places_of_seeds(recording)

    def _captured(self) -> Recording:
        if self._recording is None or self._draws is None:
            raise RuntimeError("this NPUGraph has no finished capture")
        return self._recording

    def replay(self) -> None:
        """On the current stream."""
        recording = self._captured()
        queue: Queue = state.current_stream(self._device)
        try:
            if self._draws and queue._capture is not None:
                raise RuntimeError("a graph with random operators cannot be part of another")
            if self._draws:
                seeds = [(state.next_seed(generator), places) for generator, places in self._draws]
                queue._submit(_Reseed(seeds), is_small=True)
            recording._replay(queue)
        except AclError as error:
            raise RuntimeError(str(error)) from None

    def register_generator_state(self, generator: Any) -> None:
        """A capture finds by itself the generators that it uses."""

    def pool(self) -> Any:
        return memory.pools[self._captured()]

    def reset(self) -> None:
        if self._recording is not None:
            if self._recording._origin is not None:
                self._recording._finish()
            del memory.pools[self._recording]
        self._recording = self._draws = None


class graph:
    """Captures a `with` block, on a side stream. If the block raises, nothing is captured."""

    default_capture_stream: Any = None

    def __init__(
        self, npu_graph: NPUGraph, pool: Any = None, stream: Any = None,
        auto_dispatch_capture: bool = False, capture_error_mode: str = "global",
    ) -> None:  # fmt: skip
        if auto_dispatch_capture:
            raise NotImplementedError("auto_dispatch_capture is not supported: use task groups")
        side = graph.default_capture_stream
        if stream is None and (side is None or side.device_index != utils.current_device()):
            side = graph.default_capture_stream = streams.Stream()
        self.npu_graph, self.capture_stream = npu_graph, side if stream is None else stream
        self._options = pool, capture_error_mode
        self._context = streams.stream(self.capture_stream)

    def __enter__(self) -> None:
        utils.synchronize()
        memory.empty_cache()  # which frees the pools of dead graphs
        self._context.__enter__()
        try:
            self.npu_graph.capture_begin(*self._options)
        except BaseException:
            self._context.__exit__()
            raise

    def __exit__(self, kind: Any, *_: object) -> None:
        try:
            self.npu_graph.reset() if kind else self.npu_graph.capture_end()
        finally:
            self._context.__exit__()
