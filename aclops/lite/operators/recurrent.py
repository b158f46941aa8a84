"""LSTM and GRU layers, on the recurrent engine. What that lacks is unrolled in time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.lite.errors import need, unsupported
from aclops.lite.operators.declare import Role, Site, integers, operator

# The operands say these again, and dropout is between layers, of which a node has one.
_DESCRIPTIVE = "has_bias input_size hidden_size num_layers num_directions dropout proj_size"
_FROM_ONNX = 0, 2, 3, 1  # where it has the gates i, f, g and o
_KEPT = 5  # blocks of the reserve, for each time: the four gates, and c


class _Weights(NamedTuple):
    """Each has the directions first."""

    input: Any
    hidden: Any
    biases: Any  # then none, one or two
    projection: Any = None


def _directions(at: Site, x: Any) -> int:
    need(x.ndim == 3 and x.size, f"the input has shape {list(x.shape)}, not (time, batch, width)")
    return 2 if at.bidirectional else 1


def _state(state: Any, sides: int, batch: int) -> Any:
    need(state.size, "a state is empty")
    return state.reshape(sides, batch, -1)


def _unpacked(
    flat: Any, sides: int, width: int, units: int, outputs: int, projects: bool
) -> _Weights:
    """MindIR has one vector. With two biases, each direction has its two matrices together."""
    flat, rows = flat.reshape(-1), 4 * units
    first, second = rows * width, rows * outputs
    matrices = sides * (first + second)
    end = matrices + sides * outputs * units * projects
    count, rest = divmod(flat.size - end, sides * rows)
    need(
        count in (0, 1, 2) and not rest, f"{flat.size} weights do not suit the input and the states"
    )
    if count == 2:
        pairs = flat[:matrices].reshape(sides, -1)
        given = pairs[:, :first], pairs[:, first:]
    else:
        given = flat[: sides * first], flat[sides * first : matrices]
    projection = flat[matrices:end].reshape(sides, outputs, units) if projects else None
    biases = flat[end:].reshape(sides, count, rows)
    return _Weights(
        given[0].reshape(sides, rows, -1), given[1].reshape(sides, rows, -1), biases, projection
    )


def _reordered(x: Any, leading: Sequence[int], units: int, *rest: int) -> Any:
    gates, before = x.reshape(*leading, 4, units, *rest), [slice(None)] * len(leading)
    return F.cat([gates[(*before, k)] for k in _FROM_ONNX], len(leading))


def _blocks(x: Any, count: int) -> list[Any]:
    size = x.shape[-1] // count
    return [x[..., k * size : (k + 1) * size] for k in range(count)]


def _times(count: int, side: int) -> range:
    return range(count)[:: -1 if side else 1]


def _unrolled(at: Site, x: Any, hx: Any, cx: Any, weights: _Weights) -> list[Any]:
    """The output, the last states and the reserve, each with the directions first."""
    found, zoneouts = [], (at.zoneout_hidden, at.zoneout_cell)
    for side, states in enumerate(zip(hx, cx, strict=True)):
        inputs, outputs, kept = sum(weights.biases[side], x @ weights.input[side].T), {}, {}
        for t in _times(len(x), side):
            i, f, g, o = _blocks(inputs[t] + states[0] @ weights.hidden[side].T, 4)
            i, f, g, o = F.sigmoid(i), F.sigmoid(f), F.tanh(g), F.sigmoid(o)
            c = f * states[1] + i * g
            h = o * F.tanh(c)
            h = h if weights.projection is None else h @ weights.projection[side].T
            outputs[t], kept[t] = h, F.cat([i, f, g, o, c], 1)
            pairs = zip((h, c), states, zoneouts, strict=True)
            states = tuple(F.lerp(new, old, share) if share else new for new, old, share in pairs)
        y, reserve = (F.stack([each[t] for t in range(len(x))]) for each in (outputs, kept))
        found.append((y, *states, reserve))
    return [F.stack(list(each)) for each in zip(*found, strict=True)]


@operator("LSTM", ignores=_DESCRIPTIVE)
def _lstm(at: Site, x: Any, *operands: Any) -> Any:
    """MindIR gives h, c and the weights. Others give three weights, h, c and a projection."""
    need(3 <= len(operands) <= 6, f"it has {len(operands) + 1} inputs, but takes 4 to 7")
    if len(operands) == 4:  # the converter drops a bias that ONNX leaves out
        bias = current().zeros((*operands[0].shape[:2], 2), x.dtype)
        operands = *operands[:2], bias, *operands[2:]
    sides, (times, batch, width), is_flat = _directions(at, x), x.shape, len(operands) == 3
    hx, cx = (_state(state, sides, batch) for state in operands[0 if is_flat else 3 :][:2])
    units, outputs = cx.shape[2], hx.shape[2]
    if is_flat:
        weights = _unpacked(operands[2], sides, width, units, outputs, at.proj_size > 0)
    else:
        weights = _Weights(
            _reordered(operands[0], [sides], units, width),
            _reordered(operands[1], [sides], units, outputs),
            _reordered(operands[2], [sides, 2], units),
            *(given.reshape(sides, outputs, units) for given in operands[5:]),
        )
    reserve = unused = current().zeros((1,), x.dtype)
    is_plain = weights.projection is None and not (at.zoneout_cell or at.zoneout_hidden)
    if is_plain and not (at.training and at.results > 3):
        biases = F.constant_pad_nd(weights.biases, (0, 0, 0, 2 - weights.biases.shape[1]))
        params = [
            p for k in range(sides) for p in (weights.input[k], weights.hidden[k], *biases[k])
        ]
        y, hy, cy = F.lstm(x, [hx, cx], params, True, 1, 0.0, False, sides == 2, False)
        y = y.reshape(times, batch, sides, outputs)
    else:
        y, hy, cy, reserve = _unrolled(at, x, hx, cx, weights)
        y = y.transpose(1, 2, 0, 3)
    return y.reshape(times, batch, -1) if is_flat else y.swapaxes(1, 2), hy, cy, reserve, unused


def _reserved(reserve: Any, sides: int, dy: Any) -> Any:
    times, batch, width = dy.shape
    need(reserve.size == _KEPT * dy.size, "its reserve is not that of an LSTM in training mode")
    return reserve.reshape(sides, times, batch, _KEPT * (width // sides))


def _backward(at: Site, flat: Any, width: int, cx: Any, reserve: Any, *grads: Any) -> list[Any]:
    """The gradients of the gates before their activations, of x, and of the first states."""
    sides, (times, batch, _) = _directions(at, grads[0]), grads[0].shape
    cx, dhy, dcy = (_state(state, sides, batch) for state in (cx, *grads[1:]))
    weights = _unpacked(flat, sides, width, cx.shape[2], cx.shape[2], False)
    kept, found = _reserved(reserve, sides, grads[0]), []
    for side, dy in enumerate(_blocks(grads[0], sides)):
        dh, dc, gates, order = dhy[side], dcy[side], {}, _times(times, side)
        cells = [cx[side], *(_blocks(kept[side, t], _KEPT)[4] for t in order)]
        for k, t in reversed(list(enumerate(order))):
            (i, f, g, o, c), dh = _blocks(kept[side, t], _KEPT), dh + dy[t]
            dc = dc + F.tanh_backward(dh * o, squashed := F.tanh(c))
            di, df, do = map(F.sigmoid_backward, (dc * g, dc * cells[k], dh * squashed), (i, f, o))
            gates[t] = F.cat([di, df, F.tanh_backward(dc * i, g), do], 1)
            dh, dc = gates[t] @ weights.hidden[side], dc * f
        stacked = F.stack([gates[t] for t in range(times)])
        found.append((stacked, stacked @ weights.input[side], dh, dc))
    gates, dx, dh, dc = (F.stack(list(each)) for each in zip(*found, strict=True))
    return [gates, dx.sum(0), dh, dc]


def _weights_gradient(gates: Any, x: Any, hx: Any, y: Any, biases: int) -> Any:
    """As one vector, in the order that `_unpacked` reads."""
    sides, times, batch, _ = gates.shape
    rows, hx, pairs = gates.reshape(sides, times * batch, -1), _state(hx, sides, batch), []
    for side, h in enumerate(_blocks(y, sides)):
        before = F.cat([h[1:], hx[side, None]] if side else [hx[side, None], h[:-1]])
        pairs.append([rows[side].T @ each.reshape(times * batch, -1) for each in (x, before)])
    parts = [m for group in (pairs if biases == 2 else zip(*pairs, strict=True)) for m in group]
    parts += [rows[side].sum(0) for side in range(sides) for _ in range(biases)]
    return F.cat([part.reshape(-1) for part in parts])


@operator("LSTMGrad", role=Role.GRADIENT, ignores=_DESCRIPTIVE)
def _lstm_gradient(
    at: Site, x: Any, hx: Any, cx: Any, flat: Any, y: Any, _hy: Any, _cy: Any, dy: Any, dhy: Any,
    dcy: Any, reserve: Any,
) -> Any:  # fmt: skip
    sides, width = _directions(at, x), x.shape[2]
    gates, dx, dh, dc = _backward(at, flat, width, cx, reserve, dy, dhy, dcy)
    biases = _unpacked(flat, sides, width, dh.shape[2], dh.shape[2], False).biases.shape[1]
    return (
        dx,
        dh,
        dc,
        _weights_gradient(gates, x, hx, y.reshape(dy.shape), biases).reshape(flat.shape),
    )


@operator("LSTMGradData", role=Role.GRADIENT, ignores=_DESCRIPTIVE)
def _lstm_data_gradient(
    at: Site, _y: Any, dy: Any, dhy: Any, dcy: Any, flat: Any, _hx: Any, cx: Any, reserve: Any,
    _: Any,
) -> Any:  # fmt: skip
    """It leaves the gates' gradients in the reserve, for the node that finds the weights'."""
    need(
        at.constant(7) is None and at.training,
        "its reserve is not that of an LSTM in training mode",
    )
    gates, *found = _backward(at, flat, at.input_size, cx, reserve, dy, dhy, dcy)
    _reserved(at.target(7), len(gates), dy)[..., : gates.shape[3]] = gates
    return tuple(found)


@operator("LSTMGradWeight", role=Role.GRADIENT, ignores=_DESCRIPTIVE)
def _lstm_weight_gradient(at: Site, x: Any, hx: Any, y: Any, reserve: Any, _: Any) -> Any:
    _directions(at, x)
    kept = _reserved(reserve, _directions(at, y), y)
    gates = kept[..., : kept.shape[3] // _KEPT * 4]
    return _weights_gradient(gates, x, hx, y, 2 * at.has_bias)[:, None, None]


@operator("GRU", known=[5])
def _gru(
    at: Site, x: Any, weight: Any, hidden: Any, bias: Any, hx: Any, lengths: Array | None = None
) -> Any:
    """The reset gate scales the state before its product. Outputs past the length are zeros."""
    sides, (times, batch, width) = _directions(at, x), x.shape
    hx, given = (
        _state(hx, sides, batch),
        {times} if lengths is None else set(integers(lengths, "lengths")),
    )
    if len(given) != 1:
        raise unsupported("a batch of sequences with different lengths")
    units, count = hx.shape[2], min(max(given.pop(), 0), times)
    weight, hidden = (
        weight.reshape(sides, 3 * units, width),
        hidden.reshape(sides, 3 * units, units),
    )
    bias, outputs, lasts = bias.reshape(sides, 2, 3 * units), [], []
    for k in range(sides if count else 0):
        step = -1 if k else 1
        y = F.dynamic_gru(
            x[:count][::step], weight[k].T, hidden[k].T, *bias[k], hx[k], "zrh", False
        )[0]
        outputs.append(y[::step])
        lasts.append(y[-1])
    if not count:
        return current().zeros((times, sides, batch, units), np.float32), hx
    y = F.stack(outputs, 1)
    return y if count == times else F.constant_pad_nd(y, (0,) * 7 + (times - count,)), F.stack(
        lasts
    )
