"""Calls operators with mutated arguments, and prints each call that breaks the contract.

    python tests/sweep.py [--few N] [--launch] [--compare] [operator or family ...]

A child process makes the calls, and is replaced when it crashes or hangs.
"""

import argparse
import inspect
import mmap
import os
import pickle
import random
import resource
import signal
import sys
import traceback
import warnings
from functools import partial

import numpy as np
import torch
from support.arrays import Guarded, Maker, assert_close, each, flat, to_numpy, to_torch
from support.images import fenced
from support.mutations import mutations
from support.phases import phase_one, status_of
from support.spec import SPECS
from test_operators import OPERATORS, Sample, usual_dtype

import aclops
from aclops import acl
from aclops.calls.python_api import visible_parameters
from aclops.codegen import loader

SMALL = 1 << 20  # elements; larger calls are only planned
REFUSALS = (161001, 161002, 207001)
FAULT = 507035


def brief(item):
    def describe(array):
        ends = f"[{array.flat[0]}..{array.flat[array.size - 1]}]" if array.size else ""
        return f"{array.dtype}{array.shape}{ends * (array.dtype.kind == 'i')}"

    return str(each(describe, item)).replace("'", "")[:400]


def valid_calls(name, count):
    """For each form, a few samples that differ in their ranks or options."""
    operator, found = OPERATORS[name], {}
    for given in SPECS[name].samples(Maker(usual_dtype(name))):
        sizes = [array.size for array in flat([given.args, given.kwargs])]
        if max(sizes, default=1) > 20_000 or 0 in sizes:
            continue
        sample = Sample(name, given)
        if sample.want is None:
            continue
        calls = []
        if form := operator.python_form:
            shown = {p.name for p in visible_parameters(form)}
            values = {p.name: sample.arguments.get(p.name, p.default) for p in form.parameters}
            calls.append((form, {n: value for n, value in values.items() if n in shown}))
        for form, values, _, _ in sample.c_calls(Guarded(0, strided=False)):
            calls.append((form, dict(zip((p.name for p in form.parameters), values, strict=True))))
        for form, values in calls:
            variety = str([getattr(v, "ndim", type(v)) for v in values.values()])
            found.setdefault(form.name, {})[variety] = form, values, sample, len(given.args)
    chosen = (list(varieties.values()) for varieties in found.values())
    return [
        c for calls in chosen for c in random.Random(name).sample(calls, min(count, len(calls)))
    ]


def cases(name, few):
    """The same list in every process."""
    found = []
    for call in valid_calls(name, 2):
        form, values = call[:2]
        kinds = {p.name: p.kind for p in form.parameters if p.name in values}
        found += [(call, mutation) for mutation in mutations(kinds, values)]
    return random.Random(name).sample(found, min(few, len(found))) if few else found


def is_small(*items):
    return all(array.size <= SMALL for array in flat(items))


def call_c(form, values, launch):
    """The outputs, or None if the call did not run to its end."""
    size, _, status = phase_one(form.name, *values.values())
    if not status and launch and size <= 64 * SMALL and is_small(values):
        status = status_of(form.name, *values.values())
        if not status:
            return [values[p.name] for p in form.parameters if p.is_output]
    if status:
        assert status in (*REFUSALS, FAULT), f"status {status}"
        assert acl.aclGetRecentErrMsg(), "no message"
    return None


def call_python(form, values, launch, protect):
    function = getattr(aclops, form.name)
    try:
        if not (form.operator.measure and launch):
            if form.operator.measure and not is_small(values):
                return None
            planned = aclops.plan(function, **values) if not form.operator.measure else None
            if not (launch and planned and is_small(values, planned.outputs)):
                return None
            if planned.workspace_size > 64 * SMALL:
                return None
            if form.operator.returns == "out" and len(planned.outputs) == 1:
                values = {**values, "out": protect(np.ones_like(planned.outputs[0]))}
        elif not is_small(values):
            return None
        results = function(**values)
        return results if form.operator.returns else []
    except aclops.AclError as error:
        assert error.status in (*REFUSALS, FAULT), f"status {error.status}"
        return None


