"""Reads the small JSON files whose paths the C calls take."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

_MAX_MEBIBYTES = 16


def read_json(path: Any) -> Any:
    """A blank file is an empty object. Every failure is a ValueError that names the cause."""
    try:
        file = Path(os.fsdecode(path))
        if not file.is_file() or file.stat().st_size > _MAX_MEBIBYTES << 20:
            raise ValueError(f"it is not a file of at most {_MAX_MEBIBYTES} MiB")
        data = file.read_bytes()
        return json.loads(data) if data.strip() else {}
    except (OSError, TypeError, RecursionError) as error:
        raise ValueError(error) from None
