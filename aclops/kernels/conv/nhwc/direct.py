"""Direct convolution: an item packs a band of the image with its padding, and multiplies it."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.codegen.dsl import (
    INT64, UINT8, DType, Fn, InAddress, OutAddress, Plan, Struct, Table, Value, Var, View, at,
    ceil_div, either, fill_bytes, lanes_of, lesser, loop, new_table, round_up, routine,
    traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.codegen.structs import as_word, loaded
from aclops.kernels.conv.layout import Window
from aclops.kernels.conv.nhwc.filters import packed_filter, packing
from aclops.kernels.conv.nhwc.problem import Problem, Work, best_cut
from aclops.kernels.conv.nhwc.ukernel import Multiply, Offsets, microkernels
from aclops.kernels.gemm.boxes import Region, region_of
from aclops.kernels.gemm.pack import aim, panel
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor

_PACKING_CYCLES = 0.06  # for a byte


class _Convert(Fn):
    def __call__(
        self, to: Any, source: Any, stride: Any, pixels: Any, channels: Any, shift: Any
    ) -> None: ...


@routine
def _convert(
    to: Value, source: Value, stride: Value, pixels: Value, channels: Value, shift: Value, *,
    dtype: DType, left: DType,
) -> None:  # fmt: skip
    """Puts pixels side by side, as the microkernel's left operands. Integers get `shift` added."""
    is_run, lanes = stride == channels * dtype.size, lanes_of(left)
    length = where(is_run, pixels * channels, channels)
    for pixel in loop(0, where(is_run, 1, pixels)):
        for k, mask in vectors(length, lanes):
            x = (at(source + pixel * stride, dtype) + k).load(lanes, mask).to(left)
            (at(to, left) + (pixel * length + k)).store(
                x if left.is_float else x + shift.to(left), mask
            )


class _Band(Struct):
    """How the input of a block of lines is packed. Without `convert` it is read where it lies."""

    convert: _Convert
    patch: OutAddress
    shift: int
    padding: int  # a byte
    channels: int  # of a group
    pixel: int  # its bytes in the patch
    height: int  # of the input
    width: Value
    top: int  # where the first line's window starts
    stride: int
    halo: int  # the rows of a window
    before: int  # the pixels of padding in a row, and those of the input after them
    inside: int
    pitch: int


class _Job(Struct):
    parts: int  # of the columns
    groups: int
    blocks: int
    block: int  # its lines
    lines: int
    width: int  # of a line
    span: int
    columns: int  # of a group
    nr: int
    depth: int
    group_bytes: int  # of the input
    whole: Multiply
    edge: Multiply
    panels: InAddress
    starts: InAddress


def _fill(band: _Band, x: Region, image: Value, first: Value, lines: Value) -> None:
    """With a width of 0, each line is one pixel."""
    top, patch = band.top + first * band.stride, band.patch
    for is_flat in either(band.width == 0):
        if is_flat:
            source = image + first * x.strides[1]
            band.convert(patch, source, x.strides[1], lines, band.channels, band.shift)
            continue
        start, stop = band.before * band.pixel, (band.before + band.inside) * band.pixel
        for row in loop(0, (lines - 1) * band.stride + band.halo):
            to, y = patch + row * band.pitch, top + row
            for is_inside in either((y >= 0) & (y < band.height)):
                gaps = ((0, start), (stop, band.pitch)) if is_inside else ((0, band.pitch),)
                for begin, end in gaps:
                    fill_bytes(at(to + begin, UINT8), band.padding, end - begin)
                if is_inside:
                    source, shape = image + y * x.strides[1], (band.inside, band.channels)
                    band.convert(to + start, source, x.strides[2], *shape, band.shift)


@traced_kernel
def _direct(
    begin: Value, end: Value, x: Region, band: _Band, job: _Job, offsets: Offsets,
    operands: Table[Region], count: Value,
) -> None:  # fmt: skip
    """The operands are (N, pixels, C): the epilogue's sources, and the output."""
    job, band, packed = loaded(job), loaded(band), Var(-1)
    cursors = new_table(Cursor, MAX_OPERANDS)
    packs = as_word(band.convert) != 0
    for item in loop(begin, end):
        number, part = item // job.parts, item % job.parts
        group, block = number % job.groups, number // job.groups
        image, first = block // job.blocks, block % job.blocks * job.block
        lines = lesser(job.lines - first, job.block)
        source = x.address + image * x.strides[0] + group * job.group_bytes
        with when(packs & (packed.value != number)):
            _fill(band, x, source, first, lines)
            packed.value = number
        a = where(packs, band.patch, source + first * x.strides[1])
        wide = (job.columns + job.nr - 1) // job.nr * job.nr
        for left in loop(part * job.span, lesser((part + 1) * job.span, job.columns), job.nr):
            for k in loop(0, count):
                by_image, by_pixel, by_column = (operands[k].strides[axis] for axis in range(3))
                start = image * by_image + first * job.width * by_pixel
                start += (group * job.columns + left) * by_column
                aim(cursors[k], operands[k].address + start, by_pixel, 0)
            column, width = 4 * (group * wide + left), lesser(job.columns - left, job.nr)
            right = job.panels + column * job.depth, job.starts + column
            for is_whole in either(width == job.nr):
                multiply = job.whole if is_whole else job.edge
                multiply(cursors, a, offsets, *right, lines * job.width, width)


