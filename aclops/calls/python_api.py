"""Makes an operator's Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from threading import get_ident
from typing import Any

import numpy as np

from aclops.calls.convert import all_arrays, to_tensor
from aclops.calls.generator import Draws, draw
from aclops.calls.source import Source
from aclops.codegen.bridge import bridge
from aclops.core.nested import leaves
from aclops.core.status import AclError, invalid, out_of_memory
from aclops.core.tracing import tracers
from aclops.executor.executor import Executor, run_now
from aclops.executor.observers import observers
from aclops.ops.declare import REQUIRED, Form, Parameter

PLAN_ONLY = object()  # as `stream`, asks for the Executor
_STATE = ("seed", "offset")  # parameters that a generator fills


def invoker(form: Form, call: Any, out: Any) -> Callable[..., Any]:
    allocators, bind, run = call.allocators, call.bind, bridge().run
    # Most calls return their last operand as it is.
    is_plain = form.operator.returns == "out" and not call.is_counted
    is_plain &= out is None or (type(out) is np.ndarray and out.dtype.names is None)

    def invoke(operands: tuple[Any, ...], stream: Any) -> Any:
        for allocate, shape, dtype in allocators:
            operands += (allocate(shape, dtype),)
        if stream is not None:
            executor = Executor(call, operands, ())
            executor._repeatable = stream is PLAN_ONLY
            return executor if stream is PLAN_ONLY else executor._run(stream)
        program, frame = bind(operands)
        if program.workspace or observers or run(program.code, frame, 0):
            run_now(program, frame, call, operands)  # a frame runs once: after a fault, it reports
        return operands[-1] if is_plain else call.results(operands, frame)

    return invoke


def _measured(form: Form, stream: Any, *values: Any) -> Iterable[Any]:
    assert form.operator.measure
    arguments = {p.name: value for p, value in zip(form.parameters, values, strict=True)}
    sizes = form.operator.measure(import_module("aclops"), **arguments)
    if sizes and stream is not None:
        raise invalid("the size of the result depends on the data, so it cannot be queued")
    return {**arguments, **sizes}.values()


def _flat(outputs: Any) -> Iterable[Any]:
    return outputs if type(outputs) is tuple and all_arrays(outputs) else leaves(outputs)


def _named(error: AclError | MemoryError, name: str, arguments: dict[str, Any]) -> AclError:
    named = (error if isinstance(error, AclError) else out_of_memory(str(error)))._within(name)
    named._arguments = arguments
    return named


def visible_parameters(form: Form) -> list[Parameter]:
    """The parameters of the Python function, with the keywords that the library adds."""
    state = _STATE if "seed" in form.operator.parameters else ()
    parameters = [p for p in form.parameters if p.name not in state]
    added = [("generator", "Generator")] * (len(parameters) < len(form.parameters))
    added += [("out", "Out")] * bool(form.operator.returns) + [("stream", "Stream")]
    return parameters + [Parameter(name, "", kind, True, False, None, True) for name, kind in added]


def signature(form: Form, describe: Callable[[Parameter], str]) -> str:
    parts: list[str] = []
    for parameter in visible_parameters(form):
        if parameter.keyword_only and "*" not in parts:
            parts.append("*")
        parts.append(describe(parameter))
    return ", ".join(parts)


def function(form: Form, invoker: Callable[..., Any] = invoker) -> Callable[..., Any]:
    source = Source(form, partial(invoker, form))

    def outputs(out: Any) -> Any:
        if isinstance(out, tuple | list):
            return tuple(map(outputs, out))
        return to_tensor(out, "out", form.operator.formats)

    def with_default(parameter: Parameter) -> str:
        if parameter.default is REQUIRED:
            return parameter.name
        source.names[f"_default_{parameter.name}"] = parameter.default
        return f"{parameter.name}=_default_{parameter.name}"

    source.names["_measured"] = partial(_measured, form)
    source.names |= {"_draw": draw, "_outputs": outputs, "_leaves": _flat, "_named": _named}
    visible = [parameter.name for parameter in visible_parameters(form)]
    key, operands = source.key, source.operands
    named = ", ".join(f"{name!r}: {name}" for name in visible)
    source.names |= {"_tracers": tracers, "_thread": get_ident, "_operator": form.operator}
    body = [
        "if _tracers and _thread() in _tracers:",
        f" return _tracers[_thread()].call(_operator, {{{named}}})",
        *["seed, offset = _draw(generator)"] * ("generator" in visible),
        *["out = None"] * ("out" not in visible),
        # An array may not own its memory, and a conversion drops the last name of a temporary.
        f"_owners = {source.values}out",
        *source.conversions,
        *[f"{source.values} = _measured(stream, {source.values})"] * bool(form.operator.measure),
        f"if out is None: _key = ({key}); _operands = ({operands})",
        "elif type(out) is ndarray or type(out := _outputs(out)) is ndarray:",
        f" _key = ({key}out.shape, out.strides, out.dtype); _operands = ({operands}out,)",
        "else:",
        f" _key = ({key}layout(out),); _operands = ({operands}*_leaves(out),)",
        f"return ({source.found('out')})(_operands, stream)",
    ]
    handler = f"raise _named(_error, {form.name!r}, {{{named}}}) from None"
    made = source.define(form.name, signature(form, with_default), body, handler)
    names = ", ".join(form.operator.c_forms)
    made.__doc__ = inspect.cleandoc(form.operator.infer.__doc__ or "")
    made.__doc__ += f"\n\nC forms: {names}." if names else ""
    made.__module__, made._plans, made._form = "aclops", made, form
    result: Callable[..., Any] = made
    return result


def plan(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Executor:
    """Plans `function(*arguments, **keywords)` without running it, as a repeatable Executor."""
    if getattr(function, "_plans", None) is not function:
        raise invalid(f"plan: {function!r} is not an operator of aclops or a compiled function")
    if "stream" in keywords:
        raise invalid("plan: give the stream to the executor's run()")
    with Draws() as draws:
        executor: Executor = function(*arguments, **keywords, stream=PLAN_ONLY)
    executor._draw = draws.drawn if draws.wanted else None
    return executor
