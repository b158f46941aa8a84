"""Only `transfer_to_npu` is here. Importing it applies it."""

from aclops.npu.module.absent import absent

__getattr__ = absent(__name__)
