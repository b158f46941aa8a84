"""The index boxes of a blocked GEMM, and the regions of tensors and panels that they cover.

The rows of a product run over four axes, and so does its depth: in a convolution they are the
output's positions, and the filter's channels and taps. A tensor has five axes after its batch
axes: those of the rows or of the depth, then the columns.
"""

from __future__ import annotations

from typing import Annotated, Any

from aclops.codegen.dsl import Address, Ptr, Struct, Table, View, Written, new_table, subroutine
from aclops.kernels.gemm.pack import Packer, aim, run_packer
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor

# The first axis of each kind. The last has length 1, and stands for none.
ROWS, DEPTH, COLUMNS, NO_AXIS = 0, 4, 8, 9


class Box(Struct):
    start: Annotated[Table[int], NO_AXIS + 1]
    length: Annotated[Table[int], NO_AXIS + 1]
    bases: Annotated[Table[int], MAX_OPERANDS]  # each operand's address in the batch


class Region(Struct):
    address: Address
    strides: Annotated[Table[int], 5]  # in bytes


def byte_strides(view: View) -> list[int]:
    return [s * view.dtype.size * (n > 1) for n, s in zip(view.shape, view.strides, strict=True)]


def region_of(view: View, *, is_written: bool = False) -> Region:
    return Region(address=Written(view) if is_written else view, strides=byte_strides(view)[-5:])


@subroutine
def volume(lengths: Ptr) -> int:
    count: int = lengths[0] * lengths[1] * lengths[2] * lengths[3]
    return count


@subroutine
def tensor_region(region: Region, base: int, tensor: Region, starts: Ptr, column: int) -> int:
    """Gives its address."""
    region.address = base
    for axis in range(5):
        region.address += (starts[axis] if axis < 4 else column) * tensor.strides[axis]
        region.strides[axis] = tensor.strides[axis]
    return region.address


@subroutine
def panel_region(region: Region, address: int, lengths: Ptr, pitch: int, stride: int) -> None:
    """A panel has a row for each place in the box, `pitch` apart."""
    region.address, region.strides[4] = address, stride
    for axis in range(3, -1, -1):
        region.strides[axis] = pitch
        pitch *= lengths[axis]


@subroutine
def each_slab(
    packer: Packer, regions: Table[Region], count: int, lengths: Ptr, columns: int, context: Any
) -> None:
    """Calls a packer on the regions, for as few slabs of evenly spaced rows as they allow."""
    if not packer.body:
        return
    cursors, rows, outer = new_table(Cursor, MAX_OPERANDS), lengths[3], 3
    while outer:
        is_even = True
        for k in range(count):
            is_even &= regions[k].strides[outer - 1] == rows * regions[k].strides[3]
        if not is_even and lengths[outer - 1] > 1:
            break
        outer -= 1
        rows *= lengths[outer]
    for i in range(lengths[0] if outer > 0 else 1):
        for j in range(lengths[1] if outer > 1 else 1):
            for m in range(lengths[2] if outer > 2 else 1):
                for k in range(count):
                    s = regions[k].strides
                    aim(cursors[k], regions[k].address + i * s[0] + j * s[1] + m * s[2], s[3], s[4])
                run_packer(packer, cursors, count, rows, columns, context)
