"""Classifies pictures with a ResNet, computing with aclops alone.

    pip install '.[examples]'
    python examples/resnet.py photo.jpg

`--model` is a name on Hugging Face or a folder with config.json and model.safetensors, as timm
saves a ResNet-18 or ResNet-34. Without a picture it classifies a generated pattern. Classes are
printed as their numbers in ImageNet-1k.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from model_files import find
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.numpy import load_file

import aclops

MODEL = "timm/resnet18.a1_in1k"
FILES = ["config.json", "model.safetensors"]


def forward(weights: dict[str, Any], x: Any) -> Any:
    """The logits for (N, 3, H, W). Each norm, sum and ReLU folds into its convolution."""

    def layer(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        filters = weights[f"{conv}.weight"]
        x = aclops.conv2d(x, filters, None, stride, filters.shape[2] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return aclops.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = aclops.max_pool2d(aclops.relu(layer(x, "conv1", "bn1", 2)), 3, 2, 1)
    for stage in range(1, 5):
        names = (f"layer{stage}.{number}" for number in itertools.count())
        for block in itertools.takewhile(lambda name: f"{name}.conv1.weight" in weights, names):
            shrinks = f"{block}.downsample.0.weight" in weights
            y = aclops.relu(layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
            if shrinks:
                x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            x = aclops.relu(layer(y, f"{block}.conv2", f"{block}.bn2") + x)
    return aclops.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


class ResNet:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text())
        if config["architecture"] not in ("resnet18", "resnet34"):
            raise ValueError(f"the model is a {config['architecture']}, not resnet18 or resnet34")
        self.settings = config["pretrained_cfg"]
        arrays = load_file(folder / "model.safetensors")
        self.weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        self._forward = aclops.compile(forward, constants=0)

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._forward(self.weights, images)

    def prepare(self, picture: np.ndarray) -> np.ndarray:
        """From (H, W, 3) bytes to a normalised batch of one: the middle square, resized."""
        side = max(1, round(min(picture.shape[:2]) * self.settings["crop_pct"]))
        top, left = ((length - side) // 2 for length in picture.shape[:2])
        square = picture[None, top : top + side, left : left + side].transpose(0, 3, 1, 2)
        size, x = self.settings["input_size"][1:], aclops.div(square, 255)
        x = aclops.interpolate(x, size, mode="bicubic", antialias=True)
        mean, spread = (np.float32(self.settings[key])[:, None, None] for key in ("mean", "std"))
        return aclops.div(aclops.sub(x, mean), spread)


def read_picture(path: str | None) -> np.ndarray:
    if path is None:
        rows, columns = np.indices((256, 256)) // 32
        return np.repeat(np.uint8(255 * ((rows + columns) % 2))[:, :, None], 3, 2)
    with Image.open(path) as picture:
        return np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pictures", nargs="*")
    parser.add_argument("--model", default=MODEL, help=f"a name or a folder (default: {MODEL})")
    options = parser.parse_args(arguments)
    try:
        model = ResNet(find(options.model, FILES))
        for path in options.pictures or [None]:
            images = model.prepare(read_picture(path))
            odds, classes = aclops.topk(aclops.softmax(model.logits(images)[0], 0), 5)
            found = (f"{k} ({p:.1%})" for k, p in zip(classes, odds, strict=True))
            print(f"{path or 'a chequered pattern'}: {', '.join(found)}")
    except (
        ValueError,
        OSError,
        SafetensorError,
        Image.DecompressionBombError,
        aclops.AclError,
    ) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyError as error:
        print(f"error: the model's files have no {error}", file=sys.stderr)
        return 2
    start = time.perf_counter()
    model.logits(images)
    print(f"{1000 * (time.perf_counter() - start):.1f} ms for a picture, once compiled")
    return 0


if __name__ == "__main__":
    sys.exit(main())
