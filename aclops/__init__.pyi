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

def argsort(input: _t.Tensor, dim: _b.int = -1, descending: _b.bool = False, *, stable: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The indices that `sort` gives."""
def bucketize(input: _t.Tensor | _t.Scalar, boundaries: _t.Tensor, *, out_int32: _b.bool = False, right: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The bucket of each value, between sorted boundaries."""
def kthvalue(input: _t.Tensor, k: _b.int, dim: _b.int = -1, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The `k`-th smallest element along an axis, counted from 1 in the order of a stable sort."""
def median(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The lower median, or NaN if there is one. With `dim`, also its index."""
def nanmedian(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The lower median of the elements that are not NaN. With `dim`, also its index."""
def searchsorted(sorted_sequence: _t.Tensor, input: _t.Tensor | _t.Scalar, *, out_int32: _b.bool = False, right: _b.bool = False, side: _b.str | None = None, sorter: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Where each value goes in a sorted last axis. A `sorter` index out of range is a fault."""
def sort(input: _t.Tensor, dim: _b.int = -1, descending: _b.bool = False, *, stable: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Sorts along an axis, with NaN as the greatest value. It is stable whatever `stable` says."""
def topk(input: _t.Tensor, k: _b.int, dim: _b.int = -1, largest: _b.bool = True, sorted: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The `k` largest or smallest elements along an axis.

    They are in order even if `sorted` is false. Of equal elements, the first ones are taken."""
def unique(input: _t.Tensor, sorted: _b.bool = True, return_inverse: _b.bool = False, return_counts: _b.bool = False, dim: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The distinct elements, or slices along `dim`. They are sorted even if `sorted` is false.

    Every NaN is distinct, and comes last. An output that is not asked for may be null."""
def unique_consecutive(input: _t.Tensor, return_inverse: _b.bool = False, return_counts: _b.bool = False, dim: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The first of each run of equal elements, or slices along `dim`. A `dim` of 1000 is None."""
def cos(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The cosine."""
def cosh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The hyperbolic cosine."""
