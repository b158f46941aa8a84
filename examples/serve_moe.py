"""Serves a small W8A8 mixture-of-experts decoder on an Ascend NPU. Nothing in it knows of aclops.

    python -m aclops run examples/serve_moe.py

Prompts of different lengths fill a paged cache in one packed call. Each new token is then one
replay of a captured graph. The weights are random. `plain_logits` is the model in plain PyTorch.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import torch
import torch_npu
from torch.nn import functional
from torch.utils._pytree import tree_map

VOCABULARY, WIDTH, LAYERS, POSITIONS, EPSILON = 512, 256, 2, 256, 1e-6
HEADS, KEY_HEADS, HEAD = 4, 2, 64
EXPERTS, CHOSEN, HIDDEN = 8, 2, 128
BLOCK, SPLITS = 16, [HEADS * HEAD, KEY_HEADS * HEAD, KEY_HEADS * HEAD]


def quantised(x: Any, axis: int) -> tuple[Any, Any]:
    """int8, and a scale for each line along the axis."""
    scale = x.float().abs().amax(axis, keepdim=True) / 127
    return (x / scale).round().to(torch.int8), scale.squeeze(axis)


def random_model(dtype: Any) -> dict[str, Any]:
    def weight(*shape: int) -> tuple[Any, Any]:
        return quantised(torch.randn(shape) * shape[-2] ** -0.5, -2)

    def layer() -> dict[str, Any]:
        return {
            "norms": (1 + torch.randn(2, WIDTH) / 10).to(dtype),
            "qkv": weight(WIDTH, sum(SPLITS)),
            "out": weight(HEADS * HEAD, WIDTH),
            "router": (torch.randn(WIDTH, EXPERTS) * WIDTH**-0.5).to(dtype),
            "up": weight(EXPERTS, WIDTH, 2 * HIDDEN),
            "down": weight(EXPERTS, HIDDEN, WIDTH),
        }

    angles = torch.arange(POSITIONS).outer(1e4 ** -(torch.arange(0, HEAD, 2) / HEAD))
    return {
        "embedding": torch.randn(VOCABULARY, WIDTH).to(dtype),
        "angles": torch.cat([angles.cos(), angles.sin()], 1).to(dtype),
        "layers": [layer() for _ in range(LAYERS)],
        "head": weight(WIDTH, VOCABULARY),
    }


def plain_logits(model: dict[str, Any], tokens: list[int]) -> Any:
    """For one whole sequence, on the CPU, without a cache."""

    def linear(x: Any, weight: Any, scale: Any) -> Any:
        rows, row_scale = quantised(x, -1)
        return (rows.float() @ weight.float() * row_scale[:, None] * scale).to(x.dtype)

    def turned(heads: Any) -> Any:
        (a, b), (cos, sin) = heads.chunk(2, -1), model["angles"][: len(tokens)].chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    x = model["embedding"][tokens]
    for layer in model["layers"]:
        qkv = linear(torch.rms_norm(x, [WIDTH], layer["norms"][0], EPSILON), *layer["qkv"])
        q, k, v = (part.unflatten(1, (-1, HEAD)).transpose(0, 1) for part in qkv.split(SPLITS, 1))
        seen = functional.scaled_dot_product_attention(
            turned(q), turned(k), v, is_causal=True, enable_gqa=True
        )
        x = x + linear(seen.transpose(0, 1).flatten(1), *layer["out"])
        normed = torch.rms_norm(x, [WIDTH], layer["norms"][1], EPSILON)
        shares, chosen = (normed @ layer["router"]).softmax(1).topk(CHOSEN)
        for expert in range(EXPERTS):
            gate, up = linear(normed, *(part[expert] for part in layer["up"])).chunk(2, 1)
            out = linear(functional.silu(gate) * up, *(part[expert] for part in layer["down"]))
            x = x + (shares * (chosen == expert)).sum(1, keepdim=True) * out
    return linear(x, *model["head"])


def linear(x: Any, weight: Any, scale: Any) -> Any:
    rows, row_scale = torch_npu.npu_dynamic_quant(x)
    return torch_npu.npu_quant_matmul(
        rows, weight, scale, pertoken_scale=row_scale, output_dtype=x.dtype
    )


def experts(x: Any, layer: dict[str, Any]) -> Any:
    """The tokens are sorted by expert. The counts stay on the device, so a graph can hold this."""
    shares, chosen, _ = torch_npu.npu_moe_gating_top_k_softmax(x @ layer["router"], k=CHOSEN)
    rows, places, counts, row_scale = torch_npu.npu_moe_init_routing_v2(
        x, chosen, expert_num=EXPERTS, expert_tokens_num_type=1, expert_tokens_num_flag=True,
        quant_mode=1, active_expert_range=[0, EXPERTS],
    )  # fmt: skip

    def grouped(rows: Any, row_scale: Any, weight: Any, scale: Any) -> Any:
        return torch_npu.npu_grouped_matmul(
            [rows], [weight], scale=[scale], per_token_scale=[row_scale], group_list=counts,
            split_item=2, group_type=0, group_list_type=1, output_dtype=x.dtype,
        )[0]  # fmt: skip

    hidden = torch_npu.npu_swiglu(grouped(rows, row_scale, *layer["up"]))
    out = grouped(*torch_npu.npu_dynamic_quant(hidden), *layer["down"])
    return torch_npu.npu_moe_token_unpermute(out, places, shares)


class Server:
    """For one batch of sequences."""

    def __init__(self, model: dict[str, Any], batch: int) -> None:
        self.model, self.lengths = tree_map(lambda tensor: tensor.npu(), model), [0] * batch
        blocks = batch * POSITIONS // BLOCK
        self.caches = self.model["embedding"].new_zeros(LAYERS, 2, blocks, BLOCK, KEY_HEADS, HEAD)
        self.blocks = torch.randperm(blocks).view(batch, -1)  # wherever an allocator has room
        self.table = self.blocks.int().npu()
        self.causal = torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()
        self.graph: Any = None
        self.groups: list[tuple[Any, Any, Callable[[], None]]] = []
        self.side = torch.npu.Stream()

    def _admit(self, sequences: list[list[int]]) -> Any:
        """Gives the new tokens, their positions and their slots."""
        rows = []
        for k, tokens in enumerate(sequences):
            for position, token in enumerate(tokens, self.lengths[k]):
                block, row = divmod(position, BLOCK)
                rows.append((token, position, int(self.blocks[k, block]) * BLOCK + row))
            self.lengths[k] += len(tokens)
        self.ends = list(accumulate(map(len, sequences)))
        return torch.tensor(rows).T.contiguous()

    def _attend(self, query: Any, caches: Any, out: list[Any]) -> None:
        torch_npu.npu_fused_infer_attention_score.out(
            query, *caches.flatten(3), block_table=self.table, block_size=BLOCK, input_layout="TND",
            actual_seq_lengths=self.ends, actual_seq_lengths_kv=self.lengths, num_heads=HEADS,
            num_key_value_heads=KEY_HEADS, scale=HEAD**-0.5, atten_mask=self.causal, sparse_mode=3,
            out=out,
        )  # fmt: skip

    def _attention(self, query: Any, caches: Any) -> Any:
        """The lengths are numbers, which a graph would keep. So the call is a task group."""
        out = [torch.empty_like(query), query.new_empty(0, dtype=torch.float32)]
        call = partial(self._attend, query, caches, out)
        if not torch.npu.is_current_stream_capturing():
            call()
            return out[0]
        stream, updated = torch.npu.current_stream(), torch.npu.ExternalEvent()
        updated.wait(stream)
        updated.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        call()
        self.groups.append((torch.npu.graph_task_group_end(stream), updated, call))
        return out[0]

    def _forward(self, tokens: Any, positions: Any, slots: Any) -> Any:
        x = self.model["embedding"][tokens]
        for layer, caches in zip(self.model["layers"], self.caches, strict=True):
            normed = torch_npu.npu_rms_norm(x, layer["norms"][0], EPSILON)[0]
            q, k, v = linear(normed, *layer["qkv"]).split(SPLITS, 1)
            q, k = torch_npu.npu_mrope(positions, q, k, self.model["angles"], HEAD)
            q, k, v = (part.unflatten(1, (-1, HEAD)) for part in (q, k, v))
            torch_npu._npu_reshape_and_cache(k, v, *caches, slots.int())
            seen = linear(self._attention(q, caches).flatten(1), *layer["out"])
            normed, _, x = torch_npu.npu_add_rms_norm(seen, x, layer["norms"][1], EPSILON)
            x = x + experts(normed, layer)
        return linear(x, *self.model["head"])

    def prefill(self, prompts: list[list[int]]) -> Any:
        """The logits after each prompt."""
        logits = self._forward(*self._admit(prompts).npu())
        return logits[[end - 1 for end in self.ends]].cpu()

    def decode(self, tokens: list[int]) -> Any:
        """The logits after one more token of each sequence."""
        inputs = self._admit([[token] for token in tokens])
        if self.graph is None:
            self.graph, self.inputs = torch.npu.NPUGraph(), inputs.npu()
            with torch.npu.graph(self.graph):
                self.logits = self._forward(*self.inputs)
        self.inputs.copy_(inputs)
        self.graph.replay()  # each layer waits for its update
        with torch.npu.stream(self.side):
            for group, updated, call in self.groups:
                torch.npu.graph_task_update_begin(self.side, group)
                call()
                torch.npu.graph_task_update_end(self.side)
                updated.record(self.side)
        return self.logits.cpu()


def generate(model: dict[str, Any], prompts: list[list[int]], steps: int) -> Any:
    """Decodes greedily. Gives the logits that chose the tokens: [sequences, steps, vocabulary]."""
    server = Server(model, len(prompts))
    logits = [server.prefill(prompts)]
    while len(logits) < steps:
        logits.append(server.decode(logits[-1].argmax(1).tolist()))
    return torch.stack(logits, 1)


def expected(model: dict[str, Any], prompts: list[list[int]], logits: Any) -> Any:
    """What the plain model gives after the same tokens."""
    pairs = zip(prompts, logits.argmax(2).tolist(), strict=True)
    return torch.stack([plain_logits(model, a + b[:-1])[len(a) - 1 :] for a, b in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=32, choices=range(1, 200), metavar="1..199")
    parser.add_argument("--dtype", default="float16", choices=["float16", "bfloat16", "float32"])
    options = parser.parse_args()
    torch.manual_seed(0)
    model = random_model(getattr(torch, options.dtype))
    prompts = [torch.randint(VOCABULARY, (length,)).tolist() for length in (5, 40, 16, 23)]
    start = time.perf_counter()
    logits = generate(model, prompts, options.steps)
    print(f"{len(prompts)} x {options.steps} tokens in {time.perf_counter() - start:.2f} s")
    plain = expected(model, prompts, logits)
    same = (plain.argmax(2) == logits.argmax(2)).float().mean()
    error = (plain - logits).float().abs().mean() / plain.float().abs().mean()
    print(f"plain PyTorch picks {same:.0%} of the same tokens; the logits differ by {error:.2%}")


if __name__ == "__main__":
    main()
