"""Where the conventions of aten's layers differ from those of aclops's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops.core.status import invalid


def check_one_dtype(first: Any, *others: Any) -> None:
    """aclops's products mix 16 and 32-bit floats, which PyTorch's refuse."""
    for other in others:
        if other is not None and other.dtype is not first.dtype:
            raise invalid(
                f"the tensors must have one dtype, but have {first.dtype} and {other.dtype}"
            )


def masked_results(
    function: Callable[..., Any], output_mask: Sequence[bool], *args: Any
) -> tuple[Any, ...]:
    """aclops leaves out the gradients that the mask does not ask for. aten has None for them."""
    results = function(*args, output_mask=output_mask) if any(output_mask) else ()
    found = iter(results if isinstance(results, tuple) else (results,))
    return tuple([next(found) if is_wanted else None for is_wanted in output_mask])
