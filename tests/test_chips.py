"""What a chip would refuse: each rule beside a call that it passes, and choosing the rules."""

import linecache
import threading
from contextlib import contextmanager, suppress

import ml_dtypes
import numpy as np
import pytest
from support.device import H2D, malloc
from support.phases import phase_one
from test_checker_use import python

import aclops
from aclops import acl, aclnn
from aclops.checker.chips import table
from aclops.mindspore import ops

A, P = "Ascend910B", "Ascend310P"
BF16, D2D = ml_dtypes.bfloat16, acl.ACL_MEMCPY_DEVICE_TO_DEVICE
X = np.linspace(1, 2, 16)


def ones(*shape, dtype="f2"):
    return np.ones(shape, dtype)


@contextmanager
def found(chip=A, **options):
    with suppress(aclops.HazardError), aclops.check(chip=chip, **options) as hazards:
        yield hazards


def rules_of(program, chip=A, **options):
    with found(chip, **options) as hazards:
        program()
    assert {hazard.kind for hazard in hazards} <= {"unportable"}
    return [hazard.rule for hazard in hazards]


def line_of(call):
    return linecache.getline(call.file, call.line).strip()


def in_c(name, *arguments):
    _, executor, status = phase_one(name, *arguments)
    assert status == 0, acl.aclGetRecentErrMsg()
    return executor


@contextmanager
def capturing(mode=0):
    stream = aclops.Stream()
    acl.aclmdlRICaptureBegin(stream, mode)
    yield stream
    assert acl.aclmdlRICaptureEnd(stream)[1] == 0


def copy(name="aclrtMemcpy", kind=H2D, on_device=False):
    target, source = malloc(128), malloc(128) if on_device else X
    on_device and acl.aclrtMemsetAsync(source, 128, 0, 128, None)
    stream = [None] * name.endswith("Async")
    assert getattr(acl, name)(target, 128, source, 128, kind, *stream) == 0


def in_capture(mode, work):
    with capturing(mode) as stream:
        work(stream)


def counted(is_captured, name, *arguments):
    def launch(stream):
        executor = in_c(name, *arguments)
        size = executor.workspace_size
        assert getattr(aclnn, name)(np.empty(size, "u1"), size, executor, stream) == 0

    in_capture(2, launch) if is_captured else launch(None)


def attend(function, heads=2, queries=16, size=16, mask=None, dtype="f2", value=None, **options):
    query = ones(2, queries, heads * size, dtype=dtype)
    key = ones(2, 16, options.pop("key_heads", heads) * size, dtype=options.pop("key", dtype))
    value = ones(2, 16, heads * value) if value else key
    mask = mask and np.zeros(mask, bool)
    function(query, key, value, heads, "BSH", atten_mask=mask, **options)


def training(**options):
    attend(aclops.flash_attention_score, **options)


def fused(**options):
    attend(aclops.fused_infer_attention_score, **options)


def prompt(**options):
    attend(aclops.prompt_flash_attention, **options)


def decoding(**options):
    attend(aclops.incre_flash_attention, queries=1, **options)


def packed(size):
    x, ends = ones(4, 1, size), {"actual_seq_lengths": [4], "actual_seq_lengths_kv": [4]}
    aclops.fused_infer_attention_score(x, x, x, 1, "TND", **ends)


def latent(heads):
    query, key = ones(1, heads, 1, 512), ones(1, 1, 4, 512)
    rope = {"query_rope": query[..., :64], "key_rope": key[..., :64]}
    aclops.fused_infer_attention_score(query, key, key, heads, "BNSD", **rope)


def paged(size):
    cache, pages = ones(1, size, 16), {"block_table": np.zeros((1, 1), "i4"), "block_size": size}
    aclops.incre_flash_attention(
        ones(1, 1, 16), cache, cache, 1, "BSH", actual_seq_lengths=[3], **pages
    )


def int8_product(*shape):
    *rows, depth, columns = shape
    x, weight = ones(*rows, depth, dtype="i1"), ones(depth, columns, dtype="i1")
    aclops.quant_matmul(x, weight, ones(1, dtype="f4"))


