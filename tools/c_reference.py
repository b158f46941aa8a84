"""The reference page of the C calls of `aclops.acl`, `aclops.hccl` and `aclops.lite`."""

from __future__ import annotations

import inspect
import re
from enum import Enum
from types import ModuleType
from typing import Any

from aclops import acl, hccl, lite

HEAD = """\
<!-- Generated from the functions by tools/generate.py. -->
# Reference of the C calls

Every call and constant of `aclops.acl`, `aclops.hccl` and `aclops.lite`. The rules that they share
are in [Porting from C](porting.md), and their own in [Collectives](collectives.md) and
[MindSpore Lite](lite.md). The [operator reference](operators.md) has `aclops.aclnn`.

A call that fails gives a status other than 0, or None for a handle. One with neither gives a
neutral value, such as 0 or an empty list. `aclGetRecentErrMsg()` then says why."""


def _returns(call: Any) -> str:
    """The annotation is that of the body. Its decorator says what the C call makes of that."""
    decorator = inspect.getsource(call).partition("def ")[0]
    result = re.sub(r"\b\w+\.", "", call.__annotations__["return"])
    if "status_only" in decorator or (result == "aclError" and not decorator):
        return "status"
    if "pair_with_status" in decorator:
        result = result.removeprefix("tuple[").removesuffix("]")
    if "or_none" in decorator and not result.endswith("None"):
        result += " | None"
    return f"`{result}`" + ", status" * ("with_status" in decorator)


def _row(name: str, call: Any) -> str:
    parameters = inspect.signature(call).parameters.values()
    shown = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)
    cells = f"`{name}({shown})`", _returns(call), " ".join((call.__doc__ or "").split())
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _values(constants: dict[str, Any]) -> str:
    return ", ".join(f"`{name}` {value:d}" for name, value in constants.items())


def _section(module: ModuleType) -> list[str]:
    items = {name: getattr(module, name) for name in module.__all__}
    lines = [f"\n## {module.__name__}\n", "| Call | Returns | Notes |", "|---|---|---|"]
    lines += [_row(name, item) for name, item in items.items() if inspect.isfunction(item)]
    lines += ["", "| Type | Members |", "|---|---|"]
    for name, item in items.items():
        if isinstance(item, type) and issubclass(item, Enum):
            lines += [f"| `{name}` | {_values(dict(item.__members__))} |"]
        elif fields := getattr(item, "__match_args__", None):
            lines += [f"| `{name}` | {', '.join(f'`{field}`' for field in fields)} |"]
    plain = {name: item for name, item in items.items() if type(item) is int}
    return lines + [f"| other constants | {_values(plain)} |"] * bool(plain)


def page() -> str:
    return "\n".join([HEAD, *_section(acl), *_section(hccl), *_section(lite), ""])
