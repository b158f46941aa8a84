"""What rules can see of a call: its names, its arguments, and the sizes that those imply."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from aclops.acl.constants import aclrtMemcpyKind
from aclops.checker.readings import is_on_host
from aclops.core.nested import leaves
from aclops.core.view import View
from aclops.executor.capture import GLOBAL, RELAXED, Recording, this_thread
from aclops.executor.tasks import Transfer
from aclops.ops.declare import Form, Operator, declared

OF_ATTENTION = "batch", "queries", "keys", "heads", "key_heads", "head_size", "value_size"
OF_OPERATORS = "out", "captured"
OF_RUNTIME = "capture", "kind", "direction", "peak", "memory"


def _spellings(c_name: str) -> set[str]:
    names = {c_name, c_name.replace("aclnnInplace", "aclnn")}
    return names | {name.removeprefix("aclnn") for name in names}


@cache
def names_of(operator: Operator, c_name: str = "") -> frozenset[str]:
    """A call from Python may become any C form, also of a twin such as `_index` for `index`."""
    own = operator.name.lstrip("_")
    twins = (other for other in declared if other.name.lstrip("_") == own)
    forms = [c_name] if c_name else [name for twin in twins for name in twin.c_forms]
    return frozenset({own}.union(*map(_spellings, forms)))


def names_of_form(form: Form) -> frozenset[str]:
    return names_of(form.operator, form.name if form.is_c else "")


def _first(value: Any) -> Any:
    return next(iter(leaves(value)), None)


def _add_attention(facts: dict[str, Any]) -> None:
    """Packed sequences have no batch and no lengths here, and a paged cache has no axes."""
    layout, heads = facts["input_layout"].partition("_")[0], facts["num_heads"]
    query = dict(zip(layout, facts["query"].shape, strict=True))
    size = query["D"] if "D" in query else query["H"] // heads
    facts.update(batch=query.get("B"), queries=query.get("S"), heads=heads, head_size=size)
    if facts.get("block_table"):
        facts.update(key_heads=facts.get("num_key_value_heads") or None)
        return
    key, value = (dict(zip(layout, _first(facts[n]).shape, strict=True)) for n in ("key", "value"))
    key_heads = key["N"] if "N" in key else key["H"] // size
    facts.update(keys=key.get("S"), key_heads=key_heads)
    facts.update(value_size=value["D"] if "D" in value else value["H"] // key_heads)


def of_call(arguments: Mapping[str, Any], outputs: Any, *, captured: bool) -> dict[str, Any]:
    facts = {**arguments, "out": next(filter(None, leaves(outputs)), None), "captured": captured}
    if "input_layout" in arguments:
        with suppress(LookupError, ValueError, ZeroDivisionError):  # a layout with other axes
            _add_attention(facts)
    return facts


def tensors_of(arguments: Mapping[str, Any], outputs: Any) -> list[tuple[str, View]]:
    """By parameter. Beside a larger input, one of rank 0 reaches a chip's operator as a number."""
    pairs = ((name, view) for name, value in arguments.items() for view in leaves(value))
    found = [(n, view) for n, view in pairs if isinstance(view, View) and not view.is_scalar]
    if any(view.ndim for _, view in found):
        found = [(name, view) for name, view in found if view.ndim]
    return found + [("out", view) for view in leaves(outputs) if view]


def capture_in_force(recordings: Iterator[Recording]) -> str | None:
    """The strictest mode among the unfinished captures that bind this thread."""
    found = None
    for recording in recordings if this_thread.mode != RELAXED else ():
        is_own = recording._is_of_this_thread()
        if recording._mode == GLOBAL and (is_own or this_thread.mode == GLOBAL):
            return "global"
        found = "thread_local" if is_own and recording._mode != RELAXED else found
    return found


def ends_of(task: Transfer) -> tuple[Any, ...]:
    """For a copy, the kind that was passed, and whether each end is on the host."""
    if task.kind is None or not task.target.size:
        return ()
    return task.kind, is_on_host(task.source), is_on_host(task.target)


def of_runtime(capture: str | None, kind: int | None = None, *on_host: bool) -> dict[str, Any]:
    if kind is None:
        return {"capture": capture}
    named = aclrtMemcpyKind(kind).name.removeprefix("ACL_MEMCPY_").lower()
    direction = "_to_".join("host" if is_host else "device" for is_host in on_host)
    return {"capture": capture, "kind": named, "direction": direction}
