"""A traced function as one program, for arrays of fixed shapes.

`aclops.compile` would look its graph up by all the weights, in every call.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from aclops.codegen.activity import planning
from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.core.tracing import outside_traces
from aclops.executor.executor import run_now
from aclops.graph.call import GraphCall
from aclops.graph.constants import Store
from aclops.graph.sandbox.effects import Template
from aclops.graph.tracer import Tracer, trace
from aclops.lite.errors import MAX_WORKSPACE, OP_EXECUTE_FAILURE, need, translated

# What is derived from constants may take so many bytes, and so many times their size on top.
# Past that it is computed in each run, so that a small file is always cheap to build.
_FOLDED_BYTES, _FOLDED_RATIO, _NANOSECONDS_PER_BYTE = 64 << 20, 8, 16
_NAME = "the model"
_TOO_LARGE = f"the model would need more than {MAX_WORKSPACE >> 30} GiB for one run"


def blanks(layouts: Sequence[tuple[Any, Any]]) -> list[Array]:
    """Arrays of these shapes and dtypes. Their pages are not touched."""
    total = sum(np.prod(shape, dtype=float) * dtype.itemsize for shape, dtype in layouts)
    need(total <= MAX_WORKSPACE, _TOO_LARGE)
    return [np.empty(*layout) for layout in layouts]


class Launch:
    """`function` maps a list of traced tensors to another. All arrays are C-contiguous.

    `constants` are the positions of the arrays that never change, and so are packed.
    Launches with one `store` share the packings of arrays of the same name.
    """

    def __init__(
        self, function: Callable[[list[Any]], Sequence[Any]], arrays: dict[str, Array],
        constants: Collection[int], threads: int, store: Store,
    ) -> None:  # fmt: skip
        given = list(arrays.values())
        room = _FOLDED_BYTES + _FOLDED_RATIO * sum(given[k].nbytes for k in constants)
        # A trace evaluates the nodes that make its shapes, each in a launch of its own.
        with outside_traces(), planning(_NAME):
            self._call, outs = self._traced(function, arrays, constants, threads, store)
            size, nanoseconds = self._call.setup_cost
            if max(size, nanoseconds / _NANOSECONDS_PER_BYTE) > room:
                self._call, outs = self._traced(function, arrays, (), threads, store)
        self.layouts = [(out.shape, out.dtype) for out in outs]
        operands = self._call.operands(given + self._call.tail, given, outs)
        self._program = self._call.bind(operands)[0]
        need(self._program.workspace <= MAX_WORKSPACE, _TOO_LARGE)
        self._call.pack(operands, None)

    @staticmethod
    def _traced(
        function: Any, arrays: dict[str, Array], constants: Collection[int], threads: int,
        store: Store,
    ) -> tuple[GraphCall, list[Array]]:  # fmt: skip
        def body(tracer: Tracer) -> tuple[GraphCall, list[Array]]:
            traced = [tracer.argument(array, name) for name, array in arrays.items()]
            tracer.constants.update(traced[k]._variable.storage.slot for k in constants)
            results = [tracer.tensor(result, "a result") for result in function(traced)]
            outs = blanks([(result.shape, result.dtype) for result in results])
            tracer.finish()
            outcome = Template(lambda _, arrays: arrays, results, len(results))
            owner = SimpleNamespace(__name__=_NAME)
            return GraphCall(owner, tracer, len(arrays), outcome, outs, store), outs

        return trace(body, threads)

    def run(self, arrays: list[Array], outs: Sequence[Array] | None = None) -> list[Array]:
        """Without `outs`, what the function writes in place must overlap no other array."""
        call, results = self._call, outs or [np.empty(*layout) for layout in self.layouts]
        try:
            operands = call.operands(arrays + call.tail, arrays, results)
            call.pack(operands, None)
            if outs:
                run_now(*call.bind(operands), call, operands)
            else:
                run_now(self._program, call.frame_of(call.table, *operands), call, operands)
        except AclError as error:
            raise translated(error, OP_EXECUTE_FAILURE) from None
        return list(results)
