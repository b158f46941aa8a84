"""The operators' library. All of it follows from their declarations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from math import copysign
from typing import Any

from aclops import aclnn
from aclops.calls import fractal
from aclops.calls.c_api import c_type
from aclops.core.status import AclError, invalid, null
from aclops.executor.errors import failed
from aclops.executor.memory import frees
from aclops.executor.observers import observers
from aclops.ops import catalogue
from aclops.ops.declare import Form
from aclops.sdk import header
from aclops.sdk.descriptors import forget, planned, remember
from aclops.sdk.handles import new_number, object_of, objects
from aclops.sdk.header import Prototype, Variable
from aclops.sdk.library import Library

_SUFFIX = "GetWorkspaceSize"
_UMBRELLA = "aclnnop/aclnn_ops.h"
_LAUNCH = "void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream"
# Headers that clients include, and whose names are no spelling of an operator's.
_IRREGULAR = "geglu ger grouped_matmul_v3 pow recurrent_gated_delta_rule sum"


def _declaration(form: Form, name: str) -> str:
    if not name.endswith(_SUFFIX):
        return f"aclnnStatus {name}({_LAUNCH});"
    parameters = []
    for parameter in form.parameters:
        kind = c_type(form, parameter)
        is_descriptor = kind.startswith("acl") and kind != "aclDataType"
        kind = f"const {kind} *" if is_descriptor else kind.replace("string", "const char *")
        kind = f"CHANGED {kind}" if name in fractal.WRAPPERS else kind
        parameters.append(f"{kind}{'' if kind.endswith('*') else ' '}{parameter.name}")
    outs = "OUT uint64_t *workspaceSize", "OUT aclOpExecutor **executor"
    return f"aclnnStatus {name}({', '.join([*parameters, *outs])});"


def _spellings(name: str) -> Iterator[str]:
    """Vendors part words and digits in several ways, and let in-place forms share a header."""
    for stem in (name.removeprefix("aclnn"), name.removeprefix("aclnn").removeprefix("Inplace")):
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", stem).lower()
        yield from (snake, re.sub(r"(?<=[a-z])(?=[123]d(_|$))", "_", snake))
        yield snake.replace("_", "", 1)
        yield snake.replace("mat_mul", "matmul")


def _planner(call: Prototype) -> Callable[..., Any]:
    name, phase_one, find = call.name, getattr(aclnn, call.name), planned.get
    changes = name in fractal.WRAPPERS
    repeats = not any(p.type.endswith("List *") for p in call.parameters)  # a list is never shared
    reals = [k for k, p in enumerate(call.parameters) if p.type in ("float", "double")]

    def signs(arguments: tuple[Any, ...]) -> tuple[float, ...]:
        return tuple([copysign(1, arguments[k]) for k in reals])

    def plan(*arguments: Any) -> Any:
        # 0.0 equals -0.0.
        key = name, (arguments + signs(arguments) if reals else arguments)
        known = find(key)
        if known and known._frees == frees.count and not observers:
            executor = known._copy()
        else:
            _, executor, status = phase_one(*arguments)
            if status:
                return 0, 0, status
            if changes or executor._call.is_counted:  # a descriptor gets a format, or a shape
                forget()
            elif repeats and not observers:
                remember(key, executor)
        objects[number := new_number()] = executor
        return executor._size, number, 0

    return plan


def _launcher(name: str) -> Callable[..., Any]:
    phase_two, find = getattr(aclnn, name), objects.get

    def launch(workspace: int, size: int, number: int, stream: int) -> Any:
        try:
            executor = find(number) or object_of(number, "executor")
            status = phase_two(
                workspace or None, size, executor, find(stream) or object_of(stream, "stream")
            )
        except AclError as error:
            return failed(error, name)
        if not status and executor._ended:
            objects.pop(number, None)
        return status

    return launch


class _Operators(Library):
    """A running program loads only the families that it calls."""

    @cached_property
    def _written(self) -> str:
        """The head of the header, with the calls that are not operators."""
        return (header.FOLDER / _UMBRELLA).read_text()

    @cached_property
    def _forms(self) -> dict[str, Form]:
        forms = [form for operator in catalogue.operators() for form in operator.c_forms.values()]
        return {form.name: form for form in sorted(forms, key=lambda form: form.name)}

    @cached_property
    def headers(self) -> Mapping[str, str]:
        lines = [self._written]
        for name, form in self._forms.items():
            lines += [_declaration(form, name + _SUFFIX), _declaration(form, name)]
        return {_UMBRELLA: "\n".join([*lines, ""])}

    def other_headers(self) -> Mapping[str, str]:
        names = {*_IRREGULAR.split(), *(each for name in self._forms for each in _spellings(name))}
        return {
            f"aclnnop/{folder}aclnn_{name}.h": _UMBRELLA
            for name in sorted(names)
            for folder in ("", "level2/")
        }

    def call(self, name: str) -> Prototype:
        if name in fractal.CALLS:
            return next(call for call in header.prototypes(self._written) if call.name == name)
        if not (form := catalogue.find(name.removesuffix(_SUFFIX))):
            raise LookupError("this aclops has no such operator: run `python -m aclops sdk` again")
        return header.prototypes(_declaration(form, name))[0]

    def summary(self, name: str) -> str:
        if not name.endswith(_SUFFIX):
            return super().summary(name) if name in fractal.CALLS else ""
        form = self._forms[name.removesuffix(_SUFFIX)]
        optional = ", ".join(
            p.name for p in form.parameters if p.optional and "acl" in c_type(form, p)
        )
        first = (form.operator.infer.__doc__ or "").partition("\n\n")[0]
        return f"{first} May be null: {optional}." if optional else first

    def late(self, name: str) -> str:
        return "REFUSED"

    def adapter(self, name: str) -> Callable[..., Any]:
        if name in fractal.CALLS:
            return super().adapter(name)
        return _planner(self.call(name)) if name.endswith(_SUFFIX) else _launcher(name)

    def objection(self, parameter: Variable, cause: BaseException | None) -> AclError:
        if parameter.is_out:
            return null(parameter.name)
        return invalid(super().objection(parameter, cause).message)


LIBRARY = _Operators(__name__, aclnn, ("opapi",), (), ("acl/acl_base.h", "aclnn/acl_meta.h"))
