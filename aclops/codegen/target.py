"""Facts about the CPU that code is compiled for."""

from __future__ import annotations

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache, cached_property

import llvmlite.binding as llvm

from aclops.core.dtypes import DType


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @cached_property
    def _enabled(self) -> frozenset[str]:
        return frozenset(f[1:] for f in self.features.split(",") if f.startswith("+"))

    def has(self, feature: str) -> bool:
        return feature in self._enabled

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_zen(self) -> bool:
        return self.cpu.startswith("znver")

    @property
    def has_masks(self) -> bool:
        """Whether a partial load or store of any type is one instruction."""
        return self.has("avx512bw") and self.has("avx512vl")

    @property
    def has_permutes(self) -> bool:
        """Whether one instruction moves lanes to places that are known only at run time."""
        return self.is_arm or self.vector_bytes > 16

    @property
    def has_fma(self) -> bool:
        return self.is_arm or self.has("fma")

    @property
    def has_half(self) -> bool:
        """Whether float16 converts in hardware. LLVM's fallback calls missing symbols."""
        return self.is_arm or self.has("f16c")

    def has_dot(self, feature: str) -> bool:
        """Whether a family of dot-product instructions takes whole registers. "" needs none."""
        if feature == "sse2":
            return self.is_x86
        if feature == "vnni":
            return self.has("avx512vnni" if self.has_masks else "avxvnni")
        if feature == "avx512bf16" and self.has("amx-bf16"):
            return False  # those cores run it no faster than two multiply-adds
        return not feature or (self.has(feature) and (self.has_masks or self.is_arm))

    @property
    def follows_streams(self) -> bool:
        """Whether it reads a few long rows at once fastest without prefetch instructions."""
        return self.is_zen

    @property
    def prefetches_near(self) -> bool:
        """Whether prefetching streams into the L1 cache is fastest, as on Zen 5 and Ice Lake."""
        return self.has_masks

    @property
    def prefers_near(self) -> bool:
        """Whether prefetching into the L2 cache slows what is there already, as on Ice Lake."""
        return self.has_masks and not self.is_zen

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_masks else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        return 32 if self.has_masks or self.is_arm else 16


# What the portable x86 levels imply. Any other name with an empty feature list counts as plain.
_LEVEL_3 = "+avx2,+fma,+f16c"
_IMPLIED = {
    "x86-64-v3": _LEVEL_3,
    "haswell": _LEVEL_3,
    "x86-64-v4": _LEVEL_3 + ",+avx512bw,+avx512vl",
}
# LLVM does not look for these on Arm. Linux has a bit for each, in AT_HWCAP or AT_HWCAP2.
_ARM_CAPABILITIES = {"+dotprod": (16, 20), "+bf16": (26, 14)}


def _host_features() -> str:
    try:
        features = [llvm.get_host_cpu_features().flatten()]
    except RuntimeError:  # LLVM cannot list them on some systems
        features = []
    triple = llvm.get_process_triple()
    if triple.startswith("aarch64") and sys.platform == "linux":
        read = ctypes.CDLL(None).getauxval
        features += [name for name, (key, bit) in _ARM_CAPABILITIES.items() if read(key) >> bit & 1]
    elif triple.startswith("arm64-apple"):
        features.append("+dotprod")
    return ",".join(filter(None, features))


@cache
def target() -> Target:
    """This machine, or what NUMBA_CPU_NAME and NUMBA_CPU_FEATURES say, as in Numba."""
    named = os.environ.get("NUMBA_CPU_NAME")
    cpu = named or llvm.get_host_cpu_name()  # also "generic" for a core that LLVM does not know
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if named == "generic" else None)
    if features is None:
        features = _host_features()
    return Target(llvm.get_process_triple(), cpu, features or _IMPLIED.get(cpu, ""))


def lanes_of(dtype: DType) -> int:
    """How many values one register holds while computing on `dtype`."""
    return target().vector_bytes // dtype.compute.real.size
