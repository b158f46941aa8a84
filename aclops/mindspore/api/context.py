"""`mindspore.context`, and the global seed."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.calls.generator import manual_seed
from aclops.core.tracing import current
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.modes import is_tracing

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "get_seed", "set_context", "set_seed"]

GRAPH_MODE, PYNATIVE_MODE = 0, 1


def _off(value: Any, name: str) -> bool:
    if value:
        raise check.wrong_value(name, value, "False: aclops does not have that")
    return False


# Each with its check and its default. Those after `runtime_num_threads` tune a device or
# MindSpore's compiler, and cannot change a result.
_OPTIONS: dict[str, tuple[check.Check, Any]] = {
    "mode": (check.one_of(GRAPH_MODE, PYNATIVE_MODE), GRAPH_MODE),
    "runtime_num_threads": (check.positive, None),
    "device_target": (check.one_of("CPU", "GPU", "Ascend"), "CPU"),
    "device_id": (check.natural, 0),
    "max_call_depth": (check.positive, 1000),
    "max_device_memory": (check.text, "1024GB"),
    "variable_memory_max_size": (check.text, "0"),
    "mempool_block_size": (check.text, "1GB"),
    "enable_graph_kernel": (check.boolean, False),
    "graph_kernel_flags": (check.text, ""),
    "enable_reduce_precision": (check.boolean, True),
    "enable_compile_cache": (check.boolean, False),
    "pynative_synchronize": (check.boolean, False),
    "reserve_class_name_in_scope": (check.boolean, True),
    "save_graphs_path": (check.text, "."),
    **dict.fromkeys(
        ("save_graphs", "enable_dump", "precompile_only", "check_bprop", "grad_for_scalar"),
        (_off, False),
    ),
}
settings = {name: default for name, (_, default) in _OPTIONS.items()} | {"seed": None}


def eagerly(what: str) -> None:
    """Ends an attempt to compile, for something that a graph could not repeat."""
    if is_tracing():
        current().refuse(f"it uses {what}, which runs only eagerly")


def _known(name: str) -> str:
    if name not in _OPTIONS:
        raise ValueError(f"aclops has no option {name!r}; it has {', '.join(_OPTIONS)}")
    return name


def set_context(**options: Any) -> None:
    """Every `device_target` runs on the CPU."""
    eagerly("set_context")
    with naming("set_context"):
        checked = {name: _OPTIONS[_known(name)][0](value, name) for name, value in options.items()}
    if "runtime_num_threads" in checked:
        aclops.set_num_threads(checked["runtime_num_threads"])
    settings.update(checked)


def get_context(attr_key: str) -> Any:
    eagerly("get_context")
    with naming("get_context"):
        is_threads = _known(attr_key) == "runtime_num_threads"
    return aclops.get_num_threads() if is_threads else settings[attr_key]


def set_seed(seed: int) -> None:
    """Fixes the initialisers, the random primitives without seeds, and `numpy.random`."""
    eagerly("set_seed")
    with naming("set_seed"):
        settings["seed"] = seed = check.within(check.integer, 0, (1 << 32) - 1)(seed, "seed")
    np.random.seed(seed)
    manual_seed(seed)


def get_seed() -> int | None:
    eagerly("get_seed")
    return settings["seed"]
