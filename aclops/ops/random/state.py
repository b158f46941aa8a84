"""The seed and offset of the C forms that read them from tensors."""

from __future__ import annotations

from aclops.core.dtypes import INT64, UINT64
from aclops.core.view import View
from aclops.kernels.random import State
from aclops.ops.checks import require

# For the `others` of a declaration.
STATE_DTYPES = dict.fromkeys(("seed", "offset"), (INT64, UINT64))


def stored_state(seed: View, offset: View, increment: View) -> State:
    """The tensors are read when the work runs."""
    for view in (seed, offset):
        require(view.size == 1, f"{view.name} has shape {view.shape}, but must have one element")
    return State(seed, offset, increment)
