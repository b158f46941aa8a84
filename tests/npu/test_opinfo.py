"""PyTorch's own samples of its operators give the same on npu as on the CPU.

A sample that reaches an operator without a kernel is passed over. One whose arguments a kernel
refuses fails, except for the integers of FLOATS_ONLY.
"""

import random
import re
import warnings

import pytest
import torch
from torch.testing._internal import common_methods_invocations as catalogue
from torch.utils._pytree import tree_leaves, tree_map

from aclops.npu import state
from aclops.npu.binding import kernels

DTYPES = [torch.float32, torch.int64, torch.bool, torch.bfloat16]
QUICK_OPERATORS, QUICK_SAMPLES = 24, 3
TOLERANCES = {torch.bfloat16: 4e-2, torch.float16: 5e-3, torch.float32: 2e-4, torch.complex64: 2e-4}
BOUND = {op.overloadpacket.__name__ for op in kernels}
# Which of several equal elements these point to is not specified.
TIES = ("topk", "kthvalue", "median", "nanmedian", "mode")
# Products, convolutions and pools of integers go through the fallback.
FLOATS_ONLY = (
    r"(mm|mv|dot|linear)$|matmul|einsum|inner|(conv|conv_transpose|pool)\dd"
    r"|local_response_norm|native_dropout_backward"
)
# They are for other devices or layouts, read outside their input, or need a tensor on the CPU.
NOT_COMPARED = ("jiterator", "sparse", "torch_ops", "as_strided_partial", "tensor_split")
# In bfloat16 the CPU rounds their partial sums, quotients, coordinates or statistics. We do not.
ROUNDED_EARLY = (
    "addbmm", "conv_transpose", "grid_sample", "functional_nll_loss", "native_group_norm",
    "native_layer_norm", "native_batch_norm", "_batch_norm_with_update",
    "div_trunc_rounding", "histc", "_unsafe_masked_index_put_accumulate",
)  # fmt: skip
# We give the right result where memory overlaps, and convert it to the dtype of any `out`.
# NumPy refuses a rank above 64 with its own type of error.
# Pooling over no channels gives an empty result.
NOT_RAISED = ("unsupported operation", "single memory location", "up to 64 dims", "s non-batch dim")
OTHER_ERRORS = {"narrow_copy": (IndexError, RuntimeError)}  # PyTorch's decomposition raises them


def name_of(info):
    return info.formatted_name


INFOS = [i for i in catalogue.op_db if not any(word in name_of(i) for word in NOT_COMPARED)]


@pytest.fixture(autouse=True)
def plain_calls(monkeypatch):
    """Random operators must leave their trace in the generator."""
    monkeypatch.setattr(catalogue, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k))
    with warnings.catch_warnings(action="ignore"):
        yield


def is_size(item):
    return isinstance(item, torch.Size)


def on(device, sample):
    """A copy of the arguments, with their strides and the memory that they share."""
    storages = {}

    def move(item):
        if not isinstance(item, torch.Tensor):
            return device if isinstance(item, str | torch.device) and str(item) == "cpu" else item
        if item.layout != torch.strided:
            raise NotImplementedError("a sparse tensor has no kernel for npu, and stays")
        item = item.detach().resolve_conj().resolve_neg()
        storage = item.untyped_storage()
        if (key := storage.data_ptr()) not in storages or not key:
            whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
            storages[key] = whole.to(device, copy=True).untyped_storage()
        copy = torch.empty(0, dtype=item.dtype, device=device)
        return copy.set_(storages[key], item.storage_offset(), item.shape, item.stride())

    return tree_map(move, ((sample.input, *sample.args), sample.kwargs), is_leaf=is_size)


def wait():
    state.synchronize(state.current_stream(state.device_of(None)))


def plain(info, args, kwargs, case):
    return info.op(*args, **kwargs)


