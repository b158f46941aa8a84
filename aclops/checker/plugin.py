"""`pytest --aclops-check`. Without its options it loads nothing more, and hooks into no test."""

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


def pytest_configure(config: pytest.Config) -> None:
    strict, nan = config.getoption("--aclops-check-strict"), config.getoption("--aclops-check-nan")
    if strict or nan or config.getoption("--aclops-check"):
        config.pluginmanager.register(_Checking(strict, nan), "aclops-checking")


class _Checking:
    """One check spans the run, so that what a fixture makes is known in all the tests."""

    def __init__(self, strict: bool, nan: bool) -> None:
        from aclops.checker import reports, session

        self._session, self._error = session, reports.HazardError
        self._findings = reports.Findings(strict, nan)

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
