"""The layers, losses and optimisers against PyTorch, and what Cells do."""

import copy
import math
import pickle
from collections import OrderedDict

import numpy as np
import pytest
import torch
from support.drop_in_mindspore import assert_close, in_both_modes, in_mode, ms, normal

Tensor, Parameter, nn, ops = ms.Tensor, ms.Parameter, ms.nn, ms.ops
T, F = torch.nn, torch.nn.functional
IMAGES, LINES, ROWS = normal(2, 4, 6, 5), normal(2, 4, 6), normal(5, 4)
GROUPS = "[{'params': p[:1], 'lr': 0.2}, {'params': p[1:], 'weight_decay': 0.5}]"
CLASSES = np.array([0, 3, 1, 1, 2])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def flat(result):
    return [t for part in result for t in flat(part)] if isinstance(result, tuple) else [result]


def compare(ours, theirs, *inputs):
    """The outputs, and the gradients of their squares for the first input and the weights."""
    weights = ours.trainable_params()
    others = list(theirs.parameters()) if isinstance(theirs, T.Module) else []
    for k, (weight, other) in enumerate(zip(weights, others, strict=True)):
        weight.set_data(Tensor(normal(*weight.shape, seed=k) / 2))
        other.data = torch.tensor(weight.asnumpy()).reshape(other.shape)
    is_float, tensors = inputs[0].dtype.kind == "f", list(map(Tensor, inputs))
    given = [torch.tensor(x, requires_grad=is_float and not k) for k, x in enumerate(inputs)]
    outputs = flat(theirs(*given))
    gradients = torch.autograd.grad(sum((y * y).sum() for y in outputs), given[:is_float] + others)
    shapes = [tensor.shape for tensor in tensors[:is_float] + weights]
    gradients = [g.reshape(shape) for g, shape in zip(gradients, shapes, strict=True)]
    function = ops.grad(lambda *x: tuple(y * y for y in flat(ours(*x))), 0, weights)
    for value, found in in_both_modes(lambda: (ours(*tensors), function(*tensors))):
        assert_close(flat(value), outputs, 1e-4)
        assert_close(flat(found)[not is_float :], gradients, 2e-3)


