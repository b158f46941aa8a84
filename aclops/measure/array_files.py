"""Reads an array from a .npy file, or from a raw dump."""

from __future__ import annotations

import math
import stat
from pathlib import Path
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError, invalid
from aclops.core.view import Shape


def is_raw(path: Path) -> bool:
    return path.suffix.lower() != ".npy"


def _raw(path: Path, shape: Shape, dtype: np.dtype[Any]) -> Array:
    size, unit = path.stat().st_size, math.prod(n for n in shape if n != -1) * dtype.itemsize
    lengths = tuple(size // max(unit, 1) if n == -1 else n for n in shape)
    if size != math.prod(lengths) * dtype.itemsize:
        wanted = f"a multiple of {unit}" if -1 in shape else unit
        raise invalid(f"{path} has {size} bytes, but {dtype} {shape} takes {wanted}")
    return np.memmap(path, dtype, "r").reshape(lengths) if size else np.empty(lengths, dtype)


def read_array(path: Path, layout: tuple[Shape, np.dtype[Any]] | None = None) -> Array:
    """A read-only map of the file. It is raw if it has a `layout`, where one length may be -1."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for its writer
            raise invalid(f"{path} is not a file")
        return np.asarray(_raw(path, *layout) if layout else np.lib.format.open_memmap(path, "r"))
    except AclError:
        raise
    except OSError as error:
        raise invalid(f"{path} cannot be read: {error.strerror}") from None
    except Exception as error:  # a bad header fails in NumPy, or in Python's tokenizer
        raise invalid(
            f"{path} cannot be read as {'raw data' if layout else '.npy'}: {error}"
        ) from None
