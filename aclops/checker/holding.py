"""Keeps queued work from starting until something waits for it."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Mapping

from aclops.checker.order import Lane, Point
from aclops.executor.stream import Stream
from aclops.executor.tasks import Task

# A program may wait for a host function by its own means, so one starts by itself after this.
CALLBACK_SECONDS = 0.05


class Held:
    """Call its methods with the lock held."""

    def __init__(self, lock: threading.RLock) -> None:
        self._lock = lock
        self._queues: dict[Lane, deque[tuple[int, Task, Stream]]] = {}
        self._due: deque[tuple[float, Point]] = deque()
        self._timer: threading.Thread | None = None

    def __contains__(self, lane: Lane) -> bool:
        return lane in self._queues

    def add(self, task: Task, stream: Stream, point: Point) -> None:
        self._queues.setdefault(point.lane, deque()).append((point.tick, task, stream))

    def tasks(self, stream: Stream) -> list[Task]:
        entries = (entry for queue in self._queues.values() for entry in queue)
        return [task for _, task, owner in entries if owner is stream]

    def release(self, past: Mapping[Lane, int]) -> bool:
        """Lets these tasks start, and says whether any was still held."""
        found = False
        for lane, tick in past.items():
            queue = self._queues.get(lane)
            while queue and queue[0][0] <= tick:
                _, task, stream = queue[0]
                stream._enqueue(task)
                queue.popleft()
                found = True
            if not queue:
                self._queues.pop(lane, None)
        return found

    def release_all(self) -> None:
        self.release({lane: lane.tick for lane in self._queues})

    def release_soon(self, point: Point) -> None:
        self._due.append((time.monotonic() + CALLBACK_SECONDS, point))
        if not (self._timer and self._timer.is_alive()):
            self._timer = threading.Thread(None, self._keep_time, "aclops-check", daemon=True)
            self._timer.start()

    def _keep_time(self) -> None:
        while True:
            with self._lock:
                while self._due and self._due[0][0] <= time.monotonic():
                    self.release(self._due.popleft()[1].past)
                if not self._due:
                    self._timer = None
                    return
                left = self._due[0][0] - time.monotonic()
            time.sleep(max(left, 0))

    def drop(self, lane: Lane) -> None:
        for _, task, _ in self._queues.pop(lane, ()):
            task.finish()
