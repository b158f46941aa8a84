"""Declarations as text, for the command line, the reference page and the stubs."""

from __future__ import annotations

import inspect

from aclops.calls import c_api, python_api
from aclops.core import dtypes
from aclops.ops.declare import REQUIRED, Form, Operator, Parameter
from aclops.ops.gradients import rules

_GROUPS = {"floats": dtypes.FLOATS, "complex": dtypes.COMPLEXES, "integers": dtypes.INTEGERS}


def _plain(parameter: Parameter) -> str:
    return parameter.name + ("" if parameter.default is REQUIRED else f"={parameter.default!r}")


def call_line(form: Form) -> str:
    inside = c_api.prototype(form) if form.is_c else python_api.signature(form, _plain)
    return f"{form.name}({inside})"


def documentation(operator: Operator) -> str:
    return inspect.cleandoc(operator.infer.__doc__ or "")


def dtype_names(accepted: dtypes.DTypes, *, grouped: bool) -> str:
    groups = {
        name: group for name, group in _GROUPS.items() if grouped and set(group) <= set(accepted)
    }
    rest = dtypes.without(accepted, *(dtype for group in groups.values() for dtype in group))
    return ", ".join([*groups, *(dtype.acl_name for dtype in rest)])


def dtype_line(operator: Operator, *, grouped: bool = False) -> str:
    others = [f"{name}: {dtype_names(d, grouped=grouped)}" for name, d in operator.others.items()]
    if operator.python_dtypes:
        others.append(f"in Python also {dtype_names(operator.python_dtypes, grouped=False)}")
    return "; ".join([dtype_names(operator.dtypes, grouped=grouped), *others])


def gradient_line(operator: Operator) -> str:
    return "differentiable with `aclops.grad`" if operator.infer in rules else ""
