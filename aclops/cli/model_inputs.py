"""The inputs of a Lite model, from .npy, .npz and raw files."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.core.view import Shape
from aclops.lite.errors import ERROR, check_size, failure, need
from aclops.lite.model import Model, TensorInfo
from aclops.measure.array_files import is_raw, read_array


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
    if path.suffix.lower() != ".npz":
        name, shape, dtype = infos[first]
        is_clear = not is_raw(path) or shape.count(-1) <= 1
        need(is_clear, f"{name} has shape {list(shape)}: give --shape")
        array = read_array(path, (shape, dtype) if is_raw(path) else None)
        check_size(str(path), array.shape, array.itemsize)
        return [array]
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return [np.asarray(x) for x in _archived(path, archive, infos, first)]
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
