"""Times every operator at about a million elements beside PyTorch, to find the slow ones.

    python tests/survey.py [--dtype NAME] [--compile | --tenfold] [operator or family ...]

The operands are a sample of the generic tests, repeated along one axis. Both sides allocate their
results. A row has PyTorch's time over ours, if it has such a function, and our time for an element.
With --tenfold it has how the time and the memory grow from a tenth of that size.
"""

import argparse
import inspect
import itertools
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import torch
from support.arrays import Maker, assert_close, each, flat, to_numpy, to_torch
from support.spec import SPECS
from test_operators import OPERATORS, usual_dtype

import aclops

ELEMENTS = 1 << 20
SECONDS = 0.015  # for each side


def size_of(item):
    return max((array.size for array in flat(item)), default=0)


def repeated(given, length, times, *, numbers):
    """Each array's first axis of that length grows, and with `numbers` so do equal integers."""

    def grow(array):
        if length not in array.shape:
            return array
        return np.concatenate([array] * times, array.shape.index(length))

    grown = each(grow, (given.args, given.kwargs))
    return each(lambda n: n * times if n == length else n, grown, int) if numbers else grown


def large_calls(name, dtype):
    """Makers of arguments that may or may not be valid, from the largest samples."""
    function, samples = getattr(aclops, name), []
    shown = inspect.signature(function).parameters  # a random function takes no seed
    for given in SPECS[name].samples(Maker(dtype)):
        given.kwargs = {key: value for key, value in given.kwargs.items() if key in shown}
        arrays = flat([given.args, given.kwargs])
        if all(array.size and np.isfinite(array.astype(complex)).all() for array in arrays):
            samples.append(given)
    samples.sort(key=lambda given: -size_of([given.args, given.kwargs]))
    for given in samples[:4]:
        try:
            arrays = flat([given.args, given.kwargs, function(*given.args, **given.kwargs)])
        except (aclops.AclError, TypeError):
            continue
        largest = max(arrays, key=np.size, default=np.zeros(()))
        for length, numbers in itertools.product(largest.shape, (False, True)):
            if length > 1:
                times = -(-ELEMENTS // (10 * largest.size))
                yield partial(repeated, given, length, numbers=numbers), times


def seconds(function):
    function()
    best, end = np.inf, time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        function()
        best = min(best, time.perf_counter() - start)
    return best


def peer_of(name, args, kwargs, ours):
    """PyTorch's function of that name if it gives our results."""
    args, kwargs = to_torch(args), to_torch(kwargs)
    for home in torch, torch.nn.functional, torch.ops.aten:
        private = "_" * name.startswith("foreach")
        try:
            peer = partial(getattr(home, private + name), *args, **kwargs)
            theirs = flat(to_numpy(peer()))
            for a, b in zip(flat(ours), theirs, strict=True):
                assert a.shape == b.shape
                assert_close(a.flat[:999], b.flat[:999], 1000)
            return peer
        except Exception:
            continue
    return None


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(large, args, kwargs):
    small = partial(large.func, *args, **kwargs)
    slower, larger = (measure(large) / measure(small) for measure in (seconds, peak_bytes))
    return f"time x{slower:<5.1f} memory x{larger:<5.1f}"


def row(name, dtype, options):
    for grown, times in large_calls(name, dtype):
        args, kwargs = grown(10 * times)
        ours = partial(getattr(aclops, name), *args, **kwargs)
        try:
            if not OPERATORS[name].measure:
                planned = aclops.plan(getattr(aclops, name), *args, **kwargs)
                if planned._program.nanoseconds > 1e8 or size_of(planned.outputs) > 8 * ELEMENTS:
                    continue  # two axes grew
            size = size_of([args, kwargs, results := ours()])
        except aclops.AclError:
            continue
        if not ELEMENTS // 2 <= size <= 8 * ELEMENTS:
            continue
        if options.compile:
            return "compiled"
        shown = str(each(lambda array: f"{array.shape}", [args, kwargs])).replace("'", "")
        if options.tenfold:
            return f"{growth(ours, *grown(times))}  {shown[:110]}"
        mine = seconds(ours)
        peer = peer_of(name, args, kwargs, results)
        ratio = f"{seconds(peer) / mine:.2f}" if peer else "-"
        time.sleep(0.01)  # PyTorch's threads go on spinning
        return f"{ratio:>7} {mine / size * 1e9:7.2f} ns  {shown[:110]}"
    return "has no large form"


def main():
    parser = argparse.ArgumentParser(description=inspect.cleandoc(__doc__).splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--dtype", help="float32 or int64 by default")
    parser.add_argument("--compile", action="store_true", help="only fill the kernel cache")
    parser.add_argument("--tenfold", action="store_true", help="compare two sizes, with no peer")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(aclops.get_num_threads())
    words = set(options.names)
    for name, operator in OPERATORS.items():
        dtype = options.dtype or usual_dtype(name)
        is_wanted = not words or words & {name, operator.family}
        if is_wanted and operator.python_form and dtype in (d.name for d in operator.dtypes):
            print(f"{name:40} {row(name, dtype, options)}", flush=True)


if __name__ == "__main__":
    main()
