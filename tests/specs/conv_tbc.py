import torch
from support.spec import call, spec

# T, B, Cin, Cout, K, pad: tiny, empty, with edges on every side, deep, and with many taps.
SHAPES = [
    (1, 1, 1, 1, 1, 0),
    (5, 0, 3, 4, 2, 0),
    (4, 2, 3, 0, 2, 1),
    (9, 3, 5, 7, 3, 4),
    (70, 8, 16, 32, 3, 1),
    (67, 5, 37, 83, 4, 0),
    (11, 2, 410, 19, 2, 1),
    (40, 3, 6, 9, 35, 2),
]


def forward(make):
    for t, b, cin, cout, k, pad in SHAPES:
        yield call(make((t, b, cin), -1, 1), make((k, cin, cout), -1, 1), make((cout,)), pad)
    yield call(make((6, 2, 3)), make((2, 3, 4)), make((4,), dtype="float32"), 1)
    yield call(make((6, 2, 3), -1, 1), make((2, 3, 4), -1, 1), make((4,), dtype="float16"), 1)


def backward(make):
    for given in forward(make):
        x, w, _, pad = given.args
        yield call(
            make((len(x) + 2 * pad - len(w) + 1, x.shape[1], w.shape[2]), -1, 1), *given.args
        )


def conv_tbc(x, w, bias, pad):
    padded = torch.nn.functional.pad(x.double(), (0, 0, 0, 0, pad, pad))
    windows = padded.unfold(0, len(w), 1)
    return (torch.einsum("tbik,kio->tbo", windows, w.double()) + bias.double()).to(x.dtype)


def conv_tbc_backward(grad, x, w, bias, pad):
    inputs = [tensor.double().requires_grad_() for tensor in (x, w, bias)]
    grads = torch.autograd.grad(conv_tbc(*inputs, pad), inputs, grad.double())
    return tuple(g.to(tensor.dtype) for g, tensor in zip(grads, (x, w, bias), strict=True))


spec("conv_tbc", forward, conv_tbc)
spec("conv_tbc_backward", backward, conv_tbc_backward)
