"""Trains a small network on several processes: `mpiexec -n 4 python examples/data_parallel.py`.

Each rank takes its share of the batch, and one all-reduce a step sums the gradients. The result is
compared with that of one process on the whole batch. It also runs without `mpiexec`.
"""

import numpy as np

import aclops
from aclops import acl, hccl

SAMPLES, FEATURES, HIDDEN, STEPS, RATE = 256, 8, 32, 100, 0.2
FP32, SUM = hccl.HCCL_DATA_TYPE_FP32, hccl.HCCL_REDUCE_SUM


def check(status):
    if status:
        raise RuntimeError(acl.aclGetRecentErrMsg())


def loss(weights, x, y):
    """This share of the mean over the whole batch, so shares of any size add up."""
    first = weights[: FEATURES * HIDDEN].reshape(FEATURES, HIDDEN)
    second = weights[FEATURES * HIDDEN :].reshape(HIDDEN, 1)
    error = aclops.tanh(x @ first) @ second - y
    return aclops.sum(error * error) / SAMPLES


loss_and_gradient = aclops.value_and_grad(loss)


def train(comm):
    """The weights, as one vector, and the loss before each step."""
    rank, size = hccl.HcclGetRankId(comm)[0], hccl.HcclGetRankSize(comm)[0]
    data = np.random.default_rng(0)
    x = data.standard_normal((SAMPLES, FEATURES), np.float32)
    y = np.tanh(x[:, :1] - x[:, 1:2] / 2)
    x, y = x[rank::size], y[rank::size]

    # Nothing below waits for anything until the end: the stream keeps the order.
    stream, losses = aclops.Stream(), []
    weights = 0.2 * np.random.default_rng(rank).standard_normal((FEATURES + 1) * HIDDEN, np.float32)
    check(hccl.HcclBroadcast(weights, weights.size, FP32, 0, comm, stream))
    for _ in range(STEPS):
        value, gradient = loss_and_gradient(weights, x, y, stream=stream)
        check(hccl.HcclAllReduce(gradient, gradient, gradient.size, FP32, SUM, comm, stream))
        check(hccl.HcclAllReduce(value, value, 1, FP32, SUM, comm, stream))
        aclops.sub(weights, gradient, alpha=RATE, out=weights, stream=stream)
        losses.append(value)
    stream.synchronize()
    return weights, losses


def main():
    world = hccl.world()
    weights, losses = train(world)
    if hccl.HcclGetRankId(world)[0] == 0:
        (alone,), _ = hccl.HcclCommInitAll(1, [0])
        difference = abs(weights - train(alone)[0]).max()
        print(f"{hccl.HcclGetRankSize(world)[0]} ranks: loss {losses[0]:.4f} to {losses[-1]:.4f}")
        print(f"The weights differ from those of one process by at most {difference:.1e}")


if __name__ == "__main__":
    main()
