"""Changes to a graph of AOTAutograd, before it is cut into segments."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.utils._pytree import tree_leaves

from aclops.npu import state
from aclops.npu.compiler.operations import is_pick
from aclops.npu.fallback import is_ours

_aten = torch.ops.aten


def _drop_statistics(graph: Any) -> None:
    """Attention that no gradient follows needs no log-sum-exp, and has a quicker kernel."""
    flash = _aten._scaled_dot_product_flash_attention_for_cpu.default
    for node in graph.find_nodes(op="call_function", target=flash):
        picks = [pick for pick in node.users if pick.users]
        if node.meta["val"][0].device.type == "npu" and [p.args[1] for p in picks] == [0]:
            names = ("query", "key", "value", "dropout_p", "is_causal")
            given = dict(zip(names, node.args, strict=False), **node.kwargs, enable_gqa=True)
            picks[0].replace_all_uses_with(node)
            for pick in [user for user in node.users if is_pick(user)]:
                graph.erase_node(pick)
            node.target, node.meta["val"] = (
                _aten.scaled_dot_product_attention.default,
                node.meta["val"][0],
            )
            node.args, node.kwargs = (), given


def _run_and_save(generator: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return generator.get_state(), op(*args, **kwargs)


def _run_again(generator: Any, saved: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    current = generator.get_state()
    generator.set_state(saved)
    try:
        return op(*args, **kwargs)
    finally:
        generator.set_state(current)


def _use_our_generators(graph: Any) -> None:
    """A checkpoint repeats its random operators, by means that know only PyTorch's devices."""
    for theirs, ours in (run_and_save_rng_state, _run_and_save), (run_with_rng_state, _run_again):
        for node in graph.find_nodes(op="call_function", target=theirs):
            values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
            for tensor in list(filter(is_ours, tree_leaves(values)))[:1]:
                generator = state.generators[state.device_of(tensor.device).number]
                node.target = partial(ours, generator)


def rewrite(graph: Any) -> None:
    _drop_statistics(graph)
    _use_our_generators(graph)
