"""One call in an FX graph: how it runs, and whether it can be part of a launch."""

from __future__ import annotations

from operator import getitem
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.fx.node import map_arg

from aclops.core.view import MAX_RANK, Shape, dense_strides
from aclops.npu.arrays import DTYPES
from aclops.npu.conventions import dense_order
from aclops.npu.fallback import is_ours

Values = dict[Any, Any]  # by node
_NAMESPACES = ("aten", "prims", "npu")  # others' operators may do more than call ours
_AXES = tuple(range(MAX_RANK))


def is_pick(node: Any) -> bool:
    """Whether it only names one of an operator's results."""
    return (
        node.target is getitem and node.args[0].op == "call_function" and not is_pick(node.args[0])
    )


def _assumed_order(value: Any) -> Shape | None:
    """The graph's views, and the code around it, rely on the layouts of its fake tensors."""
    if not is_ours(value) or value.layout is not torch.strided or free_unbacked_symbols(value):
        return None
    shape, strides = (
        tuple(n if isinstance(n, int) else n.node.hint for n in numbers)
        for numbers in (value.shape, value.stride())
    )
    return None if None in shape + strides else dense_order(shape, strides)


def _in_order(tensor: Any, order: Shape) -> Any:
    if (tensor if order == _AXES[: len(order)] else tensor.permute(order)).is_contiguous():
        return tensor
    return tensor.new_empty_strided(tensor.shape, dense_strides(tensor.shape, order)).copy_(tensor)


def _is_plain(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return value is None or isinstance(value, int | torch.SymInt)
    is_strided = value.layout is torch.strided and value.ndim <= MAX_RANK
    has_bits = value.is_conj() or value.is_neg()
    return is_ours(value) and is_strided and value.dtype in DTYPES and not has_bits


def _is_pure(node: Any) -> bool:
    """Whether a trace sees all that it does."""
    op = node.target
    if isinstance(node.meta.get("val"), torch.SymInt):
        return True
    if not isinstance(op, torch._ops.OpOverload) or op.namespace not in _NAMESPACES:
        return False
    # These count from the start of the storage, which a trace does not know for its inputs.
    if "as_strided" in op.name() or not op._schema.returns:
        return False
    return not op._schema.is_mutable or op is torch.ops.aten.copy_.default


class Operation:
    """A node, with those that pick from its results."""

    def __init__(self, node: Any) -> None:
        self.node, self.inputs = node, node.all_input_nodes
        self._picks = [user for user in node.users if is_pick(user)]
        self.nodes = [node, *self._picks]
        schema = getattr(node.target, "_schema", None)
        is_new = not schema or not any(result.alias_info for result in schema.returns)
        orders = [(each, _assumed_order(each.meta.get("val"))) for each in self.nodes if is_new]
        self._orders = [(each, order) for each, order in orders if order]

        # A tuple or a list may not leave a segment whole.
        ends = self._picks if self._picks and len(self._picks) == len(node.users) else [node]
        values = [each.meta.get("val", each) for each in self.inputs]
        values += [each.meta.get("val", each if each.users else None) for each in ends]
        places = {value.device for value in values if isinstance(value, torch.Tensor)}
        is_plain = _is_pure(node) and all(map(_is_plain, values)) and len(places) < 2
        sized = [value for value in values if is_plain and value is not None]
        self.can_trace = is_plain and not free_unbacked_symbols(sized)
        self.is_dynamic = bool(free_symbols(sized))
        self.device = places.pop() if places else None

    def run(self, values: Values) -> None:
        node, find = self.node, values.__getitem__
        result = values[node] = node.target(*map_arg(node.args, find), **map_arg(node.kwargs, find))
        for pick in self._picks:
            values[pick] = result[pick.args[1]]
        for each, order in self._orders:
            if values[each] is not None:
                values[each] = _in_order(values[each], order)
