"""What `python -m aclops sdk` writes, and the Pythons that its library can start."""

import fnmatch
import json
import os
import shlex
import shutil
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from support.kit import PROGRAMS, ROOT, STRICT, build, run

import aclops
from aclops.calls.c_api import prototype
from aclops.cli.main import main
from aclops.ops.catalogue import find
from aclops.sdk import folder, interpreter
from aclops.sdk.kit import write

pytestmark = pytest.mark.usefixtures("kit")  # it skips without a compiler
RUNTIME = "aclops.sdk.runtime"
SYSTEM_PYTHON = Path(f"/usr/bin/python{sysconfig.get_python_version()}")


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++17")])
def test_the_headers_are_valid(kit, language, standard, tmp_path):
    flags = "gcc", f"-x{language}", f"-std={standard}", "-pedantic", *STRICT, "-fsyntax-only"
    headers = sorted(kit.glob("include/**/*.h"))
    own = [path for path in headers if "aclnnop" not in path.parts]
    names = (path.relative_to(kit / "include") for path in headers)
    (tmp_path / "all").write_text("".join(f"#include <{name}>\n" for name in names))
    for k, path in enumerate(own):
        (tmp_path / f"{k}").write_text(f"#include <{path.relative_to(kit / 'include')}>\n")
    run(*flags, f"-I{kit}/include", *tmp_path.iterdir())


def test_the_names_that_clients_include(kit):
    names = """
        conv_tbc convolution_backward argmax avgpool2d batch_matmul geglu im2col logsoftmax
        log_softmax reflection_pad1d sum swi_glu upsample_nearest_2d upsample_nearest2d zero
        inplace_zero weight_quant_batch_matmul_v2 trans_matmul_weight fill_scalar pow copy
    """
    for name in names.split():
        for place in ("aclnnop", "aclnnop/level2"):
            assert (kit / f"include/{place}/aclnn_{name}.h").is_file(), name


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("Mm", "int8_t cubeMathType"), ("InplaceDivMod", "int rounding_mode"),
        ("InplaceNormal", "float mean, float std, uint64_t seed, uint64_t offset"),
        ("RmsNorm", "double eps"), ("Softmax", "int64_t dim"),
        ("SmoothL1LossBackward", "float beta"),
    ],
)  # fmt: skip
def test_the_c_types(name, part):
    assert part in prototype(find(f"aclnn{name}"))


def test_pkg_config(kit):
    if not shutil.which("pkg-config"):
        pytest.skip("needs pkg-config")
    shown = run("sh", "-c", '. "$0" && pkg-config --cflags --libs aclops', kit / "set_env.sh")
    flags = {
        os.fsdecode(os.fsencode(flag)) for flag in shlex.split(shown.stdout)
    }  # it escapes bytes
    assert {f"-I{kit}/include", f"-L{kit}/lib64", "-lopapi"} <= flags


@pytest.fixture(scope="module")
def small_kit(tmp_path_factory):
    """The runtime and a further library, for a Python environment that a test can change."""
    place = tmp_path_factory.mktemp("small")
    (executable := place / "py \"é'/bin/python").parent.mkdir(parents=True)
    executable.symlink_to(sys.executable)
    (first := place / "first").mkdir()
    python = interpreter.this_interpreter()
    python = python._replace(executable=str(executable), path=[str(first), *sys.path])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "this_interpreter", lambda: python)
        write(root := place / "a kit", [RUNTIME, "support.toy_library"])
    return root, executable, first


def test_cmake(small_kit, tmp_path):
    if not (shutil.which("cmake") and shutil.which("make")):
        pytest.skip("needs cmake and make")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(start C)\n"
        f"find_package(aclops {aclops.__version__} REQUIRED)\n"
        f'add_executable(start "{PROGRAMS}/start.c")\ntarget_link_libraries(start aclops::ascendcl)'
    )
    script = '. "$0" && cd "$1" && cmake . && make'
    run("sh", "-c", script, small_kit[0] / "set_env.sh", tmp_path, PATH=os.environ["PATH"])
    assert run(tmp_path / "start").stdout == "0 aclops-cpu\n"


def test_a_further_library_with_structs_and_callbacks(small_kit, tmp_path):
    assert run(build(small_kit[0], PROGRAMS / "toy.c", tmp_path, links=["-ltoy"])).stderr == ""


def test_a_changed_environment_is_named(small_kit, tmp_path):
    root, executable, first = small_kit
    program = build(root, PROGRAMS / "start.c", tmp_path, links=["-lascendcl"])

    def says(words):
        done = run(program)
        assert done.stdout.startswith("507000 aclInit: ") and "python -m aclops sdk" in done.stdout
        assert words in done.stdout and done.stderr.count(words) == 1

    try:
        (first / "aclops.py").write_text("__version__ = '0.0.7'")
        says(f"made by aclops {aclops.__version__}, but its Python has aclops 0.0.7")
        (first / "aclops.py").write_text("import not_installed")
        says("No module named 'not_installed'")
        executable.unlink()
        says(f"has gone: there is no {executable}")
    finally:
        shutil.rmtree(first)
        executable.exists() or executable.symlink_to(sys.executable)


