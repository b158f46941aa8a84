# Generated from the declarations by tools/generate.py.

import builtins as _b

from aclops.calls import hints as _t

from aclops import acl as acl, aclnn as aclnn
from aclops.core.status import AclError as AclError
from aclops.executor.executor import Executor as Executor
from aclops.calls.generator import Generator as Generator
from aclops.executor.stream import Stream as Stream
from aclops.codegen.threads import get_num_threads as get_num_threads
from aclops.calls.python_api import plan as plan
from aclops.codegen.threads import set_num_threads as set_num_threads

__version__: _b.str

def cos(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The cosine."""
def cosh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The hyperbolic cosine."""
