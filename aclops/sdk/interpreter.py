"""The Python that a kit will start in a program that has none: the one that writes it."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import aclops
from aclops.core.status import bad_parameter


class Interpreter(NamedTuple):
    executable: str
    library: str  # a shared libpython, or an archive to make one from
    stdlib: str
    path: list[str]


def _libpython() -> str:
    setting = sysconfig.get_config_var
    stem = f"libpython{setting('LDVERSION')}"
    folders = [Path(sys.base_prefix, "lib"), Path(setting("LIBDIR") or ".")]
    folders += [folder / (setting("MULTIARCH") or "") for folder in folders]
    shared = [folder / (stem + end) for folder in folders for end in (".so.1.0", ".so")]
    archives = [Path(setting("LIBPL") or ".", stem + end) for end in ("-pic.a", ".a")]
    if found := next((path for path in (*shared, *archives) if path.is_file()), None):
        return str(found.absolute())
    raise lacks_libpython(f"there is no {stem}.so")


def lacks_libpython(cause: str) -> Exception:
    version = sysconfig.get_python_version()
    return bad_parameter(
        f"a C program cannot start this Python, since {cause}. Install its shared library "
        f"(apt install libpython{version}, or conda's libpython), or use a Python that was built "
        "with --enable-shared"
    )


def this_interpreter() -> Interpreter:
    """Its path leaves out the current folder, unless aclops is imported from there."""
    home = os.path.dirname(os.path.dirname(os.path.abspath(aclops.__file__)))
    given = sys.path if sys.flags.safe_path else sys.path[1:]
    path = [os.path.abspath(folder) for folder in given]
    path = path if home in path else [home, *path]
    return Interpreter(sys.executable, _libpython(), sysconfig.get_path("stdlib"), path)


def system_libraries() -> list[str]:
    """What an archive of libpython needs."""
    settings = (
        sysconfig.get_config_var(name) or "" for name in ("LIBS", "SYSLIBS", "LOCALMODLIBS")
    )
    return [word for word in " ".join(settings).split() if word.startswith(("-l", "-L"))]
