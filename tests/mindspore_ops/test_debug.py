"""Printing, summaries, overflow and queues."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import aclops
from aclops.core.tracing import watchers
from aclops.mindspore import ops
from aclops.mindspore.primitive import define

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