@pytest.mark.parametrize(
    ("ours", "theirs", "x"),
    [
        ("Dense(6, 3, activation='relu')", "Sequential(Linear(6, 3), ReLU())", LINES),
        ("Conv2d(4, 6, 3, has_bias=True, group=2)", "Conv2d(4, 6, 3, 1, 1, groups=2)", IMAGES),
        ("BatchNorm2d(4).set_train()", "BatchNorm2d(4)", IMAGES),
        ("Embedding(4, 3)", "Embedding(4, 3)", CLASSES),
        slow("MaxPool2d(2, 2)", "MaxPool2d(2)", IMAGES),
        slow("Conv1d(4, 2, 3, 2, 'pad', 1)", "Conv1d(4, 2, 3, 2, 1, bias=False)", LINES),
        slow("Conv3d(2, 3, 2, 1, 'valid')", "Conv3d(2, 3, 2, bias=False)", IMAGES[None]),
        slow("Conv2dTranspose(4, 2, 4, 2)", "ConvTranspose2d(4, 2, 4, 2, 1, bias=False)", IMAGES),
        slow("Conv2dTranspose(4, 2, 3, 2, 'pad', 1, has_bias=True)",
             "ConvTranspose2d(4, 2, 3, 2, 1)", IMAGES),
        slow("Conv1dTranspose(4, 2, 3, 2, 'valid')",
             "ConvTranspose1d(4, 2, 3, 2, bias=False)", LINES),
        slow("Conv3dTranspose(2, 3, 2, 2, has_bias=True)",
             "ConvTranspose3d(2, 3, 2, 2)", IMAGES[None]),
        slow("BatchNorm1d(4)", "BatchNorm1d(4).eval()", ROWS),
        slow("BatchNorm3d(2).set_train()", "BatchNorm3d(2)", IMAGES[None]),
        slow("LayerNorm([6])", "LayerNorm(6, 1e-7)", LINES),
        slow("GroupNorm(2, 4)", "GroupNorm(2, 4)", IMAGES),
        slow("AvgPool2d(2, 1)", "AvgPool2d(2, 1)", IMAGES),
        slow("MaxPool1d(3, 2)", "MaxPool1d(3, 2)", LINES),
        slow("AvgPool1d(3, 2)", "AvgPool1d(3, 2)", LINES),
        slow("AdaptiveAvgPool2d(2)", "AdaptiveAvgPool2d(2)", IMAGES),
        slow("AdaptiveMaxPool2d((3, 2))", "AdaptiveMaxPool2d((3, 2))", IMAGES),
        slow("AdaptiveAvgPool1d(2)", "AdaptiveAvgPool1d(2)", LINES),
        slow("PReLU(4)", "PReLU(4)", IMAGES),
        slow("GELU()", "GELU('tanh')", ROWS),
        slow("LeakyReLU()", "LeakyReLU(0.2)", ROWS),
        slow("HSwish()", "Hardswish()", ROWS),
        slow("Pad(((0, 0), (0, 0), (1, 2)), 'REFLECT')", "ReflectionPad1d((1, 2))", LINES),
        *(slow(same, same, IMAGES) for same in (
            "ELU(0.5)", "CELU(2.0)", "SiLU()", "LogSigmoid()", "Softmin(1)", "LogSoftmax(1)",
            "Tanhshrink()", "Hardtanh()", "Threshold(0.1, 2.0)", "ReLU6()", "Sigmoid()",
            "ZeroPad2d(1)", "ConstantPad2d((1, 0, 2, 1), 3.0)", "ReflectionPad2d(2)",
            "Unflatten(2, (2, 3))", "Mish()", "Flatten()",
        )),
        *(slow(same, same, LINES) for same in (
            "LSTM(6, 3, 2, batch_first=True, bidirectional=True)", "GRU(6, 3, bidirectional=True)",
            "RNN(6, 3, 2, nonlinearity='relu')",
        )),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_layers(ours, theirs, x):
    compare(eval(f"nn.{ours}"), eval(theirs, dict(vars(T))), x)


ODDS = 1 / (1 + np.exp(-normal(5, 4, seed=3)))


@pytest.mark.parametrize(
    ("ours", "theirs", "target"),
    [
        (nn.SoftmaxCrossEntropyWithLogits(True, "mean"), T.CrossEntropyLoss(), CLASSES),
        (nn.MSELoss(), T.MSELoss(), ODDS),
        slow(nn.SoftmaxCrossEntropyWithLogits(), T.CrossEntropyLoss(reduction="none"),
             ODDS / ODDS.sum(1, keepdims=True)),
        slow(nn.CrossEntropyLoss(Tensor(ODDS[0]), 1, "sum", 0.1),
             T.CrossEntropyLoss(torch.tensor(ODDS[0]), None, 1, None, "sum", 0.1), CLASSES),
        slow(nn.NLLLoss(), T.NLLLoss(), CLASSES),
        slow(nn.L1Loss("sum"), T.L1Loss(reduction="sum"), ODDS),
        slow(nn.RMSELoss(), lambda x, y: F.mse_loss(x, y).sqrt(), ODDS),
        slow(nn.SmoothL1Loss(0.3), T.SmoothL1Loss(reduction="none", beta=0.3), ODDS),
        slow(nn.HuberLoss(delta=0.3), T.HuberLoss(delta=0.3), ODDS),
        slow(nn.SoftMarginLoss(), T.SoftMarginLoss(), ODDS),
        slow(nn.BCELoss(Tensor(ODDS[0]), "mean"), T.BCELoss(torch.tensor(ODDS[0])), ODDS),
        slow(nn.BCEWithLogitsLoss(), T.BCEWithLogitsLoss(), ODDS),
    ],
)  # fmt: skip
def test_losses(ours, theirs, target):
    compare(ours, theirs, 1 / (1 + np.exp(ROWS)), target)


@pytest.mark.exhaustive
def test_a_gradient_penalty():
    layers = [nn.Conv2d(4, 2, 3), nn.Tanh(), nn.MaxPool2d(2), nn.Conv2d(2, 2, 1), nn.AvgPool2d(2)]
    net = nn.SequentialCell(*layers, nn.Sigmoid())
    net.construct = ops.grad(net[:])

    class Twin(T.Sequential):
        def forward(self, x):
            return torch.autograd.grad(super().forward(x).sum(), x, create_graph=True)[0]

    first = T.Conv2d(4, 2, 3, 1, 1, bias=False), T.Tanh(), T.MaxPool2d(2, 1)
    compare(
        net, Twin(*first, T.Conv2d(2, 2, 1, bias=False), T.AvgPool2d(2, 1), T.Sigmoid()), IMAGES
    )


@pytest.mark.exhaustive
def test_lengths_of_sequences():
    layer, x = nn.LSTM(6, 3, batch_first=True, bidirectional=True), Tensor(LINES)
    out, (h, c) = layer(x, None, Tensor([4, 2]))
    short, last = layer(x[1:, :2])
    assert_close((out[1:, :2], h[:, 1:], c[:, 1:]), [t.asnumpy() for t in (short, *last)])
    assert not out[1, 2:].any()


@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Momentum(p, 0.1, 0.9, 0.01)", "SGD(p, 0.1, 0.9, weight_decay=0.01)"),
        ("Adam(p, 0.1, weight_decay=0.01)", "Adam(p, 0.1, weight_decay=0.01)"),
        slow("SGD(p, 0.1, 0.9, 0.1, 0.01)", "SGD(p, 0.1, 0.9, 0.1, 0.01)"),
        slow("SGD(p)", "SGD(p, 0.1)"),
        slow("SGD(p, 0.1, 0.5, nesterov=True)", "SGD(p, 0.1, 0.5, nesterov=True)"),
        slow("Adagrad(p, 0.1, 0.1)", "Adagrad(p, 0.1, initial_accumulator_value=0.1)"),
        slow("Adadelta(p)", "Adadelta(p)"),
        slow("AdaMax(p, 0.1)", "Adamax(p, 0.1)"),
        slow(
            f"Momentum({GROUPS}, 0.1, 0.5)",
            f"SGD({GROUPS}, 0.1, 0.5)",
        ),
    ],
)  # fmt: skip
def test_training_agrees_with_pytorch(ours, theirs, mode):
    net = nn.SequentialCell(nn.Dense(4, 4, Tensor(ROWS[:4]), has_bias=False), nn.BatchNorm1d(4))
    twin = T.Sequential(T.Linear(4, 4, False), T.BatchNorm1d(4))
    twin[0].weight.data = torch.tensor(ROWS[:4])
    for parameter in net.get_parameters():  # these two names would have no weight decay
        parameter.name = parameter.name.replace("gamma", "scale").replace("beta", "shift")
    optimizer = eval(f"nn.{ours}", {"nn": nn, "p": net.trainable_params()})
    other = eval(theirs, {**vars(torch.optim), "p": list(twin.parameters())})
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    with in_mode(mode) as fallbacks:
        for k in range(4):
            x = normal(5, 4, seed=k + 1)
            other.zero_grad()
            (loss := F.mse_loss(twin(torch.tensor(x)), torch.tensor(ODDS))).backward()
            other.step()
            assert_close(step(Tensor(x), Tensor(ODDS)), loss, 1e-4)
    assert not fallbacks
    assert_close(net.trainable_params(), list(twin.parameters()), 1e-4)
    assert_close(net.untrainable_params(), [twin[1].running_mean, twin[1].running_var], 1e-4)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (nn.piecewise_constant_lr([1, 3], [0.5, 0.25]), [0.5, 0.25, 0.25, 0.25]),
        slow(nn.ExponentialDecayLR(1.0, 0.25, 2), [1, 0.5, 0.25, 0.125]),
        slow(nn.CosineDecayLR(0.0, 1.0, 2), [1, 0.5, 0, 0]),
        slow(nn.PolynomialDecayLR(1.0, 0.0, 2, 2.0, True), [1, 0.25, 0, 0.0625]),
        slow(nn.InverseDecayLR(1.0, 1.0, 2, True), [1, 1, 0.5, 0.5]),
        slow(nn.WarmUpLR(1.0, 2), [0, 0.5, 1, 1]),
        slow(nn.natural_exp_decay_lr(1.0, 0.5, 4, 1, 2, True), [1, 1, 1 / math.e, 1 / math.e]),
    ],
)
def test_learning_rates(rate, expected):
    weight, gamma = Parameter([0.0], "w"), Parameter([1.0], "gamma")
    optimizer, decaying = nn.SGD([weight], rate), nn.AdamWeightDecay([gamma], weight_decay=0.5)
    with in_mode(ms.GRAPH_MODE) as fallbacks:
        for total in np.cumsum(expected):
            optimizer((Tensor([-1.0]),)), decaying((Tensor([0.0]),))
            assert_close(weight, [total])
    assert not fallbacks and optimizer.global_step == 4 and gamma == 1


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell(OrderedDict(fc=nn.Dense(4, 4), norm=nn.BatchNorm1d(4)))
        self.heads = nn.CellList()
        self.heads.append(nn.Dense(4, 2, has_bias=False))
        self.scale = Parameter(2.0, "temperature")
        self.again = self.scale

    def construct(self, x):
        return sum(head(self.body(x)) for head in self.heads) * self.scale


