"""One form of an operator, checked and planned for the layouts of its arguments."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aclops.calls.bound import BoundCall, Place
from aclops.calls.kinds import kinds
from aclops.calls.operands import Operands, allocator, check_output, number_of, shaped_like
from aclops.calls.results import packed, result_names, trimmed
from aclops.codegen.threads import get_num_threads
from aclops.core import frame as layout
from aclops.core.dtypes import Array
from aclops.core.nested import leaves, mapped
from aclops.core.node import Result
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import Shape, View
from aclops.executor import descriptors
from aclops.executor.foreign import public
from aclops.kernels.elementwise.copy import duplicate
from aclops.ops.checks import check_dtype, require, require_type
from aclops.ops.declare import Form
from aclops.ops.outputs import lower_converting

_TENSOR_KINDS = (
    "View",
    "Updated",
    "Out",
    "Operand",
    "OptionalViews",
    "IntOrView",
)  # by their first letters
_UNUSED_ROLES = {"UnusedView": "inputs", "UnusedOut": "outputs"}
_UNUSED_ROLES |= {f"{kind}s": role for kind, role in _UNUSED_ROLES.items()}


def _is_declined(output: View | None, result: Result | list[Result]) -> bool:
    if isinstance(result, list) or not result.optional:
        return False
    return output is None or (output.shape == (0,) != result.shape)


def _check_real(name: str, value: Any) -> None:
    for item in leaves(value):
        is_late = isinstance(item, View) and item.is_scalar
        is_complex = item.dtype.kind == "c" if is_late else isinstance(item, complex)
        require_type(not is_complex, f"{name} is a complex number, but must be real")


class PlannedCall(BoundCall):
    """`values` are the converted arguments, and then the Python function's `out`, or None."""

    def __init__(self, form: Form, values: Sequence[Any], workers: int = 0) -> None:
        operator = self._operator = form.operator
        self.name, self._form, self._workers = form.name, form, workers or get_num_threads()
        *values, out = values
        self.launchers: Collection[object] = {form.name} if form.is_c else set(operator.c_forms)
        self._operands = operands = Operands()
        self._arguments: dict[str, Any] = dict(operator.in_c) if form.is_c else {}
        self._places: list[Place] = []
        self._updated: list[Any] = []
        self._outputs: list[Any] = []
        self._read(form, values)
        self._outputs = form.by_result(self._outputs)
        operands.check_ranks(rank_is_free := self._rank_is_free(form))
        node = self._node = operator.infer(**self._arguments)
        given = len(operands.views)
        if form.is_c:  # an early version may lack the last results of a later one
            self._outputs += [None] * (len(node.results) - len(self._outputs))
        if not form.is_c:
            self._add_python_outputs(out)
            operands.check_ranks(rank_is_free)
        self.fresh = [v for v in operands.views[given:] if v] if out is None else []
        self.allocators = [allocator(view) for view in self.fresh]
        for k, result in enumerate(node.results):
            if result is None or (form.is_c and _is_declined(self._outputs[k], result)):
                self._outputs[k] = None
            else:
                is_input = form.is_c and self._output_names(form)[k] == "selfRef"
                if not is_input:
                    self._outputs[k] = shaped_like(self._outputs[k], result)
                check_output(self._outputs[k], result, self._output_names(form)[k])
        only_read = set(node.only_read)
        updated = [view for view in leaves(self._updated) if view not in only_read]
        operands.write([self._outputs, updated])

        pairs = zip(leaves(self._outputs), leaves(node.results), strict=True)
        self._counted = {number_of(v): r.counted for v, r in pairs if r and r.counted}
        self.is_counted = bool(self._counted)
        super().__init__(operands, node.checks, self._places)

    def again(self, values: Sequence[Any]) -> PlannedCall:
        return PlannedCall(self._form, values, self._workers)

    def _read(self, form: Form, values: Sequence[Any]) -> None:
        known = kinds(self._operator.formats)
        for position, (parameter, value) in enumerate(zip(form.parameters, values, strict=True)):
            binds = known[parameter.kind].binds
            is_absent_list = value is None and binds == "*{0}"
            is_int = parameter.kind == "IntOrView" and isinstance(value, int)
            if binds and not is_absent_list and not is_int:
                value = self._operands.add(value, parameter.name)
            allowed = form.dtypes_of(parameter.target)
            if all(dtype.kind != "c" for dtype in allowed):
                _check_real(parameter.name, value)
            if parameter.kind.startswith(_TENSOR_KINDS):
                is_written = parameter.is_output or parameter.kind.startswith("Updated")
                roles = "inputs" * bool(parameter.target) + "outputs" * is_written
                self._places.append((position, value, roles))
                for view in leaves(value):
                    if parameter.target and isinstance(view, View) and not view.is_scalar:
                        check_dtype(view.name, view.dtype, allowed)
            elif parameter.kind in _UNUSED_ROLES:
                self._places.append((position, None, _UNUSED_ROLES[parameter.kind]))
            if parameter.target:
                self._arguments[parameter.target] = value
            if parameter.dtype_for and value is not None:
                self._arguments[parameter.dtype_for] = value.dtype
            if parameter.is_output:
                self._outputs.append(value)
            elif parameter.kind.startswith("Updated"):
                self._updated.append(value)

    def _rank_is_free(self, form: Form) -> bool:
        return self._operator.any_contiguous_rank and "Inplace" not in form.name

    def _output_names(self, form: Form) -> list[str]:
        if form.is_c:
            return form.by_result([p.name for p in form.parameters if p.is_output])
        return result_names(self._operator)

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

    def _plan(self, twins: dict[int, int], staged: set[int]) -> Plan:
        """Inputs that an output overlaps are copied to the workspace first."""
        plan, node = Plan(self._workers), self._node
        writes = any(self._tensors[number].size for number in self._operands.written)
        if not (writes or self.is_counted or node.communicates):
            return plan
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
            swap = partial(mapped, lambda view: replaced.get(number_of(view), view))
            node = self._operator.infer(**{k: swap(value) for k, value in self._arguments.items()})
        lower_converting(plan, node, self._outputs)
        return plan

    def results(self, operands: Sequence[Any], frame: bytearray | None) -> Any:
        """What the Python function returns. Without a frame, the work has not run."""
        if frame is None and self.is_counted:
            raise invalid("the size of the result depends on the data, so it cannot be queued")

        def array(view: View) -> Array:
            number = number_of(view)
            whole = public(operands[number])
            if frame is None or number not in self._counted:
                return whole
            return trimmed(whole, self._true_shape(number, frame), is_fresh=bool(self.fresh))

        return packed(self._operator, *mapped(array, (tuple(self._outputs), tuple(self._updated))))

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
