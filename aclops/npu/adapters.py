"""Where the conventions of aten's layers differ from those of aclops's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops.core.status import invalid
from aclops.executor.device import thread
from aclops.npu import state


def check_one_dtype(first: Any, *others: Any) -> None:
    """aclops's products mix 16 and 32-bit floats, which PyTorch's refuse."""
    for other in others:
        if other is not None and other.dtype is not first.dtype:
            raise invalid(
                f"the tensors must have one dtype, but have {first.dtype} and {other.dtype}"
            )


def with_gaps(results: Any, mask: Sequence[bool]) -> tuple[Any, ...]:
    """aclops leaves out the results that the mask does not ask for. aten has None for them."""
    found = iter(results if isinstance(results, tuple) else (results,))
    return tuple([next(found) if is_wanted else None for is_wanted in mask])


def masked_results(function: Callable[..., Any], mask: Sequence[bool], *args: Any) -> Any:
    return with_gaps(function(*args, output_mask=mask) if any(mask) else (), mask)


def waited_for(function: Callable[..., Any], *args: Any) -> Any:
    """Declines bad data, for which PyTorch raises at the call, or has codes or infinities."""
    stream = state.current_stream(thread.device)
    state.synchronize(stream)  # an earlier failure is not this one's
    results = function(*args)
    try:
        state.synchronize(stream)
    except RuntimeError as error:
        raise invalid(str(error)) from None
    return results