NAMES = """temperature body.fc.weight body.fc.bias body.norm.moving_mean body.norm.moving_variance
body.norm.gamma body.norm.beta heads.0.weight"""


def test_a_cell_lists_and_names_what_it_has():
    net = Net()
    assert [parameter.name for parameter in net.get_parameters()] == NAMES.split()
    step = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9))
    assert {*NAMES.split(), "moments.heads.0.weight", "learning_rate"} < set(step.parameters_dict())
    assert not net.training and step.set_train().network.body[1].training
    assert len(net.body[:1]) == 1 and net.body.fc.weight.name == "body.fc.weight"
    assert "(fc): Dense<input_channels=4, output_channels=4, has_bias=True>" in repr(net)
    net.set_train(False)
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        expected = net(Tensor(ROWS)).asnumpy()
        twin.scale.set_data(4.0)
        assert_close((net(Tensor(ROWS)), twin(Tensor(ROWS))), (expected, 2 * expected))


@pytest.mark.exhaustive
def test_to_float():
    net = Net()
    gradient = ops.value_and_grad(net, None, net.trainable_params())
    value, expected = gradient(Tensor(ROWS))
    net.to_float(ms.float16)
    for half, found in in_both_modes(lambda: gradient(Tensor(ROWS))):
        assert half.dtype is ms.float16 and {g.dtype for g in found} == {ms.float32}
        assert_close((half, *found), [t.asnumpy() for t in (value, *expected)], 2e-3)


