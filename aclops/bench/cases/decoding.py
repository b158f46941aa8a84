"""One decoding step of models with the shapes of distilgpt2 and of SmolLM2-135M."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

import aclops
from aclops.bench import prompts
from aclops.bench.case import CompiledCase, empty, normal

_LAYERS, _HEADS, _WIDTH, _WORDS, _CAPACITY, _POSITION = 6, 12, 768, 50257, 1024, 200
_LINEAR = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}


def _arguments() -> tuple[Any, ...]:
    shapes: dict[str, tuple[int, ...]] = {"ln_f": (_WIDTH,)}
    for layer in range(_LAYERS):
        shapes |= {f"h.{layer}.ln_{k}": (_WIDTH,) for k in (1, 2)}
        shapes |= {f"h.{layer}.{n}": (a * _WIDTH, b * _WIDTH) for n, (a, b) in _LINEAR.items()}
    # Drawing 82 million numbers would take a second, so each tensor repeats a prime count of them.
    pool = normal(100_003) / np.float32(50)
    weights = {"wte.weight": np.resize(pool, (_WORDS, _WIDTH))}
    weights["wpe.weight"] = np.resize(pool[7:], (_CAPACITY, _WIDTH))
    for k, (name, shape) in enumerate(shapes.items()):
        weights[f"{name}.weight"] = np.resize(np.roll(pool, k) + ("ln_" in name), shape)
        weights[f"{name}.bias"] = pool[k : k + shape[-1]].copy()
    cache = empty((_LAYERS, 2, 1, _HEADS, _CAPACITY, _WIDTH // _HEADS))
    cache[..., :_POSITION, :] = normal((_HEADS, _POSITION, _WIDTH // _HEADS))
    return weights, cache, np.array([42]), _POSITION, empty((1, _WORDS))


def _step(weights: dict[str, Any], cache: Any, token: Any, position: int) -> Any:
    def layer(x: Any, name: str) -> Any:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        if "ln_" in name:
            return aclops.layer_norm(x, [_WIDTH], weight, bias)
        return aclops.linear(x, weight.T, bias)

    x = aclops.embedding(weights["wte.weight"], token) + weights["wpe.weight"][position]
    for k in range(_LAYERS):
        qkv = layer(layer(x, f"h.{k}.ln_1"), f"h.{k}.attn.c_attn").reshape(3, 1, _HEADS, 1, -1)
        cache[k, :, :, :, position : position + 1] = qkv[1:]
        mixed = aclops.incre_flash_attention(
            qkv[0], cache[k, 0], cache[k, 1], _HEADS, "BNSD", actual_seq_lengths=[position + 1]
        )
        x = x + layer(mixed.reshape(1, _WIDTH), f"h.{k}.attn.c_proj")
        wide = aclops.gelu(layer(layer(x, f"h.{k}.ln_2"), f"h.{k}.mlp.c_fc"), "tanh")
        x = x + layer(wide, f"h.{k}.mlp.c_proj")
    return aclops.linear(layer(x, "ln_f"), weights["wte.weight"])


def _by_transformers(
    torch: Any, weights: dict[str, Any], cache: Any, token: Any, position: int, _: Any
) -> Callable[[], Any]:
    transformers = import_module("transformers")
    with torch.device("meta"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=_LAYERS)).eval()
    state = {f"transformer.{name}": tensor for name, tensor in weights.items()}
    model.load_state_dict({**state, "lm_head.weight": weights["wte.weight"]}, assign=True)
    past = transformers.DynamicCache()
    for k in range(_LAYERS):
        past.update(*cache[k, ..., :position, :], k)

    def step() -> Any:
        with torch.inference_mode():
            logits = model(token[None], cache=past, use_cache=True).logits
        past.crop(-1)
        return logits

    return step


def _llama_arguments() -> tuple[Any, ...]:
    weights, cache = prompts.model()
    return weights, cache, np.array([42]), _POSITION, empty((1, len(weights["words"])), "bfloat16")


def _llama_by_torch(
    torch: Any, weights: dict[str, Any], cache: Any, token: Any, position: int, _: Any
) -> Any:
    functional, (cos, sin) = torch.nn.functional, weights["angles"][:, position]
    linear, seen = functional.linear, cache[..., : position + 1, :]

    def normed(x: Any, weight: Any) -> Any:
        return functional.rms_norm(x, weight.shape, weight, 1e-5)

    def rotated(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    x = weights["words"][token]
    for layer, (keys, values) in zip(weights["layers"], seen, strict=True):
        y = normed(x, layer["norm1"])
        q, k, v = (linear(y, layer[name]).view(1, -1, 1, len(cos)) for name in "qkv")
        keys[:, :, -1:], values[:, :, -1:] = rotated(k), v
        y = functional.scaled_dot_product_attention(rotated(q), keys, values, enable_gqa=True)
        x = x + linear(y.reshape(1, -1), layer["o"])
        y = normed(x, layer["norm2"])
        y = functional.silu(linear(y, layer["gate"])) * linear(y, layer["up"])
        x = x + linear(y, layer["down"])
    return linear(normed(x, weights["norm"]), weights["words"])


CASES = [
    CompiledCase(
        f"distilgpt2 shapes, one token after {_POSITION}, against transformers",
        "compile",
        _arguments,
        prepared=_by_transformers,
        peer="transformers",
        function=_step,
        constants=(0,),
    ),
    CompiledCase(
        f"SmolLM2-135M shapes in bfloat16, one token after {_POSITION}",
        "compile",
        _llama_arguments,
        torch=_llama_by_torch,
        function=prompts.decoder,
        constants=(0,),
    ),
]
