import torch
import torch.nn.functional as F
from support.precise import precisely
from support.spec import SHAPES, call, one_tensor, spec

aten = torch.ops.aten


def with_options(*options, tensors=1):
    """Every shape with the first option, then special values with each.

    PyTorch's scalar tails and vector loops differ on NaN, so the last length leaves no tail.
    """

    def samples(make):
        shapes = [(shape, options[0], False) for shape in SHAPES]
        for shape, option, special in shapes + [((128,), o, make.is_inexact) for o in options]:
            grads = [make(shape) for _ in range(tensors - 1)]
            yield call(*grads, make(shape, special=special), *option)

    return samples


def backward(name, *options, precise=True):
    reference = getattr(aten, name)
    samples = with_options(*options or [()], tensors=2)
    spec(name, samples, precisely(reference) if precise else reference)


spec("relu", one_tensor(), slack=0)
spec("sigmoid", one_tensor())
spec("logsigmoid", one_tensor())
spec("log_sigmoid_forward", one_tensor(), aten.log_sigmoid_forward)
for name in ("silu", "mish", "hardsigmoid", "hardswish"):
    spec(name, one_tensor(), precisely(getattr(F, name)))
for name in ("sigmoid", "tanh", "silu", "mish", "hardswish"):
    backward(f"{name}_backward")
spec(
    "hardsigmoid_backward",
    with_options((), tensors=2),
    lambda grad, x: torch.where(x.abs() < 3, grad / 6, 0),  # aten's 1/6 is always a float32
)

spec("threshold", with_options((1, 3), (0.3, 2.5), (0, -2), (1e40, 0), (0, 1j)), slack=0)
backward("threshold_backward", (0,), (2.5,), precise=False)
spec("leaky_relu", with_options((0.2,), (), (-3,)))
backward("leaky_relu_backward", (0.2, False), (0.2, True), (-1, False), (-1, True))
spec("hardtanh", with_options((1, 5), (-2.5, 0.3), (), (3, 1)), aten.hardtanh, slack=0)
backward("hardtanh_backward", (-1, 1), (0, 6.5))
spec("hardshrink", with_options((3,), (), (0.3,), (-1,)), slack=0)
spec("softshrink", with_options((3,), (), (0.3,), (-1,)))
backward("hardshrink_backward", (3,), (1,))
backward("softshrink_backward", (3,), (1,))
spec("celu", with_options((1.5,), (), (-4,), (0,)), precisely(F.celu))
spec("softplus", with_options((2, 7), (), (-0.5, 1)), precisely(F.softplus))
backward("softplus_backward", (2, 7), (-0.5, 1))

FORMS = ("none", "tanh")
spec(
    "gelu",
    with_options((), ("tanh",), ("fast",)),
    precisely(lambda x, form="none": F.gelu(x, approximate=form)),
)
spec("_gelu_v2", with_options((0,), (1,)), precisely(lambda x, k: F.gelu(x, approximate=FORMS[k])))
spec(
    "gelu_backward",
    with_options((), ("tanh",), ("fast",), tensors=2),
    precisely(lambda grad, x, form="none": aten.gelu_backward(grad, x, approximate=form)),
    slack=10,  # the float32 lower tail is precise only in absolute terms
)


def elu_samples(make):
    yield from with_options((1.5,), ())(make)
    yield call(make((5, 67)), 2, scale=0.5, input_scale=1.25)


def elu_backward_samples(make):
    for shape in SHAPES:
        yield call(make(shape), 1.5, 0.5, 1.25, False, make(shape))
    for alpha, is_result in ((2, False), (2, True), (-2, False), (-2, True)):
        yield call(make(128), alpha, 3, 0.5, is_result, make(128, special=True))


def log_sigmoid_backward_samples(make):
    for shape in SHAPES:
        yield call(make(shape), make(shape), make(shape, 0, 1))


