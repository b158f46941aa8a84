"""Random valid and invalid calls from C, on several threads."""

import pytest
from support.kit import PROGRAMS, build, run

from aclops.cli.main import main

SOURCE, SANITISE = PROGRAMS / "stress.c", ("-fsanitize=address,undefined", "-fno-sanitize-recover")


def stress(kit, folder, *flags):
    return build(kit, SOURCE, folder, *flags, links=("-lascendcl", "-lopapi", "-lm", "-pthread"))


def test_a_few(kit, tmp_path):
    run(stress(kit, tmp_path), "200", "2", "wild")


@pytest.mark.exhaustive
def test_with_the_library_under_the_address_sanitizer(kit, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", " ".join(["gcc", *SANITISE]))
    assert main(["sdk", str(tmp_path / "kit")]) == 0
    run(stress(tmp_path / "kit", tmp_path, *SANITISE), "20000", "4", "wild", seconds=1800)


@pytest.mark.exhaustive
def test_a_million_leave_memory_flat(kit, tmp_path):
    done = run(stress(kit, tmp_path), "1000000", "4", "plain", seconds=3600)
    early, late = map(int, done.stdout.split())
    print(f"resident memory went from {early} to {late} KB")
    assert late - early < 20_000
