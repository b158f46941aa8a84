"""A compiled decoder with the shapes of SmolLM2-135M, on prompts of new lengths."""

from __future__ import annotations

import itertools
import mmap
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import aclops
from aclops.bench.case import normal

_WIDTH, _HIDDEN, _HEAD, _SHARED, _WORDS, _CAPACITY = 576, 1536, 64, 192, 49152, 512
_SHAPES = {
    "q": (_WIDTH, _WIDTH), "k": (_SHARED, _WIDTH), "v": (_SHARED, _WIDTH), "o": (_WIDTH, _WIDTH),
    "gate": (_HIDDEN, _WIDTH), "up": (_HIDDEN, _WIDTH), "down": (_WIDTH, _HIDDEN),
    "norm1": (_WIDTH,), "norm2": (_WIDTH,),
}  # fmt: skip


def _heads(x: Any) -> Any:
    return x.reshape(1, len(x), -1, _HEAD).transpose(0, 2, 1, 3)


def decoder(weights: dict[str, Any], cache: Any, tokens: Any, position: int | None = None) -> Any:
    """The logits after the last token: of a prompt, or of one token at a position."""
    length = len(tokens)
    span = slice(length) if position is None else slice(position, position + 1)
    cos, sin = weights["angles"][:, None, None, span]

    def normed(x: Any, weight: Any) -> Any:
        return aclops.rms_norm(x, [_WIDTH], weight, 1e-5)

    x = aclops.embedding(weights["words"], tokens)
    for number, layer in enumerate(weights["layers"]):
        y = normed(x, layer["norm1"])
        q, k, v = (_heads(aclops.linear(y, layer[name])) for name in "qkv")
        q, k = (aclops.rotary_position_embedding(each, cos, sin) for each in (q, k))
        cache[number, 0, :, :, span], cache[number, 1, :, :, span] = k, v
        if position is None:
            y = aclops.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        else:
            y = aclops.incre_flash_attention(
                q, cache[number, 0], cache[number, 1], _WIDTH // _HEAD, "BNSD",
                num_key_value_heads=_SHARED // _HEAD, actual_seq_lengths=[position + 1],
            )  # fmt: skip
        x = x + aclops.linear(y.transpose(0, 2, 1, 3).reshape(length, _WIDTH), layer["o"])
        y = normed(x, layer["norm2"])
        y = aclops.silu(aclops.linear(y, layer["gate"])) * aclops.linear(y, layer["up"])
        x = x + aclops.linear(y, layer["down"])
    return aclops.linear(normed(x[-1:], weights["norm"]), weights["words"])


def model(layers: int = 30) -> tuple[dict[str, Any], Any]:
    """Its bfloat16 weights, and a cache that is full."""
    pool = (normal(100_003) / 50).astype(ml_dtypes.bfloat16)
    starts = itertools.count()

    def drawn(*shape: int) -> Any:
        return np.resize(pool[next(starts) :], shape)

    weights = {
        "words": drawn(_WORDS, _WIDTH), "norm": drawn(_WIDTH), "angles": drawn(2, _CAPACITY, _HEAD),
        "layers": [{name: drawn(*shape) for name, shape in _SHAPES.items()} for _ in range(layers)],
    }  # fmt: skip
    return weights, drawn(layers, 2, 1, _SHARED // _HEAD, _CAPACITY, _HEAD)


def prompter(layers: int = 30) -> Callable[[int], Any]:
    """A function that runs the decoder on a prompt of a given length."""
    given, compiled = model(layers), aclops.compile(decoder, constants=0)
    return lambda length: compiled(*given, np.arange(length))


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def new_lengths() -> tuple[float, float, float]:
    """For a prompt: the seconds of a new length, those of a known one, and the bytes it adds."""
    lengths, small, run = range(17, 26), prompter(1), prompter()
    for length in lengths:
        small(length)  # loads the kernels
    run(lengths[0])

    def seconds(length: int) -> float:
        start = time.perf_counter()
        run(length)
        return time.perf_counter() - start

    before = _resident_bytes()
    new, known = (statistics.mean(map(seconds, lengths[1:])) for _ in range(2))
    return new, known, (_resident_bytes() - before) / len(lengths[1:])
