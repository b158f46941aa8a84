"""Gives the address of compiled code: from this process, the cache or the compiler."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
import sys
from collections.abc import Callable, Iterable
from functools import cache as once
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from aclops.codegen import backend, cache, ir
from aclops.codegen.activity import compiling
from aclops.codegen.target import target


class Code(NamedTuple):
    """What a loaded function was made from, for showing its assembly."""

    name: str
    symbol: str
    modules: Callable[[str], list[str]]
    traced: bool

    def optimised(self) -> Any:
        return backend.optimise(self.modules(self.symbol), self.symbol, traced=self.traced)


loaded: dict[int, Code] = {}  # by address
_addresses: dict[str, int] = {}
_library_numbers = itertools.count()


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).hexdigest()


@once
def _toolchain() -> bytes:
    versions = f"{llvmlite.__version__} {sys.version_info[:2]} {target()}"
    return versions.encode() + Path(backend.__file__).read_bytes()


@once
def source_digest() -> str:
    """Covers Numba's version, and all that its kernels can refer to. Traced code has its IR."""
    root = Path(__file__).parents[1]
    # Importing Numba, or even `importlib.metadata`, would slow every warm start.
    numba: Any = find_spec("numba")
    version = Path(numba.origin).with_name("_version.py")
    paths = [p for layer in ("core", "codegen", "kernels") for p in (root / layer).rglob("*.py")]
    return _digest(path.read_bytes() for path in [version, *sorted(paths)])


def _immortal(item: Any) -> Any:
    """Pool threads still run the code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return item


@once
def _linker() -> Any:
    backend.machine(target())
    return _immortal(llvm.create_lljit_compiler(use_jit_link=True))


def _link(code: bytes, symbol: str) -> int:
    """Each object is a library of its own, so names cannot clash, and a missing import fails."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    library = builder.export_symbol(symbol).link(_linker(), f"aclops{next(_library_numbers)}")
    return int(_immortal(library)[symbol])


def load(name: str, identity: str, modules: Callable[[str], list[str]], *, traced: bool) -> int:
    """The address of the function that `modules(symbol)` defines. `identity` determines it."""
    with ir.LOCK:
        if identity not in _addresses:
            symbol = f"{name}_{_digest([_toolchain(), identity.encode()])}"
            source, code = Code(name, symbol, modules, traced), cache.read(symbol)
            if code is None:
                with compiling(name, is_slow=not traced):
                    code = backend.emit(source.optimised())
                cache.write(symbol, code)
            _addresses[identity] = _link(code, symbol)
            loaded[_addresses[identity]] = source
        return _addresses[identity]
