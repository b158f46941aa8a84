import numpy as np
import torch
from support.exact import exact
from support.spec import call, spec

SHAPES = [(5, 67), (), (0, 3), (41, 333)]
# The learning rate, both betas, the weight decay and eps. Every dtype holds them exactly.
SETTINGS = 0.25, 0.75, 0.875, 0.125, 2.0**-10


def state(make, shape):
    return make(shape), make(shape, -1, 1), make(shape, 0.1, 2)


def adam_v2(make):
    for k, shape in enumerate(SHAPES):
        greatest, step = make(shape, 0.1, 2) if k == 0 else None, np.array([k], np.float32)
        yield call(*state(make, shape), greatest, make(shape), step, *SETTINGS, k == 0, k == 1)
    yield call(*state(make, shape), None, make((3,)), step, *SETTINGS, False, False)


def adam_step(p, m, v, greatest, grad, step, lr, beta1, beta2, decay, eps, amsgrad, maximize):
    optimiser = torch.optim.AdamW([p], lr, (beta1, beta2), eps, decay, amsgrad, maximize=maximize)
    p.grad = grad
    optimiser.state[p] = {"step": step.reshape(()), "exp_avg": m, "exp_avg_sq": v}
    optimiser.state[p]["max_exp_avg_sq"] = greatest
    optimiser.step()
    return p, m, v, greatest


def adam(make):
    lr, beta1, beta2, decay, eps = SETTINGS
    for k, shape in enumerate(SHAPES[:3]):
        numbers = beta1**k, beta2**k, lr, decay, beta1, beta2, eps
        settings = (np.array([number], make.dtype) for number in numbers)
        yield call(*state(make, shape), *settings, make(shape), None, False, k == 1)


def adam_from_tensors(p, m, v, power1, power2, lr, decay, beta1, beta2, eps, grad, _, *flags):
    step, settings = (
        (power1.log() / beta1.log()).round(),
        map(float, (lr, beta1, beta2, decay, eps)),
    )
    return adam_step(p, m, v, None, grad, step, *settings, *flags)[:3]


def sgd(make):
    def lists(count):
        return [[make(shape) for shape in SHAPES if count == 2 or all(shape)] for _ in range(count)]

    scale = np.array([4], np.float32)
    yield call(*lists(3), scale, 0.1, 0.9, 0.3, 0.0, True, False, False)
    yield call(*lists(3), None, 0.0, 0.9, 0.3, 0.2, False, True, False)
    yield call(*lists(3), None, 0.1, 0.9, 0.3, 0.2, False, False, True)
    yield call(*lists(2), None, None, 0.1, 0.0, 0.3, 0.0, False, False, False)


def sgd_step(
    params, grads, buffers, scale, decay, momentum, lr, dampening, nesterov, maximize, first
):
    optimiser = torch.optim.SGD(params, lr, momentum, dampening, decay, nesterov, maximize=maximize)
    grads = grads if scale is None else [grad / scale[0] for grad in grads]
    for k, param in enumerate(params):
        param.grad = grads[k].clone()
        optimiser.state[param]["momentum_buffer"] = buffers[k] if buffers and not first else None
    optimiser.step()
    return params, grads, buffers and [optimiser.state[p]["momentum_buffer"] for p in params]


def scales(make):
    for tracker, found in [(0, 0), (2, 0), (2, 1)]:
        given = make((1,), 1, 99), np.array([tracker], np.int32), np.array([found], make.dtype)
        yield call(*given, 2.0, 0.25, 3)
    yield call(given[0], given[1], 0 * given[2], np.inf, 0.25, 3)


def update_scale(scale, tracker, found, *settings):
    single = scale.float()
    torch._amp_update_scale_(single, tracker, found.float(), *settings)
    return scale * (single / scale.float()).to(scale.dtype), tracker


spec("apply_adam_w_v2", adam_v2, exact(adam_step))
spec("apply_adam_w", adam, exact(adam_from_tensors))
spec("fused_sgd", sgd, exact(sgd_step))
spec("amp_update_scale", scales, update_scale)
