"""Writes the front of a form's function: straight-line code that finds its planned call.

A loop over the parameters would cost more than a small operator. The source holds only names
from declarations, never a caller's text.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from aclops.calls.kinds import SPLIT_KEYS, capped, kinds, layout, numbers, outline
from aclops.calls.replay import CallClass
from aclops.codegen import threads
from aclops.core.status import AclError
from aclops.ops.declare import Form

# The plans that one form keeps, and its classes of calls. The oldest goes first.
MAX_PLANS = 256


class Source:
    """Its own names start with an underscore, or are builtins that no parameter may hide."""

    def __init__(self, form: Form, finish: Callable[[Any, Any], Any]) -> None:
        """What is kept for a plan's key is `finish(call, out)`."""
        plans: OrderedDict[Hashable, Any] = OrderedDict()
        classes = lru_cache(MAX_PLANS)(lambda outline: CallClass(form))
        threads.on_change.extend([plans.clear, classes.cache_clear])

        def remember(key: Hashable, outline: Hashable, numbers: Any, values: Any) -> Any:
            found = plans[key] = finish(classes(outline).call(numbers, values), values[-1])
            if len(plans) > MAX_PLANS:
                plans.popitem(last=False)
            return found

        self.names: dict[str, Any] = {
            "ndarray": np.ndarray, "layout": layout, "AclError": AclError, "_find": plans.get,
            "_prepare": remember, "_outline": outline, "_numbers": numbers, "_capped": capped,
        }  # fmt: skip
        self.conversions: list[str] = []
        self.key = self.operands = self.values = self._outline = self._numbers = ""
        for parameter in form.parameters:
            known = kinds(form.operator.formats_of(parameter))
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
            coarse, fine = SPLIT_KEYS.get(key, (key, "None"))
            self._outline += coarse.format(name) + ", "
            self._numbers += fine.format(name) + ", "

    def found(self, out: str) -> str:
        """The expression for what is kept for `_key`."""
        coarse, fine = (f"None if {out} is None else {f}({out})" for f in ("_outline", "_numbers"))
        if out == "None":
            coarse = fine = out
        parts = self._outline + coarse, self._numbers + fine, self.values + out
        return "_find(_key) or _prepare(_key, ({},), ({},), ({},))".format(*parts)

    def define(self, name: str, signature: str, body: Sequence[str], handler: str) -> Any:
        """The function that runs `body`, and `handler` if that raises `_error`."""
        lines = [f"def {name}({signature}):", " try:", *(f"  {line}" for line in body)]
        lines += [" except (AclError, MemoryError) as _error:", f"  {handler}"]
        scope: dict[str, Any] = {}
        exec(compile("\n".join(lines), f"<aclops {name}>", "exec"), self.names, scope)
        return scope[name]
