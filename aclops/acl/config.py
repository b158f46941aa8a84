"""The config file of aclInit. Its profiler section drives ours, and the rest is for an NPU."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from aclops.acl.settings import read_json
from aclops.core.status import AclError, aclError

_MOST_NAMES = 20
_SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}
_named: set[str] = set()


def unusable(path: Any, cause: object) -> AclError:
    return AclError(
        aclError.ACL_ERROR_INVALID_PARAM, f"configPath {path!r} cannot be used: {cause}"
    )


def read(path: Any) -> dict[str, Any]:
    """A null or empty path has no settings."""
    if path is None or (isinstance(path, str | bytes) and not path):
        return {}
    try:
        settings = read_json(path)
    except ValueError as error:
        raise unusable(path, error) from None
    if not isinstance(settings, dict):
        raise unusable(path, "it does not hold a JSON object")
    return settings


def name_unused(caller: str, settings: Any) -> None:
    """Each is named once in a process. A warning could raise, which a C call must not."""
    if new := [name for name in settings if name not in _named]:
        _named.update(new)
        names = ", ".join(f"{name!a:.80}" for name in new[:_MOST_NAMES])
        more = f" and {len(new) - _MOST_NAMES} more" * (len(new) > _MOST_NAMES)
        print(
            f"aclops: {caller}: these settings have no effect here: {names}{more}", file=sys.stderr
        )


def _profile_folder(section: Any) -> Path | None:
    """Takes from the section what it uses. Raises ValueError with the cause."""
    if not isinstance(section, dict):
        raise ValueError("profiler is not a JSON object")
    switch, output = section.pop("switch", "off"), section.pop("output", None)
    if (is_on := _SWITCH.get(str(switch).strip().lower())) is None:
        raise ValueError(f'profiler.switch is {switch!r:.80}, but must be "on" or "off"')
    if not isinstance(output, str | None):
        raise ValueError(f"profiler.output is {output!r:.80}, not the path of a folder")
    return Path(os.path.expanduser(output or ".")).absolute() if is_on else None


def apply(path: Any) -> Any:
    """Gives the profile that it began, if any."""
    settings = read(path)
    section, profile = settings.pop("profiler", {}), None
    try:
        if folder := _profile_folder(section):
            profile = import_module("aclops.measure.program").ProgramProfile(folder)
    except (OSError, ValueError) as error:
        raise unusable(path, error) from None
    name_unused("aclInit", [*settings, *(f"profiler.{name}" for name in section)])
    return profile
