"""llama.cpp on aclops, through its CANN back end, beside its own CPU back end."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from aclops.bench import gguf_model
from aclops.bench.compare import race
from aclops.codegen.threads import get_num_threads
from aclops.core.dtypes import Array

KINDS = "F16", "Q8_0", "Q4_0"
_PROMPT, _DECODED, _CONTEXT = 128, 16, 512
_NO_DEVICES = (ctypes.c_void_p * 1)()


def is_available() -> bool:
    """Whether llama-cpp-python is installed, with the CANN back end."""
    if not (find_spec("llama_cpp") and find_spec("gguf")):
        return False
    return hasattr(import_module("llama_cpp").llama_cpp._lib, "ggml_backend_cann_reg")


class Model:
    """With llama.cpp's defaults. Its class `Llama` will not do for the CPU: that cannot hide a
    device, whose host memory then takes the place of the CPU's repacked weights.
    """

    def __init__(self, path: Path, *, is_offloaded: bool, flash: bool | None = None) -> None:
        self._api = api = import_module("llama_cpp")
        import_module("llama_cpp._logger").set_verbose(False)
        api.llama_backend_init()
        settings = api.llama_model_default_params()
        settings.n_gpu_layers = -1 if is_offloaded else 0
        if not is_offloaded:
            settings.devices = ctypes.addressof(_NO_DEVICES)
        self._model = api.llama_model_load_from_file(bytes(path), settings)
        if not self._model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        settings = api.llama_context_default_params()
        settings.n_ctx = _CONTEXT
        settings.n_threads = settings.n_threads_batch = get_num_threads()
        if flash is not None:
            settings.flash_attn_type = int(flash)
        self._context = api.llama_init_from_model(self._model, settings)
        if not self._context:
            raise RuntimeError(f"llama.cpp cannot make a context for {path}")
        self._words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self._model))

    def logits(self, tokens: Sequence[int]) -> Array:
        """Those after the last of these tokens, which follow the earlier ones."""
        api, given = self._api, (ctypes.c_int32 * len(tokens))(*tokens)
        if status := api.llama_decode(self._context, api.llama_batch_get_one(given, len(tokens))):
            raise RuntimeError(f"llama_decode gave {status}")
        found = api.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(found, (self._words,)).copy()

    def rewind(self, length: int) -> None:
        """Forgets all tokens but the first so many."""
        self._api.llama_memory_seq_rm(self._api.llama_get_memory(self._context), 0, length, -1)

    def close(self) -> None:
        self._api.llama_free(self._context)
        self._api.llama_model_free(self._model)


def _prompt(model: Model) -> Array:
    model.rewind(0)
    return model.logits(range(_PROMPT))


def _decode(model: Model) -> Array:
    model.rewind(_PROMPT)
    return [model.logits([token]) for token in range(_DECODED)][-1]


def _race(path: Path, rounds: int) -> Iterator[tuple[str, float, float]]:
    works: dict[str, Any] = {"prompt": (_prompt, _PROMPT), "decoding": (_decode, _DECODED)}
    with (
        closing(Model(path, is_offloaded=True)) as ours,
        closing(Model(path, is_offloaded=False)) as theirs,
    ):
        for name, (work, tokens) in works.items():
            got, want = work(ours), work(theirs)
            # The CPU rounds the activations of a quantised product to 8 bits.
            if not np.linalg.norm(got - want) <= 0.1 * np.linalg.norm(want):
                raise RuntimeError(f"the logits of {path.name} differ from the CPU's")
            times = race({"aclops": partial(work, ours), "cpu": partial(work, theirs)}, rounds)
            yield name, tokens / times["aclops"], tokens / times["cpu"]


def rates(rounds: int) -> Iterator[tuple[str, float, float]]:
    """For a model like SmolLM2-135M: what ran, and the tokens a second of aclops and of the CPU."""
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            gguf_model.write(path := Path(folder, f"{kind}.gguf"), gguf_model.SMOLLM2_135M, kind)
            for name, ours, theirs in _race(path, rounds):
                yield f"{kind}, {name}", ours, theirs
