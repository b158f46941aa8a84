"""`python -m aclops run` and `dropin.enable()`.

test_distributed.py starts torchrun, and test_devices.py enables the device after `import torch`.
"""

import shutil
import zipfile

import pytest
from launching import ROOT, printed, python

RUN = "-m", "aclops", "run"
# What libraries and PyTorch look for: the package, its distribution, and its entry point.
LOOK = """
from importlib import metadata, util

def look(_=None):
    backends = metadata.entry_points(group="torch.backends").names
    known = any(found.name == "torch_npu" for found in metadata.distributions(name="torch_npu"))
    return bool(util.find_spec("torch_npu")), known, "torch_npu" in backends
"""
ON, OFF = str((True,) * 3), str((False,) * 3)


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("program", [["job.py"], ["-m", "job"]])
def test_a_program_has_its_arguments_and_exit_status(program, tmp_path):
    write(tmp_path / "job.py", f"{LOOK}import sys; print(__name__, sys.argv[1:], look()); exit(7)")
    arguments = ["-h", "a b", "--", "-m", "", "run"]
    result = python(*RUN, *program, *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (7, f"__main__ {arguments} {ON}\n")


def test_the_options_of_python_reach_the_program():
    assert printed("-O", *RUN, "-c", "print(__debug__)") == "False"


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (RUN, {}, "give a script"),
        ((*RUN, "absent.py"), {}, "can't open file"),
        (("-E", *RUN, "job.py"), {}, "-E and -I"),
        ((*RUN, "job.py"), {"ACLOPS_DEVICES": "two"}, "ACLOPS_DEVICES is 'two'"),
    ],
)
def test_a_bad_start_gets_a_message(arguments, settings, message):
    result = python(*arguments, cwd=ROOT, **settings)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("is_run", [True, False])
def test_children_have_the_packages(is_run, tmp_path):
    main = f"""
if __name__ == "__main__":
    import multiprocessing, subprocess, sys
    {"" if is_run else "from aclops import dropin; dropin.enable(); dropin.enable()"}
    subprocess.run([sys.executable, "-c", {LOOK + "print(look())"!r}], cwd="/")
    for method in ("spawn", "fork"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(look), flush=True)
"""
    script = write(tmp_path / "job.py", LOOK + main)
    assert printed(*RUN * is_run, script).splitlines() == [ON] * 3


def test_importing_aclops_enables_nothing():
    assert printed("-c", f"{LOOK}import aclops.dropin, aclops.npu; print(look())") == OFF


@pytest.mark.parametrize(
    "imports", ["torch", pytest.param("torch_npu, torch", marks=pytest.mark.exhaustive)]
)
def test_either_import_adds_the_device_once_it_is_enabled(imports):
    code = f"from aclops import dropin; dropin.enable(); import {imports}"
    assert printed("-c", f"{code}; print(torch.empty(1, device='npu').device)") == "npu:0"


def test_a_real_torch_npu_stops_it(tmp_path):
    real = write(tmp_path / "torch_npu/__init__.py", "")
    result = python(*RUN, "-c", "print('ran')", path=[ROOT, tmp_path])
    assert (result.returncode, result.stdout) == (2, "")
    assert f"a real torch_npu is installed, at {real}" in result.stderr
    editable = f"""
import sys
from importlib.util import spec_from_file_location
from aclops import dropin

class Finder:
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, {str(real)!r}) if name == "torch_npu" else None

sys.meta_path.append(Finder)
dropin.enable()
"""
    assert "ImportError: a real torch_npu is installed" in python("-c", editable).stderr


@pytest.mark.parametrize("release", ["2.1.0", "2.12.1+cpu", "2.130.0"])
def test_another_release_of_pytorch_is_told_the_supported_ones(release, tmp_path):
    write(tmp_path / "torch/__init__.py", f"__version__ = {release!r}")
    result = python(*RUN, "-c", "import torch_npu", path=[ROOT, tmp_path])
    assert f"supports PyTorch 2.13 and 2.14, but {release} is here" in result.stderr


def test_a_wheel_holds_the_packages_and_leaves_them_off(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "aclops", source / "aclops", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    printed("-c", "from setuptools import build_meta; build_meta.build_wheel('..')", cwd=source)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(installed)
        names = set(wheel.namelist())
    files = [path for path in (source / "aclops/dropin").rglob("*") if path.is_file()]
    assert {str(path.relative_to(source)) for path in files} <= names
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"aclops"}
    code = f"{LOOK}import aclops; print(look(), aclops.__file__)"
    for start, expected in [((), OFF), (RUN, ON)]:
        found = printed(*start, "-c", code, path=[installed], cwd=tmp_path)
        assert found == f"{expected} {installed}/aclops/__init__.py"
