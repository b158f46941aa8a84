"""What each operator of a .ms file means, in calls on traced tensors."""

from aclops.lite.operators import elementwise, gradients, layers, resize, shapes, updates, windows
from aclops.lite.operators.declare import OPERATORS, Operator, Role, Site

__all__ = [
    "OPERATORS", "Operator", "Role", "Site", "elementwise", "gradients", "layers", "resize",
    "shapes", "updates", "windows",
]  # fmt: skip