def quantised(group=0, rows=(2,), columns=8, dtype="f2"):
    scale = ones(64 // group if group else 1, columns, dtype=dtype)
    x, weight = ones(*rows, 64, dtype=dtype), ones(64, columns, dtype="i1")
    aclops.weight_quant_batch_matmul_v2(x, weight, scale, antiquant_group_size=group)


def pooled(mode):
    x, out = ones(1, 1, 4, 4, dtype="f4"), ones(1, 1, 2, 2, dtype="f4")
    in_c("aclnnAvgPool2d", x, [2, 2], [2, 2], [0, 0], False, True, 0, mode, out)


def rotated(size):
    return ones(1, 2, 1, size), ones(1, 2, 1, size), ones(1, 2, 1, size)


def as_(bad, dtype, shape=16, otherwise="f4"):
    return X.astype(dtype if bad else otherwise).reshape(shape)


# Each program takes `bad`. Those of the first table compile few kernels.
CASES = {
    "copy-in-capture": lambda bad: in_capture(0 if bad else 2, lambda _: copy()),
    "copy-in-local-capture": lambda bad: in_capture(1 if bad else 2, lambda _: copy()),
    "blocking-call-in-capture": lambda bad: in_capture(
        0 if bad else 2, lambda _: acl.aclrtMemset(malloc(8), 8, 0, 8)
    ),
    "copy-kind": lambda bad: copy("aclrtMemcpyAsync", H2D if bad else D2D, on_device=True),
    "other-copy-kind": lambda bad: copy("aclrtMemcpyAsync", D2D if bad else acl.ACL_MEMCPY_DEFAULT),
    "kind-of-other-copies": lambda bad: copy(kind=D2D if bad else H2D),
    "310 peer-access": lambda bad: bad and acl.aclrtDeviceEnablePeerAccess(0, 0),
    "attention-mask-shape": lambda bad: training(mask=(2, 1, 1 if bad else 16, 16)),
    "repeat-interleave-float64": lambda bad: aclops.repeat_interleave(as_(bad, "f8"), 2, dim=0),
    "cosh-bfloat16": lambda bad: aclops.cosh(as_(bad, BF16)),
    "index-complex": lambda bad: aclops.index(as_(bad, "c8"), [np.arange(3)]),
    "310 cast-bfloat16": lambda bad: aclops.cast(as_(bad, BF16), "float16"),
    "310 converting-copy-bfloat16": lambda bad: aclops.copy(ones(16), as_(bad, BF16)),
    "310 bfloat16": lambda bad: aclops.cos(as_(bad, BF16)),
    "float64": lambda bad: (aclops.exp if bad else aclops.cos)(X),
    "complex": lambda bad: (aclops.add if bad else aclops.mul)(X.astype("c8"), 2),
    "rounding-integers": lambda bad: aclops.ceil(as_(bad, "i4")),
    "zero-uint64": lambda bad: in_c("aclnnInplaceZero", as_(bad, "u8", otherwise="i8")),
    "foreach-floats": lambda bad: aclops.foreach_abs([as_(bad, "i4")]),
    "310 no-foreach": lambda bad: aclops.foreach_abs([ones(4)]) if bad else aclops.abs(ones(4)),
}
MORE_CASES = {
    "counted-result-in-capture": lambda bad: counted(
        bad, "aclnnMaskedSelect", ones(4), ones(4, dtype="?"), ones(4)
    ),
    "other-counted-result-in-capture": lambda bad: counted(
        bad, "aclnnNonzero", ones(4), ones(4, 1, dtype="i8")
    ),
    "inference-mask-shape": lambda bad: fused(mask=(2, 1, 1, 16), queries=16 if bad else 1),
    "prompt-mask-shape": lambda bad: prompt(mask=(1, 16) if bad else (32, 32)),
    "causal-mask-shape": lambda bad: training(mask=(16, 16), sparse_mode=3 * bad),
    "attention-size-limits": lambda bad: training(size=512 + bad),
    "attention-float32-head-size": lambda bad: training(size=6, dtype="f4" if bad else "f2"),
    "attention-mixed-dtypes": lambda bad: training(dtype="f4", key="f2" if bad else "f4"),
    "inference-attention-dtype": lambda bad: fused(dtype="f4" if bad else BF16),
    "decoding-attention-dtype": lambda bad: decoding(dtype="f4" if bad else "f2"),
    "inference-head-size": lambda bad: fused(size=72 if bad else 80),
    "prompt-head-size": lambda bad: prompt(size=72 if bad else 80),
    "packed-head-size": lambda bad: packed(512 if bad else 128),
    "inference-value-size": lambda bad: fused(value=32 if bad else 16),
    "inference-head-counts": lambda bad: fused(heads=64 + bad, key_heads=1),
    "latent-head-count": lambda bad: latent(4 - bad),
    "page-size": lambda bad: paged(16 - bad),
    "quant-matmul-columns": lambda bad: int8_product(1, 4, 65535 + bad),
    "quant-matmul-depth": lambda bad: int8_product(1, 65535 + bad, 4),
    "quant-matmul-rank": lambda bad: int8_product(*[1] * (5 + bad), 4, 4),
    "swiglu-quant-width": lambda bad: aclops.swi_glu_quant(
        ones(1, 8192 + 64 * bad), quant_mode="dynamic"
    ),
    "routing-index-dtype": lambda bad: aclops.moe_init_routing(
        ones(1, 4), *[np.zeros((1, 1), "i8" if bad else "i4")] * 2, 1
    ),
    "310 gating-dtype": lambda bad: aclops.moe_gating_top_k_softmax(
        ones(2, 4, dtype="f4" if bad else "f2")
    ),
    "310 gating-tokens": lambda bad: aclops.moe_gating_top_k_softmax(ones(1024 + bad, 4)),
    "310 routing-alignment": lambda bad: aclops.moe_init_routing_v2(
        ones(1, 16 - bad), np.zeros((1, 1), "i4"), expert_num=1
    ),
    "from-the-950-on": lambda bad: (aclops.dynamic_mx_quant if bad else aclops.dynamic_quant)(
        ones(2, 64)
    ),
    "tested-on-the-950-only": lambda bad: (aclops.gelu_quant if bad else aclops.gelu)(ones(2, 8)),
    "small-floats": lambda bad: aclops.dynamic_quant(ones(2, 8), dst_type=36 if bad else 2),
    "decoding-precision-mode": lambda bad: fused(queries=2 - bad, inner_precise=2),
    "incremental-precision-mode": lambda bad: decoding(inner_precise=1 + bad),
    "310 no-fused-attention": lambda bad: (fused if bad else prompt)(),
    "rotary-head-size": lambda bad: aclops.rotary_position_embedding(*rotated(896 + 2 * bad)),
    "310 apply-rotary-head-size": lambda bad: aclops.apply_rotary_pos_emb(
        ones(1, 2, 1, 64 - 32 * bad), *rotated(64 - 32 * bad)
    ),
    "quant-group-size": lambda bad: quantised(16 if bad else 32),
    "quant-columns": lambda bad: quantised(columns=65535 + bad),
    "quant-activations": lambda bad: quantised(dtype="f4" if bad else "f2"),
    "quant-rank": lambda bad: quantised(rows=() if bad else (1,)),
    "310 no-quant-groups": lambda bad: quantised(32 * bad),
    "310 cube-float32": lambda bad: pooled(1 - bad),
    "310 other-cube-float32": lambda bad: in_c(
        "aclnnMm", *(ones(2, 2, dtype="f4") for _ in range(3)), 1 - bad
    ),
    "310 from-the-910b-on": lambda bad: (aclops.logit if bad else aclops.log)(ones(4)),
    "310 no-max-pool": lambda bad: (
        in_c("aclnnMaxPool", ones(1, 1, 2, 2), [2, 2], [2, 2], 0, [0], [1], 0, ones(1, 1, 1, 1))
        if bad
        else aclops.max_pool2d(ones(1, 1, 2, 2), 2)
    ),
    "310 tested-on-the-910b-only": lambda bad: (aclops.gemma_rms_norm if bad else aclops.mul)(
        ones(2, 8), ones(8)
    ),
    "310 swiglu-alignment": lambda bad: aclops.swi_glu(ones(2, 32 - 16 * bad)),
    "sort-float64": lambda bad: aclops.sort(as_(bad, "f8")),
    "bilinear-float64": lambda bad: aclops.upsample_bilinear2d(
        as_(bad, "f8", (1, 1, 4, 4)), (2, 2)
    ),
    "avoided-float64": lambda bad: (aclops.bucketize if bad else aclops.searchsorted)(X, X),
    "svd-dtype": lambda bad: aclops.svd(as_(bad, "f8", (4, 4))),
    "lstm-cell-dtype": lambda bad: aclops.thnn_fused_lstm_cell(
        *[as_(bad, BF16, (1, 16))] * 2, as_(bad, BF16, (4, 4))[:1]
    ),
    "recurrent-bfloat16": lambda bad: aclops.gru(
        *[ones(1, 1, 1, dtype=BF16 if bad else "f2")] * 2,
        [ones(3, 1, dtype=BF16 if bad else "f2")] * 2,
        False,
        1,
        0.0,
        False,
        False,
        False,
    ),
    "round-narrow-integers": lambda bad: aclops.round(as_(bad, "i1", otherwise="i4")),
    "fill-uint64": lambda bad: aclops.fill(as_(bad, "u8", otherwise="i8"), 3),
    "foreach-floats-and-int32": lambda bad: aclops.foreach_neg([as_(bad, "i8", otherwise="i4")]),
    "310 product-bfloat16": lambda bad: aclops.mm(*[as_(bad, BF16, (4, 4))] * 2),
}


@pytest.mark.parametrize(
    "case", [*CASES, *(pytest.param(case, marks=pytest.mark.exhaustive) for case in MORE_CASES)]
)
def test_each_rule(case):
    program, chip = (CASES | MORE_CASES)[case], P if case.startswith("310 ") else A
    assert rules_of(lambda: program(True), chip) == [case.removeprefix("310 ")]
    assert rules_of(lambda: program(False), chip) == []
    assert rules_of(lambda: program(True), None if chip == A else A) == []
    acl.aclFinalize()


def test_the_table_is_sound_and_tested():
    rules = table.own().rules
    for rule in rules:
        table.check_names(rule)
        assert rule.source != "aclops" and (rule.takes or (rule.evidence and rule.cure))
    tested = {case.removeprefix("310 ") for case in CASES | MORE_CASES} | {"device-memory"}
    assert {rule.name for rule in rules if not rule.takes} == tested


def test_a_report_has_all_its_parts_and_the_call_runs():
    with pytest.raises(aclops.HazardError) as caught, aclops.check(chip=A):
        for _ in range(2):
            y = aclops.repeat_interleave(X, 2, dim=0)
        aclops.exp(X)
    known, likely = caught.value.hazards
    assert np.array_equal(y, X.repeat(2)) and known.count == 2
    assert (known.certainty, likely.certainty) == ("known", "likely")
    assert "known" in known.message and "known" not in likely.message and "likely" in likely.message
    for part in (
        "input is float64",
        "diffusers issue 10428",
        "cure: cast",
        "y = aclops.repeat_int",
    ):
        assert part in str(known)


def test_each_new_length_is_judged_for_itself():
    with found(P) as hazards:
        for length in range(2, 130, 2):
            aclops.swi_glu(ones(2, length))
    assert [hazard.count for hazard in hazards] == [60]


def test_c_is_refused_in_phase_one_and_a_capture_once():
    with found() as hazards:
        _, executor, _ = aclnn.aclnnExpGetWorkspaceSize(X, np.empty_like(X))
        assert aclnn.aclnnExp(None, 0, executor, None) == 0
        with capturing() as stream:
            aclops.exp(X, stream=stream)
            graph = acl.aclmdlRICaptureGetInfo(stream)[1]
        acl.aclmdlRIExecuteAsync(graph, None)
    names = [(hazard.operations[0].name, hazard.count) for hazard in hazards]
    assert names == [("aclnnExpGetWorkspaceSize", 1), ("exp", 1)]
    assert rules_of(lambda: acl.aclmdlRIExecuteAsync(graph, None)) == ["float64"]


@pytest.mark.parametrize(
    ("mode", "own_mode", "rules"), [(0, 0, ["copy-in-capture"]), (0, 2, []), (1, 0, [])]
)
def test_a_capture_binds_other_threads_by_the_modes(mode, own_mode, rules):
    def other():
        acl.aclmdlRICaptureThreadExchangeMode(own_mode)
        copy()

    def program():
        with capturing(mode):
            (thread := threading.Thread(target=other)).start()
            thread.join()
        copy()

    assert rules_of(program) == rules


def test_a_compiled_function_has_its_inner_line_though_traced_before():
    @aclops.compile
    def model(x):
        y = aclops.cos(x) + 1
        return aclops.exp(y)

    model(X)
    with found() as hazards:
        model(X)
    assert [[*map(line_of, h.operations)] for h in hazards] == [
        ["return aclops.exp(y)", "model(X)"]
    ]


def test_mindspore_primitives():
    with found() as hazards:
        ops.Exp()(X.astype("f4"))
        mean, counts = ops.ReduceMean(), np.arange(4, dtype="i4")  # it works in float64 here
        mean(counts), aclops.compile(lambda x: mean(x))(counts)
        ops.Exp()(X)
    assert [(h.rule, line_of(h.operations[0])) for h in hazards] == [("float64", "ops.Exp()(X)")]


def test_the_name_and_size_are_the_chips_while_it_is_checked_for():
    acl.aclFinalize()
    before = acl.aclrtGetSocName(), acl.aclrtGetMemInfo(1)
    with aclops.check(chip=A):
        malloc(1024), acl.aclrtMallocHost(4096)
        with aclops.check(chip="ascend310p"):
            assert (acl.aclrtGetSocName(), acl.aclrtGetMemInfo(1)[1]) == (P, 24 << 30)
        with aclops.check():
            assert acl.aclrtGetSocName() == A
        assert acl.aclrtGetMemInfo(1) == ((64 << 30) - 1024, 64 << 30, 0)
    acl.aclFinalize()
    assert (acl.aclrtGetSocName(), acl.aclrtGetMemInfo(1)) == before


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "rules.toml").write_bytes(text.encode() if type(text) is str else text)
        return path

    return write


