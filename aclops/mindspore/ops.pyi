# Generated from the classes by tools/generate.py.

from typing import Any as _Any

from aclops.mindspore.primitive import Primitive as Primitive