def transposed(info, args, kwargs, case):
    """The same values, with the first axis innermost."""

    def turn(item):
        if not isinstance(item, torch.Tensor) or item.ndim < 2:
            return item
        axes = list(reversed(range(item.ndim)))
        return item.permute(axes).contiguous().permute(axes)

    return info.op(*tree_map(turn, args, is_leaf=is_size), **kwargs)


FRESH = (plain, transposed)


def in_place(info, args, kwargs, case):
    assert info.inplace_variant(*args, **kwargs) is args[0]
    return args[0]


def into_out(info, args, kwargs, case):
    def fresh(result):
        return torch.empty(0, dtype=result.dtype, device=case.device)

    results = case.results
    out = fresh(results) if isinstance(results, torch.Tensor) else tuple(map(fresh, results))
    info.op(*args, **kwargs, out=out)
    return out


def gradients(info, args, kwargs, case):
    inputs = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    inputs = [t.requires_grad_() for t, flag in zip(inputs, case.wanted, strict=True) if flag]
    results = tree_leaves(case.sample.output_process_fn_grad(info.op(*args, **kwargs)))
    results = [t for t in results if isinstance(t, torch.Tensor) and t.requires_grad]
    seeded = torch.Generator().manual_seed(0)
    seeds = [torch.rand(t.shape, generator=seeded).to(t.device, t.dtype) for t in results]
    return torch.autograd.grad(results, inputs, seeds, allow_unused=True)


def widened(values):
    return tree_map(lambda t: t.float() if getattr(t, "dtype", 0) is torch.bfloat16 else t, values)


def determined(result, place, is_rows, count):
    """Of an SVD. The vectors' signs are free, and those past `count` need only be orthonormal."""
    if place == 1:
        return result
    vectors = result.cpu().mT if is_rows else result.cpu()
    return torch.cat([vectors[..., :count].abs().flatten(), (vectors.mH @ vectors).flatten()])


class Case:
    """One sample, and what the variants of a call need to know."""

    def __init__(self, info, sample):
        self.info, self.sample, self.results, self.device = info, sample, None, "cpu"
        given = tree_leaves(((sample.input, *sample.args), sample.kwargs))
        self.is_widened = any(word in name_of(info) for word in ROUNDED_EARLY)
        self.wanted = [t.requires_grad for t in given if isinstance(t, torch.Tensor)]

    def run(self, variant, device):
        self.device = device
        with torch.device(device) if self.info.is_factory_function else torch.enable_grad():
            arguments = on(device, self.sample)
            if device == "cpu" and self.is_widened:
                arguments = widened(arguments)
            if device == "cpu" and self.info.name in ("sort", "argsort") and len(arguments[0]) == 1:
                arguments[1]["stable"] = True  # as ours always is
            results = variant(self.info, *arguments, self)
        wait()
        return results

    def compare(self, variant, dtype):
        """Whether there was something to compare."""
        before = torch.get_rng_state()
        try:
            expected = self.run(variant, "cpu")
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
            return False
        is_known = torch.equal(before, torch.get_rng_state()) and "empty" not in self.info.name
        if variant is plain:
            self.results = expected
        try:
            actual = self.run(variant, "npu")
        except NotImplementedError as error:
            if "has no kernel for npu, and" not in str(error):
                raise
            return False
        pairs = list(zip(tree_leaves(actual), tree_leaves(expected), strict=True))
        for place, (ours, theirs) in enumerate(pairs):
            is_tie = self.info.name in TIES and place and dtype is not torch.float32
            if self.info.name.endswith("svd") and variant is not gradients:
                is_rows = self.info.name == "linalg.svd" and place == 2
                assert ours.shape == theirs.shape
                count = min(self.sample.input.shape[-2:])
                ours, theirs = (determined(t, place, is_rows, count) for t in (ours, theirs))
            if self.info.name == "topk" and self.sample.args[3:] == (False,) and not place:
                ours, theirs = (t.cpu().sort(self.sample.args[1])[0] for t in (ours, theirs))
            ours = widened(ours) if self.is_widened else ours
            assert_same(ours, theirs, dtype, is_known and not is_tie, variant in FRESH)
        return True


