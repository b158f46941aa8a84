"""The optimisers' formulas, as functions of PyTorch tensors that give the new state."""

import torch


def shrunk(x, amount):
    return x.sign() * (x.abs() - amount).clamp(min=0)


def by_rows(formula, tables):
    """Adds the last argument `indices`. The gradient follows that many tables."""

    def sparse(*arguments):
        *arguments, indices = arguments
        if indices is None:
            return formula(*arguments)
        state, (grad, *settings) = [t.clone() for t in arguments[:tables]], arguments[tables:]
        if grad.shape != (len(indices), *state[0].shape[1:]):
            raise ValueError("the gradient needs a row for each index")
        for row, g in zip(indices.tolist(), grad, strict=True):
            for table, new in zip(
                state, formula(*(t[row] for t in state), g, *settings), strict=True
            ):
                table[row] = new
        return tuple(state)

    return sparse


def adam(x, m, v, g, power1, power2, lr, beta1, beta2, eps, decay=0, nesterov=False):
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
    direction = beta1 * m + (1 - beta1) * g if nesterov else m
    rate = lr * (1 - power2) ** 0.5 / (1 - power1)
    return x - rate * direction / (v.sqrt() + eps) - lr * decay * x, m, v


def adamax(x, m, v, g, power, lr, beta1, beta2, eps):
    m, v = beta1 * m + (1 - beta1) * g, torch.maximum(beta2 * v, g.abs())
    return x - lr / (1 - power) * m / (v + eps), m, v


def adadelta(x, squares, deltas, g, lr, rho, eps):
    x, squares, deltas = (tensor.clone() for tensor in (x, squares, deltas))
    optimiser, x.grad = torch.optim.Adadelta([x], float(lr), float(rho), float(eps)), g
    optimiser.state[x] = {"step": torch.zeros(()), "square_avg": squares, "acc_delta": deltas}
    optimiser.step()
    return x, squares, deltas


def rms_prop(x, squares, velocity, mean, g, lr, decay, momentum, eps):
    squares = decay * squares + (1 - decay) * g**2
    mean = None if mean is None else decay * mean + (1 - decay) * g
    spread = squares if mean is None else squares - mean**2
    velocity = momentum * velocity + lr * g / (spread + eps).sqrt()
    return x - velocity, squares, velocity, mean


def gradient_descent(x, g, lr, l1=0, l2=0):
    return shrunk(x - lr * g, lr * l1) / (1 + lr * l2)


def adagrad(x, squares, g, lr, eps=0, l1=0, l2=0, accumulate=True):
    squares = squares + g**2 if accumulate else squares
    return gradient_descent(x, g / (squares.sqrt() + eps), lr, l1, l2), squares


def sparse_adagrad(x, squares, g, lr, eps, l1, l2, accumulate, indices, coalesce):
    if coalesce:
        indices, places = indices.unique(return_inverse=True)
        g = g.new_zeros(len(indices), *g.shape[1:]).index_add(0, places, g)
    return by_rows(adagrad, 2)(x, squares, g, lr, eps, l1, l2, accumulate, indices)


def adagrad_da(x, sums, squares, g, lr, l1, l2, step):
    sums, squares = sums + g, squares + g**2
    return -lr * shrunk(sums, l1 * step) / (l2 * step * lr + squares.sqrt()), sums, squares


def ftrl(x, squares, linear, g, lr, l1, l2, power, shrinkage=0):
    total = squares + g**2
    linear = linear + g + 2 * shrinkage * x - (total**-power - squares**-power) / lr * x
    return -shrunk(linear, l1) / (total**-power / lr + 2 * l2), total, linear


def momentum(x, velocity, g, lr, momentum, factor=1, nesterov=False):
    velocity = velocity * momentum + g * factor
    return x - lr * (g * factor + momentum * velocity if nesterov else velocity), velocity


def sgd(x, velocity, flag, g, lr, momentum, dampening=0, decay=0, nesterov=False):
    g = g + decay * x
    if momentum != 0:
        velocity = torch.where(flag > 0, g, momentum * velocity + (1 - dampening) * g)
        g, flag = g + momentum * velocity if nesterov else velocity, flag.clamp(max=0)
    return x - lr * g, velocity, flag


def add_sign(x, m, g, lr, alpha, decay, beta):
    m = beta * m + (1 - beta) * g
    return x - lr * (alpha + decay * g.sign() * m.sign()) * g, m


def power_sign(x, m, g, lr, log_base, decay, beta):
    m = beta * m + (1 - beta) * g
    return x - lr * (log_base * decay * g.sign() * m.sign()).exp() * g, m


def lars(x, g, x_squares, g_squares, decay, lr, trust=1e-3, eps=1e-5, clip=False):
    rate = trust * x_squares**0.5 / (g_squares**0.5 + decay * x_squares**0.5 + eps)
    return (min(rate / lr, 1) if clip else rate) * (g + decay * x)
