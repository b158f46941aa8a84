"""The inputs of a Lite model, from .npy, .npz and raw files."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.core.view import Shape
from aclops.lite.errors import ERROR, check_size, failure, need
from aclops.lite.model import Model, TensorInfo

_NUMPY_MARKS = b"\x93NUMPY", b"PK\x03\x04"


def _raw(path: Path, info: TensorInfo) -> Array:
    """One dynamic length follows from the file's size."""
    size, fixed = path.stat().st_size, math.prod(n for n in info.shape if n != -1)
    need(info.shape.count(-1) <= 1, f"{info.name} has shape {list(info.shape)}: give --shape")
    unit = fixed * info.dtype.itemsize
    shape = [size // max(unit, 1) if n == -1 else n for n in info.shape]
    wanted = f"a multiple of {unit}" if -1 in info.shape else unit
    need(
        size == math.prod(shape) * info.dtype.itemsize,
        f"{path} has {size} bytes, but {info.name}, {info.dtype}{list(info.shape)}, takes {wanted}",
    )
    check_size(str(path), shape, info.dtype.itemsize)
    return np.fromfile(path, info.dtype).reshape(shape)


def _archived(path: Path, archive: Any, infos: Sequence[TensorInfo], first: int) -> list[Array]:
    """Those for the inputs from `first` on: by their names, as in0, in1 and so on, or in order."""
    rest = infos[first:]
    for keys in ([info.name for info in rest], [f"in{first + k}" for k in range(len(rest))]):
        if found := list(itertools.takewhile(archive.files.__contains__, keys)):
            return [archive[key] for key in found]
    names = ", ".join(info.name for info in rest)
    need(len(archive.files) <= len(rest), f"{path} has {', '.join(archive.files)}, not {names}")
    return [archive[key] for key in archive.files]


def _loaded(path: Path, infos: Sequence[TensorInfo], first: int) -> list[Array]:
    need(first < len(infos), f"{path} is one too many: the model has {len(infos)} inputs")
    try:
        with path.open("rb") as file:
            if path.suffix.lower() not in (".npy", ".npz"):
                return [_raw(path, infos[first])]
            need(file.read(6).startswith(_NUMPY_MARKS), f"{path} is not a .npy or .npz file")
            file.seek(0)
            found = np.load(file)
            return (
                [found] if isinstance(found, np.ndarray) else _archived(path, found, infos, first)
            )
    except AclError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each have their own
        raise failure(ERROR, f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _random(info: TensorInfo, rng: np.random.Generator) -> Array:
    need(-1 not in info.shape, f"{info.name} has shape {list(info.shape)}: give --shape or a file")
    check_size(info.name, info.shape, info.dtype.itemsize)
    if info.dtype.kind != "f":
        return np.zeros(info.shape, info.dtype)
    return np.asarray(rng.random(info.shape, np.float32), info.dtype)


def inputs_for(model: Model, paths: Sequence[Path], shapes: Sequence[Shape]) -> list[Array]:
    """`shapes` replace those of the first inputs, for raw and random data."""
    infos = model.inputs
    need(len(shapes) <= len(infos), f"{len(shapes)} shapes were given for {len(infos)} inputs")
    infos[: len(shapes)] = [i._replace(shape=s) for i, s in zip(infos, shapes, strict=False)]
    arrays: list[Array] = []
    for path in paths:
        arrays += _loaded(path, infos, len(arrays))
    for array, shape in zip(arrays, shapes, strict=False):
        need(array.shape == shape, f"an input has shape {list(array.shape)}, not {list(shape)}")
    rng = np.random.default_rng(0)
    return arrays if paths else [_random(info, rng) for info in infos]
