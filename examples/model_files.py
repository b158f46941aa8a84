"""Finds a model in a folder or on Hugging Face."""

from __future__ import annotations

import re
from pathlib import Path

from huggingface_hub import snapshot_download


def find(model: str, files: list[str]) -> Path:
    """The folder with the model's files, downloaded if `model` is a name."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
            raise ValueError(f"there is no folder {model}")
        try:
            folder = Path(snapshot_download(model, allow_patterns=files))
        except Exception as error:  # the hub and its HTTP client share no base class
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(f"{model} is no folder, and cannot be downloaded: {cause}") from error
    if missing := [name for name in files if not (folder / name).is_file()]:
        raise ValueError(f"{folder} lacks {', '.join(missing)}")
    return folder
