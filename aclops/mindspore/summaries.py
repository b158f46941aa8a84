"""Summary operators, which append to an event file for TensorBoard."""

from __future__ import annotations

import io
import os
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
from aclops.mindspore import attributes as check
from aclops.mindspore.primitive import Builtin, is_tracing

SECTION = "Debug"

_BUCKETS = 30
_lock = threading.Lock()
# By process and folder: the file, and the next step of each name.
_files: dict[tuple[int, Path], tuple[Path, Counter[tuple[str, str]]]] = {}


def _library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = f"summary operators need the extra `summary` of aclops: {error}"
        raise ImportError(message) from error


def _append(kind: str, name: str, values: list[dict[str, Any]]) -> None:
    event = _library("tensorboard.compat.proto.event_pb2").Event
    writer = _library("tensorboard.summary.writer.record_writer").RecordWriter
    folder, now = Path(os.environ.get("ACLOPS_SUMMARY_DIR") or "summary").absolute(), time.time()
    fresh = folder / f"events.out.tfevents.{int(now)}.{uuid.uuid4().hex}"
    with _lock:
        path, steps = _files.setdefault((os.getpid(), folder), (fresh, Counter()))
        events = [] if path.exists() else [event(wall_time=now, file_version="brain.Event:2")]
        events += [event(wall_time=now, step=steps[kind, name], summary={"value": values})]
        steps[kind, name] += 1
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            for entry in events:
                writer(file).write(entry.SerializeToString())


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
        _append(self.name, name, list(self._entries(name, value)))

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        """Any shape will do, unless a subclass says otherwise."""

    def _entries(self, name: str, value: Any) -> Iterator[dict[str, Any]]:
        raise NotImplementedError


class ScalarSummary(_Summary):
    """Logs one number, as float32. Like all summaries it is written at once, to a TensorBoard
    event file in `ACLOPS_SUMMARY_DIR`, and the step counts the earlier calls with that name."""

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape not in ((), (1,)):
            raise ValueError(f"value has shape {shape}, but must have () or (1,)")

    def _entries(self, name: str, value: Any) -> Iterator[dict[str, Any]]:
        yield {"tag": name, "simple_value": float(value.item())}


class HistogramSummary(_Summary):
    """Logs the finite values in 30 buckets of equal width."""

    def _entries(self, name: str, value: Any) -> Iterator[dict[str, Any]]:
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
        yield {"tag": name, "histo": histogram}


class ImageSummary(_Summary):
    """Logs NCHW images of 1, 3 or 4 channels, as `name`, or `name/0` and so on for several. Floats
    that are all in [0, 1] are scaled to 255; other values are clipped to [0, 255]."""

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 4 or shape[1] not in (1, 3, 4) or 0 in shape:
            raise ValueError(f"value has shape {shape}, but must be NCHW with 1, 3 or 4 channels")

    def _entries(self, name: str, value: Any) -> Iterator[dict[str, Any]]:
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
            yield {"tag": tag, "image": {**fields, "encoded_image_string": png.getvalue()}}


class TensorSummary(_Summary):
    """Logs a whole tensor; bfloat16 as float32."""

    _dtypes = EVERY

    def _entries(self, name: str, value: Any) -> Iterator[dict[str, Any]]:
        value = value.astype(np.float32) if value.dtype.name == "bfloat16" else value
        proto = _library("tensorboard.util.tensor_util").make_tensor_proto(value)
        yield {"tag": name, "tensor": proto}
