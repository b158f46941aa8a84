"""For programs that run many checks in one launch, since importing PyTorch takes seconds."""

import ast
import json
import traceback
from pathlib import Path


def names_in(program):
    """The functions `check_...`, without running the program."""
    functions = [n for n in ast.parse(program.read_text()).body if isinstance(n, ast.FunctionDef)]
    return [f.name.removeprefix("check_") for f in functions if f.name.startswith("check_")]


def run_all(namespace, report):
    outcomes = {}
    for name in names_in(Path(namespace["__file__"])):
        try:
            namespace[f"check_{name}"]()
            outcomes[name] = "passed"
        except BaseException:  # pytest's failures are not Exceptions
            outcomes[name] = traceback.format_exc()
    Path(report).write_text(json.dumps(outcomes))


def assert_passed(name, *reports):
    for report in reports:
        outcome = json.loads(report.read_text())[name]
        assert outcome == "passed", outcome
