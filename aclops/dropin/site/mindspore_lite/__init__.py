"""MindSpore Lite's Python inference API, on `aclops.lite`."""

from __future__ import annotations

from typing import NoReturn

from .context import Context
from .model import Model, ModelGroup, ModelGroupFlag, ModelParallelRunner, ModelType
from .tensor import DataType, Format, Tensor, TensorMeta

__version__ = "2.7.0"
__all__ = [
    "Context", "DataType", "Format", "Model", "ModelGroup", "ModelGroupFlag", "ModelParallelRunner",
    "ModelType", "Tensor", "TensorMeta",
]  # fmt: skip


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"mindspore_lite.{name} is not in aclops, which runs .ms files, but converts no models "
        "and has no engine for language models"
    )
