"""`pytest --aclops-check` and `--aclops-chip`. Without them it loads nothing, and hooks no test."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aclops")
    for suffix, text in (
        ("", "fail the tests that misuse aclops streams or memory"),
        ("-strict", "the same, and those that use what only aclops accepts"),
        ("-nan", "the same, and those in which an operator produces NaN or inf"),
    ):
        group.addoption(f"--aclops-check{suffix}", action="store_true", help=text)
    for suffix, value, text in (
        ("", "CHIP", "the same, and those with a call that this chip would refuse"),
        ("-accept", "RULES", "names of rules not to report, with commas between them"),
        ("-rules", "FILE", "a TOML file with more rules"),
    ):
        action = "append" if suffix == "-accept" else "store"
        group.addoption(f"--aclops-chip{suffix}", action=action, metavar=value, help=text)


def pytest_configure(config: pytest.Config) -> None:
    strict, nan = config.getoption("--aclops-check-strict"), config.getoption("--aclops-check-nan")
    chip, accept, rules = (config.getoption(f"--aclops-chip{s}") for s in ("", "-accept", "-rules"))
    has_profile = (chip, accept, rules) != (None, None, None)
    if strict or nan or has_profile or config.getoption("--aclops-check"):
        checking = _Checking(strict, nan, chip, accept or (), rules)
        config.pluginmanager.register(checking, "aclops-checking")


class _Checking:
    """One check spans the run, so that what a fixture makes is known in all the tests."""

    def __init__(self, strict: bool, nan: bool, chip: Any, accept: Any, rules: Any) -> None:
        from aclops.checker import reports, session
        from aclops.core.status import AclError

        try:
            profile = session.profile_for(chip, accept, rules)
        except AclError as error:
            raise pytest.UsageError(f"--aclops-chip: {error.message}") from None
        session.show(profile)  # a test module may ask for the chip's name as it is imported
        self._session, self._error = session, reports.HazardError
        self._findings = reports.Findings(strict, nan, profile)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        self._session.begin(self._findings)
        try:
            return (yield)
        finally:
            self._session.end(self._findings, waits=False)

    def _phase(self, *, settles: bool) -> Generator[None, Any, Any]:
        """What a set-up, a call or a teardown does is charged to it."""
        __tracebackhide__ = True
        try:
            result = yield
        except BaseException as error:
            if hazards := self._findings.take():
                error.add_note(f"aclops.check also found {self._error(hazards)}")
            raise
        if settles:
            self._session.settle()
        if hazards := self._findings.take():
            raise self._error(hazards)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from self._phase(settles=False))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from self._phase(settles=False))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from self._phase(settles=True))
