"""Decodes a file's quantised weights, flat: bit-packed, palette, sparse and tANS (FSE) codes."""

from __future__ import annotations

import ctypes
import struct
from typing import Any

import numpy as np

from aclops.codegen.dsl import INT32, INT64, Value, Var, at, lesser, loop, routine
from aclops.core.dtypes import Array
from aclops.lite.errors import need

_SHORT = "its data ends too early"
_CHUNK = 1 << 18  # fields at a time, which bounds the temporaries
_MAX_STATE_BITS = 20


class _Bits:
    """A queue of fields of up to 32 bits."""

    def __init__(self, data: Array, *, highest_first: bool) -> None:
        padded = data.tobytes() + bytes(8)
        self._windows = np.ndarray(data.size + 1, ">u8" if highest_first else "<u8", padded, 0, 1)
        self._size, self._place, self._highest_first = 8 * data.size, 0, highest_first

    def take(self, count: int, width: int) -> Array:
        need(self._place + count * width <= self._size, _SHORT)
        found = np.empty(count, np.uint32)
        for start in range(0, count, _CHUNK):
            places = self._place + width * np.arange(start, min(start + _CHUNK, count))
            shifts = 64 - width - places % 8 if self._highest_first else places % 8
            fields = self._windows[places // 8] >> shifts.astype(np.uint64)
            found[start : start + _CHUNK] = fields & np.uint64((1 << width) - 1)
        self._place += count * width
        return found

    def number(self, width: int) -> int:
        return int(self.take(1, width)[0])

    def signed(self, count: int, width: int) -> Array:
        return self.take(count, width).view(np.int32) - (1 << width - 1)

    def from_palette(self, count: int, width: int) -> Array:
        size = self.number(width) or 1 << width
        palette, indices = self.signed(size, width), self.take(count, (size - 1).bit_length())
        need(indices.max(initial=0) < size, "an index is outside its palette")
        return palette[indices]


def bit_packed(data: Array, count: int, width: int) -> Array:
    return _Bits(data, highest_first=False).signed(count, width)


def indexed(data: Array, count: int, width: int) -> Array:
    return _Bits(data, highest_first=True).from_palette(count, width)


def sparse(data: Array, count: int, width: int) -> tuple[Array, Array]:
    """The places of the elements that are stored, and their values."""
    bits = _Bits(data, highest_first=True)
    gap_width, stored = bits.number(8), bits.number(32)
    need(gap_width <= 32 and stored <= count, "its sparse header is corrupt")
    values = bits.from_palette(stored, width)
    places = np.cumsum(bits.take(stored, gap_width).astype(np.int64) + 1) - 1
    need(places.max(initial=0) < count, "its gaps lead past its end")
    return places, values


@routine
def _tans(table: Value, queue: Value, first: Value, end: Value, out: Value, count: Value) -> Value:
    """A row of the table has a value, a number of bits and a base, and the row before the first
    leads to the start state. It gives the bit that it got to, and reads at none past `end`."""
    rows, place, state = at(table, INT32), Var(first), Var(-1)
    for k in loop(0, count):
        row, bit = rows + 3 * (state.value + 1), lesser(place.value, end)
        width, base, window = row[1].to(INT64), row[2].to(INT64), at(queue + (bit >> 3), INT64)[0]
        state.value = base + (window >> (bit & 7) & ~(-1 << width))
        place.value += width
        at(out, INT32)[count - 1 - k] = rows[3 * (state.value + 1)]
    return place.value


def entropy_states(data: Array) -> int:
    need(data.size >= 8, _SHORT)
    log = int(struct.unpack_from("<H", data.data, 2)[0])
    need(log <= _MAX_STATE_BITS, f"its code has 2^{log} states; the limit is 2^{_MAX_STATE_BITS}")
    return 1 << log


def _state_table(frequencies: Any, values: Any, states: int) -> Array:
    need(frequencies.sum() == states, "the frequencies of its code do not add up")
    step, log = states // 2 + states // 8 + 3, states.bit_length() - 1
    need(step % 2 or states == 1, "its code has too few states")
    listed, symbols = np.repeat(np.arange(values.size), frequencies), np.empty(states, np.int64)
    symbols[np.arange(states) * step % states] = listed
    passed = np.arange(states) - (np.cumsum(frequencies) - frequencies)[listed]
    x = np.empty(states, np.int64)
    x[np.argsort(symbols, kind="stable")] = frequencies[listed] + passed
    widths = log + 1 - np.frexp(x)[1]
    rows = np.stack([values[symbols], widths, (x << widths) - states], 1)
    return np.concatenate([[[0, log, 0]], rows]).astype(np.int32)


def entropy_coded(data: Array, count: int) -> Array:
    """The symbols' 32 bits, as int32."""
    states = entropy_states(data)
    symbols, _, words = struct.unpack_from("<HHI", data.data)
    part = 8 * -(-symbols // 2)
    end = 8 + 2 * part + 8 * words
    need(words and end < data.size and data[end] <= 64, _SHORT)
    frequencies = np.frombuffer(data, "<u4", symbols, 8).astype(np.int64)
    table = _state_table(frequencies, np.frombuffer(data, "<i4", symbols, 8 + part), states)
    queue = np.append(np.frombuffer(data, "<u8", words, 8 + 2 * part)[::-1], np.uint64(0))
    out = np.empty(count, np.int32)
    decode = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(_tans().address)
    span = 64 - int(data[end]), 64 * words
    reached = decode(table.ctypes.data, queue.ctypes.data, *span, out.ctypes.data, count)
    need(reached <= span[1], _SHORT)
    return out
