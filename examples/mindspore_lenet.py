"""Trains LeNet-5 with MindSpore's API, on digits that it draws itself.

python -m aclops run examples/mindspore_lenet.py [--pynative] [--steps N]
"""

import argparse
import time

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn
from mindspore.common.initializer import HeNormal

# The seven segments of a display, as rows and columns, and those that each digit lights.
SEGMENTS = {
    "a": np.s_[0:2, 0:12], "b": np.s_[0:10, 10:12], "c": np.s_[9:19, 10:12],
    "d": np.s_[17:19, 0:12], "e": np.s_[9:19, 0:2], "f": np.s_[0:10, 0:2], "g": np.s_[9:11, 0:12],
}  # fmt: skip
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def batch(rng, size):
    """Noisy images of 32 by 32 pixels with a digit near the middle, and their labels."""
    images = rng.normal(0, 0.2, (size, 1, 32, 32)).astype(np.float32)
    labels = rng.integers(0, 10, size, np.int32)
    for image, label in zip(images, labels, strict=True):
        place = image[0, rng.integers(4, 10) :, rng.integers(7, 14) :]
        for segment in DIGITS[label]:
            place[SEGMENTS[segment]] = 1
    return Tensor(images), Tensor(labels)


class LeNet5(nn.Cell):
    def __init__(self, num_class=10, num_channel=1):
        super().__init__()
        self.conv1 = nn.Conv2d(num_channel, 6, 5, pad_mode="valid", weight_init=HeNormal())
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid", weight_init=HeNormal())
        self.fc1 = nn.Dense(16 * 5 * 5, 120, weight_init=HeNormal())
        self.fc2 = nn.Dense(120, 84, weight_init=HeNormal())
        self.fc3 = nn.Dense(84, num_class)
        self.relu = nn.ReLU()
        self.max_pool2d = nn.MaxPool2d(kernel_size=2, stride=2)
        self.flatten = nn.Flatten()

    def construct(self, x):
        x = self.max_pool2d(self.relu(self.conv1(x)))
        x = self.max_pool2d(self.relu(self.conv2(x)))
        x = self.flatten(x)
        x = self.relu(self.fc1(x))
        x = self.relu(self.fc2(x))
        return self.fc3(x)


def main(steps=300, mode=ms.GRAPH_MODE):
    ms.set_context(mode=mode, device_target="CPU")
    ms.set_seed(1)
    rng = np.random.default_rng(1)

    net = LeNet5()
    loss_fn = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(net.trainable_params(), learning_rate=0.01, momentum=0.9)
    train_net = nn.TrainOneStepCell(nn.WithLossCell(net, loss_fn), optimizer)

    train_net.set_train()
    start = time.perf_counter()
    for step in range(1, steps + 1):
        loss = train_net(*batch(rng, 32))
        if step % 50 == 0:
            print(f"step {step}: loss {loss.asnumpy():.4f}, {time.perf_counter() - start:.1f} s")

    net.set_train(False)
    images, labels = batch(rng, 512)
    accuracy = (net(images).argmax(1) == labels).asnumpy().mean()
    print(f"accuracy on new images: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pynative", action="store_true", help="run eagerly")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    main(options.steps, ms.PYNATIVE_MODE if options.pynative else ms.GRAPH_MODE)
