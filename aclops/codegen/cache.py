"""The kernel cache: checksummed object files in a folder that only this user can write."""

from __future__ import annotations

import hashlib
import os
import stat
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

_DIGEST = 32
# Kernels of old versions are never read again, so the oldest go when there are this many.
MAX_FILES = 20_000


def directory() -> Path:
    """Where the cache is, whether or not it can be used."""
    if chosen := os.environ.get("ACLOPS_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "aclops"


@cache
def _folder() -> Path | None:
    """The folder, if it can be trusted: whoever writes it runs code in this process."""
    folder = directory()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        _warn(f"it cannot be made ({error.strerror})")
        return None
    if status.st_uid not in (os.getuid(), 0) or status.st_mode & stat.S_IWOTH:
        _warn("other users can write it")
        return None
    return folder


@cache
def _warn(reason: str) -> None:
    message = f"aclops keeps no kernels in {directory()}, because {reason}; set ACLOPS_CACHE_DIR"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.blake2b(key.encode() + code, digest_size=_DIGEST).digest()


def read(key: str) -> bytes | None:
    """The object code stored under `key`, if it is there and whole."""
    folder = _folder()
    try:
        content = (folder / f"{key}.kernel").read_bytes() if folder else b""
    except OSError:
        return None
    code = content[_DIGEST:]
    return code if content[:_DIGEST] == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    """Stores object code atomically. A failure costs only the next process's time."""
    if (folder := _folder()) is None:
        return
    _prune(folder)
    draft = folder / f"{key}.{os.urandom(8).hex()}.draft"
    try:
        draft.write_bytes(_checksum(key, code) + code)
        draft.replace(folder / f"{key}.kernel")
    except OSError as error:
        _warn(f"it cannot be written ({error.strerror})")
    finally:
        with suppress(OSError):
            draft.unlink()


def files() -> list[Path]:
    """The stored kernels."""
    return list(directory().glob("*.kernel"))


@cache
def _prune(folder: Path) -> None:
    """Runs once in a process. Another one may be pruning too."""
    with suppress(OSError):
        if len(os.listdir(folder)) > MAX_FILES:
            for path in sorted(files(), key=os.path.getmtime)[: -MAX_FILES // 2]:
                path.unlink()
