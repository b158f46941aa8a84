"""Printing, summaries, overflow and queues."""

import io
import multiprocessing
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.text.text_plugin import text_array_to_html
from tensorboard.util.tensor_util import make_ndarray

import aclops
from aclops.core.dtypes import EVERY
from aclops.core.tracing import watchers
from aclops.mindspore import ops
from aclops.mindspore.framework.primitive import define

X = np.float32([1, -2, 3])
square = define("Square", lambda x: aclops.mul(x, x), "")()
SMALL, LARGE = np.float16([2, 3]), np.float16([2, 300])


def test_print_shows_the_values_of_each_call_at_that_point(capsys, stream):
    @aclops.compile
    def fn(x, n):
        ops.Print()("x:", x, n)
        x += 1

    x = X.copy()
    fn(x, 1), fn(x, 2), ops.Print()("x:", x, 3)
    lines = [f"x:\nTensor(shape=[3], dtype=Float32, value= {X + k})\n{k + 1}\n" for k in range(3)]
    assert capsys.readouterr().out == "".join(lines)
    with pytest.raises(aclops.AclError, match="it uses Print"):
        fn(x, 1, stream=stream)
    assert fn.get_workspace_size(x, 1)[1] is None


def test_tensorboard_reads_the_summaries(tmp_path, monkeypatch):
    monkeypatch.setenv("ACLOPS_SUMMARY_DIR", str(tmp_path / "run"))
    log = aclops.compile(lambda x: ops.ScalarSummary()("loss", x.sum()))
    log(X), log(2 * X), ops.ScalarSummary()("loss", np.int8(7))
    ops.HistogramSummary()("spread", np.array([0, 0.5, 30, 30, np.nan, np.inf]))
    ops.HistogramSummary()("flat", np.ones(4, np.float16))
    images = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 5), np.uint8)
    ops.ImageSummary()("colour", images), ops.ImageSummary()("grey", images[:1, :1] / 255)
    ops.TensorSummary()("whole", images.T.astype(np.float16))

    events = EventAccumulator(str(tmp_path / "run")).Reload()
    assert [(e.step, e.value) for e in events.Scalars("loss")] == [(0, 2), (1, 4), (2, 7)]
    spread, flat = (events.Histograms(tag)[0].histogram_value for tag in ("spread", "flat"))
    assert (spread.min, spread.max, spread.num, spread.sum) == (0, 30, 4, 60.5)
    assert spread.bucket == [2, *[0] * 28, 2] and sum(flat.bucket) == 4
    for tag, wanted in (("colour/1", images[1].transpose(1, 2, 0)), ("grey", images[0, 0])):
        png = events.Images(tag)[0].encoded_image_string
        assert_array_equal(Image.open(io.BytesIO(png)), wanted)
    assert_array_equal(make_ndarray(events.Tensors("whole")[0].tensor_proto), images.T)


def served(folder, data_class, plugin):
    """What a dashboard gets from TensorBoard, by tag."""
    runs = EventMultiplexer().AddRunsFromDirectory(str(folder)).Reload()
    read = getattr(MultiplexerDataProvider(runs, str(folder)), f"read_{data_class}")
    return read(RequestContext(), experiment_id="", plugin_name=plugin, downsample=9).get(".", {})


def test_every_kind_is_served_even_under_one_name(tmp_path, monkeypatch):
    monkeypatch.setenv("ACLOPS_SUMMARY_DIR", str(tmp_path))
    ops.TensorSummary()("w", X), ops.ScalarSummary()("w", X[2])
    ops.HistogramSummary()("w", np.float32([1, np.nan, np.inf]))
    ops.ImageSummary()("w", np.ones((1, 1, 2, 2), np.uint8))
    assert_array_equal(served(tmp_path, "tensors", "tensor")["w"][0].numpy, X)
    text = served(tmp_path, "tensors", "text")["w/text"][0].numpy
    assert "<code>[ 1. -2.  3.]" in text_array_to_html(text, enable_markdown=True)
    scalars = served(tmp_path, "scalars", "scalars")
    assert {tag: data[0].value for tag, data in scalars.items()} == {
        "w/scalar": 3,
        "w/not_finite": 2,
    }
    assert served(tmp_path, "tensors", "histograms")["w/histogram"][0].numpy[:, 2].sum() == 1
    assert list(served(tmp_path, "blob_sequences", "images")) == ["w/image"]