def compare(call, changed, values, results):
    """Raises if the reference refuses the call, or gives other values."""
    form, _, sample, positional = call
    targets = {p.name: p.target for p in form.parameters}
    if not all(targets[name] for name in changed) or not is_small(results):
        return
    if not form.is_c and "seed" in targets:
        return
    arguments = to_torch({**sample.arguments, **{targets[n]: v for n, v in changed.items()}})
    leading = [arguments.pop(name) for name in list(sample.arguments)[:positional]]
    try:
        want = to_numpy(SPECS[form.operator.name].reference(*leading, **arguments))
    except (TypeError, NotImplementedError):
        return
    updated = [value for name, value in values.items() if targets[name] in sample.updated]
    assert_close([results, updated], want, max(sample.slack, 1) * 10)


def attempt(call, changed, options, number, announce):
    form, guard = call[0], Guarded(number, strided=False)
    fences = [partial(fenced, at_end=True), partial(fenced, at_end=False), guard.copy]

    def protect(array):
        is_vast = not array.size and max(array.shape) > SMALL  # its guard would not be empty
        if is_vast or not (options.launch and array.flags.writeable):
            return array
        return fences[number % 3 if array.size else 2](np.array(array, order="C"))

    values = each(protect, {**call[1], **changed})
    if form.is_c:
        results = call_c(form, values, options.launch)
    else:
        results = call_python(form, values, options.launch, protect)
    guard.check()
    if options.compare and results is not None and not (form.is_c and form.operator.python_form):
        announce(None)  # what happens to the reference is no fault of ours
        try:
            compare(call, changed, values, results)
        except Exception as error:
            return f"differs: {type(error).__name__} {' '.join(str(error).split())[:260]}"
    return None


def skip_compiling():
    """Routines are traced but get no code, except the little that planning itself runs."""
    aclops.foreach_neg([np.ones(SMALL, "f4")] * 5)
    load, tables = loader.load, ("fill_table", "transpose_table")
    loader.load = lambda name, *rest, **more: load(name, *rest, **more) if name in tables else 0


def work(names, first, options, board):
    """Runs the cases from `first` on, and keeps the current one on the board."""
    resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
    aclops.set_num_threads(3)
    if not options.launch:
        skip_compiling()
    for place, name in list(enumerate(names))[first[0] :]:
        board[:] = pickle.dumps(((place + 1, 0), name)).ljust(len(board))
        for number, (call, mutation) in enumerate(cases(name, options.few)):
            if (place, number) < first:
                continue

            def announce(label, following=(place, number + 1)):
                board[:] = pickle.dumps((following, label)).ljust(len(board))

            changed = mutation()
            label = f"{call[0].name} with {brief(changed)} in {brief(call[1])}"
            announce(label)
            signal.setitimer(signal.ITIMER_PROF, 15 if options.launch else 5)
            try:
                remark = attempt(call, changed, options, number, announce)
            except Exception as error:
                spot = traceback.extract_tb(error.__traceback__)[-1]
                remark = f"{os.path.basename(spot.filename)}:{spot.lineno} {error!r:.150}"
            if remark:
                print(f"{label} => {remark}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=inspect.cleandoc(__doc__).splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--few", type=int, help="mutations for each operator; all by default")
    parser.add_argument("--launch", action="store_true", help="compile, and run phase two")
    parser.add_argument("--compare", action="store_true", help="list differences from PyTorch")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    words = set(options.names)
    names = [n for n, o in OPERATORS.items() if not words or words & {n, o.family}]
    board, first = mmap.mmap(-1, 2048), (0, 0)
    while first[0] < len(names):
        if not (child := os.fork()):
            work(names, first, options, board)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if not code:
            break
        first, label = pickle.loads(board)
        if label:
            print(f"{label} => {'hang' if code == -signal.SIGPROF else f'exit {code}'}", flush=True)
    print(f"swept {len(names)} operators", file=sys.stderr)


if __name__ == "__main__":
    main()
