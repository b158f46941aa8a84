"""What aclops accepts and an NPU does not. It concerns the C API alone."""

from __future__ import annotations

from typing import Any

from aclops.acl import device
from aclops.calls.operands import number_of
from aclops.checker.reports import Findings, Operation, here
from aclops.core.nested import leaves
from aclops.core.view import View
from aclops.executor.memory import allocation_of
from aclops.executor.tasks import Launch

# By the start of their names.
_NEED_DEVICE = (
    "aclnn", "aclrtMalloc", "aclrtMemcpy", "aclrtMemset", "aclrtCreateStream", "aclrtCreateEvent",
    "aclrtSynchronizeDevice", "aclrtDeviceEnablePeerAccess", "aclmdlRI", "Hccl",
)  # fmt: skip
_NEED_INIT = (*_NEED_DEVICE, "aclrtSetDevice", "aclrtCreateContext")


def check_set_up(findings: Findings, name: str) -> None:
    """Only the first call that lacks something is reported."""
    if name in ("aclnnInit", "aclnnFinalize"):
        return
    if name.startswith(_NEED_INIT) and not (device.is_initialised() or findings.has("no-init")):
        findings.add("no-init", f"{name} is called without aclInit", here(name))
    if name.startswith(_NEED_DEVICE) and not (device.is_set() or findings.has("no-device")):
        message = f"{name} is called on a thread that has set no device, with aclrtSetDevice"
        findings.add("no-device", message, here(name))


def _is_on_device(array: Any) -> bool:
    block = allocation_of(array)
    return block is not None and not block.is_host


def check_tensors(findings: Findings, executor: Any, operation: Operation) -> None:
    call, host, backward = executor._call, [], []
    for view in leaves([views for _, views, _ in call._places]):
        if isinstance(view, View) and view.size and not view.is_scalar and view not in call.fresh:
            if not _is_on_device(executor._operands[number_of(view)]):
                host.append(view.name)
            if min(view.strides, default=0) < 0:
                backward.append(view.name)
    if host:
        message = f"{call.name} is given host memory for {', '.join(host)}; use aclrtMalloc"
        findings.add("host-memory", message, operation)
    if backward:
        message = f"{call.name} is given a negative stride in {', '.join(backward)}"
        findings.add("negative-stride", message, operation)


def check_workspace(findings: Findings, launch: Launch, operation: Operation) -> None:
    workspace = launch.memory[1]
    if launch.name.startswith("aclnn") and workspace is not None and not _is_on_device(workspace):
        message = f"{launch.name} is given host memory for its workspace; use aclrtMalloc"
        findings.add("host-memory", message, operation)
