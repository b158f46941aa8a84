"""Makes the two C phases of a form."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from aclops.calls.kinds import kinds
from aclops.calls.source import Source
from aclops.core.status import AclError, aclError, bad_handle
from aclops.executor.context import stream_or_default
from aclops.executor.errors import as_size, failed
from aclops.executor.executor import Executor
from aclops.ops.declare import Form, Parameter

_SUCCESS = aclError.ACL_SUCCESS
_C_TYPES = {
    ("cubeMathType", "int"): "int8_t",
    ("seed", "Integer"): "uint64_t",
    ("offset", "Integer"): "uint64_t",
}


def c_type(form: Form, parameter: Parameter) -> str:
    """For a descriptor, the type that it points to."""
    by_name = _C_TYPES.get((parameter.name, parameter.kind))
    return parameter.c_type or by_name or kinds(form.operator.formats)[parameter.kind].c_type


def prototype(form: Form) -> str:
    """The parameters of phase one, with their C types."""
    return ", ".join(f"{c_type(form, p)} {p.name}{'?' * p.optional}" for p in form.parameters)


def _finish(function: Any, name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "aclops.aclnn", doc
    result: Callable[..., Any] = function
    return result


def phase_one(form: Form) -> Callable[..., Any]:
    name = f"{form.name}GetWorkspaceSize"
    source = Source(form, lambda call, out: call)
    source.names |= {"_Executor": Executor, "_failed": failed, "_SUCCESS": _SUCCESS}
    body = [
        f"_given = ({source.values})",
        *source.conversions,
        f"_key = ({source.key})",
        f"_call = {source.found('None')}",
        f"_executor = _Executor(_call, ({source.operands}), _given)",
        "return _executor._size, _executor, _SUCCESS",
    ]
    made = source.define(name, source.values, body, f"return 0, None, _failed(_error, {name!r})")
    summary = inspect.cleandoc(form.operator.infer.__doc__ or "")
    doc = f"Takes ({prototype(form)}).\nReturns (workspaceSize, executor, status).\n\n{summary}"
    return _finish(made, name, doc)


def phase_two(name: str, launcher: object = None) -> Callable[..., Any]:
    """It takes the executors that list `launcher`, which is the name by default."""
    launcher = launcher or name

    def launch(workspace: Any, workspaceSize: int, executor: Executor, stream: Any) -> aclError:
        try:
            if type(executor) is not Executor:
                raise bad_handle(f"executor is a {type(executor).__name__}, not an executor")
            if launcher not in executor._call.launchers:
                raise bad_handle(f"the executor was planned for {executor._call.name}")
            if type(workspaceSize) is not int or workspaceSize < 0:
                workspaceSize = as_size(workspaceSize, "workspaceSize")
            executor._launch(workspace, workspaceSize, stream_or_default(stream))
        except (AclError, MemoryError) as error:
            return failed(error, name)
        return _SUCCESS

    return _finish(launch, name, f"Queues what {name}GetWorkspaceSize planned. Returns the status.")
