"""`transfer_to_npu`, which importing applies, and the dropouts of `module` and `function`."""

from aclops.npu.module.absent import absent

__getattr__ = absent(__name__)
