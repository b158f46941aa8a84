"""The operators under MindSpore's layers and losses."""

import numpy as np
import torch
import torch.nn.functional as F
from support import layers
from support.arrays import to_torch
from support.exact import exact, gradients
from support.spec import call, spec


def backward_samples(samples, forward):
    """A gradient of the result's shape, before the same arguments."""

    def with_gradient(make):
        for given in samples(make):
            try:
                shape = exact(forward)(*to_torch(given.args)).shape
            except ValueError:
                continue
            yield call(make(tuple(shape), -1, 1), *given.args)

    return with_gradient


def backward(forward, count=1):
    def reference(grad, *args):
        found = gradients(lambda *inputs: forward(*inputs, *args[count:]), args[:count], grad)
        return found if count > 1 else found[0]

    return exact(reference)


def convolutions(make):
    x, w = make((2, 4, 7, 8), -1, 1), make((4, 2, 2, 3), -1, 1)
    yield call(x, w, (2, 1), (0, 3), (1, -1), (1, 2), False, 2)
    yield call(x, w, (2, 1), (1, 0), (-2, 3), (1, 1), True, 2)


def averages(make):
    x = make((2, 3, 7, 8))
    yield call(x, (2, 3), (2, 2), (0, 2), (1, 0), True, False)
    yield call(x, (2, 3), (2, 2), (3, 0), (0, 1), True, True)


def maxima(make):
    x = make((2, 3, 7, 8))
    yield call(x, (2, 3), (2, 2), (0, 2), (1, 0), True, True)
    yield call(x, (2, 3), (2, 2), (0, 3), (1, 0))


def maxima_backward(make):
    x, *window, _ = next(maxima(make)).args
    _, indices = exact(layers.max_pool)(to_torch(x), *window, True)
    yield call(make(tuple(indices.shape)), x, indices.numpy(), *window)


def resizes(make):
    x = make((2, 3, 7, 8))
    yield call(x, (5, 15), "nearest", True)
    yield call(x, (9, 5), "bilinear")
    yield call(x, (9, 5), "bilinear", True, True)


def responses(make):
    yield call(make((2, 5, 37)), 4, 0.3, 0.75, 2.0)
    yield call(make((2, 5, 0)), 4)
    if make.dtype == np.float32:
        yield call(make((2, 9, 37)), 13, 0.3, 0.6)


def moments(make):
    for shape, trailing in [((37,), 1), ((3, 37), 1), ((37,), 2)][: 3 if make.dtype == "f" else 1]:
        yield call(make((2, 3, 37)), (3, 37)[-trailing:], make(shape), make(shape))


def mirrors(make):
    for symmetric in (False, True):
        yield call(make((2, 3, 9)), (8, 1, 0, 0, 1, 1 + symmetric), symmetric)
    yield call(make((2, 3)), (0, 3))


def lookups(make):
    yield call(make((5, 3, 2)), np.array([[4, 0, 2], [7, 6, -1]], np.int32), 2)
    yield call(make((5,)), np.array([0, 5, -1, -(2**63), 2**63 - 1, 3]), -1)


def lstms(make):
    weight, states = make((12, 28), -0.5, 0.5), [make((2, 7), -1, 1) for _ in "hc"]
    yield call(make((3, 2, 5), -2, 2), weight, make((28,), -1, 1), *states, 0.5, 0.6)


def grus(make):
    x, h, bias = make((3, 2, 5), -2, 2), make((2, 7), -1, 1), make((21,), -1, 1)
    weights = [make((rows, 21), -0.5, 0.5) for rows in (5, 7)]
    yield call(x, *weights, None, bias, h, "zrh", False, 0.4)


def sparse(sequences):
    places = [(n, k) for n, labels in enumerate(sequences) for k in range(len(labels))]
    return np.array(places).reshape(-1, 2), np.concatenate(sequences).astype(np.int32)


def alignments(make):
    labels = sparse([[1, 1, 0, 2, 2, 1, 0, 0, 2], [], [2, 0, 3, 3]])
    yield call(make((13, 3, 4), -2, 2), *labels, np.array([13, 2, 5], np.int32))
    yield call(make((13, 3, 4), -2, 2), *labels, np.array([8, 2, 5], np.int32))


def decodings(make):
    for merges in (True, False):
        yield call(make((9, 3, 3)), np.array([9, 0, 5], np.int32), merges)


def transducers(make):
    lengths = np.array([[4, 1, 3], [9, 2, 0]], np.int32)
    yield call(make((3, 4, 10, 5), -2, 2), make.index((3, 9), 5, "int32"), *lengths, 2)


def pooled(x, indices, *window):
    shape = layers.max_pool(x, *window)[0].shape
    return x.flatten(2).gather(2, indices.flatten(2).long()).reshape(shape)


spec("asymmetric_convolution", convolutions, exact(layers.convolution))
spec(
    "asymmetric_convolution_backward",
    backward_samples(convolutions, layers.convolution),
    backward(layers.convolution, 2),
)
spec("asymmetric_avg_pool", averages, exact(layers.avg_pool))
spec(
    "asymmetric_avg_pool_backward",
    backward_samples(averages, layers.avg_pool),
    backward(layers.avg_pool),
)
spec("asymmetric_max_pool", maxima, exact(layers.max_pool))
spec(
    "asymmetric_max_pool_backward",
    maxima_backward,
    backward(pooled),
    slack=2,
)
spec("resize_image", resizes, exact(layers.resize))
spec("resize_image_backward", backward_samples(resizes, layers.resize), backward(layers.resize))
spec("local_response_norm", responses, exact(F.local_response_norm))
spec("layer_norm_moments", moments, exact(layers.layer_norm, statistics=(1, 2)))
spec("mirror_pad", mirrors, layers.mirror_pad, slack=0)
spec("embedding_lookup", lookups, layers.embedding_lookup, slack=0)
spec("dynamic_rnn", lstms, exact(layers.lstm))
spec("dynamic_gru", grus, exact(layers.gru))
spec("l2_loss", lambda make: [call(make((5, 67)))], exact(lambda x: torch.sum(x * x) / 2))
spec("sparse_ctc_loss", alignments, exact(layers.ctc_loss), slack=4)
spec("ctc_greedy_decode", decodings, exact(layers.greedy_decode))
spec("rnnt_loss", transducers, exact(layers.rnnt_loss), slack=4)
