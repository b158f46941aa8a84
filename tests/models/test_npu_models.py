"""Models of `transformers` on the device npu, against the CPU, with the fallback refused.

Run this file in a process of its own, since the device changes PyTorch for all of it.
"""

import copy
import runpy
from pathlib import Path

import pytest
import torch

from aclops import dropin

dropin.enable()

import transformers as hf  # noqa: E402 (it looks for torch_npu as it is imported)

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
TEXT = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = SIZES | TEXT | {"num_key_value_heads": 2}
GPT2 = TEXT | {"n_embd": 32, "n_layer": 2, "n_head": 4}
IMAGES = {"image_size": 16, "patch_size": 4}
SPEECH = {
    "d_model": 32, "num_mel_bins": 8, "max_source_positions": 8, "decoder_start_token_id": 1,
    "begin_suppress_tokens": None,
} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 64}.items()
}  # fmt: skip


def tokens():
    """The first row is padded on the left, so that a causal model has queries that see no key."""
    ids, mask = torch.randint(3, 64, (2, 8)), torch.ones(2, 8, dtype=torch.int64)
    ids[0, :2] = mask[0, :2] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def pictures():
    return {"pixel_values": torch.randn(4, 3, 16, 16), "labels": torch.tensor([0, 1, 1, 0])}


def spectra():
    return {"input_features": torch.randn(2, 8, 16), "labels": torch.randint(3, 64, (2, 8))}


def waves():
    return {"input_values": torch.randn(2, 200), "labels": torch.randint(3, 64, (2, 4))}


def case(name, inputs, settings, *, is_quick=False):
    marks = () if is_quick else pytest.mark.exhaustive
    return pytest.param(name, inputs, settings, id=name, marks=marks)


EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
MODELS = [
    case("GPT2LMHeadModel", tokens, GPT2, is_quick=True),
    case("LlamaForCausalLM", tokens, DECODER, is_quick=True),
    case(
        "Qwen2MoeForCausalLM", tokens, DECODER | EXPERTS | {"shared_expert_intermediate_size": 64},
        is_quick=True,
    ),
    case("BertForMaskedLM", tokens, SIZES | TEXT, is_quick=True),
    case("ViTForImageClassification", pictures, SIZES | IMAGES, is_quick=True),
    case("ResNetForImageClassification", pictures, STAGES | {"embedding_size": 8}, is_quick=True),
    case("WhisperForConditionalGeneration", spectra, SPEECH | TEXT, is_quick=True),
    case(
        "T5ForConditionalGeneration", tokens,
        TEXT | {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "decoder_start_token_id": 1},
    ),
    case("MixtralForCausalLM", tokens, DECODER | {"num_local_experts": 4, "sliding_window": 4}),
    case("Gemma2ForCausalLM", tokens, DECODER | {"head_dim": 8, "sliding_window": 4}),
    case("BloomForCausalLM", tokens, TEXT | {"hidden_size": 32, "n_layer": 1, "n_head": 4}),
    case("MambaForCausalLM", tokens, TEXT | {"hidden_size": 32, "num_hidden_layers": 1}),
    case("DebertaV2ForMaskedLM", tokens, SIZES | TEXT | {"relative_attention": True}),
    case("ConvNextForImageClassification", pictures, STAGES | {"num_stages": 2}),
    case("MobileNetV2ForImageClassification", pictures, {"depth_multiplier": 0.1}),
    case(
        "SwinForImageClassification", pictures,
        IMAGES | {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 2},
    ),
    case(
        "Wav2Vec2ForCTC", waves,
        SIZES | TEXT | {
            "conv_dim": [8, 8], "conv_stride": [4, 2], "conv_kernel": [8, 3],
            "num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2,
        },
    ),
]  # fmt: skip


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("ACLOPS_TORCH_FALLBACK", "error")


def outcome(model, inputs, device):
    model = copy.deepcopy(model).to(device)
    inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
    loss = model(**inputs).loss
    loss.backward()
    found = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    found |= {"loss": loss, **dict(model.named_buffers())}
    if model.can_generate():
        del inputs["labels"]
        found["tokens"] = model.generate(**inputs, max_new_tokens=4, do_sample=False)
    return {name: tensor.cpu() for name, tensor in found.items()}


@pytest.mark.parametrize(("name", "inputs", "settings"), MODELS)
def test_the_loss_gradients_and_greedy_tokens_are_the_cpus(name, inputs, settings):
    torch.manual_seed(0)
    kind = getattr(hf, name)
    # Dropout draws other numbers on the device, so only ResNet, which has none, is in training.
    model, given = kind(kind.config_class(**settings)).train("ResNet" in name), inputs()
    ours, theirs = outcome(model, given, "npu"), outcome(model, given, "cpu")
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_mixed", [True, False])
@pytest.mark.parametrize(("name", "inputs", "settings"), MODELS)
def test_the_loss_in_bfloat16_is_near_that_in_float32(name, inputs, settings, is_mixed):
    torch.manual_seed(0)
    kind = getattr(hf, name)
    model, given = kind(kind.config_class(**settings)).eval(), inputs()
    exact = model(**given).loss.item()
    dtype = torch.float32 if is_mixed else torch.bfloat16
    given = {k: t.to("npu", dtype if t.is_floating_point() else None) for k, t in given.items()}
    with torch.autocast("npu", torch.bfloat16, enabled=is_mixed):
        loss = model.to("npu", dtype)(**given).loss
    loss.backward()
    assert loss.item() == pytest.approx(exact, rel=0.02)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_a_pipeline_generates_the_cpus_text():
    def text(device):
        generate = hf.pipeline("text-generation", "distilbert/distilgpt2", device=device)
        assert generate.model.device.type == device
        return generate("The meaning of life is", max_new_tokens=12, do_sample=False)

    assert text("npu") == text("cpu")


def test_the_example_fine_tunes_in_bfloat16():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/npu_finetune.py"))
    torch.manual_seed(0)
    model = hf.GPT2LMHeadModel(hf.GPT2Config(**GPT2))
    dtypes = set()
    model.lm_head.register_forward_hook(lambda _, given, logits: dtypes.add(logits.dtype))
    losses = example["fine_tune"](model, torch.randint(3, 64, (2, 8)), 12, 1e-2)
    assert (model.device.type, dtypes) == ("npu", {torch.bfloat16})
    assert losses[-1] < 0.7 * losses[0]
