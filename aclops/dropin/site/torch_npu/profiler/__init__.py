"""`torch_npu.profiler`: aclops's trace of the device, beside PyTorch's of the host."""

from torch.profiler import ProfilerAction

from aclops.npu.module.absent import absent
from aclops.npu.profiler import (
    AiCMetrics,
    ExportType,
    ProfilerActivity,
    ProfilerLevel,
    _ExperimentalConfig,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "AiCMetrics", "ExportType", "ProfilerAction", "ProfilerActivity", "ProfilerLevel",
    "_ExperimentalConfig", "profile", "schedule", "supported_activities",
    "tensorboard_trace_handler",
]  # fmt: skip
__getattr__ = absent(__name__)