def assert_same(ours, theirs, dtype, has_values, has_layout):
    if not isinstance(theirs, torch.Tensor):
        assert ours == theirs or (ours != ours and theirs != theirs)
        return
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), "the shapes or dtypes differ"
    if has_layout and theirs.ndim > 1 and theirs.is_contiguous():
        assert ours.is_contiguous(), f"the strides are {ours.stride()}, not {theirs.stride()}"
    if has_values:
        is_inexact = theirs.is_floating_point() or theirs.is_complex()
        error = max(TOLERANCES.get(d, 1e-7) for d in (dtype, theirs.dtype)) * is_inexact
        torch.testing.assert_close(ours.cpu(), theirs, rtol=error, atol=error, equal_nan=True)


def variants(info, sample, dtype):
    yield from FRESH
    if info.inplace_variant and not sample.broadcasts_input:
        yield in_place
    if info.supports_out:
        yield into_out
    if info.supports_autograd and dtype is torch.float32:
        yield gradients


def check_samples(request, info, dtype, most=None):
    if not dtype.is_floating_point and re.search(FLOATS_ONLY, info.name):
        request.getfixturevalue("fallback_allowed")
    torch.manual_seed(0)
    wanted = info.supports_autograd and dtype is torch.float32
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=wanted, set_seed=False))
    if most and len(samples) > most:
        samples = random.Random(0).sample(samples, most)
    failures, compared = [], 0
    for sample in samples:
        case = Case(info, sample)
        for variant in variants(info, sample, dtype):
            try:
                if case.compare(variant, dtype):
                    compared += 1
                elif variant is plain:
                    break
            except Exception as error:
                message = " ".join(str(error).split())[:300]
                failures.append(f"{variant.__name__}: {error!r:.20} {message} {sample.summary()}")
                break
    assert not failures, "\n".join([f"{len(failures)} of {len(samples)} samples:", *failures[:3]])
    if not compared:
        assert info.name not in BOUND or not samples
        pytest.skip("it has no kernel")


def cases(infos):
    return [
        pytest.param(info, dtype, id=f"{name_of(info)}-{str(dtype).removeprefix('torch.')}")
        for info in infos
        for dtype in DTYPES
        if dtype in info.supported_dtypes("cpu")
    ]


QUICK = random.Random(0).sample(cases(i for i in INFOS if i.name in BOUND), QUICK_OPERATORS)


@pytest.mark.parametrize(("info", "dtype"), QUICK)
def test_some_samples(request, info, dtype):
    check_samples(request, info, dtype, QUICK_SAMPLES)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("info", "dtype"), cases(INFOS))
def test_all_samples(request, info, dtype):
    check_samples(request, info, dtype)


def error_of(info, sample, device):
    with torch.device(device if info.is_factory_function else "cpu"):
        try:
            plain(info, *on(device, sample), None)
        except Exception as error:
            return error
    return None


@pytest.mark.exhaustive
@pytest.mark.parametrize("info", [i for i in INFOS if i.error_inputs_func], ids=name_of)
def test_bad_input_raises_what_the_cpu_raises(info, fallback_allowed):
    for sample in (bad.sample_input for bad in info.error_inputs("cpu")):
        theirs = error_of(info, sample, "cpu")
        if not theirs or "out" in sample.kwargs or any(w in str(theirs) for w in NOT_RAISED):
            continue
        if ours := error_of(info, sample, "npu"):
            assert isinstance(ours, OTHER_ERRORS.get(info.name, type(theirs))), theirs
            continue
        with pytest.raises(RuntimeError):
            wait()  # bad data are found when the work runs
            pytest.fail(f"no error in place of {theirs!r}: {sample.summary()}")
