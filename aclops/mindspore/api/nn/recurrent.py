"""RNN, GRU and LSTM, and their single steps. Gates are in PyTorch's order, as in MindSpore."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.api import tape
from aclops.mindspore.api.functions import arrays
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.initializer import Uniform, initializer
from aclops.mindspore.api.nn.basic import Dropout
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.primitives import computed, operator
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}
_NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


def _step(kind: str, driven: Any, state: Any, weight: Any, bias: Any) -> tuple[Any, ...]:
    """The next state. `driven` is the input's part of the gates."""
    own = aclops.linear(state[0], weight, bias)
    if kind in ("tanh", "relu"):
        return (getattr(aclops, kind)(aclops.add(driven, own)),)
    size = state[0].shape[-1]
    if kind == "lstm":
        i, f, g, o = aclops.split(aclops.add(driven, own), size, -1)
        cell = aclops.addcmul(
            aclops.mul(aclops.sigmoid(f), state[1]), aclops.sigmoid(i), aclops.tanh(g)
        )
        return aclops.mul(aclops.sigmoid(o), aclops.tanh(cell)), cell
    (xr, xz, xn), (hr, hz, hn) = aclops.split(driven, size, -1), aclops.split(own, size, -1)
    new = aclops.tanh(aclops.addcmul(xn, aclops.sigmoid(aclops.add(xr, hr)), hn))
    return (aclops.lerp(new, state[0], aclops.sigmoid(aclops.add(xz, hz))),)


class _Recurrent(Cell):
    def __init__(self, kind: str, input_size: int, hidden_size: int, has_bias: bool) -> None:
        super().__init__()
        with naming(self.cls_name):
            self.input_size = check.positive(input_size, "input_size")
            self.hidden_size = check.positive(hidden_size, "hidden_size")
            self.has_bias = check.boolean(has_bias, "has_bias")
            self._kind = check.one_of(*_GATES)(kind, "nonlinearity")

    def _add_weights(self, columns: int, suffix: str = "") -> None:
        rows, draw = _GATES[self._kind] * self.hidden_size, Uniform(self.hidden_size**-0.5)
        shapes = [rows, columns], [rows, self.hidden_size], [rows], [rows]
        for name, shape in zip(_NAMES[: 2 + 2 * self.has_bias], shapes, strict=False):
            setattr(self, name + suffix, Parameter(initializer(draw, shape)))

    def _weights(self, suffix: str = "") -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _NAMES]


class _Single(_Recurrent):
    def __init__(self, kind: str, input_size: int, hidden_size: int, has_bias: bool) -> None:
        super().__init__(kind, input_size, hidden_size, has_bias)
        self._add_weights(input_size)

    def construct(self, x: Any, hx: Any) -> Any:
        w_ih, w_hh, b_ih, b_hh = self._weights()
        is_pair, driven = self._kind == "lstm", operator("linear", x, w_ih, b_ih)
        state = computed(_step, self._kind, driven, hx if is_pair else (hx,), w_hh, b_hh)
        return state if is_pair else state[0]


class RNNCell(_Single):
    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        super().__init__(nonlinearity, input_size, hidden_size, has_bias)


class GRUCell(_Single):
    def __init__(self, input_size: int, hidden_size: int, has_bias: bool = True) -> None:
        super().__init__("gru", input_size, hidden_size, has_bias)


class LSTMCell(_Single):
    def __init__(self, input_size: int, hidden_size: int, has_bias: bool = True) -> None:
        super().__init__("lstm", input_size, hidden_size, has_bias)


class _Stack(_Recurrent):
    """Gives the last layer's outputs and all final states. Past its `seq_length`, a sample's
    outputs are zeros and its state stays."""

    _default: str

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, has_bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False,
        *, _kind: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(_kind or self._default, input_size, hidden_size, has_bias)
        with naming(self.cls_name):
            self.num_layers = check.positive(num_layers, "num_layers")
            self.batch_first = check.boolean(batch_first, "batch_first")
            self.bidirectional = check.boolean(bidirectional, "bidirectional")
            self.dropout = check.within(check.number, 0, 1, "[)")(dropout, "dropout")
        self.dropout_op, sides = Dropout(1 - self.dropout), ("", "_reverse")[: 1 + bidirectional]
        self._suffixes = tuple(f"_l{k}{side}" for k in range(num_layers) for side in sides)
        for k, suffix in enumerate(self._suffixes):
            self._add_weights(input_size if k < len(sides) else len(sides) * hidden_size, suffix)

    def construct(self, x: Any, hx: Any = None, seq_length: Any = None) -> Any:
        if x.ndim != 3:
            raise ValueError(f"For {self.cls_name!r}: x has shape {x.shape}, but must have rank 3")
        is_pair, x = self._kind == "lstm", x.swapaxes(0, 1) if self.batch_first else x
        shape = len(self._suffixes), x.shape[1], self.hidden_size
        first = (arrays.zeros(shape, x.dtype),) * (1 + is_pair) if hx is None else hx
        first = tuple(first) if isinstance(first, tuple | list) else (first,)
        if [state.shape for state in first] != [shape] * (1 + is_pair):
            raise ValueError(f"For {self.cls_name!r}: hx must be {1 + is_pair} of shape {shape}")
        # The fused operators have no gradients, no lengths and no dropout.
        is_plain = seq_length is None and not (tape.active() or (self.training and self.dropout))
        if is_plain and self._kind in ("lstm", "gru"):
            weights = [
                w for suffix in self._suffixes for w in self._weights(suffix) if w is not None
            ]
            x, *last = operator(
                self._kind, x, first if is_pair else first[0], weights, self.has_bias,
                self.num_layers, 0.0, False, self.bidirectional, False,
            )  # fmt: skip
        else:
            x, last = self._stepwise(x, first, seq_length)
        return x.swapaxes(0, 1) if self.batch_first else x, tuple(last) if is_pair else last[0]

    def _stepwise(self, x: Any, first: Any, lengths: Any) -> Any:
        sides, finals = 1 + self.bidirectional, []
        for layer in range(self.num_layers):
            x, outputs = self.dropout_op(x) if layer else x, []
            for k in range(layer * sides, (layer + 1) * sides):
                output, state = self._scanned(x, tuple(s[k] for s in first), k, lengths)
                outputs.append(output)
                finals.append(state)
            x = F.concat(outputs, -1)
        return x, [F.stack(states) for states in zip(*finals, strict=True)]

    def _scanned(self, x: Any, state: Any, k: int, lengths: Any) -> Any:
        w_ih, w_hh, b_ih, b_hh = self._weights(self._suffixes[k])
        way, outputs = -1 if self._suffixes[k].endswith("reverse") else 1, []
        for t, driven in list(enumerate(F.unstack(operator("linear", x, w_ih, b_ih))))[::way]:
            new = computed(_step, self._kind, driven, state, w_hh, b_hh)
            outputs.append(new[0])
            if lengths is not None:
                is_live = F.expand_dims(lengths > t, 1)
                outputs[-1] = new[0].select(is_live, 0)
                new = tuple(F.select(is_live, *pair) for pair in zip(new, state, strict=True))
            state = new
        return F.stack(outputs[::way]), state


class LSTM(_Stack):
    _default = "lstm"


class GRU(_Stack):
    _default = "gru"


class RNN(_Stack):
    def __init__(self, *arguments: Any, nonlinearity: str = "tanh", **keywords: Any) -> None:
        super().__init__(*arguments, _kind=nonlinearity, **keywords)
