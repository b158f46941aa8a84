"""Contexts and training configurations: the settings of one build."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aclops.codegen.pool import MAX_THREADS
from aclops.codegen.threads import get_num_threads
from aclops.lite import affinity, arguments, roles
from aclops.lite.api.convention import Handle, destroy, live, member, or_else, or_none
from aclops.lite.api.devices import CPU, DeviceInfoHandle
from aclops.lite.constants import OH_AI_OptimizationLevel
from aclops.lite.errors import NOT_SUPPORT, PARAM_INVALID, need
from aclops.lite.network import Settings

_KO0, _KO2, _KO3, _KAUTO, _NO_LEVEL = OH_AI_OptimizationLevel


class ContextHandle(Handle):
    def __init__(self) -> None:
        self._threads, self._affinity, self._parallel = 0, 0, False
        self._cores: tuple[int, ...] = ()
        self._devices: list[DeviceInfoHandle] = []

    def _end(self) -> None:
        super()._end()
        for device in self._devices:
            device._end()

    def _settings(self) -> Settings:
        """Without any device, it is the CPU."""
        need(not self._is_owned, "the context has served a build already", PARAM_INVALID)
        need(self._threads >= 0, f"the context has {self._threads} threads")
        devices = self._devices or [DeviceInfoHandle(CPU)]
        here = [device for device in devices if device._is_here]
        kinds = ", ".join(device._kind.name for device in devices)
        need(here, f"the context has only {kinds}: add the CPU or its NNRt device", NOT_SUPPORT)
        threads = min(self._threads, MAX_THREADS)
        cores = affinity.chosen(self._affinity, self._cores, threads or get_num_threads())
        return Settings(threads, cores, any(device._half for device in here))


class TrainCfgHandle(Handle):
    def __init__(self) -> None:
        self._level = _KO0
        self._loss_names: Sequence[str] | None = None

    def _applied(self, settings: Settings) -> Settings:
        need(self._level is not _NO_LEVEL, f"the level is {_NO_LEVEL.name}", PARAM_INVALID)
        return replace(
            settings, half=settings.half or self._level in (_KO2, _KO3),
            half_batch_norm=self._level is _KO3, loss_names=self._loss_names, trains=True,
        )  # fmt: skip


def _context(handle: Any) -> ContextHandle:
    return live(handle, ContextHandle, "context")


def _config(handle: Any) -> TrainCfgHandle:
    return live(handle, TrainCfgHandle, "train_cfg")


@or_none
def OH_AI_ContextCreate() -> ContextHandle:
    """A context, which serves one successful build."""
    return ContextHandle()


@or_none
def OH_AI_ContextDestroy(context: Any) -> None:
    """It does nothing once a model was built with the context."""
    destroy(context, ContextHandle, "context")


@or_none
def OH_AI_ContextSetThreadNum(context: Any, thread_num: int) -> None:
    """For one model. 0 is `aclops.get_num_threads()`, and a negative count fails the build."""
    _context(context)._threads = arguments.integer(thread_num, "thread_num")


@or_else(0)
def OH_AI_ContextGetThreadNum(context: Any) -> int:
    """0 until set."""
    return _context(context)._threads


@or_none
def OH_AI_ContextSetThreadAffinityMode(context: Any, mode: int) -> None:
    """1 keeps runs on the fastest cores, and 2 on the next class. Other values pin nothing."""
    _context(context)._affinity = arguments.integer(mode, "mode")


@or_else(-1)
def OH_AI_ContextGetThreadAffinityMode(context: Any) -> int:
    """0 until set."""
    return _context(context)._affinity


@or_none
def OH_AI_ContextSetThreadAffinityCoreList(context: Any, core_list: Sequence[int]) -> None:
    """Keeps runs on those of these cores that the process may use. It overrides the mode."""
    _context(context)._cores = arguments.integers(core_list, "core_list")


@or_none
def OH_AI_ContextGetThreadAffinityCoreList(context: Any) -> list[int]:
    """Empty until set."""
    return list(_context(context)._cores)


@or_none
def OH_AI_ContextSetEnableParallel(context: Any, is_parallel: bool) -> None:
    """As in the C library, it has no effect."""
    _context(context)._parallel = arguments.flag(is_parallel, "is_parallel")


@or_else(False)
def OH_AI_ContextGetEnableParallel(context: Any) -> bool:
    """False until set."""
    return _context(context)._parallel


@or_none
def OH_AI_ContextAddDeviceInfo(context: Any, device_info: Any) -> None:
    """Appends a device, which the context then owns."""
    device = live(device_info, DeviceInfoHandle, "device_info")
    _context(context)._devices.append(device)
    device._is_owned = True


@or_none
def OH_AI_TrainCfgCreate() -> TrainCfgHandle:
    """With the level KO0, and the loss names that the file has saved, or else the usual ones."""
    return TrainCfgHandle()


@or_none
def OH_AI_TrainCfgDestroy(train_cfg: Any) -> None:
    """A model that was built with it keeps its settings."""
    destroy(train_cfg, TrainCfgHandle, "train_cfg")


@or_none
def OH_AI_TrainCfgSetLossName(train_cfg: Any, loss_name: Sequence[str]) -> None:
    """A node is part of the loss if its name contains one of these."""
    need(loss_name is not None, "loss_name is null")
    _config(train_cfg)._loss_names = arguments.texts(loss_name, "loss_name")


@or_none
def OH_AI_TrainCfgGetLossName(train_cfg: Any) -> list[str]:
    """A new list."""
    names = _config(train_cfg)._loss_names
    return list(roles.LOSS_NAMES if names is None else names)


@or_none
def OH_AI_TrainCfgSetOptimizationLevel(train_cfg: Any, level: int) -> None:
    """KO2 is float16 except in batch norms, and KO3 there too. The others follow the device."""
    _config(train_cfg)._level = member(level, OH_AI_OptimizationLevel, "level")


@or_else(_KO0)
def OH_AI_TrainCfgGetOptimizationLevel(train_cfg: Any) -> OH_AI_OptimizationLevel:
    """KO0 until set."""
    return _config(train_cfg)._level
