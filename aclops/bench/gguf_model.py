"""Writes a Llama with random weights and no tokenizer, as a GGUF file for llama.cpp."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

_BLOCK, _BLOCKS = 32, 10_007


class Shape(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    shared_heads: int  # of the keys and values
    words: int
    is_tied: bool  # the embeddings are the output's weight too


SMOLLM2_135M = Shape(30, 576, 1536, 9, 3, 49152, is_tied=True)


def write(path: Path, shape: Shape, kind: str, *, is_widened: bool = False) -> None:
    """`kind` is that of all matrices: F32, F16, Q8_0 or Q4_0. Widened, they are stored as F32."""
    import gguf

    rng, raw_type = np.random.default_rng(0), gguf.GGMLQuantizationType[kind]
    # Quantising is slow, so the matrices are drawn from a stock of blocks.
    values = rng.standard_normal((_BLOCKS, _BLOCK)) / shape.width**0.5
    stock = gguf.quantize(values.astype(np.float32), raw_type)
    if is_widened:
        stock, raw_type = gguf.dequantize(stock, raw_type), gguf.GGMLQuantizationType.F32
    writer = gguf.GGUFWriter(path, "llama")

    def matrix(name: str, rows: int, columns: int) -> None:
        blocks = stock[rng.integers(_BLOCKS, size=(rows, columns // _BLOCK))]
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=raw_type)

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", rng.uniform(0.5, 1.5, shape.width).astype(np.float32))

    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape.words)
    writer.add_context_length(2048)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.shared_heads)
    writer.add_layer_norm_rms_eps(1e-5)

    width, shared = shape.width, shape.width // shape.heads * shape.shared_heads
    matrix("token_embd", shape.words, width)
    for layer in (f"blk.{number}" for number in range(shape.layers)):
        norm(f"{layer}.attn_norm")
        for name, rows in (("q", width), ("k", shared), ("v", shared), ("output", width)):
            matrix(f"{layer}.attn_{name}", rows, width)
        norm(f"{layer}.ffn_norm")
        matrix(f"{layer}.ffn_gate", shape.hidden, width)
        matrix(f"{layer}.ffn_up", shape.hidden, width)
        matrix(f"{layer}.ffn_down", width, shape.hidden)
    norm("output_norm")
    if not shape.is_tied:
        matrix("output", shape.words, width)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
