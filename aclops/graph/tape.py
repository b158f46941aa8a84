"""Reverse mode: remembers how each traced tensor came about, and walks back along that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from inspect import isfunction
from typing import Any, NoReturn

from aclops.calls.results import packed
from aclops.core.nested import leaves, mapped
from aclops.core.status import invalid
from aclops.core.tracing import F
from aclops.graph.lines import site
from aclops.graph.records import Link, Variable
from aclops.graph.tensor import Traced
from aclops.ops.checks import require
from aclops.ops.declare import Operator
from aclops.ops.gradients import Formula, rules

Pull = Callable[[Sequence[Any], Sequence[bool]], Sequence[Any]]


def _parameters(formula: Formula) -> tuple[str, ...]:
    return formula.__code__.co_varnames[: formula.__code__.co_argcount]


def _settings(operator: Operator, arguments: Mapping[str, Any]) -> dict[str, Any]:
    words = "View", "Updated", "Operand", "LateInts"
    kinds = {name: parameter.kind for name, parameter in operator.parameters.items()}
    return {n: a for n, a in arguments.items() if not any(word in kinds[n] for word in words)}


def _fitted(gradient: Traced, variable: Variable) -> Any:
    """Undoes broadcasting and promotion."""
    shape, dtype = variable.view.shape, variable.view.dtype
    extra = gradient.ndim - len(shape)
    axes = [
        k for k, n in enumerate(gradient.shape) if n != 1 and (k < extra or shape[k - extra] == 1)
    ]
    gradient = F.sum(gradient, axes, True) if axes else gradient
    gradient = gradient.reshape(gradient.shape[extra:]) if extra > 0 else gradient
    gradient = gradient if gradient._variable.view.dtype is dtype else F.cast(gradient, dtype.name)
    return gradient if gradient.shape == shape else F.expand(gradient, shape)


def _rounded(gradient: Any, variable: Variable, *, wide: bool = False) -> Any:
    dtype = variable.view.dtype.compute if wide else variable.view.dtype
    is_ready = gradient is None or gradient._variable.view.dtype is dtype
    return gradient if is_ready else F.cast(gradient, dtype.name)


def _lost(operator: str, *_: Any) -> NoReturn:
    raise invalid(
        f"cannot differentiate through {operator}, which writes in place to an argument or to a "
        "tensor that has other views"
    )


class Tape:
    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer
        self._links: list[Link] = []
        self._active: set[Variable] = set()
        self._depth = 0  # of nested differentiation

    def follows(self, variables: Sequence[Variable]) -> bool:
        """Whether a gradient may be wanted for one of them."""
        return self._depth > 0 and any(v in self._active or v.storage.spoiled_by for v in variables)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._tracer.catch_up()
        depth, self._depth = self._depth, 0
        try:
            yield
        finally:
            self._depth = depth

    def link(self, inputs: Sequence[Variable], outputs: Sequence[Variable], pull: Pull) -> None:
        if not self.follows(inputs):
            return
        if not (outputs := [v for v in outputs if v.view.dtype.kind in "fc"]):
            return
        if spoilers := [v.storage.spoiled_by for v in inputs if v.storage.spoiled_by]:
            inputs, pull = [], partial(_lost, spoilers[0])
        self._links.append(Link(inputs, outputs, pull, self._tracer.recorder.pulling or site()))
        self._active.update(outputs)

    def detour(self, operator: Operator, arguments: dict[str, Any], late: Collection[str]) -> Any:
        """The results of the operators that stand in for one while it is differentiated."""
        if not ((rule := rules.get(operator.infer)) and rule.through):
            return None
        if not self.follows([v for v in leaves([*arguments.values()]) if type(v) is Variable]):
            return None
        self._tracer.recorder.checked(operator.infer, arguments, late)
        scope = {**arguments, "settings": _settings(operator, arguments)}
        found = rule.through(*(self._tracer.handles(scope[n]) for n in _parameters(rule.through)))
        return packed(operator, found, ()) if isinstance(found, tuple) else found

    def link_call(
        self, operator: Operator, arguments: Mapping[str, Any], outputs: Sequence[Any]
    ) -> None:
        if not self._depth:
            return
        pairs = [(n, v) for n, a in arguments.items() for v in leaves(a) if isinstance(v, Variable)]
        made = [v for v in leaves(outputs) if v]
        inexact = [v for v in made if v.view.dtype.kind in "fc"]
        versions = {v: v.storage.version for v in (*(v for _, v in pairs), *made)}

        def saved(variable: Variable) -> Traced:
            require(
                versions[variable] == variable.storage.version,
                f"the gradient of {operator.name} needs a tensor that was later written in place",
            )
            return Traced(self._tracer, variable)

        def pull(gradients: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
            arrived = dict(zip(inexact, gradients, strict=True))
            grads = mapped(arrived.get, tuple(outputs), Variable)
            wanted = {name for (name, _), flag in zip(pairs, flags, strict=True) if flag}
            scope = {**arguments, "out": outputs[0], "results": tuple(outputs)}
            scope |= {"g": grads[0], "grads": grads, "wanted": wanted}
            scope["settings"] = _settings(operator, arguments)
            found = _by_rule(operator, scope, saved)
            each = {n: iter(leaves(g)) for n, g in found.items()}
            return [next(each[name], None) if name in wanted else None for name, _ in pairs]

        self.link([variable for _, variable in pairs], made, pull)

    @contextmanager
    def recording(self, sources: Sequence[Variable]) -> Iterator[int]:
        """Gives the place where its links start."""
        self._active.update(sources)
        self._depth += 1
        try:
            yield len(self._links)
            self._tracer.catch_up()
        finally:
            self._depth -= 1

    def gradients(self, start: int, sources: Sequence[Variable], result: Traced) -> list[Any]:
        """Those of a single number, with None for a source that it does not depend on."""
        seed = self._tracer.full(result.shape, result.dtype, 1)
        return self._pulled(self._links[start:], sources, [(result._variable, seed)])

    def pullback(
        self, function: Callable[[], Any], sources: Sequence[Traced]
    ) -> tuple[Any, Callable[[Sequence[Any]], list[Any]]]:
        """What the function returns, and a map from the gradients of its traced results to those
        of the sources. None stands for zero."""
        variables = [source._variable for source in sources]
        with self.recording(variables) as start:
            returned = function()
        links = self._links[start:]
        results = [leaf._variable for leaf in leaves(returned) if isinstance(leaf, Traced)]

        def pull(gradients: Sequence[Any]) -> list[Any]:
            seeds = [pair for pair in zip(results, gradients, strict=True) if pair[1] is not None]
            return self._pulled(links, variables, seeds)

        return returned, pull

    def _pulled(
        self, recorded: Sequence[Link], sources: Sequence[Variable],
        seeds: Sequence[tuple[Variable, Any]],
    ) -> list[Any]:  # fmt: skip
        reached, links = set(sources), []
        for link in recorded:
            if not link.inputs or reached.intersection(link.inputs):
                reached.update(link.outputs)
                links.append(link)
        found: dict[Variable, Any] = {}

        def add(variable: Variable, part: Any) -> None:
            part = _fitted(self._tracer.tensor(part, "a gradient"), variable)
            if variable in found:  # 16-bit parts are added in float32
                part = _rounded(found[variable], variable, wide=True) + part
            found[variable] = part

        for variable, seed in seeds:
            if name := variable.storage.spoiled_by:
                _lost(name)
            add(variable, seed)
        recorder = self._tracer.recorder
        outer = recorder.pulling
        for inputs, outputs, pull, forward in reversed(links):
            recorder.pulling = forward._replace(is_backward=True)
            arrived = [_rounded(found.pop(variable, None), variable) for variable in outputs]
            if all(gradient is None for gradient in arrived):
                continue
            wanted = [variable in reached for variable in inputs]
            for variable, flag, part in zip(inputs, wanted, pull(arrived, wanted), strict=True):
                if flag and part is not None:
                    add(variable, part)
        recorder.pulling = outer
        return [_rounded(found.get(source), source) for source in sources]


def _by_rule(
    operator: Operator, scope: Mapping[str, Any], saved: Callable[[Variable], Traced]
) -> dict[str, Any]:
    """The gradients of the wanted parameters."""
    name, wanted, rule = operator.name.lstrip("_"), scope["wanted"], rules.get(operator.infer)
    if rule is None or not (rule.joint or rule.by_parameter):
        raise invalid(f"{name} has no gradient rule{' for a call with out=' if rule else ''}")
    tensors = [v for v in leaves(list(scope.values())) if isinstance(v, Variable)]
    is_complex = any(variable.view.dtype.is_complex for variable in tensors)
    require(not is_complex, f"{name} has no gradient rule for complex tensors")

    def run(formula: Formula) -> Any:
        names = _parameters(formula)
        is_first_only = all(gradient is None for gradient in leaves(scope["grads"][1:]))
        require(is_first_only or "grads" in names, f"{name} has a rule only for its first result")
        result = formula(*(mapped(saved, scope[parameter], Variable) for parameter in names))
        return run(result) if isfunction(result) else result

    found: dict[str, Any] = run(rule.joint) if rule.joint else {}
    for parameter in sorted(wanted - set(found)):
        require(parameter in rule.by_parameter, f"{name} has no gradient rule for {parameter}")
        found[parameter] = run(rule.by_parameter[parameter])
    return found
