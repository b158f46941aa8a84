"""save_checkpoint, load_checkpoint and load_param_into_net, on MindSpore's `.ckpt` files.

A file is a protocol buffer: repeated entries (1) of a name (1) and a tensor (2), which has repeated
lengths (1), the dtype's name (2) and the bytes (3). Entries of one name continue each other.
"""

from __future__ import annotations

import logging
import math
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aclops.mindspore.api.context import eagerly
from aclops.mindspore.api.dtype import Type
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.tensor import Tensor, as_tensor
from aclops.mindspore.framework import attributes as check

__all__ = ["load_checkpoint", "load_param_into_net", "save_checkpoint"]

_PIECE = 1 << 29  # bytes in one entry, since a message has less than 2 GB
_log = logging.getLogger("aclops.mindspore")


def _varint(number: int) -> bytes:
    low, high = number & 127, number >> 7
    return bytes([low | 128]) + _varint(high) if high else bytes([low])


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _entries(name: str, value: Any) -> Iterator[bytes]:
    if isinstance(value, str):
        shape, kind, content = (1,), "str", value.encode("utf-32-le")
    else:
        tensor = as_tensor(value)
        shape, kind, content = tensor.shape or (0,), str(tensor.dtype), tensor.asnumpy().tobytes()
    head = b"".join(b"\x08" + _varint(n) for n in shape) + _field(2, kind.encode())
    for start in range(0, len(content) or 1, _PIECE):
        piece = head + _field(3, content[start : start + _PIECE])
        yield _field(1, _field(1, name.encode()) + _field(2, piece))


def _path(name: Any) -> Path:
    return Path(name if os.fspath(name).endswith(".ckpt") else f"{os.fspath(name)}.ckpt")


def save_checkpoint(
    save_obj: Any, ckpt_file_name: Any, integrated_save: bool = True, async_save: bool = False,
    append_dict: dict[str, Any] | None = None,
) -> None:  # fmt: skip
    """Saves a Cell's Parameters, or a list of dicts of "name" and "data". The file is whole when
    this returns, whatever `async_save` says. `integrated_save` concerns only the parallel modes."""
    eagerly("save_checkpoint")
    if isinstance(save_obj, Cell):
        pairs = [(parameter.name, parameter) for parameter in save_obj.get_parameters()]
    elif isinstance(save_obj, list):
        pairs = [(entry["name"], entry["data"]) for entry in save_obj]
    else:
        raise check.wrong_type("save_obj", save_obj, "a Cell or a list")
    pairs += (append_dict or {}).items()
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"For 'save_checkpoint': two entries have the name {twice!r}")
    path = _path(ckpt_file_name)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            file.writelines(entry for pair in pairs for entry in _entries(*pair))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _fields(data: memoryview) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {1: [], 2: [], 3: []}
    place = 0

    def varint() -> int:
        nonlocal place
        number = 0
        for shift in range(0, 70, 7):
            number, place = number | (data[place] & 127) << shift, place + 1
            if data[place - 1] < 128:
                return number
        raise ValueError("a number is too long")

    while place < len(data):
        key, value = varint(), varint()
        if key & 7 not in (0, 2) or (key & 7 and place + value > len(data)):
            raise ValueError("a field is cut off, or of an unknown kind")
        found.setdefault(key >> 3, []).append(data[place : place + value] if key & 7 else value)
        place += value if key & 7 else 0
    return found


def _read(path: Path) -> Iterator[tuple[str, Any]]:
    pieces: dict[str, list[dict[int, list[Any]]]] = {}
    for entry in map(_fields, _fields(memoryview(path.read_bytes()))[1]):
        pieces.setdefault(str(entry[1][0], "utf-8"), []).append(_fields(entry[2][0]))
    if not pieces:
        raise ValueError("it has no entries")
    for name, parts in pieces.items():
        shape, kind = parts[0][1], str(parts[0][2][0], "utf-8")
        content = b"".join(part[3][0] for part in parts)
        if kind == "str":
            yield name, content.decode("utf-32-le")
            continue
        array = np.frombuffer(content, check.dtype(Type[kind], "the dtype"))
        is_scalar = shape == [0] and array.size == 1
        if not is_scalar and array.size != math.prod(shape):
            raise ValueError(f"{name} has {array.size} elements for the shape {shape}")
        yield name, Parameter(Tensor(array.reshape(() if is_scalar else shape)), name)


def _prefixes(value: Any, name: str) -> tuple[str, ...]:
    return () if value is None else check.several(check.text, bare=1)(value, name)


def load_checkpoint(
    ckpt_file_name: Any, net: Cell | None = None, strict_load: bool = False,
    filter_prefix: Any = None, *, specify_prefix: Any = None,
) -> dict[str, Any]:  # fmt: skip
    """The file's Parameters by name, which also go into `net` if that is given."""
    eagerly("load_checkpoint")
    path, unwanted = _path(ckpt_file_name), _prefixes(filter_prefix, "filter_prefix")
    wanted = _prefixes(specify_prefix, "specify_prefix") or ("",)
    if not path.is_file():
        raise ValueError(f"For 'load_checkpoint': {path} does not exist")
    try:
        found = dict(_read(path))
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError(f"For 'load_checkpoint': {path} is damaged: {error!r}") from None
    found = {n: v for n, v in found.items() if n.startswith(wanted) and not n.startswith(unwanted)}
    if net is not None:
        load_param_into_net(net, found, strict_load)
    return found


def load_param_into_net(
    net: Cell, parameter_dict: dict[str, Any], strict_load: bool = False
) -> list[str]:
    """Gives the names that it did not find. Unless `strict_load`, an entry's name may have a
    prefix, and its dtype may differ. If an entry does not fit, nothing is loaded."""
    if not isinstance(net, Cell) or not isinstance(parameter_dict, dict):
        raise TypeError("For 'load_param_into_net': it takes a Cell and a dict of Parameters")
    missing, pairs = [], []
    for parameter in net.get_parameters():
        name = parameter.name
        if name not in parameter_dict and not strict_load:
            longer = (key for key in parameter_dict if key.endswith(f".{name}"))
            name = min(longer, key=len, default=name)
        if (value := parameter_dict.get(name)) is None:
            missing.append(name)
        elif value.shape != parameter.shape or (strict_load and value.dtype is not parameter.dtype):
            raise RuntimeError(
                f"For 'load_param_into_net': {name} is {value.dtype}{list(value.shape)}, but the "
                f"network's is {parameter.dtype}{list(parameter.shape)}"
            )
        else:
            pairs.append((parameter, value.astype(parameter.dtype)))
    for parameter, value in pairs:
        parameter.set_data(value)
    if missing:
        _log.warning("%d parameters were not loaded: %s", len(missing), ", ".join(missing))
    return missing
