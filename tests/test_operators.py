"""The generic tests, which every declaration gets through its spec."""

import inspect
import pkgutil
import random
import zlib
from importlib import import_module

import numpy as np
import pytest
import specs
from support.arrays import (
    Guarded,
    Maker,
    assert_close,
    assert_same_bits,
    each,
    flat,
    is_half,
    is_inexact,
    np_dtype,
    to_numpy,
    to_torch,
)
from support.exact import doubled
from support.phases import assert_refused, run, status_of
from support.spec import SPECS

import aclops
from aclops import acl
from aclops.core.dtypes import EVERY, FLOAT16
from aclops.ops import catalogue

for module in pkgutil.iter_modules(specs.__path__):
    import_module(f"specs.{module.name}")

# These take only descriptors in FRACTAL_NZ, and have tests of their own.
BLOCKED = [o for o in catalogue.operators() if o.blocked and not o.python_form]
OPERATORS = {o.name: o for o in catalogue.operators() if o not in BLOCKED}
TENSORS = ("View", "Updated", "Views", "UpdatedViews", "OptionalViews")
# The size of their results depends on the data, so the axes must be as they are.
COUNTED = (
    "_embedding_bag", "_nonzero_v2", "_unique_dim", "_unique_without_counts", "bincount",
    "ctc_greedy_decode", "masked_select", "nonzero", "unique", "unique_consecutive",
    "unique_in_order",
)  # fmt: skip
# These refuse an output of another dtype, or else the input's dtype is part of their meaning.
KEEP_THEIR_DTYPE = (
    *COUNTED, "arange", "cast", "conv_tbc", "conv_tbc_backward", "eye", "index", "linspace",
    "logspace", "add_relu", "copy", "isclose", "nan_to_num", "nll_loss_backward", "pow",
)  # fmt: skip


# Each dtype compiles these anew, for other loads and stores alone. The rest are opt-in.
FUSED = ("specs.quantisers", "specs.quant_products", "specs.quant_blocks", "specs.fused_layers")


def usual_dtype(name):
    names = [dtype.name for dtype in OPERATORS[name].dtypes]
    return next((dtype for dtype in ("float32", "int64") if dtype in names), names[0])


# The declarations of a module share their kernels, so in a costly test one stands for them all.
LEADERS = {*{o.infer.__module__: n for n, o in OPERATORS.items() if o.python_form}.values()}


def cases():
    """Each declaration in its usual dtype, and one of each module in another; all are opt-in."""
    for name in sorted(SPECS):
        dtypes = [d for d in OPERATORS[name].dtypes if d.name in (SPECS[name].only or [d.name])]
        others = [d.name for d in dtypes if d.name != usual_dtype(name)]
        count = min(len(others), name in LEADERS)
        quick = {usual_dtype(name), *random.Random(name).sample(others, count)}
        if SPECS[name].samples.__module__ in FUSED:
            quick = {usual_dtype(name)}
        for dtype in dtypes:
            marks = () if dtype.name in quick else pytest.mark.exhaustive
            yield pytest.param(name, dtype.name, marks=marks, id=f"{name}-{dtype}")


def rounded_once(reference, given, results):
    """The reference's results, with those of 16 bits computed again in float64."""
    arguments = each(
        lambda d: np.dtype(float) if is_half(d) else d, (given.args, given.kwargs), np.dtype
    )
    args, kwargs = doubled(to_torch(arguments))
    wide = iter(flat(to_numpy(reference(*args, **kwargs))))

    def replace(result):
        precise = next(wide)
        if not is_half(result.dtype):
            return result
        # PyTorch's non-numbers depend on the dtype, as in pow(-inf, 0.5).
        with np.errstate(over="ignore"):
            return np.where(np.isfinite(precise), precise.astype(result.dtype), result)

    return each(replace, results)