def test_checkpoints(tmp_path):
    net, other, path = Net(), Net(), tmp_path / "net.ckpt"
    ms.save_checkpoint(net, str(tmp_path / "net"), append_dict={"epoch": 3, "note": "née"})
    found = ms.load_checkpoint(str(path), other)
    assert_close(other(Tensor(ROWS)), net(Tensor(ROWS)).asnumpy(), 0)
    assert (found["epoch"], found["note"], found["temperature"].shape) == (3, "née", ())
    assert (
        ms.load_param_into_net(other, ms.load_checkpoint(path, filter_prefix="body"))
        == (NAMES.split()[1:-1])
    )
    with pytest.raises(RuntimeError, match="weight"):
        ms.load_param_into_net(nn.Dense(3, 3), found)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    with pytest.raises(TypeError):
        ms.save_checkpoint([{"name": "a", "data": object()}], path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == whole
    refused = 0
    for place in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        try:
            ms.load_checkpoint(path)
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > 20


def test_the_bytes_of_a_checkpoint(tmp_path):
    ms.save_checkpoint([{"name": "w", "data": Tensor([1, 2], ms.int8)}], tmp_path / "a.ckpt")
    assert (
        tmp_path / "a.ckpt"
    ).read_bytes() == b"\n\x11\n\x01w\x12\x0c\x08\x02\x12\x04Int8\x1a\x02\1\2"


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, slow(ms.PYNATIVE_MODE)])
def test_lenet_trains(mode):
    import mindspore_lenet

    with in_mode(mode) as fallbacks:
        assert mindspore_lenet.main(150, mode) > 0.8
    assert not fallbacks
