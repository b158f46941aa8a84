"""ScalarSummary, TensorSummary, ImageSummary and HistogramSummary: TensorBoard's event files."""

from __future__ import annotations

import io
import os
import textwrap
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from aclops.core.dtypes import EVERY, ORDERED, DTypes
from aclops.graph.host import on_host
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.modes import is_tracing
from aclops.mindspore.framework.primitive import Builtin

SECTION = "Debug"

_BUCKETS = 30
_Entry = tuple[str, str, dict[str, Any]]  # a tag, the kind of data, and the fields of its value


class _Log:
    """An event file. TensorBoard's EventFileWriter needs a thread, and hangs in a forked child."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"events.out.tfevents.{int(time.time())}.{uuid.uuid4().hex}"
        self._steps: Counter[tuple[str, str]] = Counter()
        self._kinds: dict[str, str] = {}  # by tag
        self._lock = threading.Lock()

    def _own_tag(self, tag: str, kind: str) -> str:
        """TensorBoard would hide a second kind of data under one tag."""
        while self._kinds.setdefault(tag, kind) != kind:
            tag = f"{tag}/{kind}"
        return tag

    def append(self, primitive: str, name: str, entries: list[_Entry]) -> None:
        event = _library("tensorboard.compat.proto.event_pb2").Event
        writer = _library("tensorboard.summary.writer.record_writer").RecordWriter
        with self._lock:
            now, step = time.time(), self._steps[primitive, name]
            values = [{"tag": self._own_tag(tag, kind), **data} for tag, kind, data in entries]
            events = (
                [] if self.path.exists() else [event(wall_time=now, file_version="brain.Event:2")]
            )
            events += [event(wall_time=now, step=step, summary={"value": values})]
            self._steps[primitive, name] += 1
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                for entry in events:
                    writer(file).write(entry.SerializeToString())


_logs: dict[Path, _Log] = {}  # by folder
os.register_at_fork(after_in_child=_logs.clear)


def _log() -> _Log:
    folder = Path(os.environ.get("ACLOPS_SUMMARY_DIR") or "summary").absolute()
    return _logs.get(folder) or _logs.setdefault(folder, _Log(folder))


def _library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = f"summary operators need the extra `summary` of aclops: {error}"
        raise ImportError(message) from error


def _tensor_entry(tag: str, plugin: str, proto: Any) -> _Entry:
    """TensorBoard serves a tensor only if it has a plugin and a class of data."""
    metadata = {"plugin_data": {"plugin_name": plugin}, "data_class": "DATA_CLASS_TENSOR"}
    return tag, plugin, {"tensor": proto, "metadata": metadata}


class _Summary(Builtin):
    _dtypes: DTypes = ORDERED

    def _compute(self, name: Any, value: Any) -> None:
        if not check.text(name, "name"):
            raise ValueError("name is empty")
        value = check.tensor(value, "value", self._dtypes)
        self._check_shape(value.shape)
        if is_tracing():
            on_host(self.name, self._write, [name, value])
        else:
            self._write(name, value)

    def _write(self, name: str, value: Any) -> None:
        _log().append(self.name, name, list(self._entries(name, value)))

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        """Any shape will do, unless a subclass says otherwise."""

    def _entries(self, name: str, value: Any) -> Iterator[_Entry]:
        raise NotImplementedError


class ScalarSummary(_Summary):
    """Logs one number, as float32. Like all summaries it is written at once, to a TensorBoard
    event file in `ACLOPS_SUMMARY_DIR`, and the step counts the earlier calls with that name."""

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape not in ((), (1,)):
            raise ValueError(f"value has shape {shape}, but must have () or (1,)")

    def _entries(self, name: str, value: Any) -> Iterator[_Entry]:
        yield name, "scalar", {"simple_value": float(value.item())}


class HistogramSummary(_Summary):
    """Logs the finite values in 30 buckets of equal width. If there are others, their number is
    the scalar `name/not_finite`."""

    def _entries(self, name: str, value: Any) -> Iterator[_Entry]:
        data = value.astype(np.float64)
        data, histogram = data[np.isfinite(data)], {}
        if data.size:
            low, high = data.min(), data.max()
            part = np.arange(1, _BUCKETS + 1) / _BUCKETS
            limits = np.unique(np.clip(low * (1 - part) + high * part, low, high))
            counts = np.bincount(np.searchsorted(limits, data), minlength=limits.size)
            with np.errstate(over="ignore"):
                histogram = {"num": data.size, "sum": data.sum(), "sum_squares": data @ data}
            histogram |= {"min": low, "max": high, "bucket_limit": limits, "bucket": counts}
        yield name, "histogram", {"histo": histogram}
        if data.size < value.size:
            yield f"{name}/not_finite", "scalar", {"simple_value": value.size - data.size}


class ImageSummary(_Summary):
    """Logs NCHW images of 1, 3 or 4 channels, as `name`, or `name/0` and so on for several. Floats
    that are all in [0, 1] are scaled to 255; other values are clipped to [0, 255]."""

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 4 or shape[1] not in (1, 3, 4) or 0 in shape:
            raise ValueError(f"value has shape {shape}, but must be NCHW with 1, 3 or 4 channels")

    def _entries(self, name: str, value: Any) -> Iterator[_Entry]:
        data = np.nan_to_num(value.astype(np.float64))
        is_unit = value.dtype.kind not in "iu" and data.min() >= 0 and data.max() <= 1
        pixels = np.clip(data * 255 if is_unit else data, 0, 255).round().astype(np.uint8)
        count, channels, height, width = value.shape
        for k, image in enumerate(pixels.transpose(0, 2, 3, 1)):
            png = io.BytesIO()
            plain = image[..., 0] if channels == 1 else image
            _library("PIL.Image").fromarray(plain).save(png, "PNG")
            fields = {"height": height, "width": width, "colorspace": channels}
            tag = f"{name}/{k}" if count > 1 else name
            yield tag, "image", {"image": {**fields, "encoded_image_string": png.getvalue()}}


class TensorSummary(_Summary):
    """Logs a whole tensor; bfloat16 as float32. TensorBoard has no dashboard for those, so it is
    also logged as the text `name/text`, which NumPy shortens past 1000 elements."""

    _dtypes = EVERY

    def _entries(self, name: str, value: Any) -> Iterator[_Entry]:
        value = value.astype(np.float32) if value.dtype.name == "bfloat16" else value
        make = _library("tensorboard.util.tensor_util").make_tensor_proto
        # TensorBoard reads uint32 and uint64 only from bytes, which an empty tensor lacks.
        proto = make(
            value.astype(np.int64) if value.dtype.kind == "u" and not value.size else value
        )
        if value.dtype.kind == "u" and value.size:
            proto = type(proto)(
                dtype=proto.dtype, tensor_shape=proto.tensor_shape, tensor_content=value.tobytes()
            )
        yield _tensor_entry(name, "tensor", proto)
        shown = np.array2string(value, 100, threshold=1000, floatmode="unique")
        yield _tensor_entry(f"{name}/text", "text", make(textwrap.indent(shown, "    ")))  # as code
