"""Records nodes in the current trace, in the precision that each is to have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.core.tracing import F, current
from aclops.lite.errors import ERROR, MAX_KNOWN, check_size, failure, need, translated
from aclops.lite.file.records import FLOAT16, FLOAT32, Graph, Node
from aclops.lite.int8 import nodes as int8
from aclops.lite.operators import OPERATORS, Counted, Site

_LARGEST_HALF = 65504.0


def in_python(node: Node) -> Callable[..., Sequence[Any]]:
    """From the values of a node's inputs to its results."""
    operator, site = OPERATORS[node.type], Site(node, False, _no_trace, _no_trace, _no_trace)

    def run(*operands: Any) -> Sequence[Any]:
        try:
            result = operator.body(site, *operands)
            if site.unread:
                operator.check_unread(node, site)
                site.unread.clear()
        except AclError as error:
            raise error._within(str(node)) from None
        return (result,)

    return run


def _no_trace(*_: Any) -> Any:
    raise NotImplementedError("an operator that runs in Python has no traced tensors")


class Scope:
    """`values` has a traced tensor or an array for each tensor that exists so far.

    `known` has the contents of tensors that an earlier launch has made, for use as shapes.
    `may_round` allows Winograd's method, and `rounds` says whether a node has taken it.
    """

    def __init__(
        self, graph: Graph, values: dict[int, Any], known: dict[int, Array], training: bool,
        is_half: Callable[[Node], bool], may_round: bool,
    ) -> None:  # fmt: skip
        self._known, self._may_round, self.rounds = known, may_round, False
        self._graph, self.values, self._training, self._is_half = graph, values, training, is_half
        self._halves: dict[int, Any] = {}
        self.counts: dict[int, Counted] = {}

    def _constant(self, number: int) -> Array | None:
        return self._graph.tensors[number].value

    def _take_rounding(self) -> bool:
        self.rounds = self._may_round
        return self.rounds

    def stored(self, number: int) -> Any:
        value = self.values.get(number)
        need(value is not None, f"{self._graph.label(number)} is an output that no operator has")
        return current().tensor(value, "a shape")

    def known(self, number: int) -> Any:
        value = self._known.get(number, self._constant(number))
        value = self.values.get(number) if value is None else value
        fits = isinstance(value, np.ndarray) and value.size <= MAX_KNOWN
        need(fits, f"{self._graph.label(number)} is not a shape of up to {MAX_KNOWN} elements")
        return value

    def _operand(self, number: int, is_half: bool) -> Any:
        x = self.stored(number)
        if x.dtype.kind != "f" or x.dtype == (FLOAT16 if is_half else FLOAT32):
            return x
        if not is_half:
            return x.astype(FLOAT32)
        if number not in self._halves:
            # A mask of -1e9 must not become infinite, or zero times it would be NaN.
            is_constant = self._constant(number) is not None
            x = F.clamp(x, -_LARGEST_HALF, _LARGEST_HALF) if is_constant else x
            self._halves[number] = x.astype(FLOAT16)
        return self._halves[number]

    def record(self, node: Node) -> list[Any]:
        """Its results, of which a file may name more than there are."""
        operator, is_quantised = OPERATORS[node.type], int8.is_quantised(self._graph, node)
        body = partial(int8.results, self._graph, node) if is_quantised else operator.body
        is_half = self._is_half(node) and not is_quantised
        try:
            operands = [
                self.known(number) if position in operator.known else self._operand(number, is_half)
                for position, number in enumerate(node.inputs)
            ]
            site = Site(
                node, self._training, self.stored, self._constant, self._take_rounding,
                self._graph.tensors[node.inputs[0]].format,
            )  # fmt: skip
            made = body(site, *operands)
            operator.check_unread(node, site)
            results = list(made if isinstance(made, tuple) else [made])[: len(node.outputs)]
            for k, result in enumerate(results):
                if isinstance(result, Counted):
                    self.counts[node.outputs[k]], results[k] = result, result.tensor
                check_size("its result", results[k].shape, results[k].itemsize)
        except AclError as error:
            raise translated(error)._within(str(node)) from None
        except ValueError as error:  # from what is shared with the MindSpore primitives
            raise failure(ERROR, f"{node}: {error}") from None
        self.values.update(zip(node.outputs, results, strict=False))
        return results

    def detach(self) -> None:
        """Before weights are updated: results that are views of them keep the old values."""
        for number, x in self.values.items():
            is_view = not isinstance(x, np.ndarray) and x._variable.storage.is_operand
            if is_view and self._constant(number) is None and number not in self._graph.inputs:
                self.values[number] = x.copy()
