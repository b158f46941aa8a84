"""The compiled decoder of `prompts`, beside one read of its weights, and beside llama.cpp."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import aclops
from aclops.bench import gguf_model, llama, prompts, reading
from aclops.bench.compare import race

POSITION, PROMPT = 200, 256
_STEP = "a decoding step of SmolLM2-135M's shapes"
Row = tuple[str, float, str, float]


def _runner() -> tuple[Callable[..., Any], int]:
    """A function of the tokens and the position, and the bytes of the weights."""
    weights, cache = prompts.model()
    arrays = [weights["words"], *(w for layer in weights["layers"] for w in layer.values())]
    compiled = aclops.compile(prompts.decoder, constants=0)
    return partial(compiled, weights, cache), sum(array.nbytes for array in arrays)


def against_reading(rounds: int) -> Row:
    run, size = _runner()
    step = partial(run, np.array([42]), POSITION)
    ours, *limits = race({"aclops": step, **reading.readers(size)}, rounds).values()
    return _STEP, ours, "reading its weights", min(limits)


def against_llama_cpp(rounds: int) -> Iterator[Row]:
    """Its model has the same shapes and other values, in float16, which every CPU converts."""
    run, _ = _runner()
    with tempfile.TemporaryDirectory() as folder:
        gguf_model.write(path := Path(folder, "model.gguf"), gguf_model.SMOLLM2_135M, "F16")
        with closing(llama.Model(path, is_offloaded=False)) as peer:

            def theirs(tokens: Any, position: int = 0) -> Any:
                peer.rewind(position)
                return peer.logits(tokens.tolist())

            works: dict[str, list[Any]] = {
                f"a prompt of {PROMPT} for SmolLM2-135M's shapes": [np.arange(PROMPT)],
                _STEP: [np.array([42]), POSITION],
            }
            for name, given in works.items():
                sides = {"aclops": partial(run, *given), "peer": partial(theirs, *given)}
                ours, other = race(sides, rounds).values()
                yield name, ours, "llama.cpp", other