def system_python():
    """Debian's is static, and has a separate libpython and an archive. It borrows our packages."""
    code = (
        "import json, sysconfig as s\n"
        "print(json.dumps([s.get_path('stdlib'), s.get_config_vars()]))"
    )
    if not (SYSTEM_PYTHON.exists() and Path("/etc/debian_version").exists()):
        pytest.skip("needs Debian's build of this version of Python")
    stdlib, settings = json.loads(run(SYSTEM_PYTHON, "-c", code).stdout)
    path = [stdlib, f"{stdlib}/lib-dynload", str(ROOT), sysconfig.get_path("purelib")]
    return interpreter.Interpreter(str(SYSTEM_PYTHON), "", stdlib, path), settings


def test_a_static_python_loads_no_libpython(kit):
    code = (
        "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).aclInit(None),"
        "'libpython' in open('/proc/self/maps').read())"
    )
    path = ":".join(system_python()[0].path)
    assert (
        run(SYSTEM_PYTHON, "-c", code, kit / "lib64/libopapi.so", PYTHONPATH=path).stdout
        == "0 False\n"
    )


@pytest.mark.parametrize("ending", [".so.1.0", "-pic.a"])
def test_the_libpython_of_a_static_python(ending, tmp_path, monkeypatch):
    python, settings = system_python()
    monkeypatch.setattr(sys, "base_prefix", "/usr" if ending == ".so.1.0" else str(tmp_path))
    settings |= {"LIBDIR": sys.base_prefix + "/lib"}
    monkeypatch.setattr(sysconfig, "get_config_var", settings.get)
    try:
        python = python._replace(library=interpreter.this_interpreter().library)
    except aclops.AclError:
        pytest.skip("needs libpython3-dev")
    assert python.library.endswith(ending)
    monkeypatch.setattr(interpreter, "this_interpreter", lambda: python)
    write(tmp_path, [RUNTIME])
    program = build(tmp_path, PROGRAMS / "start.c", tmp_path, links=["-lascendcl"])
    assert run(program).stdout == "0 aclops-cpu\n"


def test_what_is_missing_is_named_and_nothing_is_written(tmp_path, monkeypatch, capsys):
    def says(words, name="kit"):
        assert main(["sdk", str(tmp_path / name)]) == 2
        assert words in capsys.readouterr().err and not list(tmp_path.iterdir())

    says("'$ORIGIN'", "$ORIGIN")
    monkeypatch.setenv("CC", "no-such-compiler -O1")
    says("CC is 'no-such-compiler -O1'")
    monkeypatch.setenv("CC", "false")
    says("false failed")
    monkeypatch.delenv("CC")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        says("apt install g++")
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: "")
    says("apt install libpython")


def contents(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def test_only_our_own_files_are_replaced_or_removed(tmp_path):
    (tmp_path / "notes").write_bytes(b"mine")
    folder.install(
        tmp_path, {"a/x": b"1", "a/old": b"1", "a/edited": b"1", "l": folder.Link("notes")}
    )
    (tmp_path / "a/edited").write_bytes(b"mine")
    folder.install(tmp_path, {"a/x": b"2", "l": folder.Link("a/x")})
    found = contents(tmp_path)
    del found[folder.MANIFEST]
    assert found == {"notes": b"mine", "a/edited": b"mine", "a/x": b"2", "l": b"2"}


@pytest.mark.parametrize("obstacle", ["ours", "b/new", "b", "b/new/inner", folder.MANIFEST])
def test_a_file_in_the_way_stops_everything(tmp_path, obstacle):
    folder.install(tmp_path, {"ours": b"1"})
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(aclops.AclError, match="is in the way"):
        folder.install(tmp_path, {"a": b"2", "ours": b"2", "b/new": b"2"})
    assert contents(tmp_path) == before


def test_an_interrupted_run_can_be_repeated(tmp_path, monkeypatch):
    folder.install(tmp_path, {"a": b"1", "c": b"1"})
    files, replace = {"a": b"2", "b": b"2", "c": b"2"}, Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Path, "replace", lambda draft, to: 1 / (to.name != "c") and replace(draft, to)
        )
        folder.install(tmp_path, files)
    folder.install(tmp_path, files)
    assert (
        contents(tmp_path).keys() == {*files, folder.MANIFEST} and contents(tmp_path)["c"] == b"2"
    )


def test_the_c_sources_are_package_data():
    data = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-data"
    ]
    patterns = [f"{name.replace('.', '/')}/{p}" for name, listed in data.items() for p in listed]
    for path in ROOT.glob("aclops/**/*.[ch]"):
        assert any(fnmatch.fnmatch(str(path.relative_to(ROOT)), p) for p in patterns), path
