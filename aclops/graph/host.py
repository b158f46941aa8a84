"""Python functions that a traced function wants called on real arrays.

A launch has no Python steps, so they are served after it, in order. When one gives values that the
graph reads, the launch is repeated from the same state, with those values in place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from aclops.core.status import invalid
from aclops.core.tracing import current
from aclops.core.view import Shape
from aclops.executor.executor import run_now
from aclops.graph.call import GraphCall
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer
from aclops.graph.trees import tree_map

Blank = tuple[Shape, np.dtype[Any]]


class Request(NamedTuple):
    name: str
    function: Callable[..., Any]
    operands: list[int]  # those that receive its answer


def on_host(
    name: str, function: Callable[..., Any], values: Sequence[Any], blanks: Sequence[Blank] = ()
) -> list[Traced]:
    """Has each call run `function(*values)`, with arrays and numbers for the traced values.

    It gives an array for each of the blanks, or None to leave them zero.
    """
    tracer = current()

    def snapshot(value: Any) -> Any:
        value = tracer.tensor(value, name) if isinstance(value, np.ndarray) else value
        return value.copy() if isinstance(value, Traced) and not value._variable.counted else value

    with tracer.tape.paused():
        values = tree_map(snapshot, tuple(values))
    first, answers = len(tracer.given.values), []
    for blank in blanks:
        variable = tracer.given.compute(lambda _, b=blank: np.zeros(*b), np.zeros(*blank), name)
        answers.append(Traced(tracer, variable))
    request = Request(name, function, list(range(first, len(tracer.given.values))))
    tracer.requests.append((request, values))
    return answers


class HostedCall(GraphCall):
    """A graph with requests. Their arguments are further results of it."""

    def __init__(
        self, owner: Any, tracer: Tracer, arguments: int, returned: Any, outs: Any
    ) -> None:
        self._requests, values = zip(*tracer.requests, strict=True)
        if outs is not None:
            self.refuse("takes no out")
        super().__init__(owner, tracer, arguments, (returned, values), None)

    def refuse(self, what: str) -> NoReturn:
        raise invalid(f"it uses {self._requests[0].name}, which runs in Python, so it {what}")

    def served(self, operands: Sequence[Any]) -> Any:
        def launch() -> Any:
            program, frame = self.bind(operands)
            run_now(program, frame, self, operands)
            return self.results(operands, frame)

        may_repeat = any(request.operands for request in self._requests)
        before = {k: operands[k].copy() for k in self._updated} if may_repeat else {}
        returned, values = launch()
        for k, (_, function, places) in enumerate(self._requests):
            given = tree_map(lambda v: v.copy() if isinstance(v, np.ndarray) else v, values[k])
            answer = function(*given)
            if places and answer is not None:
                for place, array in (*before.items(), *zip(places, answer, strict=True)):
                    np.copyto(operands[place], array)
                before |= {place: operands[place].copy() for place in places if place in before}
                returned, values = launch()
        return returned
