"""Settings that let an NPU trade precision or layout for speed.

aclops is exact and row-major, which each of their values permits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

__all__ = [
    "are_compatible_impl_enabled", "config", "conv", "is_jit_compile_false", "matmul",
    "set_compile_mode", "set_option", "use_compatible_impl",
]  # fmt: skip
_TUNING = (
    "ACL_OP_COMPILER_CACHE_DIR", "ACL_OP_COMPILER_CACHE_MODE", "ACL_OP_SELECT_IMPL_MODE",
    "ACL_OPTYPELIST_FOR_IMPLMODE", "ACL_PRECISION_MODE", "ALLOW_CONV_HF32", "ALLOW_INTERNAL_FORMAT",
    "ALLOW_MATMUL_HF32", "MM_BMM_ND_ENABLE", "NPU_FUZZY_COMPILE_BLACKLIST",
)  # fmt: skip


@dataclass(slots=True)
class _Config:
    allow_internal_format: bool = False
    jit_compile: bool = False
    compatible_impl: bool = False


@dataclass(slots=True)
class _Precision:
    allow_hf32: bool = False


config, conv, matmul = _Config(), _Precision(), _Precision()


def set_compile_mode(jit_compile: bool = False) -> None:
    config.jit_compile = bool(jit_compile)


def is_jit_compile_false() -> bool:
    return not config.jit_compile


def use_compatible_impl(is_enable: bool) -> None:
    """Asks for the kernels that agree with PyTorch's own, which are the only ones here."""
    config.compatible_impl = bool(is_enable)


def are_compatible_impl_enabled() -> bool:
    return config.compatible_impl


def set_option(option: Mapping[str, str]) -> None:
    if unknown := [name for name in option if name not in _TUNING]:
        raise NotImplementedError(f"aclops lacks the options {unknown}, and has only {_TUNING}")
    if str(mode := option.get("ACL_PRECISION_MODE")).startswith("force"):
        raise NotImplementedError(f"aclops computes in the tensors' dtypes, and lacks {mode!r}")
