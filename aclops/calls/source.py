"""Writes the front of a form's function: straight-line code that finds its planned call.

A loop over the parameters would cost more than a small operator. The source holds only names
from declarations, never a caller's text.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from aclops.calls.kinds import kinds, layout
from aclops.codegen import threads
from aclops.codegen.activity import planning
from aclops.core.status import AclError
from aclops.ops.declare import Form

# Plans that one form keeps. The oldest goes first.
MAX_PLANS = 256


class Source:
    """Its own names start with an underscore, or are builtins that no parameter may hide."""

    def __init__(self, form: Form, prepare: Callable[..., Any]) -> None:
        plans: dict[Hashable, Any] = {}
        threads.on_change.append(plans.clear)

        def remember(key: Hashable, *arguments: Any) -> Any:
            with planning(form.name):
                planned = prepare(*arguments)
            for oldest in list(plans)[: max(0, len(plans) + 1 - MAX_PLANS)]:
                plans.pop(oldest, None)
            plans[key] = planned
            return planned

        self.names: dict[str, Any] = {
            "ndarray": np.ndarray, "layout": layout, "AclError": AclError,
            "_find": plans.get, "_prepare": remember,
        }  # fmt: skip
        self.conversions: list[str] = []
        self.key = self.operands = self.values = ""
        known = kinds(form.operator.formats)
        for parameter in form.parameters:
            name, kind = parameter.name, known[parameter.kind]
            tests = [f"type({name}) is not {kind.ready}"] if kind.ready else []
            key, binds = kind.key, kind.binds
            if parameter.optional:
                tests.append(f"{name} is not None")
                key = "layout({0})" if ".shape" in key else key
                binds = binds.replace("*{0}", "*({0} or ())")
            self.names[f"_to_{name}"] = kind.convert
            line = f"{name} = _to_{name}({name}, {name!r})"
            self.conversions.append(f"if {' and '.join(tests)}: {line}" if tests else line)
            self.key += key.format(name) + ", "
            self.operands += binds and binds.format(name) + ", "
            self.values += name + ", "

    def define(self, name: str, signature: str, body: Sequence[str], handler: str) -> Any:
        """The function that runs `body`, and `handler` if that raises `_error`."""
        lines = [f"def {name}({signature}):", " try:", *(f"  {line}" for line in body)]
        lines += [" except (AclError, MemoryError) as _error:", f"  {handler}"]
        scope: dict[str, Any] = {}
        exec(compile("\n".join(lines), f"<aclops {name}>", "exec"), self.names, scope)
        return scope[name]
