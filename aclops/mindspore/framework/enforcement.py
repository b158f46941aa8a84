"""op_info_register and custom_info_register, which hold calls to listed dtypes and formats."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from aclops.graph.trees import leaves_of
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming
from aclops.mindspore.framework.registration import RANKS, Info

SECTION = "Decorators"
__all__ = ["custom_info_register", "op_info_register"]

# By operator name: the description of each kind, and the function that the last was put on.
registered: dict[str, tuple[dict[Any, Info], Callable[..., Any]]] = {}


def descriptions(value: Any, name: str) -> list[Info]:
    """From one, from several, or from JSON."""
    if value is None or isinstance(value, tuple | list):
        return [info for entry in value or () for info in descriptions(entry, name)]
    try:
        info = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        info = None
    if not (isinstance(info, dict) and {"op_name", "inputs", "outputs"} <= set(info)):
        raise check.wrong_type(name, value, "the result of get_op_info()")
    return [info]


def _fits(values: Sequence[Any], pairs: Sequence[Any]) -> bool:
    return all(
        hasattr(leaf, "ndim")
        and dtype in ("", leaf.dtype.name)
        and RANKS.get(form, -1) in (None, leaf.ndim)
        for value, (dtype, form) in zip(values, pairs, strict=False)
        if value is not None
        for leaf in leaves_of(value)
    )


def _takes(info: Info, inputs: Sequence[Any]) -> bool:
    """Attributes may follow the tensors."""
    kinds = [entry.get("paramType") for entry in info["inputs"]]
    padded = [*inputs, *[None] * len(kinds)]
    return len(inputs) <= len(kinds) + len(info.get("attr", ())) and all(
        kind == "optional" if value is None else kind == "dynamic" or hasattr(value, "ndim")
        for kind, value in zip(kinds, padded, strict=False)
    )


def enforced(
    name: str, infos: Sequence[Info], function: Callable[..., Any], inputs: Sequence[Any]
) -> Any:
    """`function(*inputs)`, if the inputs and then its results fit one of the combinations."""
    infos = [info for info in infos if info.get("target") in (None, "CPU")] or infos
    if not infos:
        return function(*inputs)
    rows = [
        (row[: len(info["inputs"])], row[len(info["inputs"]) :], info)
        for info in infos
        for row in info.get("dtype_format")
        or [[("", "")] * (len(info["inputs"]) + len(info["outputs"]))]
    ]
    fitting = [row for row in rows if _takes(row[2], inputs) and _fits(inputs, row[0])]
    if not fitting:
        allowed = _listed([pairs for pairs, _, _ in rows])
        raise TypeError(f"For {name!r}: inputs is {described(inputs)}, but must be {allowed}")
    result = function(*inputs)
    outputs = result if isinstance(result, tuple | list) else [result]
    for _, pairs, info in fitting:
        is_list = [entry.get("paramType") for entry in info["outputs"]] == ["dynamic"]
        values = [outputs] if is_list else outputs
        if len(values) == len(pairs) and _fits(values, pairs):
            return result
    allowed = _listed([pairs for _, pairs, _ in fitting])
    raise TypeError(f"For {name!r}: the result is {described(outputs)}, but must be {allowed}")


def _listed(rows: Sequence[Any]) -> str:
    texts = (", ".join(f"{dtype or 'any'} {form}".strip() for dtype, form in row) for row in rows)
    return " or ".join(f"({text})" for text in texts) + ", as registered"


def custom_info_register(*reg_info: Any) -> Callable[[Any], Any]:
    """Puts descriptions on a function. They hold when it is called, by itself or by `Custom`."""
    with naming("custom_info_register"):
        infos = descriptions(reg_info, "reg_info")

    def decorate(func: Any) -> Any:
        with naming("custom_info_register"):
            name = getattr(check.function(func, "func"), "__name__", "a function")

        @wraps(func)
        def checked(*inputs: Any) -> Any:
            return enforced(name, infos, func, inputs)

        checked.__dict__["reg_info"] = infos
        return checked

    return decorate


def op_info_register(op_info: Any) -> Callable[[Any], Any]:
    """Makes a description hold for users' primitives of that name; built-in ones keep their own
    rules. The decorated function runs such a primitive, if that has no `vm_impl`."""
    with naming("op_info_register"):
        if len(infos := descriptions(op_info, "op_info")) != 1:
            raise check.wrong_type("op_info", op_info, "one result of get_op_info()")

    def decorate(func: Any) -> Any:
        with naming("op_info_register"):
            check.function(func, "func")
        (info,) = infos
        known = registered[info["op_name"]][0] if info["op_name"] in registered else {}
        registered[info["op_name"]] = known | {info.get("imply_type"): info}, func
        return func

    return decorate