def test_the_peak_of_memory(written):
    acl.aclFinalize()
    with found(rules=written(f"[[chip]]\nname = '{A}'\nmemory_gib = {2**-10}")) as hazards:
        acl.aclrtFree(malloc(1 << 20)), acl.aclrtMallocHost(1 << 21)
        malloc(1 << 20)
        assert not hazards
        acl.aclrtFree(malloc(1))
        acl.aclrtFree(malloc(1 << 20)), malloc(2)
    (hazard,) = hazards
    assert f"({2 << 20} bytes) at its peak" in hazard.message
    assert line_of(hazard.operations[0]).startswith("ptr, status = acl.aclrtMalloc")
    assert rules_of(lambda: acl.aclrtMalloc(1 << 50, 0)) == ["device-memory"]
    acl.aclFinalize()


def test_rules_are_accepted_by_name():
    def program():
        aclops.exp(X), aclops.repeat_interleave(X, 2, dim=0)

    assert rules_of(program, accept="float64") == ["repeat-interleave-float64"]
    assert rules_of(program, accept=["repeat-interleave-float64", "bfloat16"]) == ["float64"]
    with aclops.check(chip=A, accept="float64"), aclops.check(accept="repeat-interleave-float64"):
        program()


def test_a_users_rules(written):
    path = written(
        '\ufeffaccept = "rounding-integers"\r\n'
        "[[rule]]\r\nname = 'odd'\r\noperators = ['Cos', 'aclnnAbsGetWorkspaceSize']\r\n"
        "when = 'input.shape[-1] % 2 and not input.is_contiguous'\r\n"
        "[[rule]]\r\nname = 'fine'\r\noperators = 'ex?'\r\ntakes = 'float64'\r\n"
        "[[rule]]\r\nname = 'events'\r\noperators = 'aclrtCreateEvent*'\r\nchips = 'Ascend310P'"
    )

    def program():
        aclops.exp(X), aclops.ceil(np.arange(3, dtype="i4")), aclops.cos(X[::2]), aclops.cos(X[:3])
        aclops.cos(X[:6:2])
        acl.aclrtCreateEventWithFlag(8)

    assert rules_of(program, rules=path) == ["odd"]
    assert rules_of(program, P, rules=str(path), accept="odd") == ["events"]
    assert rules_of(program, rules=written("")) == ["float64", "rounding-integers"]


