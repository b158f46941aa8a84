"""Writes the straight-line code between the dispatcher and a Python function.

| C type | The function gets | And gives |
|---|---|---|
| a handle | its object, or None | the same |
| `const char *` | a str, or None | the same |
| a struct | a copy, as a ctypes structure | a tuple of its fields |
| a pointer to a struct | that structure in place, or None | an address |
| a pointer to a function | a ctypes function, or None | an address |
| any other pointer | an address | the same |
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from aclops.core.status import AclError
from aclops.sdk import descriptors, handles, pointers
from aclops.sdk.header import Prototype, Types, pointee

_INWARD = {
    "handle": "find({0}) or object_of({0}, {1!r})",
    "struct": "type_{0}.from_buffer_copy(type_{0}.from_address({0}))",
    "struct pointer": "type_{0}.from_address({0}) if {0} else None",
    "callback": "type_{0}({0}) if {0} else None",
}
_OUTWARD = {"handle": "number_of({})", "string": "string({})"}


def adapter(
    call: Prototype, types: Types, function: Callable[..., Any],
    status_of: Callable[[AclError | MemoryError, str], int], releases: bool,
) -> Callable[..., Any]:  # fmt: skip
    names: dict[str, Any] = {
        "function": function, "status_of": status_of, "AclError": AclError,
        "find": handles.objects.get, "object_of": handles.object_of, "number_of": handles.number_of,
        "string": pointers.string,
        "released": handles.released, "forget_freed": descriptors.forget_freed,
    }  # fmt: skip
    given = {f"p{k}": p for k, p in enumerate(call.parameters) if not p.is_out}
    arguments = []
    for name, parameter in given.items():
        role = types.role(parameter.type)
        arguments.append(_INWARD.get(role, "{0}").format(name, parameter.name))
        if "type_" in arguments[-1]:
            names[f"type_{name}"] = types.ctype(pointee(parameter.type))

    outs = [pointee(p.type) for p in call.parameters if p.is_out]
    roles = [*map(types.role, outs), types.role(call.result)]
    results = [_OUTWARD.get(role, "{}").format(f"r{k}") for k, role in enumerate(roles)]
    body = [f"{', '.join(f'r{k}' for k in range(len(roles)))} = function({', '.join(arguments)})"]
    if is_struct := roles[-1] == "struct":
        names["Result"] = types.ctype(call.result)
        body.append(f"Result.from_address(result).__init__(*{results[-1]})")
    if releases:
        numbers = (name for name, p in given.items() if types.role(p.type) == "handle")
        body += [f"released({', '.join(numbers)})", "forget_freed()"]
    lines = [
        f"def adapter({', '.join(['result'] * is_struct + [*given])}):",
        " try:",
        *(f"  {line}" for line in body),
        f"  return {', '.join(results)}",
        " except (AclError, MemoryError) as error:",
        f"  status = status_of(error, {call.name!r})",
        f"  return {'0, ' * len(outs)}{'status' if roles[-1] == 'status' else 0}",
    ]
    exec(compile("\n".join(lines), f"<aclops {call.name}>", "exec"), names)
    made: Callable[..., Any] = names["adapter"]
    return made
