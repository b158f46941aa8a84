"""aclops's stand-in for MindSpore."""

import sys as _sys

from aclops.mindspore.api import modules as _modules

__version__ = _modules.VERSION
_modules.install(_sys.modules[__name__])
