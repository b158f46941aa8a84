"""What each operator of a .ms file means, in calls on traced tensors."""

import pkgutil
from importlib import import_module

from aclops.lite.operators.declare import OPERATORS, Counted, Operator, Role, Site

__all__ = ["OPERATORS", "Counted", "Operator", "Role", "Site"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
