"""examples/gpt2.py against `transformers`, with the real weights of distilgpt2."""

import gpt2
import numpy as np
import pytest
import torch
import transformers

from aclops.codegen import loader
from aclops.graph import cache

TEXT = (
    "In a small town by the sea, the keeper of the lighthouse wrote down every ship that passed. "
    "After forty years, the notebooks filled 3 rooms, and nobody knew what to do with them. "
)


@pytest.fixture(scope="module")
def folder():
    return gpt2.find(gpt2.MODEL, gpt2.FILES)


@pytest.fixture(scope="module")
def theirs(folder):
    return transformers.GPT2LMHeadModel.from_pretrained(folder).eval()


def encode(folder, text):
    return gpt2.read_tokenizer(folder).encode(text).ids


def test_logits_of_a_prompt_and_through_the_cache(folder, theirs):
    tokens = encode(folder, TEXT * 3)
    with torch.inference_mode():
        want = theirs(torch.tensor([tokens])).logits[0].numpy()
    model = gpt2.GPT2(folder, len(tokens))
    model.cache.fill(np.nan)
    pieces = tokens[:70], tokens[70:71], tokens[71:74], tokens[74:-1], tokens[-1:]
    got = np.concatenate([model.logits(piece) for piece in pieces])
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3)
    with pytest.raises(ValueError, match="room"):
        model.logits([0])


def test_greedy_tokens(folder, theirs):
    model = gpt2.GPT2(folder)
    for text in (TEXT.strip(), "Hello"):
        prompt = encode(folder, text)
        want = theirs.generate(torch.tensor([prompt]), max_new_tokens=40, do_sample=False)
        assert [*prompt, *model.generate(prompt, 40)] == want[0].tolist()


def test_later_tokens_trace_and_compile_nothing(folder, monkeypatch):
    tokens = gpt2.GPT2(folder).generate(encode(folder, "Hello there"), 20)
    next(tokens), next(tokens)
    monkeypatch.setattr(cache, "Tracer", None)
    monkeypatch.setattr(loader, "load", None)
    assert len(list(tokens)) == 18


def test_the_comparison(folder, capsys):
    assert gpt2.main(["Once upon a", "--model", str(folder), "--tokens", "3", "--compare"]) == 0
    shown = capsys.readouterr().out
    assert "Once upon a time" in shown and "identical" in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([""], "the prompt is empty"),
        ([TEXT, "--capacity", "50"], "do not fit the capacity of 50"),
        (["--capacity", "1025"], "from 1 to 1024"),
        (["--tokens", "0"], "the least is 1"),
    ],
)
def test_bad_requests(folder, capsys, arguments, words):
    assert gpt2.main([*arguments, "--model", str(folder)]) == 2
    assert words in capsys.readouterr().err


def test_bad_folders(tmp_path, capsys):
    for path, words in ((tmp_path / "absent", "no folder"), (tmp_path, "lacks config.json")):
        assert gpt2.main(["--model", str(path)]) == 2
        assert words in capsys.readouterr().err
