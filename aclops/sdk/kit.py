"""Builds the kit: headers, one shared library under several names, and files for build systems."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import aclops
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.sdk import folder, interpreter, library, sources

_SHIM = Path(__file__).parent / "shim"
_LIBRARY, _PYTHON = "lib64/libaclops.so", "lib64/libaclops_python.so"
_FLAGS = "-std=gnu11", "-fPIC", "-fvisibility=hidden", "-pthread", "-Iinclude"

_SET_ENV = """\
# Source this, so that build systems and dlopen find the kit.
export ASCEND_TOOLKIT_HOME={root}
export ASCEND_HOME_PATH="$ASCEND_TOOLKIT_HOME"
export LD_LIBRARY_PATH="$ASCEND_TOOLKIT_HOME/lib64${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
export PKG_CONFIG_PATH="$ASCEND_TOOLKIT_HOME/lib64/pkgconfig${{PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}}"
export CMAKE_PREFIX_PATH="$ASCEND_TOOLKIT_HOME${{CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}}"
"""
_PKG_CONFIG = """\
Name: aclops
Description: The aclnn operator API of Ascend NPUs, on any CPU
Version: {version}
Cflags: -I{root}/include
Libs: -L{root}/lib64 {links}
"""
_CMAKE = """\
get_filename_component(_aclops_root "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
foreach(_aclops_name aclops {links})
  if(NOT TARGET aclops::${{_aclops_name}})
    add_library(aclops::${{_aclops_name}} SHARED IMPORTED)
    set_target_properties(aclops::${{_aclops_name}} PROPERTIES
      IMPORTED_LOCATION "${{_aclops_root}}/lib64/lib${{_aclops_name}}.so"
      INTERFACE_INCLUDE_DIRECTORIES "${{_aclops_root}}/include")
  endif()
endforeach()
unset(_aclops_root)
"""
_CMAKE_VERSION = """\
set(PACKAGE_VERSION "{version}")
if(NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


def compiler() -> list[str]:
    chosen = os.environ.get("CC", "").strip()
    try:
        commands = [shlex.split(chosen)] if chosen else [["cc"], ["gcc"], ["clang"]]
    except ValueError:
        commands = []
    if found := next((command for command in commands if shutil.which(command[0])), None):
        return [os.path.abspath(shutil.which(found[0]) or ""), *found[1:]]
    raise bad_parameter(
        (f"CC is {chosen!r}, which is not a program" if chosen else "there is no C compiler")
        + ". Install one, as with `apt install g++` or `dnf install gcc-c++`, or name it in CC"
    )


def _run(command: Sequence[str | Path], work: Path) -> None:
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, errors="replace")
    if done.returncode:
        message = f"{command[0]} failed, with status {done.returncode}:\n{done.stderr[-3000:]}"
        raise AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, message.rstrip())


def _shared_python(cc: list[str], archive: str, work: Path) -> bytes:
    whole = "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"
    try:
        _run([*cc, "-shared", "-o", "python.so", *whole, *interpreter.system_libraries()], work)
    except AclError:
        raise interpreter.lacks_libpython(f"no shared library can be made of {archive}") from None
    return (work / "python.so").read_bytes()


def _shared_library(cc: list[str], stubs: str, path: Path, work: Path) -> bytes:
    """Its soname is its whole path, so that a program runs without LD_LIBRARY_PATH."""
    (work / "stubs.c").write_text(stubs)
    flags = *cc, *_FLAGS, f"-I{_SHIM}"
    _run([*flags, "-O0", "-c", "stubs.c"], work)  # they are many, and only copy their arguments
    link = "-shared", "-Wl,-z,nodelete", "-Xlinker", "-soname", "-Xlinker", path, "-ldl"
    _run([*flags, "-O2", "-o", "shim.so", *sorted(_SHIM.glob("*.c")), "stubs.o", *link], work)
    return (work / "shim.so").read_bytes()


def _for_build_systems(root: Path, links: Sequence[str]) -> dict[str, str]:
    escaped, version = re.sub(r"""([\s'"\\#])""", r"\\\1", str(root)), aclops.__version__
    flags = " ".join(f"-l{name}" for name in links)
    return {
        "set_env.sh": _SET_ENV.format(root=shlex.quote(str(root))),
        "lib64/pkgconfig/aclops.pc": _PKG_CONFIG.format(root=escaped, version=version, links=flags),
        # Debian's CMake does not look in lib64.
        "share/cmake/aclops/aclopsConfig.cmake": _CMAKE.format(links=" ".join(links)),
        "share/cmake/aclops/aclopsConfigVersion.cmake": _CMAKE_VERSION.format(version=version),
    }


def write(root: Path, modules: Sequence[str] = library.MODULES) -> None:
    """Raises AclError or OSError."""
    root = Path(os.path.abspath(root))
    if found := re.search(r"[\n\r]|\$(\{|ORIGIN|LIB|PLATFORM)", str(root)):
        raise bad_parameter(
            f"the path has {found[0]!r}, which the loader or pkg-config would misread"
        )
    cc, python = compiler(), interpreter.this_interpreter()
    libraries = [library.named(module) for module in modules]
    links = [name for each in libraries for name in each.links]
    texts = {
        f"include/{p}": text for each in libraries for p, text in sources.headers(each).items()
    }
    texts |= _for_build_systems(root, links)
    files: dict[str, folder.Content] = {name: os.fsencode(text) for name, text in texts.items()}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for path in (f"include/{path}" for each in libraries for path in each.headers):
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            (work / path).write_bytes(os.fsencode(texts[path]))
        if python.library.endswith(".a"):
            files[_PYTHON] = _shared_python(cc, python.library, work)
            python = python._replace(library=str(root / _PYTHON))
        files[_LIBRARY] = _shared_library(
            cc, sources.stubs(libraries, python), root / _LIBRARY, work
        )
    files |= {f"lib64/lib{name}.so": folder.Link(Path(_LIBRARY).name) for name in links}
    folder.install(root, files)