def test_tensors_of_every_dtype_are_served(tmp_path, monkeypatch):
    monkeypatch.setenv("ACLOPS_SUMMARY_DIR", str(tmp_path))
    values = {
        f"{dtype.name}{shape}": np.full(shape, 3, dtype.numpy)
        for dtype in EVERY
        for shape in [(), (0, 2), (2, 1, 3)]
    }
    for name, value in values.items():
        ops.TensorSummary()(name, value)
    found = served(tmp_path, "tensors", "tensor")
    for name, value in values.items():
        assert found[name][0].numpy.shape == value.shape and (found[name][0].numpy == value).all()
    with pytest.raises(TypeError, match="masked elements"):
        ops.TensorSummary()("masked", np.ma.masked_less(X, 0))


def test_a_forked_child_logs_too(tmp_path, monkeypatch):
    monkeypatch.setenv("ACLOPS_SUMMARY_DIR", str(tmp_path))
    ops.ScalarSummary()("parent", X[0])
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=ops.ScalarSummary(), args=("child", X[1]), daemon=True)
    child.start(), child.join(30), ops.ScalarSummary()("parent", X[2])
    found = {
        tag: [d.value for d in data] for tag, data in served(tmp_path, "scalars", "scalars").items()
    }
    assert found == {"parent": [1, 3], "child": [-2]}


def test_summaries_refuse(tmp_path, monkeypatch):
    monkeypatch.setenv("ACLOPS_SUMMARY_DIR", str(tmp_path))
    for summary in (ops.ScalarSummary(), ops.ImageSummary()):
        with pytest.raises(ValueError, match=f"For '{summary.name}': value has shape"):
            summary("name", X)
    with pytest.raises(TypeError, match="name is 3"):
        ops.TensorSummary()(3, X)
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(ImportError, match="extra `summary`"):
        ops.HistogramSummary()("name", X)


def overflowed(flag):
    assert_array_equal(ops.NPUGetFloatStatus()(flag), np.zeros(8, np.float32), strict=True)
    found = flag.any()
    ops.NPUClearFloatStatus()(flag)
    return found


def test_overflow_is_seen_while_a_flag_lives():
    compiled, gradient = aclops.compile(square), ops.GradOperation(sens_param=True)(square)
    compiled(LARGE), square(LARGE)
    flag = ops.NPUAllocFloatStatus()()
    assert not overflowed(flag)
    for fn in (square, compiled, lambda x: gradient(SMALL, 60 * x)):
        fn(SMALL)
        assert not overflowed(flag)
        fn(LARGE), fn(SMALL)
        assert overflowed(flag)
    del flag
    assert not watchers and len(aclops.plan(compiled, LARGE).steps) == 1
    with pytest.raises(ValueError, match="x must come from NPUAllocFloatStatus"):
        ops.NPUGetFloatStatus()(np.zeros(8, np.float32))


def test_overflow_inside_one_launch():
    @aclops.compile
    def step(x):
        flag = ops.NPUAllocFloatStatus()()
        square(x)
        ops.NPUGetFloatStatus()(flag)
        return flag

    assert [step(x).any() for x in (SMALL, LARGE, SMALL)] == [False, True, False]
    assert not watchers


def test_a_queue_may_wait_for_another_and_is_let_go_at_its_end():
    first, second = (ops.GetNext([np.float32], [[3]], 1, name) for name in "ab")

    class Relay:
        def __getitem__(self, k):
            found = []
            thread = threading.Thread(target=lambda: found.extend(first()), daemon=True)
            thread.start(), thread.join(10)
            return [found][k]

    class Spent:
        __iter__, __next__ = lambda self: self, lambda self: next(iter(()))

    ops.GetNext.feed("a", [X]), ops.GetNext.feed("b", Relay())
    assert_array_equal(second()[0], X)
    ops.GetNext.feed("a", source := Spent())
    source = weakref.ref(source)
    with pytest.raises(EOFError):
        first()
    assert source() is None


def test_get_next():
    pop = ops.GetNext([np.float32, np.int64], [[3], []], 2, "batches")
    with pytest.raises(ValueError, match=r"was not given to GetNext.feed"):
        pop()
    ops.GetNext.feed("batches", [*((X + k, np.int64(k)) for k in range(3)), (X[:2], np.int64(0))])
    first = pop()
    assert first[0].tolist() == X.tolist() and first[1] == 0
    product = aclops.compile(lambda: aclops.mul(*pop()))
    assert_array_equal([product(), product()], [X + 1, (X + 2) * 2])
    with pytest.raises(ValueError, match=r"For 'GetNext': the item is \(float32\[2\]"):
        product()
    with pytest.raises(aclops.AclError, match="cannot be planned"):
        aclops.plan(product)
    with pytest.raises(EOFError, match="no more items"):
        pop()
    with pytest.raises(ValueError, match="output_num"):
        ops.GetNext([np.float32], [[3]], 2, "batches")