spec("elu", elu_samples, precisely(aten.elu))
spec("elu_backward", elu_backward_samples, precisely(aten.elu_backward))
spec("log_sigmoid_backward", log_sigmoid_backward_samples, precisely(aten.log_sigmoid_backward))

PRELU_SHAPES = [
    ((), ()), ((37,), (1,)), ((0, 3), (3,)), ((5, 67), (67,)), ((3, 4, 35), (4,)),
    ((3, 4, 35), (1,)), ((3, 4, 35), (3, 1, 35)), ((7, 30, 333), (30,)),
    ((3, 4, 35), (35,)), ((3, 4), (2, 2)),
]  # fmt: skip


def prelu(input, weight):
    return aten._prelu_kernel(input, weight) if weight.ndim > 1 else F.prelu(input, weight)


def gradients(function, grad_output, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, grad_output)


def prelu_backward_samples(make):
    for shape, slopes in PRELU_SHAPES:
        yield call(make(shape, -1, 2), make(shape), make(slopes))


def c_prelu_backward_samples(make):
    for sample in prelu_backward_samples(make):
        yield call(*sample.args, make(sample.args[2].shape))
    yield call(make((5, 67)), make((5, 67)), make((1, 67)), make((5, 67)))


def c_prelu_backward(grad_output, input, weight, grad_weight):
    if grad_weight.shape == weight.shape:
        return gradients(prelu, grad_output, input, weight)
    return aten._prelu_kernel_backward(grad_output, input, weight)


spec("prelu", lambda make: (call(make(a), make(b)) for a, b in PRELU_SHAPES), prelu)
spec("prelu_backward", prelu_backward_samples, precisely(lambda *a: gradients(prelu, *a)))
spec("_prelu_backward", c_prelu_backward_samples, precisely(c_prelu_backward))

# The shape of a half, and the axis.
HALVES = [((1,), 0), ((0, 3), 1), ((5, 67), -1), ((5, 67), 0), ((3, 4, 35), 1), ((211, 333), 1)]


def gated_samples(tensors, *options):
    """With `tensors` 2 a gradient comes first, and with 3 the saved half comes last."""

    def samples(make):
        for k, (shape, dim) in enumerate(HALVES):
            whole = list(shape)
            whole[dim] *= 2
            x, option = make(tuple(whole)), options[k % len(options)] if options else ()
            yield call(
                *[[x], [make(shape), x], [make(shape), x, make(shape)]][tensors - 1], dim, *option
            )
        if tensors == 1:
            yield call(make((4, 5)), 1)
            yield call(make((4, 6)), 2)
            yield call(make(()), 0)

    return samples


def halves(input, dim):
    F.glu(input, dim)  # for its refusals
    return input.chunk(2, dim)


def swi_glu(input, dim):
    first, second = halves(input, dim)
    return F.silu(first) * second


def ge_glu(input, dim, approximate=0, activate_left=False):
    gate, other = halves(input, dim)[:: 1 if activate_left else -1]
    activated = F.gelu(gate, approximate=FORMS[approximate])
    return activated * other, activated


def ge_glu_backward(grad, input, gelu, dim, approximate, activate_left):
    (whole,) = gradients(lambda x: ge_glu(x, dim, approximate, activate_left)[0], grad, input)
    whole.chunk(2, dim)[activate_left].copy_(grad * gelu)
    return whole


GE_GLU = (0, False), (1, True), (0, True), (1, False)
spec("glu", gated_samples(1), precisely(F.glu))
spec("glu_backward", gated_samples(2), precisely(aten.glu_backward))
spec("swi_glu", gated_samples(1), precisely(swi_glu))
spec(
    "swi_glu_grad",
    gated_samples(2),
    precisely(lambda grad, x, dim: gradients(lambda y: swi_glu(y, dim), grad, x)[0]),
)
spec("ge_glu_v3", gated_samples(1, *GE_GLU), precisely(ge_glu))
spec("ge_glu_v3_backward", gated_samples(3, *GE_GLU), precisely(ge_glu_backward))
