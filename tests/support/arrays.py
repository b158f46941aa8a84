"""Test data, layouts with guards, and comparisons."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import torch

DIRT = 0xFF  # reads as NaN in every float type
HALVES = ("float16", "bfloat16")
TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "complex64": 1e-5, "complex128": 1e-12}
MOST_ULPS = 4


@dataclass(frozen=True)
class Ulps:
    """The error allowed in a 16-bit float. A unit is the dtype's epsilon times a size.

    `own` counts units of the element itself. `typical` counts units of a typical element of the
    tensor, for where rounded terms cancel, and `largest` of its largest, if sizes vary widely.
    """

    own: float = 1
    typical: float = 0
    largest: float = 0

    def __post_init__(self):
        assert max(self.own, self.typical) <= MOST_ULPS and self.largest <= 1, (
            "find the cause instead"
        )

    def tolerances(self, dtype, want, slack):
        """The relative and the absolute one, for a tensor that should be `want`."""
        size, top = typical_size(want), np.abs(want[np.isfinite(want)]).max(initial=0)
        limits = ml_dtypes.finfo(dtype)
        unit = float(limits.eps)
        in_float32 = min(slack * TOLERANCES["float32"], unit)
        absolute = (self.typical * size + self.largest * top) * unit + in_float32 * max(size, 1e-3)
        return self.own * unit + in_float32, absolute + float(limits.smallest_subnormal)


ROUNDED_ONCE = Ulps(1)
ROUNDED_STEPS = Ulps(2, typical=2)  # either side may round what lies between its steps


def np_dtype(name):
    return np.dtype(
        getattr(ml_dtypes, str(name)) if str(name).startswith(("bfloat", "float8")) else name
    )


def is_half(dtype):
    return np.dtype(dtype).name in HALVES


def is_inexact(dtype):
    return is_half(dtype) or np.dtype(dtype).name in TOLERANCES


def each(function, item, kind=np.ndarray):
    """`item`, with the function applied to the arrays in it."""
    if isinstance(item, dict):
        return {key: each(function, value, kind) for key, value in item.items()}
    if isinstance(item, list | tuple):
        entries = [each(function, entry, kind) for entry in item]
        return entries if isinstance(item, list) else tuple(entries)
    return function(item) if isinstance(item, kind) else item


def flat(item):
    """The arrays in nested lists, tuples and dicts."""
    found = []
    each(found.append, item)
    return found


def to_torch(item):
    """Copies. NumPy dtypes become PyTorch's."""

    def convert(array):
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16)
        if array.dtype.name.startswith("float8"):
            bits = torch.from_numpy(array.view(np.uint8).copy())
            return bits.view(getattr(torch, array.dtype.name))
        return torch.from_numpy(array.copy())

    return each(lambda dtype: getattr(torch, dtype.name), each(convert, item), np.dtype)


def to_numpy(item):
    def convert(tensor):
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if tensor.dtype is torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16).copy()
        if (name := str(tensor.dtype).removeprefix("torch.")).startswith("float8"):
            return tensor.view(torch.uint8).numpy().view(np_dtype(name)).copy()
        return tensor.numpy().copy()

    return each(convert, item, torch.Tensor)


class Maker:
    """`make(shape)` gives seeded data in the dtype under test."""

    def __init__(self, dtype, seed=0):
        self.dtype, self.rng = np_dtype(dtype), np.random.default_rng(seed)

    @property
    def is_inexact(self):
        return is_inexact(self.dtype)

    def __call__(self, shape, low=-9, high=9, *, dtype=None, special=False):
        """Uniform from `low` to `high`. `special` mixes in NaN, infinities, zeros and extremes."""
        dtype = self.dtype if dtype is None else np_dtype(dtype)
        if dtype.kind == "b":
            return np.array(self.rng.random(shape) < 0.5)
        if is_inexact(dtype):
            values = np.array(self.rng.uniform(low, high, shape))
            if dtype.kind == "c":
                values = np.array(values + 1j * self.rng.uniform(low, high, shape))
            odd = [] if dtype.kind == "c" else [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]
        else:
            limits = np.iinfo(dtype)
            bounds = max(int(np.ceil(low)), limits.min), min(int(high), limits.max)
            values = np.array(self.rng.integers(*bounds, shape, dtype, endpoint=True))
            odd = [limits.min, limits.max, 0, 1]
        if special and odd:
            spots = self.rng.random(shape) < 0.3
            values[spots] = self.rng.choice(np.array(odd, values.dtype), np.count_nonzero(spots))
        return values.astype(dtype)

    def index(self, shape, bound, dtype="int64"):
        return np.array(self.rng.integers(0, max(bound, 1), shape), dtype)


class Guarded:
    """Makes arrays in random layouts, and checks that nothing around them was written."""

    def __init__(self, seed, *, strided=True):
        self.rng, self.strided, self.made = np.random.default_rng(seed), strided, []

    def like(self, array):
        """A dirty array of the same shape and dtype, with its axes permuted, stepped or flipped."""
        rank, size = array.ndim, array.itemsize
        order = self.rng.permutation(rank) if self.strided else range(rank)[::-1]
        strides, span, start = [0] * rank, 1, 0
        for axis in order:
            step = int(self.rng.choice([1, 1, 1, -1, 2, -3])) if self.strided else 1
            step = step if span * max(array.size, 1) < 1 << 40 and span < 4 * array.size else 1
            length = max(array.shape[axis], 1)
            strides[axis] = span * step * size
            start -= min(0, strides[axis] * (length - 1))
            span = span * abs(step) * length + (int(self.rng.integers(2)) if self.strided else 0)
        memory = np.full((span + 130) * size, DIRT, np.uint8)
        view = np.ndarray(array.shape, array.dtype, memory, start + 65 * size, strides)
        self.made.append((memory, view))
        return view

    def copy(self, array):
        view = self.like(array)
        view[...] = array
        return view

    def check(self):
        for memory, view in self.made:
            saved = memory.copy()
            view.view(f"V{view.itemsize}")[...] = bytes([DIRT]) * view.itemsize
            assert (memory == DIRT).all(), "memory outside a tensor was written"
            memory[:] = saved


def typical_size(values):
    """The median of the sizes that are finite and not zero, or 0."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return np.median(sizes) if sizes.size else 0


def assert_close(got, want, slack=1, context="", ulps=ROUNDED_STEPS):
    """The same shapes and dtypes, and close values, or equal ones if `slack` is 0.

    `slack` scales the tolerance of 32 and 64-bit floats. 16-bit floats get `ulps` on top of the
    tolerance of the float32 in which they are computed.
    """
    got, want = flat(got), flat(want)
    assert len(got) == len(want), context
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), context
        dtype = a.dtype
        if not is_inexact(dtype) or not slack:
            wide = np.float32 if dtype.name.startswith(("bfloat", "float8")) else dtype
            np.testing.assert_array_equal(a.astype(wide), b.astype(wide), context)
            continue
        wide = np.complex128 if dtype.kind == "c" else np.float64
        a, b = a.astype(wide), b.astype(wide)
        if is_half(dtype):
            rtol, atol = ulps.tolerances(dtype, b, slack)
        else:
            rtol = slack * TOLERANCES[dtype.name]
            atol = rtol * max(typical_size(b), 1e-3)
        np.testing.assert_allclose(a, b, rtol, atol, err_msg=context)


def assert_same_bits(got, want, context=""):
    for a, b in zip(flat(got), flat(want), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), context
        assert a.tobytes() == b.tobytes(), context
