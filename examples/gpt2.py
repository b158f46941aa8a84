"""Generates text with a GPT-2 model, computing with aclops alone.

    pip install '.[examples]'
    python examples/gpt2.py "The meaning of life is" --tokens 40

`--model` is a name on Hugging Face or a folder with config.json, model.safetensors and
tokenizer.json. `--compare` also runs the `transformers` model, which needs '.[test-models]'.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from model_files import find
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import aclops

MODEL = "distilbert/distilgpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# The settings that this example implements, which are also the defaults.
SETTINGS = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
CAUSAL_FROM_THE_END = 3  # the sparse_mode in which the last query meets the last key


def read_tokenizer(folder: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # it raises nothing narrower
        raise ValueError(f"cannot read {folder / 'tokenizer.json'}: {error}") from error


class GPT2:
    """The model, with a cache of the keys and values of up to `capacity` tokens."""

    def __init__(self, folder: Path, capacity: int | None = None) -> None:
        config = json.loads((folder / "config.json").read_text())
        for name, wanted in SETTINGS.items():
            if config.get(name, wanted) != wanted:
                raise ValueError(f"the model's {name} is {config[name]!r}, but must be {wanted!r}")
        most = config["n_positions"]
        self.capacity = most if capacity is None else capacity
        if not 1 <= self.capacity <= most:
            raise ValueError(f"the capacity is {capacity}, but must be from 1 to {most}")
        self.heads, self.epsilon = config["n_head"], config["layer_norm_epsilon"]
        self.end_of_text = config.get("eos_token_id")
        self.weights = {
            name.removeprefix("transformer."): array.astype(np.float32, copy=False)
            for name, array in load_file(folder / "model.safetensors").items()
        }
        # For each layer, the keys and the values as BNSD, so that a head's lie together.
        shape = config["n_layer"], 2, 1, self.heads, self.capacity, config["n_embd"] // self.heads
        self.cache, self.length = np.empty(shape, np.float32), 0
        # One graph serves every decoding step: the position is bound late.
        self.step = aclops.compile(self._forward, constants=0)

    def _forward(
        self, weights: dict[str, Any], cache: Any, tokens: Any, position: int, last_only: bool
    ) -> Any:
        count = len(tokens)

        def parameters(name: str) -> tuple[Any, Any]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        def norm(x: Any, name: str) -> Any:
            return aclops.layer_norm(x, x.shape[1:], *parameters(name), self.epsilon)

        def linear(x: Any, name: str) -> Any:
            weight, bias = parameters(name)
            return aclops.linear(x, weight.T, bias)

        def attend(x: Any, layer: int) -> Any:
            qkv = linear(x, f"h.{layer}.attn.c_attn").reshape(1, count, 3, self.heads, -1)
            qkv = qkv.transpose(2, 0, 3, 1, 4)
            cache[layer, :, :, :, position : position + count] = qkv[1:]
            mixed = aclops.prompt_flash_attention(
                qkv[0], cache[layer, 0], cache[layer, 1], self.heads, "BNSD",
                sparse_mode=CAUSAL_FROM_THE_END, actual_seq_lengths_kv=[position + count],
            )  # fmt: skip
            return linear(mixed.swapaxes(1, 2).reshape(count, -1), f"h.{layer}.attn.c_proj")

        x = aclops.embedding(weights["wte.weight"], tokens)
        x = x + weights["wpe.weight"][position : position + count]
        for layer in range(len(cache)):
            x = x + attend(norm(x, f"h.{layer}.ln_1"), layer)
            wide = linear(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = x + linear(aclops.gelu(wide, "tanh"), f"h.{layer}.mlp.c_proj")
        return aclops.linear(norm(x[-1:] if last_only else x, "ln_f"), weights["wte.weight"])

    def logits(self, tokens: Sequence[int], *, last_only: bool = False) -> np.ndarray:
        """Appends tokens to those in the cache. Gives a row of logits for each, or for the last."""
        if not 0 < len(tokens) <= self.capacity - self.length:
            free = self.capacity - self.length
            raise ValueError(f"{len(tokens)} tokens came, but the cache has room for 1 to {free}")
        logits = self.step(self.weights, self.cache, np.array(tokens), self.length, last_only)
        self.length += len(tokens)
        return logits

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The likeliest next token, `count` times or up to the end of the text."""
        if not prompt:
            raise ValueError("the prompt is empty")
        if count < 1:
            raise ValueError(f"{count} new tokens are asked for, but the least is 1")
        if len(prompt) + count > self.capacity:
            sizes = f"a prompt of {len(prompt)} tokens and {count} new ones"
            raise ValueError(f"{sizes} do not fit the capacity of {self.capacity}")
        self.length, tokens = 0, prompt
        for _ in range(count):
            tokens = [int(aclops.argmax(self.logits(tokens, last_only=True)))]
            yield tokens[0]
            if tokens[0] == self.end_of_text:
                return


def reference(folder: Path) -> Callable[[Sequence[int], int], list[int]]:
    """The same by `transformers`, with its cache, in a bare loop: that beats its `generate`."""
    import torch
    import transformers

    torch.set_num_threads(aclops.get_num_threads())
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).eval()

    @torch.inference_mode()
    def generate(prompt: Sequence[int], count: int) -> list[int]:
        made, tokens, cache = [], torch.tensor([prompt]), None
        while len(made) < count and model.config.eos_token_id not in made[-1:]:
            result = model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = result.logits.argmax(-1), result.cache
            made.append(int(tokens))
        return made

    return generate


def compare(model: GPT2, folder: Path, prompt: Sequence[int], count: int) -> bool:
    """Times both in turn, and says whether their tokens are the same."""
    sides = {"aclops": model.generate, "transformers": reference(folder)}
    made, rates = {}, dict.fromkeys(sides, 0.0)
    for name in [*sides] * 3:
        time.sleep(0.05)  # lets the other side's threads stop spinning
        start = time.perf_counter()
        made[name] = list(sides[name](prompt, count))
        rates[name] = max(rates[name], len(made[name]) / (time.perf_counter() - start))
    for name, rate in rates.items():
        print(f"{name}: {rate:.1f} tokens per second")
    are_same = made["aclops"] == made["transformers"]
    ratio, threads = rates["aclops"] / rates["transformers"], aclops.get_num_threads()
    print(f"{ratio:.2f} times as fast on {threads} threads, prompt included, best of 3")
    print("The tokens are identical." if are_same else "The tokens DIFFER.")
    return are_same


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default=MODEL, help=f"a name or a folder (default: {MODEL})")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add (default: 40)")
    parser.add_argument("--capacity", type=int, help="of the cache (default: the model's limit)")
    parser.add_argument("--compare", action="store_true", help="time transformers as well")
    options = parser.parse_args(arguments)
    try:
        folder = find(options.model, FILES)
        model = GPT2(folder, options.capacity)
        tokenizer = read_tokenizer(folder)
        prompt = tokenizer.encode(options.prompt).ids
        print(tokenizer.decode([*prompt, *model.generate(prompt, options.tokens)]))
        return int(options.compare and not compare(model, folder, prompt, options.tokens))
    except (ValueError, OSError, ImportError, SafetensorError, aclops.AclError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyError as error:
        print(f"error: the model's files have no {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
