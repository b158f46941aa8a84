import torch
from support.operands import SHAPE_PAIRS, joined, number, two_operands
from support.spec import call, spec

MODES = [None, "trunc", "floor"]


def in_float32(function):
    """For where PyTorch rounds 16-bit floats after each step, and we only once."""

    def reference(*args, **kwargs):
        dtype = function(*args, **kwargs).dtype
        if dtype not in (torch.float16, torch.bfloat16):
            return function(*args, **kwargs)
        wide = [a.to(dtype).float() if torch.is_tensor(a) else a for a in args]
        return function(*wide, **kwargs).to(dtype)

    return reference


def with_alpha(scalars):
    def scaled(make):
        yield call(make((5, 67)), make((67,)), alpha=number(make))
        yield call(make((37,)), make((37,)), alpha=0.5)

    return joined(two_operands(scalars=scalars), scaled)


def rsub(input, other, alpha=1):
    return torch.rsub(input, other, alpha=alpha)


def add_relu(input, other, alpha=1):
    """PyTorch's own loses NaN in a row's tail, and lacks some dtypes."""
    total = in_float32(torch.add)(input, other, alpha=alpha)
    limits = torch.finfo if total.is_floating_point() else torch.iinfo
    return total.clamp(0, limits(total.dtype).max)


def add_relu_samples(make):
    for first, second in SHAPE_PAIRS:
        yield call(make(first), make(second), alpha=number(make))
    yield call(make((300,), special=True), make((300,), special=True), alpha=1)


spec("add", with_alpha("lr"))
spec("sub", with_alpha("lr"))
spec("rsub", with_alpha("r"), rsub)
spec("add_relu", add_relu_samples, add_relu, widens=False)
spec("mul", two_operands(scalars="lr"))


def masked_scale_samples(make):
    for first, second in SHAPE_PAIRS:
        yield call(make(first), make(second, dtype="bool"), 1.25)
    yield call(make((50,), special=True), make((50,), 0, 1, dtype="uint8"), 0.1)


spec("masked_scale", masked_scale_samples, lambda x, mask, scale: x * mask * scale)


def three_tensors(make):
    for first, second in SHAPE_PAIRS:
        yield call(make(first), make(second), make(first, 1), value=number(make))
    yield call(make((37,)), make((37,), dtype="float32"), make((37,), 1), value=-2)
    yield call(make((37,)), make((37,)), make((37,), 1), value=1j)


spec("addcmul", three_tensors)
spec("addcdiv", three_tensors)


def lerp_samples(make):
    for first, second in SHAPE_PAIRS:
        yield call(make(first), make(second), make(first, -1, 2))
    for weight in (0.25, 0.75, 1, 1j, make((), dtype="float32"), make((37,), dtype="int32")):
        yield call(make((37,)), make((37,)), weight)


spec("lerp", lerp_samples, slack=2)


def divisions(mode):
    # PyTorch traps on the smallest integer divided by -1, so the extremes have their own tests.
    def samples(make):
        scalars = "r" if mode else "lr"
        options = {"rounding_mode": mode} if mode else {}
        return two_operands(scalars=scalars, divides=True, special=make.is_inexact, **options)(make)

    return samples


def numbered_modes(make):
    for mode in (0, 1, 2, 3):
        yield call(make((5, 67)), make((67,), 1), mode)
        yield call(make((37,)), number(make), mode)


def remainders(scalars):
    return lambda make: two_operands(scalars=scalars, divides=True, special=make.is_inexact)(make)


def quotient(a, b, **options):
    """PyTorch rounds no quotient of its wider unsigned types. The samples fit in int64."""
    dtype = torch.result_type(a, b)
    if not options or dtype not in (torch.uint16, torch.uint32, torch.uint64):
        return torch.div(a, b, **options)
    return torch.div(*(torch.as_tensor(x).to(dtype).long() for x in (a, b)), **options).to(dtype)


spec("div", joined(*map(divisions, MODES)), in_float32(quotient))
spec(
    "_div_mode",
    numbered_modes,
    in_float32(lambda a, b, mode: torch.div(a, b, rounding_mode=MODES[mode])),
)
spec("floor_divide", remainders("r"), in_float32(torch.floor_divide), slack=0)
spec("fmod", remainders("r"), slack=0)
spec("remainder", remainders("lr"), slack=0)
spec("gcd", two_operands(low=-120, high=120, special=False))

for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    spec(name, two_operands(scalars="lr", low=-120, high=120))
for name in ("bitwise_left_shift", "bitwise_right_shift"):
    spec(name, two_operands(scalars="lr", low=-3, high=70))

spec("maximum", two_operands(), slack=0)
spec("minimum", two_operands(), slack=0)
spec("clamp_min", two_operands(scalars="r"), slack=0)
spec("clamp_max", two_operands(scalars="r"), slack=0)


def clamp_samples(make):
    for first, second in SHAPE_PAIRS:
        yield call(make(first), make(second), make(first))
    x, y, z = (make((300,), special=True) for _ in range(3))
    nan = float("nan")
    for bounds in [(y, z), (y, None), (None, z), (1, 5), (5, 1), (None, 2.5), (nan, 1), (1, nan)]:
        yield call(x, *bounds)
    yield call(x, None, None)


spec("clamp", clamp_samples, slack=0)


def beside_floats(make):
    far = 30 if make.dtype.kind == "c" else 200  # beyond that, PyTorch's complex result is NaN
    yield call(make((37,)), make((37,), -far, far, dtype="float32"))


def exponents(make):
    for exponent in (0, 1, 2, 3, 5, -1, -2, 0.5, -0.5, True):
        yield call(make((70,), special=make.is_inexact), exponent)


spec("pow", joined(two_operands(scalars="lr", low=-3, high=4), exponents), slack=4)
spec("atan2", two_operands())
spec("logaddexp", joined(two_operands(), beside_floats), slack=2)
spec("logaddexp2", joined(two_operands(), beside_floats), slack=2)
spec("xlogy", two_operands(scalars="lr", low=-1))
spec("complex", two_operands(), slack=0)
spec("polar", two_operands())
