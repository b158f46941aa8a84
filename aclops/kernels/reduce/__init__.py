"""The reduce engine: traced expressions and accumulators over any axes of any layout."""

from aclops.kernels.reduce.engine import reduce_axes

__all__ = ["reduce_axes"]
