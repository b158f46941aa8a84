import torch
from support.arrays import np_dtype, to_numpy, to_torch
from support.axes import LINES, widened
from support.spec import call, spec

LONG = [((600, 5), 0)]


def forward(make):
    options = {} if make.is_inexact else {"dtype": np_dtype("float32")}
    for shape, dim in LINES + LONG:
        yield call(make(shape), dim, **options)
    yield call(make((40, 3), special=True), 1)


def backward(function):
    def samples(make):
        for shape, dim in LINES + LONG:
            output = to_numpy(function(to_torch(make(shape, -2, 2)), min(dim, 1)))
            yield call(make(shape, -1, 3), output, dim)

    return samples


def gradient(function):
    return widened(
        lambda grad_output, output, dim: function(grad_output, output, dim, output.dtype)
    )


spec("softmax", forward, widened(torch.softmax))
spec("log_softmax", forward, widened(torch.log_softmax))
spec("softmax_backward", backward(torch.softmax), gradient(torch._softmax_backward_data))
spec(
    "log_softmax_backward", backward(torch.log_softmax), gradient(torch._log_softmax_backward_data)
)