class Sample:
    """One call, with the reference's results, or None if the reference refuses it."""

    def __init__(self, name, given):
        self.operator, self.slack = OPERATORS[name], SPECS[name].slack
        if name == "random_gamma" and given.args[0].dtype == np.float64:
            self.slack *= 1e6  # its draws have the resolution of float32
        signature = inspect.signature(self.operator.infer)
        self.arguments = signature.bind_partial(*given.args, **given.kwargs).arguments
        self.label = f"{name}({each(lambda a: f'{a.dtype}{a.shape}', self.arguments)})"
        self.updated = [p.name for p in self.operator.parameters.values() if "Updated" in p.kind]
        try:
            want = to_numpy(SPECS[name].reference(*to_torch(given.args), **to_torch(given.kwargs)))
        except (RuntimeError, IndexError, ValueError) as error:
            self.want, self.label = None, f"{self.label}: the reference says {error}"
            return
        # The draws of a random operator depend on its dtype.
        widens = self.slack and SPECS[name].widens and "seed" not in self.operator.parameters
        if widens and any(is_half(a.dtype) for a in flat(want)):
            want = rounded_once(SPECS[name].reference, given, want)
        names = self.operator.returns.split(", ") if self.operator.returns else []
        many = len(names) + len(self.updated) > 1 and isinstance(want, tuple)
        self.want = list(want) if many else [want]
        self.results = self.want[: len(self.want) - len(self.updated)]

    def check(self, results, arguments, how):
        got = [results, [arguments[name] for name in self.updated]]
        ulps = SPECS[self.operator.name].ulps
        assert_close(got, self.want, self.slack, f"{self.label} {how}", ulps)

    def python(self, arguments, out=None):
        """The Python function's results."""
        if out is not None:
            out = [item for item in out if item is not None]
            arguments = {**arguments, "out": tuple(out) if len(out) > 1 else out[0]}
        results = getattr(aclops, self.operator.name)(**arguments)
        return results if self.operator.returns else []

    def c_arguments(self, form, arguments, outputs):
        """The arguments in a form's order, or None if the form cannot express this sample."""
        declared = self.operator.parameters
        targets = {parameter.target or parameter.dtype_for for parameter in form.parameters}
        for name, value in arguments.items():
            if name not in targets and (flat(value) or value != declared[name].default):
                return None
        if order := [p.result for p in form.parameters if p.result]:
            named = dict(zip(self.operator.returns.split(", "), outputs, strict=False))
            outputs = [named.get(name) for name in order]
        values, outputs = [], iter(outputs)
        for parameter in form.parameters:
            out = next(outputs, None) if parameter.is_output else None
            if not parameter.target:
                values.append(out)
            else:
                value = arguments.get(parameter.target, declared[parameter.target].default)
                if value is not None and bool(flat(value)) != (parameter.kind in TENSORS):
                    return None
                is_list = parameter.kind in ("Views", "Scalars")
                if (
                    declared[parameter.target].kind == "Operands"
                    and isinstance(value, list) != is_list
                ):
                    return None
                if parameter.kind in ("Real", "Integer") and isinstance(value, complex):
                    return None
                if parameter.is_output and (out.shape, out.dtype) != (value.shape, value.dtype):
                    return None
                values.append(value)
            if values[-1] is inspect.Parameter.empty or (
                values[-1] is None and not parameter.optional
            ):
                return None
        return None if next(outputs, None) is not None else values

    def c_calls(self, guard):
        """Each form that suits the sample, with its arguments in guarded memory."""
        for form in self.operator.c_forms.values():
            if self.c_arguments(form, self.arguments, self.results) is not None:
                arguments, outputs = (
                    each(guard.copy, self.arguments),
                    each(guard.like, self.results),
                )
                values = self.c_arguments(form, arguments, outputs)
                written = [v for p, v in zip(form.parameters, values, strict=True) if p.is_output]
                yield form, values, arguments, form.by_result(written)

    def has_python_call(self):
        return self.operator.python_form and "seed" not in self.operator.parameters


def samples(name, dtype):
    make = Maker(dtype, zlib.crc32(f"{name} {dtype}".encode()))
    return [Sample(name, given) for given in SPECS[name].samples(make)]


def check_python(sample, seed):
    arguments = each(np.copy, sample.arguments)
    results = sample.python(arguments)
    sample.check(results, arguments, "contiguous")
    unchanged = [name for name in arguments if name not in sample.updated]
    assert_same_bits([arguments[n] for n in unchanged], [sample.arguments[n] for n in unchanged])

    guard = Guarded(seed)
    arguments = each(guard.copy, sample.arguments)
    out = each(guard.like, sample.results) if sample.operator.returns else None
    sample.check(sample.python(arguments, out), arguments, "strided")
    guard.check()

    if max((array.size for array in flat([arguments, results])), default=0) > 10_000:
        aclops.set_num_threads(1)
        alone = sample.python(each(np.copy, sample.arguments))
        aclops.set_num_threads(3)
        assert_same_bits(alone, results, f"{sample.label} on one thread")


def check_overlap(sample):
    """The first output lies on the first input, exactly and then one element on."""
    inputs = [n for n, v in sample.arguments.items() if flat(v) and n not in sample.updated]
    if not inputs or not flat(sample.results):
        return
    for shift in (0, 1):
        arguments, out = each(np.copy, sample.arguments), each(np.copy, sample.results)
        source, target = flat(arguments[inputs[0]])[0], flat(out)[0]
        memory = np.zeros(source.nbytes + target.nbytes + 16, np.uint8)
        moved = np.ndarray(source.shape, source.dtype, memory)
        moved[...] = source
        onto = np.ndarray(target.shape, target.dtype, memory, shift * target.itemsize)
        arguments = each(lambda a, old=source, new=moved: new if a is old else a, arguments)
        out = each(lambda a, old=target, new=onto: new if a is old else a, out)
        sample.check(sample.python(arguments, out), arguments, f"overlapping by {shift}")


