"""Users' own operators. Each is a compiled function, and so has all that those have."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from aclops.calls.convert import to_bool, to_dtype, to_int
from aclops.core.dtypes import HALVES
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast, result_type
from aclops.core.status import invalid
from aclops.core.tracing import F, current
from aclops.core.view import View
from aclops.graph.arithmetic import is_number, plain_number
from aclops.graph.compiled import Compiled
from aclops.graph.records import Variable
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of, tree_map
from aclops.ops.checks import require

Function = Callable[..., Any]


def _operands(
    function: Function, given: Sequence[Any], keywords: dict[str, Any], *, nests: bool = False
) -> tuple[list[Any], dict[str, Any]]:
    """The positional arguments of `function`, however they came, and the keyword-only ones."""
    bound = inspect.signature(function).bind(*given, **keywords)
    bound.apply_defaults()

    def operand(item: Any, name: str) -> Any:
        if nests and isinstance(item, tuple | list):
            return tuple(operand(entry, f"{name}[{k}]") for k, entry in enumerate(item))
        return (
            plain_number(item) if item is None or is_number(item) else current().tensor(item, name)
        )

    return [operand(a, f"argument {k}") for k, a in enumerate(bound.args)], bound.kwargs


def _link(
    name: str, gradient: Function | None, given: Sequence[Any], results: Sequence[Traced]
) -> None:
    tracer = current()
    saved = tree_map(lambda a: a._variable if isinstance(a, Traced) else a, tuple(given))
    inputs = [a._variable for a in leaves_of(given) if isinstance(a, Traced)]
    versions = [variable.storage.version for variable in inputs]
    outputs = [result._variable for result in results]

    def pull(arrived: Sequence[Any], _: Sequence[bool]) -> list[Any]:
        if gradient is None:
            raise invalid(f"{name} has no gradient rule")
        is_intact = versions == [variable.storage.version for variable in inputs]
        require(is_intact, f"the gradient of {name} needs a tensor that was later written in place")
        views = [variable.view for variable in outputs if variable.view.dtype.kind in "fc"]
        pairs = zip(arrived, views, strict=True)
        grads = [tracer.zeros(v.shape, v.dtype.name) if g is None else g for g, v in pairs]
        found = leaves_of(gradient(*grads, *tracer.handles(tuple(saved))))
        slots = [a for a in leaves_of(saved) if a is None or type(a) is Variable]
        if len(found) == len(slots):  # it gives one for an absent tensor too
            found = [each for each, slot in zip(found, slots, strict=True) if slot is not None]
        require(
            len(found) == len(inputs),
            f"the gradient of {name} gives {len(found)} results, but must give one for each of "
            f"its {len(inputs)} tensors",
        )
        return found

    tracer.tape.link(inputs, outputs, pull)


def _check_functions(**functions: Any) -> None:
    for name, function in functions.items():
        require(function is None or callable(function), f"{name} is {function!r}, not a function")


def custom_elementwise(fn: Function | None = None, *, gradient: Function | None = None) -> Any:
    """Makes an operator of an expression in Python operators and element-wise aclops functions.

    Its arguments broadcast, and 16-bit floats are computed in float32 and rounded once. It is
    differentiated as it is written, unless `gradient(g, *arguments)` gives one for each tensor.
    """
    _check_functions(fn=fn, gradient=gradient)
    if fn is None:
        return lambda fn: custom_elementwise(fn, gradient=gradient)
    expression = fn

    def compute(operands: Sequence[Any], keywords: dict[str, Any]) -> Any:
        views = [operand._view for operand in operands if isinstance(operand, Traced)]
        require(views, "there must be at least one tensor")
        shape, dtype = broadcast(*views), result_type(*views)

        def widened(x: Any) -> Any:
            return F.cast(x, "float32") if isinstance(x, Traced) and x._view.dtype in HALVES else x

        def finished(y: Any) -> Any:
            require(isinstance(y, Traced), f"the expression gives {y!r}, not a tensor")
            y = F.cast(y, dtype.name) if dtype in HALVES and y._view.dtype.is_float else y
            return F.expand(y, shape)

        def states() -> list[Any]:
            return [
                (x._variable, x._variable.storage.version) for x in wide if isinstance(x, Traced)
            ]

        wide = list(map(widened, operands))
        before, tracer = states(), current()
        outer, tracer.is_in_expression = tracer.is_in_expression, True
        try:
            results = expression(*wide, **keywords)
        finally:
            tracer.is_in_expression = outer
        require(before == states(), "the expression writes to one of its arguments")
        return tree_map(finished, results)

    @wraps(fn)
    def elementwise(*given: Any, **keywords: Any) -> Any:
        operands, keywords = _operands(expression, given, keywords)
        if gradient is None:
            return compute(operands, keywords)
        with current().tape.paused():
            results = compute(operands, keywords)
        bound = (lambda *all: gradient(*all, **keywords)) if keywords else gradient
        _link(expression.__name__, bound, operands, leaves_of(results))
        return results

    return Compiled(elementwise, remake=(partial(custom_elementwise, gradient=gradient), (fn,)))


def _results(described: Any) -> tuple[list[Result], bool]:
    """From what a shape function gives, and whether that was a list."""
    is_list = isinstance(described, list)
    results = []
    for entry in described if is_list else [described]:
        if not (
            isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], tuple | list)
        ):
            raise invalid(f"the shape function gives {entry!r}, not a pair of a shape and a dtype")
        shape = tuple(to_int(length, "a length from the shape function") for length in entry[0])
        require(min(shape, default=0) >= 0, f"the shape function gives the shape {shape}")
        results.append(Result(shape, to_dtype(entry[1], "the shape function's dtype")))
    return results, is_list


class _Kernel:
    """Compiled on first use, and again when something that Numba froze has changed."""

    def __init__(self, kernel: Function, is_checked: bool) -> None:
        self._kernel, self._is_checked = kernel, is_checked
        self._ready: Any = None

    def for_trace(self) -> Any:
        from aclops.graph.user_kernels import UserKernel  # Numba is slow to import

        ready, tracer = self._ready, current()
        if ready is None or not ready.frozen.is_current():
            kernel = tracer.sandbox.functions.real(self._kernel)
            ready = self._ready = UserKernel(kernel, boundscheck=self._is_checked)
        tracer.depend_on(ready.frozen)
        return ready


def _declared(outputs: Function, settings: dict[str, Any], kernel: Function) -> Compiled:
    return custom_kernel(outputs, **settings)(kernel)


def custom_kernel(
    outputs: Function, *, items: Function | None = None, gradient: Function | None = None,
    boundscheck: bool = True,
) -> Callable[[Function], Compiled]:  # fmt: skip
    """Makes an operator of a function `kernel(*arguments, *outputs)` that Numba can compile.

    `outputs(*arguments)` gives the pair of a shape and a dtype, or a list of such. The kernel gets
    numbers, None, tuples and contiguous arrays, 16-bit floats as float32, and fills its outputs.
    With `items(*arguments)`, a count, it is `kernel(begin, end, ...)`, and threads share the range.
    `gradient(*gradients, *arguments)` gives one for each tensor argument.

    Inputs are read-only. An index out of range is a fault, unless `boundscheck` is False: the
    kernel is then faster, and such an index may corrupt memory.
    """
    require(outputs is not None, "outputs is None, not a function")
    _check_functions(outputs=outputs, items=items, gradient=gradient)
    is_checked = to_bool(boundscheck, "boundscheck")

    def declare(kernel: Function) -> Compiled:
        function = getattr(kernel, "py_func", kernel)
        require(inspect.isfunction(function), f"the kernel is {kernel!r}, not a Python function")

        compiled, name = _Kernel(kernel, is_checked), function.__name__

        @wraps(function)
        def run(*given: Any, **keywords: Any) -> Any:
            tracer, (operands, rest) = current(), _operands(outputs, given, keywords, nests=True)
            require(not rest, f"a kernel's arguments cannot be keyword-only: {', '.join(rest)}")
            results, is_list = _results(outputs(*operands))
            count = None if items is None else to_int(items(*operands), "the result of items")
            require(count is None or 0 <= count < 1 << 44, f"items gives {count}")

            ready = compiled.for_trace()

            def infer(inputs: Sequence[Any]) -> Node:
                def lower(plan: Plan, *views: View) -> None:
                    ready.add(plan, inputs, views, count)

                return Node(results, lower)

            inputs = tree_map(
                lambda a: tracer.variable_of(a) if isinstance(a, Traced) else a, tuple(operands)
            )
            made = tracer.recorder.record(name, infer, {"inputs": inputs}, ["inputs"])
            tensors = tracer.handles(tuple(made))
            _link(name, gradient, operands, tensors)
            return tensors if is_list else tensors[0]

        run.__wrapped__ = outputs  # it has the signature that callers see
        settings = {"items": items, "gradient": gradient, "boundscheck": boundscheck}
        return Compiled(run, remake=(_declared, (outputs, settings, kernel)))

    return declare
