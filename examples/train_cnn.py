"""Trains a small CNN to tell four shapes apart in noise. Each step is one compiled launch."""

from __future__ import annotations

import itertools
import time
from typing import Any

import numpy as np

import aclops

SIZE, BATCH, EPOCHS, RATE, MOMENTUM = 24, 32, 4, 0.05, 0.9
CHANNELS = (1, 16, 32)
rng = np.random.default_rng(0)

Tensors = dict[str, Any]


def shapes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Discs, rings, frames and crosses, of random size and place, and which each image shows."""
    labels, radius = rng.integers(0, 4, count), rng.uniform(4, 7, (count, 1, 1))
    centres = rng.uniform(8, SIZE - 8, (2, count, 1, 1))
    y, x = np.abs(np.mgrid[:SIZE, :SIZE][:, None] - centres)
    distance, outer = np.hypot(y, x), np.maximum(y, x)
    cross = (np.minimum(y, x) < 1) & (outer < radius)
    drawings = [distance < radius, abs(distance - radius) < 1, abs(outer - radius) < 1, cross]
    images = np.choose(labels[:, None, None], drawings) + rng.normal(0, 0.5, y.shape)
    return images[:, None].astype(np.float32), labels


def initial() -> tuple[Tensors, Tensors]:
    """The weights, and the running statistics of the batch norms."""
    weights, running = {}, {}
    for k, (inputs, outputs) in enumerate(itertools.pairwise(CHANNELS)):
        weights[f"filter{k}"] = rng.normal(0, (2 / 9 / inputs) ** 0.5, (outputs, inputs, 3, 3))
        weights[f"scale{k}"], weights[f"shift{k}"] = np.ones(outputs), np.zeros(outputs)
        running[f"mean{k}"], running[f"variance{k}"] = np.zeros(outputs), np.ones(outputs)
    weights["head"], weights["bias"] = rng.normal(0, 0.1, (4, CHANNELS[-1])), np.zeros(4)
    weights, running = ({n: a.astype(np.float32) for n, a in d.items()} for d in (weights, running))
    return weights, running


def scores(weights: Tensors, running: Tensors, x: Any, training: bool) -> Any:
    for k in range(len(CHANNELS) - 1):
        x = aclops.conv2d(x, weights[f"filter{k}"], padding=1)
        statistics = running[f"mean{k}"], running[f"variance{k}"]
        x = aclops.batch_norm(x, *statistics, weights[f"scale{k}"], weights[f"shift{k}"], training)
        x = aclops.max_pool2d(aclops.relu(x), 2)
    return aclops.linear(x.mean((2, 3)), weights["head"], weights["bias"])


def loss(weights: Tensors, running: Tensors, images: Any, labels: Any) -> Any:
    return aclops.cross_entropy(scores(weights, running, images, True), labels)


@aclops.compile
def step(weights: Tensors, velocity: Tensors, running: Tensors, batch: Any, rate: float) -> Any:
    """Updates the three dicts in place. The rate is bound at launch, so it may change freely."""
    value, gradients = aclops.value_and_grad(loss)(weights, running, *batch)
    for name, gradient in gradients.items():
        velocity[name][...] = MOMENTUM * velocity[name] + gradient
        weights[name] -= rate * velocity[name]
    return value


@aclops.compile
def predict(weights: Tensors, running: Tensors, images: Any) -> Any:
    return aclops.argmax(scores(weights, running, images, False), 1)


def main() -> None:
    (images, labels), (held_out, answers) = shapes(64 * BATCH), shapes(512)
    weights, running = initial()
    velocity = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for epoch in range(EPOCHS):
        losses, seconds = [], []
        batches = rng.permutation(len(images)).reshape(-1, BATCH)
        for k, chosen in enumerate(batches):
            batch = images[chosen], labels[chosen]
            rate = RATE * (1 - (epoch + k / len(batches)) / EPOCHS)
            start = time.perf_counter()
            losses.append(step(weights, velocity, running, batch, rate))
            seconds.append(time.perf_counter() - start)
        if not epoch:
            print(f"The first step, which traces and compiles, took {seconds[0]:.2f} s.")
        accuracy = np.mean(predict(weights, running, held_out) == answers)
        print(
            f"epoch {epoch + 1}: loss {np.mean(losses):.3f}, held-out accuracy {accuracy:6.1%}, "
            f"{1e3 * np.median(seconds):.2f} ms per step of {BATCH} images"
        )


if __name__ == "__main__":
    main()