@pytest.mark.parametrize(("name", "dtype"), list(cases()))
def test_values(name, dtype):
    accepted, used = 0, set()
    for seed, sample in enumerate(samples(name, dtype)):
        if sample.want is None:
            if sample.has_python_call():
                with pytest.raises(aclops.AclError):
                    sample.python(sample.arguments)
                    pytest.fail(sample.label)
            continue
        accepted += 1
        if sample.has_python_call():
            check_python(sample, seed)
            check_overlap(sample)
        guard = Guarded(seed, strided=seed % 2)
        for form, values, arguments, written in sample.c_calls(guard):
            run(form.name, *values)
            assert all(acl.aclGetViewShape(a) == (list(a.shape), 0) for a in flat(written))
            sample.check(written, arguments, form.name)
            used.add(form.name)
        guard.check()
    assert accepted, "the reference refuses this dtype"
    if dtype == usual_dtype(name):
        assert used == set(OPERATORS[name].c_forms), "a form has no sample"


def with_unit_axes(array):
    """Without those that it has, or else with one more at each end."""
    return array.squeeze() if 1 in array.shape else array[None, ..., None]


@pytest.mark.parametrize(
    "name", [n for n in sorted(SPECS) if OPERATORS[n].c_forms and n not in COUNTED]
)
def test_outputs_may_differ_in_axes_of_length_one(name):
    for sample in samples(name, usual_dtype(name))[:2]:
        if sample.want is None or max((a.ndim for a in flat(sample.results)), default=0) > 6:
            continue
        for form, values, arguments, written in sample.c_calls(Guarded(0)):
            given = [
                each(with_unit_axes, value) if p.is_output and not p.target else value
                for p, value in zip(form.parameters, values, strict=True)
            ]
            run(form.name, *given)
            sample.check(written, arguments, form.name)


def widened(array):
    return array.astype(np.float32) if array.dtype == np.float16 else array


def half_cases():
    """One function of each module; all are opt-in."""
    modules = set()
    for name, operator in sorted(OPERATORS.items()):
        is_plain = operator.python_form and operator.returns and "seed" not in operator.parameters
        if is_plain and FLOAT16 in operator.dtypes and name not in KEEP_THEIR_DTYPE:
            is_known = operator.infer.__module__ in modules
            yield pytest.param(name, marks=pytest.mark.exhaustive if is_known else ())
            modules.add(operator.infer.__module__)


@pytest.mark.parametrize("name", list(half_cases()))
def test_a_wider_output_keeps_its_precision(name):
    for sample in samples(name, "float16"):
        names_dtype = {"dtype", "dst_type", "output_dtype"} & {*sample.arguments}
        if sample.want is not None and not names_dtype:
            want = sample.python(each(widened, each(np.copy, sample.arguments)))
            out = each(np.zeros_like, each(widened, sample.results))
            got = sample.python(each(np.copy, sample.arguments), out)
            assert_close(got, each(widened, want), 10 * sample.slack, sample.label)


def replaced(values, place, function):
    return [function(value) if k == place else value for k, value in enumerate(values)]


def check_refusals(operator, form, values):
    def refused(place, function, status=161002):
        got = status_of(form.name, *replaced(values, place, function))
        assert_refused(got, status, form.name, form.parameters[place].name)

    for place, parameter in enumerate(form.parameters):
        refused(place, lambda _: object())
        if not parameter.optional:
            refused(place, lambda _: None, 161001)
        if not flat(values[place]):
            continue
        refused(place, lambda v: each(lambda a: np.zeros(a.shape, "M8[s]"), v))
        allowed = operator.others.get(parameter.target, operator.dtypes)
        for dtype in [d for d in EVERY if d not in allowed][: 2 if parameter.target else 0]:
            refused(
                place, lambda v, d=dtype: each(lambda a: np.zeros(a.shape, np_dtype(d.name)), v)
            )
        if parameter.is_output or "Updated" in parameter.kind:
            refused(place, lambda v: each(lambda a: np.broadcast_to(a, a.shape), v))
        if not parameter.target:
            refused(place, lambda v: each(lambda a: np.zeros((*a.shape, 3), a.dtype), v))
            if is_inexact(flat(values[place])[0].dtype) and not SPECS[operator.name].any_output:
                refused(place, lambda v: each(lambda a: np.zeros(a.shape, np.int32), v))


@pytest.mark.parametrize("name", [name for name in sorted(SPECS) if OPERATORS[name].c_forms])
def test_refusals(name):
    left = set(OPERATORS[name].c_forms)
    for sample in samples(name, usual_dtype(name)):
        if sample.want is None or not left or not all(a.size for a in flat(sample.want)):
            continue
        for form, values, _, _ in sample.c_calls(Guarded(0, strided=False)):
            if form.name in left:
                left.remove(form.name)
                check_refusals(sample.operator, form, values)
    assert not left


def test_every_declaration_has_a_spec():
    assert set(SPECS) == set(OPERATORS)


def test_names_are_unique():
    names = [form.name for o in catalogue.operators() for form in catalogue.forms(o)]
    assert len(names) == len(set(names))
    assert len(OPERATORS) + len(BLOCKED) == len(catalogue.operators())
