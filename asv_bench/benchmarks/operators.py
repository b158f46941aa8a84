"""Time, peak memory and workspace for the cases of `python -m aclops bench`, a class a suite."""

import multiprocessing

from aclops.bench.case import Case, all_cases


class _Suite:
    cases: dict[str, Case]
    param_names = ("case",)
    rounds, repeat = 4, (3, 10, 0.5)

    def setup(self, name: str) -> None:
        if name not in self.cases:
            raise NotImplementedError("the commit under test lacks this case")
        case = self.cases[name]
        # A child fills the kernel cache, so that no peak includes the compiler's memory.
        child = multiprocessing.get_context("fork").Process(
            target=lambda: case.runner(case.arguments())
        )
        child.start()
        child.join()
        self.run, self.workspace = case.runner(case.arguments())
        self.run()

    def time_both_phases(self, name: str) -> None:
        self.run()

    def peakmem_both_phases(self, name: str) -> None:
        self.run()

    def track_workspace(self, name: str) -> int:
        return self.workspace

    track_workspace.unit = "bytes"


for _name, _cases in all_cases().items():
    _members = {
        "cases": {case.name: case for case in _cases},
        "params": ([c.name for c in _cases],),
    }
    _title = _name.title().replace("_", "")
    globals()[_title] = type(_title, (_Suite,), _members)
