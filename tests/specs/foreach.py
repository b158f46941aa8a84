import numpy as np
import torch
from support.operands import number
from support.spec import call, spec

SHAPES = [(37,), (), (2, 1, 3), (5, 67)]
UNARY = """abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac log log10 log1p log2 neg
reciprocal round sigmoid sign sin sinh sqrt tan tanh trunc"""


def tensors(make, low=-9, high=9, shapes=SHAPES):
    return [make(shape, low, high) for shape in shapes]


def plain(argument):
    """A tensor that stands for a scalar, as a number."""
    return argument.item() if torch.is_tensor(argument) and argument.numel() == 1 else argument


def reference(name):
    function = getattr(torch, f"_foreach_{name}")

    def on_lists(*args, **kwargs):
        return list(function(*map(plain, args), **{k: plain(v) for k, v in kwargs.items()}))

    return on_lists


for name in UNARY.split():
    spec(f"foreach_{name}", lambda make: [call(tensors(make, -1, 3))], reference(name))


def second_operands(make):
    x, one = tensors(make, 1, 4), number(make)
    yield call(x, tensors(make, 1, 4))
    yield call(x, one)
    if make.dtype.kind != "b":  # PyTorch treats a bool scalar and a bool tensor differently
        yield call(x, np.array([one], make.dtype))
    yield call(x, [one, 2, one, 1])
    yield call(x, tensors(make)[1:])
    yield call([], one)


def with_alpha(make):
    yield from second_operands(make)
    for alpha in (number(make), np.array([number(make)], make.dtype)):
        yield call(tensors(make), tensors(make), alpha=alpha)
    large = [(211, 333), (0, 3), (20_000,)]
    yield call(tensors(make, shapes=large), tensors(make, shapes=large))


def powers(make):
    yield from second_operands(make)
    yield call(2, tensors(make, 0, 4))


for name in ("add", "sub"):
    spec(f"foreach_{name}", with_alpha, reference(name))
for name in ("mul", "div", "maximum", "minimum"):
    spec(f"foreach_{name}", second_operands, reference(name))
spec("foreach_pow", powers, reference("pow"))


def lerp_samples(make):
    for weight in (tensors(make, 0, 1), 0.25, [0.1, 0.9, 0.5, 2.0]):
        yield call(tensors(make), tensors(make), weight)


def three_lists(make):
    for value in (2, np.array([2], "int32"), np.array([1, 2, 3, 4], "int32"), [4, 3, 2, 1]):
        yield call(tensors(make), tensors(make), tensors(make, 1), value)
    yield call(tensors(make), tensors(make), tensors(make, 1), np.ones(3, "int32"))
    yield call(tensors(make), tensors(make), [make(s, 1, dtype="float32") for s in SHAPES], 2)


spec("foreach_lerp", lerp_samples, reference("lerp"), slack=2)
spec("foreach_addcmul", three_lists, reference("addcmul"))
spec("foreach_addcdiv", three_lists, reference("addcdiv"))


def round_off(input, mode):
    return reference({1: "round", 2: "floor", 3: "ceil", 5: "trunc", 7: "frac"}[int(mode)])(input)


def round_off_samples(make):
    for mode in (1, 2, 3, 5, 7):
        yield call(tensors(make), mode)
        yield call(tensors(make), np.array([mode], "int8"))


spec("_foreach_round_off", round_off_samples, round_off, slack=0)


def norm_samples(make):
    for order in (1, 2, 2.5, float("inf")):
        yield call(tensors(make, -1, 1, [(37,), (), (5, 67), (211, 333)]), order)
    yield call([make((0, 3)), make((4,))], 2)
    yield call([make((0, 3))], float("inf"))


spec("foreach_norm", norm_samples, reference("norm"), slack=10)


def copy_samples(make):
    yield call(tensors(make), tensors(make))
    yield call(tensors(make), [make(shape[-1:], 0, 9, dtype="int16") for shape in SHAPES])
    yield call(tensors(make), tensors(make)[::-1])


def copy(input, src):
    return [target.copy_(source) for target, source in zip(input, src, strict=True)]


spec("foreach_copy", copy_samples, copy, slack=0)
spec("foreach_zero", lambda make: [call(tensors(make))], lambda x: [t.zero_() for t in x], slack=0)


def unscale_samples(make):
    for flag, last in [(0, 1), (0, np.inf), (0, np.nan), (1, 1)]:
        x = tensors(make)
        x[-1][-1, -1] = last
        yield call(x, np.array([flag], "float32"), np.array([0.3], "float32"))


def unscale(input, found_inf, inv_scale):
    torch._amp_foreach_non_finite_check_and_unscale_(input, found_inf, inv_scale)
    return input, found_inf


spec("foreach_non_finite_check_and_unscale", unscale_samples, unscale, widens=False)
