"""Fine-tunes distilgpt2 in bfloat16 on an Ascend NPU. Nothing in it knows of aclops.

pip install '.[torch]' transformers accelerate
python -m aclops run examples/npu_finetune.py --steps 8
"""

from __future__ import annotations

import argparse
import tempfile
from typing import Any

import torch
import torch_npu  # noqa: F401 (it adds the device)
import transformers

PROMPT = "The keeper of the lighthouse"
TEXT = f"{PROMPT} wrote down every ship that passed, for forty years."


def fine_tune(model: Any, rows: Any, steps: int, learning_rate: float) -> list[float]:
    """The loss at each step. `Trainer` moves the model to the NPU."""
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            bf16=True,
            max_steps=steps,
            learning_rate=learning_rate,
            logging_steps=1,
            save_strategy="no",
        )
        data = [{"input_ids": row, "labels": row} for row in rows]
        trainer = transformers.Trainer(model, settings, train_dataset=data)
        trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=8)
    options = parser.parse_args()
    print("Running on", torch.npu.get_device_name())

    writer = transformers.pipeline("text-generation", options.model, device="npu")

    def continuation() -> Any:
        writer.model.eval()
        return writer(PROMPT, max_new_tokens=12, do_sample=False)[0]["generated_text"]

    print("Before:", continuation())
    rows = writer.tokenizer([TEXT], return_tensors="pt").input_ids
    fine_tune(writer.model, rows, options.steps, 2e-4)
    print("After: ", continuation())


if __name__ == "__main__":
    main()
