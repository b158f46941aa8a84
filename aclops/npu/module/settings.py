"""Settings that tune an NPU.

Some let it trade precision or layout for speed. aclops is exact and row-major, which each of their
values permits. The others are named in a warning.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from aclops.npu.module.absent import without_effect

__all__ = [
    "are_compatible_impl_enabled", "config", "conv", "is_jit_compile_false", "matmul",
    "set_compile_mode", "set_op_timeout_ms", "set_option", "use_compatible_impl",
]  # fmt: skip


@dataclass(slots=True)
class _Config:
    allow_internal_format: bool = False
    jit_compile: bool = False
    compatible_impl: bool = False


@dataclass(slots=True)
class _Precision:
    allow_hf32: bool = False


config, conv, matmul = _Config(), _Precision(), _Precision()
_SWITCHES = {
    "ALLOW_CONV_HF32": (conv, "allow_hf32"),
    "ALLOW_INTERNAL_FORMAT": (config, "allow_internal_format"),
    "ALLOW_MATMUL_HF32": (matmul, "allow_hf32"),
}
_PERMISSIONS = (
    "ACL_OP_SELECT_IMPL_MODE", "ACL_OPTYPELIST_FOR_IMPLMODE", "ACL_PRECISION_MODE",
    "MM_BMM_ND_ENABLE",
)  # fmt: skip
_COMPILER = "ACL_OP_COMPILER_CACHE_DIR", "ACL_OP_COMPILER_CACHE_MODE", "NPU_FUZZY_COMPILE_BLACKLIST"
_OWN_COMPILER = "its kernels serve all shapes, and have their own cache"
_options: dict[str, str] = {}


def set_compile_mode(jit_compile: bool = False) -> None:
    if jit_compile:
        without_effect("jit_compile", _OWN_COMPILER)
    config.jit_compile = bool(jit_compile)


def is_jit_compile_false() -> bool:
    return not config.jit_compile


def use_compatible_impl(is_enable: bool) -> None:
    """Asks for the kernels that agree with PyTorch's own, which are the only ones here."""
    config.compatible_impl = bool(is_enable)


def are_compatible_impl_enabled() -> bool:
    return config.compatible_impl


def set_op_timeout_ms(timeout: int) -> None:
    without_effect("set_op_timeout_ms", "an operator runs to its end")


def set_option(option: Mapping[str, str]) -> None:
    known = *_SWITCHES, *_PERMISSIONS, *_COMPILER
    if unknown := [name for name in option if name not in known]:
        raise NotImplementedError(f"aclops lacks the options {unknown}, and has only {known}")
    if str(mode := option.get("ACL_PRECISION_MODE")).startswith("force"):
        raise NotImplementedError(f"aclops computes in the tensors' dtypes, and lacks {mode!r}")
    for name, value in option.items():
        _options[name] = str(value)
        if name in _SWITCHES:
            setattr(*_SWITCHES[name], value == "enable")
        elif name in _COMPILER:
            without_effect(name, _OWN_COMPILER)


def get_option(name: str) -> bytes | None:
    if name in _SWITCHES:
        return b"enable" if getattr(*_SWITCHES[name]) else b"disable"
    return _options[name].encode() if name in _options else None
