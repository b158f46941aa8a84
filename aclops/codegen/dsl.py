"""All that a kernel is written with, in one import. The math functions are in `math`."""

from aclops.codegen.control import Var, either, loop, repeat_while, vectors, when
from aclops.codegen.kernel import THREAD_BYTES, In, Out, ThreadBuffer, kernel, traced_kernel
from aclops.codegen.pointer import Ptr, at, finish_streaming, gather, local
from aclops.codegen.structs import (
    Address, Fn, InAddress, OutAddress, Pointer, Routine, Struct, Table, Written, new, new_table,
)  # fmt: skip
from aclops.codegen.system import (
    Fault, address_of, assign, copy_bytes, count_of, fill_bytes, pointer, report, stack, stop_if,
    struct_at, zero_bytes,
)  # fmt: skip
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import routine, subroutine, traced
from aclops.codegen.value import Complex, Value, constant, index
from aclops.codegen.vector import (
    any_lane, copysign, count_ones, first_lanes, fma, fold, greater, interleave, iota, isnan, lane,
    lesser, listed, mask_bits, maximum, minimum, muladd, shuffle, sqrt, trailing_zeros, transpose,
    where,
)  # fmt: skip
from aclops.core.dtypes import (
    BOOL, FLOAT32, FLOAT64, HALVES, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, DType,
)  # fmt: skip
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import Shape, View, dense_strides, merge_axes
