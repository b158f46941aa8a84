"""What a benchmark case is, and its data."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import aclops
from aclops import acl
from aclops.calls.convert import to_dtype
from aclops.core.dtypes import Array
from aclops.core.nested import leaves
from aclops.ops.catalogue import find

Prepare = Callable[..., Callable[[], Any]]


@dataclass(frozen=True)
class Case:
    """A C call and its peers, each in its best form.

    `torch(torch, *arguments)` and `numpy(*arguments)` get their own copies of the arguments, and
    either return the outputs or write them. Each `prepared(torch, *arguments)` gives one more
    peer, as a function of nothing, for one that needs its own layout. A slow peer may be left out.
    """

    name: str
    operator: str
    arguments: Callable[[], tuple[Any, ...]]
    torch: Callable[..., Any] | None = None
    numpy: Callable[..., Any] | None = None
    prepared: Prepare | tuple[Prepare, ...] = ()
    peer: str = ""  # the names of the prepared peers, between commas, if they are not PyTorch
    # Like `torch`, but it only gives the right results. By default the first peer does.
    judge: Callable[..., Any] | None = None
    # The error allowed, relative to the largest output. By default it follows the dtype.
    tolerance: float | None = None
    # Replaces the comparison with a peer, for random results. It gets our arguments.
    verify: Callable[..., bool] | None = None
    flops: float = 0

    @property
    def group(self) -> str:
        return self.name.split()[0]

    def outputs(self, arguments: Sequence[Any]) -> list[Any]:
        form = find(self.operator)
        assert form is not None
        pairs = zip(form.parameters, arguments, strict=True)
        written = [a for p, a in pairs if p.is_output or p.kind.startswith("Updated")]
        return [array for array in leaves(written) if array is not None]

    def phases(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        aclnn = import_module("aclops.aclnn")
        return getattr(aclnn, f"{self.operator}GetWorkspaceSize"), getattr(aclnn, self.operator)

    def runner(self, arguments: Sequence[Any]) -> tuple[Callable[[], None], int]:
        """A function that runs both phases and synchronises, and the size of its workspace."""
        plan, launch = self.phases()
        size, _, status = plan(*arguments)
        if status:
            raise RuntimeError(f"{self.name}: {acl.aclGetRecentErrMsg()}")
        workspace = np.zeros(size, np.uint8) if size else None
        stream, synchronize = acl.aclrtCreateStream()[0], acl.aclrtSynchronizeStream

        def run() -> None:
            size, executor, _ = plan(*arguments)
            if launch(workspace, size, executor, stream) or synchronize(stream):
                raise RuntimeError(f"{self.name}: {acl.aclGetRecentErrMsg()}")

        return run, size


@dataclass(frozen=True)
class CompiledCase(Case):
    """A function for `aclops.compile`, in place of an operator. Its last argument is its output."""

    function: Callable[..., Any] = abs
    constants: tuple[int, ...] = ()

    def outputs(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[-1]]

    def phases(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        compiled = aclops.compile(self.function, constants=self.constants)
        return lambda *a: compiled.get_workspace_size(*a[:-1], out=a[-1]), compiled.launch


def all_cases() -> dict[str, list[Case]]:
    """By the name of their module."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "cases")])]
    return {name: import_module(f"aclops.bench.cases.{name}").CASES for name in names}


def has_bfloat16(torch: Any) -> bool:
    """Whether PyTorch has fast kernels for it on this CPU. Without them a product takes seconds."""
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def normal(shape: int | Sequence[int], dtype: str = "float32", seed: int = 0) -> Array:
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return values.astype(to_dtype(dtype, "dtype").numpy, copy=False)


def integers(shape: int | Sequence[int], bound: int, dtype: str = "int64", seed: int = 0) -> Array:
    return np.random.default_rng(seed).integers(0, bound, shape).astype(dtype, copy=False)


def empty(shape: int | Sequence[int], dtype: str = "float32") -> Array:
    return np.zeros(shape, to_dtype(dtype, "dtype").numpy)
