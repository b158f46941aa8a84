import numpy as np
import torch
from support.arrays import Ulps
from support.spec import call, spec

from specs.matmul import precisely


def network(
    make, gates, times, batch, width, units, layers=1, both=False, biases=True, first=False
):
    """The arguments of `torch.lstm` or `torch.gru`."""
    count, params = layers * (1 + both), []
    for number in range(count):
        inputs = width if number <= both else units * (1 + both)
        shapes = [(inputs,), (units,), (), ()][: 2 + 2 * biases]
        params += [make((gates * units, *shape), -(units**-0.5), units**-0.5) for shape in shapes]
    x = make((batch, times, width) if first else (times, batch, width), -2, 2)
    states = [make((count, batch, units), -1, 1) for _ in range(gates - 2)]
    return [x, states if gates == 4 else states[0], params, biases, layers, 0.0, False, both, first]


def networks(gates):
    def samples(make):
        yield call(*network(make, gates, 3, 1, 5, 7))
        yield call(*network(make, gates, 2, 0, 5, 7))
        yield call(*network(make, gates, 9, 4, 6, 37, 3, both=True, biases=False, first=True))
        if make.dtype == np.float32:  # in teams
            yield call(*network(make, gates, 7, 1, 6, 150))
            yield call(*network(make, gates, 8, 4, 6, 270))
        yield call(*network(make, gates, 0, 2, 5, 7))

    return samples


def c_networks(gates):
    def samples(make):
        for train in (False, True):
            x, hx, params, *rest = network(make, gates, 4, 3, 5, 7, 2, both=True, first=train)
            yield call(x, hx, params, None, *rest[:3], train, *rest[4:])
            sizes = np.array([3, 3, 2, 2, 1])
            yield call(make((11, 5)), hx, params, sizes, *rest[:3], train, True, False)

    return samples


def lstm_step(gates, c):
    i, f, g, o = gates.chunk(4, -1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    c = f * c + i * g
    return o * c.tanh(), c, i, f, g, o


def intermediates(x, states, params, sizes, is_reversed):
    """Those of one direction of one layer, for packed rows."""
    linear, states, found = torch.nn.functional.linear, [state.clone() for state in states], []
    for rows in x.split(sizes)[:: -1 if is_reversed else 1]:
        own = [state[: len(rows)] for state in states]
        left, right = linear(rows, params[0], params[2]), linear(own[0], params[1], params[3])
        if len(states) == 2:
            h, c, i, f, g, o = lstm_step(left + right, own[1])
            found.append([i, g, f, o, h, c, c.tanh()])
            own[1][:] = c
        else:
            r, z, _ = (left + right).sigmoid().chunk(3, -1)
            hn = right.chunk(3, -1)[2]
            n = (left.chunk(3, -1)[2] + r * hn).tanh()
            h = (1 - z) * n + z * own[0]
            found.append([r, z, n, hn, h])
        own[0][:] = h
    return [torch.cat(each) for each in zip(*found[:: -1 if is_reversed else 1], strict=True)]


def with_lists(function, count):
    def reference(x, hx, params, sizes, biases, layers, dropout, train, both, first):
        settings = biases, layers, dropout, train, both
        if sizes is None:
            results = function(x, hx, params, *settings, first)
            x = x.transpose(0, 1) if first else x
        else:
            results = function(x, sizes.long(), hx, params, *settings)
        if not train:
            return *results, *[None] * count
        steps, states, found = x.shape[:-1], hx if count == 7 else [hx], []
        sizes = [x.shape[1]] * len(x) if sizes is None else sizes.long().tolist()
        for n in range(2 * layers):
            x = torch.cat([found[-2][4], found[-1][4]], -1) if n and n % 2 == 0 else x
            own = [state[n] for state in states], params[4 * n : 4 * n + 4]
            found.append(intermediates(x.flatten(0, -2), *own, sizes, n % 2))
        return *results, *([each[k].reshape(*steps, -1) for each in found] for k in range(count))

    return precisely(reference)


def cells(make):
    for batch, units, biases in [(0, 3, 2), (2, 3, 0), (5, 70, 2)]:
        gates = [make((batch, 4 * units), -3, 3) for _ in range(2)]
        yield call(
            *gates, make((batch, units)), *(make((4 * units,), -1, 1) for _ in range(biases))
        )
    yield call(make((2, 8)), make((2, 8)), make((2, 3)))


def cell(left, right, c, *biases):
    h, c, *gates = lstm_step(left + right + sum(biases), c)
    return h, c, torch.cat(gates, -1)


def cell_gradients(make):
    for batch, units, has_bias in [(0, 3, True), (2, 3, False), (5, 70, True)]:
        gates, cx = make((batch, 4 * units), -1, 1), make((batch, units), -1, 1)
        wide = [torch.from_numpy(array.astype(np.float64)) for array in (gates, cx)]
        _, cy, gates = (t.numpy().astype(make.dtype) for t in cell(wide[0], 0, wide[1]))
        yield call(make(cx.shape), make(cx.shape) if has_bias else None, cx, cy, gates, has_bias)


def cell_gradient(cx, grad_hy, grad_cy, activated, has_bias):
    i, f, g, o = activated.chunk(4, -1)
    gates = torch.cat([i.logit(), f.logit(), g.atanh(), o.logit()], -1).requires_grad_()
    bias = torch.zeros(gates.shape[1], dtype=cx.dtype, requires_grad=True)
    h, c, _ = cell(gates, bias, cx.requires_grad_())
    loss = (h * grad_hy).sum() + (0 if grad_cy is None else (c * grad_cy).sum())
    grads = torch.autograd.grad(loss, [gates, cx, bias])
    return *grads[:2], grads[2] if has_bias else None


spec("lstm", networks(4), precisely(torch.lstm))
spec("gru", networks(3), precisely(torch.gru))
spec("_lstm", c_networks(4), with_lists(torch.lstm, 7))
spec("_gru", c_networks(3), with_lists(torch.gru, 5))
spec("thnn_fused_lstm_cell", cells, precisely(cell))
# It is given a rounded cy, and the bias gets the sum of the gates' rounded gradients.
spec(
    "thnn_fused_lstm_cell_backward",
    cell_gradients,
    lambda h, c, cx, cy, *rest: precisely(cell_gradient)(cx, h, c, *rest),
    slack=4,
    ulps=Ulps(1, typical=2),
)
