"""The settings of a build. Every target is this CPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from aclops.codegen.pool import MAX_THREADS
from aclops.codegen.threads import get_num_threads
from aclops.lite import affinity
from aclops.lite.network import Settings

from ._checks import count, listed, sections, typed

_TARGETS = ["cpu", "gpu", "ascend"]
_PRECISIONS = ["enforce_fp32", "preferred_fp16"]
_ASCEND_PRECISIONS = [
    "enforce_fp32", "preferred_fp32", "enforce_fp16", "enforce_origin", "preferred_optimal",
]  # fmt: skip


class _Setting:
    """An attribute that `check(name, value)` admits."""

    def __init__(self, default: Any, check: Callable[[str, Any], Any]) -> None:
        self._default, self._check = default, check

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, _: type) -> Any:
        return self if owner is None else copy(vars(owner).get(self._name, self._default))

    def __set__(self, owner: Any, value: Any) -> None:
        vars(owner)[self._name] = self._check(f"{owner._prefix}{self._name}", value)


def _one_of(choices: list[str], name: str, value: Any) -> str:
    if typed(name, value, str) not in choices:
        raise ValueError(f"{name} must be in [{', '.join(choices)}], but got {value}")
    return str(value)


def _text(name: str, value: Any) -> Any:
    return typed(name, value, str)


def _counts(name: str, values: Any) -> list[int]:
    return [count(f"{name} element", value) for value in listed(name, values, int)]


def _targets(name: str, given: Any) -> list[str]:
    targets = listed(name, given or ["cpu"], str)
    for target in targets:
        if target.lower() not in _TARGETS:
            raise ValueError(f"target elements must be in {_TARGETS}, but got {target}")
    return targets


def _existing(name: str, path: Any) -> str:
    if _text(name, path) and not os.path.exists(path):
        raise ValueError(f"{name} does not exist: {path}")
    return str(path)


class _Group:
    _prefix, _device_type = "", ""

    def __str__(self) -> str:
        names = [name for name in vars(type(self)) if not name.startswith("_")]
        first = [f"device_type: DeviceType.{self._device_type}"] * bool(self._device_type)
        return ",\n".join([*first, *(f"{name}: {getattr(self, name)}" for name in names)]) + "."


class _CPU(_Group):
    _prefix, _device_type = "cpu_", "kCPU"
    precision_mode = _Setting("enforce_fp32", partial(_one_of, _PRECISIONS))
    thread_num = _Setting(0, count)
    inter_op_parallel_num = _Setting(0, count)
    thread_affinity_mode = _Setting(0, lambda name, value: typed(name, value, int))
    thread_affinity_core_list = _Setting([], _counts)


class _GPU(_Group):
    _prefix, _device_type = "gpu_", "kGPU"
    precision_mode = _Setting("enforce_fp32", partial(_one_of, _PRECISIONS))
    device_id = _Setting(0, count)
    rank_id, group_size = property(lambda _: 0), property(lambda _: 1)


class _Ascend(_Group):
    _prefix, _device_type = "ascend_", "kAscend"
    precision_mode = _Setting("enforce_fp32", partial(_one_of, _ASCEND_PRECISIONS))
    device_id = _Setting(0, count)
    provider = _Setting("", _text)
    rank_id = _Setting(0, count)


class _Parallel(_Group):
    workers_num = _Setting(0, count)
    config_path = _Setting("", _existing)
    device_ids = _Setting([], _counts)

    def __init__(self) -> None:
        self._sections: dict[str, dict[str, str]] = {}

    def __str__(self) -> str:
        values = self.workers_num, self.config_info, self.config_path
        return "workers num: {},\nconfig info: {},\nconfig file: {}.".format(*values)

    @property
    def config_info(self) -> str:
        return "\n".join(
            f"{section}: " + ", ".join(f"{key} {value}" for key, value in entries.items())
            for section, entries in self._sections.items()
        )

    @config_info.setter
    def config_info(self, config_info: Any) -> None:
        self._sections |= sections("config_info", config_info)


class Context:
    """It may serve any number of builds."""

    _prefix = ""
    target = _Setting(["cpu"], _targets)
    group_info_file = _Setting("", _text)

    def __init__(self) -> None:
        self.cpu, self.gpu, self.ascend, self.parallel = _CPU(), _GPU(), _Ascend(), _Parallel()

    def __str__(self) -> str:
        return f"target: {self.target}."

    def _settings(self) -> Settings:
        cpu, threads = self.cpu, min(self.cpu.thread_num, MAX_THREADS)
        wanted = cpu.thread_affinity_mode, cpu.thread_affinity_core_list
        is_half = getattr(self, self.target[0].lower()).precision_mode.endswith("fp16")
        return Settings(threads, affinity.chosen(*wanted, threads or get_num_threads()), is_half)
