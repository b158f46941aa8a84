"""Recurrent layers: LSTM, DynamicRNN and DynamicGRUV2, with CTCGreedyDecoder."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework.attributes import (
    Check,
    boolean,
    integer,
    number,
    one_of,
    positive,
    tensor,
    within,
    wrong_value,
)
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

SECTION = "Neural network"


def _fixed(check: Check, only: Any) -> Any:
    """An attribute for whose other values the primitive has no weights or no defined meaning."""

    def checked(value: Any, name: str) -> Any:
        if check(value, name) != only:
            raise wrong_value(name, value, f"{only!r}: no other value has a defined meaning")
        return only

    return attribute(checked, only)


class LSTM(Composite):
    """A stack of LSTM layers. `w` has every W_ih, then every W_hh, then one bias for each layer
    and direction; a second set of biases is ignored. The last two results are zeros."""

    input_size = attribute(positive)
    hidden_size = attribute(positive)
    num_layers = attribute(positive)
    has_bias = attribute(boolean)
    bidirectional = attribute(boolean)
    dropout = attribute(within(number, 0, 1))

    def _parameters(self, w: Any) -> Iterator[list[Any]]:
        """Those of each layer and direction, as `aclops.lstm` takes them."""
        sides, units = 1 + self.bidirectional, self.hidden_size
        count, rows, w = self.num_layers * sides, 4 * units, w.ravel()
        shapes: list[tuple[int, ...]] = [
            (rows, self.input_size if k < sides else sides * units) for k in range(count)
        ]
        shapes += [(rows, units)] * count + [(rows,)] * count * self.has_bias
        parts, start = [], 0
        for size in (math.prod(shape) for shape in shapes):
            parts.append(w[start : start + size])
            start += size
        if w.size not in (sizes := {start, start + rows * count * self.has_bias}):
            raise ValueError(f"w must have {' or '.join(map(str, sorted(sizes)))} elements")
        parts = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        for k in range(count):
            yield parts[k::count] + [np.zeros(rows, w.dtype)] * self.has_bias

    def _compute(self, input: Any, h: Any, c: Any, w: Any) -> Any:
        sides, layers = 1 + self.bidirectional, self.num_layers
        input, w = tensor(input, "input", (), 3), tensor(w, "w")
        if input.shape[2] != self.input_size:
            raise wrong_value("input_size", self.input_size, f"input's, {input.shape[2]}")
        wanted = layers * sides, input.shape[1], self.hidden_size
        if not h.shape == c.shape == wanted:
            raise ValueError(f"h and c must have shape {wanted}")
        each, depth, states = list(self._parameters(w)), 1 if self.dropout else layers, []
        for first in range(0, layers * sides, depth * sides):
            part = slice(first, first + depth * sides)
            input, *last = aclops.lstm(
                aclops.dropout(input, self.dropout) if first else input, (h[part], c[part]),
                [view for views in each[part] for view in views], self.has_bias, depth, 0.0, False,
                self.bidirectional, False,
            )  # fmt: skip
            states.append(last)
        h, c = states[0] if depth == layers else map(aclops.cat, zip(*states, strict=True))
        return input, h, c, *(aclops.zeros_like(w.ravel()[:1, None]) for _ in range(2))


class _Dynamic(Builtin):
    time_major: bool

    def _sequence(self, x: Any, seq_length: Any) -> Any:
        if seq_length is not None:
            raise ValueError("seq_length must be None")
        return x if self.time_major else tensor(x, "x", (), 3).swapaxes(0, 1)

    def _results(self, found: Any) -> tuple[Any, ...]:
        return tuple(found if self.time_major else [each.swapaxes(0, 1) for each in found])


class DynamicRNN(_Dynamic):
    """One LSTM layer, as `aclops.dynamic_rnn`. Peepholes, projection, depth and dropout are
    refused, so `is_training` makes no difference. Without `time_major` the batch comes first."""

    cell_type = attribute(one_of("LSTM"), "LSTM")
    direction = attribute(one_of("UNIDIRECTIONAL"), "UNIDIRECTIONAL")
    cell_depth = _fixed(integer, 1)
    use_peephole = _fixed(boolean, False)
    keep_prob = _fixed(number, 1.0)
    cell_clip = attribute(number, -1.0)
    num_proj = _fixed(integer, 0)
    time_major = attribute(boolean, True)
    activation = attribute(one_of("tanh"), "tanh")
    forget_bias = attribute(number, 0.0)
    is_training = attribute(boolean, True)

    def _compute(self, x: Any, w: Any, b: Any, seq_length: Any, init_h: Any, init_c: Any) -> Any:
        if not (init_h.ndim == init_c.ndim == 3 and len(init_h) == len(init_c) == 1):
            raise ValueError("init_h and init_c must have shape (1, batch, hidden)")
        x, settings = self._sequence(x, seq_length), (self.forget_bias, self.cell_clip)
        return self._results(aclops.dynamic_rnn(x, w, b, init_h[0], init_c[0], *settings))


class DynamicGRUV2(_Dynamic):
    """One GRU layer, as `aclops.dynamic_gru`. Projection, depth and dropout are refused, so
    `is_training` makes no difference. Without `time_major` the batch comes first."""

    direction = attribute(one_of("UNIDIRECTIONAL"), "UNIDIRECTIONAL")
    cell_depth = _fixed(integer, 1)
    keep_prob = _fixed(number, 1.0)
    cell_clip = attribute(number, -1.0)
    num_proj = _fixed(integer, 0)
    time_major = attribute(boolean, True)
    activation = attribute(one_of("tanh"), "tanh")
    gate_order = attribute(one_of("rzh", "zrh"), "rzh")
    reset_after = attribute(boolean, True)
    is_training = attribute(boolean, True)

    def _compute(
        self, x: Any, weight_input: Any, weight_hidden: Any, bias_input: Any, bias_hidden: Any,
        seq_length: Any, init_h: Any,
    ) -> Any:  # fmt: skip
        found = aclops.dynamic_gru(
            self._sequence(x, seq_length), weight_input, weight_hidden, bias_input, bias_hidden,
            init_h, self.gate_order, self.reset_after, self.cell_clip,
        )  # fmt: skip
        return self._results(found)


class CTCGreedyDecoder(Builtin):
    """The best class of each frame less the blanks, as `aclops.ctc_greedy_decode`."""

    merge_repeated = attribute(boolean, True)

    def _compute(self, inputs: Any, sequence_length: Any) -> Any:
        return tuple(aclops.ctc_greedy_decode(inputs, sequence_length, self.merge_repeated))
