"""Puts files in a user's folder, and replaces or removes only those that it put there."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from aclops.core.status import bad_parameter
from aclops.executor.files import write_whole

MANIFEST, _KEY = ".aclops-sdk.json", "written by aclops"


class Link(NamedTuple):
    target: str


Content = bytes | Link


def _digest(content: Content) -> str:
    data = b"link " + os.fsencode(content.target) if isinstance(content, Link) else content
    return hashlib.sha256(data).hexdigest()[:24]


def _found(path: Path) -> str | None:
    if path.is_symlink():
        return _digest(Link(os.readlink(path)))
    if path.is_file():
        return _digest(path.read_bytes())
    return "no file" if path.exists() else None


def _refuse(path: Path, others: int = 0) -> Exception:
    more = f" (and so are {others} more)" * bool(others)
    return bad_parameter(
        f"{path} is in the way{more}: aclops did not write it, or it was changed since. "
        "Nothing was written. Move it, or choose another folder"
    )


def _ours(root: Path) -> dict[str, list[str]]:
    """The digests that each of our files may have."""
    if not os.path.lexists(path := root / MANIFEST):
        return {}
    try:
        listed = {name: list(known) for name, known in json.loads(path.read_bytes())[_KEY].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _refuse(path) from None
    return {n: d for n, d in listed.items() if not n.startswith("/") and ".." not in n.split("/")}


def _record(root: Path, digests: Mapping[str, list[str]]) -> None:
    write_whole(root / MANIFEST, json.dumps({_KEY: digests}).encode())


def _put(path: Path, content: Content) -> None:
    """By renaming, so that a running program keeps the library that it has mapped."""
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        if isinstance(content, Link):
            draft.symlink_to(content.target)
        else:
            draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def install(root: Path, files: Mapping[str, Content]) -> None:
    """Raises OSError. After that or an interruption, the next run finishes the work."""
    ours, wanted = _ours(root), {name: _digest(content) for name, content in files.items()}
    found = {name: _found(root / name) for name in {**ours, **files}}
    folders = sorted({root / parent for name in files for parent in Path(name).parents})
    foreign = [folder for folder in folders if os.path.lexists(folder) and not folder.is_dir()]
    foreign += [root / name for name in files if found[name] not in (None, *ours.get(name, ()))]
    if foreign:
        raise _refuse(foreign[0], len(foreign) - 1)
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    _record(root, ours | {name: [*ours.get(name, ()), wanted[name]] for name in files})
    for name, digest in found.items():
        if name not in files:
            if digest in ours[name]:
                (root / name).unlink()
        elif digest != wanted[name]:
            _put(root / name, files[name])
    _record(root, {name: [digest] for name, digest in wanted.items()})
