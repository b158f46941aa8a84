"""llama.cpp's CANN back end on aclops, against its CPU back end. `make test-llama` builds it."""

from contextlib import closing

import numpy as np
import pytest

import aclops
from aclops.bench import gguf_model
from aclops.bench.llama import Model

SHAPE = gguf_model.Shape(
    layers=2, width=128, hidden=352, heads=4, shared_heads=2, words=500, is_tied=False
)
# Against the CPU with the same values in float32, and with the same file. The second is mostly the
# CPU's error: it sums attention in 16 bits, and quantises activations to 8.
TOLERANCES = {"F32": (2e-3, 8e-3), "F16": (2e-3, 8e-3), "Q8_0": (5e-3, 8e-2), "Q4_0": (5e-3, 8e-2)}


@pytest.fixture(scope="module", params=TOLERANCES)
def path(request, tmp_path_factory):
    made = tmp_path_factory.mktemp("llama") / f"{request.param}.gguf"
    gguf_model.write(made, SHAPE, request.param)
    return made


def conversation(path, **settings):
    """Each longer prompt makes ggml replace buffers that its graphs have recorded. The last one
    also takes the cache past 256 tokens, where the shapes of a step change.
    """
    rng = np.random.default_rng(1)
    lengths = [9, 1, 1, 1, 1, 40, 1, 1, 1, 197, 1, 1, 1, 1, 1]
    with closing(Model(path, **settings)) as model:
        return np.array([model.logits(rng.integers(SHAPE.words, size=n).tolist()) for n in lengths])


@pytest.fixture(scope="module")
def exact(path):
    gguf_model.write(wide := path.with_stem("wide"), SHAPE, path.stem, is_widened=True)
    return conversation(wide, is_offloaded=False, flash=False)


@pytest.mark.parametrize("flash", [None, True, False])
def test_the_logits_of_prompts_and_single_tokens(path, exact, flash):
    got, cpu = (conversation(path, is_offloaded=side, flash=flash) for side in (True, False))
    for want, tolerance in zip((exact, cpu), TOLERANCES[path.stem], strict=True):
        errors = np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1)
        assert errors.max() < tolerance


def test_aclops_does_all_products_of_one_side_and_nothing_for_the_other(path):
    def launched(is_offloaded):
        with closing(Model(path, is_offloaded=is_offloaded)) as model, aclops.profile() as profile:
            model.logits(range(64))
        return [event.name for event in profile.events if event.kind == "launch"]

    product = "aclnnWeightQuantBatchMatmulV2" if path.stem.startswith("Q") else "aclnnMm"
    ours = launched(True)
    assert ours.count(product) == 7 * SHAPE.layers + 1
    assert ours.count("aclnnFusedInferAttentionScoreV2") == SHAPE.layers
    assert not launched(False)