RULE = "[[rule]]\nname = 'mine'\noperators = 'cos'\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[rule]\n", "not valid TOML.*line 1"),
        (RULE.encode("utf-16"), "UTF-8"),
        ("#" * (1 << 20) + "\n", "more than 1048576 bytes"),
        ("[rule]\nname = 'a'", r"must start with \[\[rule\]\]"),
        ("[[rule]]\nname = 'a'", r"rule 1 \(a\): operators is missing"),
        (RULE + RULE, "rule 2 .*another rule has that name"),
        (RULE + "refuse = 'float64'", "the key 'refuse' is not one of"),
        (RULE + "accept = 'float64'", "the key 'accept' is not one of"),
        (RULE + "refuses = 'double'", "the dtype 'double' is not one of"),
        (RULE + "refuses = []", "refuses is empty"),
        (RULE + "refuses = 3", "must be a string or a list"),
        (RULE + "refuses = 'int8'\ntakes = 'int8'", "both refuses and takes"),
        (RULE + "refuses = 'int8'\narguments = 'self'", "the argument 'self'"),
        (RULE + "chips = '910'", "the chip '910' is not one of Ascend910B"),
        (RULE.replace("cos", "aclnnCoss"), "Did you mean aclnnCos"),
        (RULE + "when = 'inptu.ndim'", "the name 'inptu'"),
        (RULE + "when = \"input.dtype == 'half'\"", "'half', which is not a dtype"),
        (RULE + "when = 'input.ndim >'", "not an expression"),
        (RULE + "when = 'print(input)'", r"print\(input\), which a condition cannot use"),
        (RULE + "when = 'input.__class__'", "which a condition cannot use"),
        (RULE + "when = '9 ** 9 ** 9'", "which a condition cannot use"),
        ("[[chip]]\nname = 'Mine'", "like 'Mine' is not one of"),
        (f"[[chip]]\nname = '{A}'\nmemory_gib = nan", "memory_gib is nan"),
        ("accept = 'flaot64'", "Did you mean float64"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused(text, words, written):
    with pytest.raises(aclops.AclError, match=words), aclops.check(chip=A, rules=written(text)):
        pass
    assert acl.aclrtGetSocName() == "aclops-cpu"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"chip": "Ascend999"}, "not one of Ascend910B, Ascend310P"),
        ({"chip": 910}, "not one of Ascend910B, Ascend310P"),
        ({"accept": "float64"}, "only with a chip"),
        ({"chip": A, "accept": ["float46"]}, "Did you mean float64"),
        ({"chip": A, "rules": "no such file"}, "no such file cannot be read"),
        ({"chip": A, "rules": 0}, "must be the path"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(aclops.AclError, match=words), aclops.check(**options):
        pass


PROGRAM = """\
import numpy, aclops
NAME = aclops.acl.aclrtGetSocName()
def test_wide(): aclops.exp(numpy.ones(16))
def test_name(): assert NAME == "Ascend310P"
"""


def test_the_environment_and_the_plugin(tmp_path):
    (tmp_path / "test_it.py").write_text(
        PROGRAM + "if __name__ == '__main__': test_wide(), test_name()"
    )
    (tmp_path / "mine.toml").write_text("[[rule]]\nname = 'mine'\noperators = 'exp'")
    options = {"ACLOPS_CHIP_ACCEPT": "float64", "ACLOPS_CHIP_RULES": "mine.toml"}
    status, output = python(tmp_path, "test_it.py", ACLOPS_CHIP=P, **options)
    assert status == 1 and "1 hazard\n  unportable mine (1): exp at" in output
    assert "Traceback" not in output and "test_it.py:3\n" in output
    command = ["-m", "pytest", "-q", "-p", "aclops.checker.plugin", "--aclops-chip"]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status, output = python(tmp_path, *command, P, **alone)
    assert status == 1 and "1 failed, 1 passed" in output and "rule: float64" in output
    status, output = python(tmp_path, *command, "310", **alone)
    assert status == 4 and "Ascend910B, Ascend310P" in output
