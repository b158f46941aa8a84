"""One form of an operator, checked and planned for the layouts of its arguments."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from aclops.calls import aliasing
from aclops.calls.kinds import kinds
from aclops.calls.operands import Operands, check_output, leaves, number_of
from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.core import frame as layout
from aclops.core.dtypes import UINT8, Array
from aclops.core.literals import literal_value
from aclops.core.node import Node, Result
from aclops.core.overlap import overlap, overlaps_itself
from aclops.core.plan import Plan
from aclops.core.status import bad_parameter, invalid, out_of_memory
from aclops.core.view import Shape, View
from aclops.executor import descriptors
from aclops.executor.foreign import public
from aclops.executor.program import Program
from aclops.kernels.copy import copy, duplicate
from aclops.ops.checks import check_dtype, require
from aclops.ops.declare import Form

_MAX_OVERLAPS = 32
_MAX_WORKSPACE = 1 << 56
_TENSOR_KINDS = (
    "View",
    "Updated",
    "Out",
    "Operand",
    "OptionalViews",
    "IntOrView",
)  # by their first letters
_UNUSED_ROLES = {"UnusedView": "inputs", "UnusedOut": "outputs"}


def _mapped(function: Callable[[View], Any], item: Any) -> Any:
    """`item`, with the function applied to the views in it."""
    if type(item) is tuple:
        return tuple(_mapped(function, entry) for entry in item)
    return function(item) if isinstance(item, View) else item


def _is_declined(output: View | None, result: Result | list[Result]) -> bool:
    if isinstance(result, list) or not result.optional:
        return False
    return output is None or (output.shape == (0,) != result.shape)


@cache
def _tuple_type(operator: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(operator, fields)


class PlannedCall:
    """`values` are the converted arguments. `out` is that of the Python function, if given."""

    def __init__(self, form: Form, values: Sequence[Any], out: Any = None) -> None:
        operator = self._operator = form.operator
        self.name = form.name
        self.launchers: Collection[str] = {form.name} if form.is_c else set(operator.c_forms)
        self._operands = operands = Operands()
        self._arguments: dict[str, Any] = {}
        # For each tensor parameter: its position, its views, and "inputs", "outputs" or both.
        self._places: list[tuple[int, Any, str]] = []
        self._updated: list[Any] = []
        self._outputs: list[Any] = []
        self._read(form, values)
        operands.check_ranks(rank_is_free := self._rank_is_free(form))
        node = self._node = operator.infer(**self._arguments)
        given = len(operands.views)
        if not form.is_c:
            self._add_python_outputs(out)
            operands.check_ranks(rank_is_free)
        self.fresh = [v for v in operands.views[given:] if v] if out is None else []
        for k, result in enumerate(node.results):
            if result is None or (form.is_c and _is_declined(self._outputs[k], result)):
                self._outputs[k] = None
            else:
                check_output(self._outputs[k], result, self._output_names(form)[k])
        only_read = set(node.only_read)
        updated = [view for view in leaves(self._updated) if view not in only_read]
        operands.write([self._outputs, updated])

        self._tensors = operands.tensors()
        for number in operands.written:
            view = self._tensors[number]
            require(
                not overlaps_itself(view), f"{view.name} overlaps itself: strides {view.strides}"
            )
        self._extents = [(k, *view.extent) for k, view in self._tensors.items() if view.size]
        pairs = zip(leaves(self._outputs), leaves(node.results), strict=True)
        self._counted = {number_of(v): r.counted for v, r in pairs if r and r.counted}
        self.is_counted = bool(self._counted)
        self._checks = [
            (check, [(number_of(view), literal_value(view)) for view in check.scalars])
            for check in node.checks
        ]
        self.table, self._bind = operands.table(), bridge().bind
        self._by_addresses: dict[Hashable, Program] = {}
        self._by_overlap: dict[Hashable, Program] = {}
        self._address_words = np.array([layout.OPERANDS + 2 * k for k in self._tensors], np.intp)
        self._latest: tuple[bytes, Program | None] = b"", None

    def _read(self, form: Form, values: Sequence[Any]) -> None:
        operator, known = self._operator, kinds(self._operator.formats)
        for position, (parameter, value) in enumerate(zip(form.parameters, values, strict=True)):
            binds = known[parameter.kind].binds
            is_absent_list = value is None and binds == "*{0}"
            if binds and not is_absent_list and (parameter.kind, type(value)) != ("IntOrView", int):
                value = self._operands.add(value, parameter.name)
            if parameter.kind.startswith(_TENSOR_KINDS):
                is_written = parameter.is_output or parameter.kind.startswith("Updated")
                roles = "inputs" * bool(parameter.target) + "outputs" * is_written
                self._places.append((position, value, roles))
                allowed = operator.others.get(parameter.target, operator.dtypes)
                for view in leaves(value):
                    if parameter.target and isinstance(view, View) and not view.is_scalar:
                        check_dtype(view.name, view.dtype, allowed)
            elif parameter.kind in _UNUSED_ROLES:
                self._places.append((position, None, _UNUSED_ROLES[parameter.kind]))
            if parameter.target:
                self._arguments[parameter.target] = value
            if parameter.is_output:
                self._outputs.append(value)
            elif parameter.kind.startswith("Updated"):
                self._updated.append(value)

    def _rank_is_free(self, form: Form) -> bool:
        return self._operator.any_contiguous_rank and "Inplace" not in form.name

    def _output_names(self, form: Form) -> list[str]:
        if form.is_c:
            return [parameter.name for parameter in form.parameters if parameter.is_output]
        return self._operator.returns.replace("*", "").replace(",", " ").split()

    def _add_python_outputs(self, out: Any) -> None:
        assert self._operator.python_form
        results, names = self._node.results, self._output_names(self._operator.python_form)
        wanted = sum(result is not None for result in results)
        if out is not None and wanted > 1:
            fits = type(out) is tuple and len(out) == wanted
            require(fits, f"out must be a tuple of {wanted} outputs")
        given: Iterator[Any] = iter(out if out is not None and wanted > 1 else [out])
        for result, name in zip(results, names, strict=True):
            if out is None or result is None:
                self._outputs.append(self._operands.allocate(result, name))
            else:
                self._outputs.append(self._operands.add(next(given), name))
            self._places.append((-1, self._outputs[-1], "outputs"))

    def bind(self, operands: Sequence[Any]) -> tuple[Program, bytearray]:
        """The frame for these operands, and the program for the way that they overlap."""
        frame = self._bind(self.table, *operands)
        for check, sources in self._checks:
            values = [operands[number] if fixed is None else fixed for number, fixed in sources]
            if not check.holds(*values):
                raise invalid(check.message.format(*values))
        program = None if frame[0] else self._by_addresses.get(frame[1])
        return program or self._look_closer(operands, frame), frame

    def _look_closer(self, operands: Sequence[Any], frame: bytearray) -> Program:
        for number in self._operands.written if frame[2] else ():
            if not operands[number].flags.writeable:
                raise invalid(f"{self._tensors[number].name} is read-only")
        # A loop over long lists binds the same memory each time, and need not sort it again.
        addresses = np.frombuffer(frame, np.int64)[self._address_words].tobytes()
        known, program = self._latest
        if program is None or known != addresses:
            program = self._for_overlap(frame)
            self._latest = addresses, program
        return program

    def _for_overlap(self, frame: bytearray) -> Program:
        written = self._operands.written
        met = aliasing.meetings(self._spans(frame), written)
        key = met if frame[0] else frame[1]
        program = self._by_addresses.get(key)
        if program is None:
            if len(self._by_addresses) > _MAX_OVERLAPS:
                self._by_addresses, self._by_overlap = {}, {}
            shared = aliasing.resolve(met, self._tensors, written)
            program = self._by_overlap.get(shared) or self._lower(dict(shared[0]), set(shared[1]))
            self._by_addresses[key] = self._by_overlap[shared] = program
        return program

    def _spans(self, frame: bytearray) -> list[tuple[int, int, int, int]]:
        addresses = memoryview(frame).cast("q")[layout.OPERANDS :: 2]
        return [
            (addresses[k] + low, addresses[k] + high, addresses[k], k)
            for k, low, high in self._extents
        ]

    def touches(self, frame: bytearray, start: int, size: int) -> bool:
        """Whether an operand has one of these bytes."""
        return any(
            overlap(self._tensors[number], View(0, UINT8, (size,), (1,)), start - address)
            for low, high, address, number in self._spans(frame)
            if low < start + size and start < high
        )

    def _lower(self, twins: dict[int, int], staged: set[int]) -> Program:
        """Inputs that an output overlaps are copied to the workspace first."""
        plan, node = Plan(get_num_threads()), self._node
        writes = any(self._tensors[number].size for number in self._operands.written)
        if not (writes or self.is_counted):
            return Program(plan)
        outputs = {number_of(view) for view in leaves(self._outputs) if view}
        read = {number_of(v) for v in leaves(list(self._arguments.values())) if isinstance(v, View)}
        twins |= {number: number for number in outputs & read}
        safe = set(node.in_place)
        staged |= {number for number in twins if self._tensors[number] not in safe}
        replaced = {
            k: replace(self._tensors[k], slot=layout.slot_of(to)) for k, to in twins.items()
        }
        with plan.together():
            replaced |= {
                number: duplicate(plan, self._tensors[number]) for number in sorted(staged)
            }
        if replaced:
            swap = partial(_mapped, lambda view: replaced.get(number_of(view), view))
            node = self._operator.infer(**{k: swap(value) for k, value in self._arguments.items()})
        _lower_converting(plan, node, self._outputs)
        if plan.workspace > _MAX_WORKSPACE:
            raise out_of_memory(f"the workspace would have {plan.workspace} bytes")
        return Program(plan)

    def outputs(self, operands: Sequence[Any]) -> tuple[Array, ...]:
        return tuple(public(operands[number]) for number in sorted(self._operands.written))

    def results(self, operands: Sequence[Any], frame: bytearray | None) -> Any:
        """What the Python function returns. Without a frame, the work has not run."""
        if frame is None and self.is_counted:
            raise invalid("the size of the result depends on the data, so it cannot be queued")

        def array(view: View) -> Array:
            number = number_of(view)
            whole = public(operands[number])
            if frame is None or number not in self._counted:
                return whole
            shape = self._true_shape(number, frame)
            if not view.is_contiguous:
                return whole[tuple(map(slice, shape))]
            part = whole.reshape(-1)[: int(np.prod(shape))].reshape(shape)
            return part.copy() if self.fresh and 2 * part.size < whole.size else part

        names = self._operator.returns.replace("*", "").replace(",", " ").split()
        found = {
            n: _mapped(array, v)
            for n, v in zip(names, self._outputs, strict=False)
            if v is not None
        }
        if len(found) > 1:
            return _tuple_type(self._operator.name.lstrip("_"), tuple(found))(*found.values())
        return next(iter(found.values())) if found else _mapped(array, [*self._updated, None][0])

    def _true_shape(self, number: int, frame: bytearray) -> Shape:
        shape, (axis, count) = list(self._tensors[number].shape), self._counted[number]
        words = memoryview(frame).cast("q")
        if words[layout.DONE]:
            shape[axis] = min(shape[axis], words[layout.COUNTS + count])
        return tuple(shape)

    def promise_shapes(self, arguments: Sequence[Any], frame: bytearray) -> None:
        for position, view, _ in self._places:
            if (
                arguments
                and isinstance(view, View)
                and (number := number_of(view)) in self._counted
            ):
                descriptors.promise_shape(
                    arguments[position], partial(self._true_shape, number, frame)
                )

    def redirect(
        self, arguments: Sequence[Any], place: Sequence[int], among: str, data: Any
    ) -> tuple[int, Array]:
        """For a tensor parameter and perhaps an entry in it: its operand, moved to `data`."""
        places = [(position, view) for position, view, roles in self._places if among in roles]
        if not 0 <= place[0] < len(places):
            raise bad_parameter(
                f"index is {place[0]}, but there are {len(places)} {among or 'tensors'}"
            )
        position, view = places[place[0]]
        source = arguments[position] if arguments else None
        if len(place) > 1:
            if type(view) is not tuple or not 0 <= place[1] < len(view):
                raise bad_parameter(f"tensor {place[0]} is not a list with an entry {place[1]}")
            entries = getattr(source, "_value", source)
            view, source = view[place[1]], entries[place[1]] if entries else None
        if not isinstance(view, View) or view.is_scalar:
            raise bad_parameter(f"tensor {place[0]} is null or a list")
        offset = source._offset if type(source) is descriptors.Tensor else 0
        return number_of(view), descriptors.view_in(data, view, offset)


def _lower_converting(plan: Plan, node: Node, outputs: Sequence[Any]) -> None:
    """Lowers a node. An output of another dtype than its result is converted from scratch."""
    results: dict[View, Result] = dict(zip(leaves(outputs), leaves(node.results), strict=True))
    staged = {
        view: plan.scratch(view.shape, result.dtype, order=view.order)
        for view, result in results.items()
        if view and view.dtype is not result.dtype and not node.converts
    }
    node.lower(plan, *_mapped(lambda view: staged.get(view, view), tuple(outputs)))
    with plan.together():
        for view, scratch in staged.items():
            copy(plan, view, scratch, f"convert {view.name}")