def _by_pixel(view: View) -> tuple[int, int, int]:
    return view.shape[0], view.shape[1] * view.shape[2], view.shape[3]


def suits(problem: Problem) -> bool:
    """Whether the microkernel can store the output, and read the epilogue's sources."""
    views = problem.out, *problem.epilogue.sources
    return all(view.can_reshape(_by_pixel(view)) for view in views)


def _as_pixels(problem: Problem) -> list[View] | None:
    """The input and the operands as (N, pixels, C), if the filter is a plain matrix."""
    views = [problem.x, *problem.epilogue.sources, problem.out]
    if problem.weight.shape[1:3] != (1, 1) or problem.x.shape[:3] != problem.out.shape[:3]:
        return None
    if any((window.stride, window.pad) != (1, 0) for window in problem.windows):
        return None
    for shape_of in (lambda v: (1, v.size // v.shape[3], v.shape[3]), _by_pixel):
        if all(view.can_reshape(shape_of(view)) for view in views):
            return [view.reshape(shape_of(view)) for view in views]
    return None


def _subsampled(problem: Problem) -> Problem:
    """Without the pixels that a strided filter of one tap skips."""
    x, windows = problem.x, list(problem.windows)
    for axis, (stride, pad, *_) in enumerate(problem.windows, 1):
        if problem.weight.shape[axis] == 1 and stride > 1 and not pad:
            x, windows[axis - 1] = (
                x.narrow(axis, 0, ceil_div(x.shape[axis], stride), stride),
                Window(),
            )
    return problem._replace(x=x, windows=(windows[0], windows[1]))


def add_direct(plan: Plan, problem: Problem, name: str) -> None:
    """For what `suits` accepts. The input's channels are neighbours."""
    problem = _subsampled(problem)
    out, x, kernel, (down, across) = problem.out, problem.x, problem.kernel, problem.windows
    columns, tap_rows, taps, channels = map(int, problem.weight.shape)
    (images, lines, width), columns = map(int, out.shape[:3]), columns // problem.groups
    pixel, flat = channels * kernel.left.size, _as_pixels(problem)
    if flat:
        (x, *operands), width = flat, 1
        images, lines = map(int, x.shape[:2])
    else:
        operands = [view.reshape(_by_pixel(view)) for view in (*problem.epilogue.sources, out)]
    stays = flat and x.dtype is kernel.left and channels % kernel.kr == 0
    reach = (width - 1) * across.stride + (taps - 1) * across.dilation + 1
    pitch = x.strides[1] * x.dtype.size if stays else reach * pixel
    halo, joined = (tap_rows - 1) * down.dilation + 1, taps if across.dilation == 1 else 1
    runs = np.add.outer(
        np.arange(tap_rows) * (down.dilation * pitch),
        np.arange(0, taps, joined) * (across.dilation * pixel),
    )
    words, tile = ceil_div(joined * channels, kernel.kr), problem.tile(lines * width)
    work = Work(
        images * problem.groups, lines, width, runs.size * words, columns,
        int(down.stride * reach * pixel), max(ceil_div(halo, down.stride) - 1, 0),
        0 if stays else _PACKING_CYCLES,
    )  # fmt: skip
    cut = best_cut(work, tile, plan.workers)
    rows = np.add.outer(
        np.arange(cut.lines) * int(down.stride * pitch), np.arange(width) * (across.stride * pixel)
    )
    before, blocks = min(across.pad, reach), ceil_div(lines, cut.lines)
    whole, edge = microkernels(
        tile, columns, words, kernel, problem.epilogue._replace(sources=operands[:-1]), out
    )
    with plan.scope():
        with packing(plan, problem):
            panels, starts = packed_filter(plan, problem, problem.weight, runs.size, tile.columns)
        size = ((cut.lines - 1) * down.stride + halo) * pitch + 4  # a last word may reach further
        band = _Band(
            convert=None if stays else _convert(dtype=x.dtype, left=kernel.left),
            patch=None if stays else panel(plan, round_up(size, 64)), channels=channels,
            shift=problem.padding - problem.zero_point, padding=problem.padding, pixel=pixel,
            height=x.shape[1], width=0 if flat else x.shape[2], top=-down.pad, stride=down.stride,
            halo=halo, before=before, inside=min(x.shape[2], reach - before), pitch=pitch,
        )  # fmt: skip
        job = _Job(
            parts=ceil_div(columns, cut.span), groups=problem.groups, blocks=blocks,
            block=cut.lines, lines=lines, width=width, span=cut.span, columns=columns,
            nr=tile.columns, depth=work.depth, group_bytes=channels * x.dtype.size,
            whole=whole, edge=edge, panels=panels, starts=starts,
        )  # fmt: skip
        offsets = Offsets(
            rows=plan.constant(rows.ravel(), INT64), runs=plan.constant(runs.ravel(), INT64),
            run_count=runs.size, words=words,
        )  # fmt: skip
        plan.launch(
            _direct, work.batches * blocks * job.parts, cut.cycles * CYCLE_NANOSECONDS,
            x=region_of(x), band=band, job=job, offsets=offsets, count=len(operands),
            operands=[*map(region_of, operands[:-1]), region_of(operands[-1], is_written=True)],
            name=name, flops=2 * out.size * tap_rows * taps * channels,
        )  # fmt: skip
