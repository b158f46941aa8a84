"""Carries the exception of a user's kernel to the thread that reports it.

Numba's functions return the address of a record of their exception. `try` would drop it, and
raising it needs the GIL, which a kernel must not take. So the address is the fault's value.
"""

from __future__ import annotations

import ctypes
import pickle
from functools import lru_cache
from typing import Any

from numba import extending, types
from numba.core import cgutils


def _attempt(typing_context: Any, function: Any, arguments: Any) -> Any:
    """Calls the function, and gives the address of its exception's record, or 0."""
    called = function.get_call_type(typing_context, tuple(arguments), {})
    compiled = function.dispatcher.overloads[called.args]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, called.args, strict=True)
        status, result = context.call_conv.call_function(
            builder, context.declare_function(builder.module, compiled.fndesc), called.return_type,
            called.args, [context.cast(builder, *each) for each in given],
        )  # fmt: skip
        with builder.if_then(status.is_ok):
            context.nrt.decref(builder, called.return_type, result)
        word = context.get_value_type(types.int64)
        return builder.select(
            status.is_user_exc, builder.ptrtoint(status.excinfoptr, word), word(0)
        )

    return types.int64(function, arguments), emit


attempt = extending.intrinsic(_attempt)


class _Record(ctypes.Structure):
    _fields_ = (
        ("pickled", ctypes.c_void_p), ("size", ctypes.c_int32), ("late", ctypes.c_void_p),
        ("box", ctypes.c_void_p), ("has_late", ctypes.c_int32),
    )  # fmt: skip


_Box = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)


def _text(address: int) -> str:
    record = _Record.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(record.pickled, record.size))
    if not isinstance(kind, type):
        return f"{type(kind).__name__}: {kind}"
    if record.has_late:
        # Boxing releases the arguments that were computed, so it happens once.
        box, record.box = record.box, None
        late = iter(_Box(box)(record.late) if box else ())
        arguments = [a if isinstance(a, str | int | float) else next(late, "?") for a in arguments]
    return f"{kind.__name__}: {', '.join(map(str, arguments or ()))}".removesuffix(": ")


_late_text = lru_cache(256)(_text)  # such a record is never freed, so its address stays its own


class Raised(str):
    """A fault's message, which starts with the kernel's name."""

    def format(self, *values: Any, **_: Any) -> str:
        address = values[0]
        text = _late_text(address) if _Record.from_address(address).has_late else _text(address)
        return f"{self} raised {text}"
