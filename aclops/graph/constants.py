"""What a graph derives from its constants, such as packed weights."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from aclops.codegen.bridge import bridge
from aclops.core.plan import ALIGNMENT
from aclops.executor.executor import run_now
from aclops.executor.memory import new_bytes
from aclops.executor.program import Program
from aclops.executor.stream import Stream
from aclops.executor.tasks import Launch, Wait


class _Packing(Launch):
    packed: Packed

    def run(self) -> None:
        has_memory = self.memory is not None
        super().run()
        self.packed.is_ready = has_memory


class Packed:
    """Memory that is filled in stream order, by the first launch that needs it.

    It does not keep the constants alive: `forget` is called when one of them dies.
    """

    def __init__(self, size: int, constants: Sequence[Any], forget: Callable[[Any], None]) -> None:
        memory = new_bytes(size + ALIGNMENT)
        self.memory = memory[-bridge().address(memory) % ALIGNMENT :][:size]
        self.ids, self.is_ready = [*map(id, constants)], False
        self._watched = [
            weakref.ref(item, forget) if type(item).__weakrefoffset__ else item
            for item in constants
        ]
        self._lock = threading.Lock()
        self._queued: tuple[Stream, weakref.ref[Launch]] | None = None

    def fill(
        self, call: Any, setup: Program, operands: Sequence[Any], stream: Stream | None
    ) -> None:
        with self._lock:
            if self._queued and (task := self._queued[1]()) and not task.done:
                if stream is None or stream._capture is not None:
                    self._queued[0]._drain(last=task)
                else:
                    stream._submit(Wait(task))
                    return
            if self.is_ready:
                return
            frame = bridge().bind(call.table, *operands)
            if stream is None:
                run_now(setup, frame, call, operands)
                self.is_ready = True
                return
            workspace = new_bytes(setup.workspace)
            place = call, setup, frame, bridge().address(workspace), (operands, workspace)
            if stream._capture is not None:  # each replay packs, so the memory must be its own
                self.ids = []
                stream._submit(Launch(*place))
                return
            packing = _Packing(*place)
            packing.packed, self._queued = self, (stream, weakref.ref(packing))
            stream._submit(packing, is_small=setup.is_small)
