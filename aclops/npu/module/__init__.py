"""`torch.npu`, which is also `torch_npu.npu`."""

# ruff: noqa: F403
from __future__ import annotations

import sys

from aclops.npu.module import amp as amp
from aclops.npu.module import graphs, legacy, memory, random, streams, utils
from aclops.npu.module.absent import absent
from aclops.npu.module.graphs import *
from aclops.npu.module.memory import *
from aclops.npu.module.random import *
from aclops.npu.module.settings import *
from aclops.npu.module.streams import *
from aclops.npu.module.utils import *

_initialized = True  # without it, checkpointing does not restore the generators
__getattr__ = absent("torch.npu")
globals().update(legacy.TYPES)

for _part in (amp, graphs, memory, random, streams, utils):
    _name = _part.__name__.rpartition(".")[2]
    sys.modules[f"torch.npu.{_name}"] = sys.modules[f"torch_npu.npu.{_name}"] = _part
    vars(_part)["__getattr__"] = absent(f"torch.npu.{_name}")
