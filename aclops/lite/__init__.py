"""Runs and trains MindSpore Lite models, which are .ms files. The submodules are internal."""

from aclops.lite.model import Model

__all__ = ["Model"]
