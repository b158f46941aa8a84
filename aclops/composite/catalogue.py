"""Finds a composite by name."""

from __future__ import annotations

from aclops.composite import arithmetic, create, layers, linalg, losses, shapes, statistics, views
from aclops.composite.declare import declared

FAMILIES = views, shapes, create, arithmetic, statistics, linalg, layers, losses
COMPOSITES = declared
# PyTorch's second names, and JAX's for `detach`.
ALIASES = {
    **{f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    "absolute": "abs", "argwhere": "nonzero", "clip": "clamp", "concat": "cat",
    "concatenate": "cat", "conj_physical": "conj", "divide": "div", "fix": "trunc", "ger": "outer",
    "greater": "gt", "greater_equal": "ge", "less": "lt", "less_equal": "le", "moveaxis": "movedim",
    "multiply": "mul", "negative": "neg", "not_equal": "ne", "row_stack": "vstack",
    "stop_gradient": "detach", "subtract": "sub", "swapaxes": "transpose", "swapdims": "transpose",
    "trapz": "trapezoid", "true_divide": "div",
}  # fmt: skip
