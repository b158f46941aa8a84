"""examples/resnet.py against PyTorch, with the real weights of ResNet-18."""

import numpy as np
import pytest
import resnet
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import aclops


class Block(nn.Module):
    def __init__(self, narrow, wide):
        super().__init__()
        stride = wide // narrow
        self.conv1, self.bn1 = (
            nn.Conv2d(narrow, wide, 3, stride, 1, bias=False),
            nn.BatchNorm2d(wide),
        )
        self.conv2, self.bn2 = nn.Conv2d(wide, wide, 3, 1, 1, bias=False), nn.BatchNorm2d(wide)
        skip = nn.Conv2d(narrow, wide, 1, stride, bias=False), nn.BatchNorm2d(wide)
        self.downsample = nn.Sequential(*skip * (stride > 1))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


@pytest.fixture(scope="module")
def folder():
    return resnet.find(resnet.MODEL, resnet.FILES)


@pytest.fixture(scope="module")
def theirs(folder):
    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    model.relu, model.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for stage, (narrow, wide) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        model.add_module(f"layer{stage}", nn.Sequential(Block(narrow, wide), Block(wide, wide)))
    model.mean, model.flat, model.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model.eval().requires_grad_(False)


def test_logits(folder, theirs):
    model = resnet.ResNet(folder)
    noise = np.random.default_rng(0).standard_normal((2, 3, 197, 230), np.float32)
    for images in (model.prepare(resnet.read_picture(None)), noise):
        want = theirs(torch.from_numpy(images)).numpy()
        for got in (model.logits(images), resnet.forward(model.weights, images)):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-3)
            assert (got.argmax(1) == want.argmax(1)).all()


def test_the_workspace_is_near_the_largest_set_of_live_tensors(folder):
    weights, images = resnet.ResNet(folder).weights, np.zeros((1, 3, 224, 224), np.float32)
    executor = aclops.plan(aclops.compile(resnet.forward, constants=0), weights, images)
    around_the_pooling = 4 * 64 * (112**2 + 56**2)
    assert executor.workspace_size <= 1.25 * around_the_pooling


def test_the_command(folder, tmp_path, capsys):
    Image.new("L", (31, 500), 200).save(tmp_path / "grey.png")
    assert resnet.main([str(tmp_path / "grey.png"), "--model", str(folder)]) == 0
    assert capsys.readouterr().out.count("%") == 5
    (tmp_path / "text.jpg").write_text("no picture")
    for name in ("text.jpg", "absent.png"):
        assert resnet.main([str(tmp_path / name), "--model", str(folder)]) == 2
        assert name in capsys.readouterr().err
