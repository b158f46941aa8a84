"""LSTM and GRU networks."""

from __future__ import annotations

from dataclasses import replace

from aclops.core.dtypes import FLOATS, INT64
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.checks import require
from aclops.ops.declare import Views, operator
from aclops.ops.rnn.cells import gru_cell, lstm_cell
from aclops.ops.rnn.stack import Stack

_SETTINGS = "batch_sizes?, has_biases, num_layers, dropout, train, bidirectional, batch_first"
_LSTM_KEPT = ("gate_i", "gate_j", "gate_f", "gate_o", "h", "c", "tanh_c")
_GRU_KEPT = ("gate_r", "gate_z", "gate_n", "hn", "h")


def _check_dropout(dropout: float, train: bool, num_layers: int) -> None:
    require(0 <= dropout <= 1, f"dropout is {dropout}, but must be from 0 to 1")
    require(
        not (dropout and train and num_layers > 1),
        f"dropout is {dropout}, but must be 0 between layers in training: the call has no seed",
    )


def _with_lists(stack: Stack, count: int, train: bool) -> Node:
    """Outside training, the lists of intermediates are no results."""
    node = replace(stack, kept=count * train).node()
    return replace(node, results=[*node.results, *[None] * (count * (not train))])


def _lstm_stack(
    input: View, hx: Views, params: Views, batch_sizes: View | None, has_biases: bool,
    num_layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> Stack:  # fmt: skip
    require(len(hx) == 2, f"hx has {len(hx)} tensors, but must have 2: h and c")
    _check_dropout(dropout, train, num_layers)
    layout = has_biases, num_layers, 1 + bidirectional, batch_first
    return Stack(lstm_cell, 4, 0, input, hx, params, batch_sizes, *layout)


def _gru_stack(
    input: View, hx: View, params: Views, batch_sizes: View | None, has_biases: bool,
    num_layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> Stack:  # fmt: skip
    _check_dropout(dropout, train, num_layers)
    layout = has_biases, num_layers, 1 + bidirectional, batch_first
    return Stack(gru_cell, 3, 0, input, [hx], params, batch_sizes, *layout)


@operator(dtypes=FLOATS, returns="out, hy, cy")
def lstm(
    input: View, hx: Views, params: Views, has_biases: bool, num_layers: int, dropout: float,
    train: bool, bidirectional: bool, batch_first: bool,
) -> Node:  # fmt: skip
    """The output of a stack of LSTM layers, and their last states. `hx` has the first h and c.

    For each layer and direction, `params` has the weights for the input and for the state, and
    then perhaps their biases. 16-bit floats stay float32 from one time and layer to the next.
    Projections, and dropout between layers in training, are refused.
    """
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _lstm_stack(input, hx, params, None, *settings).node()


@operator(dtypes=FLOATS, returns="out, hy")
def gru(
    input: View, hx: View, params: Views, has_biases: bool, num_layers: int, dropout: float,
    train: bool, bidirectional: bool, batch_first: bool,
) -> Node:  # fmt: skip
    """The output of a stack of GRU layers, and their last state. See `lstm`."""
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _gru_stack(input, hx, params, None, *settings).node()


@operator(
    f"LSTM(input, params, hx, {_SETTINGS}, out, hy: Out, cy: Out, "
    + ", ".join(f"{name}: Outs?" for name in _LSTM_KEPT) + ")",
    dtypes=FLOATS,
    others={"batch_sizes": (INT64,)},
    returns="out, hy, cy, *" + ", *".join(_LSTM_KEPT),
)  # fmt: skip
def _lstm(
    input: View, hx: Views, params: Views, batch_sizes: View | None, has_biases: bool,
    num_layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> Node:  # fmt: skip
    """`lstm`. With `batch_sizes`, the input and the output are packed sequences of rank 2.

    In training, each of the last lists gets a tensor for each layer and direction, of shape
    (time, batch, units) or packed. The gates are activated, and j is PyTorch's g. Otherwise the
    lists are neither checked nor written, and may be null.
    """
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    stack = _lstm_stack(input, hx, params, batch_sizes, *settings)
    return _with_lists(stack, len(_LSTM_KEPT), train)


@operator(
    f"GRU(input, params, hx, {_SETTINGS}, out, hy: Out, "
    + ", ".join(f"{name}: Outs?" for name in _GRU_KEPT) + ")",
    dtypes=FLOATS,
    others={"batch_sizes": (INT64,)},
    returns="out, hy, *" + ", *".join(_GRU_KEPT),
)  # fmt: skip
def _gru(
    input: View, hx: View, params: Views, batch_sizes: View | None, has_biases: bool,
    num_layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> Node:  # fmt: skip
    """`gru`, with packed sequences and lists as in aclnnLSTM.

    hn is the state's product and bias for the gate n, before r scales it.
    """
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _with_lists(_gru_stack(input, hx, params, batch_sizes, *settings), len(_GRU_KEPT), train)
