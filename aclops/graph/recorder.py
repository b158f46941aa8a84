"""Adds nodes to a trace: gives them memory, and keeps writes in place apart from what they read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops.calls.operands import MAX_ELEMENTS, check_output, shaped_like
from aclops.core import frame
from aclops.core.dtypes import INT64
from aclops.core.nested import leaves, mapped
from aclops.core.node import Check, Node, Result
from aclops.core.overlap import overlap, overlaps_itself
from aclops.core.status import invalid, out_of_memory
from aclops.core.view import MAX_RANK, View, dense_strides
from aclops.graph.arithmetic import Number
from aclops.graph.lines import Site, site
from aclops.graph.records import FIRST_VIRTUAL, Call, Variable
from aclops.graph.shortcuts import Retrace
from aclops.graph.tensor import Traced
from aclops.ops.checks import require
from aclops.ops.gradients import rules


def variables_in(item: Any) -> list[Variable]:
    found = [item] if type(item) is Variable else leaves(item)
    return [leaf for leaf in found if type(leaf) is Variable]


class Recorder:
    def __init__(self, tracer: Any) -> None:
        self.tracer = tracer
        self.calls: list[Call] = []
        self.checks: list[Check] = []
        self.pulling: Site | None = None  # of the call whose gradient is being recorded

    def _new(self, result: Result, name: str) -> Variable:
        strides = dense_strides(result.shape, result.order)
        view = View(
            FIRST_VIRTUAL + len(self.tracer.storages),
            result.dtype,
            result.shape,
            strides,
            name=name,
        )
        require(view.ndim <= MAX_RANK, f"the result has rank {view.ndim}; the limit is {MAX_RANK}")
        if view.size > MAX_ELEMENTS or max((*view.shape, *strides, 0)) >> 58:
            raise out_of_memory(f"the result would have shape {view.shape}, more than memory holds")
        return Variable(view, self.tracer.storages.new(view.size * view.dtype.size, view.dtype))

    def _views(self, value: Any, name: str) -> Any:
        def view(leaf: Any) -> Any:
            if isinstance(leaf, Variable | Number):
                if leaf.view.ndim > MAX_RANK:
                    raise invalid(f"{name} has a rank above {MAX_RANK}")
                return leaf.view.named(name)
            return None if leaf is None else self.tracer.given.scalar(leaf, name)

        return mapped(view, value, object)

    def _for_infer(self, arguments: dict[str, Any], late: Any) -> dict[str, Any]:
        return {n: self._views(v, n) if n in late else v for n, v in arguments.items()}

    def checked(
        self, infer: Callable[..., Node], arguments: dict[str, Any], late: Any
    ) -> tuple[Node, dict[str, Any]]:
        """The node of a call, and what `infer` got. Checks of late numbers become the graph's."""
        node = infer(**(given := self._for_infer(arguments, late)))
        require(not node.communicates, "a collective cannot be part of a compiled function")
        self.checks += [check for check in node.checks if not self._is_settled(check)]
        return node, given

    def record(
        self, name: str, infer: Callable[..., Node], arguments: dict[str, Any],
        late: Any = (), targets: Sequence[Traced] | None = None, updated: Sequence[str] = (),
        extra: Sequence[Variable] = (),
    ) -> list[Any]:  # fmt: skip
        """Adds a node, and gives the variables of its results. `late` names what it binds."""
        self.tracer.count()
        node, given = self.checked(infer, arguments, late)
        flat = list(leaves(list(arguments.values())))
        inputs = [leaf for leaf in flat if type(leaf) is Variable]
        results = tuple(tuple(r) if isinstance(r, list) else r for r in node.results)
        if node.views and self.tracer.shortcuts.lends and targets is None:
            for view in node.views:
                self.tracer.storages[view.slot].is_lent = True
            lent = (Variable(view, self.tracer.storages[view.slot]) for view in node.views)
            return list(mapped(lambda _: next(lent), results, Result))

        changed = variables_in([arguments[parameter] for parameter in updated])
        changed = [variable for variable in changed if variable.view not in node.only_read]
        outputs, written = self._outputs(name, results, targets)
        for variable in (*changed, *written):
            self._check_writable(variable)
        if (changed or written) and (staged := self._staged(arguments, node, changed, written)):
            node = infer(**(given := self._for_infer(staged, late)))
            inputs = variables_in(list(staged.values()))
        if self.tracer.tape.follows([*inputs, *written]):
            # An operator with a rule updates only constants, such as running statistics.
            is_harmless = infer in rules and not self.tracer.tape.follows(changed)
            for variable in written if is_harmless else (*written, *changed):
                variable.storage.spoiled_by = name
        counts = self._counts(name, results, outputs)
        each = iter(result for result in leaves(results) if result)
        views = mapped(lambda variable: shaped_like(variable.view, next(each)), outputs, Variable)
        self.calls.append(
            Call(
                name, node, (infer, *given.values()), views,
                {variable.storage.slot for variable in (*inputs, *extra)},
                {variable.storage.slot for variable in (*variables_in(outputs), *changed)}, counts,
                [variable.view for variable in inputs],
                [leaf for leaf in flat if type(leaf) is Number],
                len(self.tracer.requests), self.pulling or site(),
            )
        )  # fmt: skip
        return list(outputs)

    def _is_settled(self, check: Check) -> bool:
        """Tests a check now if all its scalars are constants."""
        values = [self.tracer.given.value_of(view) for view in check.scalars]
        if None not in values and not check.holds(*values):
            raise invalid(check.message.format(*values))
        return None not in values

    def _outputs(
        self, name: str, results: tuple[Any, ...], targets: Sequence[Traced] | None
    ) -> tuple[Any, list[Variable]]:
        """The variables that a node writes, and those of them that existed before."""
        if targets is None:
            return mapped(lambda result: self._new(result, name), results, Result), []
        wanted = [result for result in leaves(results) if result]
        require(len(targets) == len(wanted), f"out must have {len(wanted)} tensors")
        written: list[Variable] = []
        for target, result in zip(targets, wanted, strict=True):
            require(not result.counted, "the size of the result depends on the data: give no out")
            view = self.tracer.variable_of(target).view
            check_output(shaped_like(view.named("out"), result), result, "out")
            if (
                view.shape == result.shape
                and target._is_private
                and not target._variable.is_read_only
            ):
                target._become(self._new(Result(view.shape, view.dtype, view.order), name))
            else:
                written.append(target._variable)
        given = iter(targets)
        return mapped(lambda _: next(given)._variable, results, Result), written

    def _check_writable(self, variable: Variable) -> None:
        view, storage = variable.view, variable.storage
        if storage.is_lent:
            raise Retrace(lends=False)
        if storage.is_snapshot:
            self.tracer.refuse(
                "it writes to an array that only NumPy can follow: make that with np.array, "
                "np.zeros or their kin inside the function"
            )
        require(not variable.is_read_only, f"{view.name} is written, but is read-only")
        require(not overlaps_itself(view), f"{view.name} is written, but overlaps itself")
        require(
            storage.slot not in self.tracer.constants, f"{view.name} is written, but is a constant"
        )
        storage.version += 1
        self.tracer.gathered.write(storage)
        if storage.is_operand:
            self.tracer.given.operands.write(View(storage.slot, view.dtype, (), ()))

    def _staged(
        self,
        arguments: dict[str, Any],
        node: Node,
        changed: list[Variable],
        written: list[Variable],
    ) -> dict[str, Any] | None:
        """The arguments, with copies of those that the node would overwrite before reading."""
        outputs: dict[int, list[View]] = {}
        for variable in (*changed, *written):
            others = outputs.setdefault(variable.view.slot, [])
            require(not any(overlap(variable.view, o) for o in others), "the outputs overlap")
            others.append(variable.view)
        copies = {}
        for variable in variables_in(list(arguments.values())):
            view = variable.view
            met = [other for other in outputs.get(view.slot, ()) if overlap(view, other)]
            if met and variable not in changed and not (met == [view] and view in node.in_place):
                with self.tracer.tape.paused():
                    copies[variable] = self.tracer.copied(Traced(self.tracer, variable))._variable
        if not copies:
            return None
        return {n: mapped(lambda v: copies.get(v, v), a, Variable) for n, a in arguments.items()}

    def _counts(self, name: str, results: Any, outputs: Any) -> View | None:
        pairs = zip(leaves(results), leaves(outputs), strict=True)
        counted = [
            (result.counted, variable) for result, variable in pairs if result and result.counted
        ]
        if not counted:
            return None
        counts = self._new(Result((frame.MAX_COUNTS,), INT64), name)
        for (axis, number), variable in counted:
            variable.counted = axis, Variable(counts.view.select(0, number), counts.storage)
        return counts.view
