"""MindSpore's import paths, each as a module whose names load on first use."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from aclops.mindspore import ops
from aclops.mindspore.api import methods as methods  # completes Tensor
from aclops.mindspore.api import primitives

VERSION = "1.10.0"
_LAYERS = "nn.activations nn.basic nn.containers nn.convolutions nn.norms nn.recurrent"
_FUNCTIONS = "functions.table functions.arrays functions.math functions.neural functions.mapping"
_OPS = f"defined {_FUNCTIONS} gradients primitives"
_COMMON = "dtype tensor parameter jit"
_KINDS_OF_LAYER = "activation basic container conv embedding normalization pooling"
_OPERATIONS = "array comm control debug image inner math nn other random sparse"
# For each path under `mindspore`, the files whose `__all__` it has. An earlier file wins.
_PATHS = {
    "": f"{_COMMON} context gradients checkpoints",
    "common": f"{_COMMON} context",
    "common.api": "jit",
    "common.dtype": "dtype",
    "common.initializer": "initializer",
    "common.parameter": "parameter",
    "common.seed": "context",
    "common.tensor": "tensor",
    "communication": "communication",
    "communication.management": "communication",
    "context": "context",
    "dtype": "dtype",
    "nn": f"nn.cell {_LAYERS} nn.losses nn.optimizer nn.optimizers nn.schedules nn.wrappers",
    "nn.cell": "nn.cell",
    **dict.fromkeys(("nn.dynamic_lr", "nn.learning_rate_schedule"), "nn.schedules"),
    "nn.layer": _LAYERS,
    **{f"nn.layer.{name}": _LAYERS for name in _KINDS_OF_LAYER.split()},
    **dict.fromkeys(("nn.loss", "nn.loss.loss"), "nn.losses"),
    **{
        f"nn.optim{name}": "nn.optimizer nn.optimizers"
        for name in ("", ".adam", ".momentum", ".optimizer", ".rmsprop", ".sgd")
    },
    **dict.fromkeys(("nn.wrap", "nn.wrap.cell_wrapper"), "nn.wrappers"),
    **{
        f"ops{name}": _OPS
        for name in (
            "", ".composite", ".composite.base", ".function", ".functional", ".op_info_register",
            ".operations", ".primitive",
        )
    },
    **{f"ops.operations.{kind}_ops": _OPS for kind in _OPERATIONS.split()},
    **dict.fromkeys(("train", "train.serialization"), "checkpoints"),
}  # fmt: skip
# MindSpore 1.10 still has these names of primitives.
_OLD_NAMES = {
    "FastGelu": "FastGeLU", "GatherV2": "Gather", "Gelu": "GeLU", "Pack": "Stack",
    "TensorAdd": "Add", "Unpack": "Unstack",
}  # fmt: skip
_OUT_OF_SCOPE = """dataset mindrecord Model DatasetHelper callback model metrics Callback
LossMonitor TimeMonitor ModelCheckpoint CheckpointConfig Accuracy"""


def _absence(module: str, name: str) -> str:
    message = f"aclops's stand-in for MindSpore 1.10 has no {module}.{name}"
    if name in _OUT_OF_SCOPE.split():
        message += ": datasets and Model are left out. Loop over arrays, with nn.TrainOneStepCell"
    return message


def _names(file: str) -> list[str]:
    if file == "primitives":
        return [*primitives.HOMES, *_OLD_NAMES]
    names: list[str] = import_module(f"aclops.mindspore.api.{file}").__all__
    return names


def _member(file: str, name: str) -> Any:
    home = import_module(f"aclops.mindspore.api.{file}")
    name = _OLD_NAMES.get(name, name) if home is primitives else name
    # Entries that are no built-in primitives, such as HyperMap, serve Tensors as they are.
    return getattr(home if home is not primitives or hasattr(home, name) else ops, name)


def _public(path: str) -> list[str]:
    return sorted({name for file in _PATHS[path].split() for name in _names(file)})


def _find(module: ModuleType, path: str, name: str) -> Any:
    if name == "__all__":
        children = [p.rpartition(".")[2] for p in _PATHS if p and p.rpartition(".")[0] == path]
        return sorted({*_public(path), *children})
    for file in _PATHS[path].split() if not name.startswith("__") else ():
        if name in _names(file):
            return vars(module).setdefault(name, _member(file, name))
    raise AttributeError(_absence(module.__name__, name))


class _Absent:
    """Gives the reason when an import fails, which Python's own message would not."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("mindspore."):
            raise ModuleNotFoundError(_absence(*name.rsplit(".", 1)))


def install(root: ModuleType) -> None:
    """Makes `root` the package `mindspore`."""
    for path in _PATHS:
        module = root
        if path:
            name = f"mindspore.{path}"
            module = sys.modules[name] = ModuleType(name)
            module.__spec__, module.__path__ = ModuleSpec(name, None, is_package=True), []
            parent, _, child = name.rpartition(".")
            if child != "op_info_register":  # the function has that name
                setattr(sys.modules[parent], child, module)
        find = partial(_find, module, path)
        vars(module).update(__getattr__=find, __dir__=partial(find, "__all__"))
    sys.meta_path.insert(0, _Absent)
