"""The reduce engine: sum, mean, amax, argmax, var, norm and their kin, on any axes and layout."""

from aclops.kernels.reduce.engine import reduce_axes

__all__ = ["reduce_axes"]
