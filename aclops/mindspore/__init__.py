"""MindSpore's primitives on the kernels of aclops: `from aclops.mindspore import ops`.

The other modules of this package are internal.
"""
