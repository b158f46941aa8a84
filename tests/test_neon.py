"""The assembly of the hot loops for Arm, which any machine can compile."""

import json
import re
import subprocess
import sys

import pytest
from support import neon

CPUS = {"neoverse-v1": "+neon,+dotprod,+bf16", "tsv110": "+neon,+dotprod", "generic": "+neon"}
QUICK = "gemm float32", "streamed 4 groups F", "cos", "sum rows"


@pytest.mark.parametrize(
    ("cpu", "names"),
    [("tsv110", QUICK), *(pytest.param(c, neon.CALLS, marks=pytest.mark.exhaustive) for c in CPUS)],
)
def test_hot_loops_are_vectors_without_spills(cpu, names):
    names = [n for n in names if n != "gemm bfloat16" or "bf16" in CPUS[cpu]]  # else it is widened
    command = [sys.executable, "-P", neon.__file__, cpu, CPUS[cpu], *names]
    found, faults = json.loads(subprocess.check_output(command)), []
    for name in names:
        mark = re.compile(rf"^({neon.CALLS[name][1]})\w*\s+v\d+\.(8h|4s|2d)", re.MULTILINE)
        hot = max(found[name], key=lambda loop: len(mark.findall(loop)))
        spills = len(re.findall(r"Spill|^blr?\s", hot, re.MULTILINE))
        if not mark.search(hot) or spills > ((cpu, name) == ("generic", "gelu")):
            faults.append(name)
    assert not faults
