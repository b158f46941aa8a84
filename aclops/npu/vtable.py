"""Overrides virtual methods of one of PyTorch's C++ objects, with native code."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from aclops.codegen import loader

_HEADER = 2  # the words before a vtable's first slot


def library(file: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / file))


def kept(data: Any) -> int:
    """The address of an object of ctypes, which now lasts until the process ends."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(data))
    return ctypes.addressof(data)


def _compiled(text: str) -> int:
    return loader.load("guard", text, lambda name: [f"define {text.format(name)}"], traced=True)


def override(this: int, slots: int, methods: Mapping[Any, str], datum: int = 0) -> None:
    """`methods` has LLVM's text for each group of slots. They find `datum` after the last slot."""
    pointer, words = ctypes.c_int64.from_address(this), _HEADER + slots
    old = (ctypes.c_int64 * words).from_address(pointer.value - 8 * _HEADER)
    copy = (ctypes.c_int64 * (words + 1))(*old, datum)
    for group, text in methods.items():
        for slot in group:
            copy[_HEADER + slot] = _compiled(text)
    pointer.value = kept(copy) + 8 * _HEADER
