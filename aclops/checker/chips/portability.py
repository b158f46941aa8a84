"""Reports the calls that a check's chip would refuse."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Mapping
from functools import cache
from types import FrameType
from typing import Any

from aclops.checker import native
from aclops.checker.chips import facts
from aclops.checker.chips.profile import Profile, Refusal, Verdict
from aclops.checker.reports import Findings, Operation, here, origin_of
from aclops.executor.capture import Recording
from aclops.executor.device import Device
from aclops.executor.observers import stand_ins
from aclops.executor.program import Program
from aclops.executor.tasks import Launch, Task, Transfer
from aclops.ops import catalogue

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_DEVICE = f"{_PACKAGE}npu{os.sep}"
_FUNCTIONS, _CUSTOM = f"{_DEVICE}functions.py", f"{_DEVICE}custom{os.sep}"
_SERVING = f"{_CUSTOM}serving.py"  # on a chip these have kernels of their own


def _caller(name: str) -> str:
    """Empty in a stand-in. On a chip, torch_npu works around refusals of PyTorch's operators, but
    passes its own functions on as they are."""
    frame: FrameType | None = sys._getframe(1)
    found = ""
    while frame and origin_of(file := frame.f_code.co_filename) == "adapter":
        if frame.f_code in stand_ins:
            return ""
        if not found and file.startswith(_DEVICE) and file != _FUNCTIONS:
            found = "torch_npu" if file.startswith(_CUSTOM) and file != _SERVING else "torch"
        frame = frame.f_back
    return found or ("c" if name.startswith("acl") or native.callers(1) else "python")


@cache
def _names_of(name: str) -> frozenset[str]:
    form = catalogue.find(name)
    return facts.names_of_form(form) if form else frozenset([name])


def _message(chip: str, name: str, refusal: Refusal) -> str:
    rule, detail = refusal.rule, refusal.detail
    name = f"{refusal.inner}, inside {name}," if refusal.inner else name
    how = "known to be" if rule.certainty == "known" else "likely to be"
    evidence = f"{rule.evidence} ({rule.source})" if rule.evidence else rule.source
    lines = [f"{name} is {how} refused by {chip}" + f": {detail}" * bool(detail)]
    lines += [f"rule: {rule.name}", f"evidence: {evidence}"]
    return "\n  ".join(lines + [f"cure: {rule.cure}"] * bool(rule.cure))


def _in_gib(size: int) -> str:
    return f"{size / 2**30:.4g} GiB ({size} bytes)"


class Portability:
    """Call its methods with the lock held, and only for a check that has a profile."""

    def __init__(self) -> None:
        self._recordings: weakref.WeakSet[Recording] = weakref.WeakSet()
        self._in_phase_one: weakref.WeakKeyDictionary[Program, Findings]
        self._in_phase_one = weakref.WeakKeyDictionary()
        self._peak = 0  # that the report on memory has

    def _report(
        self, findings: Findings, verdict: Verdict, name: str, operation: Operation | None = None
    ) -> None:
        chip = findings.profile.chip.name
        for refusal in verdict.get(_caller(name), ()):
            operation = operation or here(name)
            calls = [refusal.traced, operation] if refusal.traced else [operation]
            message, rule = _message(chip, operation.name, refusal), refusal.rule
            findings.add("unportable", message, *calls, rule=rule.name, certainty=rule.certainty)

    def planned(self, findings: Findings, executor: Any, name: str) -> None:
        """A chip refuses in phase one, so that has the report, and the launch has none."""
        if verdict := findings.profile.verdict(executor._call, executor._program):
            self._in_phase_one[executor._program] = findings
            self._report(findings, verdict, executor._call.name, here(name))

    def submitted(
        self, findings: Findings, task: Task, operation: Operation, captured: bool
    ) -> None:
        profile: Profile = findings.profile
        if isinstance(task, Transfer):
            self.called(findings, task.name, facts.ends_of(task), operation)
        elif isinstance(task, Launch) and (
            verdict := profile.verdict(task.call, task.program, captured)
        ):
            if self._in_phase_one.get(task.program) is findings:
                told = profile.verdict(task.call, task.program)
                verdict = {
                    c: [r for r in rs if r not in told.get(c, ())] for c, rs in verdict.items()
                }
            self._report(findings, verdict, task.name, operation)

    def substituted(self, findings: Findings, name: str, arguments: Mapping[str, Any]) -> None:
        names = _names_of(name)
        verdict = findings.profile.judge(names, arguments, facts.tensors_of(arguments, ()))
        self._report(findings, verdict, name)

    def called(
        self, findings: Findings, name: str, known: tuple[Any, ...] = (),
        operation: Operation | None = None,
    ) -> None:  # fmt: skip
        """For a call of the runtime. `known` is what `facts.ends_of` gives."""
        capture = None
        if self._recordings:
            unfinished = (r for r in self._recordings if r._origin and r._origin._live)
            capture = facts.capture_in_force(unfinished)
        if verdict := findings.profile.of_runtime(name, capture, *known):
            self._report(findings, verdict, name, operation)

    def began(self, recording: Recording) -> None:
        self._recordings.add(recording)

    def demanded(self, findings: Findings, name: str, device: Device, size: int) -> None:
        """One hazard, at the line that first passed the chip's size, has the highest peak."""
        profile: Profile = findings.profile
        peak, memory = device.heap.needed() + size, profile.chip.memory
        if peak <= memory:
            return
        verdict = profile.judge((name,), {"peak": peak, "memory": memory})
        detail = (
            f"device {device.number} needs {_in_gib(peak)} at its peak, but has {_in_gib(memory)}"
        )
        for refusal in verdict.get(_caller(name), ()):
            if not (refusal.rule.when and "peak" in refusal.rule.when.names):
                continue
            refusal = refusal._replace(detail=detail)
            earlier = next((h for h in findings.hazards if h.rule == refusal.rule.name), None)
            if earlier is None:
                self._report(findings, {_caller(name): [refusal]}, name)
            elif peak > self._peak:
                earlier.message = _message(profile.chip.name, earlier.operations[0].name, refusal)
            self._peak = max(peak, self._peak if earlier else 0)
